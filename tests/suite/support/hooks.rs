//! Hooks of the user's own, for the real CLIs.

use std::fs;
use std::io::Write;

use anyhow::{Context, Result};
use kinet::engine::kit::rpc::{Call, Message, Peer};
use kinet::engine::kit::{Process, ScratchFiles};
use kinet::testing::{Cli, Rig};
use serde_json::{Value, json};

/// What the hook of [`refuse_prompts_with`] gives as its reason.
pub const REFUSAL_REASON: &str = "That word is not allowed here";

/// Gives a real CLI in the rig's home a `UserPromptSubmit` hook that refuses each message which holds `word`. Call it before a
/// session opens.
pub async fn refuse_prompts_with(rig: &Rig, cli: Cli, word: &str) -> Result<()> {
    let word = shell_words::quote(word);
    add(rig, cli, "UserPromptSubmit", &format!("if grep -qF -- {word}; then echo '{REFUSAL_REASON}' >&2; exit 2; fi"))
        .await
}

/// Gives a real CLI in the rig's home a hook that runs `body` on `event`.
pub async fn add(rig: &Rig, cli: Cli, event: &str, body: &str) -> Result<()> {
    // In a file of its own, since a CLI may quote the hook's command.
    let script = rig.home().join("hook.sh");
    fs::write(&script, body)?;
    let command = shell_words::join(["/bin/sh", &script.to_string_lossy()]);
    let hooks = json!({ "hooks": { event: [{ "hooks": [{ "type": "command", "command": command }] }] } });
    if cli == Cli::Claude {
        fs::create_dir_all(rig.home().join(".claude"))?;
        return Ok(fs::write(rig.home().join(".claude/settings.json"), hooks.to_string())?);
    }

    // Codex runs a hook only once its config trusts the hook's hash.
    fs::write(rig.home().join(".codex/hooks.json"), hooks.to_string())?;
    let mut command = tokio::process::Command::new(super::installed(cli));
    command.arg("app-server").env_clear().envs(rig.environment()).current_dir(rig.project());
    let mut server = Process::spawn(command, ScratchFiles::default())?;
    let mut peer = Peer::default();
    let client = json!({ "clientInfo": { "name": "test", "version": "0" } });
    server.send(&peer.request(Call { method: "initialize", params: client }, None).1);
    server.send(&peer.request(Call { method: "hooks/list", params: json!({ "cwds": [rig.project()] }) }, Some(())).1);
    let listing: Value = loop {
        if let Message::Response(id, reply) = Message::parse(&server.next_line().await?)
            && peer.settle(&id).is_some()
        {
            break reply.map_err(|failure| anyhow::anyhow!(failure.message))?.parse()?;
        }
    };
    server.close().await;
    let hook = listing.pointer("/data/0/hooks/0").with_context(|| format!("no hook is listed: {listing}"))?;
    let mut config = fs::OpenOptions::new().append(true).open(rig.home().join(".codex/config.toml"))?;
    Ok(writeln!(config, "\n[hooks.state.{}]\ntrusted_hash = {}", hook["key"], hook["currentHash"])?)
}
