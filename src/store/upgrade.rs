//! Reading format 1 of `session.json`, which kept what was sent in several places, the engine's own state among them.
//!
//! Only the reading is here. The file is replaced whole when the session is next saved, so an upgrade that is cut short
//! leaves format 1 as it was.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::blocks::Receipt;
use crate::guidance::ledger::{Ledger, Opening, Said, Wordings};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Engine {
    seen_turns: u32,
    glob_rules: GlobRules,
    memory: Memory,
    state: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GlobRules {
    due: BTreeSet<String>,
    delivered: Wordings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memory {
    standing: BTreeSet<String>,
    recalled: Wordings,
}

/// An engine of the user's may have any name, so a state is known by its fields.
#[derive(Deserialize)]
#[serde(untagged)]
enum State {
    Claude { opening_memory: String, opening: Wordings, known: Wordings },
    Codex { ledger: Wordings, history: Vec<CodexMessage> },
    Direct { ledger: Wordings },
}

#[derive(Deserialize)]
struct CodexMessage {
    tokens: usize,
    /// How many bytes at the nearer end of the message must stay for each piece to be whole.
    #[serde(default)]
    pieces: BTreeMap<String, usize>,
}

pub(super) fn from_format_1(mut record: Map<String, Value>) -> Result<Map<String, Value>, serde_json::Error> {
    for engine in record.get_mut("engines").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        let ledger = ledger(engine)?;
        engine["ledger"] = serde_json::to_value(ledger)?;
    }
    record.insert("filed_as".to_owned(), record.get("root").cloned().unwrap_or_default());
    Ok(record)
}

fn ledger(engine: &mut Value) -> Result<Ledger, serde_json::Error> {
    let fields: Map<String, Value> = Deserialize::deserialize(&*engine)?;
    let Engine { seen_turns, glob_rules, memory, state } = serde_json::from_value(fields.into())?;
    let mut ledger = Ledger { due: glob_rules.due, ..Ledger::default() };
    (ledger.last_turn.number, ledger.last_turn.memories) = (seen_turns, memory.standing);
    // Nothing says which message held these, so they count as older than any, and as gone after a compaction.
    let early = |(source, wording)| (source, Said { wording, ..Said::default() });
    match State::deserialize(state) {
        Ok(State::Claude { opening_memory, opening, known }) => {
            let changed = opening.keys().chain(known.keys()).filter(|key| opening.get(*key) != known.get(*key));
            ledger.history.extend(changed.map(|source| early((source.clone(), known.get(source).cloned()))));
            ledger.opening = Some(Opening { text: opening_memory, wordings: opening });
        }
        Ok(State::Codex { ledger: sent, history }) => {
            let mut messages = Vec::new();
            for (message, CodexMessage { tokens, pieces }) in (1..).map(Receipt).zip(history) {
                let said = |source: &String, end| {
                    Some(Said { wording: Some(sent.get(source)?.clone()), message, bytes: 0..end })
                };
                ledger
                    .history
                    .extend(pieces.iter().filter_map(|(source, end)| Some((source.clone(), said(source, *end)?))));
                messages.push(json!({ "receipt": message, "bytes": tokens.saturating_mul(4), "tokens": tokens }));
                ledger.newest = message;
            }
            engine["state"]["history"] = messages.into();
        }
        Ok(State::Direct { ledger: standing }) => ledger.last_turn.standing = standing,
        Err(_) => {}
    }
    let held = glob_rules.delivered.into_iter().chain(memory.recalled);
    ledger.history.extend(held.map(|(source, wording)| early((source, Some(wording)))));
    Ok(ledger)
}
