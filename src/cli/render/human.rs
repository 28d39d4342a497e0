//! A turn for a person to read.

use std::io::{self, IsTerminal};

use kinet::event::{
    EngineReady, NoticeLevel, Outcome, Plan, PlanStatus, Quota, StopReason, ToolCompleted, ToolKind, ToolStarted,
    ToolStatus, TurnEnded,
};
use kinet::{AgentEvent, Event};

use super::Renderer;
use super::changes::{line_counts, reverted, summary};
use super::details;
use super::screen::Screen;
use crate::cli::output::{
    ASK, BAD, DIM, GOOD, PLAIN, WARN, clip, count, paint, print_json, printable, terminal_size, warning,
};

/// A progress update fits in this. A model's whole train of thought does not, and would bury the calls.
const UPDATE_CHARS: usize = 500;
/// From here on it is worth knowing how full the model's window is.
const FULL_PERCENT: u64 = 50;

/// A tool call that is under way.
struct Call {
    id: String,
    title: String,
    is_command: bool,
    /// The last line that it has printed.
    latest: Option<String>,
    /// Whether its diff was shown when the person was asked about it.
    was_reviewed: bool,
}

#[derive(Default)]
pub struct Human {
    screen: Screen,
    is_transcript: bool,
    /// Whether text goes to stdout as it comes. If not, stdout gets only the final answer.
    streams_text: bool,
    names_session: bool,
    engine: String,
    cwd: std::path::PathBuf,
    /// The last line that named the engine, which later turns need not repeat.
    header: String,
    /// Text that was not streamed. It is commentary if the agent goes on, and otherwise the answer.
    unshown_text: Option<String>,
    /// Reasoning that nothing has followed yet. Ahead of a tool call, it is how some models say what they are doing.
    update: String,
    /// The id of the text that was streamed last.
    streaming: Option<String>,
    running: Vec<Call>,
    activity: Option<&'static str>,
    plan: Plan,
    quota: Quota,
}

impl Human {
    /// For a turn that is under way.
    pub fn live(names_session: bool) -> Self {
        Self { screen: Screen::new(false), streams_text: io::stdout().is_terminal(), names_session, ..Self::default() }
    }

    /// For a record of turns: everything goes to stdout, the prompts too.
    pub fn transcript() -> Self {
        Self { screen: Screen::new(true), is_transcript: true, streams_text: true, ..Self::default() }
    }

    /// Ends a transcript, whose last text may be one that is still being written.
    pub fn finish(mut self) -> io::Result<()> {
        self.screen.end_text()
    }

    fn engine_ready(&mut self, ready: &EngineReady, session: &str) -> io::Result<()> {
        let parts = [
            Some(ready.version.iter().fold(self.engine.clone(), |engine, version| format!("{engine} {version}"))),
            ready.model.clone(),
            ready.auth.as_ref().map(|auth| format!("auth: {auth}")),
            self.names_session.then(|| format!("session {session}")),
        ];
        let header = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        if header != self.header {
            self.screen.line(&paint(DIM, &header))?;
            self.header = header;
        }
        Ok(())
    }

    fn show_commentary(&mut self) -> io::Result<()> {
        self.unshown_text.take().map_or(Ok(()), |text| self.screen.line(&paint(DIM, text.trim_end())))
    }

    fn show_update(&mut self) -> io::Result<()> {
        let update = std::mem::take(&mut self.update);
        match (update.trim(), update.trim().char_indices().nth(UPDATE_CHARS)) {
            ("", _) => Ok(()),
            (text, Some((end, _))) => self.screen.line(&paint(DIM, &format!("{}…", &text[..end]))),
            (text, None) => self.screen.line(&paint(DIM, text)),
        }
    }

