//! `kinet chat --json`: ops on stdin, events on stdout.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use anyhow::Result;
use kinet::event::Notice;
use kinet::request::{OpResult, Spelling};
use kinet::tool::Image;
use kinet::{Applied, Error, ErrorKind, Op, Prompt, Runner, Session, Turn};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::replies::Replies;
use crate::cli::follow::Follower;
use crate::cli::input::MAX_BYTES;
use crate::cli::options::SessionOptions;
use crate::cli::output::or_log;
use crate::cli::signals::Signals;
use crate::cli::status::Status;

/// A line of input that is not blank, with its number.
type Line = (u64, Result<Vec<u8>, Error>);

pub async fn serve(options: &SessionOptions, lazy: bool, with_replies: bool, signals: Arc<Signals>) -> Result<Status> {
    let replies = with_replies.then(Replies::start);
    // A spec that comes from elsewhere still counts as line 0.
    let mut lines = read_lines(u64::from(!options.reads_spec_from_stdin()));
    let spelling = if with_replies { Spelling::Field } else { Spelling::Flag };
    let opened = tokio::select! {
        opened = open(options, lazy, spelling, &mut lines) => opened,
        status = signals.quit() => return Ok(status),
    };
    if let Some(replies) = &replies {
        let as_sent =
            |error: &anyhow::Error| error.downcast_ref().cloned().unwrap_or_else(|| invalid(format!("{error:#}")));
        replies.send(
            0,
            opened
                .as_ref()
                .map(|(session, _)| json!({ "session": session.id(), "last_seq": session.opened_at() }))
                .map_err(as_sent),
        );
    }
    let (session, images) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            replies.into_iter().for_each(Replies::finish);
            return Err(error);
        }
    };
    signals.attach(session.handle());
    let (streams, mut queued) = mpsc::unbounded_channel();
    let mut follower = Follower::live(&session, true, None);
    let commands = Commands { session, streams, images, replies, results: JoinSet::new() };
    // A task of its own, so that a cancel gets through while this thread waits for a slow reader.
    let commands = tokio::spawn(commands.obey(lines, signals.clone()));
    while let Some(turn) = queued.recv().await {
        signals.forget_interrupt();
        follower.follow(turn).await?;
    }
    commands.await?.into_iter().for_each(Replies::finish);
    Ok(signals.status().unwrap_or(follower.status(options.permissions.denied_ok)))
}

async fn open(
    options: &SessionOptions,
    lazy: bool,
    spelling: Spelling,
    lines: &mut mpsc::Receiver<Line>,
) -> Result<(Session, Vec<Image>)> {
    let spec = match options.reads_spec_from_stdin() {
        true => parse(lines.recv().await.map_or(Ok(Vec::new()), |(_, line)| line), "the first line is not a spec")?,
        false => options.spec_file()?,
    };
    let builder = Runner::new()?.session_from(options.over(spec, true)?).spelling(spelling).lazy(lazy);
    let images = options.images()?;
    Ok((builder.open().await?, images))
}

struct Commands {
    session: Session,
    /// The turns and notices, in the order in which their events come.
    streams: mpsc::UnboundedSender<Turn>,
    /// From `--image`, for the first prompt.
    images: Vec<Image>,
    replies: Option<Replies>,
    /// The ops whose results are yet to come, with their lines' numbers.
    results: JoinSet<(u64, Result<OpResult, Error>)>,
}

impl Commands {
    async fn obey(mut self, mut lines: mpsc::Receiver<Line>, signals: Arc<Signals>) -> Option<Replies> {
        let handle = self.session.handle();
        let mut has_input = true;
        loop {
            tokio::select! {
                biased;
                _ = signals.quit() => break,
                Some(Ok((number, result))) = self.results.join_next() => self.report(number, result),
                line = lines.recv(), if has_input => match line {
                    Some((number, line)) => if let Err(error) = self.take(number, line).await {
                        self.report(number, Err(error));
                    },
                    None => {
                        has_input = false;
                        handle.stop_answering();
                    }
                },
                () = handle.idle(), if !has_input && self.results.is_empty() => break,
            }
        }
        drop(self.streams);
        self.session.close().await;
        self.replies
    }

    async fn take(&mut self, number: u64, line: Result<Vec<u8>, Error>) -> Result<(), Error> {
        let mut op = match parse(line, "that is not a command")? {
            Op::Prompt(prompt) => {
                let prompt = prompt.load_images(self.session.cwd()).await?;
                Op::Prompt(self.images.drain(..).fold(prompt, Prompt::image))
            }
            op => op,
        };
        let request_id = self.replies.as_ref().and_then(|_| op.identify());
        let (events, result) = match self.session.apply(op)? {
            // A reader who expects no replies expects no event twice.
            Applied::Repeated(_) if self.replies.is_none() => {
                let message = "That `request_id` has had its turn, so nothing was started.";
                Applied::Turn(self.session.notify(Notice::info("repeated_request", message))).split()
            }
            Applied::Cancelled(false) if self.replies.is_none() => {
                return Err(invalid("no such turn is running, so there is nothing to cancel".to_owned()));
            }
            applied => applied.split(),
        };
        events.into_iter().for_each(|events| drop(self.streams.send(events)));
        self.results.spawn(async move {
            let mut result = result.await;
            result.iter_mut().for_each(|result| result.request_id.clone_from(&request_id));
            (number, result)
        });
        Ok(())
    }

    fn report(&self, number: u64, result: Result<OpResult, Error>) {
        match (&self.replies, result) {
            (Some(replies), result) => replies.send(number, result),
            (None, Err(error)) => {
                drop(self.streams.send(self.session.notify(Notice::warning("bad_command", error.message))))
            }
            (None, Ok(_)) => {}
        }
    }
}

fn parse<T: DeserializeOwned>(line: Result<Vec<u8>, Error>, problem: &str) -> Result<T, Error> {
    serde_json::from_slice(&line?).map_err(|cause| invalid(format!("{problem}: {cause}")))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

fn read_lines(first_number: u64) -> mpsc::Receiver<Line> {
    let (sender, lines) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        let lines = std::iter::from_fn(|| read_line(&mut stdin)).filter(|line| !line.as_ref().is_ok_and(Vec::is_empty));
        (first_number..).zip(lines).try_for_each(|line| sender.blocking_send(line).ok())
    });
    lines
}

fn read_line(input: &mut impl BufRead) -> Option<Result<Vec<u8>, Error>> {
    let mut line = Vec::new();
    match input.take(MAX_BYTES + 1).read_until(b'\n', &mut line) {
        end @ (Ok(0) | Err(_)) => {
            or_log(end, "read a command");
            None
        }
        Ok(length) if length as u64 <= MAX_BYTES || line.ends_with(b"\n") => {
            Some(Ok(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii().to_vec()))
        }
        Ok(_) => {
            or_log(input.skip_until(b'\n'), "skip a long command");
            Some(Err(Error::new(
                ErrorKind::InputTooLarge,
                format!("a command over {} MiB was skipped", MAX_BYTES >> 20),
            )))
        }
    }
}
