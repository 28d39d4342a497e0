//! Which instruction files keep their text when there is no room for all.

use anyhow::Result;
use kinet::blocks::PieceStatus::{Cut, Injected, Skipped};
use proptest::prelude::*;

use crate::guidance::discovery::{assert_copies, rig_with, turn_in};
use crate::guidance::rule_forms::samples;
use crate::support::direct_anthropic;
use crate::support::observe::{copies, notice_codes, pieces, status_of};

/// In the order in which they keep their text, each with a character of its own.
const BEST_FIRST: [(&str, &str); 11] = [
    ("STYLE.txt", "一"),
    ("part/AGENTS.md", "二"),
    ("AGENTS.md", "三"),
    ("MALAC.md", "四"),
    ("part/CLAUDE.md", "五"),
    ("CLAUDE.md", "六"),
    ("GEMINI.md", "七"),
    (".github/copilot-instructions.md", "八"),
    (".cursorrules", "九"),
    (".windsurfrules", "十"),
    ("part/.clinerules", "百"),
];

#[tokio::test]
async fn a_cut_takes_the_middle_and_spares_kinets_own_files() -> Result<()> {
    let long = format!("FIRST-RULE {} LAST-RULE", "规".repeat(50_000));
    let files = [("AGENTS.md", long.as_str()), ("GEMINI.md", "GEMINI-RULE"), ("KINET.md", "KINET-RULE")];
    let rig = rig_with(direct_anthropic(), &files).await?;
    let events = turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["FIRST-RULE", "LAST-RULE", "KINET-RULE", "[… 10021 characters cut by kinet …]"]);
    assert_eq!(files.map(|(source, _)| status_of(&events, source)), [Cut, Skipped, Injected].map(Some));
    assert_copies(&rig, 0, &["GEMINI-RULE"]);
    assert_eq!(notice_codes(&events)[..2], ["guidance_cut"; 2]);
    Ok(())
}

#[tokio::test]
async fn any_budget_is_kept_and_goes_to_the_best_files_first() -> Result<()> {
    let rig = rig_with(direct_anthropic(), &[]).await?;
    for (budget, sizes) in samples((0..4_000_usize, prop::collection::vec(1..600_usize, BEST_FIRST.len())), 30) {
        let settings = format!("[context]\nmax_instruction_chars = {budget}\ninstruction_files = ['STYLE.txt']");
        rig.write(".kinet/config.toml", settings)?;
        for ((source, mark), size) in BEST_FIRST.iter().zip(&sizes) {
            rig.write(source, mark.repeat(*size))?;
        }
        let events = turn_in(&rig, "part").await?;

        let received = BEST_FIRST.map(|(_, mark)| copies(&rig, mark));
        let sent_chars = |source| pieces(&events).iter().find(|piece| piece.source == source).map(|p| p.sent_chars);
        assert_eq!(BEST_FIRST.map(|(source, _)| sent_chars(source)), received.map(Some));
        let whole = received.iter().zip(&sizes).take_while(|(got, size)| got == size).count();
        let total: usize = received.iter().sum();
        let case = format!("{budget} {sizes:?} {received:?}");
        assert!(total <= budget && received.iter().skip(whole + 1).all(|got| *got == 0), "{case}");
        assert!(whole == sizes.len() || budget - total < 200, "{case}");
    }
    Ok(())
}
