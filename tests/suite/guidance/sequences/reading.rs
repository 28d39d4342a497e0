//! What a model makes of a request, knowing nothing but its text.

use super::steps::{FOLDERS, RULES};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub standing: String,
    pub history: String,
    /// Whether the conversation was compacted earlier in this turn.
    pub follows_compaction: bool,
}

pub fn path(source: usize) -> String {
    if source < RULES {
        format!("{}.cursor/rules/r{source}.mdc", FOLDERS[source])
    } else {
        format!(".kinet/memory/m{source}.md")
    }
}

/// The mark that one wording of a source has in its text.
pub fn mark(source: usize, wording: u8) -> String {
    format!("MARK{source}-{wording}")
}

impl Request {
    /// The wordings of `source` that are in force. A later word on it beats an earlier one.
    pub fn in_force(&self, source: usize) -> Vec<u8> {
        let wording = |line: &str| (0..3).find(|wording| line.contains(&mark(source, *wording)));
        let standing: Vec<_> = self.standing.lines().filter_map(wording).collect();
        let mut in_force = standing.clone();
        for line in self.history.lines() {
            if line.contains(&format!("earlier text of {}", path(source))) {
                in_force.clear();
            } else if line.contains(&format!("earlier copy of {}", path(source))) {
                in_force.clone_from(&standing);
            }
            in_force.extend(wording(line));
        }
        in_force
    }
}
