//! The files that a rule is about.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};

/// The patterns of a rule that applies to some files only.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Globs(Vec<Arc<Patterns>>);

#[derive(Debug, derive_more::PartialEq, derive_more::Eq)]
struct Patterns {
    /// The folders that they may start from.
    bases: Vec<PathBuf>,
    globs: Vec<Glob>,
    /// Compiling is slow, and most turns never ask for a match.
    #[eq(skip)]
    compiled: OnceLock<GlobSet>,
}

impl Globs {
    /// Adds patterns that start from any of `bases`. One that is not valid matches nothing and spares the others.
    pub(crate) fn add(&mut self, bases: Vec<PathBuf>, patterns: &[String]) {
        let globs = patterns.iter().filter_map(|pattern| parse_glob(pattern).ok()).flatten().collect();
        self.0.push(Arc::new(Patterns { bases, globs, compiled: OnceLock::new() }));
    }

    /// Whether they cover a file. The path is absolute, has no `..`, and need not exist.
    pub fn cover(&self, path: &Path) -> bool {
        self.0.iter().map(Arc::as_ref).any(|Patterns { bases, globs, compiled }| {
            let compiled = || compiled.get_or_init(|| GlobSet::new(globs).unwrap_or_default());
            bases.iter().filter_map(|base| path.strip_prefix(base).ok()).any(|path| compiled().is_match(path))
        })
    }
}

/// A pattern as the files that it names, and as what lies in the folders that it names.
pub(crate) fn parse_glob(pattern: &str) -> Result<[Glob; 2], globset::Error> {
    let pattern = pattern.trim_end_matches('/');
    let anchored = match pattern.strip_prefix("./").or_else(|| pattern.strip_prefix('/')) {
        Some(rest) => rest.to_owned(),
        None if pattern.contains('/') => pattern.to_owned(),
        None => format!("**/{pattern}"),
    };
    // People write `{ts, tsx}`, and do not mean the space.
    let anchored = anchored.replace(", ", ",");
    let glob = |text: &str| GlobBuilder::new(text).literal_separator(true).empty_alternates(true).build();
    let inside = if anchored.ends_with('*') { anchored.clone() } else { format!("{anchored}/**") };
    Ok([glob(&anchored)?, glob(&inside)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_their_authors_mean() {
        let cases = [
            ("*.ts", "src/deep/a.ts", true),
            ("*.ts", "a.tsx", false),
            ("src/*.ts", "src/deep/a.ts", false),
            ("src/*", "src/deep/a.ts", false),
            ("./src/**", "src/deep/a.ts", true),
            ("/a.ts", "a.ts", true),
            ("/a.ts", "src/a.ts", false),
            ("docs/", "docs/a.md", true),
            ("**/*.{ts, tsx}", "a.tsx", true),
            ("v[0-9].sql", "db/v1.sql", true),
            ("[", "[", false),
            // A nested rule's patterns start from its own folder or from the root.
            ("lib/*.rs", "part/lib/a.rs", true),
            ("part/lib/*.rs", "part/lib/a.rs", true),
            ("lib/*.rs", "other/lib/a.rs", false),
        ];
        for (pattern, path, matches) in cases {
            let mut globs = Globs::default();
            globs.add(vec!["/repo".into(), "/repo/part".into()], &[pattern.to_owned()]);
            assert_eq!(globs.cover(&Path::new("/repo").join(path)), matches, "{pattern} {path}");
            assert!(!globs.cover(&Path::new("/elsewhere").join(path)));
        }
    }
}
