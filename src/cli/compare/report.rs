//! How the attempts went, and which one won.

use std::io;

use kinet::Error;
use kinet::event::{Change, Outcome, TurnEnded, Usage};
use kinet::request::Checked;
use serde::Serialize;

use crate::cli::output::{BAD, BOLD, DIM, GOOD, PLAIN, name_of, paint, print_table, printable, say};
use crate::cli::render::summary;

const SHOWN_CHECK_LINES: usize = 5;

#[derive(Default, Serialize)]
pub struct Run {
    engine: String,
    /// The engine as it was named, with any model.
    #[serde(skip)]
    label: String,
    pub session: Option<String>,
    pub outcome: Outcome,
    /// `None` if no check ran.
    check_passed: Option<bool>,
    check_output: Option<String>,
    changes: Vec<Change>,
    usage: Option<Usage>,
    duration_ms: u64,
    text: Option<String>,
    pub error: Option<Error>,
}

impl Run {
    /// One that has failed, until it is told otherwise.
    pub fn new(engine: &str, label: &str) -> Self {
        Self { engine: engine.to_owned(), label: label.to_owned(), outcome: Outcome::Failed, ..Self::default() }
    }

    pub fn take(&mut self, TurnEnded { outcome, changes, usage, duration_ms, text, error, .. }: TurnEnded) {
        (self.outcome, self.changes, self.usage) = (outcome, changes.unwrap_or_default(), usage);
        (self.duration_ms, self.text, self.error) = (duration_ms, text, error);
    }

    /// A check that could not run has not passed.
    pub fn take_check(&mut self, checked: Result<Checked, Error>) {
        self.check_passed = Some(checked.as_ref().is_ok_and(|checked| checked.passed));
        self.check_output = Some(checked.map_or_else(|error| error.message, |checked| checked.output));
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == Outcome::Completed && self.check_passed != Some(false)
    }

    fn row(&self) -> [String; 7] {
        let check = match self.check_passed {
            Some(true) => paint(GOOD, "passed"),
            Some(false) => paint(BAD, "failed"),
            None => "-".to_owned(),
        };
        let cost = self.usage.as_ref().and_then(|usage| usage.cost_usd);
        [
            printable(&self.label),
            paint(if self.outcome == Outcome::Completed { PLAIN } else { BAD }, &name_of(&self.outcome)),
            check,
            summary(&self.changes),
            format!("{:.1} s", self.duration_ms as f64 / 1000.0),
            cost.map_or_else(|| "-".to_owned(), |cost| format!("${cost:.4}")),
            self.session.clone().unwrap_or_default(),
        ]
    }

    /// Why it did not succeed.
    fn trouble(&self) -> Option<String> {
        let lines: Vec<_> = self.check_output.iter().flat_map(|output| output.lines()).collect();
        let tail = lines[lines.len().saturating_sub(SHOWN_CHECK_LINES)..].join("\n  ");
        let check =
            (self.check_passed == Some(false) && !tail.is_empty()).then(|| format!("the check said:\n  {tail}"));
        self.error.as_ref().map(|error| error.message.clone()).or(check)
    }
}

pub fn print_report(runs: &[Run]) -> io::Result<()> {
    let heading = ["ENGINE", "OUTCOME", "CHECK", "CHANGES", "TIME", "COST", "SESSION"].map(|title| paint(DIM, title));
    print_table([heading].into_iter().chain(runs.iter().map(Run::row)))?;
    for (run, trouble) in runs.iter().filter_map(|run| Some((run, run.trouble()?))) {
        say(&format!("\n{}: {}", paint(BOLD, &run.label), printable(&trouble)))?;
    }
    let fit = runs.iter().filter(|run| run.has_succeeded() && !run.changes.is_empty());
    let Some(winner @ Run { session: Some(id), .. }) = fit.min_by_key(|run| run.duration_ms) else {
        return say("\nNo attempt both succeeded and changed a file. `kinet sessions show ID` replays one.");
    };
    let merit = if winner.check_passed.is_some() { "pass the check" } else { "make a change" };
    say(&format!("\n{} was the first to {merit}.", paint(BOLD, &winner.label)))?;
    say(&format!("  Read it:   kinet diff --session {id}\n  Apply it:  kinet apply --session {id}"))
}
