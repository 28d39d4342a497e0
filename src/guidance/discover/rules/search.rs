//! Looking in the places where each tool keeps its rules. Nothing else is ever listed or opened.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::condition::{Condition, Tool};
use super::found::{CONTEXT_FILE, Found, Origin, Owner, Problem, resolve, settled, settled_file};
use crate::event::Notice;

const AGENTS_FILE: &str = "AGENTS.md";
const AGENTS_OVERRIDE: &str = "AGENTS.override.md";
pub(super) const MARKDOWN: &[&str] = &[".md"];
/// The folders at the top of Cline's rule folder that hold other things than rules.
const CLINE_OTHER_FOLDERS: [&str; 3] = ["hooks", "skills", "workflows"];
const MAX_ENTRIES: usize = 500;

/// What is looked for in `KINET_HOME`.
const HOME_FILES: &[(&str, Tool)] =
    &[(AGENTS_FILE, Tool::Agents), ("CLAUDE.md", Tool::Claude), ("KINET.md", Tool::Kinet)];

/// What is looked for in each folder of the project, in the order of delivery. One with endings is a tree of rules,
/// each with front matter that says when it applies. One without is a file that always applies.
const PROJECT_FORMATS: &[(&str, Tool, &[&str])] = &[
    (AGENTS_OVERRIDE, Tool::Agents, &[]),
    (AGENTS_FILE, Tool::Agents, &[]),
    ("MALAC.md", Tool::Malac, &[]),
    ("CLAUDE.md", Tool::Claude, &[]),
    (".claude/CLAUDE.md", Tool::Claude, &[]),
    (".claude/rules", Tool::Claude, MARKDOWN),
    ("CLAUDE.local.md", Tool::Claude, &[]),
    ("GEMINI.md", Tool::Gemini, &[]),
    (".github/copilot-instructions.md", Tool::Copilot, &[]),
    (".github/instructions", Tool::Copilot, &[".instructions.md"]),
    (".cursorrules", Tool::Cursor, &[]),
    (".cursor/rules", Tool::Cursor, &[".mdc"]),
    (".windsurfrules", Tool::Windsurf, &[]),
    (".devin/rules", Tool::Windsurf, MARKDOWN),
    (".windsurf/rules", Tool::Windsurf, MARKDOWN),
    (".clinerules", Tool::Cline, &[".md", ".txt"]),
    (".cline/rules", Tool::Cline, &[".md", ".txt"]),
    ("KINET.md", Tool::Kinet, &[]),
    (CONTEXT_FILE, Tool::Kinet, &[]),
];

/// Whether a file or folder of this name is one in which some format keeps rules.
pub(crate) fn holds_rules(name: &std::ffi::OsStr) -> bool {
    entry_names().any(|known| name == known)
}

pub(super) fn search(found: &mut Found<'_>) {
    let request = found.request;
    let users = |tool| Origin { tool, owner: Owner::User, depth: 0 };
    let kinet_home = settled(request.kinet_home);
    for (name, tool) in HOME_FILES {
        found.add_file(&kinet_home.join(name), users(*tool));
    }
    if let Some(claude_home) = found.user_folder(Some("CLAUDE_CONFIG_DIR"), Path::new("~/.claude")) {
        found.add_file(&claude_home.join("CLAUDE.md"), users(Tool::Claude));
        add_folder(found, &claude_home.join("rules"), users(Tool::Claude), MARKDOWN);
    }
    if let Some(codex_home) = found.user_folder(Some("CODEX_HOME"), Path::new("~/.codex")) {
        for name in [AGENTS_OVERRIDE, AGENTS_FILE] {
            found.add_file(&codex_home.join(name), users(Tool::Agents));
        }
        apply_override(found, &codex_home);
    }
    let folders = request.project.folders();
    for (depth, folder) in (1..).zip(&folders) {
        search_folder(found, folder, depth);
    }
    for (name, by_user) in request.settings.instruction_files() {
        add_configured(found, name, by_user, folders.len() + 1);
    }
}

/// The names in a folder that may hold its rules.
pub(super) fn entry_names() -> impl Iterator<Item = &'static str> {
    PROJECT_FORMATS.iter().filter_map(|(name, ..)| name.split('/').next())
}

pub(super) fn search_folder(found: &mut Found<'_>, folder: &Path, depth: usize) {
    for (name, tool, endings) in PROJECT_FORMATS {
        let (path, origin) = (folder.join(name), Origin { tool: *tool, owner: Owner::Project, depth });
        // Cline's is either a file or a folder.
        if endings.is_empty() || (*tool == Tool::Cline && !path.is_dir()) {
            found.add_file(&path, origin);
        } else {
            add_folder(found, &path, origin, endings);
        }
    }
    apply_override(found, folder);
}

