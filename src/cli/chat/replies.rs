//! `--replies`: an answer to each line of input, for a program that must know what became of it.

use std::sync::mpsc;
use std::thread::JoinHandle;

use kinet::Error;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output::{or_log, print_json};

#[derive(Serialize)]
#[serde(tag = "type", rename = "reply")]
struct Reply {
    /// The number of the line that it answers, from 0.
    op: u64,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Result(Value),
    Error(Error),
}

/// Prints from a thread of its own, so that a reader who is behind holds up no op.
pub struct Replies {
    queue: mpsc::Sender<Reply>,
    printer: JoinHandle<()>,
}

impl Replies {
    pub fn start() -> Self {
        let (queue, replies) = mpsc::channel();
        let printer =
            std::thread::spawn(|| replies.into_iter().for_each(|it| or_log(print_json(&it), "print a reply")));
        Self { queue, printer }
    }

    pub fn send(&self, op: u64, outcome: Result<impl Serialize, Error>) {
        let _ = self
            .queue
            .send(Reply { op, outcome: outcome.map_or_else(Outcome::Error, |it| Outcome::Result(json!(it))) });
    }

    /// Blocks until all are printed.
    pub fn finish(self) {
        drop(self.queue);
        let _ = self.printer.join();
    }
}
