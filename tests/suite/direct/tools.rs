//! Direct's own tools, and what each access level lets them do.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Answer, Decision, Plan, PlanStatus, PlanStep, ToolCompleted, ToolStatus};
use kinet::testing::{Call, Reply, Rig, Role, Scenario, ScriptedModel, Step, Target};
use kinet::tool::{Image, Tool, ToolContext, ToolResult, ToolSpec};
use kinet::{Access, AgentEvent, Approve, ErrorKind, SessionBuilder};
use serde_json::{Value, json};

use crate::support::observe::{copies, error_kind, pick};
use crate::support::{on_targets, run_turn};

pub(super) async fn rig(scenario: Scenario) -> Result<Rig> {
    Ok(Rig::new(Target::DirectAnthropic, scenario).await?)
}

pub(super) async fn completions(session: SessionBuilder) -> Result<Vec<ToolCompleted>> {
    let events = run_turn(&session.open().await?, "Go").await;
    let completed = |body| if let AgentEvent::ToolCompleted(tool) = body { Some(tool) } else { None };
    Ok(events.into_iter().filter_map(|event| completed(event.body)).collect())
}

pub(super) async fn statuses(session: SessionBuilder) -> Result<Vec<ToolStatus>> {
    Ok(completions(session).await?.iter().map(|tool| tool.status).collect())
}

/// The results as the model last saw them.
pub(super) fn results(rig: &Rig) -> Vec<String> {
    let requests = rig.model().requests();
    let messages = requests.last().into_iter().flat_map(|request| request.body["messages"].as_array()).flatten();
    let blocks = messages.filter_map(|message| message["content"].as_array()).flatten();
    blocks.filter_map(|block| block["content"].as_str()).map(str::to_owned).collect()
}

#[tokio::test]
async fn a_write_that_leaves_the_workspace_or_touches_settings_needs_approval() -> Result<()> {
    let paths =
        ["../home/a", "folder/b", "dangling", "new/../../home/d", "folder/../home/e", ".git/hooks/f", "hooks/g"];
    let rig = rig(paths.iter().fold(Scenario::new(), |scenario, path| scenario.write(*path, "x"))).await?;
    symlink(rig.home(), rig.project().join("folder"))?;
    symlink(rig.home().join("c"), rig.project().join("dangling"))?;
    symlink(".git/hooks", rig.project().join("hooks"))?;
    assert_eq!(statuses(rig.session()).await?, [ToolStatus::Denied; 7]);
    assert!(results(&rig).iter().all(|result| result.contains("denied")));
    assert!(["a", "b", "c", "d", "e"].iter().all(|name| !rig.home().join(name).exists()));
    assert!(!rig.project().join(".git/hooks").exists());

    rig.model().push(Scenario::new().write("dangling", "x"));
    assert_eq!(statuses(rig.session().add_dir(rig.home())).await?, [ToolStatus::Ok]);
    assert!(rig.project().join("dangling").is_symlink());
    assert_eq!(fs::read_to_string(rig.home().join("c"))?, "x");
    Ok(())
}

#[tokio::test]
async fn a_read_only_session_searches_but_changes_nothing() -> Result<()> {
    let scenario = Scenario::new()
        .call("grep", json!({"pattern": "ne+dle$"}))
        .call("glob", json!({"pattern": "**/*.rs"}))
        .call("glob", json!({"pattern": "src/*"}))
        .write("made", "x")
        .shell("touch made");
    let rig = rig(scenario).await?;
    for path in ["src/a.rs", "src/deep/b.rs", "target/c.rs", ".git/d.rs"] {
        rig.write(path, "hay\r\nneedle\r\n")?;
    }
    rig.write(".gitignore", "target\n")?;
    let statuses = statuses(rig.session().access(Access::ReadOnly).approve(Approve::Allow)).await?;
    assert_eq!(statuses[3..], [ToolStatus::Denied, ToolStatus::Failed]);
    let found = ["src/a.rs:2:needle\nsrc/deep/b.rs:2:needle\n", "src/a.rs\nsrc/deep/b.rs\n", "src/a.rs\n"];
    assert_eq!(results(&rig)[..3], found);
    assert!(!rig.project().join("made").exists());
    Ok(())
}

