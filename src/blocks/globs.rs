//! The files that a rule is about.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};

/// The patterns of a rule that applies to some files only.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Globs(Vec<Arc<Patterns>>);

#[derive(Debug, derive_more::PartialEq, derive_more::Eq)]
struct Patterns {
    /// The folders that they may start from. They cover only what lies in the last.
    bases: Vec<PathBuf>,
    /// Each with the pattern as it was written.
    globs: Vec<(Glob, String)>,
    /// Compiling is slow, and most turns never ask for a match.
    #[eq(skip)]
    compiled: OnceLock<GlobSet>,
}

impl Globs {
    /// Adds patterns that start from any of `bases`. One that is not valid matches nothing and spares the others.
    pub(crate) fn add(&mut self, bases: Vec<PathBuf>, patterns: &[String]) {
        let parsed = |pattern: &String| Some(parse_glob(pattern).ok()?.map(|glob| (glob, pattern.clone())));
        let globs = patterns.iter().filter_map(parsed).flatten().collect();
        self.0.push(Arc::new(Patterns { bases, globs, compiled: OnceLock::new() }));
    }

    /// Adds those of another rule with the same text.
    pub(crate) fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether they cover a file. The path is absolute, has no `..`, and need not exist.
    pub(crate) fn cover(&self, path: &Path) -> bool {
        self.matching(path).next().is_some()
    }

    /// The patterns that cover it, as they were written, each with the folder that it starts from.
    pub(crate) fn matching(&self, path: &Path) -> impl Iterator<Item = (&Path, &str)> {
        let in_reach = self.0.iter().filter(|patterns| patterns.bases.last().is_some_and(|own| path.starts_with(own)));
        in_reach.map(Arc::as_ref).flat_map(move |Patterns { bases, globs, compiled }| {
            let compiled =
                compiled.get_or_init(|| GlobSet::new(globs.iter().map(|(glob, _)| glob)).unwrap_or_default());
            bases.iter().rev().flat_map(move |base| {
                let found = path.strip_prefix(base).map(|inside| compiled.matches(inside)).unwrap_or_default();
                found.into_iter().map(|index| (base.as_path(), globs[index].1.as_str()))
            })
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
            ("**", "", true),
            // A nested rule's patterns start from its own folder or from the root.
            ("part/lib/*.rs", "lib/a.rs", true),
        ];
        for (pattern, path, matches) in cases {
            let mut globs = Globs::default();
            globs.add(vec!["/repo".into(), "/repo/part".into()], &[pattern.to_owned()]);
            assert_eq!(globs.cover(&Path::new("/repo/part").join(path)), matches, "{pattern} {path}");
            assert!(!globs.cover(&Path::new("/repo/other").join(path)));
        }
    }
}
