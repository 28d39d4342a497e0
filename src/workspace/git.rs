//! Running git so that nothing of a repository's own runs with it. Everything here blocks.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Environment, Error, ErrorKind};

const USUAL_PATH: &str = "/usr/bin:/bin";

#[derive(Debug, Clone)]
pub(super) struct Git {
    program: PathBuf,
    /// The variables that lead to the user's own settings.
    settings: Environment,
}

impl Git {
    /// One that an agent could have put in `workspace` does not count.
    pub(super) fn find(environment: &Environment, workspace: &Path) -> Result<Self, Error> {
        let search_path = environment.get_os("PATH").unwrap_or(USUAL_PATH.as_ref());
        let mut found = which::which_in_global("git", Some(search_path)).into_iter().flatten();
        let program = found.find(|path| path.is_absolute() && !path.starts_with(workspace));
        let program = program.ok_or_else(|| Error::new(ErrorKind::NotInstalled, "git is not on PATH. Install it."))?;
        let mut settings = Environment::default();
        for name in ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"] {
            environment.get_os(name).into_iter().for_each(|value| settings.set(name, value));
        }
        Ok(Self { program, settings })
    }

    /// A command in a bare repository of kinet's, which no one's settings reach.
    pub(super) fn in_own(&self, repository: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1")]);
        command.env("GIT_DIR", repository).current_dir(repository);
        command
    }

    /// A command in a user's repository. It must be one that reads no file's contents, or a filter could run.
    pub(super) fn in_users(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.settings.iter()).env("GIT_OPTIONAL_LOCKS", "0").current_dir(folder);
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command
    }

    /// The user's file of patterns to ignore in every repository.
    pub(super) fn excludes_file(&self, folder: &Path) -> Option<PathBuf> {
        let named = run(self.in_users(folder).args(["config", "--path", "core.excludesFile"])).ok();
        let config = self.settings.get_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let usual = || Some(config.or_else(|| Some(self.settings.home()?.join(".config")))?.join("git/ignore"));
        named.map(|path| folder.join(path_of(path.trim_ascii()))).or_else(usual)
    }
}

/// Gives the command's output.
pub(super) fn run(command: &mut Command) -> Result<Vec<u8>, Error> {
    outcome(command.stdin(Stdio::null()).output())
}

/// The same, with what `write` gives as its input. The command must print little before it has read all of that.
pub(super) fn feed(
    command: &mut Command,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Vec<u8>, Error> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
    let written = child
        .stdin
        .take()
        .map(BufWriter::new)
        .map_or(Ok(()), |mut input| write(&mut input).and_then(|()| input.flush()));
    // Git's own words say more than a broken pipe does.
    outcome(child.wait_with_output()).and_then(|output| written.map(|()| output).map_err(failed))
}

fn outcome(output: io::Result<std::process::Output>) -> Result<Vec<u8>, Error> {
    match output.map_err(failed)? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(failed(String::from_utf8_lossy(output.stderr.trim_ascii()))),
    }
}

pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("git failed: {cause}"))
}

pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}
