//! Holding Gemini CLI and OpenCode to the scripted model, with their instruction files and without anything that runs.

use super::stage::{Stage, refusal};
use crate::engine::Trust;
use crate::engine::executable::Executable;
use crate::engine::manifest::Manifest;
use crate::engine::manifest::dialect::{Launch, When};
use crate::testing::Cli;
use crate::{Error, ErrorKind};

/// An administrator's settings, which beat all others.
const MANAGED_SETTINGS: [(Cli, &str); 3] = [
    (Cli::Gemini, "/etc/gemini-cli/settings.json"),
    (Cli::OpenCode, "/etc/opencode/opencode.json"),
    (Cli::OpenCode, "/etc/opencode/opencode.jsonc"),
];

/// The agent, if it is known how to point it at the scripted model.
pub(super) fn cli(manifest: &Manifest) -> Result<Cli, Error> {
    let cli =
        Cli::ALL.into_iter().find(|cli| cli.name() == manifest.name).ok_or_else(|| cannot_verify(&manifest.name))?;
    let managed = MANAGED_SETTINGS.iter().find(|(owner, path)| *owner == cli && std::path::Path::new(path).exists());
    managed.map_or(Ok(cli), |(_, path)| Err(refusal(path.as_ref(), "options for every user")))
}

pub(super) fn stage(executable: &Executable, stage: &Stage<'_>) -> Result<Executable, Error> {
    let mut staged = stage.cli(cli(&executable.manifest)?, executable)?;
    let loads = &executable.manifest.loads;
    if let Some(path) = loads.settings_in(&stage.project, stage.user).first().filter(|_| stage.trust == Trust::Given) {
        return Err(refusal(path, "options that may run a program"));
    }
    let in_home = loads.home.iter().flat_map(|home| home.files.iter().map(|name| home.folder.join(name)));
    stage.copy_with_imports(in_home.map(|path| stage.user.expand_home(&path)).collect())?;
    // Whatever it stores goes with the scratch home.
    staged.manifest.acp.launch.push(Launch { when: When::Ephemeral, ..Launch::default() });
    Ok(staged)
}

pub(super) fn cannot_verify(engine: &str) -> Error {
    let message = format!("{engine} cannot be pointed at the scripted model. Test it with a `Rig` instead.");
    Error::new(ErrorKind::Unsupported, message)
}
