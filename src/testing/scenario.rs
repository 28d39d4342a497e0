//! What the "model" does, in words that no engine owns.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;
use crate::base::{files, text};

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// A script for the model: one [`Reply`] for each request, in order.
///
/// A reply that calls a tool is followed by the next reply in the same turn; one that calls none ends the turn. Once
/// the replies are used up, each request gets [`Scenario::LAST_WORD`].
///
/// ```
/// use kinet::testing::Scenario;
///
/// let in_code = Scenario::new().text("Looking.").shell("ls").text("Two files.");
/// let in_a_file = Scenario::from_toml(r#"
///     version = 1
///     [[reply]]
///     steps = [{ text = "Looking." }, { call.shell.command = "ls" }]
///     [[reply]]
///     steps = [{ text = "Two files." }]
/// "#)?;
/// assert_eq!(in_code.replies(), in_a_file.replies());
/// # Ok::<(), kinet::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    version: u32,
    #[serde(default, rename = "reply")]
    replies: Vec<Reply>,
    /// Whether the builder's next step joins the last reply.
    #[serde(skip)]
    reply_is_open: bool,
}

/// The model's response to one request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Reply {
    /// What it streams, in order. Several calls in one reply are parallel calls.
    pub steps: Vec<Step>,
    /// The token counts that it reports.
    pub usage: ReplyUsage,
    /// Whether it also answers every later request, as a lasting failure or an endless loop does.
    pub repeat: bool,
}

/// The token counts of one [`Reply`]. The fields are disjoint; each API's encoder adds them up as that API does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct ReplyUsage {
    /// Input that was not read from the cache.
    pub input_tokens: u64,
    /// Input that was read from the cache.
    pub cache_read_tokens: u64,
    /// Output.
    pub output_tokens: u64,
}

impl Default for ReplyUsage {
    fn default() -> Self {
        Self { input_tokens: 100, cache_read_tokens: 20, output_tokens: 10 }
    }
}

/// One thing that the model does within a [`Reply`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// Streams a block of text, a word at a time.
    Text(String),
    /// Streams a block of reasoning.
    Reasoning(String),
    /// Calls a tool.
    Call(Call),
    /// Stays silent for this many milliseconds.
    PauseMs(u64),
    /// Fails: with the HTTP status if nothing was streamed yet, and inside the stream otherwise.
    #[non_exhaustive]
    Error {
        /// The HTTP status.
        status: u16,
        /// The provider's message.
        message: String,
        /// The provider's error type or code. By default, the usual one for the status.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        /// The `Retry-After` header, in seconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_after: Option<u64>,
    },
    /// Drops the connection, leaving the block before it unfinished.
    Disconnect,
    /// Ends the reply as cut by the output token limit.
    MaxTokens,
    /// Ends the reply as a refusal.
    Refusal,
}

/// A tool call. Each engine gets it under its own tool's name and arguments. Paths start at the working directory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Call {
    /// Reads a file.
    #[non_exhaustive]
    Read {
        /// The file.
        path: String,
    },
    /// Creates a file.
    #[non_exhaustive]
    Write {
        /// The file.
        path: String,
        /// Its text.
        content: String,
    },
    /// Replaces whole lines of a file.
    #[non_exhaustive]
    Edit {
        /// The file.
        path: String,
        /// The text to find.
        old: String,
        /// What replaces it.
        new: String,
    },
    /// Runs a shell command.
    #[non_exhaustive]
    Shell {
        /// The command line.
        command: String,
    },
    /// Makes a plan, with every step pending.
    #[non_exhaustive]
    Plan {
        /// The steps.
        steps: Vec<String>,
    },
    /// Starts a sub-agent and waits for it.
    #[non_exhaustive]
    Agent {
        /// Its task.
        prompt: String,
        /// The model's replies to the sub-agent.
        #[serde(rename = "reply")]
        replies: Vec<Reply>,
    },
    /// Calls a tool by the name and with the input that the engine knows it by.
    #[non_exhaustive]
    Named {
        /// The tool.
        name: String,
        /// Its arguments.
        input: Value,
    },
}

