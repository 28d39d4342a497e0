//! `kinet acp`

use std::time::Duration;

use anyhow::Result;
use kinet::{Runner, SessionSpec};

use super::options::{AccessLevel, GuidanceOptions, Policy, session};
use super::signals::Signals;
use super::status::Status;

/// An editor keeps many sessions open and uses few.
const IDLE_ENGINE_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Arguments {
    /// direct, claude, codex or an engine of your own [default: the session's, the config's, else the first usable]
    #[arg(short, long, value_name = "NAME")]
    engine: Option<String>,
    /// The model. Direct's is PROVIDER/NAME, such as anthropic/claude-sonnet-4-5
    #[arg(short, long)]
    model: Option<String>,
    /// What the agent may do unasked [default: the session's, else workspace]
    #[arg(long, value_name = "LEVEL")]
    access: Option<AccessLevel>,
    /// What happens when it wants more
    #[arg(long, value_name = "POLICY", default_value = "ask")]
    approve: Policy,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
}

pub async fn main(Arguments { engine, model, access, approve, guidance }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    let runner = Runner::new()?;
    let mut spec = SessionSpec::default();
    (spec.engine, spec.model, spec.access, spec.approve) =
        (engine, model, access.map(Into::into), Some(approve.into()));
    guidance.add_to(&mut spec)?;
    let template = session(&runner, spec).close_idle_engine_after(IDLE_ENGINE_TIME);

    // A signal ends the input, so that the sessions close in the same way.
    let (mut feed, input) = tokio::io::duplex(1 << 16);
    let watcher = signals.clone();
    tokio::spawn(async move {
        let mut stdin = tokio::io::stdin();
        tokio::select! {
            _ = tokio::io::copy(&mut stdin, &mut feed) => {}
            _ = watcher.quit() => {}
        }
    });
    kinet::serve::acp(runner, template, input, tokio::io::stdout()).await?;
    Ok(signals.status().unwrap_or(Status::Completed))
}
