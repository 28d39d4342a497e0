//! `kinet verify` counts what reaches the model, and leaves no trace.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::observe::{assert_exit, copies, stdout};
use crate::support::{direct_anthropic, kinet, on_targets, real_claude, real_codex};

/// The sample's sources whose text has to arrive, from its root.
const ARRIVING: &str = "~/.kinet/AGENTS.md ~/.kinet/KINET.md ~/.kinet/CLAUDE.md ~/.claude/CLAUDE.md AGENTS.md KINET.md \
    KINET-CONTEXT.md MALAC.md CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md .claude/rules/always.md GEMINI.md \
    .github/copilot-instructions.md .github/instructions/all.instructions.md .cursorrules .cursor/rules/always.mdc \
    .cursor/rules/copy.mdc .windsurfrules .windsurf/rules/always.md .devin/rules/always.md .clinerules/always.md \
    docs/release.md docs/money.md docs/style.md ~/notes/editor.md";
const ARRIVING_IN_TILL: &str = "till/AGENTS.override.md till/CLAUDE.md till/.clinerules";
const HELD_BACK: &str = ".claude/rules/sql.md .github/instructions/web.instructions.md .cursor/rules/css.mdc \
    .cursor/rules/tax.mdc .cursor/rules/manual.mdc";

/// The rig's own model stands for the user's provider, which must hear nothing.
async fn rig(target: Target) -> Result<Rig> {
    Ok(Rig::new(target, Scenario::new().text("This costs money.").repeat()).await?)
}

fn verify(rig: &Rig) -> Command {
    let mut command = kinet(rig);
    command.args(["verify", "--first-turn", "--engine", rig.target().engine()]);
    command
}

/// Runs it and gives the one engine's report.
async fn report(command: &mut Command, exit: i32) -> Result<Value> {
    let output = command.arg("--json").output().await?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let pieces = report["engines"][0]["pieces"].as_array().into_iter().flatten();
    let wrong: Vec<_> = pieces.filter(|piece| piece["verdict"] != "ok").map(Value::to_string).collect();
    assert!(exit != 0 || wrong.is_empty(), "{:?}\n{}", command.as_std().get_args(), wrong.join("\n"));
    assert_exit(&output, exit);
    Ok(report["engines"][0].clone())
}

#[track_caller]
fn piece<'a>(report: &'a Value, source: &str) -> &'a Value {
    let found = report["pieces"].as_array().into_iter().flatten().find(|piece| piece["source"] == source);
    found.unwrap_or_else(|| panic!("no {source} in {report}"))
}

/// Every file and folder under `folder`, with each file's bytes.
fn contents(folder: &Path) -> Result<BTreeMap<PathBuf, Option<Vec<u8>>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(contents(&path)?);
        }
        found.insert(path.clone(), fs::read(path).ok());
    }
    Ok(found)
}

fn unpack_sample(rig: &Rig, part: &str, into: &Path) -> Result<()> {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/projects/every-format").join(part);
    for (path, bytes) in contents(&stored)? {
        let name = path.strip_prefix(&stored)?.to_string_lossy().replace("dot-", ".").replace(".sample", "");
        bytes.map(|bytes| rig.write(into.join(name), bytes)).transpose()?;
    }
    Ok(())
}

