//! The memory store, for a session and for the caller.

use std::path::Path;
use std::sync::Arc;

use super::Runner;
use crate::Error;
use crate::event::Access;
use crate::guidance::discover::{ContextSettings, Project};
use crate::memory::{Places, Store, project_name};
use crate::process::AGENT_VARIABLE;

impl Runner {
    /// The memory and knowledge of the project that holds `cwd`. A change through it counts as the user's own, unless
    /// this process runs in an engine's shell.
    pub fn memory(&self, cwd: impl AsRef<Path>) -> Result<Store, Error> {
        let project = self.project(Some(cwd.as_ref()))?;
        let settings = self.inner.config.context_in(&project, &self.inner.home)?;
        let store = self.memory_store(&project, &settings, true);
        let is_agents = self.inner.environment.get(AGENT_VARIABLE).is_some();
        Ok(if is_agents { store.for_agent(Access::Workspace) } else { store })
    }

    pub(super) fn memory_store(&self, project: &Project, settings: &ContextSettings, caches: bool) -> Store {
        let inner = &self.inner;
        let (knowledge, redactor) = (&inner.config.knowledge, inner.redactor.clone());
        let resolve = |path: &Path| inner.home.join(inner.environment.expand_home(path));
        Store::new(Places {
            home: inner.home.clone(),
            user_home: inner.environment.home().map(Into::into),
            root: project.root.clone(),
            project: project_name(&project.root, settings.project()),
            knowledge: resolve(knowledge.store.as_deref().unwrap_or("knowledge".as_ref())),
            reference_base: knowledge.base.as_deref().map(resolve),
            delivers_project: settings.knowledge(),
            budget: settings.max_memory_chars(),
            caches: caches && !inner.inert,
            holds_known_key: Arc::new(move |text| redactor.finds_secret(text)),
        })
    }
}
