//! The manual's links lead somewhere.

use std::fs;
use std::path::PathBuf;

use pulldown_cmark::{Event, Parser, Tag};

use crate::support::in_repository;

fn pages(folder: &str) -> Vec<(PathBuf, String)> {
    let paths = ignore::Walk::new(in_repository(folder)).map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The anchors that a page's headings get on a code host.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let keeps = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(keeps).collect()).collect()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let mut broken = Vec::new();
    for (path, page) in ["README.md", "AGENTS.md", "CHANGELOG.md", "docs", "examples"].into_iter().flat_map(pages) {
        for event in Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else { continue };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|known| known == anchor);
            let works = file.contains("://") || (target.exists() && (anchor.is_empty() || has_anchor()));
            if !works {
                broken.push(format!("{}: {dest_url}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
