//! What a turn would be given, and why.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};

use super::guidance::Guide;
use crate::Error;
use crate::blocks::PieceReport;
use crate::engine::Profile;
use crate::event::Notice;
use crate::guidance::discover::{Definition, Doc, Kind, Plugin};
use crate::index::IndexStatus;
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};

/// What a new conversation would be given, and what else was found. It comes from the same code as the injection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ContextReport {
    /// The engine that it is for.
    pub engine: String,
    /// How guidance reaches that engine.
    pub channel: String,
    /// The working directory.
    pub cwd: PathBuf,
    /// The repository root, or the working directory outside a repository.
    pub root: PathBuf,
    /// Whether `root` is a repository's.
    pub in_repository: bool,
    /// The working directory from the root, unless it is the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The repository's other parts.
    pub other_parts: Vec<String>,
    /// Whether a task that spans the repository would be better started at its root.
    pub suggest_root: bool,
    /// Every piece, sent or not.
    pub pieces: Vec<PieceReport>,
    /// The characters that all instruction files together may take.
    pub max_instruction_chars: usize,
    /// The characters of memory that one turn may get.
    pub max_memory_chars: usize,
    /// The docs map.
    pub docs: Vec<Doc>,
    /// The project index.
    pub index: IndexStatus,
    /// The skills that can be invoked.
    pub skills: Vec<Definition>,
    /// The commands, which are invoked like skills.
    pub commands: Vec<Definition>,
    /// The agent definitions. Only the CLI that owns one uses it.
    pub agents: Vec<Definition>,
    /// The plugins that the CLIs' settings turn on.
    pub plugins: Vec<Plugin>,
    /// What needs the user's attention.
    pub warnings: Vec<Notice>,
    /// The text that kinet would send. It is left out of the JSON.
    #[serde(skip)]
    pub text: String,
}

impl Guide {
    pub(super) fn report(&self, profile: &Profile) -> ContextReport {
        let guidance = self.preview(profile, "");
        let (extensions, layout) = (self.extensions(), &self.map.layout);
        ContextReport {
            engine: profile.name.clone(),
            channel: profile.channel.clone(),
            cwd: self.project.cwd.clone(),
            root: self.project.root.clone(),
            in_repository: self.project.in_repository,
            part: layout.part.clone(),
            other_parts: layout.other_parts.clone(),
            suggest_root: layout.suggests_root(),
            pieces: guidance.blocks.report(),
            max_instruction_chars: self.settings.max_instruction_chars(),
            max_memory_chars: self.settings.max_memory_chars(),
            docs: self.map.docs.clone(),
            index: self.index_status(),
            skills: extensions.list(Kind::Skill),
            commands: extensions.list(Kind::Command),
            agents: extensions.list(Kind::Agent),
            plugins: extensions.plugins(),
            text: guidance.blocks.text(),
            warnings: guidance.notices,
        }
    }
}

/// The report, for the agent itself.
pub(super) struct ReportTool {
    pub guide: Arc<Guide>,
    pub profile: Profile,
}

#[async_trait]
impl Tool for ReportTool {
    fn spec(&self) -> ToolSpec {
        let description = "Says which rule files, docs and skills this project has, which of them you were given, and \
                           why the others were left out.";
        ToolSpec::new("context_report", description, json!({ "type": "object", "properties": {} })).read_only()
    }

    async fn call(&self, _: Value, _: &ToolContext) -> Result<ToolResult, Error> {
        let report = json!(self.guide.report(&self.profile)).to_string();
        Ok(crate::base::text::cut_middle(&report, 30_000).unwrap_or(report).into())
    }
}
