//! The rules that come up in a turn. The protocol cannot add to a running turn, so each agent takes them as it can.

use std::mem::take;
use std::path::PathBuf;

use crate::Error;
use crate::blocks::{Happened, Piece, Receipt, paragraphs};
use crate::engine::TurnIo;
use crate::event::{ToolKind, ToolStarted};

#[derive(derive_new::new)]
pub(super) struct LateRules<'a> {
    io: &'a TurnIo,
    /// A file that the agent reads before each request.
    file: Option<&'a PathBuf>,
    /// The names of the files that the agent loads by itself, when it reads anything beside or below one.
    loads_on_read: &'a [String],
    /// What the file holds.
    #[new(default)]
    filed: String,
    /// What waits for the next words that the model can be given.
    #[new(default)]
    unsent: Vec<(Receipt, String)>,
    #[new(default)]
    on_the_way: Vec<Receipt>,
    /// What lasts only for this turn, as it is in the file.
    #[new(default)]
    passing: Vec<Receipt>,
}

impl LateRules<'_> {
    /// Adds to the file, if there is one.
    pub async fn file(&mut self, text: &str) -> Result<(), Error> {
        let Some(file) = self.file else { return Ok(()) };
        self.filed = paragraphs([&self.filed, text]);
        tokio::fs::write(file, &self.filed).await.map_err(|cause| Error::storage("write", file, &cause))
    }

    /// Takes the rules that a call brings up, or that a compaction took. Says whether the call has to wait for them.
    pub async fn gather(&mut self, call: Option<&ToolStarted>) -> bool {
        let holds = if let Some(call) = call { self.io.holds(call).await } else { false };
        let late = self.io.late_pieces().await;
        if !late.pieces().is_empty() {
            let read = call.filter(|call| call.kind == ToolKind::Read).map_or(&[][..], |call| &call.paths);
            let loads_itself = |path: &PathBuf| {
                self.loads_on_read.iter().any(|name| path.ends_with(name))
                    && read.iter().any(|read| read.starts_with(path.with_file_name("")))
            };
            let (receipt, text) =
                (late.receipt(), late.text_of(|it: &Piece| !it.path.as_ref().is_some_and(loads_itself)));
            self.io.note(Happened::Queued(receipt)).await;
            if text.is_empty() || self.file.is_some() && self.file(&text).await.is_ok() {
                self.on_the_way.push(receipt);
                self.passing.extend(self.file.map(|_| receipt));
            } else {
                self.unsent.push((receipt, text));
            }
        }
        holds || call.is_some_and(|call| call.kind == ToolKind::Edit) && !self.unsent.is_empty()
    }

    /// `words` for the model, after the rules that it lacks.
    pub fn with(&mut self, words: &str) -> String {
        let (receipts, texts): (Vec<_>, Vec<_>) = take(&mut self.unsent).into_iter().unzip();
        self.on_the_way.extend(receipts);
        paragraphs([&paragraphs(texts), words])
    }

    /// Notes that the model has read what was on its way.
    pub async fn arrive(&mut self) {
        for receipt in take(&mut self.on_the_way) {
            self.io.note(Happened::Accepted(receipt)).await;
        }
    }

    /// Leaves what the conversation will not hold to the next turn's message.
    pub async fn close(mut self, has_completed: bool) {
        self.passing.extend(self.unsent.iter().map(|(receipt, _)| receipt));
        self.passing.extend(self.on_the_way.iter().filter(|_| !has_completed));
        self.passing.sort();
        for receipt in self.passing.into_iter().rev() {
            self.io.note(Happened::Rejected(receipt)).await;
        }
    }
}
