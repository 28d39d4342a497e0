//! Where each tool keeps its rules.

/// Whose format a file is in. When the budget is short, earlier ones keep their text first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tool {
    /// Named by `instruction_files`.
    Configured,
    Agents,
    /// kinet's own files, which have caps of their own.
    Kinet,
    Malac,
    Claude,
    Gemini,
    Copilot,
    Cursor,
    Windsurf,
    Cline,
}

pub(super) enum Shape {
    /// One file that always applies.
    File,
    /// A tree of rules with these endings, each with front matter that says when it applies.
    Folder(&'static [&'static str]),
    FileOrFolder(&'static [&'static str]),
}

pub(super) const AGENTS_FILE: &str = "AGENTS.md";
pub(super) const AGENTS_OVERRIDE: &str = "AGENTS.override.md";
pub(super) const CONTEXT_FILE: &str = "KINET-CONTEXT.md";
pub(super) const MARKDOWN: &[&str] = &[".md"];

/// What is looked for in `KINET_HOME`.
pub(super) const HOME_FILES: &[(&str, Tool)] =
    &[(AGENTS_FILE, Tool::Agents), ("CLAUDE.md", Tool::Claude), ("KINET.md", Tool::Kinet)];

/// What is looked for in each folder of the project, in the order of delivery.
pub(super) const PROJECT_FORMATS: &[(&str, Tool, Shape)] = &[
    (AGENTS_OVERRIDE, Tool::Agents, Shape::File),
    (AGENTS_FILE, Tool::Agents, Shape::File),
    ("MALAC.md", Tool::Malac, Shape::File),
    ("CLAUDE.md", Tool::Claude, Shape::File),
    (".claude/CLAUDE.md", Tool::Claude, Shape::File),
    (".claude/rules", Tool::Claude, Shape::Folder(MARKDOWN)),
    ("CLAUDE.local.md", Tool::Claude, Shape::File),
    ("GEMINI.md", Tool::Gemini, Shape::File),
    (".github/copilot-instructions.md", Tool::Copilot, Shape::File),
    (".github/instructions", Tool::Copilot, Shape::Folder(&[".instructions.md"])),
    (".cursorrules", Tool::Cursor, Shape::File),
    (".cursor/rules", Tool::Cursor, Shape::Folder(&[".mdc"])),
    (".windsurfrules", Tool::Windsurf, Shape::File),
    (".devin/rules", Tool::Windsurf, Shape::Folder(MARKDOWN)),
    (".windsurf/rules", Tool::Windsurf, Shape::Folder(MARKDOWN)),
    (".clinerules", Tool::Cline, Shape::FileOrFolder(&[".md", ".txt"])),
    ("KINET.md", Tool::Kinet, Shape::File),
    (CONTEXT_FILE, Tool::Kinet, Shape::File),
];

impl Tool {
    /// The folders at the top of its rule folder that hold other things than rules.
    pub(super) fn other_folders(self) -> &'static [&'static str] {
        if self == Self::Cline { &["hooks", "skills", "workflows"] } else { &[] }
    }

    /// How long a chain of `@path` imports may be. Zero for a tool that has none.
    pub(super) fn import_hops(self) -> usize {
        match self {
            Self::Configured | Self::Agents | Self::Malac | Self::Claude => 4,
            Self::Gemini => 5,
            Self::Kinet | Self::Copilot | Self::Cursor | Self::Windsurf | Self::Cline => 0,
        }
    }
}
