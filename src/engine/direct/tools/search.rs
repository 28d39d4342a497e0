//! The `grep` and `glob` tools. Both skip what git ignores.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::disk;
use super::scratch::{MAX_FILE_BYTES, MAX_RESULT_CHARS};
use super::workspace::{Context, Output, Workspace, arguments};
use crate::base::{off_runtime, text};
use crate::engine::host_tools::CallFailure;
use crate::event::ToolKind;
use crate::tool::ToolSpec;

const MAX_MATCHES: usize = 500;
const MAX_LINE_CHARS: usize = 300;

pub(super) fn grep_spec() -> ToolSpec {
    let properties = json!({
        "pattern": { "type": "string", "description": "A regular expression. Start it with (?i) to ignore case." },
        "path": { "type": "string", "description": "A file or folder. By default, the working directory." },
    });
    let description = "Search the text of files. Gives path:line:text.";
    ToolSpec::new("grep", description, arguments(properties, &["pattern"])).kind(ToolKind::Search).read_only()
}

pub(super) fn glob_spec() -> ToolSpec {
    let properties = json!({
        "pattern": { "type": "string", "description": "Such as src/**/*.rs. A single * stays within one folder." },
        "path": { "type": "string", "description": "Where the pattern starts. By default, the working directory." },
    });
    let description = "List the files whose paths match a pattern.";
    ToolSpec::new("glob", description, arguments(properties, &["pattern"])).kind(ToolKind::Search).read_only()
}

#[derive(Deserialize)]
pub(super) struct Query {
    pub pattern: String,
    pub path: Option<String>,
}

impl Query {
    pub(super) async fn grep(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        let matcher = matcher.map_err(|cause| format!("The pattern is not a valid regular expression: {cause}"))?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .build();
        let cwd = context.workspace.cwd.clone();
        search(context, self.root(context.workspace), None, move |file, resolved, matches| {
            let sink = sinks::Lossy(|number, line| {
                let line = text::head(line.trim_end(), MAX_LINE_CHARS);
                Ok(matches.add(&format!("{}:{number}:{line}", shown(file, &cwd))))
            });
            if let Err(error) = disk::open(resolved).and_then(|open| searcher.search_file(&matcher, &open, sink)) {
                tracing::debug!("grep passes over {}: {error}", file.display());
            }
        })
        .await
    }

    pub(super) async fn glob(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        // The walk starts below the pattern's fixed folders, which may also be absolute or lead upwards.
        let pattern = &self.pattern;
        let fixed = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
        let (folders, rest) = pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        let root: PathBuf = self.root(context.workspace).join(folders).components().collect();
        let rest = if rest.is_empty() { "*" } else { rest };
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        let matcher = glob.map_err(|cause| format!("The pattern is not a valid glob: {cause}"))?.compile_matcher();
        let depth = (!rest.contains("**")).then(|| rest.split('/').count());
        let cwd = context.workspace.cwd.clone();
        search(context, root.clone(), depth, move |file, _, matches| {
            if matcher.is_match(file.strip_prefix(&root).unwrap_or(file)) {
                matches.add(&shown(file, &cwd));
            }
        })
        .await
    }

    fn root(&self, workspace: &Workspace) -> PathBuf {
        workspace.cwd.join(self.path.as_deref().unwrap_or_default()).components().collect()
    }
}

fn shown(file: &Path, cwd: &Path) -> String {
    file.strip_prefix(cwd).unwrap_or(file).to_string_lossy().into_owned()
}

#[derive(Default)]
struct Matches {
    lines: String,
    count: usize,
    overflowed: bool,
}

impl Matches {
    /// Returns whether there was room.
    fn add(&mut self, line: &str) -> bool {
        self.overflowed = self.count == MAX_MATCHES || self.lines.len() > MAX_RESULT_CHARS;
        if !self.overflowed {
            self.lines.extend([line, "\n"]);
            self.count += 1;
        }
        !self.overflowed
    }
}

/// Visits the files under `root` in the order of their names, until there are enough matches or the call is dropped.
/// `visit` gets each as it is named, and with its links resolved. What is hidden is passed over, unless that is the
/// `root` which was approved.
async fn search(
    context: &Context<'_>,
    root: PathBuf,
    depth: Option<usize>,
    mut visit: impl FnMut(&Path, &Path, &mut Matches) + Send + 'static,
) -> Result<Output, CallFailure> {
    let ((real, is_approved), bounds) = (context.approve_reading(&root).await?, context.workspace.bounds.clone());
    let dropped = CancellationToken::new();
    let _guard = dropped.clone().drop_guard();
    off_runtime(move || {
        real.metadata().map_err(|cause| format!("Cannot search {}: {cause}.", root.display()))?;
        let named = root.clone();
        let resolved = move |path: &Path| -> Option<PathBuf> {
            Some(real.components().chain(path.strip_prefix(&named).ok()?.components()).collect())
        };
        let resolve = resolved.clone();
        let is_open = move |path: &Path| is_approved || resolve(path).is_some_and(|path| !bounds.hides(&path));
        let walk = ignore::WalkBuilder::new(&root)
            .hidden(false)
            .require_git(false)
            .git_global(false)
            .max_depth(depth)
            .filter_entry(move |entry| entry.file_name() != ".git" && is_open(entry.path()))
            .sort_by_file_name(Ord::cmp)
            .build();
        let mut matches = Matches::default();
        for entry in walk.filter_map(|entry| entry.inspect_err(|error| tracing::debug!("passed over: {error}")).ok()) {
            if matches.overflowed || dropped.is_cancelled() {
                break;
            }
            if entry.file_type().is_some_and(|kind| kind.is_file())
                && let Some(resolved) = resolved(entry.path())
            {
                visit(entry.path(), &resolved, &mut matches);
            }
        }
        let Matches { lines, count, overflowed } = matches;
        let remark = overflowed.then(|| format!("only the first {count} matches; narrow the search"));
        let text = if count == 0 { "No matches.".to_owned() } else { lines };
        Ok(Output { text, remarks: Vec::from_iter(remark), truncated: overflowed, ..Output::default() })
    })
    .await
}
