//! Starting the command in its sandbox, with its guidance and its prompt.

use std::path::Path;

use tokio::process::Command;

use crate::base::off_runtime;
use crate::blocks::paragraphs;
use crate::engine::executable::Executable;
use crate::engine::kit::{Process, ScratchFiles};
use crate::engine::manifest::Manifest;
use crate::event::Notice;
use crate::process::{Confinement, Permit, Placeholders, Sandbox, ScratchFolder};
use crate::workspace::{Bounds, existing_folder};
use crate::{Error, ErrorKind};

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

/// A sandbox, what it lets the command reach, and the command's `TMPDIR`.
pub(super) struct Confines {
    sandbox: Sandbox,
    confinement: Confinement,
    temporary: ScratchFolder,
}

impl Confines {
    /// The session's bounds, and what the manifest says that the command needs besides. It blocks.
    pub(super) fn new(executable: &Executable, bounds: &Bounds) -> Result<Self, Error> {
        let (needs, environment) = (&executable.manifest.needs, &executable.environment);
        let sandbox = Sandbox::probe(environment, &bounds.confinement)?;
        let temporary = ScratchFolder::new(environment)?;
        let mut confinement = bounds.confinement.and_write(temporary.path());
        confinement.network |= needs.network;
        for folder in &needs.folders {
            let folder = existing_folder(&environment.expand_home(folder), "`needs.folders` in its manifest")?;
            confinement.paths.insert(folder, Permit::Write);
        }
        Ok(Self { sandbox, confinement, temporary })
    }

    /// `inner`, to be run in the sandbox.
    async fn wrap(&self, inner: &std::process::Command) -> Result<(Command, Placeholders), Error> {
        let (sandbox, confinement) = (self.sandbox.clone(), self.confinement.clone());
        let (argv, placeholders) = off_runtime(move || sandbox.confine(&confinement)).await.map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("cannot set up the sandbox: {cause}")).caused_by(cause)
        })?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).arg(inner.get_program()).args(inner.get_args()).env_clear();
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("TMPDIR", self.temporary.path()).current_dir(inner.get_current_dir().unwrap_or("/".as_ref()));
        Ok((command, placeholders))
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
        Some(confines) => {
            let (wrapped, placeholders) = confines.wrap(command.as_std()).await?;
            let guarded: Vec<_> = confines.confinement.guarded().cloned().collect();
            let mut process = Process::spawn_guarding(wrapped, scratch, &guarded)?;
            process.tree.keep_until_dead(placeholders);
            process.program = command.as_std().get_program().into();
            process
        }
        None => Process::spawn(command, scratch)?,
    };
    process.send_bytes(paragraphs([prefix, prompt]).into_bytes());
    process.end_input();
    Ok(process)
}
