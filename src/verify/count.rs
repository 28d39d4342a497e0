//! Counting pieces in a request. Each line of the request counts towards one piece at most.

use std::cmp::Reverse;

use super::report::{PieceCheck, Verdict};
use super::wording::{Wording, lines};
use crate::base::files;
use crate::blocks::{Piece, PieceReport, PieceStatus};
use crate::event::ContextInjected;
use crate::guidance::discover::LIST_IS_FULL;

const MAX_FILE_BYTES: u64 = 16 << 20;
const NATIVE: &str = "native";

/// A piece, and the copies of it that were found so far.
struct Tally<'a> {
    report: &'a PieceReport,
    piece: &'a Piece,
    /// Its text as an engine that loads the file would find it.
    whole: Wording<'a>,
    /// What is left of it, where kinet has warned that the engine cuts or misreads the file.
    damaged: Wording<'a>,
    channels: Vec<String>,
}

/// The lines of a request that no piece has claimed yet.
struct Unclaimed<'a>(Vec<Option<&'a str>>);

/// Counts each piece that kinet reported in `request`.
pub(super) fn check_pieces(pieces: &[Piece], injected: &ContextInjected, request: &str) -> Vec<PieceCheck> {
    let read = |piece: &Piece| files::read_text(piece.path.as_deref()?, MAX_FILE_BYTES).ok();
    let files: Vec<_> = pieces.iter().map(read).collect();
    let tallies = pieces.iter().zip(&files).map(|(piece, file)| Tally {
        // The engine has the last word on what it loads by itself.
        report: injected.pieces.iter().find(|row| row.source == piece.report.source).unwrap_or(&piece.report),
        whole: Wording::of_file(file.as_deref().unwrap_or_else(|| body(piece))),
        damaged: Wording::of_file(file.as_deref().and_then(|file| damaged(piece, file)).unwrap_or_default()),
        channels: Vec::new(),
        piece,
    });
    let mut tallies: Vec<_> = tallies.collect();

    let mut unclaimed = Unclaimed(lines(request).into_iter().map(Some).collect());
    let mut sent: Vec<_> = tallies.iter_mut().filter(|tally| tally.is_sent()).collect();
    sent.sort_by_key(|tally| Reverse(tally.piece.text.len()));
    for tally in sent {
        tally.channels = vec![injected.channel.clone(); unclaimed.claim(&Wording::exact(&tally.piece.text))];
    }
    let from_kinet = lines(request).into_iter().zip(&unclaimed.0).filter(|(_, left)| left.is_none());
    let from_kinet: Vec<_> = from_kinet.map(|(line, _)| line).collect();
    for (tally, copies) in loaded_copies(&tallies, &unclaimed) {
        tallies[tally].channels.extend(vec![NATIVE.to_owned(); copies]);
    }
    tallies.iter().map(|tally| tally.judge(&tallies, &from_kinet)).collect()
}

/// How often the engine loaded each piece by itself, by its index.
///
/// The longer go before the shorter that they may contain. But native files that stand side by side can spell a piece
/// that kinet sent, so where they alone account for as many lines, that reading wins.
fn loaded_copies(tallies: &[Tally<'_>], unclaimed: &Unclaimed<'_>) -> Vec<(usize, usize)> {
    let reading = |native_first: bool| {
        let mut order: Vec<_> = tallies.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, tally)| {
            let length = Reverse(tally.whole.essence().len());
            (!tally.should_arrive(), native_first && tally.is_sent(), length, tally.is_sent())
        });
        let mut left = Unclaimed(unclaimed.0.clone());
        let copies: Vec<_> =
            order.into_iter().map(|(at, tally)| (at, left.claim(&tally.whole) + left.claim(&tally.damaged))).collect();
        (left.0.iter().flatten().count(), copies)
    };
    std::cmp::min_by_key(reading(true), reading(false), |(lines_left, _)| *lines_left).1
}

/// A piece's text without the heading that kinet gave it.
fn body(piece: &Piece) -> &str {
    piece.text.split_once("\n\n").map_or("", |(_, body)| body)
}

fn damaged<'a>(piece: &'a Piece, file: &str) -> Option<&'a str> {
    let is_damaged = |body: &&str| file.trim_start().starts_with(body) || body.contains(char::REPLACEMENT_CHARACTER);
    Some(body(piece)).filter(|body| piece.report.status == PieceStatus::Native && is_damaged(body))
}

impl Unclaimed<'_> {
    /// Claims every copy of `wording`, and says how many there were.
    fn claim(&mut self, wording: &Wording<'_>) -> usize {
        let mut copies = 0;
        for start in 0..self.0.len() {
            if let Some(length) = wording.length_at(&self.0[start..]) {
                self.0[start..start + length].fill(None);
                copies += 1;
            }
        }
        copies
    }
}

