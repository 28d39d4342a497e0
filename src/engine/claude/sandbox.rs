//! The session's bounds as Claude Code's settings: its own sandbox for commands, and rules for its file tools.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::settings;
use crate::engine::Setup;
use crate::engine::executable::Executable;
use crate::event::Access;
use crate::process::{Confinement, Permit, Sandbox};
use crate::{Environment, Error, ErrorKind};

/// The folders that the CLI makes for its own use in the working directory and in the main checkout, and leaves there.
const STAGING: [&str; 2] = [".claude", ".claude/.cc-writes"];
/// What else its sandbox guards in the first. It would put files in their place, which `git status` shows and a kill leaves.
const ALSO_GUARDED: [&[&str]; 2] = [
    &[".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc"],
    &[".gitconfig", ".gitmodules", ".idea", ".ripgreprc", ".vscode"],
];

pub(super) type FindSandbox = fn(&Environment, &Confinement) -> Result<Sandbox, Error>;

/// How one launch is held to its bounds.
#[derive(Default)]
pub(super) struct Confines {
    /// For `--settings` and `--managed-settings`. Full access needs neither.
    pub settings: Option<[Value; 2]>,
    /// The settings that the user's command gives, which may hold a key.
    pub in_command: Option<Value>,
    /// Why commands have no sandbox, and so ask.
    pub missing: Option<String>,
    /// Whether the user's settings take some commands out of the sandbox.
    pub has_exclusions: bool,
    /// The names that need a placeholder during any call that writes, and during a command in the sandbox.
    pub staging: Vec<PathBuf>,
    pub guarded: Vec<PathBuf>,
}

/// The parts of the user's settings that widen the sandbox.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Widening {
    sandbox: Option<Box<Self>>,
    filesystem: Option<Box<Self>>,
    permissions: Option<Box<Self>>,
    excluded_commands: Vec<String>,
    #[serde(alias = "allowWrite", alias = "additionalDirectories")]
    folders: Vec<PathBuf>,
    allow: Vec<String>,
}

impl Confines {
    /// It blocks.
    pub fn new(setup: &Setup, executable: &Executable, find: FindSandbox) -> Result<Self, Error> {
        let in_command = settings::in_command(executable, &setup.cwd)?;
        if setup.access == Access::Full {
            return Ok(Self { in_command, ..Self::default() });
        }
        let (confinement, environment) = (&setup.bounds.confinement, &executable.environment);
        let rule = |tool, path: &PathBuf| format!("{tool}(/{})", path.display());
        // Ask rules beat the allow rules of the user and the repository, and hold in bare mode too, which runs no hook.
        let mut ask: Vec<_> = confinement.with(Permit::Hide).map(|path| rule("Read", path)).collect();
        ask.extend(confinement.guarded().chain(confinement.with(Permit::Hide)).map(|path| rule("Edit", path)));
        ask.extend(["Bash", "WebFetch", "Read(//proc)"].map(str::to_owned));
        let is_read_only = setup.access == Access::ReadOnly;
        ask.extend(["Edit", "Write", "NotebookEdit", "mcp__*"].into_iter().filter(|_| is_read_only).map(str::to_owned));

        let users = settings::overlay(settings::of_user(environment), in_command.clone().unwrap_or(json!({})));
        let users = Widening::deserialize(users).unwrap_or_default();
        let missing = find(environment, confinement).and_then(|_| check_needs(setup, environment)).err();
        let sandbox = if missing.is_none() { sandbox(setup, &users, environment) } else { json!({ "enabled": false }) };
        let mut settings = json!({ "permissions": { "ask": ask }, "sandbox": sandbox });
        if is_read_only {
            settings["disableSkillShellExecution"] = true.into();
        }
        // This makes the CLI ignore all that a repository's settings would add to the sandbox.
        let domains = if setup.network { vec!["*"] } else { Vec::new() };
        let lock = json!({ "sandbox": { "network": { "allowManagedDomainsOnly": true, "allowedDomains": domains } } });

        let places = [&setup.cwd].into_iter().chain(&setup.bounds.main_checkout);
        let staging: Vec<_> = places.flat_map(|folder| STAGING.map(|name| folder.join(name))).collect();
        let is_home = environment.home().and_then(|home| home.canonicalize().ok()).as_ref() == Some(&setup.cwd);
        let also = ALSO_GUARDED.concat().into_iter().filter(|_| !is_home && !is_read_only);
        let guarded = confinement.guarded().cloned().chain(also.map(|name| setup.cwd.join(name)));
        Ok(Self {
            in_command,
            settings: Some([settings, lock]),
            has_exclusions: users.sandbox.is_some_and(|sandbox| !sandbox.excluded_commands.is_empty()),
            guarded: guarded.filter(|path| !staging.contains(path)).chain(staging.clone()).collect(),
            missing: missing.map(|error| error.message),
            staging,
        })
    }
}

