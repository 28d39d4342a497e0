//! A session's own copy of a checkout. Everything here blocks.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::checkpoint::{Kind, Scanner};
use super::git::{self, Git};
use super::project::{git_folder, own_git_folder};
use super::protected::{Protected, RUNS_LATER};
use crate::base::error::Logged;
use crate::base::files;
use crate::{Environment, Error};

/// Makes a git worktree at `place` that has all that `checkout` has, staged or not. Of what is ignored there, it gets
/// the agents' settings and whatever name `holds_rules`. Gives the place with its links resolved.
pub(crate) fn create(
    checkout: &Path,
    place: &Path,
    (environment, protected): (&Environment, &Protected),
    holds_rules: impl Fn(&OsStr) -> bool,
) -> Result<PathBuf, Error> {
    let git = Git::find(environment, checkout)?;
    let hidden = protected.never_copied(checkout);
    let mut entries = Vec::from_iter(Scanner::new(checkout, git.clone(), &hidden).scan(0)?);
    entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    files::create_private_dir(place)?;
    let place = place.canonicalize().map_err(|cause| Error::storage("find", place, &cause))?;
    if own_git_folder(checkout).join("HEAD").exists() {
        register(&git, checkout, &place)?;
    }
    let is_wanted = |name: &OsStr| holds_rules(name) || RUNS_LATER.iter().any(|settings| name == *settings);
    for (path, entry) in entries {
        let (from, to) = (checkout.join(&path), place.join(&path));
        let copied = match entry.kind {
            Kind::Ignored if Path::new(&path).iter().any(is_wanted) => copy_all(&from, &to, &hidden),
            Kind::Ignored => Ok(()),
            _ => copy(&from, &to).map(drop),
        };
        // A file may go while the others are copied.
        copied.or_else(|cause| if from.exists() { Err(Error::storage("copy", &from, &cause)) } else { Ok(()) })?;
    }
    Ok(place)
}

/// Git checks nothing out, since that would run the repository's filters.
fn register(git: &Git, checkout: &Path, place: &Path) -> Result<(), Error> {
    // Git trips over a worktree that another process has half made.
    let _lock = files::lock_folder(&git_folder(checkout))?;
    if git::run(git.in_users(checkout).args(["rev-parse", "--verify", "HEAD"])).is_err() {
        // Before the first commit there is nothing to share.
        return git::run(git.in_users(place).args(["init", "--quiet", "--template="])).map(drop);
    }
    git::run(git.in_users(checkout).args(["worktree", "add", "--quiet", "--detach", "--no-checkout"]).arg(place))?;
    let staged = git::run(git.in_users(checkout).args(["ls-files", "--stage", "-z"]))?;
    git::feed(git.in_users(place).args(["update-index", "-z", "--index-info"]), |input| input.write_all(&staged))
        .map(drop)
}

/// Copies one entry, and says whether it is a folder.
fn copy(from: &Path, to: &Path) -> io::Result<bool> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if found.is_dir() {
        fs::create_dir(to)?;
        fs::set_permissions(to, fs::Permissions::from_mode(found.permissions().mode() | 0o700))?;
    } else if found.is_file() {
        fs::copy(from, to)?;
    }
    Ok(found.is_dir())
}

fn copy_all(from: &Path, to: &Path, hidden: &[PathBuf]) -> io::Result<()> {
    let is_barred = from.ends_with(".git") || from.ends_with(".claude/worktrees") || hidden.iter().any(|it| it == from);
    if is_barred || !copy(from, to)? {
        return Ok(());
    }
    fs::read_dir(from)?.try_for_each(|it| it.and_then(|it| copy_all(&it.path(), &to.join(it.file_name()), hidden)))
}

/// Deletes a worktree, and its repository's note of it.
pub(crate) fn remove(place: &Path) -> Result<(), Error> {
    let note = own_git_folder(place);
    // Whoever could write in the worktree could have it point anywhere, so the note has to point back.
    if fs::read_to_string(note.join("gitdir"))
        .is_ok_and(|back| note.join(back.trim()).canonicalize().is_ok_and(|it| it == place.join(".git")))
    {
        fs::remove_dir_all(&note).or_log("remove git's note of a worktree");
        let _ = note.parent().map(fs::remove_dir);
    }
    match fs::remove_dir_all(place) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::storage("remove", place, &cause)),
        _ => {
            let _ = place.parent().map(fs::remove_dir);
            Ok(())
        }
    }
}