    /// With a spinner a call's line comes when it ends. Without one it came at the start, and only trouble adds another.
    fn tool_completed(&mut self, end: &ToolCompleted, indent: &str) -> io::Result<()> {
        let Some(index) = self.running.iter().position(|call| call.id == end.id) else { return Ok(()) };
        let call = self.running.remove(index);
        let details = match end.status {
            _ if !self.screen.is_terminal => Vec::new(),
            ToolStatus::Ok | ToolStatus::Failed if call.is_command => {
                details::tail(end.output.as_deref().unwrap_or_default())
            }
            ToolStatus::Ok if !call.was_reviewed => details::diffs(&end.changes, &self.cwd),
            _ => Vec::new(),
        };
        let mark = match end.status {
            ToolStatus::Ok if !self.shows_calls_at_end() && details.is_empty() => return Ok(()),
            ToolStatus::Ok => paint(GOOD, "✓"),
            ToolStatus::Failed => paint(BAD, "✗"),
            _ => paint(WARN, "⊘"),
        };
        let result = tool_result(end, details.is_empty());
        let result = if result.is_empty() { result } else { paint(DIM, &format!(" ({result})")) };
        self.screen.line(&format!("{indent}{mark} {}{result}", printable(&call.title)))?;
        details.iter().try_for_each(|line| self.screen.line(&format!("{indent}{line}")))
    }

    fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.running.iter_mut().find(|call| call.id == id)
    }

    fn shows_calls_at_end(&self) -> bool {
        self.screen.is_animated || self.is_transcript
    }

    /// Shows the steps that are new or have moved on.
    fn plan(&mut self, plan: &Plan, indent: &str) -> io::Result<()> {
        let shown = std::mem::replace(&mut self.plan, plan.clone());
        plan.steps.iter().filter(|step| !shown.steps.contains(step)).try_for_each(|step| {
            let (style, mark) = match step.status {
                PlanStatus::Completed => (DIM, "[x]"),
                PlanStatus::InProgress => (ASK, "[>]"),
                _ => (PLAIN, "[ ]"),
            };
            self.screen.line(&paint(style, &format!("{indent}{mark} {}", step.text)))
        })
    }

    fn turn_ended(&mut self, end: &TurnEnded) -> io::Result<()> {
        self.activity = None;
        let unshown = self.unshown_text.take();
        match (&end.output, &end.text) {
            (Some(output), _) => {
                self.screen.end_line()?;
                print_json(output)?;
            }
            (None, Some(text)) if !self.streams_text && end.outcome == Outcome::Completed => self.screen.text(text)?,
            _ => {
                self.unshown_text = unshown;
                self.show_commentary()?;
            }
        }
        match end.stop_reason {
            Some(StopReason::MaxTokens) => {
                self.screen.line(&paint(WARN, "The answer stops at the model's output limit."))?
            }
            Some(StopReason::Refusal) => self.screen.line(&paint(WARN, "The model declined to answer."))?,
            _ => {}
        }
        for change in end.changes.iter().flatten().filter(|change| change.unkept) {
            self.screen.line(&warning(&format!(
                "{} is too large to keep, so an undo leaves it as it is.",
                change.path.display()
            )))?;
        }
        let denied = if end.denied > 0 { format!(", {} denied", end.denied) } else { String::new() };
        let verdict = match (&end.error, end.outcome) {
            (Some(error), _) => {
                self.screen.line(&format!("{} {}", paint(BAD, "error:"), printable(&error.message)))?;
                if end.usage.is_none() {
                    return Ok(());
                }
                paint(BAD, &format!("Failed{denied}"))
            }
            (None, Outcome::Cancelled) => paint(WARN, &format!("Cancelled{denied}")),
            (None, _) => paint(if end.denied > 0 { WARN } else { GOOD }, &format!("Done{denied}")),
        };
        self.screen.line(&format!(
            "{verdict}{}",
            paint(DIM, &format!(" · {}", totals(end, &self.quota, self.screen.is_terminal)))
        ))
    }
}

