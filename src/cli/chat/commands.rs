//! The chat's own commands, and telling them from skills and from prompts.

use kinet::Definition;

use crate::cli::input::command_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    New,
    Resume,
    Compact,
    Engine,
    Model,
    Effort,
    Access,
    Context,
    Diff,
    Undo,
    Redo,
    Edit,
    Help,
    Quit,
}

/// Each with its name, its argument and what it does.
pub const COMMANDS: [(Command, &str, &str, &str); 14] = [
    (Command::New, "new", "", "start a new session with the same settings"),
    (Command::Resume, "resume", "[ID]", "pick a stored session to go on with"),
    (Command::Compact, "compact", "[FOCUS]", "replace the conversation with a summary"),
    (Command::Engine, "engine", "[NAME]", "list the engines, or switch to one"),
    (Command::Model, "model", "[NAME]", "list the engine's models, or switch to one"),
    (Command::Effort, "effort", "[LEVEL]", "show or set how hard the model thinks; `default` unsets it"),
    (Command::Access, "access", "[LEVEL]", "show or set what the agent may do unasked"),
    (Command::Context, "context", "", "show what the next turn will be given"),
    (Command::Diff, "diff", "[TURN]", "show what the session has changed, or one turn"),
    (Command::Undo, "undo", "[TURN]", "take back the last turn, or every turn from that one on"),
    (Command::Redo, "redo", "", "take the last undo back"),
    (Command::Edit, "edit", "[TEXT]", "write the prompt in $EDITOR, as Ctrl-G does"),
    (Command::Help, "help", "", "show this"),
    (Command::Quit, "quit", "", "leave, as Ctrl-D does"),
];

pub const KEYS: [(&str, &str); 5] = [
    ("/NAME …", "invoke a skill or command; /context lists them"),
    ("Tab", "complete a /command, a skill or an @path"),
    ("Enter", "during a turn: tell the agent something"),
    ("Ctrl-C", "cancel the turn; a second one quits"),
    ("\\", "at the end of a line: go on in the next"),
];

pub enum Line<'a> {
    Blank,
    Command(Command, &'a str),
    /// Text for the model, which may invoke a skill.
    Prompt,
    /// With the words that say what is wrong.
    Mistyped(String),
}

impl<'a> Line<'a> {
    /// `skills` is asked only about a name that is no command, since it reads files.
    pub fn parse(line: &'a str, skills: impl FnOnce() -> Vec<Definition>) -> Self {
        let (word, argument) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let Some(name) = word.strip_prefix('/') else {
            return if word.is_empty() { Self::Blank } else { Self::Prompt };
        };
        let name = if name == "exit" { "quit" } else { name };
        match COMMANDS.iter().find(|(_, known, ..)| *known == name) {
            Some((_, _, "", _)) if !argument.is_empty() => Self::Mistyped(format!("{word} takes nothing after it.")),
            Some((command, ..)) => Self::Command(*command, argument.trim()),
            None => command_name(line).map_or(Self::Prompt, |name| Self::for_skill(name, &skills())),
        }
    }

    fn for_skill(name: &str, skills: &[Definition]) -> Self {
        if skills.iter().any(|skill| skill.name == name) {
            return Self::Prompt;
        }
        let known: Vec<_> =
            COMMANDS.iter().map(|(_, name, ..)| *name).chain(skills.iter().map(|it| &*it.name)).collect();
        let advice = match similar::get_close_matches(&*name.to_lowercase(), &known, 1, 0.6).first() {
            Some(close) => format!("Did you mean /{close}?"),
            None => "/help lists them.".to_owned(),
        };
        Self::Mistyped(format!("there is no command or skill /{name}. {advice} To send it as text, put a space first."))
    }
}
