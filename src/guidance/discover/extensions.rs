//! Skills, commands, agent definitions and plugins, in every agent's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::rules::markdown;
use super::skill_arguments::fill_in;
use super::{Guidance, NativeLoading, entries};
use crate::base::{files, text};
use crate::blocks::{Block, Piece, When};
use crate::event::Notice;
use crate::workspace::Project;
use crate::{Environment, Error};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The most of one kind that are listed.
const MAX_LISTED: usize = 10_000;
const MAX_OFFER_CHARS: usize = 8_000;
const MAX_DESCRIPTION_CHARS: usize = 400;
const OFFER: &str = "When one of these fits the task, read its file and follow it.";
const MAX_COMMAND_DEPTH: usize = 3;
/// Each agent's folder, and the variable that moves the one in the home folder.
const FOLDERS: [(&str, Option<&str>); 4] =
    [(".kinet", None), (".claude", Some("CLAUDE_CONFIG_DIR")), (".codex", Some("CODEX_HOME")), (".agents", None)];

/// A skill, a command or an agent definition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Definition {
    /// The name that invokes it.
    pub name: String,
    /// Its file: a path from the repository root, or `~/…`.
    pub source: String,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// A plugin that a CLI's settings turn on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Plugin {
    /// Its name.
    pub name: String,
    /// The settings file that turns it on.
    pub source: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Skill,
    Command,
    Agent,
}

/// The agents' folders, the nearest first, so that a project's definition hides the user's of the same name.
pub(crate) struct Extensions<'a> {
    project: &'a Project,
    user_home: Option<&'a Path>,
    folders: Vec<(PathBuf, Home)>,
}

/// Whose folder something lies in.
#[derive(Clone, Copy)]
struct Home {
    /// Such as `.claude`.
    agent: &'static str,
    /// The user's own links may lead anywhere.
    is_users: bool,
}

impl<'a> Extensions<'a> {
    pub(crate) fn new(
        project: &'a Project,
        environment: &'a Environment,
        kinet_home: &Path,
        with_project: bool,
    ) -> Self {
        let user_home = environment.home();
        let in_project =
            project.folders().into_iter().rev().filter(|folder| with_project && Some(*folder) != user_home);
        let in_project = in_project
            .flat_map(|folder| FOLDERS.map(|(agent, _)| (folder.join(agent), Home { agent, is_users: false })));
        let in_home = FOLDERS.into_iter().filter_map(|(agent, variable)| {
            let folder = match variable.and_then(|name| environment.get_os(name)) {
                Some(moved) => PathBuf::from(moved),
                None if agent == ".kinet" => kinet_home.to_owned(),
                None => user_home?.join(agent),
            };
            Some((folder, Home { agent, is_users: true }))
        });
        Self { project, user_home, folders: in_project.chain(in_home).collect() }
    }

    pub(crate) fn list(&self, kind: Kind) -> Vec<Definition> {
        let mut found = BTreeMap::new();
        for (name, path, home) in self.files(kind).take(MAX_LISTED) {
            if let (false, Ok(text)) = (found.contains_key(&name), self.read(&path, home)) {
                let description = describe(&path, &text).map(|description| text::summary(&description, 200));
                found.insert(name.clone(), Definition { name, source: self.label(&path), description });
            }
        }
        found.into_values().collect()
    }

    /// The piece that tells the model of each skill, as far as the engine does not.
    pub(crate) fn offer(&self, loads: &NativeLoading, trust_withheld: bool) -> Guidance {
        let is_listed = |home: Home| {
            loads.skill_folders.iter().any(|it| it == home.agent)
                && (home.is_users || !(loads.needs_trust && trust_withheld))
        };
        let mut nearest = BTreeMap::new();
        for (name, path, home) in self.files(Kind::Skill) {
            // A skill is often linked into several agents' folders.
            nearest.entry(name).or_insert((path, home, false)).2 |= is_listed(home);
        }
        let (mut lines, mut room, mut left_out) = (Vec::new(), MAX_OFFER_CHARS, 0);
        for (name, (path, home, is_listed)) in nearest.into_iter().filter(|(_, it)| !it.2 || loads.hides_skill_paths) {
            let Ok(text) = self.read(&path, home) else { continue };
            if markdown::parse(&text).text("disable-model-invocation").is_some_and(|value| value == "true") {
                continue;
            }
            let description = text::summary(&describe(&path, &text).unwrap_or_default(), MAX_DESCRIPTION_CHARS);
            let line = if is_listed {
                format!("- {}", path.display())
            } else {
                format!("- {name} ({}): {description}", path.display())
            };
            match room.checked_sub(line.chars().count() + 1) {
                Some(left) => {
                    room = left;
                    lines.push(line);
                }
                None => left_out += usize::from(!is_listed),
            }
        }
        let mut guidance = Guidance::default();
        if left_out > 0 {
            lines.push(format!("[… {left_out} more skills are not listed …]"));
            let message =
                format!("{left_out} skills did not fit in the model's list. You can still invoke them by name.");
            guidance.notices.push(Notice::warning("guidance_cut", message));
        }
        let body = format!("{OFFER}\n\n{}", lines.join("\n"));
        guidance.blocks.extend((!lines.is_empty()).then(|| Piece::new(Block::Context, "skill-list", "Skills", &body)));
        guidance
    }

