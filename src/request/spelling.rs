//! Naming an option in a message the way that the caller typed it.

use crate::Error;

/// Each option's method, flag and field. Messages are written with the method, as in `` `.max_steps()` ``.
const OPTIONS: [(&str, &str, &str); 28] = [
    ("access", "--access", "access"),
    ("add_dir", "--add-dir", "add_dirs"),
    ("allow_command", "--allow-command", "allow_commands"),
    ("checkpoints", "--no-checkpoints", "checkpoints"),
    ("cwd", "--cwd", "cwd"),
    ("discovery", "--no-discovery", "discovery"),
    ("effort", "--effort", "effort"),
    ("engine", "--engine", "engine"),
    ("engine_arg", "--engine-arg", "engine_args"),
    ("ephemeral", "--ephemeral", "ephemeral"),
    ("fallback", "--fallback", "fallback"),
    ("fork", "--fork", "fork"),
    ("id", "`id`", "id"),
    ("idle_timeout", "--idle-timeout", "idle_timeout"),
    ("image", "--image", "images"),
    ("learn", "--learn", "learn"),
    ("max_cost", "--max-cost", "max_cost"),
    ("max_steps", "--max-steps", "max_steps"),
    ("max_tokens", "--max-tokens", "max_tokens"),
    ("mcp_server", "--mcp-config", "mcp_servers"),
    ("model", "--model", "model"),
    ("network", "--network", "network"),
    ("resume", "--session", "session"),
    ("resume_latest", "--continue", "continue"),
    ("schema", "--schema", "schema"),
    ("timeout", "--timeout", "timeout"),
    ("trust", "--trust", "trust"),
    ("worktree", "--worktree", "worktree"),
];

/// How errors and notices name an option.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// As the builder's method, `.max_steps()`.
    #[default]
    Method,
    /// As the command's flag, `--max-steps`.
    Flag,
    /// As the field of the JSON, `max_steps`.
    Field,
}

impl Spelling {
    /// A message of the library's, with its options spelt this way.
    pub fn text(self, message: &str) -> String {
        OPTIONS.iter().fold(message.to_owned(), |message, (method, flag, field)| match self {
            Self::Method => message,
            Self::Flag => message.replace(&format!("`.{method}()`"), flag),
            Self::Field => message.replace(&format!("`.{method}()`"), &format!("`{field}`")),
        })
    }

    /// The same for an error.
    pub fn error(self, mut error: Error) -> Error {
        error.message = self.text(&error.message);
        error
    }
}
