//! A call of one of the host's tools.

use async_trait::async_trait;
use serde_json::Value;

use super::action::{Action, Context, Failure, Output, Parser};
use crate::engine::host_tools::HostTool;
use crate::tool::ToolSpec;

struct Hosted {
    tool: HostTool,
    input: Value,
}

pub(super) fn tool(tool: HostTool) -> (ToolSpec, Parser) {
    (tool.spec.clone(), Box::new(move |input| Ok(Box::new(Hosted { tool: tool.clone(), input }))))
}

#[async_trait]
impl Action for Hosted {
    async fn run(self: Box<Self>, context: &Context<'_>) -> Result<Output, Failure> {
        let result = self.tool.call(self.input, context.started, context.io).await?;
        Ok(Output { text: result.text, images: result.images, changes: result.changes, ..Output::default() })
    }
}
