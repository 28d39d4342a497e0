//! Starting a command line within a workspace's bounds.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::process::Command;

use super::bounds::Bounds;
use crate::Environment;
use crate::base::off_runtime;
use crate::process::{Running, Sandbox};

/// Nobody is there to close an editor or a pager, or to type a password.
const UNATTENDED: [(&str, &str); 7] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

pub(crate) struct Shell<'a> {
    pub cwd: &'a Path,
    pub bounds: &'a Bounds,
    /// Without the keys.
    pub environment: &'a Environment,
    /// The folder for temporary files.
    pub scratch: &'a Path,
}

impl Shell<'_> {
    /// Without a `sandbox` nothing confines it.
    pub(crate) async fn start(&self, line: &str, sandbox: Option<Sandbox>, limit: Duration) -> io::Result<Running> {
        let Self { cwd, bounds, environment, scratch } = *self;
        let (confinement, search_path) =
            (bounds.confinement.and_write(scratch), environment.get_os("PATH").map(OsString::from));
        let prepare = move || {
            let (mut argv, placeholders) = sandbox.map(|it| it.confine(&confinement)).transpose()?.unwrap_or_default();
            // Models write for bash.
            argv.push(which::which_in("bash", search_path, "/").unwrap_or_else(|_| "/bin/sh".into()).into());
            io::Result::Ok((argv, placeholders))
        };
        let (shell, placeholders) = off_runtime(prepare).await?;
        let mut command = Command::new(&shell[0]);
        command.args(&shell[1..]).args(["-c", "--", line]).current_dir(cwd);
        command.env_clear().envs(environment.iter()).envs(UNATTENDED).env("PWD", cwd).env("TMPDIR", scratch);
        let guarded: Vec<_> = bounds.confinement.guarded().cloned().collect();
        Running::start(command, limit, scratch, &guarded, placeholders)
    }
}
