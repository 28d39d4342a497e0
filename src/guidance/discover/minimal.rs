//! Minimal discovery: three files in the working directory.

use super::rules::budget::{self, Cap};
use super::rules::read::{self, Owner, Problem};
use super::{Guidance, Request};
use crate::blocks::{Block, Piece, When};

pub(super) fn assemble(request: &Request<'_>) -> Guidance {
    let Request { settings, loads, .. } = request;
    let mut guidance = Guidance::default();
    let loads_its_own = !loads.files.is_empty();
    let names = if loads_its_own { loads.main_files() } else { vec!["AGENTS.md", "CLAUDE.md"] };
    let native = loads_its_own && !(loads.needs_trust && request.trust_withheld);
    let cap = (!native).then(|| Cap { setting: "max_agents_chars", chars: settings.max_agents_chars() });
    names.into_iter().any(|name| add(&mut guidance, request, name, Block::Rules, cap));
    for (name, block) in [("KINET.md", Block::Rules), ("KINET-CONTEXT.md", Block::Context)] {
        add(&mut guidance, request, name, block, Some(Cap::of_kinet_file(block, settings)));
    }
    guidance
}

/// Adds one file, and says whether it had any text. A file with no `cap` is one that the engine loads by itself.
fn add(guidance: &mut Guidance, request: &Request<'_>, name: &str, block: Block, cap: Option<Cap>) -> bool {
    let path = request.project.cwd.join(name);
    let source = request.project.label(&path);
    let read = read::read(&path, Owner::Project, request.project);
    let body = match &read {
        Err(Problem::Absent) => return false,
        Ok(file) if file.text.is_empty() => return false,
        Ok(file) => file.text.as_str(),
        Err(_) => "",
    };
    guidance.notices.extend(read.iter().filter_map(|file| file.notice(&source)));
    let mut piece = Piece::new(block, &source, &super::rules::heading(block, name), body);
    match (&read, cap) {
        (Err(problem), _) => {
            guidance.notices.push(problem.notice(&source));
            piece.defer(When::Never, format!("it {problem}"));
        }
        (_, None) => piece.defer(When::Native, super::rules::NATIVE_REASON),
        (_, Some(cap)) => guidance.notices.extend(budget::keep_start(&mut piece, body, cap)),
    }
    piece.path = Some(path);
    guidance.blocks.push(piece);
    read.is_ok()
}
