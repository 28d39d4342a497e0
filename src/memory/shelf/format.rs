//! One memory's file: front matter, then Markdown.

use std::path::PathBuf;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::base::text::{decode, head};

/// Something worth knowing in later sessions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Memory {
    /// Its file's name, without `.md`.
    pub name: String,
    /// What sort of thing it is.
    pub kind: Kind,
    /// Whose it is.
    pub shelf: Shelf,
    /// What it says.
    pub text: String,
    /// Its file.
    pub path: PathBuf,
}

/// Whose a memory is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shelf {
    /// The team's, in `.kinet/memory/`.
    #[default]
    Project,
    /// The user's, in `KINET_HOME/memory/`, for every project.
    Personal,
}

/// What sort of thing a memory is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "MemoryKind"))]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// How to run something.
    Command,
    /// How things are done here.
    Convention,
    /// A trap.
    Gotcha,
    /// A choice, and its reason.
    Decision,
    /// Anything else that is true.
    #[default]
    Fact,
}

impl Kind {
    pub(in crate::memory) const ALL: [Self; 5] =
        [Self::Command, Self::Convention, Self::Gotcha, Self::Decision, Self::Fact];
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid(format!("{name:?} is not a kind. Choose command, convention, gotcha, decision or fact."))
        })
    }
}

/// The front matter that kinet writes.
#[derive(Serialize)]
struct Header<'a> {
    version: u32,
    name: &'a str,
    kind: Kind,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Document {
    pub kind: Kind,
    pub text: String,
    /// The lines of front matter that kinet does not know, which it keeps.
    other_lines: Vec<String>,
}

impl Document {
    /// A file with no front matter is a fact. The error reads on from the file's name.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode(bytes).ok_or("is not text. Save it as UTF-8.")?;
        refuse_conflict(&text)?;
        let mut document = Self::default();
        let mut lines = text.trim().lines().peekable();
        if lines.next_if(|line| line.trim_end() == "---").is_some() {
            loop {
                match lines.next().ok_or("has front matter with no closing `---`. Add one.")? {
                    line if line.trim_end() == "---" => break,
                    line => document.take_field(line)?,
                }
            }
        }
        lines.collect::<Vec<_>>().join("\n").trim().clone_into(&mut document.text);
        if document.text.is_empty() { Err("says nothing. Write in it, or forget it.".to_owned()) } else { Ok(document) }
    }

    /// Each value is read alone, so that a line of the user's that is not YAML cannot cost the memory.
    fn take_field(&mut self, line: &str) -> Result<(), String> {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let read =
            || serde_saphyr::from_str::<String>(value.trim()).map_err(|_| format!("has a bad {key}. Correct it."));
        match key.trim_end() {
            "version" if read()? != "1" => {
                return Err(format!("has version {}, and this kinet reads version 1.", read()?));
            }
            "kind" => self.kind = read()?.parse().map_err(|error| format!("has a bad kind: {error}"))?,
            "version" | "name" => {}
            _ => self.other_lines.push(line.to_owned()),
        }
        Ok(())
    }

    pub(super) fn render(&self, name: &str) -> Result<String, Error> {
        let on_one_line = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let header = serde_saphyr::to_string_with_options(&Header { version: 1, name, kind: self.kind }, on_one_line);
        let header = header
            .map_err(|cause| Error::invalid(format!("{name:?} cannot be a memory's name: {cause}")).caused_by(cause))?;
        let others: String = self.other_lines.iter().flat_map(|line| [line, "\n"]).collect();
        Ok(format!("---\n{header}{others}---\n\n{}\n", self.text))
    }
}

/// The error reads on from the file's name.
pub(in crate::memory) fn refuse_conflict(text: &str) -> Result<(), &'static str> {
    let has_conflict = ["<<<<<<< ", ">>>>>>> "].iter().all(|marker| text.lines().any(|line| line.starts_with(marker)));
    if has_conflict { Err("has an unresolved merge conflict. Resolve it.") } else { Ok(()) }
}

/// A name is a file's name on every system that the project may be checked out on.
pub(super) fn check_name(name: &str) -> Result<(), Error> {
    let is_odd = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    if name.is_empty() || name.len() > 200 || name.starts_with('.') || name.trim() != name || name.contains(is_odd) {
        let rule = r#"Use up to 200 bytes, with no leading dot and none of / \ : * ? " < > |."#;
        return Err(Error::invalid(format!("{:?} cannot be a memory's name. {rule}", head(name, 80))));
    }
    Ok(())
}

/// A name from the first words of `text`.
pub(super) fn name_for(text: &str) -> String {
    let lowered = head(text, 200).to_lowercase();
    let words: Vec<_> = lowered.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(6).collect();
    if words.is_empty() { "memory".to_owned() } else { head(&words.join("-"), 40).trim_end_matches('-').to_owned() }
}

/// What must hold of a memory's file, for the property tests and the fuzzer.
#[cfg(any(test, fuzzing))]
pub(crate) fn check_properties(bytes: &[u8]) {
    let Ok(document) = Document::parse(bytes) else { return };
    let name = name_for(&document.text);
    assert_eq!(check_name(&name), Ok(()));
    assert_eq!(Document::parse(document.render(&name).expect("a name can be written").as_bytes()), Ok(document));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_edited_by_hand_opens_and_keeps_the_users_lines() {
        let others = "# mine\nnote: a: b [\n\tnot YAML\n";
        for own in
            ["version: 1\nname: - a\nkind: command", "kind:Command", "version: '1'\nkind: fact\nkind : \"command\" # c"]
        {
            let document = Document::parse(format!("---\n{own}\n{others}---\nOne\n---\nTwo").as_bytes()).unwrap();
            let expected = format!("---\nversion: 1\nname: a\nkind: command\n{others}---\n\nOne\n---\nTwo\n");
            assert_eq!(document.render("a").unwrap(), expected);
        }
    }

    #[test]
    fn any_name_is_written_as_one_line_of_yaml() {
        let document = Document { text: "Text".to_owned(), ..Document::default() };
        for name in ["- a", "true", "12", "a #b", "[茶", "word ".repeat(40).trim()] {
            let file = document.render(name).unwrap();
            let header: serde_json::Value = serde_saphyr::from_str(file.split("---").nth(1).unwrap()).unwrap();
            assert_eq!((header["name"].as_str(), Document::parse(file.as_bytes())), (Some(name), Ok(document.clone())));
        }
    }
}
