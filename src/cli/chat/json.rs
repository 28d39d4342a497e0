//! `kinet chat --json`: commands on stdin, events on stdout.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use anyhow::Result;
use kinet::event::Notice;
use kinet::tool::Image;
use kinet::{Applied, Op, Prompt, Session, Turn};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::cli::follow::Follower;
use crate::cli::input::MAX_BYTES;
use crate::cli::output::or_log;
use crate::cli::signals::Signals;
use crate::cli::status::Status;

pub async fn serve(session: Session, images: Vec<Image>, signals: &Arc<Signals>, denied_ok: bool) -> Result<Status> {
    let (streams, mut queued) = mpsc::unbounded_channel();
    let mut follower = Follower::live(&session, true, None);
    // A task of its own, so that a cancel gets through while this thread waits for a slow reader.
    let commands = tokio::spawn(obey(Commands { session, streams, images, steers: JoinSet::new() }, signals.clone()));
    while let Some(turn) = queued.recv().await {
        signals.forget_interrupt();
        follower.follow(turn).await?;
    }
    commands.await?;
    Ok(signals.status().unwrap_or(follower.status(denied_ok)))
}

struct Commands {
    session: Session,
    /// The turns and notices, in the order in which their events come.
    streams: mpsc::UnboundedSender<Turn>,
    /// From `--image`, for the first prompt.
    images: Vec<Image>,
    /// Each gives the error of a message that the engine did not take.
    steers: JoinSet<Result<(), kinet::Error>>,
}

async fn obey(mut commands: Commands, signals: Arc<Signals>) {
    let mut lines = read_lines();
    let handle = commands.session.handle();
    let mut has_input = true;
    loop {
        tokio::select! {
            biased;
            _ = signals.quit() => break,
            Some(steered) = commands.steers.join_next() => if let Ok(Err(error)) = steered {
                commands.complain(&error.message);
            },
            line = lines.recv(), if has_input => match line {
                Some(line) => commands.take(line).await.unwrap_or_else(|problem| commands.complain(&problem)),
                None => {
                    has_input = false;
                    handle.stop_answering();
                }
            },
            () = handle.idle(), if !has_input && commands.steers.is_empty() => break,
        }
    }
    drop(commands.streams);
    commands.session.close().await;
}

impl Commands {
    async fn take(&mut self, line: Result<Vec<u8>, String>) -> Result<(), String> {
        let line = line?;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        let op = match serde_json::from_slice(line).map_err(|cause| format!("that is not a command: {cause}"))? {
            Op::Prompt(prompt) => {
                let prompt = prompt.load_images(self.session.cwd()).await.map_err(|error| error.message)?;
                Op::Prompt(self.images.drain(..).fold(prompt, Prompt::image))
            }
            op => op,
        };
        match self.session.apply(op).map_err(|error| error.message)? {
            Applied::Turn(turn) => drop(self.streams.send(turn)),
            Applied::Steering(taken) => drop(self.steers.spawn(taken)),
            Applied::Cancelled(false) => return Err("no turn is running, so there is nothing to cancel".to_owned()),
            _ => {}
        }
        Ok(())
    }

    fn complain(&self, problem: &str) {
        let _ = self.streams.send(self.session.notify(Notice::warning("bad_command", problem)));
    }
}

fn read_lines() -> mpsc::Receiver<Result<Vec<u8>, String>> {
    let (sender, lines) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let line = match stdin.by_ref().take(MAX_BYTES + 1).read_until(b'\n', &mut line) {
                end @ (Ok(0) | Err(_)) => return or_log(end, "read a command"),
                Ok(length) if length as u64 <= MAX_BYTES || line.ends_with(b"\n") => Ok(line),
                Ok(_) => {
                    or_log(stdin.skip_until(b'\n'), "skip a long command");
                    Err(format!("a command over {} MiB was skipped", MAX_BYTES >> 20))
                }
            };
            if sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    lines
}
