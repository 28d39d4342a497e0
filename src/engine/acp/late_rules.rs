//! The rules that come up in a turn. The protocol cannot add to a running turn, so each agent takes them as it can.

use std::mem::take;
use std::path::PathBuf;

use super::launch::Site;
use crate::base::error::Logged;
use crate::base::files::{self, Readers};
use crate::base::off_runtime;
use crate::blocks::{Happened, Piece, Receipt, paragraphs};
use crate::engine::TurnIo;
use crate::event::{ToolKind, ToolStarted};

pub(super) struct LateRules<'a> {
    io: &'a TurnIo,
    site: &'a Site,
    /// What waits for the next words that the model can be given.
    unsent: Vec<(Receipt, String)>,
    on_the_way: Vec<Receipt>,
}

impl<'a> LateRules<'a> {
    pub fn of(io: &'a TurnIo, site: &'a Site) -> Self {
        Self { io, site, unsent: Vec::new(), on_the_way: Vec::new() }
    }

    /// Takes the rules that a call brings up, or that a compaction took. Says whether the call has to wait for them.
    pub async fn gather(&mut self, call: Option<&ToolStarted>) -> bool {
        let holds = if let Some(call) = call { self.io.holds(call).await } else { false };
        let late = self.io.late_pieces().await;
        if !late.pieces().is_empty() {
            let read = call.filter(|call| call.kind == ToolKind::Read).map_or(&[][..], |call| &call.paths);
            let loads_itself = |path: &PathBuf| {
                self.site.loads_on_read.iter().any(|name| path.ends_with(name))
                    && read.iter().any(|read| read.starts_with(path.with_file_name("")))
            };
            let (receipt, text) =
                (late.receipt(), late.text_of(|it: &Piece| !it.path.as_ref().is_some_and(loads_itself)));
            self.io.note(Happened::Queued(receipt)).await;
            if text.is_empty() { self.on_the_way.push(receipt) } else { self.unsent.push((receipt, text)) }
        }
        let is_held = holds || call.is_some_and(|call| call.kind == ToolKind::Edit) && !self.unsent.is_empty();
        if let Some(mailbox) = self.site.mailbox.as_ref().filter(|_| !is_held && !self.unsent.is_empty()) {
            let (path, text) = (mailbox.join(format!("{}.md", uuid::Uuid::new_v4())), self.with(""));
            off_runtime(move || files::replace(&path, text.as_bytes(), Readers::Owner)).await.or_log("pass a rule on");
        }
        is_held
    }

    /// `words` for the model, after the rules that it lacks.
    pub fn with(&mut self, words: &str) -> String {
        let (receipts, texts): (Vec<_>, Vec<_>) = take(&mut self.unsent).into_iter().unzip();
        self.on_the_way.extend(receipts);
        paragraphs([&paragraphs(texts), words])
    }

    /// Notes that the model has read what was on its way.
    pub async fn arrive(&mut self) {
        if !self.on_the_way.is_empty() && self.uncollected().await.is_empty() {
            for receipt in take(&mut self.on_the_way) {
                self.io.note(Happened::Accepted(receipt)).await;
            }
        }
    }

    /// Leaves what the conversation does not hold to the next turn's message.
    pub async fn close(mut self, has_completed: bool) {
        if has_completed {
            self.arrive().await;
        }
        for path in self.uncollected().await {
            tokio::fs::remove_file(path).await.or_log("take back a rule");
        }
        for receipt in self.on_the_way.into_iter().chain(self.unsent.into_iter().map(|(receipt, _)| receipt)).rev() {
            self.io.note(Happened::Rejected(receipt)).await;
        }
    }

    async fn uncollected(&self) -> Vec<PathBuf> {
        let Some(mailbox) = self.site.mailbox.clone() else { return Vec::new() };
        off_runtime(move || mailbox.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect()).await
    }
}
