//! kinet's hook in Codex, the one way to make Codex wait before a call. It is a shell script, and talks through pipes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;

use super::wire::{HOOK_MARK, HookListing};
use crate::Error;
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::engine::TurnIo;

const SCRIPT: &str = include_str!("hook.sh");
/// Codex goes on without a hook that times out, so a reader who has paused must not cause that.
const TIMEOUT_SECONDS: u32 = 7 * 24 * 3600;
/// How long a hook that Codex has started may take to ring.
const RING_TIME: Duration = Duration::from_secs(10);

/// kinet's end of the hook, for one launch.
pub(super) struct Hook {
    pub folder: PathBuf,
    bell: BufReader<pipe::Receiver>,
}

/// A run of the hook, which waits for its answer.
pub(super) struct Run {
    pub input: Input,
    answer: pipe::Sender,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Input {
    pub hook_event_name: String,
    /// A sub-agent's thread.
    pub agent_id: Option<String>,
    pub tool_use_id: String,
    pub tool_name: String,
    pub tool_input: serde_json::Value,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    hook_event_name: &'a str,
    permission_decision: Option<&'static str>,
    permission_decision_reason: Option<&'static str>,
    additional_context: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Trusted {
    trusted_hash: String,
}

impl Hook {
    /// Gives the folder too, which has to last as long as Codex does.
    pub async fn new() -> Result<(Self, TempDir), Error> {
        let make = || {
            let folder = TempDir::with_prefix_in("kinet-", std::env::temp_dir().canonicalize()?)?;
            let path = folder.path().join("bell");
            nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
            // Open for writing too, so that it does not end when a hook closes it.
            io::Result::Ok((File::options().read(true).write(true).open(path)?, folder))
        };
        let made = off_runtime(make).await.and_then(|(bell, folder)| Ok((pipe::Receiver::from_file(bell)?, folder)));
        let (bell, folder) = made.map_err(|cause| Error::storage("make a pipe in", &std::env::temp_dir(), &cause))?;
        Ok((Self { folder: folder.path().to_owned(), bell: BufReader::new(bell) }, folder))
    }

    /// The options that add it to the user's own hooks. The script is in them, where no command can change it.
    pub fn flags(&self) -> Vec<String> {
        let script = SCRIPT.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("; ");
        let command = toml::Value::from(shell_words::join(["/bin/sh", "-c", &script, &self.folder.to_string_lossy()]));
        let handler = format!(
            r#"{{type="command",command={command},statusMessage="{HOOK_MARK}",timeout={TIMEOUT_SECONDS},additionalContextLimit=0}}"#
        );
        ["PreToolUse", "SubagentStart"]
            .map(|event| ["-c".to_owned(), format!("hooks.{event}=[{{hooks=[{handler}]}}]")])
            .concat()
    }

    /// The entries that let it run in one thread. There are none if the user's settings turn hooks off.
    pub fn trust(&self, listing: HookListing) -> BTreeMap<String, Trusted> {
        let folder = self.folder.to_string_lossy();
        let own = listing.data.into_iter().flat_map(|entry| entry.hooks).filter(|hook| hook.command.contains(&*folder));
        own.map(|hook| (hook.key, Trusted { trusted_hash: hook.current_hash })).collect()
    }

    /// The next run. Call it when Codex says that it has started one.
    pub async fn next_run(&mut self) -> Option<Run> {
        let mut line = String::new();
        tokio::time::timeout(RING_TIME, self.bell.read_line(&mut line)).await.or_log("hear from kinet's hook")?.ok()?;
        let pipe = self.folder.join(line.trim().parse::<u32>().ok()?.to_string());
        let answer = pipe::OpenOptions::new().open_sender(&pipe).or_log("answer kinet's hook")?;
        let input = off_runtime(move || {
            let call = pipe.with_extension("call");
            let bytes =
                fs::read(&call).and_then(|bytes| fs::remove_file(call).and(fs::remove_file(pipe)).map(|()| bytes));
            serde_json::from_slice(&bytes.or_log("read a hook's call")?).ok()
        });
        Some(Run { input: input.await.unwrap_or_default(), answer })
    }
}

impl Run {
    /// Lets Codex go on: without the call if it `holds`, and with `text` for the model.
    pub fn end(self, holds: bool, text: String) {
        let Self { input, mut answer } = self;
        let output = (holds || !text.is_empty()).then(|| Output {
            hook_event_name: &input.hook_event_name,
            permission_decision: holds.then_some("deny"),
            permission_decision_reason: holds.then_some(TurnIo::HELD),
            additional_context: Some(text).filter(|text| !text.is_empty()),
        });
        let line = output.map_or_else(|| "\n".to_owned(), |it| format!("{}\n", json!({ "hookSpecificOutput": it })));
        tokio::spawn(async move { answer.write_all(line.as_bytes()).await.or_log("answer kinet's hook") });
    }
}
