use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The `[context]` table. What a file leaves out is `None`, so that one file can be laid over another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContextSettings {
    discovery: Option<Discovery>,
    max_rules_chars: Option<usize>,
    max_context_chars: Option<usize>,
    max_agents_chars: Option<usize>,
    max_instruction_chars: Option<usize>,
    instruction_files: Vec<PathBuf>,
    /// The `instruction_files` of a repository's config, kept apart since they may name less.
    #[serde(skip)]
    repository_files: Vec<PathBuf>,
    docs: Option<bool>,
    index: Option<bool>,
    index_max_files: Option<usize>,
    knowledge: Option<bool>,
    max_memory_chars: Option<usize>,
    project: Option<String>,
}

/// Where guidance is looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Discovery {
    /// Every agent's files, in the home folders and from the root down to the working directory.
    All,
    /// `KINET.md`, `KINET-CONTEXT.md`, and `AGENTS.md` or `CLAUDE.md`, in the working directory alone.
    Minimal,
}

/// Whose config names a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NamedBy {
    User,
    Repository,
}

impl ContextSettings {
    /// A repository's settings, with the user's, which are `weaker`, filling the gaps.
    pub(crate) fn over(self, weaker: &Self) -> Self {
        Self {
            discovery: self.discovery.or(weaker.discovery),
            max_rules_chars: self.max_rules_chars.or(weaker.max_rules_chars),
            max_context_chars: self.max_context_chars.or(weaker.max_context_chars),
            max_agents_chars: self.max_agents_chars.or(weaker.max_agents_chars),
            max_instruction_chars: self.max_instruction_chars.or(weaker.max_instruction_chars),
            instruction_files: weaker.instruction_files.clone(),
            repository_files: self.instruction_files,
            docs: self.docs.or(weaker.docs),
            index: self.index.or(weaker.index),
            index_max_files: self.index_max_files.or(weaker.index_max_files),
            knowledge: self.knowledge.or(weaker.knowledge),
            max_memory_chars: self.max_memory_chars.or(weaker.max_memory_chars),
            project: self.project.or_else(|| weaker.project.clone()),
        }
    }

    pub(crate) fn discovery(&self) -> Discovery {
        self.discovery.unwrap_or(Discovery::All)
    }

    /// Whether the docs map is sent.
    pub(crate) fn docs(&self) -> bool {
        self.docs.unwrap_or(true)
    }

    /// Whether the project index is kept.
    pub(crate) fn index(&self) -> bool {
        self.index.unwrap_or(true)
    }

    pub(crate) fn index_max_files(&self) -> usize {
        self.index_max_files.unwrap_or(5_000)
    }

    /// Whether the project's memories are delivered.
    pub(crate) fn knowledge(&self) -> bool {
        self.knowledge.unwrap_or(true)
    }

    pub(crate) fn max_memory_chars(&self) -> usize {
        self.max_memory_chars.unwrap_or(8_000)
    }

    /// The project's name among knowledge items.
    pub(crate) fn project(&self) -> Option<&str> {
        self.project.as_deref()
    }

    /// The budget for all instruction files but kinet's own.
    pub(crate) fn max_instruction_chars(&self) -> usize {
        self.max_instruction_chars.unwrap_or(40_000)
    }

    pub(super) fn instruction_files(&self) -> impl Iterator<Item = (&Path, NamedBy)> {
        let users = self.instruction_files.iter().map(|path| (path.as_path(), NamedBy::User));
        users.chain(self.repository_files.iter().map(|path| (path.as_path(), NamedBy::Repository)))
    }

    /// The cap on `KINET.md`.
    pub(crate) fn max_rules_chars(&self) -> usize {
        self.max_rules_chars.unwrap_or(8_000)
    }

    /// The cap on `KINET-CONTEXT.md`.
    pub(crate) fn max_context_chars(&self) -> usize {
        self.max_context_chars.unwrap_or(12_000)
    }

    /// The cap on `AGENTS.md` or `CLAUDE.md` under minimal discovery.
    pub(crate) fn max_agents_chars(&self) -> usize {
        self.max_agents_chars.unwrap_or(8_000)
    }
}