impl Step {
    /// A [`Step::Error`] with the usual code for its status.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::Error { status, message: message.into(), code: None, retry_after: None }
    }

    /// Gives an error the provider's own code. Any other step stays as it is.
    #[must_use]
    pub fn with_code(mut self, name: impl Into<String>) -> Self {
        if let Self::Error { code, .. } = &mut self {
            *code = Some(name.into());
        }
        self
    }

    /// Gives an error a `Retry-After` header. Any other step stays as it is.
    #[must_use]
    pub fn with_retry_after(mut self, seconds: u64) -> Self {
        if let Self::Error { retry_after, .. } = &mut self {
            *retry_after = Some(seconds);
        }
        self
    }
}

impl Call {
    /// A [`Call::Read`].
    pub fn read(path: impl Into<String>) -> Self {
        Self::Read { path: path.into() }
    }

    /// A [`Call::Write`].
    pub fn write(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::Write { path: path.into(), content: content.into() }
    }

    /// A [`Call::Edit`].
    pub fn edit(path: impl Into<String>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self::Edit { path: path.into(), old: old.into(), new: new.into() }
    }

    /// A [`Call::Shell`].
    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell { command: command.into() }
    }

    /// A [`Call::Plan`].
    pub fn plan(steps: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Plan { steps: steps.into_iter().map(Into::into).collect() }
    }

    /// A [`Call::Agent`].
    pub fn agent(prompt: impl Into<String>, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::Agent { prompt: prompt.into(), replies: replies.into_iter().collect() }
    }

    /// A [`Call::Named`].
    pub fn named(name: impl Into<String>, input: Value) -> Self {
        Self::Named { name: name.into(), input }
    }

    /// The names and inputs of Claude Code's calls for it. A plan is one `TodoWrite` if `plans_whole`.
    pub(super) fn for_claude(&self, cwd: &Path, plans_whole: bool) -> Vec<(&str, Value)> {
        let absolute = |path| files::without_dots(&cwd.join(path)).display().to_string();
        vec![match self {
            Self::Read { path } => ("Read", json!({"file_path": absolute(path)})),
            Self::Write { path, content } => ("Write", json!({"file_path": absolute(path), "content": content})),
            Self::Edit { path, old, new } => {
                ("Edit", json!({"file_path": absolute(path), "old_string": old, "new_string": new}))
            }
            Self::Shell { command } => ("Bash", json!({"command": command})),
            Self::Plan { steps } if plans_whole => {
                let todos = steps.iter().map(|step| json!({"content": step, "status": "pending", "activeForm": step}));
                ("TodoWrite", json!({"todos": Vec::from_iter(todos)}))
            }
            Self::Plan { steps } => {
                return steps
                    .iter()
                    .map(|step| ("TaskCreate", json!({"subject": step, "description": step})))
                    .collect();
            }
            Self::Agent { prompt, .. } => {
                let description = text::summary(prompt, 40);
                ("Agent", json!({"description": description, "prompt": prompt, "subagent_type": "general-purpose"}))
            }
            Self::Named { name, input } => (name, input.clone()),
        }]
    }
}

impl Reply {
    /// A reply of these steps, with the default usage.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn saying(text: &str) -> Self {
        Self::new([Step::Text(text.to_owned())])
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self { version: VERSION, replies: Vec::new(), reply_is_open: false }
    }
}

impl Scenario {
    /// What the model says once its replies are used up.
    pub const LAST_WORD: &str = "Done.";

