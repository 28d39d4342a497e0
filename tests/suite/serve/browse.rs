//! Finding sessions, reading one from its end, and its queue.

use std::time::Duration;

use anyhow::{Context, Result};
use kinet::AgentEvent;
use kinet::testing::Scenario;
use serde_json::{Value, json};

use super::console::rig;
use crate::support::served::Served;

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().into_iter().flatten().filter_map(|entry| entry.get(field).cloned()).collect()
}

#[tokio::test]
async fn pages_of_history_hold_every_event_but_the_deltas_and_totals_count_them_all() -> Result<()> {
    let rig = rig(Scenario::new().reasoning("Let me see.").text("It is so.").repeat()).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = served.begin("Turn 1").await?;
    let mut reader = served.follow(&id, 0).await?;
    let mut log = reader.rest_of_turn().await?;
    for turn in 2..=5 {
        served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": format!("Turn {turn}") })).await?;
        log.extend(reader.rest_of_turn().await?);
    }

    let (mut seqs, mut prompts, mut before) = (Vec::new(), Vec::new(), String::new());
    for has_earlier in [true, true, false] {
        let page = served.call(&format!("GET /sessions/{id}/history?turns=2{before}"), Value::Null).await?;
        assert_eq!(page["has_earlier"], has_earlier);
        before = format!("&before={}", page["events"][0]["seq"]);
        prompts.push(column(&page["events"], "prompt"));
        seqs.splice(..0, column(&page["events"], "seq"));
    }
    assert_eq!(json!(prompts), json!([["Turn 4", "Turn 5"], ["Turn 2", "Turn 3"], ["Turn 1"]]));
    let whole = log.iter().filter(|it| !matches!(it.body, AgentEvent::TextDelta(_) | AgentEvent::ReasoningDelta(_)));
    assert_eq!(seqs, Vec::from_iter(whole.map(|event| json!(event.seq))));
    assert!(seqs.len() < log.len());

    let ends = log.iter().filter_map(|event| match &event.body {
        AgentEvent::TurnEnded(end) => event.seq.zip(end.usage.as_ref()?.output_tokens),
        _ => None,
    });
    let ends: Vec<_> = ends.collect();
    let all = ends.iter().map(|(_, tokens)| tokens).sum();
    for (query, tokens) in [(format!("?until={}", ends[0].0), ends[0].1), (String::new(), all)] {
        let totals = served.call(&format!("GET /sessions/{id}/totals{query}"), Value::Null).await?;
        assert_eq!(totals["usage"]["output_tokens"], tokens);
    }
    Ok(())
}

#[tokio::test]
async fn sessions_are_found_by_all_their_words_and_limited() -> Result<()> {
    let rig = rig(Scenario::new().text("İn the end it was the Éclair that rounded down.").repeat()).await?;
    let served = Served::start(&rig, &[]).await?;
    for prompt in ["Bake it", "Price it\nin groschen"] {
        served.follow(&served.begin(prompt).await?, 0).await?.rest_of_turn().await?;
    }
    let list = async |query: &str| served.call(&format!("GET /sessions?{query}"), Value::Null).await;

    assert_eq!(column(&list("limit=1").await?, "title"), ["Price it…"]);
    assert_eq!(column(&list("query=GROSCHEN+rounded").await?, "title"), ["Price it…"]);
    assert_eq!(column(&list("query=bake+éclair").await?, "passage"), ["…end it was the Éclair that rounded down."]);
    for query in ["query=bake+groschen", "query=turn_started", "comparison=none"] {
        assert_eq!(list(query).await?, json!([]), "{query}");
    }
    Ok(())
}

#[tokio::test]
async fn a_withdrawn_prompt_gets_no_turn_and_a_running_one_cannot_be_withdrawn() -> Result<()> {
    let scenario = Scenario::new().text("Once").pause(Duration::from_secs(300)).end_turn();
    let rig = rig(scenario.text("Twice")).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = served.call("POST /sessions", Value::Null).await?["id"].as_str().context("no id")?.to_owned();
    for name in ["RUNNING", "WITHDRAWN", "KEPT"] {
        served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": name, "request_id": name })).await?;
    }
    let mut reader = served.follow(&id, 0).await?;
    reader.until(|event| matches!(event, AgentEvent::TextDelta(_))).await?;
    let session = served.call(&format!("GET /sessions/{id}"), Value::Null).await?;
    assert_eq!(session["title"], "RUNNING");
    assert_eq!(column(&session["queued"], "text"), ["WITHDRAWN", "KEPT"]);

    for (name, status) in [("WITHDRAWN", 204), ("WITHDRAWN", 409), ("RUNNING", 409)] {
        let answer = served.try_call(&format!("POST /sessions/{id}/withdraw"), json!({ "request_id": name })).await?;
        assert_eq!(answer.0, status, "{name}");
    }
    served.call(&format!("POST /sessions/{id}/cancel"), Value::Null).await?;
    reader.rest_of_turn().await?;
    let next = reader.rest_of_turn().await?;
    assert!(matches!(&next[0].body, AgentEvent::TurnStarted(turn) if turn.prompt == "KEPT"));
    assert!(rig.received().contains("KEPT") && !rig.received().contains("WITHDRAWN"));
    Ok(())
}
