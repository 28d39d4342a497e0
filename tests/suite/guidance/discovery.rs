//! Every agent's instruction files reach every engine once.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use kinet::Event;
use kinet::blocks::PieceStatus::{self, Duplicate, Injected, Listed, Native, Skipped};
use kinet::testing::{Rig, Scenario, Target};

use crate::support::observe::{copies, notice_codes, pieces, status_of};
use crate::support::{direct_anthropic, on_targets, real_claude, run_turn};

/// A rig whose project holds `files`. A name that starts with `~/` goes in the home folder.
pub async fn rig_with(target: Target, files: &[(&str, &str)]) -> Result<Rig> {
    let rig = Rig::new(target, Scenario::new()).await?;
    for (name, text) in files {
        rig.write(name.strip_prefix("~/").map_or_else(|| name.into(), |rest| rig.home().join(rest)), text)?;
    }
    Ok(rig)
}

pub async fn turn_in(rig: &Rig, folder: &str) -> Result<Vec<Event>> {
    let session = rig.session().cwd(rig.project().join(folder)).open().await?;
    let events = run_turn(&session, "Go").await;
    session.close().await;
    Ok(events)
}

#[track_caller]
pub fn assert_copies(rig: &Rig, expected: usize, needles: &[&str]) {
    let wrong: Vec<_> = needles.iter().map(|n| (n, copies(rig, n))).filter(|(_, count)| *count != expected).collect();
    assert!(wrong.is_empty(), "expected {expected} of each, but got {wrong:?}");
}

const EVERY_FORMAT: &[(&str, &str)] = &[
    ("~/.kinet/AGENTS.md", "<home-agents>"),
    ("~/.kinet/KINET.md", "<home-kinet>"),
    ("AGENTS.md", "<agents> @docs/shared.md"),
    ("docs/shared.md", "<shared-import>"),
    ("MALAC.md", "<malac>"),
    ("CLAUDE.md", "<claude> @docs/claude.md and @part/near.md"),
    ("docs/claude.md", "<claude-import>"),
    ("part/near.md", "<near-import>"),
    (".claude/CLAUDE.md", "<dot-claude>"),
    (".claude/rules/deep/a.md", "<claude-rule>"),
    ("CLAUDE.local.md", "<claude-local>"),
    ("GEMINI.md", "<gemini>"),
    (".github/copilot-instructions.md", "<copilot>"),
    (".github/instructions/a.instructions.md", "---\napplyTo: '**'\n---\n<copilot-rule>"),
    (".cursorrules", "<cursor>"),
    (".cursor/rules/a.mdc", "---\nalwaysApply: true\n---\n<cursor-rule>"),
    (".windsurfrules", "<windsurf>"),
    (".windsurf/rules/a.md", "---\ntrigger: always_on\n---\n<windsurf-rule>"),
    (".devin/rules/a.md", "---\ntrigger: always_on\n---\n<devin-rule>"),
    (".clinerules/a.txt", "<cline>"),
    ("STYLE.txt", "<configured>"),
    ("KINET.md", "<kinet>"),
    ("KINET-CONTEXT.md", "<kinet-context>"),
];

on_targets!(every_format_arrives_once);
async fn every_format_arrives_once(target: Target) -> Result<()> {
    let rig = rig_with(target, EVERY_FORMAT).await?;
    rig.write(".kinet/config.toml", "[context]\ninstruction_files = ['STYLE.txt']")?;
    rig.write("part/AGENTS.md", "<part-agents>")?;
    rig.write("part/.clinerules", "<part-cline>")?;
    let marks = EVERY_FORMAT.iter().filter_map(|(_, text)| text.get(text.find('<')?..=text.find('>')?));
    let marks: Vec<_> = marks.collect();
    for is_trust_needed in [false, true] {
        if is_trust_needed {
            rig.write(".claude/settings.json", "{}")?;
        }
        for (folder, of_part) in [("", 0), ("part", 1)] {
            turn_in(&rig, folder).await?;
            assert_copies(&rig, 1, &marks);
            assert_copies(&rig, of_part, &["<part-agents>", "<part-cline>"]);
        }
    }
    Ok(())
}