#[tokio::test]
async fn an_edit_keeps_line_ends_bom_and_mode() -> Result<()> {
    let rig = rig(Scenario::new().edit("run.bat", "one\ntwo", "1\n2\n2b")).await?;
    let path = rig.write("run.bat", "\u{feff}one\r\ntwo\r\nthree\r\n")?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o750))?;
    assert_eq!(statuses(rig.session()).await?, [ToolStatus::Ok]);
    assert_eq!(fs::read_to_string(&path)?, "\u{feff}1\r\n2\r\n2b\r\nthree\r\n");
    assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o750);
    Ok(())
}

#[tokio::test]
async fn a_bad_call_goes_back_to_the_model_with_its_cause() -> Result<()> {
    let cases = [
        ("edit", json!({"path": "a", "old": "x", "new": "y"}), "occurs 2 times"),
        ("edit", json!({"path": "a", "old": "z", "new": "y"}), "is not in a"),
        ("edit", json!({"path": "latin", "old": "caf", "new": "y"}), "not UTF-8"),
        ("write", json!({"path": "a"}), "missing field `content`"),
        ("write", json!({"path": "loop", "content": ""}), "symbolic links"),
        ("read", json!({"path": "b"}), "does not exist"),
        ("read", json!({"path": "."}), "is a folder"),
        ("read", json!("a"), "not a valid JSON object"),
        ("grep", json!({"pattern": "("}), "not a valid regular expression"),
        ("fly", json!({}), "no tool named"),
    ];
    let rig = rig(cases.iter().fold(Scenario::new(), |all, (name, input, _)| all.call(*name, input.clone()))).await?;
    let path = rig.write("a", "x x")?;
    rig.write("latin", b"caf\xe9")?;
    symlink("loop", rig.project().join("loop"))?;
    assert_eq!(statuses(rig.session().approve(Approve::Allow)).await?, [ToolStatus::Failed; 10]);
    let results = results(&rig);
    for (index, (_, _, cause)) in cases.iter().enumerate() {
        assert!(results[index].contains(cause), "{}", results[index]);
    }
    assert_eq!(fs::read_to_string(path)?, "x x");
    Ok(())
}

#[tokio::test]
async fn an_approval_does_not_cover_a_file_that_changed_while_it_waited() -> Result<()> {
    let rig = rig(Scenario::new().write(".mcp.json", "from the model\n")).await?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    let mut turn = session.turn("Go");
    while let Some(event) = turn.next().await {
        if let AgentEvent::ApprovalRequested(request) = event.body {
            assert!(request.changes[0].diff.as_ref().is_some_and(|diff| diff.contains("+from the model")));
            rig.write(".mcp.json", "from the user")?;
            session.handle().answer(&request.id, Decision::Allow)?;
        }
    }
    assert_eq!(fs::read_to_string(rig.project().join(".mcp.json"))?, "from the user");
    assert!(results(&rig)[0].contains("changed in the meantime"));
    Ok(())
}

#[tokio::test]
async fn a_long_file_is_read_in_parts() -> Result<()> {
    let rig = rig(Scenario::new().read("long").call("read", json!({"path": "long", "offset": 4001}))).await?;
    let text: String = (0..5000).map(|number| format!("{number:09}\n")).collect();
    rig.write("long", &text)?;
    completions(rig.session()).await?;
    let first = format!("{}[lines 1 to 4000 of 5000; offset 4001 reads on]", &text[..40_000]);
    assert_eq!(results(&rig), [&first, &text[40_000..]]);
    Ok(())
}

