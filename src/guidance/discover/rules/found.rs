//! The files found so far, each under one name and each text once, wherever a path may lead.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::condition::{self, Condition, Tool};
use super::markdown;
use crate::base::files::{self, ReadError};
use crate::base::text::Decoded;
use crate::blocks::{Block, PieceStatus};
use crate::event::Notice;
use crate::guidance::discover::Request;
use crate::workspace::Project;

pub(super) const CONTEXT_FILE: &str = "KINET-CONTEXT.md";
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Many large files must not hold up a turn.
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// How a file came to be looked at.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    pub tool: Tool,
    pub owner: Owner,
    /// 0 outside the project, 1 at its root, and one more for each folder below.
    pub depth: usize,
}

#[derive(Debug, Default)]
pub(super) struct File {
    pub source: String,
    pub path: PathBuf,
    pub tool: Tool,
    pub owner: Owner,
    pub depth: usize,
    /// Sorts into the order of delivery, with an import after the file that imports it.
    pub order: Vec<usize>,
    /// `None` if it could not be read.
    pub contents: Option<Contents>,
    /// The text for the model.
    pub body: String,
    pub condition: Condition,
    pub description: Option<String>,
    /// Why it is not used, if that is settled.
    pub left_out: Option<(PieceStatus, String)>,
    /// The file that has the same text.
    pub duplicate_of: Option<String>,
    /// Whether the engine loads it by itself.
    pub native: bool,
    pub engine_cut: Option<String>,
    pub garbled_by_engine: bool,
    pub is_taken_over: bool,
}

impl File {
    pub(super) fn block(&self) -> Block {
        if self.tool == Tool::Kinet && self.path.ends_with(CONTEXT_FILE) { Block::Context } else { Block::Rules }
    }

    pub(super) fn is_usable(&self) -> bool {
        self.left_out.is_none() && (self.native || !matches!(self.condition, Condition::Never(_)))
    }

    pub(super) fn skip(&mut self, reason: impl Into<String>) {
        self.left_out = Some((PieceStatus::Skipped, reason.into()));
    }

    /// Sorts the files that should keep their text to the front.
    pub(super) fn rank(&self) -> impl Ord + '_ {
        (self.tool.max(Tool::Agents), std::cmp::Reverse(self.depth), &self.order)
    }
}

pub(super) struct Found<'a> {
    pub request: &'a Request<'a>,
    pub files: Vec<File>,
    pub notices: Vec<Notice>,
    by_source: BTreeMap<String, usize>,
    home: Option<PathBuf>,
    bytes_read: usize,
}

impl<'a> Found<'a> {
    pub(super) fn new(request: &'a Request<'a>) -> Self {
        let home = request.environment.home().map(settled);
        Self { request, files: Vec::new(), notices: Vec::new(), by_source: BTreeMap::new(), home, bytes_read: 0 }
    }

    /// A folder of the user's: the one that `variable` names, else `default`.
    pub(super) fn user_folder(&self, variable: Option<&str>, default: &Path) -> Option<PathBuf> {
        let environment = self.request.environment;
        match (variable.and_then(|name| environment.get_os(name)), default.strip_prefix("~")) {
            (Some(named), _) => Some(settled(&self.request.project.cwd.join(named))),
            (None, Ok(rest)) => Some(self.home.as_ref()?.join(rest)),
            (None, Err(_)) => Some(default.to_owned()),
        }
    }

    /// Who can decide what lies at a path that the user named.
    pub(super) fn owner_of(&self, path: &Path) -> Owner {
        let root = &self.request.project.root;
        let holds_home = self.home.as_ref().is_some_and(|home| home.starts_with(root));
        if path.starts_with(root) && !holds_home { Owner::Project } else { Owner::User }
    }

    pub(super) fn label(&self, path: &Path) -> String {
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let label = match (path.strip_prefix(&self.request.project.root), in_home) {
            (Ok(inside), _) => {
                // It must not pass for one of the user's files, or for a label such as `docs-map`.
                let name = inside.to_string_lossy();
                let is_ambiguous = name.starts_with('~') || (name.contains('-') && !name.contains(['.', '/']));
                format!("{}{name}", if is_ambiguous { "./" } else { "" })
            }
            (_, Some(inside)) => format!("~/{}", inside.display()),
            _ => path.display().to_string(),
        };
        label.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
    }

    pub(super) fn position(&self, path: &Path) -> Option<usize> {
        self.by_source.get(&self.label(path)).copied()
    }

    /// Adds a file that always applies, unless it is known already. `None` if there is no such file.
    pub(super) fn add_file(&mut self, path: &Path, origin: Origin) -> Option<usize> {
        self.add(path, origin, false)
    }

    /// Adds a file whose front matter says when it applies.
    pub(super) fn add_rule(&mut self, path: &Path, origin: Origin) -> Option<usize> {
        self.add(path, origin, true)
    }

