//! The list of rules that apply only sometimes.

use super::condition::Condition;
use super::found::File;
use crate::base::text;
use crate::blocks::{Block, Piece, When};
use crate::event::Notice;
use crate::guidance::discover::Guidance;
use crate::workspace::Project;

/// How the list says that it is full.
pub(crate) const LIST_IS_FULL: &str = "more rules are not listed";
const SOURCE: &str = "rule-list";
const MAX_CHARS: usize = 8_000;
const MAX_FIELD_CHARS: usize = 240;
const INTRODUCTION: &str = "Read a rule before you touch a file that it covers, or when its description fits the task. \
                            Paths start at the project's root.";

/// The piece that names the listed rules. It gives each its patterns, with those of its copies. `files` and `pieces` run in step.
pub(super) fn list(files: &[File], pieces: &mut [Piece], project: &Project, guidance: &mut Guidance) -> Option<Piece> {
    let folders = project.folders();
    let mut listed: Vec<_> =
        files.iter().zip(pieces).filter(|(_, p)| matches!(p.when, When::OnMatch(_) | When::Described)).collect();
    listed.sort_by_key(|(file, _)| file.rank());
    let (mut lines, mut room, mut unlisted) = (Vec::new(), MAX_CHARS, 0);
    for (file, piece) in listed {
        let mut patterns: Vec<&str> = Vec::new();
        let copies = files.iter().filter(|copy| copy.duplicate_of.as_ref() == Some(&file.source));
        for copy in [file].into_iter().chain(copies) {
            let Condition::Globs(globs) = &copy.condition else { continue };
            let own_folder = copy.depth.checked_sub(1).and_then(|index| folders.get(index));
            let bases = folders.first().into_iter().chain(own_folder).map(|folder| folder.to_path_buf());
            if let When::OnMatch(all) = &mut piece.when {
                all.add(bases.collect(), globs);
            }
            let new: Vec<_> = globs.iter().map(String::as_str).filter(|glob| !patterns.contains(glob)).collect();
            patterns.extend(new);
        }
        let line = line(file, &patterns);
        if let Some(left) = room.checked_sub(line.chars().count() + 1) {
            room = left;
            lines.push(line);
            continue;
        }
        unlisted += 1;
        if patterns.is_empty() {
            piece.defer(When::Never, "the list of rules is full");
        }
    }
    if unlisted > 0 {
        lines.push(format!("[… {unlisted} {LIST_IS_FULL} …]"));
        let message = format!("{unlisted} rules did not fit in the list. Merge rules, or shorten their descriptions.");
        guidance.notices.push(Notice::warning("guidance_cut", message));
    }
    let body = format!("{INTRODUCTION}\n\n{}", lines.join("\n"));
    (!lines.is_empty()).then(|| Piece::new(Block::Rules, SOURCE, "Rules that apply only sometimes", &body))
}

fn line(file: &File, patterns: &[&str]) -> String {
    let mut line = format!("- {}", file.source);
    if !patterns.is_empty() {
        line += &format!(" (for {})", text::summary(&patterns.join(", "), MAX_FIELD_CHARS));
    }
    if let Some(description) = &file.description {
        line += &format!(": {}", text::summary(description, MAX_FIELD_CHARS));
    }
    line
}