#[tokio::test]
async fn a_command_sees_no_key() -> Result<()> {
    let rig = rig(Scenario::new().shell("env")).await?;
    let builder = rig.builder().env("COPY", format!("Bearer {}", ScriptedModel::KEY)).env("OPENAI_API_KEY", "short");
    completions(rig.session_on(&builder.env("KEPT", "yes").build()?).access(Access::Full)).await?;
    let seen = rig.model().requests()[1].text_of(Role::ToolResult);
    assert!(seen.contains("KEPT=yes") && !seen.contains(ScriptedModel::KEY) && !seen.contains("_API_KEY"), "{seen}");
    Ok(())
}

#[tokio::test]
async fn a_command_gives_its_output_in_order_and_bounded() -> Result<()> {
    let scenario = Scenario::new()
        .shell(r"echo 一; echo two >&2; printf '\377'; cat; exit 3")
        .shell("echo first; yes 中 | head -n 500000; echo last")
        .shell("sleep 300 & echo started")
        .call("shell", json!({"command": "sleep 300", "timeout": 1}));
    let rig = rig(scenario).await?;
    let tools = completions(rig.session().access(Access::Full)).await?;
    let ends: Vec<_> = tools.iter().map(|tool| (tool.status, tool.exit_code, tool.truncated)).collect();
    let (ok, failed) = (ToolStatus::Ok, ToolStatus::Failed);
    assert_eq!(ends, [(failed, Some(3), false), (ok, Some(0), true), (ok, Some(0), false), (failed, None, false)]);
    let results = results(&rig);
    assert_eq!(results[0], "一\ntwo\n\u{fffd}\n[exit status 3]");
    let long = &results[1];
    assert!(long.starts_with("first\n中") && long.contains("中\nlast\n[read or grep") && !long.contains('\u{fffd}'));
    assert!(long.contains("960011 characters cut") && long.chars().count() < 41_000);
    assert!(results[3].contains("time limit of 1 s"));
    Ok(())
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_must_be_read_again() -> Result<()> {
    let stale = Scenario::new().read("link").shell("echo theirs >> a").edit("a", "one", "1").write("a", "mine");
    let rig = rig(stale.read("a").edit("a", "one", "two").edit("link", "two", "three")).await?;
    let path = rig.write("a", "one\n")?;
    symlink("a", rig.project().join("link"))?;
    let (ok, failed) = (ToolStatus::Ok, ToolStatus::Failed);
    assert_eq!(statuses(rig.session()).await?, [ok, ok, failed, failed, ok, ok, ok]);
    assert!(results(&rig)[2..4].iter().all(|result| result.contains("changed since you read it")));
    assert_eq!(fs::read_to_string(path)?, "three\ntheirs\n");
    Ok(())
}

#[tokio::test]
async fn a_plan_is_an_event_and_not_a_tool_call() -> Result<()> {
    let plan = |status| json!({"steps": [{"text": "Boil", "status": status}]});
    let rig = rig(Scenario::new().call("plan", plan("in_progress")).call("plan", plan("soon"))).await?;
    let events = run_turn(&rig.session().access(Access::ReadOnly).open().await?, "Go").await;
    assert_eq!(pick!(events, PlanUpdated), [&Plan::new([PlanStep::new("Boil", PlanStatus::InProgress)])]);
    assert!(pick!(events, ToolStarted).is_empty());
    assert!(results(&rig)[1].contains("must be pending"));
    Ok(())
}

/// A read-only host tool. A call with `wait` returns only after a later one without it has.
#[derive(Default)]
struct Echo(tokio::sync::Notify);

#[async_trait::async_trait]
impl Tool for Echo {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("echo", "Gives back `text` and `image`.", json!({"type": "object"})).read_only()
    }

    async fn call(&self, input: Value, _: &ToolContext) -> Result<ToolResult, kinet::Error> {
        match input.get("wait") {
            Some(_) => self.0.notified().await,
            None => self.0.notify_one(),
        }
        let mut result = ToolResult::from(input["text"].as_str().unwrap_or_default());
        if let Some(bytes) = input["image"].as_str() {
            result.images.push(Image::from_bytes("echo", bytes.as_bytes())?);
        }
        Ok(result)
    }
}

