mod direct;
mod grants;
mod table;
mod work;

use anyhow::Result;
use kinet::testing::{Call, Target};
use kinet::{Event, SessionBuilder};
use serde_json::json;

use crate::support::run_turn;

/// Makes a test for each engine, with its real sandbox.
macro_rules! in_sandboxes {
    ($body:ident) => {
        $crate::support::on_targets!($body: real_direct, real_claude, real_codex);
    };
}
use in_sandboxes;

/// Runs one turn, and closes the session.
async fn play(session: SessionBuilder) -> Result<Vec<Event>> {
    let session = session.open().await?;
    let events = run_turn(&session, "Go").await;
    session.close().await;
    Ok(events)
}

/// The call with which a model asks to run `command` outside the sandbox.
fn leaving(target: &Target, command: &str) -> Call {
    match target.engine() {
        "claude" => Call::named("Bash", json!({ "command": command, "dangerouslyDisableSandbox": true })),
        "codex" => Call::named(
            "exec_command",
            json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "It has to." }),
        ),
        _ => Call::named("shell", json!({ "command": command, "outside_sandbox": true })),
    }
}
