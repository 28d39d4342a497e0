//! Keeping one copy of each text.

use std::collections::BTreeMap;

use super::condition::Condition;
use super::found::{File, Found};
use super::markdown;
use crate::blocks::PieceStatus;
use crate::event::Notice;

pub(super) fn mark(found: &mut Found<'_>) {
    let files = &mut found.files;
    let mut best_first: Vec<usize> = (0..files.len()).filter(|index| files[*index].is_usable()).collect();
    best_first.sort_by_key(|index| strength(&files[*index]));
    let mut keepers: BTreeMap<String, usize> = BTreeMap::new();
    for index in best_first {
        let keeper = *keepers.entry(wording(&files[index])).or_insert(index);
        let (file, kept) = (&files[index], &files[keeper]);
        if keeper == index || !covers(kept, file) {
            continue;
        }
        let [real, kept_real] = [file, kept].map(|file| file.contents.as_ref().map(|contents| &contents.real));
        if file.native && real != kept_real {
            let message = format!("The engine loads both {} and its copy, {}. Remove one.", kept.source, file.source);
            let is_in_project = file.depth > 0 && kept.depth > 0;
            found.notices.extend(is_in_project.then(|| Notice::warning("rule_mistake", message)));
            continue;
        }
        let source = kept.source.clone();
        files[index].left_out = Some((PieceStatus::Duplicate, format!("{source} has the same text")));
        files[index].duplicate_of = Some(source);
    }
}

/// The copy to keep is the one that applies most widely, and then the one that kinet cannot hold back.
fn strength(file: &File) -> impl Ord + '_ {
    let narrowness = match file.condition {
        Condition::Always | Condition::Never(_) => 0,
        Condition::Globs(_) => 1,
        Condition::Described => 2,
    };
    (narrowness, !file.native, file.rank())
}

/// A listed rule takes on the patterns of its copies, but one that the engine loads cannot.
fn covers(kept: &File, copy: &File) -> bool {
    match (&kept.condition, &copy.condition) {
        (Condition::Globs(kept_globs), Condition::Globs(globs)) if kept.native => {
            globs.iter().all(|glob| kept_globs.contains(glob))
        }
        _ => true,
    }
}

/// What a file says, apart from its spacing and from what some tools drop.
fn wording(file: &File) -> String {
    let text = file.contents.as_ref().map_or("", |contents| &contents.text);
    let plain = markdown::plain(text);
    if plain.is_empty() { text } else { &plain }.split_whitespace().collect::<Vec<_>>().join(" ")
}
