//! The command line that starts Claude Code.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::process::Command;

use super::sandbox::{Confines, FindSandbox};
use super::{access, schema, send, settings, tunnel};
use crate::Error;
use crate::base::off_runtime;
use crate::engine::executable::Executable;
use crate::engine::kit::{HostTool, Process, ScratchFiles};
use crate::engine::{McpServer, Setup, Trust};
use crate::event::Access;
use crate::process::Sandbox;

/// Tools that would change the permission mode, move the work out of the workspace, or start turns of their own.
const UNFIT_TOOLS: &str = "EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree,CronCreate,ScheduleWakeup,Monitor";

/// What a running process cannot be told anew.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct LaunchOptions {
    /// The text for the system prompt.
    pub guidance: String,
    /// The fingerprint of the files that the CLI loads as it starts.
    pub native: String,
    /// The rules with patterns that kinet sends in its place.
    pub taken_over: Vec<PathBuf>,
    pub schema: Option<Value>,
}

/// The conversation that a launch goes on from.
#[derive(Clone, Copy)]
pub(super) struct Resume<'a> {
    pub session: &'a str,
    pub fork: bool,
    /// The id of the last message to keep.
    pub until: Option<&'a str>,
}

struct Launch {
    command: Command,
    scratch: ScratchFiles,
}

/// Starts the CLI for a conversation, without waiting for it.
pub(super) async fn start(
    executable: &Executable,
    setup: &Arc<Setup>,
    options: &LaunchOptions,
    resume: Option<Resume<'_>>,
) -> Result<(Process, Confines), Error> {
    let confine = |find: FindSandbox| {
        let (setup, executable) = (setup.clone(), executable.clone());
        off_runtime(move || Confines::new(&setup, &executable, find))
    };
    let hoped = confine(Sandbox::locate).await?;
    let process = spawn(executable, setup, options, &hoped, resume).await?;
    // With user namespaces off, the CLI would claim a sandbox and fail every command. That is tried while it starts.
    let proven = confine(Sandbox::probe).await?;
    if proven.missing == hoped.missing {
        return Ok((process, hoped));
    }
    drop(process);
    Ok((spawn(executable, setup, options, &proven, resume).await?, proven))
}

async fn spawn(
    executable: &Executable,
    setup: &Setup,
    options: &LaunchOptions,
    confines: &Confines,
    resume: Option<Resume<'_>>,
) -> Result<Process, Error> {
    let mut launch = Launch { command: executable.command(&setup.cwd).await?, scratch: ScratchFiles::default() };
    launch.conversation(setup, resume);
    launch.access(setup);
    launch.settings(excludes(setup, &options.taken_over), confines).await?;
    launch.trust(setup);
    launch.mcp_servers(setup).await?;
    let injection = &executable.manifest.injection;
    for flag in injection.flag.iter().chain(&injection.sub_agent_flag).filter(|_| !options.guidance.is_empty()) {
        launch.text(flag, &options.guidance, injection.inline_limit).await?;
    }
    if let Some(schema) = &options.schema {
        launch.command.arg("--json-schema").arg(schema::for_cli(schema).to_string());
    }
    // Last, so that one which lacks its value cannot swallow one of kinet's.
    launch.command.args(&setup.engine_args);
    let process = Process::spawn_guarding(launch.command, launch.scratch, &confines.guarded)?;
    process
        .send(&send::initialize(Some(access::screened_tools(setup.access)), tunnel::handshake(&HostTool::all(setup))));
    Ok(process)
}

/// The patterns of the files that the CLI must not load, since kinet sends them when they come up.
fn excludes(setup: &Setup, taken_over: &[PathBuf]) -> Vec<String> {
    // The CLI turns a backslash into a slash.
    let escape = |c: char| if "*?[]{}()!+@|".contains(c) { "?".to_owned() } else { c.to_string() };
    let literal = |path: &Path| path.to_string_lossy().chars().map(escape).collect::<String>();
    let names =
        ["{CLAUDE.md,CLAUDE.local.md,AGENTS.md}", ".claude/rules/**"].into_iter().filter(|_| setup.gets_folders_rules);
    let below = names.map(|name| format!("{}/!(.claude)/**/{name}", literal(&setup.cwd).trim_end_matches('/')));
    below.chain(taken_over.iter().map(|path| literal(path))).collect()
}

