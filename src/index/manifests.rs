//! What package manifests say: names, workspace members, scripts and entry points.

use serde_json::Value;

use self::Source::{Between, Json, List, Targets, Toml};
use super::symbol::one_line;

const MAX_LINE_CHARS: usize = 2_000;
const NAME: &str = "name";
const MEMBERS: &str = "members";
const SCRIPTS: &str = "scripts";
const ENTRIES: &str = "entry points";

/// Where a fact stands in a manifest.
enum Source {
    /// At these JSON pointers.
    Json(&'static [&'static str]),
    Toml(&'static [&'static str]),
    /// On each line that starts with the first text, up to the second.
    Between(&'static str, &'static str),
    /// A line each, in the indented block under this line.
    List(&'static str),
    /// The rules of a Makefile or a justfile.
    Targets,
}

type Fact = (&'static [&'static str], &'static str, Source);

const JSON_PACKAGES: &[&str] = &["package.json", "composer.json", "deno.json"];
const GRADLE: &[&str] = &["settings.gradle", "settings.gradle.kts"];

/// The files that state a fact, its label and its place. A name that starts with a dot is an extension.
const FACTS: &[Fact] = &[
    (&["Cargo.toml"], NAME, Toml(&["/package/name"])),
    (&["Cargo.toml"], MEMBERS, Toml(&["/workspace/members"])),
    (&["Cargo.toml"], ENTRIES, Toml(&["/lib/path", "/bin"])),
    (JSON_PACKAGES, NAME, Json(&["/name"])),
    (JSON_PACKAGES, MEMBERS, Json(&["/workspaces/packages", "/workspaces", "/workspace"])),
    (JSON_PACKAGES, SCRIPTS, Json(&["/scripts", "/tasks"])),
    (JSON_PACKAGES, ENTRIES, Json(&["/main", "/module", "/bin", "/exports"])),
    (&["pyproject.toml"], NAME, Toml(&["/project/name", "/tool/poetry/name"])),
    (&["pyproject.toml"], MEMBERS, Toml(&["/tool/uv/workspace/members"])),
    (&["pyproject.toml"], ENTRIES, Toml(&["/project/scripts", "/tool/poetry/scripts"])),
    (&["pnpm-workspace.yaml"], MEMBERS, List("packages:")),
    (&["go.mod"], NAME, Between("module ", "//")),
    (&["go.work"], MEMBERS, List("use (")),
    (&["go.work"], MEMBERS, Between("use ", "(")),
    (&["pom.xml"], NAME, Between("<artifactId>", "<")),
    (&["pom.xml"], MEMBERS, Between("<module>", "<")),
    (GRADLE, NAME, Between("rootProject.name", "//")),
    (GRADLE, MEMBERS, Between("include", "//")),
    (&["Package.swift"], NAME, Between("name:", ",")),
    (&[".csproj"], NAME, Between("<AssemblyName>", "<")),
    (&["CMakeLists.txt"], NAME, Between("project(", " ")),
    (&["CMakeLists.txt"], MEMBERS, Between("add_subdirectory(", ")")),
    (&["CMakeLists.txt"], ENTRIES, Between("add_executable(", " ")),
    (&[".gemspec"], NAME, Between("spec.name", "#")),
    (&[".gemspec"], NAME, Between("s.name", "#")),
    (&["mix.exs"], NAME, Between("app: :", ",")),
    (&[".rockspec"], NAME, Between("package", "--")),
    (&["Makefile", "justfile"], SCRIPTS, Targets),
];

/// Files that start a program by convention, with no word in a manifest.
const ENTRY_FILES: &[&str] = &[
    "main.rs",
    "main.go",
    "__main__.py",
    "main.py",
    "Program.cs",
    "main.swift",
    "main.c",
    "main.cpp",
    "Main.java",
    "Main.kt",
];

pub(super) fn is_manifest(path: &str) -> bool {
    facts_of(path).next().is_some()
}

pub(super) fn is_entry_point(path: &str) -> bool {
    ENTRY_FILES.contains(&file_name(path))
}

/// A line for each fact that the manifest states. `None` if the file is no manifest.
pub(super) fn describe(path: &str, text: &str) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    for (_, label, source) in facts_of(path) {
        let Some(mut values) = source.values(text) else { return Some(vec!["does not parse".to_owned()]) };
        values.retain(|value| !value.is_empty());
        if *label == NAME {
            values.truncate(1);
        }
        if !values.is_empty() {
            lines.push(format!("{label}: {}", one_line(&values.join(", "), MAX_LINE_CHARS)));
        }
    }
    is_manifest(path).then_some(lines)
}

fn facts_of(path: &str) -> impl Iterator<Item = &'static Fact> {
    let name = file_name(path);
    let fits = move |known: &&str| *known == name || (known.starts_with('.') && name.ends_with(known));
    FACTS.iter().filter(move |(names, ..)| names.iter().any(fits))
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

impl Source {
    fn values(&self, text: &str) -> Option<Vec<String>> {
        let at = |pointers: &[&str], document: Value| {
            pointers.iter().filter_map(|pointer| document.pointer(pointer)).flat_map(words).collect()
        };
        let bare = |value: &str| value.replace(['"', '\'', '(', ')', '='], "").trim().to_owned();
        Some(match self {
            Json(pointers) => at(pointers, serde_json::from_str(text).ok()?),
            Toml(pointers) => at(pointers, toml::from_str(text).ok()?),
            Between(start, end) => {
                // A Maven module names its parent before itself.
                let own = text.split_once("</parent>").map_or(text, |(_, rest)| rest);
                let rests = own.lines().filter_map(|line| line.trim().strip_prefix(start));
                rests.filter_map(|rest| rest.split(end).next()).map(bare).collect()
            }
            List(opening) => {
                let below = text.lines().skip_while(|line| line.trim() != *opening).skip(1);
                let block = below.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-']));
                block.filter_map(|line| line.trim_start_matches([' ', '-']).split('#').next()).map(bare).collect()
            }
            Targets => {
                let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
                let rules = text.lines().filter_map(|line| line.split_once(':'));
                let rules = rules.filter(|(name, rest)| is_name(name) && !rest.starts_with('='));
                rules.map(|(name, _)| bare(name)).collect()
            }
        })
    }
}

/// Manifests allow a string, a list or a table for the same field.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => {
            items.iter().flat_map(|item| words(item.get("path").or(item.get("name")).unwrap_or(item))).collect()
        }
        Value::Object(table) => {
            let pair = |(key, value): (&String, &Value)| Some(format!("{key} ({})", one_line(value.as_str()?, 80)));
            table.iter().filter_map(pair).collect()
        }
        _ => Vec::new(),
    }
}
