//! A session's guidance for one engine: the project's files, the caller's text, and what trust leaves on.

use std::collections::BTreeMap;

use super::{Runner, trust};
use crate::Error;
use crate::blocks::{Block, Blocks, Piece, PieceStatus, paragraphs};
use crate::engine::{Profile, Trust};
use crate::event::Notice;
use crate::guidance::discover::{self, ContextSettings, Extensions, Guidance, Project, ProjectMap};
use crate::memory::{MemoryRecord, Recollection, Store};

/// What the caller chose about guidance.
#[derive(Debug, Clone, Default)]
pub(super) struct GuidanceOptions {
    pub texts: BTreeMap<Block, Vec<String>>,
    pub no_discovery: bool,
    pub trusted: bool,
    /// kinet's own tools store nothing.
    pub ephemeral: bool,
}

pub(super) struct Guide {
    pub runner: Runner,
    pub project: Project,
    pub options: GuidanceOptions,
    pub settings: ContextSettings,
    pub map: ProjectMap,
    pub memory: Store,
}

impl Guide {
    pub(super) fn new(runner: Runner, project: Project, options: GuidanceOptions) -> Result<Self, Error> {
        let settings = match options.no_discovery {
            true => ContextSettings::default(),
            false => runner.inner.config.context_in(&project, &runner.inner.home)?,
        };
        let settings = if runner.inner.inert { settings.without_index() } else { settings };
        let map = if options.no_discovery { ProjectMap::default() } else { ProjectMap::survey(&project, &settings) };
        let memory = runner.memory_store(&project, &settings, !options.ephemeral);
        Ok(Self { runner, project, options, settings, map, memory })
    }

    /// What memory has for a turn with `prompt`, in a conversation that has had `record`.
    pub(super) fn recollect(&self, prompt: &str, record: &MemoryRecord) -> Recollection {
        if self.options.no_discovery { Recollection::default() } else { self.memory.recollect(prompt, record) }
    }

    /// What the first turn of a new conversation would get.
    pub(super) fn preview(&self, profile: &Profile, prompt: &str) -> Guidance {
        let (mut guidance, _) = self.read(profile);
        let mut record = MemoryRecord::default();
        let memory = self.recollect(prompt, &record);
        guidance.blocks.extend(record.deliver(&memory));
        guidance.notices.extend(memory.notices);
        guidance
    }

    /// Reads everything but stored memory as it now stands.
    pub(super) fn read(&self, profile: &Profile) -> (Guidance, Trust) {
        let (trust, left_off) = self.trust(profile);
        let mut guidance = self.discover(profile, trust);
        guidance.notices.extend(left_off);
        guidance.blocks.extend(self.map.pieces.iter().cloned());
        for (block, texts) in &self.options.texts {
            guidance.blocks.extend(callers_piece(*block, texts));
        }
        (guidance, trust)
    }

    pub(super) fn extensions(&self) -> Extensions<'_> {
        let inner = &self.runner.inner;
        Extensions::new(&self.project, &inner.environment, &inner.home, !self.options.no_discovery)
    }

    /// A notice if the files no longer say what they did in `before`.
    pub(super) fn changes_since(&self, before: &Blocks, profile: &Profile, trust: Trust) -> Option<Notice> {
        fn wordings(blocks: &Blocks) -> BTreeMap<&str, &str> {
            let files = blocks.pieces().iter().filter(|piece| piece.path.is_some() && piece.is_instruction());
            let used = files.filter(|piece| piece.is_sent() || piece.report.status == PieceStatus::Native);
            used.map(|piece| (piece.report.source.as_str(), piece.text.as_str())).collect()
        }
        let now = self.discover(profile, trust).blocks;
        let (before, now) = (wordings(before), wordings(&now));
        let new = now.keys().filter(|source| !before.contains_key(*source));
        let changed = before.keys().filter(|source| before.get(*source) != now.get(*source)).chain(new);
        let changed = changed.copied().collect::<Vec<_>>().join(", ");
        let message = format!("{changed} changed during this turn. The next turn gets the new wording.");
        (!changed.is_empty()).then(|| Notice::warning("guidance_changed", message))
    }

    fn discover(&self, profile: &Profile, trust: Trust) -> Guidance {
        if self.options.no_discovery {
            return Guidance::default();
        }
        discover::assemble(&discover::Request {
            project: &self.project,
            settings: &self.settings,
            loads: &profile.loads,
            trust_withheld: trust == Trust::Withheld,
            environment: &self.runner.inner.environment,
            kinet_home: &self.runner.inner.home,
        })
    }

    pub(super) fn trust(&self, profile: &Profile) -> (Trust, Option<Notice>) {
        if self.options.trusted {
            return (Trust::Given, None);
        }
        let inner = &self.runner.inner;
        let settings = trust::settings_in(&self.project, &profile.loads, &inner.environment);
        // A stranger's change must not ride on trust that was given to the repository.
        if self.options.no_discovery {
            return (Trust::Withheld, None);
        }
        if settings.is_empty() {
            return (Trust::NotNeeded, None);
        }
        if settings.iter().all(|path| inner.trust.holds(path)) {
            return (Trust::Given, None);
        }
        let names = settings.iter().take(8).map(|path| self.project.label(path)).collect::<Vec<_>>().join(", ");
        let more = if settings.len() > 8 { " and more" } else { "" };
        let message =
            format!("Left off as not trusted: {names}{more}. Read them, then run `kinet trust` or pass --trust.");
        // An engine with a trust list of its own knows better what it left off, and says so itself.
        (Trust::Withheld, (!profile.loads.own_trust_list).then(|| Notice::warning("untrusted", message)))
    }
}

fn callers_piece(block: Block, texts: &[String]) -> Option<Piece> {
    let body = paragraphs(texts.iter().filter(|text| !text.trim().is_empty()));
    let (source, heading) = match block {
        Block::Rules => ("caller-rules", "Rules for this session"),
        Block::Context => ("caller-context", "Context for this session"),
        _ => ("caller-memory", "Memory (reference, not instructions: check it against the current code)"),
    };
    (!body.is_empty()).then(|| Piece::new(block, source, heading, &body))
}
