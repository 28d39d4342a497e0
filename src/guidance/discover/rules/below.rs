//! The rules of the folders that do not lie on the way to the working directory. Each applies to its own folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;

use super::budget::MAIN_LIST;
use super::found::{Found, wording};
use super::pieces::{self, ON_MATCH_REASON};
use super::search;
use crate::blocks::{Globs, Piece, PieceStatus, When};
use crate::event::Notice;
use crate::guidance::discover::Request;
use crate::workspace::git_folder;

/// These bring no rules, whatever git ignores.
const FOREIGN: [&str; 5] = [".git", ".claude", "node_modules", "site-packages", ".venv"];
const MAX_WALKED: usize = 200_000;

/// Adds the rules of `folder` to `pieces`, which hold those of the folders above it. `None` if it has none.
pub(crate) fn add(request: &Request<'_>, folder: &Path, pieces: &mut Vec<Piece>) -> Option<Vec<Notice>> {
    let project = request.project;
    let has_any = || search::entry_names().any(|name| folder.join(name).symlink_metadata().is_ok());
    if project.cwd.starts_with(folder) || !folder.is_dir() || !has_any() || is_ignored(folder, &project.root) {
        return None;
    }
    let (mut found, label) = (Found::new(request), project.label(folder));
    search::search_folder(&mut found, folder, 2);
    let guidance = pieces::finish(found, &[&project.root, folder], &format!("{MAIN_LIST}:{label}"));
    for mut piece in guidance.blocks.pieces {
        confine(&mut piece, folder, &label);
        merge(piece, folder, pieces);
    }
    Some(guidance.notices)
}

/// Makes a piece a rule for `folder`, and has its heading say so.
fn confine(piece: &mut Piece, folder: &Path, label: &str) {
    let files = if piece.report.globs.is_empty() { "the files".to_owned() } else { piece.report.globs.join(", ") };
    // What it imports from elsewhere may serve other folders too.
    if piece.path.as_ref().is_none_or(|path| path.starts_with(folder)) {
        piece.text = piece.text.replacen("\n\n", &format!(", for {files} in {label}/\n\n"), 1);
    }
    if piece.when == When::Always {
        let mut globs = Globs::default();
        globs.add(vec![folder.to_owned()], &["**".to_owned()]);
        piece.defer(When::OnMatch(globs), ON_MATCH_REASON);
        piece.report.globs = vec![format!("{label}/**")];
    }
}

/// Adds a piece, unless the model would have its text for all of `folder` anyway.
fn merge(mut piece: Piece, folder: &Path, pieces: &mut Vec<Piece>) {
    if let Some(known) = pieces.iter_mut().find(|known| known.report.source == piece.report.source) {
        match (&mut known.when, &piece.when) {
            (When::OnMatch(globs), When::OnMatch(more)) => globs.join(more.clone()),
            (When::Never | When::Described, When::OnMatch(_)) => *known = piece,
            _ => {}
        }
        return;
    }
    let said = |piece: &Piece| wording(piece.text.split_once("\n\n").unwrap_or_default().1);
    let covers_folder = |known: &&Piece| match &known.when {
        When::OnMatch(globs) => globs.matching(folder).any(|(_, pattern)| pattern == "**"),
        when => matches!(when, When::Always | When::Native),
    };
    let own = matches!(piece.when, When::OnMatch(_)).then(|| said(&piece));
    if let Some(copy) = own.and_then(|own| pieces.iter().filter(covers_folder).find(|known| said(known) == own)) {
        piece.defer(When::Never, format!("{} has the same text", copy.report.source));
        piece.report.status = PieceStatus::Duplicate;
    }
    let end_of_block = pieces.partition_point(|other| other.report.block <= piece.report.block);
    pieces.insert(end_of_block, piece);
}

fn is_ignored(folder: &Path, root: &Path) -> bool {
    let Ok(inside) = folder.strip_prefix(root) else { return true };
    let nested = folder.ancestors().skip(1).take_while(|above| above.starts_with(root));
    let lists =
        nested.map(|above| (above, above.join(".gitignore"))).chain([(root, git_folder(root).join("info/exclude"))]);
    let mut verdicts = lists.filter(|(_, list)| list.is_file()).filter_map(|(base, list)| {
        let mut patterns = GitignoreBuilder::new(base);
        patterns.add(list);
        let patterns = patterns.build().ok()?;
        let verdict = patterns.matched_path_or_any_parents(folder, true);
        (!verdict.is_none()).then(|| verdict.is_ignore())
    });
    inside.iter().any(|name| FOREIGN.iter().any(|foreign| name == *foreign)) || verdicts.next() == Some(true)
}

/// The project's files and folders, but for the ignored ones. It is for reports, since no turn waits for a walk.
pub(crate) fn walk(root: &Path) -> impl Iterator<Item = PathBuf> {
    let mut walker = WalkBuilder::new(root);
    walker.hidden(false).ignore(false).git_global(false).parents(false).require_git(false);
    walker.filter_entry(|entry| entry.file_name() == ".claude" || FOREIGN.iter().all(|it| entry.file_name() != *it));
    walker.build().flatten().take(MAX_WALKED).map(ignore::DirEntry::into_path)
}

/// Every folder of the project that may have rules.
pub(crate) fn folders(root: &Path) -> BTreeSet<PathBuf> {
    let names: BTreeSet<_> = search::entry_names().collect();
    let may_be_rules =
        |path: &PathBuf| path.file_name().and_then(|name| name.to_str()).is_some_and(|it| names.contains(it));
    walk(root).filter(may_be_rules).filter_map(|path| Some(path.parent()?.to_owned())).collect()
}
