//! The conformance suite, on Direct, the fixtures and the real CLIs, so that the fixtures cannot drift from the truth.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use kinet::blocks::Blocks;
use kinet::engine::{Conversation, Delivery, Engine, Finish, Profile, Setup, TurnInput, TurnIo};
use kinet::testing::conformance::{Case, Problem, Verdict};
use kinet::testing::{CustomTarget, ScriptedModel, Target};
use kinet::{Error, RunnerBuilder};

use crate::support::on_targets;

async fn conforms(case: Case, target: Target) -> Result<()> {
    let unclaimed = match case {
        Case::AccessTable => matches!(target, Target::Fixture(..)) || target.engine() == "stranger",
        Case::Usage => target.engine() == "stranger",
        Case::Plan => target.engine() == "gemini",
        Case::SubAgent => ["gemini", "opencode", "stranger"].contains(&target.engine()),
        _ => false,
    };
    match case.run(&target).await {
        Ok(verdict) => assert_eq!(verdict, if unclaimed { Verdict::NotClaimed } else { Verdict::Passed }),
        Err(failure) => {
            let lines = failure.events.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            bail!("{failure}\n{}", lines.join("\n"));
        }
    }
    Ok(())
}

macro_rules! cases {
    ($($name:ident: $case:ident,)+) => {
        $(
            async fn $name(target: Target) -> Result<()> {
                conforms(Case::$case, target).await
            }
            on_targets!(
                $name: direct_anthropic, direct_openai, direct_responses, claude_fixture, codex_fixture, real_claude,
                real_codex, real_gemini, real_opencode, real_unknown_agent
            );
        )+

        #[test]
        fn every_case_is_run() {
            assert_eq!([$(Case::$case),+], Case::ALL);
        }
    };
}

cases! {
    text: Text,
    reasoning: Reasoning,
    usage: Usage,
    broken_stream: BrokenStream,
    blocks: Blocks,
    large_rules: LargeRules,
    inert_blocks: InertBlocks,
    awkward_prompts: AwkwardPrompts,
    write_and_shell: WriteAndShell,
    edit: Edit,
    failing_command: FailingCommand,
    denied_tool: DeniedTool,
    access_table: AccessTable,
    plan: Plan,
    sub_agent: SubAgent,
    bad_key: BadKey,
    rate_limit: RateLimit,
    too_long: TooLong,
}

/// An engine that ends each turn without asking the model.
#[derive(Debug, Clone)]
struct Mute(Profile);

impl CustomTarget for Mute {
    fn engine(&self) -> &str {
        &self.0.name
    }

    fn register(&self, builder: RunnerBuilder, _: &ScriptedModel) -> RunnerBuilder {
        builder.engine(self.clone())
    }
}

#[async_trait]
impl Engine for Mute {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn open(&self, _: Setup) -> Result<Box<dyn Conversation>, Error> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Conversation for Mute {
    async fn prepare(&mut self, _: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        Ok(Delivery::default())
    }

    async fn turn(&mut self, _: TurnInput, _: TurnIo) -> Result<Finish, Error> {
        Ok(Finish::default())
    }
}

#[tokio::test]
async fn an_engine_that_does_nothing_passes_no_case() -> Result<()> {
    let target = Target::Custom(Arc::new(Mute(Profile::new("mute", "system_prompt"))));
    for case in Case::ALL {
        let result = case.run(&target).await;
        if matches!(case, Case::Usage | Case::AccessTable | Case::Plan | Case::SubAgent) {
            assert_eq!(result?, Verdict::NotClaimed);
        } else {
            let failure = result.err().with_context(|| format!("{case:?} passed"))?;
            assert!(matches!(failure.problem, Problem::Mismatch { .. }), "{failure}");
        }
    }
    Ok(())
}
