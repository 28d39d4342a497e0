//! Every agent's instruction files: found, read once, and fitted to the budget.

pub(crate) mod below;
pub(super) mod budget;
mod condition;
mod found;
mod imports;
pub(super) mod markdown;
mod native;
mod pieces;
mod search;

use self::budget::Cap;
pub(crate) use self::condition::NEVER_APPLIES;
use self::found::{Found, Owner, Problem};
pub(crate) use self::pieces::NATIVE_REASON;
use self::pieces::heading;
pub(crate) use self::search::holds_rules;
use super::settings::Discovery;
use super::{Guidance, Request};
use crate::blocks::{Block, Piece, When};

/// Reads the guidance files as they now stand.
pub(crate) fn assemble(request: &Request<'_>) -> Guidance {
    if request.settings.discovery() == Discovery::Minimal {
        return assemble_minimal(request);
    }
    let mut found = Found::new(request);
    search::search(&mut found);
    native::mark(&mut found);
    pieces::finish(found, &request.project.folders(), budget::MAIN_LIST)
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