    /// Whether `name` is a skill or a command.
    pub(crate) fn can_invoke(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The body of a skill or a command, with its arguments filled in, as a piece for one turn.
    pub(crate) fn invoke(&self, name: &str, arguments: &str) -> Result<Piece, Error> {
        let unknown = || Error::invalid(format!("there is no skill or command {name:?}. `kinet context` lists them."));
        let (path, home) = self.find(name).ok_or_else(unknown)?;
        let source = self.label(&path);
        let text = self.read(&path, home).map_err(|problem| Error::invalid(format!("{source} {problem}. Mend it.")))?;
        let folder = path.parent().unwrap_or(&path);
        let body = fill_in(markdown::parse(&text).body.trim(), arguments, (home.agent == ".claude").then_some(folder));
        let folder = folder.display();
        let body = format!("The user invoked this for this turn. Paths in it start at {folder}.\n\n{body}");
        Ok(Piece::new(Block::Rules, source, &format!("Skill ({name})"), &body).when(When::Invoked))
    }

    pub(crate) fn plugins(&self) -> Vec<Plugin> {
        // A nearer file can turn off what a farther one turns on.
        let mut decided = BTreeMap::new();
        for (folder, home) in &self.folders {
            for path in ["settings.local.json", "settings.json", "config.toml"].map(|name| folder.join(name)) {
                let switches = self.read(&path, *home).map(|text| plugin_switches(&text));
                for (name, enabled) in switches.unwrap_or_default() {
                    decided.entry(name).or_insert_with(|| enabled.then(|| self.label(&path)));
                }
            }
        }
        let enabled = decided.into_iter().filter_map(|(name, source)| Some(Plugin { name, source: source? }));
        enabled.take(MAX_LISTED).collect()
    }

    fn find(&self, name: &str) -> Option<(PathBuf, Home)> {
        let mut invocable = self.files(Kind::Skill).chain(self.files(Kind::Command));
        invocable.find(|(own, ..)| own == name).map(|(_, path, home)| (path, home))
    }

    fn files(&self, kind: Kind) -> impl Iterator<Item = (String, PathBuf, Home)> {
        self.folders.iter().flat_map(move |(folder, home)| {
            let named = match kind {
                Kind::Skill => skills_in(&folder.join("skills")),
                Kind::Command => {
                    ["commands", "prompts"].iter().flat_map(|name| files_in(&folder.join(name), "", &["md"])).collect()
                }
                Kind::Agent => files_in(&folder.join("agents"), "", &["md", "toml"]),
            };
            named.into_iter().map(|(name, path)| (name, path, *home))
        })
    }

    /// The error reads on from the file's name.
    fn read(&self, path: &Path, home: Home) -> Result<String, String> {
        if !home.is_users && path.canonicalize().is_ok_and(|real| !self.project.owns(&real)) {
            return Err("links to a file outside the project".to_owned());
        }
        files::read_text(path, MAX_FILE_BYTES).map_err(|cause| cause.to_string())
    }

    fn label(&self, path: &Path) -> String {
        match self.user_home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(inside) if !path.starts_with(&self.project.root) => format!("~/{}", inside.display()),
            _ => self.project.label(path),
        }
    }
}

fn skills_in(folder: &Path) -> Vec<(String, PathBuf)> {
    // Not `entries`, since a skill may well be called `build`.
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_LISTED);
    let mut skills: Vec<_> =
        all.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().join("SKILL.md")))).collect();
    skills.retain(|(_, file)| file.is_file());
    skills.sort();
    skills
}

/// A file in a subfolder is named `folder:name`.
fn files_in(folder: &Path, prefix: &str, extensions: &[&str]) -> Vec<(String, PathBuf)> {
    let (mut files, folders) = entries(folder);
    files.retain(|path| path.extension().is_some_and(|own| extensions.iter().any(|known| own == *known)));
    let stem = |path: &Path| format!("{prefix}{}", path.file_stem().unwrap_or_default().to_string_lossy());
    let mut found: Vec<_> = files.into_iter().map(|path| (stem(&path), path)).collect();
    for inner in folders.iter().take(50).filter(|_| prefix.matches(':').count() + 1 < MAX_COMMAND_DEPTH) {
        found.extend(files_in(inner, &format!("{}:", stem(inner)), extensions));
    }
    found
}

fn describe(path: &Path, text: &str) -> Option<String> {
    if path.extension().is_some_and(|extension| extension == "toml") {
        return text.parse::<toml::Table>().ok()?.get("description")?.as_str().map(str::to_owned);
    }
    let file = markdown::parse(text);
    file.text("description")
        .or_else(|| Some(file.body.trim().lines().next()?.trim_start_matches(['#', ' ']).to_owned()))
}

/// The plugins that Claude Code's JSON settings or Codex's TOML config turn on or off.
fn plugin_switches(text: &str) -> BTreeMap<String, bool> {
    #[derive(Deserialize)]
    struct ClaudeSettings {
        #[serde(rename = "enabledPlugins")]
        plugins: BTreeMap<String, serde_json::Value>,
    }
    #[derive(Deserialize)]
    struct CodexConfig {
        plugins: BTreeMap<String, CodexPlugin>,
    }
    #[derive(Deserialize)]
    struct CodexPlugin {
        enabled: Option<bool>,
    }
    if let Ok(ClaudeSettings { plugins }) = serde_json::from_str(text) {
        return plugins.into_iter().map(|(name, value)| (name, value != false)).collect();
    }
    let plugins = toml::from_str::<CodexConfig>(text).map(|config| config.plugins).unwrap_or_default();
    plugins.into_iter().map(|(name, plugin)| (name, plugin.enabled != Some(false))).collect()
}
