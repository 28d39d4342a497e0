//! Reading one instruction file, wherever it may lead.

use std::path::{Path, PathBuf};

use crate::base::files::{self, ReadError};
use crate::base::text::Decoded;
use crate::event::Notice;
use crate::workspace::Project;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Who put a file where it is, which decides where it may lead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::guidance::discover) enum Owner {
    /// It may lead anywhere.
    User,
    /// It must stay inside the project, and out of `.git`.
    Project,
}

#[derive(Debug)]
pub(in crate::guidance::discover) struct Contents {
    /// The path with its links resolved.
    pub real: PathBuf,
    /// Decoded and trimmed.
    pub text: String,
    pub bytes: Vec<u8>,
    pub is_utf16: bool,
    is_lossy: bool,
}

impl Contents {
    /// The warning about a file that is not valid text, which is sent all the same.
    pub(in crate::guidance::discover) fn notice(&self, source: &str) -> Option<Notice> {
        let effect = "so the model gets it with some characters missing";
        let warn =
            || Notice::warning("rule_mistake", format!("{source} is not valid text, {effect}. Save it as UTF-8."));
        self.is_lossy.then(warn)
    }
}

/// Why a file gave no text. Each message reads on from the file's name.
#[derive(Debug, thiserror::Error)]
pub(in crate::guidance::discover) enum Problem {
    #[error("does not exist")]
    Absent,
    #[error("leads outside the project or into .git")]
    Outside,
    #[error("is a link that leads round in a loop")]
    Loop,
    #[error(transparent)]
    Unreadable(ReadError),
}

impl Problem {
    pub(in crate::guidance::discover) fn notice(&self, source: &str) -> Notice {
        let fix = match self {
            Self::Outside => "Keep the text in the project, or name the file in instruction_files in your own config.",
            Self::Unreadable(ReadError::Binary) => "Save it as UTF-8.",
            _ => "Make it a readable text file.",
        };
        Notice::warning("unreadable_file", format!("{source} {self}, so it was left out. {fix}"))
    }
}

/// Resolves the links in `path`, if they stay where `owner` may go.
pub(super) fn resolve(path: &Path, owner: Owner, project: &Project) -> Result<PathBuf, Problem> {
    use rustix::io::Errno;
    match path.canonicalize() {
        Ok(real) if owner == Owner::User || project.owns(&real) => Ok(real),
        Ok(_) => Err(Problem::Outside),
        Err(error) => Err(match Errno::from_io_error(&error) {
            Some(Errno::LOOP) => Problem::Loop,
            Some(Errno::NOENT) if path.is_symlink() => Problem::Unreadable(ReadError::DanglingLink),
            Some(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => Problem::Absent,
            _ => Problem::Unreadable(error.into()),
        }),
    }
}

pub(in crate::guidance::discover) fn read(path: &Path, owner: Owner, project: &Project) -> Result<Contents, Problem> {
    let real = resolve(path, owner, project)?;
    let bytes = files::read_bytes(&real, MAX_FILE_BYTES).map_err(Problem::Unreadable)?;
    let Decoded { text, form, is_lossy } = Decoded::new(&bytes).ok_or(Problem::Unreadable(ReadError::Binary))?;
    Ok(Contents { real, text: text.trim().to_owned(), bytes, is_utf16: !form.is_utf8(), is_lossy })
}
