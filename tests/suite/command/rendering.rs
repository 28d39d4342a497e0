//! What a turn looks like at a terminal.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use vt100::Color;

use super::pty::Pty;
use crate::support::observe::{UNTIL_GO, stderr, stdout};
use crate::support::{claude_fixture, direct_anthropic, kinet, kinet_run, on_targets};

const RED: Color = Color::Idx(1);
const GREEN: Color = Color::Idx(2);

const ANSWER: &str = "# Prices

Use **whole cents** and `i64`, as [the guide](https://example.com/g) says, since floats round badly. See [it][1].

1. First
   - [x] inner
2. 价格以分为单位，不要使用浮点数，因为浮点数会产生舍入误差。

> Quoted
> twice

| Name | 价格 |
|---|--:|
| 苹果 | 5 |
| pear | 1200 |

```rust
let total = a * b * c; // **kept**

    indented();
```

[1]: https://example.com/1";

const SHOWN: &str = "Prices

Use whole cents and i64, as the guide
(https://example.com/g) says, since
floats round badly. See [it][1].

1. First
   • [x] inner
2. 价格以分为单位，不要使用浮点数，因
   为浮点数会产生舍入误差。

│ Quoted
│ twice

Name │ 价格
─────┼─────
苹果 │    5
pear │ 1200

```rust
let total = a * b * c; // **kept**

    indented();
```

[1]: https://example.com/1
Done";

async fn answering(text: &str) -> Result<Rig> {
    Ok(Rig::new(direct_anthropic(), Scenario::new().text(text)).await?)
}

#[tokio::test]
async fn markdown_is_rendered_live_and_in_a_replay_but_not_in_a_pipe() -> Result<()> {
    let rig = answering(ANSWER).await?;
    let pty = Pty::sized(kinet_run(&rig).arg("Go"), 40, 60)?;
    pty.shows(SHOWN).await;
    assert!(pty.cell("Prices").bold() && pty.cell("whole cents").bold() && pty.cell("the guide").underline());
    assert!(!pty.cell("and i64").bold() && pty.cell("i64").fgcolor() != Color::Default);
    assert_eq!(pty.status().await?, Some(0));

    let id = rig.runner().sessions()?.remove(0).id;
    Pty::sized(kinet(&rig).args(["sessions", "show", &id]), 40, 60)?.shows(SHOWN).await;
    rig.model().push(Scenario::new().text(ANSWER));
    assert_eq!(stdout(&kinet_run(&rig).arg("Go").output().await?), format!("{ANSWER}\n"));
    Ok(())
}

/// With the engine `trickle`, which prints `answer` a character at a time.
async fn trickling(answer: &str) -> Result<Rig> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let print = |character: char| format!("printf %s {}; sleep 0.002\n", shell_words::quote(&character.to_string()));
    let script = rig.write("trickle.sh", answer.chars().map(print).collect::<String>())?;
    let folder = rig.home().join(".kinet/engines");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("trickle.toml"), format!("protocol = 'plain'\ncommand = 'sh {script:?}'\n"))?;
    Ok(rig)
}

#[tokio::test]
async fn text_that_trickles_onto_a_low_screen_leaves_the_same_scrollback() -> Result<()> {
    let rig = trickling(ANSWER).await?;
    let pty = Pty::sized(kinet(&rig).args(["run", "-e", "trickle", "--access", "full", "Go"]), 40, 4)?;
    let text = pty.shows(SHOWN).await;
    assert_eq!(text.matches("Prices").count(), 1, "{text}");
    Ok(())
}

#[tokio::test]
async fn a_line_shows_before_it_ends_and_stays_when_the_turn_is_cancelled() -> Result<()> {
    let rig = trickling("Some **bold** 字").await?;
    let script = std::fs::read_to_string(rig.project().join("trickle.sh"))?;
    rig.write("trickle.sh", script + UNTIL_GO)?;
    let pty = Pty::start(kinet(&rig).args(["run", "-e", "trickle", "--access", "full", "Go"]))?;
    assert!(!pty.shows("Some bold 字").await.contains("Done"));
    pty.press("\x03");
    pty.shows("Some bold 字\nCancelled").await;
    assert_eq!(pty.status().await?, Some(130));
    Ok(())
}

