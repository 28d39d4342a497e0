//! Gathering a session's pieces: the project's files, the caller's text and memory. Every method here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::discover::{self, ContextSettings, Discovery, Extensions, NativeLoading, ProjectMap, below};
use super::ledger::{Ledger, Terms};
use super::touched;
use crate::base::lock;
use crate::base::text::fingerprint;
use crate::blocks::{Block, Blocks, Piece, Place, When, paragraphs};
use crate::event::{Access, Notice};
use crate::index::{Index, Site, Storage};
use crate::request::{Prompt, SessionSpec};
use crate::workspace::{Project, Trust, TrustStore, resolve, scripts_of};
use crate::{Environment, Error, memory};

/// Where the user's own files are.
#[derive(Debug)]
pub(crate) struct UserSide {
    pub environment: Environment,
    /// `KINET_HOME`.
    pub home: PathBuf,
}

/// All that guidance needs to know of an engine.
#[derive(Debug, Clone)]
pub(crate) struct Recipient {
    pub engine: String,
    pub channel: String,
    pub loads: NativeLoading,
}

pub(crate) struct Guide {
    pub project: Project,
    pub memory: memory::Store,
    pub discovers: bool,
    pub(super) settings: ContextSettings,
    pub(super) map: ProjectMap,
    pub(super) is_ephemeral: bool,
    user: Arc<UserSide>,
    is_trusted: bool,
    callers_pieces: Mutex<Vec<Piece>>,
}

/// The pieces as they stand at the start of a turn, and those of each folder that has come up since.
#[derive(Debug, Default)]
pub(crate) struct Briefing {
    pub pieces: Vec<Piece>,
    pub trust: Trust,
    pub notices: Vec<Notice>,
    /// The paths that the prompt names.
    pub named: Vec<PathBuf>,
    /// The folders that have brought rules, from the root.
    pub folders: BTreeSet<PathBuf>,
    looked_in: BTreeSet<PathBuf>,
}

impl Guide {
    pub(crate) fn new(
        project: Project,
        settings: ContextSettings,
        memory: memory::Store,
        user: Arc<UserSide>,
        spec: &SessionSpec,
    ) -> Self {
        let discovers = spec.discovery != Some(false);
        let map = if discovers { ProjectMap::survey(&project, &settings) } else { ProjectMap::default() };
        let (is_trusted, is_ephemeral) = (spec.trust == Some(true), spec.is_ephemeral());
        let callers_pieces = Mutex::new(callers_pieces(spec));
        Self { project, memory, discovers, settings, map, is_ephemeral, user, is_trusted, callers_pieces }
    }

    /// Takes the caller's three blocks anew.
    pub(crate) fn reconfigure(&self, spec: &SessionSpec) {
        *lock(&self.callers_pieces) = callers_pieces(spec);
    }

    pub(crate) fn memory_chars(&self) -> usize {
        self.settings.max_memory_chars()
    }

    /// Reads the pieces for a turn. Those that the `ledger` knows of are read even if the prompt is not about them.
    pub(crate) fn brief(&self, to: &Recipient, prompt: &Prompt, ledger: &Ledger) -> Result<Briefing, Error> {
        self.project.check_present()?;
        let (trust, left_off) = self.trust(&to.loads);
        let discover::Guidance { mut blocks, mut notices } = self.discover(&to.loads, trust);
        notices.extend(left_off);
        blocks.extend(self.map.pieces.iter().chain(&*lock(&self.callers_pieces)).cloned());
        if self.looks_everywhere() {
            let skills = self.extensions().offer(&to.loads, trust == Trust::Withheld);
            blocks.extend(skills.blocks.pieces);
            notices.extend(skills.notices);
        }
        if let Some((name, arguments)) = prompt.invocation()
            && (prompt.skill.is_some() || self.extensions().can_invoke(name))
        {
            blocks.push(self.extensions().invoke(name, arguments)?);
        }
        if self.discovers {
            let recalled = memory::recollect(&self.memory, &prompt.text, &ledger.sources());
            blocks.extend(recalled.pieces);
            notices.extend(recalled.notices);
        }
        let mut briefing = Briefing { pieces: blocks.pieces, trust, notices, ..Briefing::default() };
        self.look_in(&mut briefing, &to.loads, ledger.folders.iter().map(|it| self.project.root.join(it)).collect());
        briefing.named = self.touch(&mut briefing, &to.loads, touched::by_words(&prompt.text, &self.project));
        Ok(briefing)
    }

