//! The console's files, built into the binary and served as they are written.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "approval.js",
    "attempt.js",
    "base.css",
    "changes.css",
    "changes.js",
    "comparison.js",
    "composer.js",
    "conflict.js",
    "contest.js",
    "diff.js",
    "dom.js",
    "editor.js",
    "format.js",
    "given.js",
    "highlight.js",
    "history.js",
    "icon.svg",
    "index.html",
    "markdown.css",
    "markdown.js",
    "memory-editor.js",
    "memory.js",
    "page.js",
    "pages.css",
    "patch.js",
    "pieces.js",
    "projects.js",
    "queue.js",
    "route.js",
    "rules.js",
    "session-list.js",
    "session.css",
    "session.js",
    "shell.css",
    "shell.js",
    "start.js",
    "state.js",
    "storage.js",
    "tail.js",
    "tool-call.js",
    "transcript.js",
    "undo.js",
    "vendor/LICENSES.txt",
    "vendor/highlight.js",
    "vendor/markdown-it-footnote.js",
    "vendor/markdown-it.js",
];

/// The media type and the text of the file at a request's path.
pub(super) fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "txt" => "text/plain; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some((media_type, text))
}
