//! A session in a worktree of its own, and bringing its work back.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, ErrorKind};
use serde_json::{Value, json};

use super::steps::turn_running;
use crate::support::files::{brief, contents, sh};
use crate::support::observe::{copies, notice_codes, statuses};
use crate::support::served::Served;
use crate::support::{direct_anthropic, on_targets, run_turn};

const CHECKOUT: &str = "git init -q; seq 20 > long; echo one > a; printf 'CLAUDE.local.md\n.env\n.mcp.json\n' > .gitignore; git add .; git commit -qm one
    echo staged > staged; git add staged; echo unstaged >> a; echo untracked > untracked; echo SECRET > .env";

on_targets!(the_agent_has_the_checkout_as_it_is_and_apply_brings_the_work_back);
async fn the_agent_has_the_checkout_as_it_is_and_apply_brings_the_work_back(target: Target) -> Result<()> {
    let access = if matches!(target, Target::Real(..)) { Access::Workspace } else { Access::Full };
    let rig = Rig::new(
        target,
        Scenario::new().write("made", "new\n").shell("sed -i s/^1$/agent/ long; git status --porcelain > status"),
    )
    .await?;
    let root = rig.project();
    sh(root, &format!("{CHECKOUT}; echo LOCAL-RULE > CLAUDE.local.md; echo '{{\"mcpServers\":{{}}}}' > .mcp.json"));
    rig.write(".kinet/memory/tea.md", "THE-MEMORY")?;
    rig.runner().trust(root)?;
    let of_git = || sh(root, "git --no-optional-locks status --porcelain; git for-each-ref; cksum .git/index");
    let before = (contents(root), of_git());

    let session = rig.session().access(access).worktree(true).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_eq!(
        (statuses(&events), notice_codes(&events)),
        (vec![kinet::event::ToolStatus::Ok; 2], vec![]),
        "{events:#?}"
    );
    assert_eq!(["LOCAL-RULE", "THE-MEMORY"].map(|text| copies(&rig, text)), [1, 1]);
    assert_eq!(
        sh(session.cwd(), "grep -v kinet status; ! ls .env"),
        " M a\n M long\nA  staged\n?? made\n?? status\n?? untracked\n"
    );
    assert_eq!((contents(root), of_git()), before);

    sh(root, "sed -i s/^20$/user/ long");
    assert_eq!(brief(root, &session.apply_worktree().await?.changes), ["~ long", "+ made", "+ status"]);
    assert_eq!(sh(root, "head -1 long; tail -1 long"), "agent\nuser\n");
    Ok(())
}

on_targets!(the_checkout_and_its_refs_are_out_of_the_agents_reach: real_direct, real_claude, real_codex);
async fn the_checkout_and_its_refs_are_out_of_the_agents_reach(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    sh(rig.project(), CHECKOUT);
    rig.model()
        .push(Scenario::new().shell(format!("git branch planted; touch ran {}/planted", rig.project().display())));
    let session = rig.session().worktree(true).open().await?;
    run_turn(&session, "Go").await;
    assert_eq!(
        (session.cwd().join("ran").exists(), sh(rig.project(), "find . -name 'planted*'")),
        (true, String::new())
    );
    Ok(())
}

#[tokio::test]
async fn a_conflict_changes_nothing_and_unapplied_work_is_not_discarded_unasked() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let root = rig.project();
    sh(root, CHECKOUT);
    let session = rig.session().access(Access::Full).worktree(true).open().await?;
    turn_running(
        &rig,
        &session,
        "echo agent > a; echo agent > made; git add made; git -c user.name=a -c user.email=a@b commit -qm x",
    )
    .await?;
    sh(root, "echo user > a");
    let (before, refusal) = (contents(root), session.apply_worktree().await.unwrap_err());
    assert!(refusal.kind == ErrorKind::Conflict && refusal.message.contains("project/a."), "{refusal}");
    assert_eq!(contents(root), before);

    let (id, place) = (session.id().to_owned(), session.cwd().to_owned());
    session.close().await;
    assert!(rig.runner().remove_session(&id).unwrap_err().message.contains("not applied, in a, made."));
    let fork = rig.session().resume_latest().fork(true).open().await?;
    assert!(fork.cwd() != place && fork.diff(None).await?.contains("+++ b/made"));
    let forks_id = fork.id().to_owned();
    fork.close().await;
    rig.runner().discard_session(&forks_id)?;

    sh(root, "echo agent > a");
    let session = rig.session().resume_latest().open().await?;
    assert_eq!(
        (session.cwd(), brief(root, &session.apply_worktree().await?.changes)),
        (&*place, vec!["+ made".to_owned()])
    );
    sh(root, "rm made");
    assert!(session.apply_worktree().await?.changes.is_empty());
    session.close().await;
    rig.runner().remove_session(&id)?;
    assert_eq!(sh(root, "git worktree list | wc -l; ls ../home/.kinet/worktrees"), "1\n");
    Ok(())
}

#[tokio::test]
async fn it_works_before_the_first_commit_and_outside_a_repository() -> Result<()> {
    for state in ["true", "rm -r .git"] {
        let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
        sh(rig.project(), &format!("mkdir sub; echo one > sub/a; {state}"));
        let session = rig.session().cwd(rig.project().join("sub")).access(Access::Full).worktree(true).open().await?;
        turn_running(&rig, &session, "echo two >> a").await?;
        assert_eq!(sh(rig.project(), "cat sub/a"), "one\n");
        session.apply_worktree().await?;
        assert_eq!(sh(rig.project(), "cat sub/a"), "one\ntwo\n");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_offers_it_all() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().write("made", "new\n")).await?;
    let served = Served::start(&rig, &[]).await?;
    let info = served.call("POST /sessions", json!({ "id": "tea", "worktree": true, "comparison": "c1" })).await?;
    assert_eq!(
        (&info["cwd"], &info["comparison"], info["worktree"].is_string()),
        (&json!(rig.project()), &json!("c1"), true)
    );
    let op = async |op: Value| served.call("POST /sessions/tea/ops", op).await;
    op(json!({ "type": "prompt", "text": "Go" })).await?;
    assert_eq!(op(json!({ "type": "undo", "dry_run": true })).await?["reverted"]["changes"][0]["kind"], "delete");
    assert_eq!(op(json!({ "type": "undo" })).await?["reverted"]["turns"], json!([1]));
    assert_eq!(op(json!({ "type": "diff" })).await?["patch"], "");
    op(json!({ "type": "redo" })).await?;
    assert!(served.call("GET /sessions/tea/diff?turn=1", Value::Null).await?["patch"].to_string().contains("+new"));
    assert_eq!(served.try_call("DELETE /sessions/tea", Value::Null).await?.0, 409);
    assert_eq!(served.try_call("POST /sessions/tea/ops", json!({ "type": "apply", "oops": 1 })).await?.0, 400);
    op(json!({ "type": "apply" })).await?;
    served.call("DELETE /sessions/tea", Value::Null).await?;
    assert_eq!(sh(rig.project(), "cat made"), "new\n");
    Ok(())
}