    /// Whether kinet finds the rules of other folders than those on the way to the working directory, and skills.
    pub(crate) fn looks_everywhere(&self) -> bool {
        self.discovers && self.settings.discovery() == Discovery::All
    }

    /// Adds the rules of the folders on the way to `paths`. Gives the paths, and where their links lead.
    pub(crate) fn touch(&self, briefing: &mut Briefing, loads: &NativeLoading, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let real: BTreeSet<_> = BTreeSet::from_iter(&paths).into_iter().filter_map(|path| resolve(path).ok()).collect();
        let on_the_way =
            real.iter().flat_map(|path| path.ancestors().take_while(|it| it.starts_with(&self.project.root)));
        self.look_in(briefing, loads, on_the_way.map(PathBuf::from).collect());
        Vec::from_iter(real.into_iter().chain(paths).collect::<BTreeSet<_>>())
    }

    fn look_in(&self, briefing: &mut Briefing, loads: &NativeLoading, folders: BTreeSet<PathBuf>) {
        let request = self.request(loads, briefing.trust);
        for folder in folders.into_iter().filter(|_| self.looks_everywhere()) {
            if briefing.looked_in.insert(folder.clone())
                && let Some(notices) = below::add(&request, &folder, &mut briefing.pieces)
            {
                briefing.notices.extend(notices);
                briefing.folders.insert(self.project.label(&folder).into());
            }
        }
    }

    /// What the first turn of a new conversation would get, with the rules of these `folders` too.
    pub(crate) fn preview(&self, to: &Recipient, folders: BTreeSet<PathBuf>) -> Result<(Blocks, Vec<Notice>), Error> {
        let Briefing { pieces, notices, .. } =
            self.brief(to, &Prompt::default(), &Ledger { folders, ..Ledger::default() })?;
        Ok((Ledger::default().plan(&pieces, Terms { memory_chars: self.memory_chars(), ..Terms::default() }), notices))
    }

    /// A notice if the files no longer say what they did `before`.
    pub(crate) fn changes_since(&self, before: &Briefing, to: &Recipient) -> Option<Notice> {
        fn wordings(pieces: &[Piece]) -> BTreeMap<&str, &str> {
            let files = pieces.iter().filter(|piece| piece.path.is_some() && piece.report.block != Block::Memory);
            let used = files.filter(|piece| matches!(piece.when, When::Always | When::Native));
            used.map(|piece| (piece.report.source.as_str(), piece.text.as_str())).collect()
        }
        let now = self.discover(&to.loads, before.trust).blocks;
        let (before, now) = (wordings(&before.pieces), wordings(now.pieces()));
        let new = now.keys().filter(|source| !before.contains_key(*source));
        let changed = before.keys().filter(|source| before.get(*source) != now.get(*source)).chain(new);
        let changed = changed.copied().collect::<Vec<_>>().join(", ");
        let message = format!("{changed} changed during this turn. The next turn gets the new wording.");
        (!changed.is_empty()).then(|| Notice::warning("guidance_changed", message))
    }

    pub(crate) fn trust(&self, loads: &NativeLoading) -> (Trust, Option<Notice>) {
        if self.is_trusted {
            return (Trust::Given, None);
        }
        // A stranger's change must not ride on trust that was given to the repository.
        if !self.discovers {
            return (Trust::Withheld, None);
        }
        let settings = loads.settings_in(&self.project, &self.user.environment);
        if settings.is_empty() {
            return (Trust::NotNeeded, None);
        }
        let trusted = TrustStore::new(&self.user.home, &self.project);
        if settings.iter().all(|path| trusted.holds(path)) {
            return (Trust::Given, None);
        }
        let names = settings.iter().take(8).map(|path| self.project.label(path)).collect::<Vec<_>>().join(", ");
        let more = if settings.len() > 8 { " and more" } else { "" };
        let message =
            format!("Left off as not trusted: {names}{more}. Read them, then run `kinet trust` or pass `.trust()`.");
        // An engine with a trust list of its own knows better what it left off, and says so itself.
        (Trust::Withheld, (!loads.own_trust_list).then(|| Notice::warning("untrusted", message)))
    }

    /// The scripts that the repository's settings make an engine run.
    pub(crate) fn scripts(&self, loads: &NativeLoading) -> BTreeSet<PathBuf> {
        let settings = loads.settings_in(&self.project, &self.user.environment);
        settings.iter().flat_map(|path| scripts_of(path, &self.project)).collect()
    }

