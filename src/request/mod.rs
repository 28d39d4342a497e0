//! What goes into a session: a [`SessionSpec`] to open it, and then [`Op`]s. Every front end is an adapter over these.
//!
//! ```
//! use kinet::request::{Op, SessionSpec};
//!
//! let spec: SessionSpec = serde_json::from_str(r#"{"engine": "codex", "rules": "Prices are in cents."}"#)?;
//! assert_eq!(spec.rules, Some(vec!["Prices are in cents.".to_owned()]));
//! assert_eq!(serde_json::from_str::<Op>(r#"{"type": "prompt", "text": "Go"}"#)?, Op::Prompt("Go".into()));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod caller_tool;
pub(crate) mod command_pattern;
mod mcp_server;
mod op;
mod prompt;
mod spec;
mod spelling;

pub use caller_tool::CallerTool;
pub use mcp_server::McpServer;
pub use op::{Cancel, Check, Checked, Diff, Op, OpResult, Redo, Reply, Steer, ToolReply, Undo};
pub use prompt::Prompt;
pub(crate) use prompt::check_size;
pub use spec::{Approve, Fork, SessionSpec};
pub use spelling::Spelling;