impl Renderer for Human {
    fn render(&mut self, event: &Event) -> io::Result<()> {
        let is_main = event.agent.is_none();
        let indent = if is_main { "" } else { "  " };
        if is_main && matches!(event.body, AgentEvent::TextCompleted(_) | AgentEvent::TurnEnded(_)) {
            self.update.clear();
        }
        match &event.body {
            AgentEvent::TurnStarted(start) => {
                if std::mem::replace(&mut self.engine, start.engine.clone()) != start.engine {
                    self.quota = Quota::default();
                }
                (self.activity, self.cwd) = (Some("Starting"), start.cwd.clone());
                if self.is_transcript {
                    let gap = if event.turn > Some(1) { "\n" } else { "" };
                    let quoted = start.prompt.trim_end().replace('\n', "\n> ");
                    self.screen.line(&paint(ASK, &format!("{gap}> {quoted}")))?;
                }
            }
            AgentEvent::EngineReady(ready) => {
                self.activity = Some("Working");
                self.engine_ready(ready, &event.session)?;
            }
            AgentEvent::EngineSwitched(switch) => {
                self.show_commentary()?;
                (self.engine, self.quota) = (switch.to.clone(), Quota::default());
                self.screen.line(&warning(&switch.to_string()))?;
            }
            AgentEvent::Reverted(event) => self.screen.line(&format!("\n{}", reverted(event, &self.cwd, false)))?,
            AgentEvent::ReasoningDelta(_) => self.activity = Some("Thinking"),
            AgentEvent::ReasoningCompleted(whole) => {
                self.activity = Some("Working");
                if is_main {
                    self.update = format!("{}\n{}", self.update, whole.text.trim());
                }
            }
            AgentEvent::TextDelta(delta) if is_main && self.streams_text => {
                self.streaming = Some(delta.id.clone());
                self.screen.text(&delta.text)?;
            }
            AgentEvent::TextCompleted(_) if is_main && self.streams_text => self.screen.end_text()?,
            AgentEvent::TextCompleted(whole) if is_main => {
                self.show_commentary()?;
                self.unshown_text = Some(whole.text.clone());
            }
            AgentEvent::Retracted(void) if is_main && self.streaming.as_ref() == Some(&void.id) => {
                self.screen.end_text()?;
                self.screen.line(&paint(DIM, "(the text above was cut off, and is withdrawn)"))?;
            }
            AgentEvent::Steered(steer) => self.screen.line(&paint(ASK, &format!("> {}", steer.text)))?,
            AgentEvent::ToolStarted(tool) => {
                self.show_commentary()?;
                self.show_update()?;
                let call = tool_call(tool);
                if !self.shows_calls_at_end() {
                    self.screen.line(&format!("{indent}• {}", printable(&call)))?;
                }
                let is_command = tool.kind == ToolKind::Execute;
                self.running.push(Call {
                    id: tool.id.clone(),
                    title: call,
                    is_command,
                    latest: None,
                    was_reviewed: false,
                });
            }
            AgentEvent::ToolOutput(output) if self.screen.is_animated => {
                if let Some(call) = self.call(&output.id) {
                    call.latest = details::last_line(&output.text).or(call.latest.take());
                }
            }
            AgentEvent::ApprovalRequested(request) if !self.is_transcript && !request.settled => {
                if let Some(call) = self.call(&request.tool_id) {
                    call.was_reviewed = request.changes.iter().any(|change| change.diff.is_some());
                }
            }
            AgentEvent::ToolCompleted(end) => self.tool_completed(end, indent)?,
            AgentEvent::PlanUpdated(plan) => self.plan(plan, indent)?,
            AgentEvent::Quota(quota) => {
                if let Some(words) = quota.warning(&std::mem::replace(&mut self.quota, *quota), event.time) {
                    self.screen.line(&warning(&words))?;
                }
            }
            AgentEvent::Compacted(_) => self.screen.line(&paint(DIM, "The conversation was compacted."))?,
            AgentEvent::Notice(notice) if notice.level == NoticeLevel::Warning => {
                self.screen.line(&warning(&notice.message))?
            }
            AgentEvent::Notice(notice) => self.screen.line(&paint(DIM, &notice.message))?,
            AgentEvent::TurnEnded(end) => self.turn_ended(end)?,
            _ => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.screen.flush()?;
        match (self.activity, self.running.last()) {
            (None, _) => {}
            (Some(activity), None) => self.screen.spin(activity),
            (_, Some(Call { title, latest: None, .. })) => self.screen.spin(title),
            (_, Some(Call { title, latest: Some(line), .. })) => {
                self.screen.spin(&format!("{} │ {}", clip(title, terminal_size().0 / 2), line.trim()));
            }
        }
        Ok(())
    }

    fn make_way(&mut self) -> io::Result<()> {
        self.screen.end_line()
    }
}

pub fn tool_call(tool: &ToolStarted) -> String {
    let verb = match tool.kind {
        ToolKind::Read => "Read ",
        ToolKind::Edit => "Edit ",
        ToolKind::Search => "Search ",
        ToolKind::Execute => "Run ",
        ToolKind::Fetch => "Fetch ",
        ToolKind::Agent => "Agent ",
        _ => "",
    };
    format!("{verb}{}", tool.title.replace('\n', " "))
}

/// What is worth saying about how a call ended. Empty if it simply worked.
fn tool_result(end: &ToolCompleted, quotes_output: bool) -> String {
    let last_line = end
        .output
        .as_deref()
        .filter(|_| quotes_output)
        .and_then(|output| output.lines().rfind(|line| !line.trim().is_empty()));
    let said =
        last_line.map_or_else(String::new, |line| format!(": {}", line.trim().chars().take(100).collect::<String>()));
    match (end.status, end.exit_code) {
        (ToolStatus::Ok, _) if end.changes.is_empty() => String::new(),
        (ToolStatus::Ok, _) => line_counts(&end.changes),
        (ToolStatus::Denied, _) => "denied".to_owned(),
        (ToolStatus::Held, _) => "held until the agent has read its rules".to_owned(),
        (ToolStatus::Cancelled, _) => "cancelled".to_owned(),
        (_, Some(code)) => format!("exit {code}{said}"),
        (_, None) => format!("failed{said}"),
    }
}

/// Changes, tokens, cost, the allowance and time, as far as they are known.
fn totals(end: &TurnEnded, quota: &Quota, shows_context: bool) -> String {
    let mut parts = Vec::from_iter(end.changes.as_deref().filter(|changes| !changes.is_empty()).map(summary));
    if let Some(usage) = end.usage.as_ref().filter(|usage| usage.total_tokens() > 0) {
        let output = usage.output_tokens.unwrap_or(0);
        let cached = usage.cache_read_tokens.filter(|cached| *cached > 0);
        let cached = cached.map_or_else(String::new, |cached| format!(" ({} cached)", count(cached)));
        parts.push(format!("{} tokens in{cached}, {} out", count(usage.total_tokens() - output), count(output)));
    }
    parts.extend(end.usage.as_ref().and_then(|usage| usage.cost_usd).map(|cost| format!("${cost:.4}")));
    let levels = end.usage.as_ref().and_then(|usage| usage.context_tokens.zip(usage.context_window));
    let percent = levels.and_then(|(tokens, window)| tokens.saturating_mul(100).checked_div(window));
    parts.extend(
        percent.filter(|percent| shows_context && *percent >= FULL_PERCENT).map(|it| format!("context {it}% full")),
    );
    match quota.used {
        _ if quota.overage => parts.push("extra usage".to_owned()),
        used => parts.extend(used.map(|used| format!("allowance {:.0}% used", 100.0 * used))),
    }
    parts.push(format!("{:.1} s", end.duration_ms as f64 / 1000.0));
    parts.join(" · ")
}