fn apply_override(found: &mut Found<'_>, folder: &Path) {
    let [replacement, replaced] = [AGENTS_OVERRIDE, AGENTS_FILE].map(|name| found.position(&folder.join(name)));
    if let Some(replaced) = replaced.filter(|_| replacement.is_some_and(|index| found.files[index].is_usable())) {
        found.files[replaced].condition = Condition::Never("AGENTS.override.md takes its place");
    }
}

fn add_configured(found: &mut Found<'_>, name: &Path, by_user: bool, depth: usize) {
    let request = found.request;
    let name = request.environment.expand_home(name);
    let named = request.project.root.join(&name);
    let path = settled_file(&named);
    // A repository must not be able to redirect, with a link, a name that the user gave for every project.
    let climbs = name.components().any(|part| part == std::path::Component::ParentDir);
    let owner = if by_user { found.owner_of(if climbs { &path } else { &named }) } else { Owner::Project };
    let origin = Origin { tool: Tool::Configured, owner, depth };
    match found.add_file(&path, origin) {
        Some(index) if found.files[index].tool == Tool::Kinet => {}
        Some(index) => {
            let file = &mut found.files[index];
            (file.tool, file.depth, file.condition) = (Tool::Configured, depth, Condition::Always);
        }
        // The user's list serves every project, and not every project has each file.
        None if by_user && name.is_relative() => {}
        None => {
            let message = format!("{} does not exist. Correct it in [context] instruction_files.", found.label(&path));
            found.add_skipped(&path, origin, "it does not exist", Some(Notice::warning("unreadable_file", message)));
        }
    }
}

/// Adds everything under `top`, within bounds, and returns the files whose names end in one of `endings`.
pub(super) fn add_folder(found: &mut Found<'_>, top: &Path, origin: Origin, endings: &[&str]) -> Vec<usize> {
    let mut rules = Vec::new();
    let mut visited = BTreeSet::new();
    let mut room = MAX_ENTRIES;
    let mut overflowed = false;
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        if path != top && !path.is_dir() {
            rules.extend(add_file(found, &path, origin, endings));
            continue;
        }
        if origin.tool == Tool::Cline && CLINE_OTHER_FOLDERS.iter().any(|name| top.join(name) == path) {
            continue;
        }
        match list(found, &path, origin, &mut visited, room + 1) {
            Ok(mut entries) => {
                overflowed |= entries.len() > room;
                entries.truncate(room);
                room -= entries.len();
                pending.extend(entries.into_iter().rev());
            }
            Err(Problem::Absent) => {}
            Err(problem) => drop(found.add_problem(&path, origin, &problem)),
        }
    }
    if overflowed {
        let reason = format!("only {MAX_ENTRIES} of its entries are read");
        let message = format!("{} is too full: {reason}. Move out what is not a rule.", found.label(top));
        found.add_skipped(top, origin, &reason, Some(Notice::warning("guidance_cut", message)));
    }
    rules
}

/// At most `limit` entries of a folder, in name order. None if a link has led here before.
fn list(
    found: &Found<'_>,
    folder: &Path,
    origin: Origin,
    visited: &mut BTreeSet<PathBuf>,
    limit: usize,
) -> Result<Vec<PathBuf>, Problem> {
    let real = resolve(folder, origin.owner, found.request.project)?;
    if !visited.insert(real) {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(folder).map_err(|cause| Problem::Unreadable(cause.into()))?;
    let mut entries: Vec<_> = entries.flatten().take(limit).map(|entry| entry.path()).collect();
    entries.sort();
    Ok(entries)
}

fn add_file(found: &mut Found<'_>, path: &Path, origin: Origin, endings: &[&str]) -> Option<usize> {
    let name = path.file_name()?.to_string_lossy();
    if endings.iter().any(|ending| name.ends_with(ending)) {
        return found.add_rule(path, origin);
    }
    let (name, endings) = (name.to_lowercase(), endings.join(" or "));
    let looks_like_a_rule = (name.ends_with(".md") || name.ends_with(".mdc")) && !name.starts_with("readme");
    let message = format!("{} is not read as a rule. Rename it to end in {endings}.", found.label(path));
    let notice = looks_like_a_rule.then(|| Notice::warning("rule_mistake", message));
    found.add_skipped(path, origin, &format!("its name does not end in {endings}"), notice);
    None
}
