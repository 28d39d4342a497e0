//! Checkpoints of a workspace: taking them, comparing them, and going back or forward between them.
//!
//! kinet reads and writes the files itself, and git stores and compares them in a repository of kinet's own. So no
//! filter or hook is ever involved, and the user's repository is only asked which files it tracks. Everything blocks.

mod delta;
mod keeper;
mod listing;
mod merge;
mod objects;
mod patterns;
mod restore;
mod scan;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::delta::Delta;
use self::keeper::Keeper;
pub(super) use self::listing::Kind;
use self::merge::Merge;
pub(crate) use self::objects::ObjectId;
use self::objects::Objects;
pub(super) use self::scan::Scanner;
use super::git::Git;
use super::protected::Protected;
use crate::base::files;
use crate::base::text::fingerprint;
use crate::event::Change;
use crate::{Environment, Error, ErrorKind};

/// The tree of each folder. The project's root has the empty path, so that it can move, and the others their own.
pub(crate) type Checkpoint = BTreeMap<PathBuf, ObjectId>;

/// The way from one checkpoint to another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shift {
    pub from: Checkpoint,
    pub to: Checkpoint,
}

impl Shift {
    pub(crate) fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// Each folder that differs, with its two trees.
    fn steps(&self) -> impl Iterator<Item = (&PathBuf, [&ObjectId; 2])> {
        let pairs = self.from.iter().filter_map(|(folder, from)| Some((folder, [from, self.to.get(folder)?])));
        pairs.filter(|(_, [from, to])| from != to)
    }
}

/// One session's use of its project's checkpoints.
pub(crate) struct Checkpoints {
    objects: Objects,
    session: String,
    root: PathBuf,
    protected: Protected,
    keepers: BTreeMap<PathBuf, Keeper>,
}

/// Where a session's checkpoints are, and what they are of.
pub(crate) struct Scope<'a> {
    pub kinet_home: &'a Path,
    /// The name that the project was filed under when the session began to keep them.
    pub filed_as: &'a Path,
    pub session: &'a str,
    pub root: &'a Path,
}

impl Checkpoints {
    pub(crate) fn new(scope: &Scope, environment: &Environment, protected: &Protected) -> Result<Self, Error> {
        let all = scope.kinet_home.join("checkpoints");
        // Now, since some sandboxes hide only what is there when they start.
        files::create_private_dir(&all)?;
        let folder = all.join(fingerprint(scope.filed_as.as_os_str().as_encoded_bytes()));
        Ok(Self {
            objects: Objects { folder, git: Git::find(environment, scope.root)? },
            session: scope.session.to_owned(),
            root: scope.root.to_owned(),
            protected: protected.clone(),
            keepers: BTreeMap::new(),
        })
    }

    /// Stores a folder as it now is.
    pub(crate) fn take(&mut self, folder: &Path) -> Result<ObjectId, Error> {
        let _lock = self.objects.enter()?;
        let place = self.place(folder);
        let keeper = match self.keepers.entry(folder.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let scanner = Scanner::new(&place, self.objects.git.clone(), &self.protected.never_copied(&place));
                new.insert(Keeper::new(scanner, &self.objects))
            }
        };
        let tree = keeper.take(&self.objects)?;
        self.objects.hold(&self.session, &tree).map(|()| tree)
    }

    /// Keeps a tree that another session took.
    pub(crate) fn share(&self, tree: &ObjectId) -> Result<(), Error> {
        self.objects.enter().and_then(|_lock| self.objects.hold(&self.session, tree))
    }

    pub(crate) fn changes(&self, shift: &Shift) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for (folder, trees) in shift.steps() {
            let mut reader = self.objects.reader()?;
            changes
                .extend(Delta::between(&self.objects, &mut reader, trees)?.changes(&mut reader, &self.place(folder))?);
        }
        Ok(changes)
    }

    /// One patch for what `shifts` did to the project's root, without whatever happened between them.
    pub(crate) fn patch(&self, shifts: &[Shift]) -> Result<String, Error> {
        let steps: Vec<_> =
            shifts.iter().flat_map(Shift::steps).filter(|(folder, _)| *folder == Path::new("")).collect();
        let Some((_, [start, end])) = steps.first() else { return Ok(String::new()) };
        let (_lock, mut end) = (self.objects.enter()?, (*end).clone());
        if steps.len() > 1 {
            let mut merge = Merge::onto(&self.objects, end)?;
            steps[1..].iter().try_for_each(|(_, trees)| merge.add(*trees))?;
            end = merge.write()?;
        }
        Delta::between(&self.objects, &mut self.objects.reader()?, [start, &end])?.patch(&self.objects, [start, &end])
    }

    /// Works out where `shifts` lead from the workspace as it now is, and which files would have to stay as they are.
    /// If an edit would be lost, the error names the files and ends with `fix`.
    pub(crate) fn plan(&mut self, shifts: &[Shift], fix: &str) -> Result<(Shift, Vec<PathBuf>), Error> {
        let (mut plan, mut left, mut conflicts) = (Shift::default(), Vec::new(), Vec::new());
        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        shifts
            .iter()
            .flat_map(Shift::steps)
            .for_each(|(folder, trees)| by_folder.entry(folder).or_default().push(trees));
        for (folder, steps) in by_folder {
            let (now, _lock) = (self.take(folder)?, self.objects.enter()?);
            let mut merge = Merge::onto(&self.objects, now.clone())?;
            steps.into_iter().try_for_each(|trees| merge.add(trees))?;
            conflicts.extend(merge.conflicts.iter().map(|path| folder.join(path).display().to_string()));
            left.extend(merge.left.iter().map(|path| self.place(folder).join(path)));
            if conflicts.is_empty() {
                let result = merge.write()?;
                self.objects.hold(&self.session, &result)?;
                plan.from.insert(folder.clone(), now);
                plan.to.insert(folder.clone(), result);
            }
        }
        let refusal =
            || format!("nothing was changed, since later edits would be lost in {}. {fix}", conflicts.join(", "));
        if conflicts.is_empty() { Ok((plan, left)) } else { Err(Error::new(ErrorKind::Conflict, refusal())) }
    }

    /// Carries out a plan, or the rest of one. Gives the files that had to stay as they are.
    pub(crate) fn restore(&self, plan: &Shift) -> Result<Vec<PathBuf>, Error> {
        let mut left = Vec::new();
        for (folder, trees) in plan.steps() {
            let (place, mut reader) = (self.place(folder), self.objects.reader()?);
            let delta = Delta::between(&self.objects, &mut reader, trees)?;
            left.extend(restore::restore(&place, &delta, &mut reader).iter().map(|path| place.join(path)));
        }
        Ok(left)
    }

    /// Deletes what only this session has kept.
    pub(crate) fn prune(&self) -> Result<(), Error> {
        if !self.root.exists() {
            let _ = std::fs::remove_file(keeper::listing_file(&self.objects, &self.root));
        }
        self.objects.prune(&self.session)
    }

    fn place(&self, folder: &Path) -> PathBuf {
        self.root.join(folder).components().collect()
    }
}
