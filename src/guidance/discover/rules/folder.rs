//! Walking a folder of rules, within bounds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::found::{Found, Origin};
use super::read::{self, Problem};
use crate::event::Notice;

const MAX_ENTRIES: usize = 500;

/// Adds everything under `top`, and returns the files whose names end in one of `endings`.
pub(super) fn add(found: &mut Found<'_>, top: &Path, origin: Origin, endings: &[&str]) -> Vec<usize> {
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
        if origin.tool.other_folders().iter().any(|name| top.join(name) == path) {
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
    let real = read::resolve(folder, origin.owner, found.request.project)?;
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
