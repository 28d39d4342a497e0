//! Engines that are only a file in `KINET_HOME/engines`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use futures::StreamExt;
use kinet::blocks::PieceStatus;
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario, Target};
use kinet::verify::Verifier;
use kinet::{AgentEvent, Approve, ErrorKind, Event, SessionBuilder};

use crate::support::observe::{
    assert_exit, copies, error_kind, eventually, notice_codes, pick, processes, read_until, status_of, stderr, stdout,
};
use crate::support::{direct_anthropic, ending, kinet, on_targets, run_turn};

const PARROT: &str = "command = './parrot.sh'\nprotocol = 'plain'\n";
const BLOCKS: [&str; 3] = ["THE-RULES", "THE-CONTEXT", "THE-MEMORY"];

fn install(rig: &Rig, file: &str, text: impl AsRef<[u8]>) -> Result<PathBuf> {
    let folder = rig.home().join(".kinet/engines");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(file), text)?;
    Ok(folder.join(file))
}

/// A rig with the example's script, and `manifest` as the engine `mine`.
async fn rig_with(manifest: &str) -> Result<Rig> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shell_engine/parrot.sh");
    std::os::unix::fs::symlink(script, install(&rig, "mine.toml", manifest)?.with_file_name("parrot.sh"))?;
    Ok(rig)
}

fn shell(script: &str) -> String {
    format!("command = 'sh'\nprotocol = 'plain'\nargs = ['-c', '''{script}''', 'sh']\n")
}

fn mine(rig: &Rig) -> Result<SessionBuilder> {
    // On a machine that has no sandbox, the command asks.
    Ok(rig.builder().build()?.session("mine").cwd(rig.project()).approve(Approve::Allow))
}

fn with_blocks(rig: &Rig) -> Result<SessionBuilder> {
    rig.write("KINET.md", BLOCKS[0])?;
    rig.write("KINET-CONTEXT.md", BLOCKS[1])?;
    Ok(mine(rig)?.memory(BLOCKS[2]))
}

fn answer(events: &[Event]) -> &str {
    assert_eq!(ending(events).error, None);
    ending(events).text.as_deref().unwrap_or_default()
}

#[tokio::test]
async fn a_ten_line_script_receives_the_three_blocks_by_either_channel() -> Result<()> {
    assert_eq!(include_str!("../../../examples/shell_engine/parrot.sh").lines().count(), 10);
    let by_flag = include_str!("../../../examples/shell_engine/parrot.toml");
    for (manifest, channel) in [(by_flag, "flag"), (PARROT, "prompt_prefix")] {
        let rig = rig_with(manifest).await?;
        let prompt = "--help $(touch ran) \"é\"\n\n/second line";
        let events = run_turn(&with_blocks(&rig)?.open().await?, prompt).await;

        assert_eq!(pick!(events, ContextInjected)[0].channel, channel);
        let (system, input) = answer(&events).split_once("\nPROMPT\n").unwrap();
        let prefix = input.strip_suffix(prompt).unwrap();
        let (guidance, other) = if channel == "flag" { (system, prefix) } else { (prefix, system) };
        assert_eq!(BLOCKS.map(|block| guidance.matches(block).count()), [1; 3], "{guidance}");
        assert!(BLOCKS.map(|block| guidance.find(block)).is_sorted(), "{guidance}");
        assert_eq!(other.trim_start_matches("SYSTEM\n"), "");
    }
    Ok(())
}

