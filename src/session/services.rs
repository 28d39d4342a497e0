//! What a session is given when it opens, and that stays the same until it closes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::handle::SessionHandle;
use super::keeping::Keeping;
use super::relay::Relay;
use super::support::Support;
use crate::base::redact::Redactor;
use crate::engine::Profile;
use crate::engine::roster::Roster;
use crate::event::Access;
use crate::guidance::{Guide, own_tools};
use crate::request::{CallerTool, Spelling};
use crate::store::SessionStore;
use crate::tool::Tool;
use crate::workspace::{Bounds, Grants, Protected};
use crate::{Environment, Error};

/// The choices of the program that hosts a session, as against those of whoever asked for it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hosting {
    /// If there are any, no change to a file outside them can be approved.
    pub approvable: Vec<PathBuf>,
    pub redactor: Arc<Redactor>,
    pub is_lazy: bool,
    pub expects_request_ids: bool,
    /// Whether later openings take over the spec's guidance and limits.
    pub spec_lasts: bool,
    pub close_idle_engine_after: Option<Duration>,
    pub spelling: Spelling,
}

pub(crate) struct Services {
    pub engines: Arc<Roster>,
    /// The engine that the session was opened on.
    pub first_engine: String,
    pub host_tools: Vec<Arc<dyn Tool>>,
    pub store: SessionStore,
    pub guide: Arc<Guide>,
    pub access: Access,
    pub protected: Arc<Protected>,
    pub environment: Environment,
    pub keeping: Keeping,
    pub hosting: Hosting,
}

impl Services {
    /// The caller's tools, the host's, and then kinet's own. One of the others replaces kinet's of the same name.
    pub(super) fn tools(
        &self,
        profile: &Profile,
        callers: &[CallerTool],
        handle: &SessionHandle,
    ) -> Vec<Arc<dyn Tool>> {
        let relay = |tool: &CallerTool| Arc::new(Relay { spec: tool.into(), handle: handle.clone() }) as Arc<dyn Tool>;
        let mut tools: Vec<_> = callers.iter().map(relay).chain(self.host_tools.clone()).collect();
        if profile.capabilities.host_tools && self.guide.discovers {
            let mut own = own_tools(&self.guide, profile.recipient(), self.access);
            own.retain(|own| tools.iter().all(|tool| tool.spec().name != own.spec().name));
            tools.extend(own);
        }
        tools
    }

    /// It blocks.
    pub(super) fn bounds(&self, grants: Grants) -> Arc<Bounds> {
        Arc::new(Bounds::survey(&self.guide.project, &self.protected, grants))
    }

    pub(super) fn support(&self) -> Support<'_> {
        Support {
            engines: &self.engines,
            first_engine: &self.first_engine,
            host_tools: &self.host_tools,
            access: self.access,
        }
    }

    /// An error as the caller should see it.
    pub(crate) fn for_caller(&self, error: Error) -> Error {
        self.hosting.redactor.error(self.hosting.spelling.error(error))
    }
}
