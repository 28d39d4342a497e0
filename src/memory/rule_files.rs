//! Changing `AGENTS.md` or `KINET.md`, once the user has agreed.

use super::places::{Versions, read_if_present};
use super::plan::{Action, Plan, Planned, difference, refuse_secrets};
use super::{Places, RuleDraft};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::Decoded;

const FILES: [&str; 2] = ["AGENTS.md", "KINET.md"];

pub(super) fn plan<'a>(places: &'a Places, draft: &RuleDraft) -> Planned<'a> {
    let (name, new) = (draft.file.clone(), draft.text.trim());
    if !FILES.contains(&name.as_str()) {
        return Err(Error::invalid(format!("{name:?} cannot be changed this way. Choose AGENTS.md or KINET.md.")));
    }
    refuse_secrets(places, new)?;
    // One rule file is often a link to another beside it.
    let target = places.root.join(&name).canonicalize().ok();
    let sibling = target.filter(|real| real.parent() == Some(&places.root) && real.extension() == Some("md".as_ref()));
    let path = sibling.map_or_else(|| places.in_project(&name), Ok)?;
    let before = read_if_present(&path)?;
    let Decoded { text: old, form, .. } = files::decode_to_edit(&path, before.as_deref().unwrap_or_default())?;
    let changed = match draft.replaces.as_deref().filter(|replaced| !replaced.is_empty()) {
        Some(replaced) if new.contains(replaced) && old.contains(new) => old.clone(),
        Some(replaced) if old.matches(replaced).count() == 1 => old.replacen(replaced, new, 1),
        _ if !new.is_empty() && old.contains(new) => old.clone(),
        Some(_) => return Err(Error::invalid(format!("the text to replace must occur once in {name}"))),
        None if new.is_empty() => return Err(Error::invalid("the text is empty. Say what the rule is.")),
        None => crate::blocks::paragraphs([old.trim_end(), new]) + "\n",
    };
    let after = if changed == old { before.clone() } else { Some(form.file(&changed)) };
    Ok(Plan {
        action: Action::saving(before.is_some()),
        subject: "the rule file",
        name: name.clone(),
        is_automatic: false,
        folder: places.root.clone(),
        readers: Readers::Anyone,
        changes: difference(&path, before.as_deref(), after.as_deref()).into_iter().collect(),
        warnings: Vec::new(),
        commit: Box::new(move || {
            let Some(after) = after.filter(|after| Some(after) != before.as_ref()) else { return Ok(None) };
            let kept = before.map(|bytes| Versions::of(places, &places.root, &name).keep_file(&bytes)).transpose()?;
            files::replace(&path, &after, Readers::Anyone).map(|()| kept)
        }),
    })
}
