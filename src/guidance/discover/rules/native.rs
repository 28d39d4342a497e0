//! Working out, from an engine's manifest, which files it loads by itself.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use super::condition::{Condition, Tool};
use super::found::{File, Found, Origin, Owner, settled};
use super::markdown;
use super::search::{MARKDOWN, add_folder};
use crate::base::{files, text};
use crate::event::Notice;
use crate::guidance::discover::Request;
use crate::workspace::git_folder;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Sorts the files above the repository after the user's own, and tells the two apart.
const ABOVE_ROOT: usize = usize::MAX;

pub(super) fn is_users_own(file: &File) -> bool {
    file.owner == Owner::User && file.order.get(1) != Some(&ABOVE_ROOT)
}

pub(super) fn mark(found: &mut Found<'_>) {
    let request = found.request;
    let loads = request.loads;
    let switch = loads.off_variable.as_ref().and_then(|name| request.environment.get(name));
    if switch.is_some_and(|value| !matches!(value, "0" | "false")) {
        return;
    }
    let home = loads.home.as_ref().and_then(|home| found.user_folder(home.variable.as_deref(), &home.folder));
    if let Some((table, home)) = loads.home.as_ref().zip(home.as_ref()) {
        let origin = Origin { tool: tool(found), owner: Owner::User, depth: 0 };
        let file = table.files.iter().map(|name| home.join(name)).find(|path| has_text(path));
        let mut loaded = Vec::from_iter(file.and_then(|path| found.add_file(&path, origin)));
        for name in &table.rule_folders {
            loaded.extend(add_folder(found, &home.join(name), origin, MARKDOWN));
        }
        loaded.into_iter().for_each(|index| adopt(found, index));
    }
    if !(loads.needs_trust && request.trust_withheld) {
        let loaded = project_files(found, home.as_deref());
        adopt_within_limit(found, loaded, home.as_deref());
    }
}

/// Skips the files of the engine's own kinds that its settings exclude.
pub(super) fn leave_out_excluded(found: &mut Found<'_>) {
    let (excluded, key) = (excluded(found), found.request.loads.excludes.as_deref().unwrap_or_default());
    let is_its_own = |file: &&mut File| matches!(file.tool, Tool::Claude | Tool::Agents);
    for file in found.files.iter_mut().filter(is_its_own).filter(|file| excluded.is_match(&file.path)) {
        file.skip(format!("{key} in the engine's settings leaves it out"));
        file.native = false;
    }
}

fn excluded(found: &Found<'_>) -> GlobSet {
    let Request { loads, project, trust_withheld, .. } = found.request;
    let Some((key, home)) = loads.excludes.as_ref().zip(loads.home.as_ref()) else { return GlobSet::empty() };
    let own = project.cwd.join(home.folder.file_name().unwrap_or_default());
    let own =
        ["settings.json", "settings.local.json"].map(|name| own.join(name)).into_iter().filter(|_| !trust_withheld);
    let users = found.user_folder(home.variable.as_deref(), &home.folder).map(|folder| folder.join("settings.json"));
    let listed = |path: PathBuf| -> Option<Vec<String>> {
        let settings: serde_json::Value =
            serde_json::from_str(&files::read_text(&path, MAX_SETTINGS_BYTES).ok()?).ok()?;
        serde_json::from_value(settings.get(key)?.clone()).ok()
    };
    let patterns = own.chain(users).filter_map(listed).flatten();
    let globs = patterns.filter_map(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build().ok());
    GlobSet::new(globs).unwrap_or_default()
}

/// The format of a file that only the engine looks for.
fn tool(found: &Found<'_>) -> Tool {
    if found.request.loads.strips_markup { Tool::Claude } else { Tool::Agents }
}

fn has_text(path: &Path) -> bool {
    const MAX_BLANK_BYTES: u64 = 256;
    path.is_file() && !files::read_text(path, MAX_BLANK_BYTES).is_ok_and(|text| text.trim().is_empty())
}

