//! The `write` and `edit` tools.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::json;

use super::disk;
use super::workspace::{Context, Output, arguments};
use crate::base::files::ReadError;
use crate::base::text::Decoded;
use crate::base::{lock, off_runtime};
use crate::engine::host_tools::CallFailure;
use crate::event::{Change, ToolKind};
use crate::process::is_placeholder;
use crate::tool::ToolSpec;
use crate::workspace::resolve;

/// Held from a file's last check until it is written, so that agents who work at once lose no change of another's.
static WRITING: Mutex<()> = Mutex::new(());

pub(super) fn write_spec() -> ToolSpec {
    let properties = json!({ "path": { "type": "string" }, "content": { "type": "string" } });
    let description = "Create a file, with any missing folders, or replace all of one that you have read.";
    ToolSpec::new("write", description, arguments(properties, &["path", "content"])).kind(ToolKind::Edit)
}

pub(super) fn edit_spec() -> ToolSpec {
    let properties = json!({
        "path": { "type": "string" },
        "old": { "type": "string", "description": "The exact text to replace. It must occur once." },
        "new": { "type": "string" },
        "all": { "type": "boolean", "description": "Replace every occurrence." },
    });
    let description = "Replace a piece of text in a file.";
    ToolSpec::new("edit", description, arguments(properties, &["path", "old", "new"])).kind(ToolKind::Edit)
}

#[derive(Deserialize)]
pub(super) struct Write {
    pub path: String,
    content: String,
}

#[derive(Deserialize)]
pub(super) struct Edit {
    pub path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

impl Write {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        change_file(context, &self.path.clone(), move |before, was_read| self.apply(before, was_read)).await
    }

    /// `read` shows neither line ends nor encodings, so the model cannot be meaning to change them.
    fn apply(self, before: Option<&[u8]>, was_read: bool) -> Result<Vec<u8>, String> {
        let Self { path, content } = self;
        let Some(before) = before.filter(|bytes| !bytes.is_empty()) else { return Ok(content.into_bytes()) };
        match Decoded::new(before) {
            Some(old) if old.is_lossy => {
                Err(format!("{path} is not UTF-8, so write would damage it. Have it saved as UTF-8 first."))
            }
            _ if !was_read => {
                Err(format!("{path} exists and you have not read it, so nothing was written. Read it first."))
            }
            Some(old) if old.form.file(&old.text) != before => {
                Err(format!("{path} has mixed line ends or a stray BOM, which write would lose. Use edit."))
            }
            Some(old) if old.text.as_bytes() != before => {
                Ok(old.form.file(&content.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
            }
            _ => Ok(content.into_bytes()),
        }
    }
}

impl Edit {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        change_file(context, &self.path.clone(), move |before, _| self.apply(before).map(String::into_bytes)).await
    }

    fn apply(&self, before: Option<&[u8]>) -> Result<String, String> {
        let path = &self.path;
        let before = before.ok_or_else(|| format!("{path} does not exist. Create it with write."))?;
        let before = str::from_utf8(before)
            .map_err(|_| format!("{path} is not UTF-8, so edit would damage it. Have it saved as UTF-8 first."))?;
        if self.old.is_empty() || self.old == self.new {
            return Err("`old` must not be empty, and must differ from `new`.".to_owned());
        }
        // `read` shows every line end as `\n`.
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let is_crlf = before.contains("\r\n") && before.contains(&with_crlf(&self.old));
        let (old, new) = match is_crlf {
            true => (with_crlf(&self.old), with_crlf(&self.new)),
            false => (self.old.clone(), self.new.clone()),
        };
        match before.matches(&old).count() {
            0 => Err(format!("`old` is not in {path}. Read the file and copy the text exactly, with its indentation.")),
            count if count == 1 || self.all == Some(true) => Ok(before.replace(&old, &new)),
            count => Err(format!("`old` occurs {count} times in {path}. Add the lines around it, or set `all`.")),
        }
    }
}

/// The bytes of a file, or `None` if there is no such file yet.
fn find(resolved: &Path) -> Result<Option<Vec<u8>>, String> {
    match disk::read(resolved) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(ReadError::Absent) => Ok(None),
        Err(_) if is_placeholder(resolved) => {
            Err(format!("{} cannot be made while a command runs. Stop your jobs first.", resolved.display()))
        }
        Err(cause) => Err(format!("{} {cause}.", resolved.display())),
    }
}

fn for_diff(bytes: &[u8]) -> Cow<'_, str> {
    let other = Decoded::new(bytes).filter(|decoded| !decoded.form.is_utf8());
    other.map_or_else(|| String::from_utf8_lossy(bytes), |decoded| decoded.text.into())
}

/// Works out a file's new bytes from its old ones and whether the model has read them, gets approval if that is needed,
/// and writes them.
async fn change_file(
    context: &Context<'_>,
    name: &str,
    new_bytes: impl FnOnce(Option<&[u8]>, bool) -> Result<Vec<u8>, String> + Send + 'static,
) -> Result<Output, CallFailure> {
    let path = context.workspace.cwd.join(name);
    // The diff, and even an error, would tell of what the file holds.
    let (resolved, _) = context.approve_reading(&path).await?;
    let (seen, bounds) = (context.seen.clone(), context.workspace.bounds.clone());
    let (objection, path, resolved, before, after, changes) = off_runtime(move || {
        let before = find(&resolved)?;
        let is_current = before.as_ref().and_then(|bytes| seen.is_current(&resolved, bytes));
        if is_current == Some(false) {
            let path = path.display();
            return Err(format!("{path} changed since you read it, so nothing was written. Read it again."));
        }
        let after = new_bytes(before.as_deref(), is_current.is_some())?;
        let change = Change::between(&resolved, before.as_deref().map(for_diff).as_deref(), Some(&for_diff(&after)));
        let objection = [&path, &resolved].into_iter().find_map(|path| bounds.objection_to_writing(path));
        Ok((objection, path, resolved, before, after, vec![change]))
    })
    .await?;
    if let Some(objection) = objection {
        context.approve(&objection, &changes).await?;
    }
    let text = format!("{} {name}.", if before.is_some() { "Changed" } else { "Created" });
    let seen = context.seen.clone();
    off_runtime(move || {
        let _one_at_a_time = lock(&WRITING);
        // An approval can take minutes, and it holds only for the diff that was shown.
        if !resolve(&path).is_ok_and(|now| now == resolved) || find(&resolved)? != before {
            return Err(format!("{} changed in the meantime, so nothing was written. Read it again.", path.display()));
        }
        // Root could write it all the same.
        if resolved.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(format!("{} is marked read-only.", resolved.display()));
        }
        disk::write(&resolved, &after).map_err(|cause| format!("Cannot write {}: {cause}.", resolved.display()))?;
        seen.note(resolved, &after);
        Ok(())
    })
    .await?;
    Ok(Output { text, changes, ..Output::default() })
}