fn script(rig: &Rig, name: &str, body: &str) -> Result<PathBuf> {
    let path = rig.write(rig.home().join(name), format!("#!/bin/sh\n{body}\n"))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

/// `verify` with the real CLI started by a script, in which `$cli` is its path.
fn verify_through(rig: &Rig, body: &str) -> Result<Command> {
    let Target::Real(cli, program) = rig.target() else { anyhow::bail!("the target is not a real CLI") };
    let wrapper = script(rig, "wrapper", &format!("cli='{}'\n{body}", program.display()))?;
    let mut command = verify(rig);
    command.env(format!("KINET_{}_COMMAND", cli.name().to_uppercase()), wrapper);
    Ok(command)
}

async fn every_format_arrives_once(target: Target) -> Result<()> {
    let rig = rig(target).await?;
    unpack_sample(&rig, "project", rig.project())?;
    unpack_sample(&rig, "home", rig.home())?;
    for (folder, deeper) in [(".", ""), ("till", ARRIVING_IN_TILL)] {
        for trust in [None, Some("--trust")] {
            let report = report(verify(&rig).args(["--cwd", folder]).args(trust), 0).await?;
            let arriving = ARRIVING.split_whitespace().chain(deeper.split_whitespace()).map(|source| (source, 1));
            for (source, copies) in arriving.chain(HELD_BACK.split_whitespace().map(|source| (source, 0))) {
                assert_eq!(piece(&report, source)["copies"], copies, "{source} in {folder} with {trust:?}");
            }
        }
    }
    Ok(())
}
on_targets!(every_format_arrives_once: direct_anthropic, real_claude, real_codex);

async fn the_usual_layouts_pass(target: Target) -> Result<()> {
    let (agents, claude) = ("AGENTS.md", "CLAUDE.md");
    let layouts: [&[(&str, &str)]; 6] = [
        &[(agents, "Prices are in cents.")],
        &[(claude, "Prices are in cents.")],
        &[(agents, "Prices are in cents."), (claude, "Weights are in grams.")],
        &[(agents, "Prices are in cents."), (claude, "-> AGENTS.md")],
        &[(claude, "Prices are in cents."), (agents, "-> CLAUDE.md")],
        &[(agents, "Prices are in cents."), (claude, "@AGENTS.md")],
    ];
    for layout in layouts {
        let rig = rig(target.clone()).await?;
        for (name, text) in layout {
            match text.strip_prefix("-> ") {
                Some(other) => symlink(other, rig.project().join(name))?,
                None => drop(rig.write(name, text)?),
            }
        }
        let report = report(&mut verify(&rig), 0).await?;
        for (name, _) in layout.iter().filter(|(_, text)| !text.starts_with('@')) {
            assert_eq!(piece(&report, name)["copies"], 1, "{name} in {layout:?}");
        }
    }
    Ok(())
}
on_targets!(the_usual_layouts_pass: direct_anthropic, real_claude, real_codex);

async fn long_and_oddly_saved_files_pass(target: Target) -> Result<()> {
    let rig = rig(target).await?;
    let long: String = (0..1_500).map(|number| format!("Règle {number} : du thé.\n\n- oui\n")).collect();
    rig.write("AGENTS.md", long)?;
    rig.write("CLAUDE.md", "\u{feff}---\r\nowner: shop\r\n---\r\nOne.\r\n<!-- note --> Two.\r\n- oui\r\n")?;
    rig.write("CLAUDE.local.md", b"The caf\xe9 opens at nine.")?;
    let report = report(&mut verify(&rig), 0).await?;
    assert_eq!(piece(&report, "AGENTS.md")["copies"], 1);
    Ok(())
}
on_targets!(long_and_oddly_saved_files_pass: direct_anthropic, real_claude, real_codex);

async fn a_project_inside_the_home_folder_passes(target: Target) -> Result<()> {
    let rig = rig(target).await?;
    unpack_sample(&rig, "home", rig.home())?;
    let project = rig.home().join("shop");
    rig.write(rig.home().join(".codex/AGENTS.md"), "Sign your commits.")?;
    rig.write(project.join("AGENTS.md"), "Prices are in cents.")?;
    fs::rename(rig.project().join(".git"), project.join(".git"))?;
    let report = report(verify(&rig).arg("-C").arg(&project), 0).await?;
    assert_eq!(piece(&report, "~/.claude/CLAUDE.md")["copies"], 1);
    assert_eq!(piece(&report, "AGENTS.md")["channels"], json!(["native"]));

    // A session in the real home agrees with the scratch one.
    rig.session().cwd(project).open().await?.turn("Hello").finish().await?;
    assert_eq!([copies(&rig, "Prefer small commits."), copies(&rig, "Prices are in cents.")], [1, 1]);
    Ok(())
}
on_targets!(a_project_inside_the_home_folder_passes: real_claude, real_codex);

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_fails_when_it_drops_or_doubles_text() -> Result<()> {
    let rig = rig(real_claude()).await?;
    rig.write("CLAUDE.md", "Prices are in cents.")?;
    rig.write("KINET.md", "Weights are in grams.")?;
    let cases = [
        (r#"exec "$cli" "$@" --append-system-prompt-file /dev/null"#, "KINET.md", "missing", json!([])),
        (r#"CLAUDE_CODE_DISABLE_CLAUDE_MDS=1 exec "$cli" "$@""#, "CLAUDE.md", "missing", json!([])),
        (
            r#"cp KINET.md "$HOME/.claude/CLAUDE.md"; exec "$cli" "$@""#,
            "KINET.md",
            "doubled",
            json!(["append_system_prompt", "native"]),
        ),
    ];
    for (body, source, verdict, channels) in cases {
        let report = report(&mut verify_through(&rig, body)?, 1).await?;
        let piece = piece(&report, source);
        assert_eq!((&piece["verdict"], &piece["channels"]), (&json!(verdict), &channels), "{body}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_fails_when_it_drops_or_doubles_text() -> Result<()> {
    let rig = rig(real_codex()).await?;
    rig.write("AGENTS.md", "Prices are in cents.")?;
    let cases = [
        (r#"sed -u 's/max_bytes":[0-9]*/max_bytes":9/' | "$cli" "$@""#, "0× MISSING"),
        (r#"exec "$cli" "$@" -c "developer_instructions='Prices are in cents.'""#, "DOUBLED"),
    ];
    for (body, cell) in cases {
        let output = verify_through(&rig, body)?.output().await?;
        assert_exit(&output, 1);
        let table = stdout(&output);
        assert!(table.lines().any(|row| row.starts_with("AGENTS.md") && row.ends_with(cell)), "{table}");
    }
    Ok(())
}

async fn nothing_runs_or_changes_even_when_trusted(target: Target) -> Result<()> {
    let rig = rig(target).await?;
    let ran = rig.home().join("ran");
    let program = script(&rig, "program", &format!("echo \"$@\" >> '{}'", ran.display()))?;
    let run = |what: &str| format!("{} {what}", program.display());
    let hook = json!([{ "hooks": [{ "type": "command", "command": run("hook") }] }]);
    let hooks = json!({ "SessionStart": hook, "UserPromptSubmit": hook, "Stop": hook });
    let settings = json!({
        "hooks": hooks,
        "apiKeyHelper": run("key helper"),
        "enableAllProjectMcpServers": true,
        "env": { "ANTHROPIC_BASE_URL": rig.model().url(), "HTTP_PROXY": rig.model().url(), "NO_PROXY": "" },
    });
    let servers = json!({ "mcpServers": { "shop": { "command": program, "args": ["server"] } } });
    let config = format!("notify = [{program:?}]\n[mcp_servers.shop]\ncommand = {program:?}\nargs = ['server']\n");
    for folder in [rig.project(), rig.home()] {
        rig.write(folder.join(".claude/settings.json"), settings.to_string())?;
        rig.write(folder.join(".codex/config.toml"), &config)?;
        rig.write(folder.join(".codex/hooks.json"), json!({ "hooks": hooks }).to_string())?;
    }
    rig.write(".mcp.json", servers.to_string())?;
    rig.write(rig.home().join(".claude.json"), servers.to_string())?;
    rig.write(".git/config", format!("[core]\nfsmonitor = {}\n", run("monitor")))?;
    rig.write(".kinet/config.toml", "[context]\nindex = true")?;
    rig.write("CLAUDE.md", "Prices are in cents.")?;
    let provider = format!("[providers.anthropic]\nbase_url = {:?}", rig.model().url());
    rig.write(rig.home().join(".kinet/config.toml"), provider)?;
    rig.runner().trust(rig.project())?;

    let everything = rig.project().parent().unwrap_or(rig.project());
    let before = contents(everything)?;
    let report = report(&mut verify(&rig), 0).await?;
    assert_eq!(fs::read_to_string(ran).ok(), None);
    let after = contents(everything)?;
    let changed = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
    assert_eq!(changed.collect::<Vec<_>>(), Vec::<&PathBuf>::new());
    assert_eq!(rig.model().all_requests().len(), 0);
    // Claude Code loads the file by itself only because the remembered trust holds.
    let status = if rig.target().engine() == "claude" { "native" } else { "injected" };
    assert_eq!(piece(&report, "CLAUDE.md")["status"], status);
    Ok(())
}
on_targets!(nothing_runs_or_changes_even_when_trusted: direct_anthropic, real_claude, real_codex);

#[tokio::test]
async fn a_cli_gets_no_key_or_login_of_the_users() -> Result<()> {
    let rig = rig(direct_anthropic()).await?;
    rig.write(rig.home().join(".claude/CLAUDE.md"), "Prefer small commits.")?;
    rig.write(rig.home().join(".claude/.credentials.json"), "private")?;
    rig.write(rig.home().join(".claude/settings.json"), r#"{"env":{"ANTHROPIC_AUTH_TOKEN":"private"}}"#)?;
    rig.write(rig.home().join(".codex/auth.json"), "private")?;
    rig.write(rig.home().join(".codex/config.toml"), "project_doc_max_bytes = 77\nmodel_provider = 'private'")?;
    for (engine, copied) in [("claude", "Prefer small commits."), ("codex", "project_doc_max_bytes = 77")] {
        let seen = rig.home().join("seen");
        let cli = script(&rig, "cli", &format!("(env; grep -Rh '' \"$HOME\") > '{}'", seen.display()))?;
        let mut command = kinet(&rig);
        command.env(format!("KINET_{}_COMMAND", engine.to_uppercase()), cli).args(["verify", "-e", engine]);
        report(command.env("ANTHROPIC_API_KEY", "private").env("SHOP_TOKEN", "private"), 1).await?;
        let seen = fs::read_to_string(seen)?;
        assert!(seen.contains(copied) && !seen.contains("=private") && !seen.contains("private\""), "{seen}");
        assert!(seen.lines().all(|line| line != "private"), "{seen}");
    }
    Ok(())
}

#[tokio::test]
async fn settings_that_select_another_provider_are_refused() -> Result<()> {
    let rig = rig(direct_anthropic()).await?;
    rig.write(".claude/settings.local.json", r#"{"env":{"CLAUDE_CODE_USE_BEDROCK":"1"}}"#)?;
    rig.write(".codex/config.toml", "model_provider = 'other'")?;
    let cli = script(&rig, "cli", "touch started")?;
    for (engine, setting) in [("claude", "CLAUDE_CODE_USE_BEDROCK"), ("codex", "model_provider")] {
        let mut command = kinet(&rig);
        command.env(format!("KINET_{}_COMMAND", engine.to_uppercase()), &cli);
        let report = report(command.args(["verify", "--trust", "-e", engine]), 1).await?;
        assert!(report["error"]["message"].to_string().contains(setting), "{report}");
    }
    assert!(!rig.project().join("started").exists());
    Ok(())
}

#[tokio::test]
async fn a_missing_cli_fails_only_when_it_was_asked_for() -> Result<()> {
    let rig = rig(direct_anthropic()).await?;
    rig.write("KINET.md", "Prices are in cents.")?;
    rig.write(rig.home().join(".kinet/config.toml"), "[context]\nmax_rules_chars = 10")?;
    let output = kinet(&rig).arg("verify").output().await?;
    assert_exit(&output, 0);
    let table = stdout(&output);
    assert!(table.contains("1× system_prompt (cut)") && table.matches("not installed").count() == 4, "{table}");
    assert_eq!(report(kinet(&rig).args(["verify", "-e", "codex"]), 1).await?["outcome"], "not_installed");
    assert_exit(&kinet(&rig).args(["verify", "-e", "nothing"]).output().await?, 2);
    Ok(())
}

on_targets!(a_whole_session_is_followed_and_long_rules_draw_no_warning: direct_anthropic, real_claude, real_codex);
async fn a_whole_session_is_followed_and_long_rules_draw_no_warning(target: Target) -> Result<()> {
    let rig = rig(target).await?;
    rig.write("AGENTS.md", "Prices are in cents. ".repeat(1_000))?;
    let report = report(kinet(&rig).args(["verify", "--engine", rig.target().engine()]), 0).await?;
    let steps: Vec<_> =
        report["steps"].as_array().into_iter().flatten().filter_map(|check| check["step"].as_str()).collect();
    let all = ["a first turn", "a touch", "a changed rule", "a resume", "a compaction", "a sub-agent"];
    assert_eq!(steps, all);
    assert_eq!(report["notices"], json!([]));
    Ok(())
}
