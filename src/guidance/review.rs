//! Questions about a project's rules: which apply to a file, and what is wrong with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::discover::{MAIN_LIST, NEVER_APPLIES, below};
use crate::base::files::without_dots;
use crate::blocks::{Block, Piece, When};
use crate::event::Notice;
use crate::workspace::resolve;

/// The codes of the warnings that are about the rules themselves.
const FAULTS: [&str; 3] = ["rule_mistake", "unreadable_file", "guidance_cut"];

/// A rule that applies to a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AppliedRule {
    /// Its source, as in a [`PieceReport`](crate::blocks::PieceReport).
    pub source: String,
    /// Why it applies.
    pub reason: String,
}

pub(super) fn rules_for(pieces: &[Piece], path: &Path, root: &Path) -> Vec<AppliedRule> {
    let meanings = [without_dots(path), resolve(path).unwrap_or_default()];
    let why = |piece: &Piece| match &piece.when {
        When::Always | When::Native => Some("it always applies".to_owned()),
        When::OnMatch(globs) => {
            let (base, pattern) = meanings.iter().find_map(|path| globs.matching(path).next())?;
            let folder = base.strip_prefix(root).unwrap_or(base).display();
            Some(match pattern {
                _ if base == root => format!("the file matches {pattern}"),
                "**" => format!("the file is in {folder}/"),
                _ => format!("the file matches {pattern} in {folder}/"),
            })
        }
        _ => None,
    };
    let is_list = |piece: &Piece| piece.report.source.starts_with(MAIN_LIST);
    let rules = pieces.iter().filter(|piece| piece.report.block == Block::Rules && !is_list(piece));
    rules.filter_map(|piece| Some(AppliedRule { reason: why(piece)?, source: piece.report.source.clone() })).collect()
}

pub(super) fn problems(pieces: &[Piece], warnings: &[Notice], root: &Path) -> Vec<String> {
    let warned = warnings.iter().filter(|notice| FAULTS.contains(&notice.code.as_str()));
    let mut problems: Vec<_> = warned.map(|notice| notice.message.clone()).collect();
    let files: Vec<PathBuf> = below::walk(root).collect();
    // The user's own rules serve other projects too.
    let is_projects = |piece: &&Piece| piece.path.as_ref().is_some_and(|path| path.starts_with(root));
    for Piece { report, when, .. } in pieces.iter().filter(is_projects) {
        if let Some(reason) = report.reason.as_deref().filter(|reason| NEVER_APPLIES.contains(reason)) {
            problems.push(format!("{} can never apply: {reason}. Say when it applies, or remove it.", report.source));
        }
        let When::OnMatch(globs) = when else { continue };
        let used: BTreeSet<_> =
            files.iter().flat_map(|file| globs.matching(file)).map(|(_, pattern)| pattern).collect();
        let unused = report.globs.iter().filter(|pattern| !used.contains(pattern.as_str()) && !used.contains("**"));
        let problem =
            |pattern| format!("{} has the pattern {pattern:?}, which matches no file. Correct it.", report.source);
        problems.extend(unused.map(problem));
    }
    problems
}
