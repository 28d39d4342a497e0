//! Delivering a glob rule's text, once, when a prompt names a matching file or a tool touches one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::files::without_dots;
use crate::base::text::fingerprint;
use crate::blocks::{Block, Blocks, Piece, PieceStatus, Scope};
use crate::event::AgentEvent;
use crate::guidance::discover::{Guidance, Project};

/// The most words of one prompt or command that are tried as paths.
const MAX_CANDIDATES: usize = 5_000;

/// Where one engine's conversation stands with the glob rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct GlobRecord {
    /// The sources that something matched, and that are still to be delivered.
    due: BTreeSet<String>,
    /// The sources that the conversation holds, with the fingerprint of their wording.
    delivered: BTreeMap<String, String>,
    /// What `delivered` becomes once the engine has taken the turn.
    #[serde(skip)]
    sending: Option<BTreeMap<String, String>>,
}

impl GlobRecord {
    pub(super) fn is_empty(&self) -> bool {
        self.due.is_empty() && self.delivered.is_empty()
    }

    /// Notes the rules for the files that `text` names.
    pub(super) fn note_words(&mut self, text: &str, guidance: &Guidance, project: &Project) {
        if guidance.blocks.pieces().iter().any(is_glob_rule) {
            let paths = path_like_words(text).flat_map(|word| [project.cwd.join(word), project.root.join(word)]);
            self.note_paths(paths, guidance);
        }
    }

    /// Notes the rules for the files that a tool call touches, and what a compaction may have dropped.
    pub(super) fn note_event(&mut self, event: &AgentEvent, guidance: &Guidance, project: &Project) {
        match event {
            AgentEvent::ToolStarted(tool) => {
                self.note_paths(tool.paths.iter().cloned(), guidance);
                self.note_words(tool.command.as_deref().unwrap_or_default(), guidance, project);
            }
            AgentEvent::ToolCompleted(tool) => {
                self.note_paths(tool.changes.iter().map(|one| one.path.clone()), guidance)
            }
            AgentEvent::Steered(steer) => self.note_words(&steer.text, guidance, project),
            AgentEvent::Compacted(_) => self.delivered.clear(),
            _ => {}
        }
    }

    fn note_paths(&mut self, paths: impl Iterator<Item = PathBuf>, guidance: &Guidance) {
        let sources = paths.flat_map(|path| guidance.glob_rules.sources_matching(&without_dots(&path)));
        self.due.extend(sources.filter(|source| !self.delivered.contains_key(source)));
    }

    /// Turns the listed rules that are due, or whose wording changed, into pieces that head this turn.
    pub(super) fn apply(&mut self, blocks: &mut Blocks) {
        let mut holding = BTreeMap::new();
        for piece in blocks.pieces_mut().iter_mut().filter(|piece| is_glob_rule(piece)) {
            let (source, wording) = (piece.report.source.clone(), fingerprint(&piece.text));
            match self.delivered.get(&source) {
                Some(sent) if *sent == wording => piece.report.mark_unchanged(),
                Some(_) => head_turn(piece, &format!("[This replaces the earlier text of {source}.]\n")),
                None if self.due.contains(&source) => head_turn(piece, ""),
                None => continue,
            }
            holding.insert(source, wording);
        }
        let is_gone = |source: &&String| blocks.pieces().iter().all(|piece| piece.report.source != **source);
        let gone: Vec<&str> = self.delivered.keys().filter(is_gone).map(String::as_str).collect();
        if !gone.is_empty() {
            let body = format!("These are withdrawn and no longer apply: {}.", gone.join(", "));
            blocks.push(Piece {
                scope: Scope::Turn,
                ..Piece::new(Block::Rules, "withdrawn-rules", "Withdrawn rules", &body)
            });
        }
        self.sending = Some(holding);
    }

    /// The engine has taken what [`apply`](Self::apply) gave it.
    pub(super) fn confirm(&mut self) {
        if let Some(holding) = self.sending.take() {
            self.delivered = holding;
            self.due.clear();
        }
    }

    /// The rules that fell due during this turn, for an engine that can take them at once.
    pub(super) fn take_due(&mut self, guidance: &Guidance) -> Blocks {
        let due = std::mem::take(&mut self.due);
        let mut pieces: Blocks =
            guidance.blocks.pieces().iter().filter(|piece| due.contains(&piece.report.source)).cloned().collect();
        for piece in pieces.pieces_mut() {
            self.delivered.insert(piece.report.source.clone(), fingerprint(&piece.text));
            head_turn(piece, "");
        }
        pieces
    }

    /// The conversation starts afresh, so what it held is due again.
    pub(super) fn restart(&mut self) {
        self.due.extend(std::mem::take(&mut self.delivered).into_keys());
    }
}

fn is_glob_rule(piece: &Piece) -> bool {
    piece.report.status == PieceStatus::Listed && !piece.report.globs.is_empty()
}

fn head_turn(piece: &mut Piece, preface: &str) {
    piece.text.insert_str(0, preface);
    piece.scope = Scope::Turn;
    piece.report.inject();
}

/// The words that could be paths. Chinese and Japanese put no space around one, so ASCII runs are tried too.
fn path_like_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`<>,;|=:，。：；、（）「」".contains(c));
    let words = words.flat_map(|word| {
        std::iter::once(word).chain(word.split(|c: char| !c.is_ascii()).filter(move |run| *run != word))
    });
    let words = words
        .map(|word| word.trim_start_matches(['@', '(', '[', '*']).trim_end_matches(['.', '!', '?', ')', ']', '*']));
    let is_file_name =
        |word: &&str| word.contains(['.', '/']) || word.ends_with("file") && word.starts_with(char::is_uppercase);
    words.filter(is_file_name).filter(|word| !word.starts_with("//")).take(MAX_CANDIDATES)
}
