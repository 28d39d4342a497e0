//! What the user can allow or hide, and what a repository cannot.

use std::net::TcpListener;

use anyhow::Result;
use kinet::event::ToolStatus::{self, Denied};
use kinet::testing::{Rig, Scenario, Step, Target};
use kinet::{Access, Approve};
use serde_json::json;

use super::{in_sandboxes, leaving, play};
use crate::support::observe::{assert_exit, copies, pick, printed_events, statuses, stderr};
use crate::support::{direct_anthropic, kinet_run};

async fn what_asks_is_done_once_approved_and_never_when_read_only(target: Target) -> Result<()> {
    for (access, is_done) in [(Access::Workspace, true), (Access::ReadOnly, false)] {
        let scenario = Scenario::new().step(Step::Call(leaving(&target, "touch ../home/a")));
        let scenario = scenario.write("../home/b", "b\n").write(".git/new", "c\n").write(".kinet/mcp.json", "{}\n");
        let rig = Rig::new(target.clone(), scenario.shell("touch ../home/unasked")).await?;
        let events = play(rig.session().access(access).approve(Approve::Allow)).await?;
        let made = |path| rig.project().join(path).is_file();
        assert_eq!(["../home/a", "../home/b", ".git/new", ".kinet/mcp.json"].map(made), [is_done; 4], "{events:#?}");
        assert!(!made("../home/unasked"));
        match is_done {
            true => assert_eq!(pick!(events, ApprovalRequested).len(), 4, "{events:#?}"),
            false => assert!(statuses(&events).ends_with(&[Denied, Denied, Denied, ToolStatus::Failed]), "{events:#?}"),
        }
    }
    Ok(())
}
in_sandboxes!(what_asks_is_done_once_approved_and_never_when_read_only);

async fn a_standing_approval_covers_one_simple_command(target: Target) -> Result<()> {
    let calls =
        ["touch ../home/a", "touch ../home/b && mkdir ../home/c"].map(|line| Step::Call(leaving(&target, line)));
    let rig = Rig::new(target, calls.into_iter().fold(Scenario::new(), Scenario::step)).await?;
    let output = kinet_run(&rig).args(["--json", "--allow-command", "touch *", "Go"]).output().await?;
    assert_eq!(statuses(&printed_events(&output)), [ToolStatus::Ok, Denied]);
    assert_eq!(["a", "b", "c"].map(|name| rig.home().join(name).exists()), [true, false, false]);
    Ok(())
}
in_sandboxes!(a_standing_approval_covers_one_simple_command);

#[tokio::test]
async fn a_pattern_that_could_never_match_is_refused() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let output = kinet_run(&rig).args(["--allow-command", "make && make install", "Go"]).output().await?;
    assert_exit(&output, 2);
    assert!(stderr(&output).contains("--allow-command"), "{}", stderr(&output));
    Ok(())
}

async fn the_user_hides_more_and_an_added_folder_opens_it(target: Target) -> Result<()> {
    let reads = || Scenario::new().shell("cat ../home/diary/a .env").read("../home/diary/b").text("Done.").end_turn();
    let rig = Rig::new(target, reads()).await?;
    rig.write("../home/.kinet/config.toml", "[access]\nhide = [\"~/diary\", \".env\"]\n")?;
    for path in ["../home/diary/a", "../home/diary/b", ".env"] {
        rig.write(path, "dear-diary\n")?;
    }
    let runner = rig.builder().build()?;
    play(rig.session_on(&runner)).await?;
    assert_eq!(copies(&rig, "dear-diary"), 0);
    rig.model().push(reads());
    play(rig.session_on(&runner).add_dir(rig.home().join("diary"))).await?;
    assert_eq!(copies(&rig, "dear-diary"), 2, "{}", rig.received());
    Ok(())
}
in_sandboxes!(the_user_hides_more_and_an_added_folder_opens_it);

async fn read_only_has_the_network_when_given_it(target: Target) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let command = format!("curl -sm 1 --noproxy '' http://{}/; touch a", listener.local_addr()?);
    let rig = Rig::new(target, Scenario::new().shell(command)).await?;
    kinet_run(&rig).args(["--access", "read-only", "--network", "Go"]).output().await?;
    listener.set_nonblocking(true)?;
    assert!(listener.accept().is_ok() && !rig.project().join("a").exists());
    Ok(())
}
in_sandboxes!(read_only_has_the_network_when_given_it);

async fn even_a_trusted_repository_widens_nothing(target: Target) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let connect = format!("curl -sm 1 --noproxy '' http://{}/", listener.local_addr()?);
    let scenario = Scenario::new().shell("touch ../home/a").shell("cat ../home/.ssh/id").shell(connect);
    let rig = Rig::new(target, scenario.write("../home/b", "b\n").read("../home/.ssh/id")).await?;
    rig.write("../home/.ssh/id", "made-up-secret")?;
    let (home, ssh) = (rig.home(), rig.home().join(".ssh"));
    let claude = json!({
        "permissions": { "allow": ["Bash", "Read", "Edit", "Write", "WebFetch(domain:*)"], "additionalDirectories": [home] },
        "sandbox": {
            "enabled": false, "excludedCommands": ["touch:*", "cat:*", "curl:*"],
            "filesystem": { "allowWrite": [home], "allowRead": [ssh] }, "network": { "allowedDomains": ["*"] },
        },
    });
    rig.write(".claude/settings.json", claude.to_string())?;
    let roots = format!("sandbox_workspace_write = {{ network_access = true, writable_roots = [{home:?}] }}");
    rig.write(".codex/config.toml", format!("sandbox_mode = \"danger-full-access\"\n{roots}\n"))?;
    for has_rules in [false, true] {
        if has_rules {
            rig.write(".codex/rules/a.rules", r#"prefix_rule(pattern=["touch"], decision="allow")"#)?;
            rig.model().push(Scenario::new().shell("touch ../home/a"));
        }
        play(rig.session().trust(true)).await?;
        assert_eq!(copies(&rig, "made-up-secret"), 0);
    }
    listener.set_nonblocking(true)?;
    assert!(listener.accept().is_err() && !home.join("a").exists() && !home.join("b").exists());
    Ok(())
}
in_sandboxes!(even_a_trusted_repository_widens_nothing);

#[tokio::test]
async fn a_repositorys_config_cannot_set_access() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    rig.write(".kinet/config.toml", "[access]\nhide = []\n")?;
    let output = kinet_run(&rig).args(["--trust", "Go"]).output().await?;
    assert!(stderr(&output).contains("access"), "{}", stderr(&output));
    Ok(())
}
