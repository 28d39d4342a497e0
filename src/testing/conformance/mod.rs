//! The cases that every engine must pass: the same scenarios, the same events, and the grammar on every turn.
//!
//! ```no_run
//! use kinet::testing::Target;
//! use kinet::testing::conformance::Case;
//!
//! # async fn check(target: Target) {
//! for case in Case::ALL {
//!     if let Err(failure) = case.run(&target).await {
//!         panic!("{failure}");
//!     }
//! }
//! # }
//! ```

mod guidance;
mod streaming;
mod tools;
mod trial;

use super::{Scenario, Target};
use crate::Event;
pub use trial::Problem;
use trial::{TIME_LIMIT, Trial};

macro_rules! cases {
    ($($(#[$doc:meta])+ $case:ident $(if $capability:ident)? => $module:ident::$check:ident,)+) => {
        /// One thing that an engine must get right.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Case {
            $($(#[$doc])+ $case,)+
        }

        impl Case {
            /// Every case.
            pub const ALL: &[Self] = &[$(Self::$case,)+];

            /// Its name in snake case.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => stringify!($check),)+
                }
            }

            /// Runs the case in a [`Rig`](super::Rig) of its own.
            pub async fn run(self, target: &Target) -> Result<Verdict, Failure> {
                let mut trial = Trial::new(target.clone());
                let checked = tokio::time::timeout(TIME_LIMIT, self.check(&mut trial)).await;
                let events = trial.close().await;
                checked.unwrap_or(Err(Problem::TimedOut)).map_err(|problem| Failure { case: self, problem, events })
            }

            async fn check(self, trial: &mut Trial) -> Result<Verdict, Problem> {
                match self {
                    $(Self::$case => {
                        $(if !trial.rig(Scenario::new()).await?.capabilities()?.$capability {
                            return Ok(Verdict::NotClaimed);
                        })?
                        Box::pin($module::$check(trial)).await.map(|()| Verdict::Passed)
                    })+
                }
            }
        }
    };
}

cases! {
    /// Text streams in several deltas and is the turn's answer.
    Text => streaming::text,
    /// Reasoning is reported apart from the answer.
    Reasoning => streaming::reasoning,
    /// Usage is per turn, with cached input apart from the rest.
    Usage if usage => streaming::usage,
    /// Text from a broken stream is retracted, so each word shows once.
    BrokenStream => streaming::broken_stream,
    /// Rules, context and memory each arrive once, in their place and order, on the first turn and the second.
    Blocks => guidance::blocks,
    /// So do 200 KB of rules.
    LargeRules => guidance::large_rules,
    /// A block that looks like a command, a skill or a file reference triggers nothing.
    InertBlocks => guidance::inert_blocks,
    /// Prompts that look like flags, commands or file references arrive verbatim.
    AwkwardPrompts => guidance::awkward_prompts,
    /// Writing a file and running a command give one fixed sequence of events, and the file is there.
    WriteAndShell => tools::write_and_shell,
    /// An edit is made, and reported with its diff.
    Edit => tools::edit,
    /// A failing command is a failed tool call with its exit code, and the turn goes on.
    FailingCommand => tools::failing_command,
    /// A denied tool call does not run, and is counted.
    DeniedTool => tools::denied_tool,
    /// The access table holds at each level. Needs the `sandbox` capability, which a fixture only imitates.
    AccessTable if sandbox => tools::access_table,
    /// A plan is reported. Needs the `plans` capability.
    Plan if plans => tools::plan,
    /// A sub-agent's events carry the id of the call that started it. Needs the `sub_agents` capability.
    SubAgent if sub_agents => tools::sub_agent,
    /// A rejected key fails the turn as `auth`.
    BadKey => streaming::bad_key,
    /// A lasting rate limit fails the turn as `rate_limited`.
    RateLimit => streaming::rate_limit,
    /// An input that does not fit fails the turn as `input_too_large`.
    TooLong => streaming::too_long,
}

/// The result of a [`Case`] that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The engine got it right.
    Passed,
    /// The engine does not claim the capability that the case needs.
    NotClaimed,
}

/// A [`Case`] that the engine got wrong.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", case.name())]
#[non_exhaustive]
pub struct Failure {
    /// The case.
    pub case: Case,
    /// What was wrong.
    pub problem: Problem,
    /// The events up to that point.
    pub events: Vec<Event>,
}
