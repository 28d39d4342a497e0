//! The access table, worked out for one workspace. File tools and every engine's sandbox obey this one value.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::paths::resolve;
use super::project::{Project, git_folder};
use super::protected::{Protected, RUNS_LATER, RUNS_LATER_IN_SIGHT};
use super::runs_later;
use crate::Environment;
use crate::base::files::without_dots;
use crate::event::{Access, Notice};
use crate::process::{Confinement, Permit};

/// The reason in the approval of a command that asks to leave its sandbox.
pub(crate) const LEAVES_SANDBOX: &str = "the command would run outside the sandbox, with your files and the network";

/// How programs word what a sandbox refused.
const NETWORK_SIGNS: [&str; 10] = [
    "resolve host",
    "name resolution",
    "eai_again",
    "unreach",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "network-outbound",
    "not permitted",
    "eperm",
];
const WRITE_SIGNS: [&str; 4] = ["read-only file system", "erofs", "resource busy", "cross-device link"];
const READ_SIGNS: [&str; 2] = ["permission denied", "eacces"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Bounds {
    pub access: Access,
    pub confinement: Confinement,
    /// The variables that no command sees.
    pub key_variables: Vec<String>,
    /// In a linked worktree, the root of the repository's main one.
    pub main_checkout: Option<PathBuf>,
    roots: Vec<PathBuf>,
}

/// What a session asks for.
pub(crate) struct Grants {
    pub access: Access,
    pub network: bool,
    /// The project's root and each added folder, with links resolved.
    pub roots: Vec<PathBuf>,
    /// The scripts that trusted hooks run.
    pub scripts: BTreeSet<PathBuf>,
}

impl Bounds {
    /// It blocks, since it looks for what there is to protect.
    pub(crate) fn survey(project: &Project, protected: &Protected, grants: Grants) -> Self {
        let Grants { access, network, roots, scripts } = grants;
        let mut confinement = Confinement { network, ..Confinement::default() };
        let permit = if access == Access::ReadOnly { Permit::Read } else { Permit::Write };
        confinement.paths.extend(roots.iter().map(|root| (root.clone(), permit)));
        if access != Access::Full {
            let sockets = protected.sockets.iter().filter(|socket| network && socket.exists());
            let hidden =
                protected.hidden.iter().chain(sockets).filter_map(|path| resolve(&project.root.join(path)).ok());
            for path in hidden.collect::<BTreeSet<_>>() {
                if confinement.permit(&path) != Permit::Hide {
                    confinement.paths.entry(path).or_insert(Permit::Hide);
                }
            }
        }
        // Claude Code would open the folder that a worktree shares with its checkout, unless it is named.
        let shared_git =
            resolve(&git_folder(&project.root)).ok().filter(|folder| confinement.permit(folder) == Permit::Read);
        let shared_git = shared_git.filter(|folder| !folder.starts_with(&project.root));
        confinement.paths.extend(shared_git.clone().map(|folder| (folder, Permit::Read)));
        let main_checkout =
            shared_git.filter(|folder| folder.ends_with(".git")).and_then(|it| Some(it.parent()?.to_owned()));
        if access == Access::Workspace {
            let folders = project.folders().into_iter().chain(roots.iter().map(PathBuf::as_path));
            let mut named = Vec::new();
            for folder in folders {
                named.extend(RUNS_LATER.map(|name| folder.join(name)));
                named.extend(RUNS_LATER_IN_SIGHT.iter().map(|name| folder.join(name)).filter(|path| path.exists()));
            }
            named.extend(roots.iter().flat_map(|root| [runs_later::nested(root), runs_later::of_git(root)].concat()));
            // A placeholder for one of these would break the user's shell.
            named.extend(protected.runs_later.iter().filter(|path| path.exists()).cloned().chain(scripts));
            guard(&mut confinement, named);
        }
        Self { access, confinement, key_variables: protected.variables.clone(), main_checkout, roots }
    }

    /// `environment` as a command gets it.
    pub(crate) fn without_keys(&self, environment: &Environment) -> Environment {
        let mut clean = environment.clone();
        self.key_variables.iter().for_each(|name| clean.remove(name));
        clean
    }

    /// Whether a path with its links resolved is one that a file tool must ask for. `/proc` shows kinet's own keys.
    pub(crate) fn hides(&self, resolved: &Path) -> bool {
        self.access != Access::Full
            && (self.confinement.permit(resolved) == Permit::Hide || resolved.starts_with("/proc"))
    }

    /// Why a file tool needs approval to read `path`, if it does. It blocks.
    pub(crate) fn objection_to_reading(&self, path: &Path) -> Option<String> {
        let is_open = meanings(path).is_some_and(|meanings| !meanings.iter().any(|path| self.hides(path)));
        (self.access != Access::Full && !is_open)
            .then(|| format!("{} is hidden, as it may hold secrets", path.display()))
    }

    /// The same for searching it, with a tool that would not pass over what is hidden there.
    pub(crate) fn objection_to_searching(&self, folder: &Path) -> Option<String> {
        let real = resolve(folder).ok();
        let is_inside =
            |hidden: &&PathBuf| real.as_ref().is_some_and(|real| hidden.starts_with(real) && hidden.exists());
        self.objection_to_reading(self.confinement.with(Permit::Hide).find(is_inside).map_or(folder, PathBuf::as_path))
    }

    /// The same for writing it.
    pub(crate) fn objection_to_writing(&self, path: &Path) -> Option<String> {
        let objection = |path: &Path, problem| Some(format!("{} {problem}", path.display()));
        let Some(meanings) = meanings(path) else { return objection(path, "may be outside the workspace") };
        let is_guarded = |path: &Path| {
            let inside =
                self.roots.iter().filter_map(|root| path.strip_prefix(root).ok()).min_by_key(|it| it.iter().count());
            // Some file systems ignore case.
            let names = || RUNS_LATER.iter().chain(&RUNS_LATER_IN_SIGHT);
            inside.into_iter().flatten().any(|name| names().any(|guarded| name.eq_ignore_ascii_case(guarded)))
        };
        meanings.iter().find_map(|real| match self.confinement.permit(real) {
            _ if self.access == Access::Full => None,
            Permit::Hide => objection(real, "is hidden, as it may hold secrets"),
            _ if !self.roots.iter().any(|root| real.starts_with(root)) => objection(real, "is outside the workspace"),
            Permit::Write if !is_guarded(real) && !is_guarded(path) => None,
            _ => objection(real, "is among the files that git or an agent runs later"),
        })
    }

    /// What may have stopped a confined command that failed with this `output`, and which option allows it.
    pub(crate) fn explain(&self, output: &str) -> Option<Notice> {
        let output = output.to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let limit = match self.access {
            Access::ReadOnly if shows(&WRITE_SIGNS) => {
                "In a read-only session it can write only to $TMPDIR. `.access()` workspace allows more."
            }
            _ if shows(&WRITE_SIGNS) => {
                "It can write only to the workspace and $TMPDIR, and not to .git or agents' settings. `.add_dir()` opens \
                 a folder, and `.allow_command()` lets a command leave the sandbox."
            }
            _ if shows(&NETWORK_SIGNS) && !self.confinement.network => {
                "It cannot use the network or a Unix socket, and on Codex cannot bind a port. `.network()` opens the \
                 network, and `.allow_command()` lets a command leave the sandbox."
            }
            _ if shows(&READ_SIGNS) => "It cannot read the stores of credentials. `.add_dir()` opens a hidden folder.",
            _ => return None,
        };
        Some(Notice::info("sandbox_stopped", format!("The sandbox may have stopped a command. {limit}")))
    }
}

/// Makes each of the `named` paths read-only where it would be writable, and what it links to as well.
fn guard(confinement: &mut Confinement, named: Vec<PathBuf>) {
    let mut guarded = BTreeSet::new();
    for path in named.into_iter().collect::<BTreeSet<_>>() {
        let Ok(real) = resolve(&path) else { continue };
        // Of a path that does not exist, it is the first missing name that has to be kept free.
        let first_missing = real.ancestors().take_while(|path| !path.exists()).last();
        guarded.insert(first_missing.unwrap_or(&real).to_owned());
        confinement.links.extend(path.is_symlink().then_some(path));
    }
    for path in guarded {
        if confinement.permit(&path) == Permit::Write {
            confinement.paths.entry(path).or_insert(Permit::Read);
        }
    }
    let links = std::mem::take(&mut confinement.links);
    confinement.links = links.into_iter().filter(|link| confinement.permit(link) == Permit::Write).collect();
}

/// Where a path leads for a program that applies `..` after it follows links, and for one that does so before. `None`
/// if there is no telling, as when the program may expand a `~`.
fn meanings(path: &Path) -> Option<[PathBuf; 2]> {
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::Normal("~".as_ref()));
    Some([resolve(path).ok().filter(|_| is_plain)?, resolve(&without_dots(path)).ok()?])
}
