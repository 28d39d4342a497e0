//! A runner that reads the user's settings, guidance and trust, and leaves no trace in them.

use std::path::Path;
use std::sync::Arc;

use super::config::Config;
use super::guidance::{GuidanceOptions, Guide};
use super::store::Store;
use super::trust::TrustStore;
use super::{Inner, Runner, Session};
use crate::Error;
use crate::blocks::Blocks;
use crate::engine::executable::Executable;
use crate::engine::provider_settings::DirectSettings;
use crate::engine::{Trust, registry};
use crate::guidance::discover::Project;

impl Runner {
    /// How each engine that has a manifest is started.
    pub(crate) fn executables(&self) -> &[Executable] {
        &self.inner.executables
    }

    /// `error` without the keys that this runner knows.
    pub(crate) fn redacted(&self, error: Error) -> Error {
        self.inner.redactor.error(error)
    }

    /// This runner with `executable` as its only engine, with no provider, key or tool of the user's, and with its
    /// sessions in `scratch`.
    pub(crate) fn rehearsal(&self, executable: Executable, scratch: &Path) -> Result<Self, Error> {
        let inner = &self.inner;
        let names: Vec<_> = inner.config.engines.keys().map(|name| name.get_ref().clone()).collect();
        let rehearsal = Inner {
            environment: inner.environment.clone(),
            home: inner.home.clone(),
            default_cwd: inner.default_cwd.clone(),
            config: Config::load(&inner.home, &names)?,
            engines: registry::engine(executable, &DirectSettings::default()).into_iter().collect(),
            broken: Vec::new(),
            executables: Vec::new(),
            tools: Vec::new(),
            store: Store::new(scratch),
            trust: TrustStore::new(&inner.home),
            redactor: inner.redactor.clone(),
            inert: true,
        };
        Ok(Self { inner: Arc::new(rehearsal) })
    }

    /// Where a session in `cwd` would work, and whether the repository's settings would load there.
    pub(crate) fn survey(&self, engine: &str, cwd: Option<&Path>, trusted: bool) -> Result<(Project, Trust), Error> {
        let project = self.project(cwd)?;
        let options = GuidanceOptions { trusted, ..GuidanceOptions::default() };
        let (trust, _) = Guide::new(self.clone(), project.clone(), options)?.trust(self.engine(engine)?.profile());
        Ok((project, trust))
    }
}

impl Session {
    /// The pieces, with their text, as they now stand for the engine that the next turn uses.
    pub(crate) fn guidance(&self) -> Result<Blocks, Error> {
        Ok(self.shared.guide.preview(self.shared.runner.engine(&self.engine())?.profile(), "").blocks)
    }
}
