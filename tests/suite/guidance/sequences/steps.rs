//! What can happen, in any order.

use std::collections::BTreeSet;

use proptest::collection::{btree_set, vec};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

/// The sources below this number are rules, and the rest memories.
pub const RULES: usize = 3;
pub const SOURCES: usize = 6;
pub const ENGINES: usize = 3;
/// The folder of each rule's files, and of the rule itself.
pub const FOLDERS: [&str; RULES] = ["", "pack/", ""];
/// A file that each rule covers.
pub const FILES: [&str; RULES] = ["a.zero", "pack/a.one", "a.two"];

#[derive(Debug, Clone)]
pub enum Step {
    Edit { source: usize, wording: u8 },
    SetCondition { rule: usize, condition: Condition },
    Delete { source: usize },
    Turn(Turn),
    Switch { engine: usize },
    Resume,
    Fork,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    Always,
    Glob,
    Described,
    Manual,
}

#[derive(Debug, Clone, Default)]
pub struct Turn {
    /// The prompt names a file of each of these rules, and the subject of each of these memories.
    pub about: BTreeSet<usize>,
    /// A tool reads a file of this rule.
    pub touches: Option<usize>,
    /// It writes a new one instead, and the model tries again if that is held.
    pub edits: bool,
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Fate {
    #[default]
    Completes,
    IsCancelledInTheQueue,
    IsCancelledHalfway,
    IsRejected,
    SubAgentCompacts,
    /// A real engine decides for itself what it keeps.
    Compacts {
        moment: Moment,
        kept_messages: usize,
        cuts_oldest: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Moment {
    ForeseenAtTheStart,
    UnforeseenAtTheStart,
    AfterTheTool,
}

pub fn sequence(length: usize) -> impl Strategy<Value = Vec<Step>> {
    let edit = |source| (Just(source), 0..3u8).prop_map(|(source, wording)| Step::Edit { source, wording });
    let conditions =
        select(&[Condition::Always, Condition::Glob, Condition::Glob, Condition::Described, Condition::Manual]);
    let step = prop_oneof![
        4 => (0..SOURCES).prop_flat_map(edit),
        3 => (0..RULES, conditions).prop_map(|(rule, condition)| Step::SetCondition { rule, condition }),
        2 => (0..SOURCES).prop_map(|source| Step::Delete { source }),
        10 => turn().prop_map(Step::Turn),
        2 => (0..ENGINES).prop_map(|engine| Step::Switch { engine }),
        1 => Just(Step::Resume),
        1 => Just(Step::Fork),
    ];
    let first = (0..ENGINES).prop_map(|engine| Step::Switch { engine });
    let last = Step::Turn(Turn::default());
    (first, vec(step, length / 2..length))
        .prop_map(move |(first, steps)| [vec![first], steps, vec![last.clone()]].concat())
}

fn turn() -> impl Strategy<Value = Turn> {
    let moments = select(&[Moment::ForeseenAtTheStart, Moment::UnforeseenAtTheStart, Moment::AfterTheTool]);
    let fate = prop_oneof![
        8 => Just(Fate::Completes),
        1 => Just(Fate::IsCancelledInTheQueue),
        1 => Just(Fate::IsCancelledHalfway),
        2 => Just(Fate::IsRejected),
        1 => Just(Fate::SubAgentCompacts),
        3 => (moments, 0..4usize, any::<bool>())
            .prop_map(|(moment, kept_messages, cuts_oldest)| Fate::Compacts { moment, kept_messages, cuts_oldest }),
    ];
    (btree_set(0..SOURCES, 0..3), weighted(0.5, 0..RULES), any::<bool>(), fate)
        .prop_map(|(about, touches, edits, fate)| Turn { about, edits: edits && touches.is_some(), touches, fate })
}
