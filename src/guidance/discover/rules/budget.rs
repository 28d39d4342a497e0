//! Fitting the files to their caps.

use super::formats::Tool;
use super::found::File;
use crate::base::text;
use crate::blocks::{Block, Piece, PieceStatus, When};
use crate::event::Notice;
use crate::guidance::discover::ContextSettings;

/// A shorter scrap of a file would mislead more than help.
const MIN_CUT_CHARS: usize = 200;
const SETTING: &str = "max_instruction_chars";

/// A limit on one file, and the setting that raises it.
#[derive(Debug, Clone, Copy)]
pub(in crate::guidance::discover) struct Cap {
    pub setting: &'static str,
    pub chars: usize,
}

impl Cap {
    pub(in crate::guidance::discover) fn of_kinet_file(block: Block, settings: &ContextSettings) -> Self {
        match block {
            Block::Rules => Self { setting: "max_rules_chars", chars: settings.max_rules_chars() },
            _ => Self { setting: "max_context_chars", chars: settings.max_context_chars() },
        }
    }
}

/// Cuts a piece to the start of its `body`, if it is over the cap.
pub(in crate::guidance::discover) fn keep_start(
    piece: &mut Piece,
    body: &str,
    Cap { setting, chars: cap }: Cap,
) -> Option<Notice> {
    let chars = Some(piece.report.chars).filter(|chars| *chars > cap)?;
    let kept = format!("{}\n[… cut by kinet: the first {cap} of {chars} characters …]", text::head(body, cap));
    replace_body(piece, body, &kept);
    record_cut(piece, cap, format!("cut to its first {cap} characters by {setting}"));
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
            notices.extend(keep_start(piece, &file.body, Cap::of_kinet_file(file.block, settings)));
        } else if chars <= room {
            room -= chars;
        } else if room >= MIN_CUT_CHARS.min(total).max(1) {
            notices.extend(keep_ends(piece, &file.body, room));
            record_cut(piece, room, format!("cut from the middle to {room} characters by {SETTING}"));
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

fn record_cut(piece: &mut Piece, sent_chars: usize, reason: String) {
    piece.report.status = PieceStatus::Cut;
    piece.report.sent_chars = sent_chars;
    piece.report.reason = Some(reason);
}

fn cut_notice(what: &str, setting: &str) -> Notice {
    Notice::warning("guidance_cut", format!("{what}. Shorten it, or raise [context] {setting}."))
}
