//! A tool of the caller's own, as an engine sees it.

use async_trait::async_trait;
use serde_json::Value;

use super::handle::SessionHandle;
use crate::Error;
use crate::event::ToolRequested;
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};

/// Passes each call to the caller as an event, and waits for the op that answers it.
pub(super) struct Relay {
    pub spec: ToolSpec,
    pub handle: SessionHandle,
}

#[async_trait]
impl Tool for Relay {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolResult, Error> {
        let request = ToolRequested { id: context.call_id.clone(), name: self.spec.name.clone(), input };
        let gone = |_| Error::invalid("The program that runs this tool has gone. Go on without it.");
        self.handle.request_tool(request).await.map_err(gone)?
    }
}