fn check_needs(setup: &Setup, environment: &Environment) -> Result<(), Error> {
    let is_pattern = |path: &&PathBuf| path.to_string_lossy().contains(['*', '?', '[']);
    let pattern = setup.bounds.confinement.paths.keys().find(is_pattern);
    let problem = pattern.map(|path| format!("it would take {} for a pattern. Rename it.", path.display()));
    problem.as_deref().or(lacks(environment)).map_or(Ok(()), |problem| {
        Err(Error::new(ErrorKind::Unsupported, format!("Claude Code has no sandbox for commands: {problem}")))
    })
}

/// What the CLI's sandbox needs beyond kinet's, if that is missing. It blocks.
pub(super) fn lacks(environment: &Environment) -> Option<&'static str> {
    let is_missing = cfg!(target_os = "linux") && which::which_in("socat", environment.get_os("PATH"), "/").is_err();
    is_missing.then_some("`socat` is not on PATH. Install it, as with `apt install socat`.")
}

fn sandbox(setup: &Setup, users: &Widening, environment: &Environment) -> Value {
    let confinement = &setup.bounds.confinement;
    let mut read_only: Vec<_> = confinement.with(Permit::Read).cloned().collect();
    // The CLI would make a placeholder for a missing name in the workspace.
    let hidden =
        confinement.with(Permit::Hide).filter(|path| confinement.around(path) != Permit::Write || path.exists());
    let hidden: Vec<_> = hidden.collect();
    read_only.extend(hidden.iter().copied().filter(|path| confinement.around(path) == Permit::Write).cloned());
    if setup.access == Access::ReadOnly {
        read_only.extend(users.writable().map(|folder| environment.expand_home(&folder)));
    }
    let opened: Vec<_> = setup.workspace.iter().filter(|root| confinement.around(root) == Permit::Hide).collect();
    let keys = setup.bounds.key_variables.iter().map(|name| json!({ "name": name, "mode": "deny" }));
    json!({
        "enabled": true,
        "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": true,
        "allowUnsandboxedCommands": setup.access == Access::Workspace,
        "filesystem": { "disabled": false, "denyRead": hidden, "denyWrite": read_only, "allowRead": opened },
        "network": { "allowAllUnixSockets": false },
        // The bounds have their own list of stores, in which an added folder is open.
        "credentials": { "preset": "none", "envVars": keys.collect::<Vec<_>>() },
    })
}

impl Widening {
    /// The folders that commands could write. An allow rule for editing counts, up to its first wildcard.
    fn writable(&self) -> impl Iterator<Item = PathBuf> {
        let tables = self.sandbox.iter().flat_map(|sandbox| &sandbox.filesystem).chain(&self.permissions);
        tables.flat_map(|table| {
            let patterns = table.allow.iter().filter_map(|rule| rule.strip_prefix("Edit(")?.split(['*', ')']).next());
            table.folders.iter().cloned().chain(patterns.map(|fixed| Path::new(fixed).components().collect()))
        })
    }
}
