//! The `write` and `edit` tools.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;

use super::scratch::MAX_FILE_BYTES;
use super::workspace::{Context, Output, arguments};
use crate::base::files::{self, ReadError, Readers};
use crate::base::off_runtime;
use crate::base::text::Decoded;
use crate::engine::host_tools::CallFailure;
use crate::event::{Change, ToolKind};
use crate::tool::ToolSpec;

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
        let Self { path, content } = self;
        // `read` cannot show such a file's bytes, so what the model writes back would lack them.
        let refusal = format!("{path} is not UTF-8, so write would damage it. Have it saved as UTF-8 first.");
        let is_lossy = |bytes: &[u8]| Decoded::new(bytes).is_some_and(|read| read.is_lossy);
        let unread = format!("{path} exists and you have not read it, so nothing was written. Read it first.");
        let new_text = move |before: Option<&[u8]>, was_read: bool| match before {
            Some(bytes) if is_lossy(bytes) => Err(refusal),
            Some(bytes) if !was_read && !bytes.is_empty() => Err(unread),
            _ => Ok(content),
        };
        change_file(context, &path, new_text).await
    }
}

impl Edit {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        change_file(context, &self.path.clone(), move |before, _| self.apply(before)).await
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

/// A file as it was found.
#[derive(PartialEq)]
struct Found {
    resolved: PathBuf,
    bytes: Option<Vec<u8>>,
}

impl Found {
    fn at(path: &Path) -> Result<Self, String> {
        let unusable = |cause: ReadError| format!("{} {cause}.", path.display());
        let resolved = crate::workspace::resolve(path).map_err(|cause| unusable(cause.into()))?;
        match files::read_bytes(&resolved, MAX_FILE_BYTES) {
            Ok(bytes) => Ok(Self { resolved, bytes: Some(bytes) }),
            Err(ReadError::Absent) => Ok(Self { resolved, bytes: None }),
            Err(cause) => Err(unusable(cause)),
        }
    }

    fn replace(&self, text: &str) -> Result<(), String> {
        let path = &self.resolved;
        // A rename would get past the file's own permissions.
        if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(format!("{} is marked read-only.", path.display()));
        }
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|cause| format!("Cannot create {}: {cause}.", folder.display()))?;
        }
        files::replace(path, text.as_bytes(), Readers::Anyone).map_err(|error| error.message)
    }
}

/// Works out a file's new text from its bytes and whether the model has read them, gets approval if that is needed, and
/// writes it.
async fn change_file(
    context: &Context<'_>,
    name: &str,
    new_text: impl FnOnce(Option<&[u8]>, bool) -> Result<String, String> + Send + 'static,
) -> Result<Output, CallFailure> {
    let path = context.workspace.cwd.join(name);
    // The diff, and even an error, would tell of what the file holds.
    context.approve_reading(&path).await?;
    let (seen, bounds) = (context.workspace.seen.clone(), context.workspace.bounds.clone());
    let (objection, path, seen, found, after, changes) = off_runtime(move || {
        let found = Found::at(&path)?;
        let is_current = found.bytes.as_ref().and_then(|bytes| seen.is_current(&found.resolved, bytes));
        if is_current == Some(false) {
            let path = path.display();
            return Err(format!("{path} changed since you read it, so nothing was written. Read it again."));
        }
        let after = new_text(found.bytes.as_deref(), is_current.is_some())?;
        let before = found.bytes.as_deref().map(String::from_utf8_lossy);
        let changes = vec![Change::between(&found.resolved, before.as_deref(), Some(&after))];
        Ok((bounds.objection_to_writing(&path), path, seen, found, after, changes))
    })
    .await?;
    if let Some(objection) = objection {
        context.approve(&objection, &changes).await?;
    }
    let text = format!("{} {name}.", if found.bytes.is_some() { "Changed" } else { "Created" });
    off_runtime(move || {
        // An approval can take minutes, and it holds only for the diff that was shown.
        if Found::at(&path)? != found {
            return Err(format!("{} changed in the meantime, so nothing was written. Read it again.", path.display()));
        }
        found.replace(&after)?;
        seen.note(found.resolved, after.as_bytes());
        Ok(())
    })
    .await?;
    Ok(Output { text, changes, ..Output::default() })
}
