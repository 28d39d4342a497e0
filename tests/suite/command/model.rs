//! `kinet model`, used as a program in another language would.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use kinet::testing::{Rig, Scenario, Target};
use serde_json::{Value, from_value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::observe::stdout;
use crate::support::{kinet, kinet_run, on_targets};

on_targets!(it_plays_a_scenario_and_shows_what_it_received: direct_anthropic, direct_responses, real_claude, real_codex);
async fn it_plays_a_scenario_and_shows_what_it_received(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let file = rig.write("../scenario.toml", "\u{feff}version = 1\r\n[[reply]]\r\nsteps = [{ text = 'One.' }]\r\n")?;
    let mut model = kinet(&rig).args(["model", "--json", "--scenario"]).arg(file).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(model.stdout.take().context("its output")?).lines();
    let printed: Value = serde_json::from_str(&output.next_line().await?.context("a line")?)?;
    let (url, env): (String, BTreeMap<String, String>) =
        (from_value(printed["url"].clone())?, from_value(printed["env"].clone())?);

    let client = reqwest::Client::builder().no_proxy().build()?;
    let push = |scenario: Value| client.post(format!("{url}/scenario")).body(scenario.to_string()).send();
    assert_eq!(push(json!({ "version": 1, "reply": [{ "steps": [{ "text": "Two." }] }] })).await?.status(), 204);
    assert!(push(json!({ "version": 1, "replys": [] })).await?.text().await?.contains("`replys`"));
    for answer in ["One.\n", "Two.\n"] {
        assert_eq!(stdout(&kinet_run(&rig).envs(&env).args(["--rules", "THE-RULE", "Hi"]).output().await?), answer);
    }
    let requests: Vec<Value> =
        serde_json::from_slice(&client.get(format!("{url}/requests")).send().await?.bytes().await?)?;
    let copies: Vec<_> =
        requests.iter().map(|request| request["text"].to_string().matches("THE-RULE").count()).collect();
    assert_eq!((copies, rig.model().requests().len()), (vec![1, 1], 0));

    drop(output);
    model.wait().await?;
    assert!(!Path::new(&env["HOME"]).exists());
    Ok(())
}