impl Tally<'_> {
    fn is_sent(&self) -> bool {
        matches!(self.report.status, PieceStatus::Injected | PieceStatus::Cut)
    }

    fn should_arrive(&self) -> bool {
        // An engine loads a rule with patterns only when it reads a matching file.
        self.is_sent() || (self.report.status == PieceStatus::Native && self.report.globs.is_empty())
    }

    fn is_named(&self, listing: &[&str]) -> bool {
        // A rule with patterns is still sent when a matching file comes up.
        let can_do_without = |line: &str| line.contains(LIST_IS_FULL) && !self.report.globs.is_empty();
        listing.iter().any(|line| line.contains(&self.report.source) || can_do_without(line))
    }

    fn judge(&self, all: &[Self], listing: &[&str]) -> PieceCheck {
        let (status, essence) = (self.report.status, self.whole.essence());
        let shares_text = !essence.is_empty() && (self.should_arrive() || status == PieceStatus::Duplicate);
        let alike: Vec<_> = match shares_text {
            true => all.iter().filter(|other| other.whole.words().eq(self.whole.words())).collect(),
            false => vec![self],
        };
        let channels: Vec<_> = alike.iter().flat_map(|tally| tally.channels.clone()).collect();
        // The duplicate of a rule that is only listed is not due either.
        let is_due = match status {
            PieceStatus::Duplicate => alike.iter().any(|tally| tally.should_arrive()),
            _ => self.is_sent() || (self.should_arrive() && !essence.is_empty()),
        };
        let verdict = match channels.len() {
            0 if is_due || (status == PieceStatus::Listed && !self.is_named(listing)) => Verdict::Missing,
            0 => Verdict::Ok,
            1 if is_due => Verdict::Ok,
            1 => Verdict::Unexpected,
            _ => Verdict::Doubled,
        };
        PieceCheck { source: self.report.source.clone(), status, copies: channels.len(), channels, verdict }
    }
}

#[cfg(test)]
mod tests {
    use PieceStatus::{Cut, Duplicate, Injected, Listed, Native, Skipped};
    use Verdict::{Doubled, Missing, Ok, Unexpected};

    use super::*;
    use crate::blocks::Block;

    /// The pieces are the files `a`, `b` and so on. kinet sends the first line of one that is cut.
    #[track_caller]
    fn check(files: &[(PieceStatus, &str)], request: &str, expected: &[(usize, Verdict)]) {
        let folder = tempfile::tempdir().unwrap();
        let piece = |((status, text), name): (&(PieceStatus, &str), char)| {
            let sent = if *status == Cut { text.lines().next().unwrap() } else { text };
            let mut piece = Piece::new(Block::Rules, format!("{name}.md"), &name.to_string(), sent);
            piece.report.status = *status;
            std::fs::write(piece.path.insert(folder.path().join(name.to_string())), text).unwrap();
            piece
        };
        let pieces: Vec<_> = files.iter().zip('a'..).map(piece).collect();
        let injected = ContextInjected { channel: "prefix".into(), pieces: Vec::new() };
        let found = check_pieces(&pieces, &injected, request);
        assert_eq!(found.iter().map(|piece| (piece.copies, piece.verdict)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn text_inside_another_piece_is_not_a_copy() {
        let files = [(Native, "Test."), (Native, "Lint.\nTest.")];
        check(&files, "Test.\n--\nLint.\nTest.", &[(1, Ok), (1, Ok)]);
        check(&files, "Lint.\nTest.", &[(0, Missing), (1, Ok)]);
        check(&files, "Lint.\nTest.\nLint.\nTest.", &[(0, Missing), (2, Doubled)]);
        check(&[(Injected, "x\ny"), (Native, "x"), (Native, "y")], "x\ny\n# a\nx\ny", &[(1, Ok); 3]);
        check(&[(Injected, "x\ny"), (Native, "x")], "x\n--\nx\ny\n# a\nx\ny", &[(2, Doubled), (1, Ok)]);
    }

    #[test]
    fn short_and_repeated_lines_count_as_whole_lines() {
        check(&[(Native, "Go"), (Native, "no\nno\nno")], "Go on.\nGo\nno\nno\nno", &[(1, Ok), (1, Ok)]);
        check(&[(Native, "Go"), (Native, "no\nno\nno")], "Go on.\nno\nno", &[(0, Missing), (0, Missing)]);
    }

    #[test]
    fn a_duplicate_shares_the_count_of_its_original() {
        let files = [(Injected, "Lint."), (Duplicate, "---\nalwaysApply: true\n---\r\nLint.\r\n")];
        check(&files, "# a\nLint.", &[(1, Ok), (1, Ok)]);
        check(&files, "# a\nLint.\nLint.", &[(2, Doubled), (2, Doubled)]);
        check(&files, "", &[(0, Missing), (0, Missing)]);
    }

    #[test]
    fn a_cut_piece_is_doubled_by_the_whole_file() {
        check(&[(Cut, "one\ntwo")], "# a\none", &[(1, Ok)]);
        check(&[(Cut, "one\ntwo")], "# a\none\n--\none\ntwo", &[(2, Doubled)]);
    }

    #[test]
    fn listed_rules_are_named_and_skipped_ones_are_absent() {
        let files = [(Injected, "- b.md"), (Listed, "Later."), (Skipped, "Never.")];
        check(&files, "# a\n- b.md", &[(1, Ok), (0, Ok), (0, Ok)]);
        check(&files, "?? b.md", &[(0, Missing), (0, Missing), (0, Ok)]);
        check(&files, "# a\n- b.md\nLater.\nNever.", &[(1, Ok), (1, Unexpected), (1, Unexpected)]);
    }

    #[test]
    fn native_files_may_lose_front_matter_and_comments() {
        let file = "---\nx: 1\n---\nOne\n<!--\nTwo\n-->\nTwo\n<!-- a --> <!-- b --> Three";
        check(&[(Native, file)], file, &[(1, Ok)]);
        check(&[(Native, file)], "One\n\nTwo\n Three", &[(1, Ok)]);
        check(&[(Native, file)], "One\nTwo", &[(0, Missing)]);
        check(&[(Native, "<!-- only a note -->")], "", &[(0, Ok)]);
    }
}
