//! Which listed rules a file falls under.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

/// The patterns of the glob rules that kinet lists, and so has to deliver on a match.
#[derive(Debug, Clone, Default)]
pub(crate) struct GlobRules {
    rules: Vec<GlobRule>,
}

#[derive(Debug, Clone)]
struct GlobRule {
    source: String,
    /// The folders that the patterns may start from.
    bases: Vec<PathBuf>,
    globs: Vec<Glob>,
    /// Compiling is slow, and most assemblies are never asked for a match.
    compiled: OnceLock<GlobSet>,
}

impl GlobRules {
    /// The `source` of each rule that covers a file. The path is absolute, has no `..`, and need not exist.
    pub(crate) fn sources_matching(&self, absolute_path: &Path) -> Vec<String> {
        let mut sources: Vec<String> = Vec::new();
        for rule in &self.rules {
            if !sources.contains(&rule.source) && rule.covers(absolute_path) {
                sources.push(rule.source.clone());
            }
        }
        sources
    }

    /// Adds patterns to the rule of `source`. One that is not valid matches nothing and spares the others.
    pub(super) fn add(&mut self, source: &str, bases: Vec<PathBuf>, patterns: &[String]) {
        let globs = patterns.iter().filter_map(|pattern| parse(pattern).ok()).flatten().collect();
        self.rules.push(GlobRule { source: source.to_owned(), bases, globs, compiled: OnceLock::new() });
    }
}

impl GlobRule {
    fn covers(&self, path: &Path) -> bool {
        let compiled = || self.compiled.get_or_init(|| GlobSet::new(&self.globs).unwrap_or_default());
        self.bases.iter().filter_map(|base| path.strip_prefix(base).ok()).any(|path| compiled().is_match(path))
    }
}

/// A pattern as the files that it names, and as what lies in the folders that it names.
pub(super) fn parse(pattern: &str) -> Result<[Glob; 2], globset::Error> {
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
            let mut rules = GlobRules::default();
            rules.add("rule", vec!["/repo".into(), "/repo/part".into()], &[pattern.to_owned()]);
            assert_eq!(!rules.sources_matching(&Path::new("/repo").join(path)).is_empty(), matches, "{pattern} {path}");
            assert!(rules.sources_matching(&Path::new("/elsewhere").join(path)).is_empty());
        }
    }
}
