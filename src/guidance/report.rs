//! What a turn would be given, and why.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::discover::{Definition, Doc, Kind, Plugin, below};
use super::guide::{Guide, Recipient};
use super::review::{self, AppliedRule};
use crate::Error;
use crate::base::text;
use crate::blocks::{Blocks, Piece, PieceReport, When};
use crate::event::{Access, Notice};
use crate::index::{IndexStatus, IndexTool, Storage};
use crate::request::Spelling;
use crate::tool::{BlockingTool, Tool, ToolSpec};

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
    /// The text of each piece, after `with_texts`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<PieceText>,
    /// The characters that each `KINET.md` may take.
    pub max_rules_chars: usize,
    /// The characters that each `KINET-CONTEXT.md` may take.
    pub max_context_chars: usize,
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
    #[serde(skip)]
    blocks: Blocks,
}

/// A piece as the model would read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PieceText {
    /// The `source` of its report.
    pub source: String,
    /// Its text, heading first.
    pub text: String,
    /// When the model gets it.
    pub applies: Applies,
}

/// When the model gets a piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Applies {
    /// In every request.
    Always,
    /// Once a file that fits its patterns has come up.
    OnMatch,
    /// When the agent finds that its description fits.
    Described,
    /// When a prompt is about it.
    Recalled,
    /// With one turn only.
    Once,
    /// When the engine loads it by itself.
    Native,
    /// Not at all.
    Never,
}

impl PieceText {
    fn of(piece: &Piece) -> Self {
        let applies = match piece.when {
            When::Always => Applies::Always,
            When::OnMatch(_) => Applies::OnMatch,
            When::Described => Applies::Described,
            When::Recalled { .. } => Applies::Recalled,
            When::ThisTurn | When::Invoked => Applies::Once,
            When::Native => Applies::Native,
            When::Never => Applies::Never,
        };
        Self { source: piece.report.source.clone(), text: piece.text.clone(), applies }
    }
}

impl ContextReport {
    pub(crate) fn of(guide: &Guide, to: &Recipient, spelling: Spelling) -> Result<Self, Error> {
        let folders = if guide.looks_everywhere() { below::folders(&guide.project.root) } else { BTreeSet::new() };
        let (blocks, mut warnings) = guide.preview(to, folders).map_err(|error| spelling.error(error))?;
        warnings.iter_mut().for_each(|warning| warning.message = spelling.text(&warning.message));
        let (extensions, map) = (guide.extensions(), &guide.map);
        Ok(Self {
            engine: to.engine.clone(),
            channel: to.channel.clone(),
            cwd: guide.project.cwd.clone(),
            root: guide.project.root.clone(),
            in_repository: guide.project.in_repository,
            part: map.part.clone(),
            other_parts: map.other_parts.clone(),
            suggest_root: !map.other_parts.is_empty(),
            pieces: blocks.report(),
            texts: Vec::new(),
            max_rules_chars: guide.settings.max_rules_chars(),
            max_context_chars: guide.settings.max_context_chars(),
            max_instruction_chars: guide.settings.max_instruction_chars(),
            max_memory_chars: guide.settings.max_memory_chars(),
            docs: map.docs.clone(),
            index: guide.index(Storage::ExistingFolder).map(|index| index.site.status()).unwrap_or_default(),
            skills: extensions.list(Kind::Skill),
            commands: extensions.list(Kind::Command),
            agents: extensions.list(Kind::Agent),
            plugins: extensions.plugins(),
            text: blocks.text(),
            warnings,
            blocks,
        })
    }

    /// The same report, with its `texts`.
    #[must_use]
    pub fn with_texts(self) -> Self {
        Self { texts: self.blocks.pieces().iter().map(PieceText::of).collect(), ..self }
    }

    /// The rules that the model has once it touches `path`, which starts at the working directory and need not exist.
    pub fn rules_for(&self, path: &Path) -> Vec<AppliedRule> {
        review::rules_for(self.blocks.pieces(), &self.cwd.join(path), &self.root)
    }

    /// What is wrong with the rules: one that can never apply, a pattern that matches no file, a broken import or a cut.
    /// It blocks, since it looks at every file's name.
    pub fn problems(&self) -> Vec<String> {
        review::problems(self.blocks.pieces(), &self.warnings, &self.root)
    }
}

/// kinet's own tools: the index, this report and memory.
pub(crate) fn own_tools(guide: &Arc<Guide>, to: Recipient, access: Access) -> Vec<Arc<dyn Tool>> {
    let index = guide.index_for(access).map(|index| Arc::new(IndexTool(index)) as Arc<dyn Tool>);
    let report = report_tool(guide.clone(), to);
    index.into_iter().chain([report]).chain(crate::memory::tools(&guide.memory, access, !guide.is_ephemeral)).collect()
}

/// The report, for the agent itself.
fn report_tool(guide: Arc<Guide>, to: Recipient) -> Arc<dyn Tool> {
    let description = "Which rules, docs and skills you have, and why.";
    let spec = ToolSpec::new("context_report", description, json!({ "type": "object", "properties": {} }));
    Arc::new(BlockingTool(spec.read_only(), move |_| {
        let report = json!(ContextReport::of(&guide, &to, Spelling::Flag)?).to_string();
        Ok(text::cut_middle(&report, 30_000).unwrap_or(report).into())
    }))
}
