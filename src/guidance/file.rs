//! Reading and saving `KINET.md` and `KINET-CONTEXT.md`, for an editor.

use std::path::PathBuf;

use serde::Serialize;

use super::discover::ContextSettings;
use crate::base::files::{self, ReadError, Readers};
use crate::base::text;
use crate::blocks::Block;
use crate::workspace::Project;
use crate::{Error, ErrorKind};

const MAX_BYTES: u64 = 1 << 20;

/// A folder's `KINET.md` or `KINET-CONTEXT.md`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GuidanceFile {
    /// Where it is or would be.
    pub path: PathBuf,
    /// Its text, which is empty if it does not exist.
    pub text: String,
    /// Changes whenever the file does. A save must name it.
    pub revision: String,
    /// How many of its characters are delivered.
    pub max_chars: usize,
    /// Whether there is such a file.
    pub exists: bool,
    /// Whether its folder is in a repository. Only then does it apply to sessions that start in the folders below.
    pub in_repository: bool,
}

impl GuidanceFile {
    pub(crate) fn read(project: &Project, settings: &ContextSettings, block: Block) -> Result<Self, Error> {
        Self::with_bytes(project, settings, block).map(|(file, _)| file)
    }

    pub(crate) fn save(
        project: &Project,
        settings: &ContextSettings,
        block: Block,
        text: &str,
        revision: &str,
    ) -> Result<Self, Error> {
        let _lock = files::lock_folder(&project.cwd)?;
        let (file, before) = Self::with_bytes(project, settings, block)?;
        if file.revision != revision {
            let message = format!("{} has changed on disk. Reload it, then edit again.", file.path.display());
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let form = files::decode_to_edit(&file.path, &before)?.form;
        let bytes = text::decode(text.as_bytes()).map(|text| form.file(&text));
        let bytes = bytes.filter(|bytes| bytes.len() as u64 <= MAX_BYTES);
        let unfit = || Error::invalid(format!("a guidance file is text of at most {MAX_BYTES} bytes"));
        files::replace(&file.path, &bytes.ok_or_else(unfit)?, Readers::Anyone)?;
        Self::read(project, settings, block)
    }

    fn with_bytes(project: &Project, settings: &ContextSettings, block: Block) -> Result<(Self, Vec<u8>), Error> {
        let (name, max_chars) = match block {
            Block::Rules => ("KINET.md", settings.max_rules_chars()),
            Block::Context => ("KINET-CONTEXT.md", settings.max_context_chars()),
            _ => return Err(Error::invalid("only rules and context have a guidance file")),
        };
        let named = project.cwd.join(name);
        let unusable = |problem: String| Error::invalid(format!("{} {problem}. Mend or move it.", named.display()));
        let path = named.canonicalize().unwrap_or_else(|_| named.clone());
        if path != named && !(project.owns(&path) && path.extension() == Some("md".as_ref())) {
            return Err(unusable("links to something other than a Markdown file of this project".to_owned()));
        }
        let bytes = match files::read_bytes(&path, MAX_BYTES) {
            Err(ReadError::Absent) => Vec::new(),
            read => read.map_err(|cause| unusable(cause.to_string()))?,
        };
        let text = text::decode(&bytes).ok_or_else(|| unusable(ReadError::Binary.to_string()))?;
        let (revision, exists, in_repository) = (text::fingerprint(&bytes), path.exists(), project.in_repository);
        Ok((Self { path, text, revision, max_chars, exists, in_repository }, bytes))
    }
}