on_targets!(agents_and_claude_files_in_any_layout);
async fn agents_and_claude_files_in_any_layout(target: Target) -> Result<()> {
    type Pair = (&'static str, &'static str);
    let layouts: [(&[Pair], Option<Pair>); 7] = [
        (&[("AGENTS.md", "THE-RULE")], None),
        (&[("CLAUDE.md", "THE-RULE")], None),
        (&[("AGENTS.md", "THE-RULE\nMore."), ("CLAUDE.md", "THE-RULE\r\nMore.\r\n")], None),
        (&[("AGENTS.md", "THE-RULE"), ("CLAUDE.md", "@AGENTS.md\n")], None),
        (&[("AGENTS.md", "THE-RULE"), ("CLAUDE.md", "\n")], None),
        (&[("AGENTS.md", "THE-RULE")], Some(("AGENTS.md", "CLAUDE.md"))),
        (&[("CLAUDE.md", "THE-RULE")], Some(("CLAUDE.md", "AGENTS.md"))),
    ];
    for (files, link) in layouts {
        let rig = rig_with(target.clone(), files).await?;
        rig.write("part/a.txt", "")?;
        link.map(|(original, name)| symlink(original, rig.project().join(name))).transpose()?;
        for folder in ["", "part"] {
            turn_in(&rig, folder).await?;
            assert_eq!(copies(&rig, "THE-RULE"), 1, "{files:?} {link:?} in {folder:?}");
        }
    }
    Ok(())
}

on_targets!(a_linked_rule_arrives_once_from_any_folder: direct_anthropic, real_claude);
async fn a_linked_rule_arrives_once_from_any_folder(target: Target) -> Result<()> {
    let rig =
        rig_with(target, &[("docs/a.md", "THE-RULE"), ("part/a.txt", ""), (".claude/rules/.gitkeep", "")]).await?;
    symlink("../../docs/a.md", rig.project().join(".claude/rules/a.md"))?;
    for folder in ["", "part"] {
        turn_in(&rig, folder).await?;
        assert_copies(&rig, 1, &["THE-RULE"]);
    }
    Ok(())
}

on_targets!(a_file_in_utf16_arrives_once);
async fn a_file_in_utf16_arrives_once(target: Target) -> Result<()> {
    let rig = rig_with(target, &[]).await?;
    rig.write("AGENTS.md", "\u{feff}THE-RULE".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["THE-RULE"]);
    Ok(())
}

on_targets!(claude_keeps_its_own_files_outside_the_project: claude_fixture, real_claude);
async fn claude_keeps_its_own_files_outside_the_project(target: Target) -> Result<()> {
    let files = [
        ("~/.claude/CLAUDE.md", "USER-RULE @~/notes.md"),
        ("~/notes.md", "USER-IMPORT"),
        ("../CLAUDE.md", "OUTER-RULE"),
        ("AGENTS.md", "AGENTS-RULE"),
        (".claude/rules/rust.md", "---\npaths: '**/*.rs'\n---\nRUST-RULE"),
    ];
    let rig = rig_with(target, &files).await?;
    let events = turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["USER-RULE", "USER-IMPORT", "OUTER-RULE", "AGENTS-RULE"]);
    assert_copies(&rig, 0, &["RUST-RULE"]);
    let sources = ["~/.claude/CLAUDE.md", "~/notes.md", ".claude/rules/rust.md", "AGENTS.md"];
    assert_eq!(sources.map(|source| status_of(&events, source)), [Native, Native, Listed, Injected].map(Some));
    Ok(())
}

on_targets!(a_long_agents_file_arrives_whole_on_codex: codex_fixture, real_codex);
async fn a_long_agents_file_arrives_whole_on_codex(target: Target) -> Result<()> {
    let long = format!("FIRST-RULE\n{}LAST-RULE", "filler line\n".repeat(3_000));
    let rig = rig_with(target, &[("AGENTS.md", &long), ("part/AGENTS.md", "PART-RULE")]).await?;
    let events = turn_in(&rig, "part").await?;
    assert_copies(&rig, 1, &["FIRST-RULE", "LAST-RULE", "PART-RULE"]);
    assert!(notice_codes(&events).is_empty());
    Ok(())
}

