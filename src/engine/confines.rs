//! The sandbox around a whole program, for one that cannot be made to ask.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::executable::Executable;
use super::kit::{Process, ScratchFiles};
use crate::base::off_runtime;
use crate::process::{Confinement, Permit, Placeholders, Sandbox, ScratchFolder};
use crate::workspace::{Bounds, existing_folder, holds_credentials};
use crate::{Error, ErrorKind};

/// Where programs keep their files, from the home folder, each before the program's name.
const USUAL_PLACES: [&str; 5] = [".", ".cache/", ".config/", ".local/share/", ".local/state/"];

/// A sandbox, what it lets the program reach, and the program's `TMPDIR`.
pub(super) struct Confines {
    sandbox: Sandbox,
    confinement: Confinement,
    temporary: ScratchFolder,
    /// Stand in for those of its own folders that it has yet to make.
    _own_folders: Placeholders,
}

impl Confines {
    /// The session's bounds, and what the manifest says that the program needs besides. It blocks.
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
        Ok(Self { sandbox, confinement, temporary, _own_folders: Placeholders::default() })
    }

    /// The same for an agent, which needs its model, its login, a place for its conversations, and kinet's `files`.
    pub(super) fn for_agent(executable: &Executable, bounds: &Bounds, files: &Path) -> Result<Self, Error> {
        let mut confines = Self::new(executable, bounds)?;
        let own = usual_folders(executable);
        let mut missing: Vec<_> = own.iter().flat_map(|it| it.ancestors()).filter(|it| !it.exists()).collect();
        missing.sort();
        missing.dedup();
        confines._own_folders = Placeholders::hold(&Vec::from_iter(missing.into_iter().map(Path::to_owned)));
        for folder in own.iter().filter_map(|folder| folder.canonicalize().ok()).chain([files.to_owned()]) {
            confines.confinement.paths.retain(|path, _| !path.starts_with(&folder));
            confines.confinement.paths.insert(folder, Permit::Write);
        }
        confines.confinement.network = true;
        Ok(confines)
    }

    /// Starts `inner` in the sandbox.
    pub(super) async fn spawn(&self, inner: &std::process::Command, scratch: ScratchFiles) -> Result<Process, Error> {
        let (sandbox, confinement) = (self.sandbox.clone(), self.confinement.clone());
        let (argv, placeholders) = off_runtime(move || sandbox.confine(&confinement)).await.map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("cannot set up the sandbox: {cause}")).caused_by(cause)
        })?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).arg(inner.get_program()).args(inner.get_args()).env_clear();
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("TMPDIR", self.temporary.path()).current_dir(inner.get_current_dir().unwrap_or("/".as_ref()));
        let guarded: Vec<_> = self.confinement.guarded().cloned().collect();
        let mut process = Process::spawn_guarding(command, scratch, &guarded)?;
        process.tree.keep_until_dead(placeholders);
        process.program = inner.get_program().into();
        Ok(process)
    }
}

/// The folders that the agent would keep its files in, unless the manifest names them.
fn usual_folders(executable: &Executable) -> Vec<PathBuf> {
    let Executable { manifest, environment, .. } = executable;
    let Some((name, home)) = own_name(executable).zip(environment.home()).filter(|_| manifest.needs.folders.is_empty())
    else {
        return Vec::new();
    };
    let moved = environment.get_os(&format!("{}_HOME", name.to_uppercase())).map(PathBuf::from);
    let folders = USUAL_PLACES.iter().map(|place| home.join(format!("{place}{name}"))).chain(moved);
    folders.filter(|folder| !holds_credentials(home, folder)).collect()
}

/// The name in the agent's folders. A program that is first given a name may only start the agent, as `npx` or `ssh` does,
/// and such a one's folders hold credentials or code that runs later.
fn own_name(Executable { manifest, argv, .. }: &Executable) -> Option<&str> {
    let program = Path::new(argv.first()?).file_stem()?.to_str()?;
    let given = argv[1..].iter().filter_map(|word| word.to_str());
    let asks_for_acp = |word: &str| word == "acp" || word.starts_with("--") && word.ends_with("-acp");
    let words = given.chain(manifest.args.iter().map(String::as_str));
    let is_the_agent = words.take_while(|word| !asks_for_acp(word)).all(|word| word.starts_with('-'));
    if is_the_agent { Some(program) } else { Some(&*manifest.name).filter(|name| *name != program) }
}
