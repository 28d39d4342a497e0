//! What a program built against this version can count on in later ones.

use anyhow::Result;
use kinet::blocks::{self, Block, PieceStatus};
use kinet::event::{self, ChangeKind, DecidedBy, Decision, NoticeLevel, Outcome, PlanStatus, StopReason};
use kinet::event::{ToolKind, ToolStatus};
use kinet::testing::{self, conformance};
use kinet::{Access, AgentEvent, ErrorKind, Event, engine, memory, serve, tool, verify};
use serde_json::{Value, json};

use crate::support::observe::pick;

macro_rules! assert_shareable {
    ($($type:ty),+ $(,)?) => {
        const _: () = {
            const fn shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
            $(shareable::<$type>();)+
        };
    };
}

// A type that is a public field of one of these is checked with it.
assert_shareable! {
    kinet::Runner, kinet::RunnerBuilder, kinet::Session, kinet::SessionBuilder, kinet::SessionHandle, kinet::Turn,
    kinet::Prompt, kinet::Approve, kinet::SessionInfo, kinet::StoredEvents, kinet::EngineStatus, kinet::ContextReport,
    kinet::GuidanceFile, kinet::IndexBuilder, kinet::IndexReport, kinet::Environment, kinet::Error, Event,
    event::GrammarError, blocks::Blocks, blocks::Piece,
    engine::Setup, engine::TurnInput, engine::TurnIo, engine::PendingAnswer, engine::Delivery, engine::Finish,
    engine::Profile, engine::Model,
    tool::ToolSpec, tool::ToolContext, tool::ToolResult,
    memory::Store, memory::Listing<memory::Memory>, memory::Item, memory::Proposal, memory::Receipt, memory::Hit,
    memory::Finding,
    serve::Server, serve::ServerBuilder, verify::Verifier, verify::Report,
    testing::Rig, testing::Target, testing::Scenario, testing::Reply, testing::Fixture, testing::Fault, testing::Launch,
    testing::ScriptedModel, testing::ModelRequest, testing::Message, conformance::Failure, conformance::Verdict,
}

#[expect(dead_code, reason = "it only has to compile")]
fn every_future_is_send() {
    fn any<T>() -> T {
        unreachable!()
    }
    fn send(_: impl Future + Send) {}
    fn stream(_: impl futures::Stream<Item = Event> + Send + Unpin + 'static) {}
    let (runner, handle, io) = (any::<kinet::Runner>(), any::<kinet::SessionHandle>(), any::<engine::TurnIo>());
    stream(any::<kinet::Session>().turn(""));
    send(runner.engines());
    send(runner.models(""));
    send(runner.session("").open());
    send(any::<kinet::Session>().close());
    send(any::<kinet::Turn>().finish());
    send(handle.steer(""));
    send(handle.idle());
    send(io.emit(any::<AgentEvent>()));
    send(io.raw(b""));
    send(io.save(any()));
    send(io.ask(any()));
    send(io.late_pieces());
    send(io.cancelled());
    send(io.next_steer());
    send(any::<engine::PendingAnswer>());
    send(any::<serve::ServerBuilder>().bind());
    send(any::<serve::Server>().run(async {}));
    send(serve::acp(any(), any(), tokio::io::empty(), tokio::io::sink()));
    send(serve::mcp(any(), any(), tokio::io::empty(), tokio::io::sink()));
    send(any::<verify::Verifier>().run());
    send(testing::Rig::new(any(), any()));
    send(testing::ScriptedModel::start(any()));
    send(any::<conformance::Case>().run(&any()));
}

/// Gives every object in `value` a field that this version does not know.
fn add_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_fields),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_fields);
            fields.insert("later".to_owned(), json!({ "nested": [1.5, null] }));
        }
        _ => {}
    }
}

#[test]
fn a_reader_survives_unknown_types_fields_and_values() -> Result<()> {
    let piece = json!({ "source": "a", "block": "new", "status": "new", "chars": 1, "sent_chars": 1 });
    let bodies = [
        json!({ "type": "new", "id": 7 }),
        json!({ "type": "turn_started", "schema": 2, "engine": "new", "cwd": "/", "access": "new", "prompt": "" }),
        json!({ "type": "context_injected", "channel": "new", "pieces": [piece] }),
        json!({ "type": "tool_started", "id": "t", "name": "n", "kind": "new", "title": "", "input": null }),
        json!({ "type": "approval_resolved", "id": "a", "decision": "new", "by": "new" }),
        json!({ "type": "tool_completed", "id": "t", "status": "new", "changes": [{ "path": "/a", "kind": "new" }] }),
        json!({ "type": "plan_updated", "steps": [{ "text": "", "status": "new" }] }),
        json!({ "type": "notice", "level": "new", "code": "new", "message": "" }),
        json!({ "type": "turn_ended", "outcome": "new", "stop_reason": "new", "denied": 0, "duration_ms": 1,
            "usage": { "cost_usd": 0.5 }, "error": { "kind": "new", "message": "" } }),
    ];
    let mut events: Vec<Event> = Vec::new();
    for mut line in bodies {
        (line["session"], line["time"]) = (json!("s"), json!(0));
        add_fields(&mut line);
        events.push(serde_json::from_str(&line.to_string())?);
    }

    assert_eq!(events[0].body, AgentEvent::Unknown);
    assert_eq!(pick!(events, TurnStarted)[0].access, Access::Full);
    assert!(serde_json::from_value::<Access>(json!("new")).is_err(), "a request must not be widened");
    let piece = &pick!(events, ContextInjected)[0].pieces[0];
    assert_eq!((piece.block, piece.status), (Block::Unknown, PieceStatus::Unknown));
    assert_eq!(pick!(events, ToolStarted)[0].kind, ToolKind::Other);
    let resolved = pick!(events, ApprovalResolved)[0];
    assert_eq!((resolved.answer.decision, resolved.by), (Decision::Unknown, DecidedBy::Unknown));
    assert!(!resolved.answer.is_allowed());
    let completed = pick!(events, ToolCompleted)[0];
    assert_eq!((completed.status, completed.changes[0].kind), (ToolStatus::Unknown, ChangeKind::Unknown));
    assert_eq!(pick!(events, PlanUpdated)[0].steps[0].status, PlanStatus::Unknown);
    assert_eq!(pick!(events, Notice)[0].level, NoticeLevel::Unknown);
    let ended = pick!(events, TurnEnded)[0];
    assert_eq!((ended.outcome, ended.stop_reason), (Outcome::Unknown, Some(StopReason::Unknown)));
    assert_eq!(ended.error.as_ref().map(|error| error.kind), Some(ErrorKind::Other));
    Ok(())
}
