//! The command line that starts Claude Code.

use serde_json::{Value, json};
use tokio::process::Command;

use super::{access, schema, send, tunnel};
use crate::Error;
use crate::engine::executable::Executable;
use crate::engine::kit::{HostTool, Process, ScratchFiles};
use crate::engine::{McpServer, Setup, Trust};
use crate::event::Access;

/// Tools that would change the permission mode, move the work out of the workspace, or start turns of their own.
const UNFIT_TOOLS: &str = "EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree,CronCreate,ScheduleWakeup,Monitor";
/// Without these, `git status` and `git diff` rewrite the index, and a folder can pose as a repository with settings.
const READ_ONLY_GIT: [(&str, &str); 2] = [("diff.autoRefreshIndex", "false"), ("safe.bareRepository", "explicit")];

/// What a running process cannot be told anew.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct LaunchOptions {
    /// The text for the system prompt.
    pub guidance: String,
    /// The fingerprint of the files that the CLI loads as it starts.
    pub native: String,
    pub schema: Option<Value>,
}

/// The conversation that a launch goes on from.
pub(super) struct Resume<'a> {
    pub session: &'a str,
    pub fork: bool,
}

struct Launch {
    command: Command,
    scratch: ScratchFiles,
}

/// Starts the CLI for a conversation, without waiting for it.
pub(super) async fn start(
    executable: &Executable,
    setup: &Setup,
    options: &LaunchOptions,
    resume: Option<Resume<'_>>,
) -> Result<Process, Error> {
    let mut launch = Launch { command: executable.command(&setup.cwd).await?, scratch: ScratchFiles::default() };
    launch.conversation(setup, resume);
    launch.access(executable, setup);
    launch.trust(setup);
    launch.mcp_servers(setup).await?;
    let injection = &executable.manifest.injection;
    for flag in injection.flag.iter().chain(&injection.sub_agent_flag).filter(|_| !options.guidance.is_empty()) {
        launch.text(flag, &options.guidance, injection.inline_limit).await?;
    }
    if let Some(schema) = &options.schema {
        launch.command.arg("--json-schema").arg(schema::for_cli(schema).to_string());
    }
    let process = Process::spawn(launch.command, launch.scratch)?;
    process
        .send(&send::initialize(Some(access::screened_tools(setup.access)), tunnel::handshake(&HostTool::all(setup))));
    Ok(process)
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
        if let Some(Resume { session, fork }) = resume {
            command.args(["--resume", session]).args(fork.then_some("--fork-session"));
        }
        if setup.state_dir.is_none() {
            command.arg("--no-session-persistence");
        }
        if let Some(model) = &setup.model {
            command.args(["--model", model]);
        }
        if let Some(steps) = setup.max_steps {
            command.arg("--max-turns").arg(steps.to_string());
        }
        if let Some(usd) = budget(setup) {
            command.arg("--max-budget-usd").arg(usd.to_string());
        }
    }

    fn access(&mut self, executable: &Executable, setup: &Setup) {
        let command = &mut self.command;
        command.args(["--disallowedTools", UNFIT_TOOLS]);
        for folder in setup.workspace.iter().filter(|folder| **folder != setup.cwd) {
            command.arg("--add-dir").arg(folder);
        }
        if setup.access != Access::ReadOnly {
            // Full access answers every request instead of using `bypassPermissions`, which root may not.
            command.args(["--permission-mode", "acceptEdits"]);
            return;
        }
        // Ask rules beat the user's allow rules, and hold in the CLI's bare mode too, which runs no hook.
        let ask = ["Bash", "Edit", "Write", "NotebookEdit", "mcp__*"];
        let settings = json!({ "permissions": { "ask": ask }, "disableSkillShellExecution": true });
        command.args(["--permission-mode", "default", "--settings"]).arg(settings.to_string());
        let inherited = executable.environment.get("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok());
        let inherited = usize::from(inherited.unwrap_or(0));
        for (index, (key, value)) in (inherited..).zip(READ_ONLY_GIT) {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command.env("GIT_CONFIG_COUNT", (inherited + READ_ONLY_GIT.len()).to_string()).env("GIT_OPTIONAL_LOCKS", "0");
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