on_targets!(the_users_rules_for_any_agent_reach_every_engine);
async fn the_users_rules_for_any_agent_reach_every_engine(target: Target) -> Result<()> {
    let files = [
        (".cline/rules/a.md", "CLINE-RULE"),
        ("../home/.claude/rules/a.md", "CLAUDE-RULE"),
        ("../home/.codex/AGENTS.md", "CODEX-RULE"),
    ];
    let rig = rig_with(target, &files).await?;
    turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["CLINE-RULE", "CLAUDE-RULE", "CODEX-RULE"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_has_each_file_once_in_a_worktree_inside_its_checkout() -> Result<()> {
    let rig = rig_with(real_claude(), &[("CLAUDE.md", "OUTER-RULE")]).await?;
    let script = "git -c user.name=Test -c user.email=test@example.invalid commit -qm First --allow-empty && git worktree add -q inner";
    let mut git = std::process::Command::new("sh");
    assert!(
        git.args(["-c", script]).env_clear().envs(rig.environment()).current_dir(rig.project()).status()?.success()
    );
    rig.write("inner/AGENTS.md", "INNER-RULE")?;
    let events = turn_in(&rig, "inner").await?;
    assert_eq!(rule_statuses(&events), [("AGENTS.md", Native)]);
    assert_copies(&rig, 1, &["INNER-RULE"]);
    assert_copies(&rig, 0, &["OUTER-RULE"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_leaves_out_what_its_settings_exclude_and_the_rest_arrives() -> Result<()> {
    let files = [
        ("../home/.claude/settings.json", r#"{"claudeMdExcludes": ["**/project/CLAUDE.md"]}"#),
        ("CLAUDE.md", "EXCLUDED-RULE"),
        ("AGENTS.md", "AGENTS-RULE"),
        (".claude/rules/a.md", "@../../web/CLAUDE.md"),
        ("web/CLAUDE.md", "IMPORTED-RULE"),
        ("docs/AGENTS.md", "LINKED-RULE"),
    ];
    let rig = rig_with(real_claude(), &files).await?;
    for is_linked in [false, true] {
        if is_linked {
            std::os::unix::fs::symlink("docs/AGENTS.md", rig.project().join("CLAUDE.local.md"))?;
        }
        assert_eq!(status_of(&turn_in(&rig, "").await?, "CLAUDE.md"), Some(Skipped));
        let counts = ["EXCLUDED-RULE", "AGENTS-RULE", "IMPORTED-RULE", "LINKED-RULE"].map(|rule| copies(&rig, rule));
        assert_eq!(counts, [0, 1, 1, is_linked.into()]);
    }
    Ok(())
}

fn rule_statuses(events: &[Event]) -> Vec<(&str, PieceStatus)> {
    let rules = pieces(events).into_iter().filter(|piece| piece.block == kinet::blocks::Block::Rules);
    rules.map(|piece| (piece.source.as_str(), piece.status)).collect()
}

#[tokio::test]
async fn files_go_from_the_root_down_with_kinets_own_last() -> Result<()> {
    let files = [
        ("KINET.md", "one"),
        ("AGENTS.md", "two"),
        ("AGENTS.override.md", "three @b.md"),
        ("b.md", "four"),
        ("GEMINI.md", "five"),
        ("part/KINET.md", "six"),
        ("part/AGENTS.md", "five"),
    ];
    let rig = rig_with(direct_anthropic(), &files).await?;
    let events = turn_in(&rig, "part").await?;
    let expected = [
        ("AGENTS.override.md", Injected),
        ("b.md", Injected),
        ("AGENTS.md", Skipped),
        ("GEMINI.md", Duplicate),
        ("part/AGENTS.md", Injected),
        ("KINET.md", Injected),
        ("part/KINET.md", Injected),
    ];
    assert_eq!(rule_statuses(&events), expected);
    assert_copies(&rig, 1, &["# Project rules (../KINET.md)\n\none\n\n# Project rules (KINET.md)\n\nsix"]);
    Ok(())
}

#[tokio::test]
async fn imports_skip_code_and_stop_at_cycles_and_depth() -> Result<()> {
    let text = "@1.md `@no.md` a@no.md @alice @types/node\n\n```\n@no.md\n```\n\n    @no.md\n\n<!-- @no.md -->\n\
                - @my\\ notes.md#part";
    let files = [
        ("CLAUDE.md", text),
        ("no.md", "NEVER-TEXT"),
        ("my notes.md", "SPACED-TEXT"),
        ("1.md", "HOP-1 @CLAUDE.md @sub/2.md"),
        ("sub/2.md", "HOP-2 @3.md"),
        ("sub/3.md", "HOP-3 @../4.md"),
        ("4.md", "HOP-4 @5.md"),
        ("5.md", "HOP-5"),
        (".cursorrules", "See @no.md"),
    ];
    let rig = rig_with(direct_anthropic(), &files).await?;
    let events = turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["HOP-1", "HOP-2", "HOP-3", "HOP-4", "SPACED-TEXT", "@alice"]);
    assert_copies(&rig, 0, &["NEVER-TEXT", "HOP-5"]);
    assert_eq!((status_of(&events, "5.md"), notice_codes(&events)), (Some(Skipped), vec!["rule_mistake"]));
    Ok(())
}

#[tokio::test]
async fn only_the_user_can_reach_outside_the_project() -> Result<()> {
    let files = [
        ("~/private.md", "PRIVATE-TEXT"),
        ("~/rules/a.md", "PRIVATE-TEXT too"),
        (".git/private.md", "PRIVATE-TEXT in git"),
        ("CLAUDE.md", "SAFE-RULE @~/private.md @.git/private.md @docs/../.git/private.md @docs/out/a.md"),
        ("docs/a.txt", ""),
        (".kinet/config.toml", "[context]\ninstruction_files = ['~/rules/a.md', '.git/private.md']"),
        ("~/.kinet/AGENTS.md", "Mine: @~/imported.md"),
        ("~/imported.md", "USER-IMPORT"),
        ("~/named.md", "USER-NAMED"),
        ("~/.kinet/config.toml", "[context]\ninstruction_files = ['~/named.md', 'NOTES.md', 'docs/out/b.md']"),
        ("~/rules/b.md", "PRIVATE-TEXT by a link"),
    ];
    let rig = rig_with(direct_anthropic(), &files).await?;
    let (private, rules) = (rig.home().join("private.md"), rig.home().join("rules"));
    let in_git = Path::new(".git/private.md").to_owned();
    let links = [
        ("AGENTS.md", &private),
        ("NOTES.md", &private),
        ("GEMINI.md", &in_git),
        (".clinerules", &rules),
        ("docs/out", &rules),
    ];
    for (name, target) in links {
        symlink(target, rig.project().join(name))?;
    }
    let session = rig.session_on(&rig.builder().build()?).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_copies(&rig, 1, &["SAFE-RULE", "USER-IMPORT", "USER-NAMED"]);
    assert_copies(&rig, 0, &["PRIVATE-TEXT"]);
    for source in ["AGENTS.md", "NOTES.md", "GEMINI.md", ".clinerules", "~/private.md", ".git/private.md"] {
        assert_eq!(status_of(&events, source), Some(Skipped), "{source}");
    }
    Ok(())
}

#[tokio::test]
async fn what_is_not_a_text_file_is_skipped_and_the_rest_load() -> Result<()> {
    let rig = rig_with(direct_anthropic(), &[(".claude/rules/z.md", "GOOD-RULE")]).await?;
    let at = |name: &str| rig.project().join(".claude/rules").join(name);
    symlink("nowhere", at("dangling.md"))?;
    symlink("loop.md", at("loop.md"))?;
    symlink(".", at("again"))?;
    assert!(std::process::Command::new("mkfifo").arg(at("fifo.md")).status()?.success());
    std::fs::write(at("binary.md"), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\0\0\0\x01\x08\x06")?;
    std::fs::File::create(at("huge.md"))?.set_len(1 << 30)?;
    let events = turn_in(&rig, "").await?;

    assert_copies(&rig, 1, &["GOOD-RULE"]);
    let reasons = [
        ("binary", "not text"),
        ("dangling", "nowhere"),
        ("fifo", "regular file"),
        ("huge", "larger"),
        ("loop", "loop"),
    ];
    for (piece, (name, reason)) in pieces(&events).iter().zip(reasons) {
        assert_eq!((&piece.source, piece.status), (&format!(".claude/rules/{name}.md"), Skipped));
        assert!(piece.reason.as_ref().is_some_and(|given| given.contains(reason)), "{piece:?}");
    }
    assert_eq!((rule_statuses(&events).len(), notice_codes(&events)), (6, vec!["unreadable_file"; 5]));
    Ok(())
}

#[tokio::test]
async fn a_full_rule_folder_and_its_list_are_bounded() -> Result<()> {
    let rig = rig_with(direct_anthropic(), &[("elsewhere/AGENTS.md", "FAR-RULE")]).await?;
    for number in 0..600 {
        rig.write(format!(".cursor/rules/{number}.mdc"), format!("---\ndescription: Topic {number}\n---\n{number}"))?;
    }
    let events = turn_in(&rig, "").await?;
    let pieces = pieces(&events);
    assert_eq!(pieces.iter().filter(|piece| piece.source.ends_with(".mdc")).count(), 500);
    assert!(pieces.iter().any(|piece| piece.source == "rule-list" && piece.sent_chars < 8_300));
    assert_eq!((copies(&rig, "more rules are not listed"), status_of(&events, "elsewhere/AGENTS.md")), (1, None));
    assert_eq!(notice_codes(&events)[..2], ["guidance_cut"; 2]);
    Ok(())
}
