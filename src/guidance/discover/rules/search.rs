//! Looking in the places where instruction files are kept. Nothing else is ever listed or opened.

use std::path::Path;

use super::condition::Condition;
use super::folder;
use super::formats::{AGENTS_FILE, AGENTS_OVERRIDE, HOME_FILES, PROJECT_FORMATS, Shape, Tool};
use super::found::{Found, Origin, settled, settled_file};
use super::read::Owner;
use crate::event::Notice;
use crate::guidance::discover::settings::NamedBy;

pub(super) fn search(found: &mut Found<'_>) {
    let request = found.request;
    let users = |tool| Origin { tool, owner: Owner::User, depth: 0 };
    let kinet_home = settled(request.kinet_home);
    for (name, tool) in HOME_FILES {
        found.add_file(&kinet_home.join(name), users(*tool));
    }
    if let Some(claude_home) = found.user_folder(Some("CLAUDE_CONFIG_DIR"), Path::new("~/.claude")) {
        found.add_file(&claude_home.join("CLAUDE.md"), users(Tool::Claude));
    }
    let folders = request.project.folders();
    for (depth, folder) in (1..).zip(&folders) {
        search_folder(found, folder, depth);
    }
    for (name, named_by) in request.settings.instruction_files() {
        add_configured(found, name, named_by == NamedBy::User, folders.len() + 1);
    }
}

fn search_folder(found: &mut Found<'_>, folder: &Path, depth: usize) {
    for (name, tool, shape) in PROJECT_FORMATS {
        let (path, origin) = (folder.join(name), Origin { tool: *tool, owner: Owner::Project, depth });
        match shape {
            Shape::Folder(endings) => drop(folder::add(found, &path, origin, endings)),
            Shape::FileOrFolder(endings) if path.is_dir() => drop(folder::add(found, &path, origin, endings)),
            Shape::File | Shape::FileOrFolder(_) => drop(found.add_file(&path, origin)),
        }
    }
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
