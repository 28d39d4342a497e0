//! Finding a CLI, also from a desktop app whose PATH is bare.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::base::secrets;
use crate::engine::manifest::Manifest;
use crate::{Environment, Error, ErrorKind};

const HOME_FOLDERS: [&str; 10] = [
    ".local/bin",
    ".claude/local",
    ".npm-global/bin",
    ".bun/bin",
    ".volta/bin",
    ".local/share/pnpm",
    ".local/share/mise/shims",
    ".asdf/shims",
    ".cargo/bin",
    "Library/pnpm",
];
/// Folders with one subfolder for each version of Node, and the way from there to its executables.
const NODE_VERSION_FOLDERS: [(&str, &str); 2] =
    [(".nvm/versions/node", "bin"), (".local/share/fnm/node-versions", "installation/bin")];
const SYSTEM_FOLDERS: [&str; 4] = ["/opt/homebrew/bin", "/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/bin"];

/// How to start an engine's CLI.
#[derive(Debug, Clone)]
pub(crate) struct Executable {
    pub manifest: Manifest,
    /// The program and its first arguments: the user's setting, or else the manifest's command.
    pub argv: Vec<OsString>,
    /// What the CLI inherits.
    pub environment: Environment,
    /// Whether to look in the machine's usual install folders too. An isolated runner does not.
    pub search_system: bool,
}

impl Executable {
    /// A command with the environment and the manifest's arguments set, or `not_installed` with what was tried.
    pub(crate) async fn command(&self, cwd: &Path) -> Result<Command, Error> {
        let (executable, cwd) = (self.clone(), cwd.to_owned());
        let mut command = off_runtime(move || executable.bare_command(&cwd)).await?;
        command.args(&self.manifest.args);
        Ok(command)
    }

    /// [`locate`](Self::locate), for the runtime's threads.
    pub(crate) async fn path(&self) -> Result<PathBuf, Error> {
        let executable = self.clone();
        off_runtime(move || executable.locate()).await
    }

    /// [`command`](Self::command) without the manifest's arguments. It blocks.
    pub(crate) fn bare_command(&self, cwd: &Path) -> Result<Command, Error> {
        let program = self.locate()?;
        let mut command = Command::new(&program);
        command.args(&self.argv[1..]).current_dir(cwd).env_clear();
        command.envs(&self.manifest.default_env).envs(self.environment.iter()).env("PWD", cwd);
        if let Some(path) = self.path_with_interpreter(&program)? {
            command.env("PATH", path);
        }
        Ok(command)
    }

    /// The secrets in its environment and its arguments.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let arguments = [secrets::in_arguments(&self.argv), secrets::in_arguments(&self.manifest.args)];
        [secrets::in_variables(self.environment.iter()), arguments.concat()].concat()
    }

    /// The program's absolute path.
    pub(crate) fn locate(&self) -> Result<PathBuf, Error> {
        let name = self.argv.first().ok_or_else(|| self.not_installed("its command is empty"))?;
        if name.as_encoded_bytes().contains(&b'/') {
            let path = self.environment.expand_home(Path::new(name));
            let problem = if path.exists() { "is not an executable file" } else { "does not exist" };
            return which::which(&path).map_err(|_| self.not_installed(&format!("{} {problem}", path.display())));
        }
        find(name, self.path_folders()).or_else(|| find(name, self.usual_folders())).ok_or_else(|| {
            let tried: Vec<_> = self.usual_folders().iter().map(|folder| self.shorten(folder)).collect();
            self.not_installed(&format!("`{}` is not on PATH or in {}", name.display(), tried.join(", ")))
        })
    }

    /// A shim that starts with `#!/usr/bin/env node` needs `node` on the child's PATH. Gives a longer PATH if so.
    fn path_with_interpreter(&self, program: &Path) -> Result<Option<OsString>, Error> {
        let Some(interpreter) = env_interpreter(program) else { return Ok(None) };
        if find(interpreter.as_ref(), self.path_folders()).is_some() {
            return Ok(None);
        }
        let beside = program.parent().map(Path::to_owned);
        let found = find(interpreter.as_ref(), beside.into_iter().chain(self.usual_folders())).ok_or_else(|| {
            let program = program.display();
            let title = self.manifest.title();
            let message = format!(
                "{title} cannot start: {program} needs `{interpreter}`, which is not on PATH or in the usual install \
                 folders. Install {interpreter}, or add its folder to PATH."
            );
            Error::new(ErrorKind::NotInstalled, message)
        })?;
        let folders = self.path_folders().into_iter().chain(found.parent().map(Path::to_owned));
        Ok(std::env::join_paths(folders).or_log("add an interpreter to PATH"))
    }

    /// Relative entries are left out, so that a repository cannot supply the engine.
    fn path_folders(&self) -> Vec<PathBuf> {
        let path = self.environment.get_os("PATH").unwrap_or_default();
        std::env::split_paths(path).filter(|folder| folder.is_absolute()).collect()
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if let Some(home) = self.environment.home() {
            folders.extend(HOME_FOLDERS.map(|folder| home.join(folder)));
            for (versions, executables) in NODE_VERSION_FOLDERS {
                folders.extend(newest_first(&home.join(versions)).map(|version| version.join(executables)));
            }
        }
        if self.search_system {
            folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        }
        folders
    }

    fn shorten(&self, folder: &Path) -> String {
        match self.environment.home().and_then(|home| folder.strip_prefix(home).ok()) {
            Some(rest) => format!("~/{}", rest.display()),
            None => folder.display().to_string(),
        }
    }

    fn not_installed(&self, problem: &str) -> Error {
        let install = self.manifest.install.as_ref().map(|command| format!(" with `{command}`")).unwrap_or_default();
        let (title, variable) = (self.manifest.title(), command_variable(&self.manifest.name));
        let message = format!("{title} was not found: {problem}. Install it{install}, or set {variable} to its path.");
        Error::new(ErrorKind::NotInstalled, message)
    }
}

/// The variable that replaces an engine's executable.
pub(crate) fn command_variable(engine: &str) -> String {
    format!("KINET_{}_COMMAND", engine.to_uppercase().replace('-', "_"))
}

fn find(name: &OsStr, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    which::which_in_global(name, Some(std::env::join_paths(folders).ok()?)).ok()?.next()
}

fn newest_first(versions: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut folders: Vec<_> = std::fs::read_dir(versions).into_iter().flatten().flatten().collect();
    folders.sort_by_cached_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.trim_start_matches('v').split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>()
    });
    folders.into_iter().rev().map(|entry| entry.path())
}

/// The interpreter that a script asks `env` to find.
fn env_interpreter(program: &Path) -> Option<String> {
    let mut start = [0; 128];
    let length = std::fs::File::open(program).ok()?.read(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start[..length]);
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    words.next().filter(|first| first.ends_with("/env"))?;
    words.find(|word| !word.starts_with('-') && !word.contains('=')).map(str::to_owned)
}
