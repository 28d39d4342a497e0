//! A folder's rules reach the model in the request after the touch, and before its first edit there lands.

use anyhow::Result;
use kinet::event::ToolStatus::{Held, Ok as Done};
use kinet::testing::{Call, Cli, Reply, Rig, Scenario, Step, Target};
use kinet::{Access, AgentEvent, Approve};
use serde_json::json;

use crate::support::observe::{assert_exit, copies, pick, printed_events, statuses};
use crate::support::{direct_anthropic, ending, hooks, kinet_run, on_targets, real_codex, run_turn};

const RULES: [&str; 6] = ["WEB-AGENTS", "WEB-CLAUDE", "WEB-CURSOR", "API-RULE", "DB-RULE", "FOREIGN-RULE"];

async fn monorepo(target: Target, scenario: Scenario) -> Result<Rig> {
    let rig = Rig::new(target, scenario).await?;
    let files = [
        ("CLAUDE.md", "ROOT-RULE"),
        (".gitignore", "generated/\n"),
        ("web/AGENTS.md", "WEB-AGENTS"),
        ("web/CLAUDE.md", "WEB-CLAUDE"),
        ("web/.cursor/rules/text.mdc", "---\nglobs: *.txt\n---\nWEB-CURSOR"),
        ("api/.claude/rules/source.md", "---\npaths: ['src/**']\n---\nAPI-RULE"),
        ("db/.github/copilot-instructions.md", "DB-RULE"),
        ("web/node_modules/left-pad/CLAUDE.md", "FOREIGN-RULE"),
        ("generated/client/AGENTS.md", "FOREIGN-RULE"),
    ];
    for (path, text) in files {
        rig.write(path, text)?;
    }
    for folder in [".", "web", "api/src", "db", "web/node_modules/left-pad", "generated/client"] {
        rig.write(format!("{folder}/a.txt"), "text\n")?;
    }
    Ok(rig)
}

fn counts(rig: &Rig) -> [usize; 6] {
    RULES.map(|rule| copies(rig, rule))
}

on_targets!(each_kind_of_touch_brings_its_folders_rules_in_the_next_request);
async fn each_kind_of_touch_brings_its_folders_rules_in_the_next_request(target: Target) -> Result<()> {
    let reads = Scenario::new().read("web/a.txt").read("web/node_modules/left-pad/a.txt");
    let steps = [
        (Scenario::new().read("a.txt").read("generated/client/a.txt").shell("echo web db"), [0, 0, 0, 0, 0, 0]),
        (Scenario::new().read("web/a.txt"), [1, 1, 1, 0, 0, 0]),
        (Scenario::new().shell("cd api && cat src/a.txt"), [1, 1, 1, 1, 0, 0]),
        (Scenario::new().shell("grep -r text db"), [1, 1, 1, 1, 1, 0]),
        (reads.read("api/src/a.txt"), [1, 1, 1, 1, 1, 0]),
    ];
    // A fixture takes its whole scenario at the start.
    let all = steps.iter().flat_map(|(script, _)| script.clone().text("Done.").replies().to_vec());
    let rig = monorepo(target, all.fold(Scenario::new(), Scenario::reply)).await?;
    for (turn, (_, expected)) in steps.iter().enumerate() {
        let mut command = kinet_run(&rig);
        assert_exit(
            &command.args(["--access", "full", "Go"]).args((turn > 0).then_some("--continue")).output().await?,
            0,
        );
        assert_eq!((counts(&rig), copies(&rig, "ROOT-RULE")), (*expected, 1), "in turn {turn}");
    }
    Ok(())
}