#[tokio::test]
async fn every_turn_gets_all_its_guidance_and_the_turns_before_it() -> Result<()> {
    for injection in ["", "injection = { flag = '--system', inline_limit = 9000 }"] {
        let script = shell(r#"{ echo "$@"; cat; } > received; printf EARLIER-ANSWER"#);
        let rig = rig_with(&format!("{script}{injection}\nloads.files = ['AGENTS.md']")).await?;
        rig.write(".cursor/rules/sql.mdc", "---\nglobs: *.sql\n---\nSQL-RULE")?;
        rig.write("AGENTS.md", "LOADED-BY-ITSELF")?;
        let session = with_blocks(&rig)?.open().await?;
        for (earlier, prompt) in ["FIRST-PROMPT about a.sql", "Second", "Third"].into_iter().enumerate() {
            let events = run_turn(&session, prompt).await;
            let received = fs::read_to_string(rig.project().join("received"))?;
            let count = |needle: &str| received.matches(needle).count();
            assert_eq!((BLOCKS.map(count), count("SQL-RULE"), count("FIRST-PROMPT")), ([1; 3], 1, 1), "{received}");
            assert_eq!((count("EARLIER-ANSWER"), count("LOADED-BY-ITSELF")), (earlier, 0), "{received}");
            assert_eq!(status_of(&events, "AGENTS.md"), Some(PieceStatus::Native));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_recalled_memory_is_sent_again() -> Result<()> {
    let rig = rig_with(&shell("cat > received")).await?;
    rig.write(".kinet/memory/oolong.md", "The oolong supplier ships on Fridays.")?;
    for number in 0..90 {
        rig.write(format!(".kinet/memory/filler-{number}.md"), format!("Service{number} has a table. ").repeat(20))?;
    }
    let session = mine(&rig)?.open().await?;
    for (prompt, expected) in [("Oolong supplier?", 1), ("Again: oolong supplier?", 1), ("Thanks", 0)] {
        run_turn(&session, prompt).await;
        let received = fs::read_to_string(rig.project().join("received"))?;
        assert_eq!(received.matches("ships on Fridays").count(), expected, "{prompt}");
    }
    Ok(())
}

#[tokio::test]
async fn guidance_too_large_for_an_argument_goes_in_a_file_or_heads_the_prompt() -> Result<()> {
    let rules = format!("{}LAST-RULE", "A rule. ".repeat(25_000));
    let script = shell(r#"if [ "$1" = --file ]; then echo "$2"; cat "$2"; else cat; fi"#);
    for (file_flag, notices) in [("file_flag = '--file'", vec![]), ("", vec!["guidance_prefixed"])] {
        let rig = rig_with(&format!("{script}[injection]\nflag = '--text'\n{file_flag}")).await?;
        let events = run_turn(&mine(&rig)?.rules(&rules).open().await?, "Go").await;
        assert_eq!((answer(&events).matches(&rules).count(), notice_codes(&events)), (1, notices));
        assert!(!Path::new(answer(&events).lines().next().unwrap()).exists());
    }
    Ok(())
}

#[tokio::test]
async fn output_streams_before_a_line_or_a_character_is_whole() -> Result<()> {
    let rig = rig_with(&shell(r"printf 'a\303'; until [ -e go ]; do sleep 0.02; done; printf '\251\377\303'")).await?;
    let session = mine(&rig)?.open().await?;
    let mut turn = session.turn("Go");
    let first = read_until(&mut turn, |event| matches!(event, AgentEvent::TextDelta(_))).await;
    assert_eq!(pick!(first, TextDelta)[0].text, "a");
    rig.write("go", "")?;
    assert_eq!(answer(&turn.collect::<Vec<_>>().await), "aé\u{fffd}\u{fffd}");
    Ok(())
}

#[tokio::test]
async fn a_failure_or_a_flood_fails_the_turn() -> Result<()> {
    let failures = [
        ("printf partial; echo out of tea >&2; exit 7", ErrorKind::EngineExited, "out of tea"),
        ("yes 'and so on and so forth'", ErrorKind::LimitReached, "16 MiB"),
    ];
    for (script, kind, said) in failures {
        let rig = rig_with(&shell(script)).await?;
        let events = run_turn(&mine(&rig)?.open().await?, &"unread ".repeat(20_000)).await;
        assert_eq!(error_kind(&events), Some(kind));
        assert!(ending(&events).error.as_ref().unwrap().message.contains(said));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn nothing_outlives_a_turn() -> Result<()> {
    for (end, outcome) in [("", Outcome::Completed), ("trap '' TERM; sleep 600", Outcome::Cancelled)] {
        let rig = rig_with(&shell(&format!("setsid sleep 600 & echo started; {end}"))).await?;
        let session = mine(&rig)?.open().await?;
        let mut turn = session.turn("Go");
        read_until(&mut turn, |event| matches!(event, AgentEvent::TextDelta(_))).await;
        if outcome == Outcome::Cancelled {
            session.handle().cancel();
        }
        assert_eq!(ending(&turn.collect::<Vec<_>>().await).outcome, outcome);
        eventually("its processes end", || processes(&rig).is_empty()).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_plain_engine_refuses_what_it_cannot_do() -> Result<()> {
    let rig = rig_with(&format!("{PARROT}loads.files = ['AGENTS.md']")).await?;
    let output = kinet(&rig).args(["run", "-e", "mine", "--no-discovery", "Go"]).output().await?;
    assert!(!output.status.success() && stderr(&output).contains("cannot honour --no-discovery"), "{output:?}");
    let verified = Verifier::new(&rig.builder().build()?).engine("mine").run().await;
    assert_eq!(verified.unwrap_err().kind, ErrorKind::Unsupported);
    Ok(())
}

#[tokio::test]
async fn settings_replace_the_command_and_the_default_stays_built_in() -> Result<()> {
    let manifest = "\u{feff}name = 'a-b'\r\ncommand = 'printenv WORD MY_KEY'\r\nprotocol = 'plain'\r\n\
                    default_env = { WORD = 'manifest', MY_KEY = 'sk-12345678' }\r\n";
    let rig = rig_with(manifest).await?;
    let run = async |variables: &[(&str, &str)]| {
        let output = kinet(&rig)
            .args(["run", "-e", "a-b", "--approve", "allow", "Go"])
            .envs(variables.iter().copied())
            .output()
            .await?;
        assert_exit(&output, 0);
        anyhow::Ok(stdout(&output).trim().to_owned())
    };
    assert_eq!(run(&[]).await?, "manifest\n[redacted]");
    assert_eq!(run(&[("WORD", "caller")]).await?, "caller\n[redacted]");
    fs::write(rig.home().join(".kinet/config.toml"), "[engines.a-b]\ncommand = 'echo config'")?;
    assert_eq!(run(&[]).await?, "config");
    assert_eq!(run(&[("KINET_A_B_COMMAND", "echo variable")]).await?, "variable");
    assert_eq!(rig.builder().build()?.default_session().open().await?.engine(), "direct");
    Ok(())
}

#[tokio::test]
async fn a_broken_manifest_names_its_line_and_spares_the_other_engines() -> Result<()> {
    let rig = rig_with(PARROT).await?;
    fs::write(rig.home().join(".kinet/config.toml"), "[engines.bad]\ncommand = 'cat'")?;
    let cases = [
        ("plain", "args = [oops]", 3, "quoted"),
        ("plain", "version = 2\nnew_key = 1", 3, "version 2 is unknown"),
        ("plain", "\ncomand = 'x'", 4, "unknown field `comand`"),
        ("claude", "[loads]\nfiles = 3", 4, "expected a sequence"),
        ("direct", "", 2, "`claude`, `codex`, `plain`"),
        ("plain", "name = '../up'", 3, "cannot name an engine"),
        ("plain", "name = 'claude'", 3, "already an engine"),
        ("claude", "[injection]\nchannel = 'prefix'", 4, "claude protocol cannot honour the channel \"prefix\""),
        ("codex", "injection.channel = 'flag'", 3, "codex protocol cannot honour the channel \"flag\""),
        ("codex", "injection.flag = '-s'", 3, "cannot honour `injection.flag`"),
        ("plain", "injection.channel = 'flag'", 3, "needs `injection.flag`"),
        ("plain", "[capabilities]\nsteer = true", 4, "cannot honour `capabilities.steer`"),
    ];
    for (protocol, rest, line, problem) in cases {
        let path = install(&rig, "bad.toml", format!("command = 'cat'\nprotocol = '{protocol}'\n{rest}"))?;
        let engines = rig.builder().build()?.engines().await;
        let message = &engines.last().unwrap().error.as_ref().unwrap().message;
        assert!(message.starts_with(&format!("{}, line {line}: ", path.display())), "{rest}: {message}");
        assert!(message.contains(problem), "{rest}: {message}");
        assert!(engines.iter().any(|engine| engine.name == "mine" && engine.usable));
    }
    let output = kinet(&rig).args(["run", "-e", "bad", "Go"]).output().await?;
    assert_exit(&output, 2);
    assert!(stderr(&output).contains("bad.toml, line 4"), "{output:?}");
    assert!(stdout(&kinet(&rig).arg("doctor").output().await?).contains("bad.toml, line 4"));
    Ok(())
}

/// Makes the rig's CLI the engine `mine`.
fn wrap(rig: &Rig, rest: &str) -> Result<PathBuf> {
    let protocol = rig.target().engine();
    let variable = format!("KINET_{}_COMMAND", protocol.to_uppercase());
    let (_, command) = rig.environment().into_iter().find(|(name, _)| *name == *variable).unwrap();
    install(rig, "mine.toml", format!("version = 1\nprotocol = '{protocol}'\ncommand = {command:?}\n{rest}"))
}

on_targets!(three_lines_wrap_a_cli: claude_fixture, codex_fixture, real_claude, real_codex);
async fn three_lines_wrap_a_cli(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Hello.").repeat()).await?;
    wrap(&rig, "")?;
    rig.write("AGENTS.md", "LOADED-BY-ITSELF")?;
    let session = with_blocks(&rig)?.open().await?;
    for prompt in ["FIRST-PROMPT", "Second"] {
        let events = run_turn(&session, prompt).await;
        assert_eq!((answer(&events), status_of(&events, "AGENTS.md")), ("Hello.", Some(PieceStatus::Native)));
        for needle in BLOCKS.into_iter().chain(["LOADED-BY-ITSELF", "FIRST-PROMPT"]) {
            assert_eq!(copies(&rig, needle), 1, "{needle}");
        }
    }
    Ok(())
}

on_targets!(verify_checks_a_wrapper_when_it_is_named: real_claude, real_codex);
async fn verify_checks_a_wrapper_when_it_is_named(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    wrap(&rig, "")?;
    rig.write("KINET.md", "Keep prices in whole cents.")?;
    let verifier = Verifier::new(&rig.builder().build()?).cwd(rig.project());
    assert!(verifier.clone().run().await?.engines.iter().all(|check| check.engine != "mine"));
    let report = verifier.engine("mine").run().await?;
    assert!(report.passed && !report.engines[0].pieces.is_empty(), "{report:#?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_sandbox_gives_a_plain_command_only_what_its_manifest_needs() -> Result<()> {
    let script =
        "touch inside .git/hook ~/.state/a ~/b 2> /dev/null; cat ~/.netrc 2> /dev/null; echo key=$OPENAI_API_KEY";
    let needs = "[needs]\nvariables = ['OPENAI_API_KEY']\nfolders = ['~/.state']\n";
    for (needs, is_given) in [("", false), (needs, true)] {
        let rig = rig_with(&(shell(script) + needs)).await?;
        rig.write("../home/.netrc", "made-up-secret")?;
        rig.write("../home/.state/old", "")?;
        let runner = rig.builder().env("OPENAI_API_KEY", "short").build()?;
        let events = run_turn(&runner.session("mine").cwd(rig.project()).open().await?, "Go").await;
        assert_eq!(answer(&events).trim(), if is_given { "key=short" } else { "key=" });
        let made =
            ["inside", ".git/hook", "../home/.state/a", "../home/b"].map(|path| rig.project().join(path).exists());
        assert_eq!(made, [true, false, is_given, false]);
    }
    Ok(())
}

#[tokio::test]
async fn guidance_goes_in_an_argument_only_if_the_manifest_makes_room_for_it() -> Result<()> {
    for (limit, channel) in [("", "prompt_prefix"), ("inline_limit = 9000", "flag")] {
        let rig = rig_with(&format!("{}[injection]\nflag = '--system'\n{limit}", shell(r#"echo "args $*""#))).await?;
        let events = run_turn(&with_blocks(&rig)?.open().await?, "Go").await;
        assert_eq!(pick!(events, ContextInjected)[0].channel, channel);
        assert_eq!(answer(&events).contains(BLOCKS[0]), channel == "flag");
    }
    Ok(())
}

on_targets!(a_cli_older_than_its_manifest_allows_is_refused: claude_fixture, codex_fixture, real_claude, real_codex);
async fn a_cli_older_than_its_manifest_allows_is_refused(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    wrap(&rig, "oldest_version = '10.0'\ninstall = 'get-mine'")?;
    for arguments in [&["run", "-e", "mine", "Go"][..], &["doctor"]] {
        let output = kinet(&rig).args(arguments).output().await?;
        let said = stdout(&output) + &stderr(&output);
        assert!(said.contains("needs 10.0 or later. Update it with `get-mine`"), "{said}");
    }
    assert_eq!(rig.received(), "");
    Ok(())
}

#[tokio::test]
async fn a_claude_code_too_old_to_start_is_refused_by_its_version() -> Result<()> {
    let script =
        r#"[ "$1" = --version ] && exec echo "2.1.238 (Claude Code)"; echo "error: unknown option" >&2; exit 1"#;
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let runner = rig.builder().engine_command("claude", ["sh", "-c", script, "sh"]).build()?;
    let events = run_turn(&runner.session("claude").cwd(rig.project()).open().await?, "Go").await;
    let error = ending(&events).error.as_ref().unwrap();
    assert!(error.message.contains("2.1.238 is too old: kinet needs 2.1.314"), "{error}");
    Ok(())
}