fn with_echo(rig: &Rig) -> Result<SessionBuilder> {
    Ok(rig.session_on(&rig.builder().tool(Echo::default()).build()?))
}

#[tokio::test]
async fn neighbouring_reads_run_together_and_results_keep_their_order() -> Result<()> {
    let calls = [
        ("echo", json!({"text": "first", "wait": true})),
        ("echo", json!({"text": "second"})),
        ("shell", json!({"command": "echo one > a"})),
        ("edit", json!({"path": "a", "old": "one", "new": "two"})),
        ("read", json!({"path": "a"})),
    ];
    let reply = Reply::new(calls.map(|(name, input)| Step::Call(Call::named(name, input))));
    let rig = rig(Scenario::new().reply(reply)).await?;
    let session = with_echo(&rig)?.open().await?;
    let events = tokio::time::timeout(Duration::from_secs(60), run_turn(&session, "Go")).await?;
    let marks = events.iter().filter_map(|event| match event.body {
        AgentEvent::ToolStarted(_) => Some('('),
        AgentEvent::ToolCompleted(_) => Some(')'),
        _ => None,
    });
    assert_eq!(marks.collect::<String>(), "(())()()()");
    assert_eq!(pick!(events, ToolCompleted)[0].output.as_deref(), Some("second"));
    assert_eq!(results(&rig), ["first", "second", "[no output]", "Changed a.", "two\n"]);
    Ok(())
}

#[tokio::test]
async fn the_rest_of_a_long_result_can_be_read() -> Result<()> {
    let text: String = (1..=30_000).map(|number| format!("{number}\n")).collect();
    let rig = rig(Scenario::new().shell("seq 30000").call("echo", json!({"text": text})).text("Cut.")).await?;
    let session = with_echo(&rig)?.access(Access::ReadOnly).open().await?;
    run_turn(&session, "Go").await;
    let cut = results(&rig);
    assert_eq!(cut.len(), 2);
    for result in cut {
        assert!(result.starts_with("1\n") && result.contains("\n30000\n") && !result.contains("\n15000\n"));
        let path = result.rsplit_once("all of it in ").unwrap().1.trim_end_matches(']');
        assert_eq!(fs::read_to_string(path)?, text);
        rig.model().push(Scenario::new().call("read", json!({"path": path, "offset": 15_000, "limit": 1})).text("Ok."));
        run_turn(&session, "More").await;
        assert!(results(&rig).last().unwrap().starts_with("15000\n"));
    }
    Ok(())
}

on_targets!(images_in_results_reach_the_model: direct_anthropic, direct_openai, direct_responses);
async fn images_in_results_reach_the_model(target: Target) -> Result<()> {
    let scenario = Scenario::new().read("small").call("echo", json!({"image": "GIF89a host"})).read("huge");
    let rig = Rig::new(target, scenario).await?;
    rig.write("small", "GIF89a file")?;
    rig.write("huge", "GIF89a".repeat(1 << 20))?;
    completions(with_echo(&rig)?).await?;
    let sent = rig.model().requests()[3].body.to_string();
    for bytes in ["GIF89a file", "GIF89a host"] {
        assert_eq!(sent.matches(Image::from_bytes("", bytes.as_bytes())?.base64()).count(), 1, "{bytes}");
    }
    assert!(sent.contains("huge is too large to show") && sent.len() < 1 << 20);
    Ok(())
}

#[tokio::test]
async fn a_file_that_the_model_never_read_is_not_overwritten() -> Result<()> {
    let rig = rig(Scenario::new().write("a", "blind").read("a").write("a", "seen").write("a", "own")).await?;
    let path = rig.write("a", "precious")?;
    let expected = [ToolStatus::Failed, ToolStatus::Ok, ToolStatus::Ok, ToolStatus::Ok];
    assert_eq!(statuses(rig.session()).await?, expected);
    assert!(results(&rig)[0].to_lowercase().contains("read it") && results(&rig)[1].contains("precious"));
    assert_eq!(fs::read_to_string(path)?, "own");
    Ok(())
}