on_targets!(the_first_edit_is_held_until_the_model_has_its_rules);
async fn the_first_edit_is_held_until_the_model_has_its_rules(target: Target) -> Result<()> {
    for (access, is_untrusted) in [("workspace", true), ("full", false)] {
        let script = Scenario::new().write("web/b.txt", "early\n").write("web/c.txt", "c\n").write("web/d.txt", "d\n");
        let rig = monorepo(target.clone(), script.write("api/README.md", "no rule\n")).await?;
        if is_untrusted {
            rig.write(".mcp.json", "{}")?;
            rig.write(".codex/config.toml", "")?;
        }
        let output = kinet_run(&rig).args(["--json", "--access", access, "Go"]).output().await?;
        let events = printed_events(&output);
        assert_exit(&output, 0);
        assert_eq!((statuses(&events), ending(&events).denied), (vec![Held, Done, Done, Done], 0));
        assert_eq!(["b", "c"].map(|name| rig.project().join(format!("web/{name}.txt")).exists()), [false, true]);
        assert_eq!((counts(&rig), copies(&rig, "This edit was not made")), ([1, 1, 1, 0, 0, 0], 1));
        assert!(rig.model().requests().get(1).is_none_or(|next| next.count("WEB-AGENTS") == 1));
        let late = &pick!(events, ContextInjected)[1].pieces;
        assert!(late.iter().any(|piece| piece.source == "web/AGENTS.md"), "{late:?}");
    }
    Ok(())
}

on_targets!(an_edit_in_the_same_reply_as_the_read_is_held_too);
async fn an_edit_in_the_same_reply_as_the_read_is_held_too(target: Target) -> Result<()> {
    let calls = [Call::read("db/a.txt"), Call::write("db/b.txt", "b\n"), Call::write("db/c.txt", "c\n")];
    let rig =
        monorepo(target, Scenario::new().reply(Reply::new(calls.map(Step::Call))).write("db/b.txt", "b\n")).await?;
    let events = run_turn(&rig.session().access(Access::Full).open().await?, "Go").await;
    let held = statuses(&events).into_iter().filter(|status| *status == Held).count();
    assert_eq!((held, statuses(&events).pop(), copies(&rig, "DB-RULE")), (2, Some(Done), 1));
    Ok(())
}

on_targets!(a_rule_that_the_prompt_brought_holds_nothing_and_follows_its_file);
async fn a_rule_that_the_prompt_brought_holds_nothing_and_follows_its_file(target: Target) -> Result<()> {
    let rig = monorepo(target, Scenario::new().write("db/b.txt", "b\n")).await?;
    let session = rig.session().open().await?;
    assert_eq!(statuses(&run_turn(&session, "Add db/b.txt").await), [Done]);
    let rule = rig.write("db/.github/copilot-instructions.md", "NEW-WORDING")?;
    run_turn(&session, "Go on").await;
    assert_eq!([copies(&rig, "DB-RULE"), copies(&rig, "NEW-WORDING")], [1, 1]);
    std::fs::remove_file(rule)?;
    run_turn(&session, "Go on").await;
    assert_eq!(copies(&rig, "is withdrawn"), 1);
    Ok(())
}

on_targets!(long_rules_arrive_whole: direct_openai, real_claude, real_codex);
async fn long_rules_arrive_whole(target: Target) -> Result<()> {
    let rig = monorepo(target, Scenario::new().read("db/a.txt")).await?;
    rig.write("db/AGENTS.md", "Keep each 🍵 row. $deploy\n".repeat(1_500))?;
    run_turn(&rig.session().open().await?, "Go").await;
    assert_eq!((copies(&rig, "Keep each 🍵 row."), copies(&rig, "DB-RULE")), (1_500, 1));
    Ok(())
}

