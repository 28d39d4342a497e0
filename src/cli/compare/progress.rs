//! A live line for each attempt. Where lines cannot be redrawn, each step is printed.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kinet::AgentEvent;
use kinet::event::Outcome;

use crate::cli::output::{name_of, printable, show};
use crate::cli::render::tool_call;

pub struct Lanes {
    all: MultiProgress,
    label_width: usize,
}

pub struct Lane(ProgressBar);

impl Lanes {
    pub fn new(labels: &[String]) -> Self {
        Self { all: MultiProgress::new(), label_width: labels.iter().map(String::len).max().unwrap_or(0) }
    }

    pub fn add(&self, label: &str) -> Lane {
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {elapsed:>3.dim} {wide_msg}");
        let bar = style.into_iter().fold(self.all.add(ProgressBar::new_spinner()), ProgressBar::with_style);
        bar.set_prefix(format!("{:1$}", printable(label), self.label_width));
        bar.enable_steady_tick(Duration::from_millis(100));
        let lane = Lane(bar);
        lane.say("Making its worktree");
        lane
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        let _ = self.all.clear();
    }
}

impl Lane {
    pub fn show(&self, event: &AgentEvent) {
        match event {
            AgentEvent::EngineReady(_) => self.say("Working"),
            AgentEvent::ToolStarted(tool) => self.say(&tool_call(tool)),
            _ => {}
        }
    }

    pub fn say(&self, activity: &str) {
        let activity = printable(activity).replace(['\n', '\t'], " ");
        if self.0.is_hidden() {
            show(&format!("{}  {activity}\n", self.0.prefix()));
        }
        self.0.set_message(activity);
    }

    pub fn finish(&self, outcome: Outcome) {
        self.say(&name_of(&outcome));
        self.0.finish();
    }
}
