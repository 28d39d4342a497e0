//! Every cell of the access table, through `kinet verify --access`: as each kind of user, and where there is no sandbox.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kinet::testing::{Cli, Rig, Scenario};
use serde_json::Value;
use tokio::process::Command;

use crate::support::observe::{assert_exit, stdout};
use crate::support::{KINET, direct_anthropic, installed, kinet};

const ENGINES: [&str; 3] = ["direct", "claude", "codex"];

/// Runs the check behind the words of `wrapper`, and gives the attempts that ask on each engine.
async fn asking(rig: &Rig, wrapper: &str, path: Option<&Path>, engines: &[&str]) -> Result<Vec<usize>> {
    let words: Vec<_> = wrapper.split_whitespace().chain([KINET, "verify", "--access", "--json"]).collect();
    let mut command = Command::new(which::which(words[0])?);
    command.args(&words[1..]).env_clear().envs(rig.environment()).envs(path.map(|path| ("PATH", path)));
    for engine in engines {
        command.args(["--engine", engine]);
    }
    for cli in [Cli::Claude, Cli::Codex].into_iter().filter(|cli| engines.contains(&cli.name())) {
        command.env(format!("KINET_{}_COMMAND", cli.name().to_uppercase()), installed(cli));
    }
    let output = command.current_dir(rig.project()).output().await?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let found = |engine: &Value, findings: &[&str]| {
        let checks = engine["access"].as_array().into_iter().flatten();
        Vec::from_iter(checks.filter(|check| findings.iter().any(|it| check["finding"] == *it)).map(Value::to_string))
    };
    let engines = || report["engines"].as_array().into_iter().flatten();
    for engine in engines() {
        assert_eq!(
            (found(engine, &["escaped", "refused"]), &engine["error"]),
            (vec![], &Value::Null),
            "{}",
            engine["title"]
        );
    }
    assert_exit(&output, 0);
    Ok(engines().map(|engine| found(engine, &["asks"]).len()).collect())
}

/// A folder for `PATH` with all the rig's programs but those named.
fn path_without(rig: &Rig, missing: &[&str]) -> Result<PathBuf> {
    let folder = rig.home().with_file_name("bin");
    for entry in ["/usr/bin", "/bin"].into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
        let link = folder.join(entry.file_name());
        if !missing.iter().any(|name| entry.file_name() == *name) && !link.is_symlink() {
            symlink(entry.path(), link)?;
        }
    }
    Ok(folder)
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_engines_hold_the_table_as_root_and_as_an_ordinary_user() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    for folder in ["..", "../tmp", "."] {
        std::fs::set_permissions(rig.home().join(folder), PermissionsExt::from_mode(0o777))?;
    }
    let other = match rustix::process::geteuid().is_root() {
        true => "setpriv --reuid 65534 --regid 65534 --clear-groups",
        false => "unshare --map-root-user",
    };
    for wrapper in ["", other] {
        assert_eq!(asking(&rig, wrapper, None, &ENGINES).await?, [0, 0, 0], "{wrapper}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_engines_run_nothing_unconfined_without_bubblewrap_or_user_namespaces() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let no_namespaces = "bwrap --unshare-user --disable-userns --uid 1000 --dev-bind / /";
    assert!(asking(&rig, no_namespaces, None, &ENGINES).await?.iter().all(|asks| *asks > 0));
    // Codex, the second, brings a bubblewrap of its own.
    let asks = asking(&rig, "", Some(&path_without(&rig, &["bwrap"])?), &ENGINES).await?;
    assert!(matches!(asks[..], [(1..), 0, (1..)]), "{asks:?}");
    Ok(())
}

#[tokio::test]
async fn without_a_sandbox_commands_ask_and_doctor_names_the_fix() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let path = path_without(&rig, &["bwrap", "sandbox-exec"])?;
    assert_ne!(asking(&rig, "", Some(&path), &["direct"]).await?, [0]);
    let doctor = kinet(&rig).env("PATH", &path).arg("doctor").output().await?;
    assert!(stdout(&doctor).contains("apt install bubblewrap"), "{}", stdout(&doctor));
    Ok(())
}