/// What the engine loads from the project and above it, in its own order.
fn project_files(found: &mut Found<'_>, home: Option<&Path>) -> Vec<usize> {
    let (project, loads) = (found.request.project, found.request.loads);
    // A worktree that lies inside its main checkout gets nothing from that.
    let main = settled(&git_folder(&project.root)).with_file_name("");
    let is_loaded =
        |folder: &&Path| loads.above_root && !(project.root.starts_with(&main) && folder.starts_with(&main));
    let above = project.root.ancestors().skip(1).filter(is_loaded).map(|folder| (0, folder));
    let mut folders: Vec<(usize, &Path)> = above.collect();
    folders.reverse();
    folders.extend((1..).zip(project.folders()));
    let paths = |folder: &Path, names: &[String]| -> Vec<PathBuf> {
        let is_users = |path: &PathBuf| path.parent() != Some(folder) && path.parent() == home;
        names.iter().map(|name| folder.join(name)).filter(|path| !is_users(path)).collect()
    };
    let (mut own, excluded) = (folders.iter().flat_map(|(_, folder)| paths(folder, &loads.files)), excluded(found));
    let has_own = own.any(|path| has_text(&path) && !excluded.is_match(&path));
    let names = if has_own || loads.fallback_files.is_empty() { &loads.files } else { &loads.fallback_files };

    let mut loaded = Vec::new();
    for (depth, folder) in folders {
        let known = found.files.len();
        let origin = Origin { tool: tool(found), owner: if depth == 0 { Owner::User } else { Owner::Project }, depth };
        let present = paths(folder, names).into_iter().filter(|path| path.is_file());
        for path in present.take(if loads.one_per_folder { 1 } else { names.len() }) {
            loaded.extend(found.add_file(&path, origin));
        }
        for path in paths(folder, &loads.rule_folders) {
            let rules = add_folder(found, &path, origin, MARKDOWN);
            loaded.extend(rules.into_iter().filter(|index| !links_out(&found.files[*index], &project.cwd)));
        }
        found.files[known..].iter_mut().filter(|_| depth == 0).for_each(|file| file.order.insert(1, ABOVE_ROOT));
    }
    loaded
}

/// A linked rule is to the engine what an import is: it is followed only within the working directory.
fn links_out(file: &File, cwd: &Path) -> bool {
    file.contents.as_ref().is_some_and(|contents| contents.real != file.path && !contents.real.starts_with(cwd))
}

/// Marks a file as one that the engine loads, with the text that the engine will make of it.
pub(super) fn adopt(found: &mut Found<'_>, index: usize) {
    let file = &mut found.files[index];
    let Some(contents) = file.contents.as_ref().filter(|_| !file.native && !file.garbled_by_engine) else { return };
    let Request { loads, project, .. } = found.request;
    if matches!(file.condition, Condition::Globs(_)) && loads.excludes.is_some() {
        return file.is_taken_over = true;
    } else if loads.is_below(&file.path, &project.cwd) {
        return;
    } else if contents.is_utf16 {
        file.garbled_by_engine = true;
        let effect = "the engine misreads it, so kinet sends it too";
        let message = format!("{} is not UTF-8, and {effect}. Save it as UTF-8.", file.source);
        return found.notices.push(Notice::warning("rule_mistake", message));
    }
    file.body = if found.request.loads.strips_markup { markdown::plain(&contents.text) } else { contents.text.clone() };
    file.native = true;
}

/// The file that crosses the engine's limit is cut by it. Those after it are left for kinet to send.
fn adopt_within_limit(found: &mut Found<'_>, loaded: Vec<usize>, home: Option<&Path>) {
    let limit = found.request.loads.limit.as_ref();
    let setting = limit.and_then(|limit| limit.setting.as_deref());
    let total = limit.map_or(usize::MAX, |limit| users_limit(home, setting).unwrap_or(limit.bytes));
    let mut room = total;
    for index in loaded {
        if room == 0 {
            break;
        }
        adopt(found, index);
        let file = &mut found.files[index];
        let Some(bytes) = file.contents.as_ref().map(|contents| &contents.bytes) else { continue };
        if bytes.len() > room && file.native {
            let cut = format!("loads only the first {room} of its {} bytes", bytes.len());
            let raise = setting.map(|key| format!(", or raise {key} in the engine's config.toml")).unwrap_or_default();
            let message = format!("{}: the engine {cut}. Shorten it{raise}.", file.source);
            found.notices.push(Notice::warning("guidance_cut", message));
            let kept = String::from_utf8_lossy(&bytes[..room]);
            let kept = text::decode(kept.trim_end_matches(char::REPLACEMENT_CHARACTER).as_bytes());
            file.body = kept.unwrap_or_default().trim().to_owned();
            file.engine_cut = Some(format!("the engine {cut}"));
        }
        room = room.saturating_sub(bytes.len());
    }
}

fn users_limit(home: Option<&Path>, setting: Option<&str>) -> Option<usize> {
    let text = files::read_text(&settled(home?).join("config.toml"), MAX_SETTINGS_BYTES).ok()?;
    text.parse::<toml::Table>().ok()?.get(setting?)?.as_integer()?.try_into().ok()
}
