//! Many sessions: live on a server, and stored.

use std::process::Child;

use anyhow::{Context, Result, ensure};
use kinet::testing::Target;
use serde_json::Value;

use crate::measure::{KINET, block_on, command, compare, print_peak_memory, rig, run};

pub fn sessions(scale: usize) -> Result<()> {
    stored(10_000 * scale)?;
    let rig = rig(Target::DirectOpenAi)?;
    rig.write("KINET.md", "Keep prices in whole cents.")?;
    let count = 100 * scale;
    let serve = ["serve", "--port", "0", "--json", "-e", "direct", "-m", "openai/scripted", "--max-live", "10000"];
    let mut server = command(&rig, KINET, &serve).spawn()?;
    let measured = live(&mut server, count);
    server.kill().and(server.wait())?;
    let (before, after) = measured?;
    println!("\n{count} live sessions on Direct, each with a turn and a reader, and no gap in its events");
    println!("  {before:.1} MiB with one, {after:.1} MiB with all: {:.2} MiB each", (after - before) / count as f64);
    Ok(())
}

/// The server's memory with one live session, and with `count` more.
fn live(server: &mut Child, count: usize) -> Result<(f64, f64)> {
    let printed = serde_json::Deserializer::from_reader(server.stdout.take().context("no stdout")?);
    let printed: Value = printed.into_iter().next().context("no address")??;
    let [url, token] = ["url", "token"].map(|field| printed[field].as_str().unwrap_or_default());
    let client = reqwest::Client::builder().no_proxy().build()?;
    let session = async || {
        let post =
            |path: String, body| client.post(format!("{url}/v1/sessions{path}")).bearer_auth(token).body(body).send();
        let made: Value = serde_json::from_slice(&post(String::new(), "{}").await?.bytes().await?)?;
        let id = made["id"].as_str().with_context(|| made.to_string())?;
        post(format!("/{id}/turns"), r#"{"text":"Hello"}"#).await?.error_for_status()?;
        let mut events = client.get(format!("{url}/v1/sessions/{id}/events")).bearer_auth(token).send().await?;
        let mut text = String::new();
        while !text.contains(r#""outcome":"#) {
            text += &String::from_utf8_lossy(&events.chunk().await?.context("the events ended")?);
        }
        let numbers = text.lines().filter_map(|line| line.strip_prefix("id: "));
        ensure!(
            text.contains("THE-ANSWER") && numbers.zip(1..).all(|(seq, due): (_, u32)| seq == due.to_string()),
            "{text}"
        );
        anyhow::Ok(events)
    };
    let mebibytes = || -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id()))?;
        let field = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(field.context("no figure for memory")?.parse::<f64>()? / 1024.0)
    };
    let _first = block_on(session())?;
    let before = mebibytes()?;
    let _others = block_on(futures::future::try_join_all((0..count).map(|_| session())))?;
    Ok((before, mebibytes()?))
}

fn stored(count: usize) -> Result<()> {
    let rig = rig(Target::DirectOpenAi)?;
    run(&mut command(&rig, KINET, &["run", "-e", "direct", "-m", "openai/scripted", "Hello"]), "THE-ANSWER")?;
    let folder = rig.home().join(".kinet/sessions");
    let first = folder.read_dir()?.next().context("no session")??.path();
    for number in 1..count {
        let copy = folder.join(format!("{number:08x}-0000-4000-8000-000000000000"));
        std::fs::create_dir(&copy)?;
        ["session.json", "events.jsonl"]
            .iter()
            .try_for_each(|name| std::fs::copy(first.join(name), copy.join(name)).map(drop))?;
    }
    let mut list = command(&rig, KINET, &["sessions", "list"]);
    compare(&format!("kinet sessions list, of {count}"), 11, &mut [("kinet", Box::new(|| run(&mut list, "Hello")))])?;
    print_peak_memory(list)
}
