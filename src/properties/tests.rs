//! The checks on seeded inputs: recorded streams with damage done to them, and text made of each format's own marks.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Clone)]
enum Damage {
    Drop,
    Repeat(Index),
    Swap(Index),
    Cut(Index),
    /// Puts a value in place of one of the frame's own.
    Replace(Index, Value),
}

/// The files in `fixtures/FOLDER` whose names start with `name`.
pub(crate) fn recordings(folder: &str, name: &str) -> Vec<String> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(folder).read_dir().unwrap().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(name));
    let mut texts: Vec<_> = wanted.map(|entry| std::fs::read_to_string(entry.path()).unwrap()).collect();
    texts.sort();
    texts
}

fn damaged(recordings: Vec<String>) -> impl Strategy<Value = String> {
    let numbers = [json!(0), json!(-1), json!(u32::MAX), json!(i64::MAX), json!(u64::MAX), json!(1e308)];
    let others = [json!(null), json!(true), json!(""), json!("日\n\u{0}"), json!([]), json!({})];
    let replace = (any::<Index>(), select([numbers, others].concat()));
    let damage = prop_oneof![
        1 => Just(Damage::Drop),
        1 => any::<Index>().prop_map(Damage::Repeat),
        1 => any::<Index>().prop_map(Damage::Swap),
        1 => any::<Index>().prop_map(Damage::Cut),
        6 => replace.prop_map(|(at, value)| Damage::Replace(at, value)),
    ];
    (select(recordings), vec((any::<Index>(), damage), 0..20)).prop_map(|(recording, damages)| {
        let mut lines: Vec<String> = recording.lines().map(str::to_owned).collect();
        let count = lines.len();
        for (line, damage) in damages {
            let at = line.index(count);
            match damage {
                Damage::Drop => lines[at].clear(),
                Damage::Repeat(to) => lines.insert(to.index(count), lines[at].clone()),
                Damage::Swap(with) => lines.swap(at, with.index(count)),
                Damage::Cut(end) => lines[at] = lines[at].chars().take(end.index(lines[at].len() + 1)).collect(),
                Damage::Replace(leaf, value) => replace_leaf(&mut lines[at], leaf, value),
            }
        }
        lines.join("\n")
    })
}

fn replace_leaf(line: &mut String, leaf: Index, value: Value) {
    fn leaves(value: &mut Value) -> Vec<&mut Value> {
        match value {
            Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
            Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
            leaf => vec![leaf],
        }
    }
    let (field, json) = line.split_at(line.find('{').unwrap_or(0));
    let Ok(mut frame) = serde_json::from_str(json) else { return };
    let mut leaves = leaves(&mut frame);
    if !leaves.is_empty() {
        **leaf.get_mut(&mut leaves) = value;
        *line = format!("{field}{frame}");
    }
}

fn front_matter() -> impl Strategy<Value = String> {
    let marks = "---\n|---\n|\n|\r\n|globs: |description: |kind: |gotcha|version: 1\n|name: |by: |- |[|]|{|}|,|\"|'|\\|#| |>|日|a";
    (any::<bool>(), vec(select(marks.split('|').collect::<Vec<_>>()), 0..30))
        .prop_map(|(opens, marks)| format!("{}{}", if opens { "---\n" } else { "" }, marks.concat()))
}

fn utf8_with_strays() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![any::<char>().prop_map(|c| c.to_string().into_bytes()), vec(any::<u8>(), 1)];
    vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

/// Puts lines that are no frames after each line.
fn with_noise(output: &str) -> String {
    output.replace('\n', "\r\nWelcome!\n\n{\"type\":\"new\",\"method\":\"new\"}\n")
}

/// The same cases on every run, and no file of failures.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_split_into_the_same_lines(input in utf8_with_strays()) {
        fuzz_target("lines")(&input);
    }

    #[test]
    fn a_damaged_claude_turn_keeps_the_grammar(output in damaged(recordings("transcripts/claude", ""))) {
        fuzz_target("claude")(output.as_bytes());
        let translate = claude::properties::translate;
        prop_assert_eq!(translate(with_noise(&output).as_bytes()), translate(output.as_bytes()));
    }

    #[test]
    fn a_damaged_acp_turn_keeps_the_grammar(output in damaged(recordings("transcripts/acp", ""))) {
        fuzz_target("acp")(output.as_bytes());
    }

    #[test]
    fn a_damaged_codex_turn_keeps_the_grammar(output in damaged(recordings("transcripts/codex", ""))) {
        fuzz_target("codex")(output.as_bytes());
        let translate = codex::properties::translate;
        prop_assert_eq!(translate(with_noise(&output).as_bytes()), translate(output.as_bytes()));
    }

    #[test]
    fn plain_text_does_not_depend_on_where_reads_end(output in utf8_with_strays()) {
        fuzz_target("plain")(&output);
    }

    #[test]
    #[cfg(feature = "direct")]
    fn a_damaged_messages_stream_gives_what_it_showed(body in damaged(recordings("streams", "anthropic"))) {
        fuzz_target("anthropic")(body.as_bytes());
    }

    #[test]
    #[cfg(feature = "direct")]
    fn a_damaged_chat_stream_gives_what_it_showed(body in damaged(recordings("streams", "openai"))) {
        fuzz_target("openai")(body.as_bytes());
    }

    #[test]
    #[cfg(feature = "direct")]
    fn a_damaged_responses_stream_gives_what_it_showed(body in damaged(recordings("streams", "responses"))) {
        fuzz_target("responses")(body.as_bytes());
    }

    #[test]
    #[cfg(feature = "direct")]
    fn a_damaged_ollama_stream_gives_what_it_showed(body in damaged(recordings("streams", "ollama"))) {
        fuzz_target("ollama")(body.as_bytes());
    }

    #[test]
    #[cfg(feature = "direct")]
    fn a_stencil_reads_what_a_parser_would(texts in vec(any::<String>(), 2), stamps in vec(any::<u32>(), 2)) {
        let frame = |index: usize| json!({ "text": texts[index], "uuid": stamps[index] });
        fuzz_target("stencil")(format!("{}\n{}", frame(0), frame(1)).as_bytes());
    }

    #[test]
    fn front_matter_never_eats_a_rule(text in front_matter()) {
        fuzz_target("rules")(text.as_bytes());
    }

    #[test]
    fn a_memory_reads_back_as_it_was_written(text in front_matter()) {
        fuzz_target("memory")(text.as_bytes());
    }
}

/// The properties above would hold of a translator that said nothing.
#[test]
fn whole_recordings_give_events() {
    let has_a_call = |translate: fn(&[u8]) -> Reports, cli: &str| {
        let events = as_turn(translate(recordings(&format!("transcripts/{cli}"), "tools")[0].as_bytes()));
        events.iter().any(|event| matches!(event.body, AgentEvent::ToolCompleted(_)))
    };
    assert!(has_a_call(claude::properties::translate, "claude") && has_a_call(codex::properties::translate, "codex"));
}
