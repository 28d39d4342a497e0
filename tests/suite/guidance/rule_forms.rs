//! Rules as people write and save them.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::event::Notice;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::guidance::discovery::{assert_copies, rig_with, turn_in};
use crate::support::direct_anthropic;
use crate::support::observe::{copies, pick, pieces};

#[derive(Debug, Clone, Copy)]
enum Applies {
    Always,
    For(&'static [&'static str]),
    When(&'static str),
    Never,
}
use Applies::{Always, For, Never, When};

const CURSOR: &str = ".cursor/rules/N.mdc";
const COPILOT: &str = ".github/instructions/N.instructions.md";
const WINDSURF: &str = ".windsurf/rules/N.md";
const CLINE: &str = ".clinerules/N.md";
const CLAUDE: &str = ".claude/rules/N.md";

/// The file, the text above its body, when it applies, and a part of the warning that it draws.
const FORMS: &[(&str, &str, Applies, &str)] = &[
    (CURSOR, "---\nglobs: *.ts\n---", For(&["*.ts"]), ""),
    (CURSOR, "---\nglobs: **/*.{ts,tsx}, src/**\n---", For(&["**/*.{ts,tsx}", "src/**"]), ""),
    (CURSOR, "---\nglobs: \"a/*,b/*\"\n---", For(&["a/*", "b/*"]), ""),
    (CURSOR, "---\nglobs: [\"a/*\", 'b/*.{c,h}']\n---", For(&["a/*", "b/*.{c,h}"]), ""),
    (CURSOR, "---\nglobs: [\n  \"a/*\",\n  \"b/*\"\n]\n---", For(&["a/*", "b/*"]), ""),
    (CURSOR, "---\nglobs:\n  - \"a/*\" # why\n- b/*\n---", For(&["a/*", "b/*"]), ""),
    (CURSOR, "---\nglobs: [0-9]*.[ch]\n---", For(&["[0-9]*.[ch]"]), ""),
    (CURSOR, "---\nglobs: ./a/*, /b/*\n---", For(&["./a/*", "/b/*"]), ""),
    (CURSOR, "---\nglobs: a/[, b/*\n---", For(&["a/[", "b/*"]), "matches nothing"),
    (CURSOR, "---\ndescription: Style: C# and more\nglobs:  \nalwaysApply: false\n---", When("Style: C# and more"), ""),
    (CURSOR, "---\ndescription: >\n  Two\n  lines\nglobs: # none yet\n---", When("Two lines"), ""),
    (CURSOR, "---\ndescription: \"规则 ルール Правила\"\nglobs: []\n---", When("规则 ルール Правила"), ""),
    (CURSOR, "---\nglobs: *.ts\nalwaysApply: true\n---", Always, ""),
    (CURSOR, "---\nalwaysApply: \"true\"\n---", Always, ""),
    (CURSOR, "\u{feff}---\r\nalwaysApply: true \r\n--- \r", Always, ""),
    (CURSOR, "---\ndescription: \nglobs: \nalwaysApply: false\n---", Never, ""),
    (CURSOR, "# No front matter", Never, ""),
    (CURSOR, "alwaysApply: true\n---", Never, "no opening `---`"),
    (CURSOR, "---\nalwaysApply: true", Never, "no closing `---`"),
    (CURSOR, "---\napplyTo: '**'\n---", Never, "another tool's key"),
    (".cursor/rules/N.md", "---\nalwaysApply: true\n---", Never, "end in .mdc"),
    (".cursor/rules/N/.gitkeep", "", Never, ""),
    (".cursor/rules/N.json", "", Never, ""),
    (".clinerules/N.ps1", "", Never, ""),
    (COPILOT, "---\napplyTo: \"**\"\n---", Always, ""),
    (COPILOT, "---\napplyTo: '**/*.py, docs/**'\nexcludeAgent: [code-review]\n---", For(&["**/*.py", "docs/**"]), ""),
    (COPILOT, "---\ndescription: 'It''s for reviews'\n---", When("It's for reviews"), ""),
    (COPILOT, "---\nglobs: *.py\n---", Never, "Use `applyTo`"),
    (".github/instructions/N.md", "---\napplyTo: '**'\n---", Never, "end in .instructions.md"),
    (WINDSURF, "---\ntrigger: always_on\nglobs: *.go\n---", Always, ""),
    (WINDSURF, "---\ntrigger: glob\nglobs: *.go,*.mod\n---", For(&["*.go", "*.mod"]), ""),
    (WINDSURF, "---\ntrigger: model_decision\ndescription: Releases\nglobs: *.go\n---", When("Releases"), ""),
    (WINDSURF, "---\ntrigger: manual\nglobs: *.go\n---", Never, ""),
    (WINDSURF, "---\ntrigger: glob\n---", Never, "Add `globs`"),
    (CLINE, "---\npaths:\n  - src/**\n---", For(&["src/**"]), ""),
    (CLINE, "---\npaths: []\n---", Never, ""),
    (CLINE, "---\npaths: src/**\n---", Always, "not a list"),
    (CLAUDE, "---\npaths: a/**, b/**\n---", For(&["a/**", "b/**"]), ""),
    (CLAUDE, "---\nglobs: a/**\n---", Always, "Use `paths`"),
    (CLAUDE, "Intro\n\n---\n\nNote: more\n\n---", Always, ""),
    (CLAUDE, "---\nProse between ruled lines.\n---", Always, ""),
];