/// The CLI's own limit on cost, which also holds where it reports cost only at the end of a turn. It spans a process,
/// so each turn needs a new one, which an ephemeral session could not resume.
pub(super) fn budget(setup: &Setup) -> Option<f64> {
    setup.max_cost.filter(|_| setup.state_dir.is_some())
}

/// Starts the CLI only to hear its greeting: no project, no hook, no MCP server and no stored session.
pub(super) async fn start_idle(executable: &Executable) -> Result<Process, Error> {
    let mut command = executable.command("/".as_ref()).await?;
    command.args(["--setting-sources", "user", "--strict-mcp-config", "--no-session-persistence"]);
    command.arg("--settings").arg(json!({ "disableAllHooks": true }).to_string());
    let process = Process::spawn(command, ScratchFiles::default())?;
    process.send(&send::initialize(None, None));
    Ok(process)
}

impl Launch {
    fn conversation(&mut self, setup: &Setup, resume: Option<Resume<'_>>) {
        let command = &mut self.command;
        if let Some(Resume { session, fork, until }) = resume {
            command.args(["--resume", session]).args(fork.then_some("--fork-session"));
            command.args(until.into_iter().flat_map(|message| ["--resume-session-at", message]));
        }
        if setup.state_dir.is_none() {
            command.arg("--no-session-persistence");
        }
        if let Some(model) = &setup.model {
            command.args(["--model", model]);
        }
        if let Some(level) = &setup.effort {
            // The variable would beat the flag.
            command.args(["--effort", level]).env_remove("CLAUDE_CODE_EFFORT_LEVEL");
        }
        if let Some(steps) = setup.max_steps {
            command.arg("--max-turns").arg(steps.to_string());
        }
        if let Some(usd) = budget(setup) {
            command.arg("--max-budget-usd").arg(usd.to_string());
        }
    }

    fn access(&mut self, setup: &Setup) {
        let command = &mut self.command;
        command.args(["--disallowedTools", UNFIT_TOOLS]);
        for folder in setup.workspace.iter().filter(|folder| **folder != setup.cwd) {
            command.arg("--add-dir").arg(folder);
        }
        // Full access answers every request instead of using `bypassPermissions`, which root may not.
        let mode = if setup.access == Access::ReadOnly { "default" } else { "acceptEdits" };
        command.args(["--permission-mode", mode]);
    }

    async fn settings(&mut self, excludes: Vec<String>, confines: &Confines) -> Result<(), Error> {
        let mut own = json!({ "claudeMdExcludes": excludes });
        if let Some([access, lock]) = &confines.settings {
            own = settings::overlay(own, access.clone());
            self.command.arg("--managed-settings").arg(lock.to_string());
        }
        if let Some(users) = &confines.in_command {
            return self.file("--settings", &settings::overlay(users.clone(), own).to_string()).await;
        }
        self.command.arg("--settings").arg(own.to_string());
        Ok(())
    }

    /// Leaving out the project's settings leaves out its instruction files too. The other switch keeps the settings,
    /// but also drops the user's own files.
    fn trust(&mut self, setup: &Setup) {
        match (setup.trust, setup.project_files) {
            (Trust::Given | Trust::NotNeeded, true) => &mut self.command,
            (Trust::Given, false) => self.command.env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
            _ => self.command.args(["--setting-sources", "user"]),
        };
    }

    /// They go in a file, since their variables and headers may hold keys.
    async fn mcp_servers(&mut self, setup: &Setup) -> Result<(), Error> {
        if setup.mcp_servers.is_empty() {
            return Ok(());
        }
        let mut servers = setup.mcp_servers.clone();
        for McpServer { transport, .. } in servers.values_mut().filter(|server| server.url.is_some()) {
            transport.get_or_insert_with(|| "http".to_owned());
        }
        self.file("--mcp-config", &json!({ "mcpServers": servers }).to_string()).await
    }

    async fn text(&mut self, flag: &str, text: &str, inline_limit: usize) -> Result<(), Error> {
        if text.len() > inline_limit || text.contains('\0') {
            return self.file(&format!("{flag}-file"), text).await;
        }
        self.command.args([flag, text]);
        Ok(())
    }

    async fn file(&mut self, flag: &str, text: &str) -> Result<(), Error> {
        self.command.arg(flag).arg(self.scratch.add(text.to_owned()).await?);
        Ok(())
    }
}
