//! The console in Chromium, over a long session and over many. `console-speed.mjs` makes the sessions and takes the times.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Rig, Target};
use serde::Deserialize;

use crate::measure::{KINET, command, in_repository, rig};

#[derive(Deserialize)]
struct Address {
    url: String,
    token: String,
}

pub fn console(scale: usize) -> Result<()> {
    let rig = rig(Target::DirectOpenAi)?;
    let arguments = ["serve", "--port", "0", "--json", "-e", "direct", "-m", "openai/scripted"];
    let mut server = command(&rig, KINET, &arguments).spawn()?;
    let measured = server.stdout.take().context("no stdout").and_then(|out| measure(&rig, BufReader::new(out), scale));
    server.kill()?;
    server.wait()?;
    measured
}

fn measure(rig: &Rig, mut printed: impl BufRead, scale: usize) -> Result<()> {
    let mut line = String::new();
    printed.read_line(&mut line)?;
    let Address { url, token } = serde_json::from_str(&line)?;
    let mut node = command(rig, "node", &[]);
    node.arg(in_repository("fixtures/tools/clients/console-speed.mjs")).args([&scale.to_string(), &url, &token]);
    node.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    ensure!(node.stdout(Stdio::inherit()).stderr(Stdio::inherit()).status()?.success(), "the pages did not load");
    Ok(())
}
