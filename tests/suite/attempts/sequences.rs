//! Seeded sequences of turns, hand edits, undos and redos. `KINET_SEQUENCES` sets how many.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use kinet::ErrorKind;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::steps::{open, turn_running};
use crate::support::files::{contents, sh};

const NAMES: [&str; 4] = ["a", "b", "dir/c", "dir/deep/d"];

#[derive(Debug, Clone, Copy)]
enum Edit {
    Insert { file: usize, line: usize },
    Remove(usize),
    Rename(usize, usize),
    RemoveFolder,
}

#[derive(Debug, Clone)]
enum Step {
    Turn(Vec<Edit>),
    ByHand { file: usize, line: usize },
    Undo(Option<u32>),
    Redo,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (file, line) = (|| 0..NAMES.len(), || 0..12usize);
    let edit = prop_oneof![
        5 => (file(), line()).prop_map(|(file, line)| Edit::Insert { file, line }),
        1 => file().prop_map(Edit::Remove),
        1 => (file(), file()).prop_map(|(from, to)| Edit::Rename(from, to)),
        1 => Just(Edit::RemoveFolder),
    ];
    let step = prop_oneof![
        3 => prop::collection::vec(edit, 1..3).prop_map(Step::Turn),
        3 => (file(), line()).prop_map(|(file, line)| Step::ByHand { file, line }),
        3 => prop::option::of(1..4u32).prop_map(Step::Undo),
        2 => Just(Step::Redo),
    ];
    prop::collection::vec(step, 8..16)
}

impl Edit {
    fn script(self, text: &str) -> String {
        match self {
            Self::Insert { file, line } => {
                let file = NAMES[file];
                format!(
                    "mkdir -p $(dirname {file}); touch {file}; (head -n {line} {file}; echo {text}; tail -n +{} {file}) > ../next; cp ../next {file}",
                    line + 1
                )
            }
            Self::Remove(file) => format!("rm -f {}", NAMES[file]),
            Self::Rename(from, to) => format!("mv {} {} || true", NAMES[from], NAMES[to]),
            Self::RemoveFolder => "rm -rf dir".to_owned(),
        }
    }
}

/// The lines that were written by hand.
fn hand_edits(root: &Path) -> BTreeSet<String> {
    let text: String = contents(root).into_values().map(|(_, text)| text).collect();
    text.split("\\n").filter(|line| line.starts_with("HAND")).map(str::to_owned).collect()
}

/// Gives how many undos and redos went through with hand edits in the folder, and how many were refused.
async fn play(steps: &[Step]) -> Result<[u32; 2]> {
    let (rig, session) = open().await?;
    let (root, mut counts) = (rig.project(), [0, 0]);
    sh(root, "seq 12 > a; mkdir dir; seq 21 32 > dir/c");
    // For each undo that stands, the hand edits that it brought back since a turn had removed them.
    let mut revived: Vec<BTreeSet<String>> = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let (before, by_hand) = (contents(root), hand_edits(root));
        let (result, may_go) = match step {
            Step::Turn(edits) => {
                let script: Vec<_> = edits.iter().map(|edit| edit.script(&format!("agent-{number}"))).collect();
                turn_running(&rig, &session, &script.join("; ")).await?;
                continue;
            }
            &Step::ByHand { file, line } => {
                sh(root, &Edit::Insert { file, line }.script(&format!("HAND-{number}")));
                continue;
            }
            Step::Undo(turn) => (session.undo(*turn).await, BTreeSet::new()),
            Step::Redo => (session.redo().await, revived.last().cloned().unwrap_or_default()),
        };
        match result {
            Ok(reverted) => {
                let now = hand_edits(root);
                assert!(by_hand.difference(&now).all(|lost| may_go.contains(lost)), "step {number} of {steps:?}");
                if reverted.redo {
                    drop(revived.pop())
                } else {
                    revived.push(&now - &by_hand)
                }
                counts[0] += u32::from(!by_hand.is_empty() && contents(root) != before);
            }
            Err(error) => {
                assert!(matches!(error.kind, ErrorKind::Conflict | ErrorKind::InvalidRequest), "{error}");
                assert_eq!(contents(root), before, "step {number} of {steps:?}");
                counts[1] += u32::from(error.kind == ErrorKind::Conflict);
            }
        }
    }
    Ok(counts)
}

#[tokio::test]
async fn no_undo_or_redo_loses_a_hand_edit() -> Result<()> {
    let (mut seeds, mut totals) = (TestRunner::deterministic(), [0, 0]);
    for _ in 0..std::env::var("KINET_SEQUENCES").map_or(Ok(30), |count| count.parse())? {
        let [done, refused] = play(&steps().new_tree(&mut seeds).unwrap().current()).await?;
        totals = [totals[0] + done, totals[1] + refused];
    }
    assert!(totals.iter().all(|total| *total > 0), "the sequences tried too little: {totals:?}");
    Ok(())
}