    /// The project's index, if it has one.
    pub(crate) fn index(&self, storage: Storage) -> Option<Index> {
        let is_wanted = self.project.in_repository && self.settings.index() && self.discovers;
        let site = Site { project: self.project.clone(), home: self.user.home.clone(), storage };
        is_wanted.then(|| Index { site, max_files: self.settings.index_max_files() })
    }

    /// The index as a session with this `access` may keep it.
    pub(crate) fn index_for(&self, access: Access) -> Option<Index> {
        self.index(match access {
            _ if self.is_ephemeral => Storage::Nothing,
            Access::ReadOnly => Storage::Home,
            _ => Storage::ExistingFolder,
        })
    }

    /// The skills and commands that a prompt can invoke.
    pub(crate) fn skills(&self) -> Vec<discover::Definition> {
        [discover::Kind::Skill, discover::Kind::Command].map(|kind| self.extensions().list(kind)).concat()
    }

    pub(super) fn extensions(&self) -> Extensions<'_> {
        Extensions::new(&self.project, &self.user.environment, &self.user.home, self.discovers)
    }

    fn discover(&self, loads: &NativeLoading, trust: Trust) -> discover::Guidance {
        if !self.discovers {
            return discover::Guidance::default();
        }
        discover::assemble(&self.request(loads, trust))
    }

    fn request<'a>(&'a self, loads: &'a NativeLoading, trust: Trust) -> discover::Request<'a> {
        discover::Request {
            project: &self.project,
            settings: &self.settings,
            loads,
            trust_withheld: trust == Trust::Withheld,
            environment: &self.user.environment,
            kinet_home: &self.user.home,
        }
    }
}

impl Briefing {
    /// The same, with other pieces.
    pub(crate) fn with(&self, pieces: Vec<Piece>) -> Self {
        let (folders, looked_in) = (self.folders.clone(), self.looked_in.clone());
        Self { pieces, trust: self.trust, folders, looked_in, ..Self::default() }
    }

    /// The pieces that the engine loads by itself.
    pub(crate) fn native(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().filter(|piece| piece.when == When::Native)
    }

    /// Changes whenever one of those does.
    pub(crate) fn native_fingerprint(&self) -> String {
        fingerprint(paragraphs(self.native().map(|piece| &piece.text)))
    }

    /// The pieces, now that the engine has said which files it `loaded` by itself.
    pub(crate) fn given_loaded(&self, loaded: &[PathBuf]) -> Vec<Piece> {
        let mut pieces = self.pieces.clone();
        for piece in &mut pieces {
            // An engine finds skills by itself too, but does not list them among its instruction files.
            let Some(path) = piece.path.as_deref().filter(|path| !path.ends_with("SKILL.md")) else { continue };
            let is_loaded = || loaded.contains(&path.canonicalize().unwrap_or_else(|_| path.to_owned()));
            match piece.when {
                When::Always if is_loaded() => piece.defer(When::Native, discover::NATIVE_REASON),
                When::Native if !is_loaded() => {
                    piece.report.inject();
                    (piece.when, piece.place) = (When::Always, Some(Place::Standing));
                }
                _ => {}
            }
        }
        pieces
    }
}

fn callers_pieces(spec: &SessionSpec) -> Vec<Piece> {
    let reference = "Memory (reference, not instructions: check it against the current code)";
    let blocks = [
        (&spec.rules, Block::Rules, "caller-rules", "Rules for this session"),
        (&spec.context, Block::Context, "caller-context", "Context for this session"),
        (&spec.memory, Block::Memory, "caller-memory", reference),
    ];
    let piece = |(texts, block, source, heading): (&Option<Vec<String>>, _, &str, _)| {
        let body = paragraphs(texts.iter().flatten().filter(|text| !text.trim().is_empty()));
        (!body.is_empty()).then(|| Piece::new(block, source, heading, &body))
    };
    blocks.into_iter().filter_map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blocks::PieceStatus;

    #[test]
    fn what_the_engine_loaded_decides_what_is_native() {
        let piece = |name: &str| Piece { path: Some(name.into()), ..Piece::new(Block::Rules, name, name, "text") };
        let mut pieces = vec![piece("/nonexistent/AGENTS.md"), piece("/nonexistent/B.md")];
        pieces[0].defer(When::Native, "it is expected to load");
        let pieces = Briefing { pieces, ..Briefing::default() }.given_loaded(&["/nonexistent/B.md".into()]);
        assert_eq!([pieces[0].report.status, pieces[1].report.status], [PieceStatus::Injected, PieceStatus::Native]);
    }
}
