//! From the files that were found to their pieces.

use std::path::Path;

use super::condition::{Condition, Tool};
use super::found::{self, File, Found};
use super::{budget, imports, native};
use crate::blocks::{Block, Globs, Piece, When};
use crate::guidance::discover::{Guidance, Request};

pub(crate) const NATIVE_REASON: &str = "the engine loads it by itself";
pub(super) const ON_MATCH_REASON: &str = "it is sent when a matching file comes up";

pub(super) fn heading(block: Block, name: &str) -> String {
    format!("Project {} ({name})", if block == Block::Rules { "rules" } else { "context" })
}

/// Follows the imports, keeps one copy of each text and fits it all to the budget. `folders` are those that the files'
/// depths count, and `list` is the source of the piece that names the rules which apply only sometimes.
pub(super) fn finish(mut found: Found<'_>, folders: &[&Path], list: &str) -> Guidance {
    native::leave_out_excluded(&mut found);
    imports::follow(&mut found);
    found::mark_duplicates(&mut found);

    let Found { mut files, notices, request, .. } = found;
    files.sort_by(|a, b| (a.tool == Tool::Kinet, &a.order).cmp(&(b.tool == Tool::Kinet, &b.order)));
    let mut pieces: Vec<Piece> = files.iter().map(|file| piece(file, request)).collect();
    let mut guidance = Guidance { notices, ..Guidance::default() };
    budget::fit(&files, &mut pieces, request.settings, &mut guidance.notices);
    let listing = budget::list(&files, &mut pieces, folders, list, &mut guidance);
    let before_kinet_files = files.partition_point(|file| file.tool != Tool::Kinet);
    pieces.splice(before_kinet_files..before_kinet_files, listing);
    guidance.blocks.extend(pieces);
    guidance
}

/// A file as it would go if there were room for everything.
fn piece(file: &File, request: &Request<'_>) -> Piece {
    let mut piece = Piece::new(file.block(), &file.source, &heading(file.block(), &name(file, request)), &file.body);
    // An engine that names the file as loaded must not be believed if it cannot have understood it.
    piece.path = (!file.garbled_by_engine).then(|| file.path.clone());
    piece.is_taken_over = file.is_taken_over;
    piece.report.description.clone_from(&file.description);
    if let Condition::Globs(globs) = &file.condition {
        piece.report.globs.clone_from(globs);
    }
    let (when, reason) = match (&file.left_out, &file.condition, file.native) {
        (Some((_, reason)), ..) => (When::Never, reason.as_str()),
        (_, _, true) => (When::Native, file.engine_cut.as_deref().unwrap_or(NATIVE_REASON)),
        (_, Condition::Always, _) => return piece,
        (_, Condition::Globs(_), _) => (When::OnMatch(Globs::default()), ON_MATCH_REASON),
        (_, Condition::Described, _) => (When::Described, "the agent reads it when its description fits"),
        (_, Condition::Never(why), _) => (When::Never, *why),
    };
    piece.defer(when, reason);
    piece.report.status = file.left_out.as_ref().map_or(piece.report.status, |(status, _)| *status);
    piece
}

/// The name in a file's heading. kinet's own files are named from the working directory.
fn name(file: &File, request: &Request<'_>) -> String {
    let steps_up =
        file.path.parent().and_then(|parent| request.project.folders().iter().rev().position(|f| *f == parent));
    match (file.tool, steps_up, file.path.file_name()) {
        (Tool::Kinet, Some(steps), Some(name)) => format!("{}{}", "../".repeat(steps), name.display()),
        _ => file.source.clone(),
    }
}
