//! `kinet chat`

mod editor;
mod interactive;
mod json;

use anyhow::Result;
use kinet::Runner;

use super::options::{SessionOptions, session};
use super::signals::Signals;
use super::status::Status;
use super::terminal::Terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Start the engine with the first prompt, not at once
    #[arg(long)]
    lazy: bool,
    #[command(flatten)]
    options: SessionOptions,
}

pub async fn main(Arguments { lazy, options }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    let runner = Runner::new()?;
    let terminal = Terminal::open();
    let images = options.images()?;
    let spec = options.spec(options.json || terminal.is_some())?;
    let builder = session(&runner, spec).lazy(lazy);
    let session = tokio::select! {
        session = builder.open() => session?,
        status = signals.quit() => return Ok(status),
    };
    signals.attach(session.handle());
    match options.json {
        true => json::serve(session, &options, images, &signals).await,
        false => interactive::talk(&runner, session, &options, images, terminal.as_ref(), &signals).await,
    }
}