#[tokio::test]
async fn each_form_applies_as_its_tool_defines() -> Result<()> {
    let rig = rig_with(direct_anthropic(), &[]).await?;
    let name = |pattern: &str, row: usize| pattern.replace('N', &row.to_string());
    for (row, (pattern, head, ..)) in FORMS.iter().enumerate() {
        rig.write(name(pattern, row), format!("{head}\n<body {row}>\n"))?;
    }
    let events = turn_in(&rig, "").await?;
    let (pieces, notices): (_, Vec<&Notice>) = (pieces(&events), pick!(events, Notice));
    for (row, form @ (pattern, _, applies, warning)) in FORMS.iter().enumerate() {
        let source = name(pattern, row);
        let piece = pieces.iter().find(|piece| piece.source == source).unwrap_or_else(|| panic!("{form:?}"));
        let (status, line) = match applies {
            Always => (PieceStatus::Injected, format!("# Project rules ({source})\n")),
            For(globs) => (PieceStatus::Listed, format!("- {source} (for {})", globs.join(", "))),
            When(description) => (PieceStatus::Listed, format!("- {source}: {description}")),
            Never => (PieceStatus::Skipped, source.clone()),
        };
        let expected = (status, usize::from(!matches!(applies, Never)), usize::from(matches!(applies, Always)));
        assert_eq!((piece.status, copies(&rig, &line), copies(&rig, &format!("<body {row}>"))), expected, "{form:?}");
        let said: Vec<_> = notices.iter().filter(|notice| notice.message.starts_with(&source)).collect();
        assert_eq!(said.len(), usize::from(!warning.is_empty()), "{form:?} {said:?}");
        assert!(said.iter().all(|notice| notice.message.contains(warning)), "{form:?} {said:?}");
    }
    assert_copies(&rig, 1, &["Prose between ruled lines.", "Note: more"]);
    Ok(())
}

#[tokio::test]
async fn a_rule_copied_for_several_tools_is_listed_once_with_all_its_patterns() -> Result<()> {
    let files = [
        (".cursor/rules/a.mdc", "---\nglobs: *.ts, *.tsx\n---\nNo any."),
        (".github/instructions/a.instructions.md", "---\napplyTo: '*.ts'\n---\n\nNo any.\n"),
    ];
    let rig = rig_with(direct_anthropic(), &files).await?;
    turn_in(&rig, "").await?;
    assert_copies(&rig, 1, &["- .github/instructions/a.instructions.md (for *.ts, *.tsx)"]);
    assert_copies(&rig, 0, &["a.mdc", "No any."]);
    Ok(())
}

#[tokio::test]
async fn every_encoding_gives_the_same_rule() -> Result<()> {
    let text = "---\nalwaysApply: true\n---\nCafé rules\n“Quoted”\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    let encodings: [Vec<u8>; 4] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in encodings {
        let rig = rig_with(direct_anthropic(), &[]).await?;
        rig.write(".cursor/rules/a.mdc", bytes)?;
        turn_in(&rig, "").await?;
        assert_copies(&rig, 1, &["# Project rules (.cursor/rules/a.mdc)\n\nCafé rules\n“Quoted”"]);
    }
    Ok(())
}

/// The same values on every run.
pub fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).expect("the strategy rejects nothing").current()).collect()
}

#[tokio::test]
async fn patterns_survive_any_way_of_writing_them_among_any_other_keys() -> Result<()> {
    let pattern = r"(\*\*/|src/|\./)?[a-z*日]{1,4}(\[0-9\])?\.(rs|\{ts,tsx\})";
    let noise = "[ -~é语]{0,30}";
    let cases = samples((prop::collection::vec(pattern, 1..4), 0..5, "[\"']?", "\r?\n", noise), 300);
    let rig = rig_with(direct_anthropic(), &[]).await?;
    for (number, (patterns, style, quote, line_end, noise)) in cases.iter().enumerate() {
        let quoted: Vec<_> = patterns.iter().map(|pattern| format!("{quote}{pattern}{quote}")).collect();
        let value = match style {
            0 => quoted.join(","),
            1 => format!("{quote}{}{quote} # note", patterns.join(", ")),
            2 => format!("[{}]", quoted.join(", ")),
            3 => format!("[\n  {},\n]", quoted.join(",\n  ")),
            _ => format!("\n  - {}", quoted.join("\n  - ")),
        };
        let text =
            format!("---\ndescription: {noise}\nglobs: {value}\nother: {noise}\n---\nRule {number}\n---\n{noise}");
        rig.write(format!(".cursor/rules/{number:03}.mdc"), text.replace('\n', line_end))?;
    }
    let events = turn_in(&rig, "").await?;
    let read: Vec<_> = pieces(&events).into_iter().filter(|piece| piece.source.ends_with(".mdc")).collect();
    assert_eq!(read.len(), cases.len());
    for (piece, case) in read.iter().zip(&cases) {
        assert_eq!(piece.globs, case.0, "{case:?}");
    }
    Ok(())
}
