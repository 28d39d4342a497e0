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
    docs: Option<bool>,
    index: Option<bool>,
    index_max_files: Option<usize>,
    knowledge: Option<bool>,
    max_memory_chars: Option<usize>,
    project: Option<String>,
    /// If these are a repository's settings, the user's.
    #[serde(skip)]
    weaker: Option<Box<Self>>,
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

impl ContextSettings {
    /// A repository's settings, with the user's, which are `weaker`, filling the gaps.
    pub(crate) fn over(self, weaker: &Self) -> Self {
        Self { weaker: Some(Box::new(weaker.clone())), ..self }
    }

    fn get<'a, T>(&'a self, field: impl Fn(&'a Self) -> Option<T>) -> Option<T> {
        field(self).or_else(|| field(self.weaker.as_ref()?))
    }

    /// The project's name among knowledge items.
    pub(crate) fn project(&self) -> Option<&str> {
        self.get(|it| it.project.as_deref())
    }

    /// Each with whether the user named it, and not the repository.
    pub(super) fn instruction_files(&self) -> impl Iterator<Item = (&Path, bool)> {
        let layers = self.weaker.as_deref().into_iter().chain([self]);
        layers.flat_map(|layer| layer.instruction_files.iter().map(|path| (path.as_path(), layer.weaker.is_none())))
    }
}

/// Gives each setting a method of its name, for its value or else its default.
macro_rules! defaults {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr,)*) => {
        impl ContextSettings {$(
            $(#[$doc])*
            pub(crate) fn $name(&self) -> $type {
                self.get(|it| it.$name).unwrap_or($default)
            }
        )*}
    };
}

defaults! {
    discovery: Discovery = Discovery::All,
    /// Whether the docs map is sent.
    docs: bool = true,
    /// Whether the project index is kept.
    index: bool = true,
    index_max_files: usize = 5_000,
    /// Whether the project's memories are delivered.
    knowledge: bool = true,
    max_memory_chars: usize = 8_000,
    /// The budget for all instruction files but kinet's own.
    max_instruction_chars: usize = 40_000,
    /// The cap on `KINET.md`.
    max_rules_chars: usize = 8_000,
    /// The cap on `KINET-CONTEXT.md`.
    max_context_chars: usize = 12_000,
    /// The cap on `AGENTS.md` or `CLAUDE.md` under minimal discovery.
    max_agents_chars: usize = 8_000,
}
