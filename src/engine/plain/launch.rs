//! Starting the command in its sandbox, with its guidance and its prompt.

use std::path::Path;

use crate::Error;
use crate::blocks::paragraphs;
use crate::engine::confines::Confines;
use crate::engine::executable::Executable;
use crate::engine::kit::{Process, ScratchFiles};
use crate::engine::manifest::Manifest;
use crate::event::Notice;

/// Linux takes 128 KiB in one argument, with its closing NUL.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// The way that one turn's guidance takes.
#[derive(PartialEq)]
pub(super) enum Channel<'a> {
    Flag(&'a str),
    FileFlag(&'a str),
    Prefix,
}

impl<'a> Channel<'a> {
    fn of(manifest: &'a Manifest, guidance: &str) -> Self {
        let injection = &manifest.injection;
        let fits = guidance.len() <= injection.inline_limit.min(MAX_ARGUMENT_BYTES) && !guidance.contains('\0');
        match (&injection.flag, &injection.file_flag) {
            _ if guidance.is_empty() => Self::Prefix,
            (Some(flag), _) if fits => Self::Flag(flag),
            (_, Some(flag)) => Self::FileFlag(flag),
            _ => Self::Prefix,
        }
    }

    /// A warning if the guidance cannot go by the manifest's flag.
    pub(super) fn detour(manifest: &'a Manifest, guidance: &str) -> Option<Notice> {
        let flag = manifest.injection.flag.as_ref()?;
        let message = format!(
            "The guidance ({} bytes) heads the prompt, since after {flag} it would show in `ps` or not fit. In the \
             manifest of {}, set `injection.file_flag` to pass it in a file, or raise `injection.inline_limit`.",
            guidance.len(),
            manifest.name
        );
        let is_detour = !guidance.is_empty() && Self::of(manifest, guidance) == Self::Prefix;
        is_detour.then(|| Notice::warning("guidance_prefixed", message))
    }
}

pub(super) async fn start(
    executable: &Executable,
    cwd: &Path,
    confines: Option<&Confines>,
    guidance: &str,
    prompt: &str,
) -> Result<Process, Error> {
    let mut command = executable.command(cwd).await?;
    let mut scratch = ScratchFiles::default();
    let mut prefix = "";
    match Channel::of(&executable.manifest, guidance) {
        Channel::Flag(flag) => {
            command.args([flag, guidance]);
        }
        Channel::FileFlag(flag) => {
            command.arg(flag).arg(scratch.add(guidance.to_owned()).await?);
        }
        Channel::Prefix => prefix = guidance,
    }
    let mut process = match confines {
        Some(confines) => confines.spawn(command.as_std(), scratch).await?,
        None => Process::spawn(command, scratch)?,
    };
    process.send_bytes(paragraphs([prefix, prompt]).into_bytes());
    process.end_input();
    Ok(process)
}
