//! Starting a command under a [`Confinement`]: with bubblewrap on Linux, and with Seatbelt on macOS.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod confinement;
mod placeholders;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

#[cfg(target_os = "linux")]
use bubblewrap as system;
pub(crate) use confinement::{Confinement, Permit};
pub(crate) use placeholders::{Placeholders, is_placeholder};
#[cfg(not(target_os = "linux"))]
use seatbelt as system;

use crate::base::lock;
use crate::{Environment, Error, ErrorKind};

/// The programs that passed the probe. One that failed is tried again, since the user may have mended it.
static PROVEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The system's program for confining a command. Every method blocks.
#[derive(Debug, Clone)]
pub(crate) struct Sandbox(pub PathBuf);

impl Sandbox {
    /// Finds the program without trying it. One that a confined command could have planted does not count.
    pub(crate) fn locate(environment: &Environment, confinement: &Confinement) -> Result<Self, Error> {
        let found = which::which_in_global(system::PROGRAM, environment.get_os("PATH")).into_iter().flatten();
        let mut real = found.filter(|path| path.is_absolute()).filter_map(|path| {
            let (folder, real) = (path.parent()?.canonicalize().ok()?, path.canonicalize().ok()?);
            let is_writable = |path: &PathBuf| confinement.permit(path) == Permit::Write;
            (!is_writable(&folder) && !is_writable(&real)).then_some(real)
        });
        real.next().map(Self).ok_or_else(|| unavailable(system::MISSING))
    }

    /// Finds the program, and [proves](Self::prove) it.
    pub(crate) fn probe(environment: &Environment, confinement: &Confinement) -> Result<Self, Error> {
        Self::locate(environment, confinement)?.prove()
    }

    /// Runs the real recipe once, since a system may have the program and still refuse it.
    pub(crate) fn prove(self) -> Result<Self, Error> {
        if !lock(&PROVEN).contains(&self.0) {
            let tried = self.confine(&Confinement::default()).and_then(|(argv, _)| {
                let mut command = Command::new(&argv[0]);
                command.args(&argv[1..]).args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null()).output()
            });
            let said = match tried {
                Ok(output) if output.status.success() => None,
                Ok(output) => Some(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
                Err(cause) => Some(cause.to_string()),
            };
            if let Some(said) = said {
                return Err(unavailable(&format!("{} fails ({said}). {}", self.0.display(), system::FIX)));
            }
            lock(&PROVEN).insert(self.0.clone());
        }
        Ok(self)
    }

    /// The words to put before a program and its arguments, and what has to be kept until that has ended.
    pub(crate) fn confine(&self, confinement: &Confinement) -> io::Result<(Vec<OsString>, Placeholders)> {
        let placeholders = Placeholders::hold(confinement.guarded());
        Ok((system::command_line(&self.0, confinement)?, placeholders))
    }
}

fn unavailable(why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("there is no sandbox for commands: {why}"))
}