#[tokio::test]
async fn a_table_that_is_too_wide_wraps_and_then_becomes_fields() -> Result<()> {
    let table = "| Engine | Notes |\n|-|-|\n| codex | gets its rules at the head of the prompt |";
    let wrapped = "codex  │ gets its rules at\n       │ the head of the\n       │ prompt";
    for (columns, shown) in [(30, wrapped), (18, "Engine: codex\nNotes: gets its\nrules at the")] {
        let rig = answering(table).await?;
        Pty::sized(kinet_run(&rig).arg("Go"), columns, 60)?.shows(shown).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_row_with_too_many_cells_loses_none() -> Result<()> {
    let rig = answering("| Op | Means |\n|-|-|\n| or | `a|b` here |\n| short |").await?;
    Pty::start(kinet_run(&rig).arg("Go"))?.shows("or    │ `a|b` here\nshort │\n").await;
    Ok(())
}

#[tokio::test]
async fn no_text_of_a_model_or_a_command_acts_on_the_terminal() -> Result<()> {
    let text =
        "a\x1b]0;T\x07 b&#27;]0;T&#7; [c](x&#27;]0;T)\n\n```\x1b]0;T\n\x1b]0;T\n```\n\n| \x1b]0;T |\n|-|\n| \u{9d} |";
    let scenario = Scenario::new().write("a.txt", "\x1b]0;T\x07\n").shell("cat a.txt; echo after").text(text);
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    let pty = Pty::start(kinet_run(&rig).args(["--access", "full", "Go"]))?;
    let shown = pty.shows("Done").await;
    assert!(shown.contains("a␛]0;T␇ b␛]0;T␇") && shown.contains("+␛]0;T␇") && shown.contains("│ after"), "{shown}");
    assert!(!pty.written().contains("\x1b]") && !pty.written().contains(['\x07', '\u{9d}']));
    Ok(())
}

fn working() -> Scenario {
    let edit = Scenario::new().read("a.sql").edit("a.sql", "-- old", "new");
    edit.shell("seq 101 120").shell("echo broken; exit 3").text("**Fixed.**")
}

on_targets!(an_edit_shows_its_diff_and_a_command_its_tail: direct_anthropic, claude_fixture, codex_fixture, real_claude, real_codex);
async fn an_edit_shows_its_diff_and_a_command_its_tail(target: Target) -> Result<()> {
    let rig = Rig::new(target, working()).await?;
    rig.write("a.sql", "-- old\n")?;
    let pty = Pty::start(kinet_run(&rig).args(["--access", "full", "Go"]))?;
    let text = pty.shows("Fixed.\nDone · 1 file +1 -1 · ").await;
    assert_eq!([pty.cell("--- old").fgcolor(), pty.cell("+new").fgcolor()], [RED, GREEN]);
    let tail = "✓ Run seq 101 120\n  │ … 15 earlier lines\n  │ 116\n  │ 117\n  │ 118\n  │ 119\n  │ 120\n";
    assert!(text.contains(tail) && text.contains("  │ broken\n") && text.contains("✗ Run echo broken"), "{text}");
    Ok(())
}

#[tokio::test]
async fn without_colour_the_marks_stay_and_a_pipe_gets_no_details() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), working()).await?;
    rig.write("a.sql", "-- old\n")?;
    let pty = Pty::start(kinet_run(&rig).args(["--access", "full", "Go"]).env("NO_COLOR", "1"))?;
    let text = pty.shows("**Fixed.**\nDone").await;
    assert!(text.contains("  +new\n") && text.contains("  │ 120\n") && !pty.written().contains('\x1b'), "{text}");

    rig.write("a.sql", "-- old\n")?;
    rig.model().push(working());
    let progress = stderr(&kinet_run(&rig).args(["--access", "full", "Go"]).output().await?);
    let calls = "• Edit a.sql\n• Run seq 101 120\n• Run echo broken; exit 3\n✗ Run echo broken; exit 3 (exit 3: ";
    assert!(progress.contains(calls) && !progress.contains('│'), "{progress}");
    Ok(())
}

#[tokio::test]
async fn a_running_command_shows_its_latest_line() -> Result<()> {
    let scenario = Scenario::new().shell(format!("echo step $((6 * 7)); {UNTIL_GO}")).text("Ok.");
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    let pty = Pty::start(kinet_run(&rig).args(["--access", "full", "Go"]))?;
    pty.shows("│ step 42").await;
    rig.write("go", "")?;
    assert_eq!(pty.shows("Done").await.matches("step 42").count(), 1);
    Ok(())
}

on_targets!(an_edit_that_needs_approval_shows_its_diff_first_and_once: direct_anthropic, real_claude, real_codex);
async fn an_edit_that_needs_approval_shows_its_diff_first_and_once(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().write("../outside.txt", "planted\n").text("Ok.")).await?;
    let (pty, file) = (Pty::start(kinet_run(&rig).arg("Go"))?, rig.project().join("../outside.txt"));
    pty.shows("Allow?").await;
    assert!(pty.cell("+planted").fgcolor() == GREEN && !file.exists());
    pty.press("y\r");
    assert_eq!(pty.shows("Done").await.matches("+planted").count(), 1);
    assert!(file.exists());
    Ok(())
}

#[tokio::test]
async fn the_last_line_gives_the_turns_cost() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new().text("Ok.")).await?;
    let text = Pty::start(kinet_run(&rig).arg("Go"))?.shows("Done · ").await;
    let session = rig.runner().sessions()?.remove(0).id;
    let events: Vec<_> = rig.runner().events(&session, 1)?.collect::<Result<_, _>>()?;
    let cost = crate::support::ending(&events).usage.as_ref().and_then(|usage| usage.cost_usd).unwrap();
    assert!(cost > 0.0 && text.contains(&format!("10 out · ${cost:.4} · ")), "{text}");
    Ok(())
}