#[tokio::test]
async fn an_argument_of_the_wrong_type_is_taken_as_it_was_meant() -> Result<()> {
    let scenario = Scenario::new()
        .call("read", json!({"path": "a", "offset": "2", "limit": 1.0}))
        .call("edit", json!({"path": "a", "old": "o", "new": 0, "all": "true"}))
        .call("plan", json!({"steps": r#"[{"text": "Boil", "status": "pending"}]"#}))
        .call("read", json!({"path": "a", "offset": "two"}));
    let rig = rig(scenario).await?;
    let path = rig.write("a", "one\ntwo\n")?;
    assert_eq!(statuses(rig.session()).await?, [ToolStatus::Ok, ToolStatus::Ok, ToolStatus::Failed]);
    assert_eq!(results(&rig)[..3], ["two\n", "Changed a.", "The plan is updated."]);
    assert_eq!(fs::read_to_string(path)?, "0ne\ntw0\n");
    Ok(())
}

#[tokio::test]
async fn a_command_does_not_wait_for_an_editor() -> Result<()> {
    let git = "git -c user.name=A -c user.email=a@example.com -c core.editor='sleep 300; :'";
    let scenario = Scenario::new().shell(format!("touch a; git add a; {git} commit")).shell("$EDITOR a; $VISUAL a");
    let rig = rig(scenario).await?;
    let editors = ["EDITOR", "VISUAL", "GIT_EDITOR"].map(|name| (name, "tail -f"));
    completions(rig.session_on(&rig.builder().envs(editors).build()?).access(Access::Full)).await?;
    assert!(results(&rig)[0].contains("empty commit message") && results(&rig)[1] == "[no output]");
    Ok(())
}

#[tokio::test]
async fn a_model_that_goes_round_in_circles_is_told_and_then_stopped() -> Result<()> {
    for (files, requests) in [(1, 9), (2, 14)] {
        let rig = rig((0..400).fold(Scenario::new(), |all, step| all.read(format!("{}", step % files)))).await?;
        let events = run_turn(&rig.session().open().await?, "Go").await;
        assert_eq!((error_kind(&events), rig.model().requests().len()), (Some(ErrorKind::LimitReached), requests));
        assert_eq!(copies(&rig, "this same result"), 4);
    }
    Ok(())
}

#[tokio::test]
async fn the_same_check_after_each_new_change_is_no_circle() -> Result<()> {
    let rig = rig((0..20).fold(Scenario::new(), |all, step| all.write("a", step.to_string()).read("b"))).await?;
    let events = run_turn(&rig.session().open().await?, "Go").await;
    assert_eq!((error_kind(&events), copies(&rig, "this same result")), (None, 0));
    Ok(())
}

#[tokio::test]
async fn a_question_goes_to_the_user_if_there_is_one() -> Result<()> {
    let asks = || Scenario::new().call("ask_user", json!({"question": "Which tea?", "options": ["Sencha", "Assam"]}));
    let rig = rig(asks()).await?;
    let session = rig.session().access(Access::ReadOnly).approve(Approve::Ask).open().await?;
    let mut turn = session.turn("Go");
    while let Some(event) = turn.next().await {
        if let AgentEvent::ApprovalRequested(request) = event.body {
            let question = &request.questions[0];
            assert_eq!((&*question.text, question.options.len(), question.multiple), ("Which tea?", 2, false));
            session.handle().answer(&request.id, Answer::from(Decision::Allow).with_choice(&question.id, "Oolong"))?;
        }
    }
    assert_eq!(results(&rig), ["Oolong"]);

    rig.model().push(asks());
    assert_eq!(statuses(rig.session().access(Access::Full).approve(Approve::Allow)).await?, [ToolStatus::Denied]);
    assert!(results(&rig)[0].starts_with("Nobody is here"));
    Ok(())
}
