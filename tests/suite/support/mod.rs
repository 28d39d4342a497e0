//! The targets of this repository, and the steps that most tests share.

pub mod agents;
pub mod files;
pub mod hooks;
pub mod observe;
pub mod served;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::StreamExt;
use kinet::event::{TurnEnded, check_grammar};
use kinet::testing::{Cli, Rig, Target};
use kinet::{AgentEvent, Event, Session};
use tokio::process::Command;

pub use agents::{real_gemini, real_opencode, real_qwen, real_unknown_agent};

pub const KINET: &str = env!("CARGO_BIN_EXE_kinet");

pub fn direct_anthropic() -> Target {
    Target::DirectAnthropic
}

pub fn direct_openai() -> Target {
    Target::DirectOpenAi
}

pub fn direct_responses() -> Target {
    Target::DirectResponses
}

pub fn claude_fixture() -> Target {
    Target::Fixture(Cli::Claude, KINET.into())
}

pub fn codex_fixture() -> Target {
    Target::Fixture(Cli::Codex, KINET.into())
}

/// Direct, for a test that needs the machine's sandbox.
pub fn real_direct() -> Target {
    Target::DirectAnthropic
}

pub fn real_claude() -> Target {
    Target::Real(Cli::Claude, installed(Cli::Claude))
}

pub fn real_codex() -> Target {
    Target::Real(Cli::Codex, installed(Cli::Codex))
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The pinned copy of a real CLI.
pub fn installed(cli: Cli) -> PathBuf {
    let program = in_repository("fixtures/tools/node_modules/.bin").join(cli.name());
    assert!(program.exists(), "{} is missing. Run `npm install --prefix fixtures/tools`.", program.display());
    program
}

/// The rig's runner, with both real CLIs pointed at its scripted model too.
pub fn with_clis(rig: &Rig) -> anyhow::Result<kinet::RunnerBuilder> {
    [Cli::Claude, Cli::Codex].into_iter().try_fold(rig.builder(), |runner, cli| {
        Ok(runner.envs(rig.model().connect(cli, rig.home())?).engine_command(cli.name(), [installed(cli)]))
    })
}

/// Makes a test for each target from `async fn NAME(target: Target) -> anyhow::Result<()>`.
///
/// `on_targets!(NAME)` takes all six, and `on_targets!(NAME: claude_fixture, real_claude)` those named. The tests are
/// called `NAME::TARGET`, and those on a real CLI are ignored by default.
macro_rules! on_targets {
    ($body:ident) => {
        $crate::support::on_targets!(
            $body: direct_anthropic, direct_openai, direct_responses, claude_fixture, codex_fixture, real_claude, real_codex
        );
    };
    ($body:ident: $($target:ident),+ $(,)?) => {
        mod $body {
            $($crate::support::on_targets!(@pick $body $target $target);)+
        }
    };
    (@pick $body:ident real_claude $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs the real CLIs"]);
    };
    (@pick $body:ident real_codex $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs the real CLIs"]);
    };
    (@pick $body:ident real_gemini $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs the real CLIs"]);
    };
    (@pick $body:ident real_opencode $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs the real CLIs"]);
    };
    (@pick $body:ident real_qwen $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs the real CLIs"]);
    };
    (@pick $body:ident real_unknown_agent $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs bubblewrap"]);
    };
    (@pick $body:ident real_direct $target:ident) => {
        $crate::support::on_targets!(@test $body $target #[ignore = "needs bubblewrap"]);
    };
    (@pick $body:ident $other:ident $target:ident) => {
        $crate::support::on_targets!(@test $body $target);
    };
    (@test $body:ident $target:ident $(#[$attribute:meta])?) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $target() -> anyhow::Result<()> {
            super::$body($crate::support::$target()).await
        }
    };
}
pub(crate) use on_targets;

/// Runs a turn to its end, checks the grammar and returns the events.
pub async fn run_turn(session: &Session, prompt: &str) -> Vec<Event> {
    let events: Vec<Event> = session.turn(prompt).collect().await;
    assert_eq!(check_grammar(&events), Ok(()), "{events:#?}");
    events
}

/// How the last turn among `events` ended.
pub fn ending(events: &[Event]) -> &TurnEnded {
    let last = events.iter().rev().find_map(|event| match &event.body {
        AgentEvent::TurnEnded(ended) => Some(ended),
        _ => None,
    });
    last.unwrap_or_else(|| panic!("no turn ends in {events:#?}"))
}

/// The `kinet` command in the rig's project, with only the rig's environment and no input.
pub fn kinet(rig: &Rig) -> Command {
    let mut command = Command::new(KINET);
    command.env_clear().envs(rig.environment()).current_dir(rig.project()).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// `kinet run` on the rig's target. Add the prompt.
pub fn kinet_run(rig: &Rig) -> Command {
    let mut command = kinet(rig);
    command.args(["run", "--engine", rig.target().engine()]);
    command.args(rig.target().model_name().into_iter().flat_map(|name| ["--model", name]));
    command
}
