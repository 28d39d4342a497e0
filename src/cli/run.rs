//! `kinet run`

use anyhow::Result;
use kinet::{Prompt, Runner};

use super::changes::point_to_worktree;
use super::follow::Follower;
use super::input;
use super::options::{SessionOptions, session};
use super::signals::Signals;
use super::status::Status;
use super::terminal::Terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the agent should do. Piped input follows it after a blank line; `-` reads only that
    prompt: Option<String>,
    #[command(flatten)]
    options: SessionOptions,
    /// Never read standard input
    #[arg(long, help_heading = "Input and output")]
    no_stdin: bool,
}

pub async fn main(Arguments { prompt, no_stdin, options }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    let terminal = Terminal::open();
    // Lazy, so that an engine that cannot start still gives a turn with a start and an end.
    let runner = Runner::new()?;
    let builder = session(&runner, options.spec(terminal.is_some())?).lazy(true);
    let images = options.images()?;
    let start = async { anyhow::Ok((input::prompt(prompt, no_stdin).await?, builder.open().await?)) };
    let ((text, notice), session) = tokio::select! {
        started = start => started?,
        status = signals.quit() => return Ok(status),
    };

    let turn = session.turn(images.into_iter().fold(session.typed_prompt(&text), Prompt::image));
    let notice = notice.map(|notice| session.notify(notice));
    signals.attach(session.handle());
    if signals.status().is_some() {
        turn.cancel();
    }
    let mut follower = Follower::live(&session, options.json, terminal.as_ref());
    let mut followed = follower.follow(turn).await;
    if let Some(notice) = notice {
        followed = followed.and(follower.follow(notice).await);
    }
    let status = signals.status().unwrap_or(follower.status(options.permissions.denied_ok));
    if !options.json {
        point_to_worktree(&runner, session.id());
    }
    session.close().await;
    followed?;
    Ok(status)
}
