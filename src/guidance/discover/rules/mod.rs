//! Every agent's instruction files: found, read once, and fitted to the budget.

pub(super) mod budget;
mod condition;
mod found;
mod imports;
pub(super) mod markdown;
mod native;
mod search;

use self::budget::Cap;
use self::condition::{Condition, Tool};
use self::found::{File, Found, Owner, Problem};
use super::settings::Discovery;
use super::{Guidance, Request};
use crate::blocks::{Block, Globs, Piece, When};

pub(crate) const NATIVE_REASON: &str = "the engine loads it by itself";

fn heading(block: Block, name: &str) -> String {
    format!("Project {} ({name})", if block == Block::Rules { "rules" } else { "context" })
}

/// Reads the guidance files as they now stand.
pub(crate) fn assemble(request: &Request<'_>) -> Guidance {
    if request.settings.discovery() == Discovery::Minimal {
        return assemble_minimal(request);
    }
    let mut found = Found::new(request);
    search::search(&mut found);
    native::mark(&mut found);
    imports::follow(&mut found);
    found::mark_duplicates(&mut found);

    let Found { mut files, notices, .. } = found;
    files.sort_by(|a, b| (a.tool == Tool::Kinet, &a.order).cmp(&(b.tool == Tool::Kinet, &b.order)));
    let mut pieces: Vec<Piece> = files.iter().map(|file| piece(file, request)).collect();
    let mut guidance = Guidance { notices, ..Guidance::default() };
    budget::fit(&files, &mut pieces, request.settings, &mut guidance.notices);
    let listing = budget::list(&files, &mut pieces, request.project, &mut guidance);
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
    piece.report.description.clone_from(&file.description);
    if let Condition::Globs(globs) = &file.condition {
        piece.report.globs.clone_from(globs);
    }
    let (when, reason) = match (&file.left_out, &file.condition, file.native) {
        (Some((_, reason)), ..) => (When::Never, reason.as_str()),
        (_, Condition::Globs(_), true) => (When::Native, "the engine loads it when it reads a matching file"),
        (_, _, true) => (When::Native, file.engine_cut.as_deref().unwrap_or(NATIVE_REASON)),
        (_, Condition::Always, _) => return piece,
        (_, Condition::Globs(_), _) => (When::OnMatch(Globs::default()), "it is sent when a matching file comes up"),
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

/// Minimal discovery: three files in the working directory.
fn assemble_minimal(request: &Request<'_>) -> Guidance {
    let Request { settings, loads, .. } = request;
    let mut guidance = Guidance::default();
    let loads_its_own = !loads.files.is_empty();
    let names = if loads_its_own { loads.main_files() } else { vec!["AGENTS.md", "CLAUDE.md"] };
    let native = loads_its_own && !(loads.needs_trust && request.trust_withheld);
    let cap = (!native).then(|| Cap { setting: "max_agents_chars", chars: settings.max_agents_chars() });
    names.into_iter().any(|name| add_minimal(&mut guidance, request, name, Block::Rules, cap));
    for (name, block) in [("KINET.md", Block::Rules), ("KINET-CONTEXT.md", Block::Context)] {
        add_minimal(&mut guidance, request, name, block, Some(Cap::of_kinet_file(block, settings)));
    }
    guidance
}

/// Adds one file, and says whether it had any text. A file with no `cap` is one that the engine loads by itself.
fn add_minimal(guidance: &mut Guidance, request: &Request<'_>, name: &str, block: Block, cap: Option<Cap>) -> bool {
    let path = request.project.cwd.join(name);
    let source = request.project.label(&path);
    let read = found::read(&path, Owner::Project, request.project);
    let body = match &read {
        Err(Problem::Absent) => return false,
        Ok(file) if file.text.is_empty() => return false,
        Ok(file) => file.text.as_str(),
        Err(_) => "",
    };
    guidance.notices.extend(read.iter().filter_map(|file| file.notice(&source)));
    let mut piece = Piece::new(block, &source, &heading(block, name), body);
    match (&read, cap) {
        (Err(problem), _) => {
            guidance.notices.push(problem.notice(&source));
            piece.defer(When::Never, format!("it {problem}"));
        }
        (_, None) => piece.defer(When::Native, NATIVE_REASON),
        (_, Some(cap)) => guidance.notices.extend(budget::keep_start(&mut piece, body, cap)),
    }
    piece.path = Some(path);
    guidance.blocks.push(piece);
    read.is_ok()
}
