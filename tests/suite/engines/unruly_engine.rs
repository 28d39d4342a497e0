//! The runner keeps the grammar whatever an engine does.

use async_trait::async_trait;
use futures::StreamExt;
use kinet::blocks::Blocks;
use kinet::engine::{Conversation, Delivery, Engine, Finish, Profile, Setup, TurnInput, TurnIo};
use kinet::event::{
    ApprovalRequested, Decision, Retracted, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus, TurnEnded,
    TurnStarted, check_grammar,
};
use kinet::{AgentEvent, Approve, Error, ErrorKind, Event, Runner};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Debug, Clone)]
enum Act {
    Emit(Option<String>, Box<AgentEvent>),
    /// Asks about a call, and perhaps waits for the answer.
    Ask(String, bool),
    Yield,
    Fail,
    Panic,
    Hang,
}

/// Plays the script whose number is the prompt.
#[derive(Clone)]
struct Unruly(Profile, Vec<Vec<Act>>);

#[async_trait]
impl Engine for Unruly {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn open(&self, _: Setup) -> Result<Box<dyn Conversation>, Error> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Conversation for Unruly {
    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        Ok(blocks.report().into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        for act in self.1[input.prompt.parse::<usize>().unwrap()].clone() {
            match act {
                Act::Emit(Some(agent), event) => io.sub_agent(agent).emit(*event).await,
                Act::Emit(None, event) => io.emit(*event).await,
                Act::Ask(id, waits) => {
                    let answer = io.ask(ApprovalRequested::new(&ToolStarted::new(id, "tool", ToolKind::Other))).await;
                    if waits {
                        answer.await;
                    }
                }
                Act::Yield => tokio::task::yield_now().await,
                Act::Fail => return Err(Error::new(ErrorKind::Network, "on purpose")),
                Act::Panic => std::panic::resume_unwind(Box::new("on purpose")),
                Act::Hang => std::future::pending().await,
            }
        }
        Ok(Finish::default())
    }
}

fn act() -> impl Strategy<Value = Act> {
    // Few ids, shared by every kind of item, so that they collide. The texts can spell the runner's key.
    let id = || "[ab]?";
    let event = (0..11, id(), "(|x|é|sk-|12345678)").prop_map(|(kind, id, text)| match kind {
        0 | 1 => AgentEvent::TextDelta(Text::new(id, text)),
        2 => AgentEvent::TextCompleted(Text::new(id, text)),
        3 => AgentEvent::ReasoningDelta(Text::new(id, text)),
        4 => AgentEvent::ReasoningCompleted(Text::new(id, text)),
        5 => Retracted::new(id).into(),
        6 => ToolStarted::new(id, text, ToolKind::Agent).into(),
        7 => AgentEvent::ToolOutput(Text::new(id, text)),
        8 => ToolCompleted::new(id, ToolStatus::Ok).into(),
        9 => TurnStarted::default().into(),
        _ => TurnEnded::default().into(),
    });
    prop_oneof![
        60 => (proptest::option::weighted(0.2, id()), event).prop_map(|(agent, event)| Act::Emit(agent, Box::new(event))),
        8 => (id(), any::<bool>()).prop_map(|(id, waits)| Act::Ask(id, waits)),
        12 => Just(Act::Yield),
        1 => Just(Act::Fail),
        1 => Just(Act::Panic),
        1 => Just(Act::Hang),
    ]
}

/// Gives the events as they were streamed, and as they were logged.
async fn play(turns: Vec<(Vec<Act>, usize)>) -> anyhow::Result<(Vec<Event>, Vec<Event>)> {
    let home = tempfile::tempdir()?;
    let (scripts, cancel_points): (Vec<_>, Vec<_>) = turns.into_iter().unzip();
    let engine = Unruly(Profile::new("unruly", "none"), scripts);
    let runner = Runner::builder().isolated(home.path()).env("A_KEY", "sk-12345678").engine(engine).build()?;
    let session =
        runner.session("unruly").approve(Approve::Ask).timeout(std::time::Duration::from_secs(9)).open().await?;
    let mut events = Vec::new();
    for (number, cancel_point) in cancel_points.into_iter().enumerate() {
        let mut turn = session.turn(number.to_string()).enumerate();
        while let Some((index, event)) = turn.next().await {
            if let AgentEvent::ApprovalRequested(request) = &event.body {
                let _ = session.handle().answer(&request.id, [Decision::Allow, Decision::Deny][index % 2]);
            }
            if index == cancel_point {
                session.handle().cancel();
            }
            events.push(event);
        }
    }
    Ok((events, runner.events(session.id(), 1)?.collect::<Result<_, _>>()?))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn the_grammar_holds(turns in prop::collection::vec((prop::collection::vec(act(), 0..40), 0..60usize), 1..4)) {
        let count = turns.len();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
        let (streamed, logged) = runtime.block_on(play(turns)).unwrap();
        prop_assert_eq!(check_grammar(&streamed), Ok(()));
        prop_assert_eq!(streamed.last().and_then(|event| event.turn), Some(count as u32));
        prop_assert_eq!(streamed, logged);
    }
}