    /// An empty scenario.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a scenario file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = files::read_text(path, MAX_FILE_BYTES)
            .map_err(|cause| Error::invalid(format!("the scenario {} {cause}", path.display())).caused_by(cause))?;
        text.parse().map_err(|error| Error::invalid(format!("{}: {error}", path.display())).caused_by(error))
    }

    /// Parses the text of a scenario file.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Self::checked(toml::from_str(text))
    }

    fn checked(read: Result<Self, impl std::error::Error + Send + Sync + 'static>) -> Result<Self, Error> {
        let scenario = read.map_err(|error| Error::invalid(format!("bad scenario: {error}")).caused_by(error))?;
        if scenario.version != VERSION {
            let found = scenario.version;
            return Err(Error::invalid(format!("scenario version {found} is unknown; this kinet reads {VERSION}")));
        }
        Ok(scenario)
    }

    /// The replies, in order.
    pub fn replies(&self) -> &[Reply] {
        &self.replies
    }

    /// Adds a whole reply.
    pub fn reply(mut self, reply: Reply) -> Self {
        self.replies.push(reply);
        self.end_turn()
    }

    /// Adds a step to the current reply. Anything but text, reasoning or a pause ends that reply.
    pub fn step(mut self, step: Step) -> Self {
        let keeps_reply_open = matches!(step, Step::Text(_) | Step::Reasoning(_) | Step::PauseMs(_));
        match self.replies.last_mut().filter(|_| self.reply_is_open) {
            Some(reply) => reply.steps.push(step),
            None => self.replies.push(Reply::new([step])),
        }
        self.reply_is_open = keeps_reply_open;
        self
    }

    /// Ends the current reply, so that the steps after it answer the next turn.
    pub fn end_turn(mut self) -> Self {
        self.reply_is_open = false;
        self
    }

    /// Makes the last reply answer every later request too.
    pub fn repeat(mut self) -> Self {
        if let Some(reply) = self.replies.last_mut() {
            reply.repeat = true;
        }
        self
    }

    /// Adds [`Step::Text`].
    pub fn text(self, text: impl Into<String>) -> Self {
        self.step(Step::Text(text.into()))
    }

    /// Adds [`Step::Reasoning`].
    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.step(Step::Reasoning(text.into()))
    }

    /// Adds [`Step::PauseMs`].
    pub fn pause(self, duration: Duration) -> Self {
        self.step(Step::PauseMs(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)))
    }

    /// Adds [`Step::Error`].
    pub fn error(self, status: u16, message: impl Into<String>) -> Self {
        self.step(Step::error(status, message))
    }

    /// Adds [`Call::Read`].
    pub fn read(self, path: impl Into<String>) -> Self {
        self.step(Step::Call(Call::read(path)))
    }

    /// Adds [`Call::Write`].
    pub fn write(self, path: impl Into<String>, content: impl Into<String>) -> Self {
        self.step(Step::Call(Call::write(path, content)))
    }

    /// Adds [`Call::Edit`].
    pub fn edit(self, path: impl Into<String>, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.step(Step::Call(Call::edit(path, old, new)))
    }

    /// Adds [`Call::Shell`].
    pub fn shell(self, command: impl Into<String>) -> Self {
        self.step(Step::Call(Call::shell(command)))
    }

    /// Adds [`Call::Plan`].
    pub fn plan(self, steps: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.step(Step::Call(Call::plan(steps)))
    }

    /// Adds [`Call::Agent`], whose requests are answered from `scenario`.
    pub fn agent(self, prompt: impl Into<String>, scenario: Scenario) -> Self {
        self.step(Step::Call(Call::agent(prompt, scenario.replies)))
    }

    /// Adds [`Call::Named`].
    pub fn call(self, name: impl Into<String>, input: Value) -> Self {
        self.step(Step::Call(Call::named(name, input)))
    }
}

/// Reads TOML, or the same fields as JSON.
impl std::str::FromStr for Scenario {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim_start().starts_with('{') {
            Self::checked(serde_json::from_str(text))
        } else {
            Self::from_toml(text)
        }
    }
}
