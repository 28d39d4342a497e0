//! The tools that a session offers beside the engine's own.

use std::sync::Arc;

use super::guidance::Guide;
use super::report::ReportTool;
use crate::engine::Profile;
use crate::event::Access;
use crate::tool::Tool;

impl Guide {
    /// The caller's tools, then kinet's own. One of the caller's replaces kinet's of the same name.
    pub(super) fn tools(self: &Arc<Self>, profile: &Profile, access: Access) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.runner.inner.tools.clone();
        if profile.capabilities.host_tools && !self.options.no_discovery {
            let mut own = self.own_tools(profile, access);
            own.retain(|own| tools.iter().all(|tool| tool.spec().name != own.spec().name));
            tools.extend(own);
        }
        tools
    }

    pub(super) fn own_tools(self: &Arc<Self>, profile: &Profile, access: Access) -> Vec<Arc<dyn Tool>> {
        let report: Arc<dyn Tool> = Arc::new(ReportTool { guide: self.clone(), profile: profile.clone() });
        self.index_tool(access)
            .into_iter()
            .chain([report])
            .chain(crate::memory::tools(&self.memory, access, !self.options.ephemeral))
            .collect()
    }
}