    /// Records a path that is not read.
    pub(super) fn add_skipped(&mut self, path: &Path, origin: Origin, reason: &str, notice: Option<Notice>) -> usize {
        self.position(path).unwrap_or_else(|| {
            let index = self.push(path, origin);
            self.files[index].skip(reason);
            self.notices.extend(notice);
            index
        })
    }

    pub(super) fn add_problem(&mut self, path: &Path, origin: Origin, problem: &Problem) -> usize {
        self.add_skipped(path, origin, &format!("it {problem}"), Some(problem.notice(&self.label(path))))
    }

    fn add(&mut self, path: &Path, origin: Origin, is_rule: bool) -> Option<usize> {
        path.symlink_metadata().ok()?;
        if let Some(known) = self.position(path) {
            return Some(known);
        }
        // kinet's own files come last, and are few.
        if self.bytes_read > MAX_TOTAL_BYTES && origin.tool != Tool::Kinet {
            let message =
                format!("{} was left out, as the files before it exceed 16 MiB. Shorten them.", self.label(path));
            let notice = Notice::warning("guidance_cut", message);
            return Some(self.add_skipped(path, origin, "the files before it exceed 16 MiB", Some(notice)));
        }
        let contents = match read(path, origin.owner, self.request.project) {
            Ok(contents) => contents,
            Err(Problem::Absent) => return None,
            Err(problem) => return Some(self.add_problem(path, origin, &problem)),
        };
        self.bytes_read += contents.bytes.len();
        let index = self.push(path, origin);
        let file = &mut self.files[index];
        file.body = match origin.tool {
            Tool::Claude => markdown::plain(&contents.text),
            _ if is_rule => markdown::parse(&contents.text).body.to_owned(),
            _ => contents.text.clone(),
        };
        if file.body.is_empty() {
            file.skip("it has no text");
        } else if is_rule {
            let reading = condition::read(origin.tool, &markdown::parse(&contents.text));
            (file.condition, file.description) = (reading.condition, reading.description);
            let warn = |mistake| Notice::warning("rule_mistake", format!("{} {mistake}", file.source));
            self.notices.extend(reading.mistakes.iter().map(warn));
        }
        self.notices.extend(contents.notice(&file.source));
        file.contents = Some(contents);
        Some(index)
    }

    fn push(&mut self, path: &Path, Origin { tool, owner, depth }: Origin) -> usize {
        let (index, source) = (self.files.len(), self.label(path));
        self.by_source.insert(source.clone(), index);
        let (path, order) = (path.to_owned(), vec![depth, index]);
        self.files.push(File { source, path, tool, owner, depth, order, ..File::default() });
        index
    }
}

/// A folder with its links resolved, if it exists.
pub(super) fn settled(folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

/// A file's path with no `..` and no link but, perhaps, the file itself.
pub(super) fn settled_file(path: &Path) -> PathBuf {
    path.parent().zip(path.file_name()).map_or_else(|| settled(path), |(folder, name)| settled(folder).join(name))
}

/// Who put a file where it is, which decides where it may lead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Owner {
    /// It may lead anywhere.
    User,
    /// It must stay inside the project, and out of `.git`.
    #[default]
    Project,
}

#[derive(Debug)]
pub(super) struct Contents {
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
    pub(super) fn notice(&self, source: &str) -> Option<Notice> {
        let effect = "so the model gets it with some characters missing";
        let message = format!("{source} is not valid text, {effect}. Save it as UTF-8.");
        self.is_lossy.then(|| Notice::warning("rule_mistake", message))
    }
}

/// Why a file gave no text. Each message reads on from the file's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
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
    pub(super) fn notice(&self, source: &str) -> Notice {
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

pub(super) fn read(path: &Path, owner: Owner, project: &Project) -> Result<Contents, Problem> {
    let real = resolve(path, owner, project)?;
    let bytes = files::read_bytes(&real, MAX_FILE_BYTES).map_err(Problem::Unreadable)?;
    let Decoded { text, form, is_lossy } = Decoded::new(&bytes).ok_or(Problem::Unreadable(ReadError::Binary))?;
    Ok(Contents { real, text: text.trim().to_owned(), bytes, is_utf16: !form.is_utf8(), is_lossy })
}

/// Keeps one copy of each text.
pub(super) fn mark_duplicates(found: &mut Found<'_>) {
    let files = &mut found.files;
    let mut best_first: Vec<usize> = (0..files.len()).filter(|index| files[*index].is_usable()).collect();
    best_first.sort_by_key(|index| strength(&files[*index]));
    let mut keepers: BTreeMap<String, usize> = BTreeMap::new();
    for index in best_first {
        let text = files[index].contents.as_ref().map_or("", |contents| &contents.text);
        let keeper = *keepers.entry(wording(text)).or_insert(index);
        let (file, kept) = (&files[index], &files[keeper]);
        if keeper == index {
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

/// What a text says, apart from its spacing and from what some tools drop.
pub(super) fn wording(text: &str) -> String {
    let plain = markdown::plain(text);
    if plain.is_empty() { text } else { &plain }.split_whitespace().collect::<Vec<_>>().join(" ")
}
