//! `kinet compare`

mod progress;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Outcome, TurnEnded};
use kinet::{AgentEvent, Runner, Session, SessionBuilder, SessionSpec};
use serde_json::json;

use self::progress::{Lane, Lanes};
use self::report::{Run, print_report};
use super::input;
use super::options::{GuidanceOptions, Limits, Permissions, refuse_asking, session};
use super::output::{print_json, print_warning};
use super::signals::Signals;
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// The task. Piped input follows it after a blank line; `-` reads only that
    prompt: Option<String>,
    /// An engine to try it on. Give two or more
    #[arg(short, long, value_name = "ENGINE[:MODEL]", required = true)]
    engine: Vec<String>,
    /// A command that judges each attempt by its exit status, such as 'cargo test'
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How hard the models think, such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Never read standard input
    #[arg(long)]
    no_stdin: bool,
    /// Print {"runs": […]} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
    #[command(flatten, next_help_heading = "Access")]
    permissions: Permissions,
    #[command(flatten, next_help_heading = "Limits on each attempt")]
    limits: Limits,
}

impl Arguments {
    /// What the attempts share. None may fall back, since it would no longer be that engine's.
    fn spec(&self) -> Result<SessionSpec> {
        let mut spec = SessionSpec::default();
        (spec.effort, spec.cwd) = (self.effort.clone(), self.cwd.clone());
        (spec.worktree, spec.fallback, spec.comparison) =
            (Some(true), Some(Vec::new()), Some(uuid::Uuid::new_v4().to_string()));
        self.guidance.add_to(&mut spec)?;
        self.permissions.add_to(&mut spec);
        self.limits.add_to(&mut spec);
        refuse_asking(&spec, "the attempts run with nobody to ask. Use --approve allow or deny.")?;
        Ok(spec.check().map(|()| spec)?)
    }
}

pub async fn main(arguments: Arguments) -> Result<Status> {
    let (signals, runner, spec) = (Signals::watch()?, Runner::new()?, arguments.spec()?);
    let choices = arguments.engine.iter().map(|it| runner.engine_and_model(it)).collect::<Result<Vec<_>, _>>()?;
    let (prompt, notice) = input::prompt(arguments.prompt, arguments.no_stdin).await?;
    notice.iter().for_each(|notice| print_warning(&notice.message));

    let lanes = Lanes::new(&arguments.engine);
    let attempts = choices.iter().zip(&arguments.engine).map(async |((engine, model), label)| {
        let builder = session(&runner, spec.clone()).engine(engine).lazy(true);
        let (lane, mut run) = (lanes.add(label), Run::new(engine, label));
        match model.iter().fold(builder, SessionBuilder::model).open().await {
            Ok(session) => {
                attempt(&session, (&prompt, arguments.check.as_deref()), &signals, &lane, &mut run).await;
                session.close().await;
            }
            Err(error) => run.error = Some(error),
        }
        lane.finish(run.outcome);
        run
    });
    let runs = futures::future::join_all(attempts).await;
    drop(lanes);
    if arguments.json { print_json(&json!({ "runs": runs })) } else { print_report(&runs) }?;
    Ok(signals.status().unwrap_or(Status::of_check(runs.iter().any(Run::has_succeeded))))
}

async fn attempt(
    session: &Session,
    (prompt, check): (&str, Option<&str>),
    signals: &Arc<Signals>,
    lane: &Lane,
    run: &mut Run,
) {
    run.session = Some(session.id().to_owned());
    let work = async {
        let (mut turn, mut end) = (session.turn(session.typed_prompt(prompt)), TurnEnded::default());
        while let Some(event) = turn.next().await {
            lane.show(&event.body);
            if let AgentEvent::TurnEnded(ended) = event.body {
                end = ended;
            }
        }
        run.take(end);
        if let Some(command) = check.filter(|_| run.outcome == Outcome::Completed && signals.status().is_none()) {
            lane.say(&format!("Check: {command}"));
            run.take_check(session.check(command).await);
        }
    };
    let stop = async {
        signals.quit().await;
        session.handle().cancel();
        std::future::pending().await
    };
    tokio::select! { biased; () = work => {}, () = stop => {} }
}
