//! Fitting the files to their caps, and listing those that apply only sometimes within a cap of its own.

use std::path::Path;

use super::condition::{Condition, Tool};
use super::found::File;
use crate::base::text;
use crate::blocks::{Block, Piece, When};
use crate::event::Notice;
use crate::guidance::discover::{ContextSettings, Guidance};

/// A shorter scrap of a file would mislead more than help.
const MIN_CUT_CHARS: usize = 200;
const SETTING: &str = "max_instruction_chars";
/// How the list says that it is full.
pub(crate) const LIST_IS_FULL: &str = "more rules are not listed";
pub(crate) const MAIN_LIST: &str = "rule-list";
const MAX_LIST_CHARS: usize = 8_000;
const MAX_FIELD_CHARS: usize = 240;
const INTRODUCTION: &str = "Read a rule before you touch a file that it covers, or when its description fits the task. \
                            Paths start at the project's root.";

/// A limit on one file, and the setting that raises it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cap {
    pub setting: &'static str,
    pub chars: usize,
}

impl Cap {
    pub(super) fn of_kinet_file(block: Block, settings: &ContextSettings) -> Self {
        match block {
            Block::Rules => Self { setting: "max_rules_chars", chars: settings.max_rules_chars() },
            _ => Self { setting: "max_context_chars", chars: settings.max_context_chars() },
        }
    }
}

/// Cuts a piece to the start of its `body`, if it is over the cap.
pub(super) fn keep_start(piece: &mut Piece, body: &str, Cap { setting, chars: cap }: Cap) -> Option<Notice> {
    let chars = Some(piece.report.chars).filter(|chars| *chars > cap)?;
    let kept = format!("{}\n[… cut by kinet: the first {cap} of {chars} characters …]", text::head(body, cap));
    replace_body(piece, body, &kept);
    piece.report.mark_cut(cap, format!("cut to its first {cap} characters by {setting}"));
    Some(cut_notice(&format!("{} was cut to its first {cap} of {chars} characters", piece.report.source), setting))
}

/// Shares the budget among the pieces to be sent. `files` and `pieces` run in step.
pub(super) fn fit(files: &[File], pieces: &mut [Piece], settings: &ContextSettings, notices: &mut Vec<Notice>) {
    let total = settings.max_instruction_chars();
    let mut best_first: Vec<_> = files.iter().zip(pieces).collect();
    best_first.sort_by_key(|(file, _)| file.rank());
    let (mut room, mut skipped) = (total, Vec::new());
    for (file, piece) in best_first {
        let chars = piece.report.chars;
        if matches!(piece.when, When::OnMatch(_) | When::Described) {
            // It is sent on its own later, so it takes nothing from the others.
            notices.extend(keep_ends(piece, &file.body, total));
        } else if !piece.is_sent() {
            continue;
        } else if file.tool == Tool::Kinet {
            notices.extend(keep_start(piece, &file.body, Cap::of_kinet_file(file.block(), settings)));
        } else if chars <= room {
            room -= chars;
        } else if room >= MIN_CUT_CHARS.min(total).max(1) {
            notices.extend(keep_ends(piece, &file.body, room));
            piece.report.mark_cut(room, format!("cut from the middle to {room} characters by {SETTING}"));
            room = 0;
        } else {
            piece.defer(When::Never, format!("other files used up {SETTING} ({total})"));
            skipped.push(file.source.as_str());
            room = 0;
        }
    }
    if let Some(first) = skipped.first() {
        let others = if skipped.len() > 1 { format!(" and {} more", skipped.len() - 1) } else { String::new() };
        let message =
            format!("There was no room for {first}{others}. Shorten the rules, or raise [context] {SETTING}.");
        notices.push(Notice::warning("guidance_cut", message));
    }
}

fn keep_ends(piece: &mut Piece, body: &str, room: usize) -> Option<Notice> {
    replace_body(piece, body, &text::cut_middle(body, room)?);
    let (source, chars) = (&piece.report.source, piece.report.chars);
    Some(cut_notice(&format!("{source} was cut from the middle to {room} of {chars} characters"), SETTING))
}

fn replace_body(piece: &mut Piece, body: &str, kept: &str) {
    piece.text.truncate(piece.text.len() - body.len());
    piece.text.push_str(kept);
}

fn cut_notice(what: &str, setting: &str) -> Notice {
    Notice::warning("guidance_cut", format!("{what}. Shorten it, or raise [context] {setting}."))
}

/// The piece that names the listed rules, which apply only sometimes. It gives each its patterns, with those of its
/// copies. `files` and `pieces` run in step.
pub(super) fn list(
    files: &[File],
    pieces: &mut [Piece],
    folders: &[&Path],
    source: &str,
    guidance: &mut Guidance,
) -> Option<Piece> {
    let mut listed: Vec<_> =
        files.iter().zip(pieces).filter(|(_, p)| matches!(p.when, When::OnMatch(_) | When::Described)).collect();
    listed.sort_by_key(|(file, _)| file.rank());
    let (mut lines, mut room, mut unlisted) = (Vec::new(), MAX_LIST_CHARS, 0);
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
        // A folder's own list comes too late to announce a rule that is sent when its files come up.
        if source != MAIN_LIST && !patterns.is_empty() {
            continue;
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
    (!lines.is_empty()).then(|| Piece::new(Block::Rules, source, "Rules that apply only sometimes", &body))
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
