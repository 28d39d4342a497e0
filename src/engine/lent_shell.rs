//! A `bash` that runs an agent's commands in kinet's sandbox, and the tool with which the agent asks to leave it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::Setup;
use super::host_tools::LEAVE_SANDBOX;
use crate::base::files::{self, Readers};
use crate::base::text;
use crate::event::{Access, ToolKind};
use crate::process::{Confinement, End, Permit, Placeholders, Sandbox};
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use crate::workspace::{Bounds, KEY_VARIABLES, Shell};
use crate::{Environment, Error};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_OUTPUT_CHARS: usize = 40_000;
/// For an environment with none. An empty `PATH` would stand for the working directory.
const USUAL_PATH: &str = "/usr/bin:/bin";

/// Every method blocks.
#[derive(Clone)]
pub(super) struct LentShell {
    /// Where the script is.
    pub path: PathBuf,
    /// `None` under full access. An error says why there is none, and so why commands have to ask.
    pub sandbox: Option<Result<Sandbox, Error>>,
    confinement: Confinement,
    temporary: PathBuf,
    /// Without the keys.
    environment: Environment,
    bash: String,
    /// The script's lines that keep keys, and the script itself, from a command.
    clearing: String,
}

impl LentShell {
    /// Puts it in `folder`, which no command can see. The agent is given the variables that are `withheld`.
    pub(super) fn new(
        folder: &Path,
        temporary: &Path,
        bounds: &Bounds,
        environment: &Environment,
        withheld: Vec<&String>,
    ) -> Result<Self, Error> {
        let search_path = environment.get("PATH").unwrap_or(USUAL_PATH);
        let bash = which::which_in("bash", Some(search_path), "/").unwrap_or_else(|_| "/bin/sh".into());
        let is_confined = bounds.access != Access::Full;
        let keys = bounds.key_variables.iter().chain(withheld).map(String::as_str).chain(KEY_VARIABLES.concat());
        let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let keys: Vec<_> = keys.filter(is_name).filter(|_| is_confined).collect();
        let [search_path, bash, tmp] = [search_path.as_ref(), &*bash, temporary].map(quoted);
        let mut confinement = bounds.confinement.and_write(temporary);
        confinement.paths.insert(folder.to_owned(), Permit::Hide);
        let shell = Self {
            path: folder.join("bin/bash"),
            sandbox: is_confined.then(|| Sandbox::locate(environment, &confinement)),
            clearing: format!("unset BASH_ENV {}\nexport PATH={search_path} SHELL={bash} TMPDIR={tmp}", keys.join(" ")),
            temporary: temporary.to_owned(),
            environment: bounds.without_keys(environment),
            confinement,
            bash,
        };
        files::create_private_dir(&folder.join("bin"))?;
        shell.rest().map(|()| shell)
    }

    /// Tries its sandbox, which is best done while the agent starts. Until then, one that fails lets no command run.
    pub(super) fn prove(mut self) -> Result<Self, Error> {
        self.sandbox = self.sandbox.map(|found| found?.prove());
        if matches!(self.sandbox, Some(Err(_))) { self.rest().map(|()| self) } else { Ok(self) }
    }

    /// Makes it the shell that an agent with this `environment` finds.
    pub(super) fn lend(&self, environment: &mut Environment) {
        let others = environment.get("PATH").unwrap_or(USUAL_PATH);
        environment.set("PATH", format!("{}:{others}", self.path.parent().unwrap_or(&self.path).display()));
        environment.set("SHELL", &self.path);
    }

    /// Lets the next commands do what the session may. The placeholders have to be kept while any runs.
    pub(super) fn arm(&self) -> Result<Placeholders, Error> {
        self.write(&self.confinement)
    }

    /// Leaves a command that nobody asked about with only its temporary folder to write in.
    pub(super) fn rest(&self) -> Result<(), Error> {
        let mut resting = Confinement { links: Vec::new(), ..self.confinement.clone() };
        resting.paths.values_mut().filter(|permit| **permit == Permit::Write).for_each(|permit| *permit = Permit::Read);
        self.write(&resting.and_write(&self.temporary)).map(drop)
    }

