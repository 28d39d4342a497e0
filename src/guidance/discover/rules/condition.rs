//! When a rule applies, as its own tool would decide.

use super::markdown::{CONDITION_KEYS, Document};
use crate::blocks::parse_glob;

/// Whose format a file is in. When the budget is short, earlier ones keep their text first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tool {
    /// Named by `instruction_files`.
    Configured,
    #[default]
    Agents,
    /// kinet's own files, which have caps of their own.
    Kinet,
    Malac,
    Claude,
    Gemini,
    Copilot,
    Cursor,
    Windsurf,
    Cline,
}

impl Tool {
    /// How long a chain of `@path` imports may be. Zero for a tool that has none.
    pub(super) fn import_hops(self) -> usize {
        match self {
            Self::Configured | Self::Agents | Self::Malac | Self::Claude => 4,
            Self::Gemini => 5,
            Self::Kinet | Self::Copilot | Self::Cursor | Self::Windsurf | Self::Cline => 0,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Condition {
    #[default]
    Always,
    /// When a file that matches one of these comes up.
    Globs(Vec<String>),
    /// When the agent finds that its description fits.
    Described,
    /// Never by itself, for this reason.
    Never(&'static str),
}

const MANUAL: Condition = Condition::Never("it is a manual rule, which applies only when someone asks for it");
const NO_CONDITION: &str = "it has no patterns or description, so it applies only when someone asks for it";
const NO_PATHS: &str = "its list of paths is empty";
/// The reasons of rules that can never apply, and that draw no warning as they may be meant so.
pub(crate) const NEVER_APPLIES: [&str; 2] = [NO_CONDITION, NO_PATHS];

pub(super) struct Reading {
    pub condition: Condition,
    pub description: Option<String>,
    /// What the author seems not to have meant, with the fix. Each reads on from the file's name.
    pub mistakes: Vec<String>,
}

pub(super) fn read(tool: Tool, document: &Document<'_>) -> Reading {
    let description = document.text("description");
    let described = description.as_ref().map(|_| Condition::Described);
    let mut mistakes = Vec::new();
    let (own_keys, stated, default): (&[&str], _, _) = match tool {
        Tool::Cursor => {
            (&["globs", "alwaysApply"], cursor(document), described.unwrap_or(Condition::Never(NO_CONDITION)))
        }
        Tool::Copilot => {
            (&["applyTo"], globs_or_all(document, "applyTo"), described.unwrap_or(Condition::Never(NO_CONDITION)))
        }
        Tool::Windsurf => {
            (&["trigger", "globs"], windsurf(document, &mut mistakes), described.unwrap_or(Condition::Always))
        }
        Tool::Cline => (&["paths"], cline(document, &mut mistakes), Condition::Always),
        _ => (&["paths"], globs_or_all(document, "paths"), Condition::Always),
    };
    if let Some(fence) = document.missing_fence {
        mistakes.push(format!("has front matter with no {fence} `---`, so it is read as plain text. Add that line."));
    }
    let is_misplaced = |key: &&str| match (*key, document.text(key).as_deref()) {
        (_, None) | ("alwaysApply", Some("false")) => false,
        ("alwaysApply", _) | ("trigger", Some("always_on")) if default == Condition::Always => false,
        _ => !own_keys.contains(key),
    };
    if let Some(key) = CONDITION_KEYS.into_iter().find(is_misplaced).filter(|_| stated.is_none()) {
        let own_keys = own_keys.join("` or `");
        mistakes.push(format!("has `{key}`, which is another tool's key and is ignored here. Use `{own_keys}`."));
    }
    let condition = stated.unwrap_or(default);
    if let Condition::Globs(patterns) = &condition {
        let errors = patterns.iter().filter_map(|pattern| Some((pattern, parse_glob(pattern).err()?))).take(1);
        mistakes.extend(errors.map(|(pattern, error)| {
            format!("has the pattern {pattern:?}, which matches nothing: {}. Correct it.", error.kind())
        }));
        mistakes.extend(patterns.iter().find(|pattern| pattern.contains(['\'', '"'])).map(|pattern| {
            format!("has the pattern {pattern:?}, which holds a quote. Put a comma between two patterns.")
        }));
    }
    let description = description.filter(|_| condition != Condition::Always);
    Reading { condition, description, mistakes }
}

fn globs(document: &Document<'_>, key: &str) -> Option<Condition> {
    Some(document.patterns(key)).filter(|patterns| !patterns.is_empty()).map(Condition::Globs)
}

/// For the tools to which a pattern that matches everything means always.
fn globs_or_all(document: &Document<'_>, key: &str) -> Option<Condition> {
    let matches_all = document.patterns(key).iter().any(|pattern| pattern == "**" || pattern == "**/*");
    if matches_all { Some(Condition::Always) } else { globs(document, key) }
}

fn cursor(document: &Document<'_>) -> Option<Condition> {
    let always = document.text("alwaysApply").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if always { Some(Condition::Always) } else { globs(document, "globs") }
}

fn windsurf(document: &Document<'_>, mistakes: &mut Vec<String>) -> Option<Condition> {
    let Some(trigger) = document.text("trigger") else { return globs(document, "globs") };
    let (condition, fix) = match trigger.as_str() {
        "always_on" => return Some(Condition::Always),
        "manual" => return Some(MANUAL),
        "glob" => (globs(document, "globs"), "Add `globs`."),
        "model_decision" => (document.text("description").map(|_| Condition::Described), "Add `description`."),
        _ => (None, "Use always_on, glob, model_decision or manual."),
    };
    if condition.is_none() {
        mistakes.push(format!("never applies, as its trigger is {trigger:?}. {fix}"));
    }
    condition.or(Some(Condition::Never("its trigger can never fire")))
}

fn cline(document: &Document<'_>, mistakes: &mut Vec<String>) -> Option<Condition> {
    if document.is_list("paths") {
        return globs(document, "paths").or(Some(Condition::Never(NO_PATHS)));
    }
    if document.text("paths").is_some() {
        mistakes.push("always applies, as its `paths` is not a list. Write it as `paths: [\"…\"]`.".to_owned());
    }
    None
}
