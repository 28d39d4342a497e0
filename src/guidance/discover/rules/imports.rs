//! Following `@path` imports.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::condition::{Condition, Tool};
use super::found::{File, Found, Origin, Owner, settled_file};
use super::{markdown, native};
use crate::event::Notice;

/// How many `@words` are looked up in all.
const MAX_IMPORTS: usize = 500;

pub(super) fn follow(found: &mut Found<'_>) {
    let always = |file: &File| file.is_usable() && file.condition == Condition::Always;
    let starts: Vec<usize> = (0..found.files.len()).filter(|index| always(&found.files[*index])).collect();
    if found.request.loads.imports {
        let native = starts.iter().copied().filter(|index| found.files[*index].native).collect();
        walk(found, native, true);
    }
    walk(found, starts, false);
    for file in found.files.iter_mut().filter(|file| always(file) && !file.native && file.tool.import_hops() > 0) {
        if file.body.split_whitespace().all(|word| word.starts_with('@') && word.contains('.')) {
            file.skip("it holds only imports, which are pieces of their own");
        }
    }
}

/// Breadth first, so that each file is reached by its shortest chain. With `as_engine`, it goes only where the engine
/// does, and marks what it reaches as native.
fn walk(found: &mut Found<'_>, starts: Vec<usize>, as_engine: bool) {
    let mut seen: BTreeSet<usize> = starts.iter().copied().collect();
    let mut queue: VecDeque<_> =
        starts.into_iter().map(|index| (index, found.files[index].tool.import_hops())).collect();
    queue.retain(|(_, hops)| *hops > 0);
    let mut looked_up = 0;
    while let Some((importer, hops_left)) = queue.pop_front() {
        for target in targets(&found.files[importer]) {
            looked_up += 1;
            if looked_up > MAX_IMPORTS {
                let source = &found.files[importer].source;
                let message =
                    format!("Imports stop in {source}, after {MAX_IMPORTS} `@words`. Put the others in backticks.");
                found.notices.extend((!as_engine).then(|| Notice::warning("guidance_cut", message)));
                return;
            }
            let Some(path) = locate(found, importer, &target) else { continue };
            if as_engine && !(hops_left > 0 && engine_follows(found, importer, &path)) {
                continue;
            }
            let Some(imported) = add(found, importer, &target, &path, hops_left) else { continue };
            if as_engine {
                native::adopt(found, imported);
            }
            let file = &found.files[imported];
            if file.is_usable() && (file.native || !as_engine) && seen.insert(imported) {
                queue.push_back((imported, hops_left.saturating_sub(1)));
            }
        }
    }
}

/// The paths that a file imports, as written.
fn targets(file: &File) -> Vec<String> {
    // A space in a name is written `\ `.
    let prose = markdown::prose(&file.body).replace("\\ ", "\0");
    let words = prose.split_whitespace().filter_map(|word| word.strip_prefix('@')?.split('#').next());
    let may_start = |c: char| c.is_ascii_alphanumeric() || "./_".contains(c) || (c == '~' && file.tool != Tool::Gemini);
    words.filter(|word| word.starts_with(may_start)).map(|word| word.replace('\0', " ")).collect()
}

fn locate(found: &Found<'_>, importer: usize, target: &str) -> Option<PathBuf> {
    let folder = found.files[importer].contents.as_ref()?.real.parent()?;
    let path = folder.join(found.request.environment.expand_home(Path::new(target)));
    (!path.is_dir()).then(|| settled_file(&path))
}

/// The engine would ask before it left the working directory, and nobody is there to answer.
fn engine_follows(found: &Found<'_>, importer: usize, path: &Path) -> bool {
    let is_free = native::is_users_own(&found.files[importer]);
    path.canonicalize().is_ok_and(|real| is_free || real.starts_with(&found.request.project.cwd))
}

/// Adds an import, or the reason why it fails. `None` unless there is a file to go on with.
fn add(found: &mut Found<'_>, importer: usize, target: &str, path: &Path, hops_left: usize) -> Option<usize> {
    let from = &found.files[importer];
    let owner = if native::is_users_own(from) { found.owner_of(path) } else { Owner::Project };
    let (origin, source, order) =
        (Origin { tool: from.tool, owner, depth: from.depth }, from.source.clone(), from.order.clone());
    let warn = |fix: &str| Notice::warning("rule_mistake", format!("{source} imports {target:?}, {fix}"));
    let known = found.files.len();
    let added = if path.symlink_metadata().is_err() {
        let unpunctuated = locate(found, importer, target.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']));
        let fix = match unpunctuated {
            Some(meant) if meant.is_file() => "which does not exist. Put a space before the punctuation.",
            _ if target.ends_with(".md") => "which does not exist. Correct the path, or put it in backticks.",
            // A handle or a package's name.
            _ => return None,
        };
        found.add_skipped(path, origin, &format!("{source} imports it, but it does not exist"), Some(warn(fix)));
        None
    } else if hops_left == 0 {
        let notice = warn("at the end of too long a chain. Import it from an earlier file.");
        found.add_skipped(path, origin, "the chain of imports that leads to it is too long", Some(notice));
        None
    } else {
        found.add_file(path, origin)
    };
    if let Some(new) = found.files.get_mut(known) {
        new.order = [order, vec![known]].concat();
    }
    added.inspect(|index| found.files[*index].condition = Condition::Always)
}