    /// The exit status of the command that has just ended, which some agents do not report. It is not known if
    /// several ran at once and ended differently.
    pub(super) fn take_status(&self) -> Option<i32> {
        let path = self.path.with_file_name("status");
        let statuses = fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok())?;
        let first = statuses.lines().next()?;
        first.parse().ok().filter(|_| statuses.lines().all(|status| status == first))
    }

    fn write(&self, confinement: &Confinement) -> Result<Placeholders, Error> {
        let failed = |cause| Error::storage("write", &self.path, &cause);
        let sandbox = self.sandbox.iter().flatten().next();
        let (argv, placeholders) =
            sandbox.map(|it| it.confine(confinement)).transpose().map_err(failed)?.unwrap_or_default();
        let prefix = shell_words::join(argv.iter().map(|word| word.to_string_lossy()));
        let (Self { bash, clearing, .. }, status) = (self, quoted(&self.path.with_file_name("status")));
        // A script that is started by its path is a part of the agent, such as a version manager's wrapper.
        let script = format!(
            "#!/bin/sh\ncase $1 in /*) exec {bash} \"$@\" ;; esac\n{clearing}\n: >{status}\n{prefix} {bash} \"$@\"\n\
             status=$?\necho $status >>{status}\nexit $status\n"
        );
        let draft = self.path.with_extension("new");
        files::replace(&draft, script.as_bytes(), Readers::Owner)?;
        let runnable = fs::set_permissions(&draft, fs::Permissions::from_mode(0o700));
        runnable.and_then(|()| fs::rename(&draft, &self.path)).map_err(failed).map(|()| placeholders)
    }

    /// The tool that runs a command unconfined, once that is approved.
    pub(super) fn way_out(&self, setup: &Setup) -> Option<Arc<dyn Tool>> {
        let (bounds, temporary) = (setup.bounds.clone(), self.temporary.clone());
        let tool = LeaveSandbox { environment: self.environment.clone(), bounds, temporary };
        (setup.access == Access::Workspace && matches!(self.sandbox, Some(Ok(_)))).then(|| Arc::new(tool) as _)
    }
}

fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

struct LeaveSandbox {
    bounds: Arc<Bounds>,
    environment: Environment,
    temporary: PathBuf,
}

#[async_trait]
impl Tool for LeaveSandbox {
    fn spec(&self) -> ToolSpec {
        let description = "Your commands run in a sandbox. Only if that stopped one, ask to run it outside.";
        let schema = json!({ "type": "object", "properties": { "line": { "type": "string" } }, "required": ["line"] });
        ToolSpec::new(LEAVE_SANDBOX, description, schema).kind(ToolKind::Execute).needs_approval()
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolResult, Error> {
        let line = input["line"].as_str().ok_or_else(|| Error::invalid("Give the command as `line`."))?;
        let Self { bounds, environment, temporary } = self;
        let shell = Shell { cwd: &context.cwd, bounds, environment, scratch: temporary };
        let started = shell.start(line, None, TIME_LIMIT).await;
        let mut running = started.map_err(|cause| Error::invalid(format!("The command could not run: {cause}.")))?;
        let mut output = String::new();
        while let Some(piece) = running.next().await {
            output.push_str(&piece);
            output = text::cut_middle(&output, MAX_OUTPUT_CHARS).unwrap_or(output);
        }
        match running.end {
            Some(End::Exited(0)) => Ok(output.into()),
            Some(End::Exited(code)) => Err(Error::invalid(format!("{output}\n[exit status {code}]"))),
            _ => Err(Error::invalid(format!("{output}\n[stopped at the time limit of {} s]", TIME_LIMIT.as_secs()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_taken_once_and_is_unknown_if_commands_that_overlap_end_differently() {
        let (folder, mut bounds) = (tempfile::tempdir().unwrap(), Bounds::default());
        bounds.access = Access::Full;
        let shell = LentShell::new(folder.path(), folder.path(), &bounds, &Environment::default(), Vec::new()).unwrap();
        let run =
            |line: &str| std::process::Command::new("/bin/sh").arg(&shell.path).args(["-c", line]).status().unwrap();
        run("exit 3");
        assert_eq!([shell.take_status(), shell.take_status()], [Some(3), None]);
        for (other, known) in [(3, Some(3)), (0, None)] {
            run(&format!("/bin/sh {} -c 'exit {other}'; exit 3", quoted(&shell.path)));
            assert_eq!(shell.take_status(), known);
        }
    }
}