on_targets!(a_sub_agent_gets_the_rules_of_what_it_touches: direct_anthropic, direct_openai, real_claude, real_codex);
async fn a_sub_agent_gets_the_rules_of_what_it_touches(target: Target) -> Result<()> {
    let helper = Scenario::new().read("web/a.txt").write("db/b.txt", "b\n").write("db/b.txt", "b\n");
    let rig = monorepo(target, Scenario::new().read("web/a.txt").agent("Help.", helper)).await?;
    let events = run_turn(&rig.session().rules("CALLERS-RULE").open().await?, "Go").await;
    let requests = rig.model().requests();
    let last = requests.iter().rfind(|request| request.agent.is_some()).unwrap();
    assert_eq!(["CALLERS-RULE", "ROOT-RULE", "WEB-AGENTS", "DB-RULE"].map(|rule| last.count(rule)), [1; 4]);
    assert_eq!(counts(&rig), [1, 1, 1, 0, 0, 0], "the main agent did not touch db");
    assert_eq!(statuses(&events), [Done, Done, Held, Done, Done]);
    assert!(events.iter().any(|event| event.agent.is_some() && matches!(event.body, AgentEvent::ContextInjected(_))));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_gives_its_rules_to_a_sub_agent_that_inherits_nothing() -> Result<()> {
    let spawn = Scenario::new().call("multi_agent_v1__spawn_agent", json!({ "message": "Help." }));
    let rig = monorepo(real_codex(), spawn).await?;
    run_turn(&rig.session().rules("CALLERS-RULE").open().await?, "Go").await;
    let first = rig.model().requests().into_iter().find(|request| request.agent.is_some()).unwrap();
    assert_eq!(["CALLERS-RULE", "ROOT-RULE"].map(|rule| first.count(rule)), [1, 1]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_holds_and_briefs_with_a_model_that_writes_scripts() -> Result<()> {
    let helper = Scenario::new().read("db/a.txt");
    let script = Scenario::new().write("web/b.txt", "b\n").write("web/b.txt", "b\n").agent("Help.", helper);
    let rig = monorepo(real_codex(), script).await?;
    let events = run_turn(&rig.session().model("gpt-6.3-astra").open().await?, "Go").await;
    assert_eq!((&statuses(&events)[..2], counts(&rig)), (&[Held, Done][..], [1, 1, 1, 0, 0, 0]));
    let last = rig.model().requests().into_iter().rfind(|request| request.agent.is_some()).unwrap();
    assert_eq!(["ROOT-RULE", "DB-RULE"].map(|rule| last.count(rule)), [1, 1]);
    Ok(())
}

on_targets!(the_users_own_hooks_still_run: real_claude, real_codex);
async fn the_users_own_hooks_still_run(target: Target) -> Result<()> {
    let cli = if target.engine() == "claude" { Cli::Claude } else { Cli::Codex };
    let rig = monorepo(target, Scenario::new().write("db/b.txt", "b\n").write("db/b.txt", "b\n")).await?;
    hooks::add(&rig, cli, "PreToolUse", "echo ran >> \"$HOME/ran\"").await?;
    let events = run_turn(&rig.session().approve(Approve::Deny).open().await?, "Go").await;
    assert_eq!(statuses(&events), [Held, Done]);
    assert_eq!(std::fs::read_to_string(rig.home().join("ran"))?, "ran\nran\n");
    Ok(())
}

#[tokio::test]
async fn a_text_that_two_packages_share_is_sent_for_each_and_a_copy_of_the_roots_is_not() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().read("one/a").read("two/deep/a")).await?;
    rig.write("AGENTS.md", "ROOT-RULE")?;
    rig.write("docs/style.md", "IMPORTED-RULE")?;
    for (path, text) in [("AGENTS.md", "SHARED-RULE"), ("CLAUDE.md", "@../docs/style.md"), ("GEMINI.md", "ROOT-RULE")] {
        ["one", "two"].iter().try_for_each(|folder| rig.write(format!("{folder}/{path}"), text).map(drop))?;
    }
    rig.write("two/deep/AGENTS.md", "SHARED-RULE")?;
    run_turn(&rig.session().open().await?, "Go").await;
    assert_eq!(["ROOT-RULE", "IMPORTED-RULE", "SHARED-RULE"].map(|rule| copies(&rig, rule)), [1, 1, 2]);
    assert_eq!(copies(&rig, "(two/AGENTS.md), for the files in two/"), 1);
    Ok(())
}
