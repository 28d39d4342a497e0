//! The tools through which any engine reads memory and asks the gate for a change.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Edit, ItemDraft, Kind, MemoryDraft, MemoryName, Reference, RuleDraft, Shelf, Store};
use crate::Error;
use crate::base::text::{cut_middle, head};
use crate::blocks::paragraphs;
use crate::event::{Access, ToolKind};
use crate::tool::{BlockingTool, Tool, ToolResult, ToolSpec};

const MAX_RESULT_CHARS: usize = 30_000;
/// Every request carries the tools' descriptions, so what is rarely needed is told only when it is asked for.
const ITEM_HELP: &str = "Nothing was proposed. The user reviews each proposal. A new item needs a `title`, a `summary` \
    of up to 800 characters, and `content` in Markdown. A `slug` is 3 to 60 of a-z, 0-9 and _, and one that starts with \
    project_ is kept for that project alone. You may also give `artifact` (the content's name, by default overview.md), \
    `purpose` (context, playbook, reference or pitfall), `references` (a list of absolute paths or URLs), or \
    `archive`: true.";

type Run = fn(&Store, Value) -> Result<ToolResult, Error>;

/// The tools for an agent with `access`. Without `stores`, those that write refuse. They are still offered, since a
/// Codex thread can be forked only with the same tools.
pub(crate) fn tools(store: &Store, access: Access, stores: bool) -> Vec<Arc<dyn Tool>> {
    let store = store.for_agent(access);
    let refuse: Run = |_, _| Err(Error::invalid("this session stores nothing"));
    let writing = writing_tools().into_iter().map(|(spec, run)| (spec, if stores { run } else { refuse }));
    // A proposal changes nothing that read-only access protects.
    let writing = writing.map(|(spec, run)| (if store.only_proposes() { spec.read_only() } else { spec }, run));
    let tools = reading_tools().into_iter().chain(writing).zip(std::iter::repeat(store.clone()));
    tools.map(|((spec, run), store)| Arc::new(BlockingTool(spec, move |input| run(&store, input))) as _).collect()
}

fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec::new(name, description, schema)
}

fn reading_tools() -> [(ToolSpec, Run); 2] {
    let text = json!({ "type": "string" });
    let search_spec =
        spec("memory_search", "Search saved memories and knowledge.", &["query"], json!({ "query": text }));
    let read_spec =
        spec("knowledge_read", "Read a knowledge item.", &["slug"], json!({ "slug": text, "artifact": text }));
    [(search_spec.kind(ToolKind::Search).read_only(), search), (read_spec.kind(ToolKind::Read).read_only(), read)]
}

fn writing_tools() -> [(ToolSpec, Run); 4] {
    let (text, flag) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
    let save_spec = spec(
        "memory_save",
        "Save a lasting fact, no secret. personal: about the user.",
        &["text"],
        json!({ "text": text, "name": text, "kind": text, "personal": flag }),
    );
    let forget_spec =
        spec("memory_forget", "Archive a wrong memory.", &["name"], json!({ "name": text, "personal": flag }));
    let item_spec = spec(
        "knowledge_propose",
        "Propose an item. Give only slug for help.",
        &["slug"],
        json!({ "slug": text, "title": text, "summary": text, "content": text }),
    );
    let rule_spec = spec(
        "rules_propose",
        "Propose a rule for AGENTS.md or KINET.md.",
        &["file", "text"],
        json!({ "file": text, "text": text, "replaces": text }),
    );
    let propose_rule: Run = |store, input| apply(store, parse::<RuleDraft>(input)?);
    [(save_spec, save), (forget_spec, forget), (item_spec, propose_item), (rule_spec, propose_rule)]
}

/// Some models fill every field, with nothing in those that they do not mean.
fn parse<T: DeserializeOwned>(mut input: Value) -> Result<T, Error> {
    if let Some(fields) = input.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "" && *value != json!([]));
    }
    serde_json::from_value(input)
        .map_err(|cause| Error::invalid(format!("these arguments cannot be used: {cause}")).caused_by(cause))
}

fn bounded(text: String) -> ToolResult {
    cut_middle(&text, MAX_RESULT_CHARS).unwrap_or(text).into()
}

fn apply(store: &Store, edit: impl Into<Edit>) -> Result<ToolResult, Error> {
    let receipt = store.apply(edit)?;
    let text = paragraphs([&receipt.message].into_iter().chain(&receipt.warnings));
    let changes = if receipt.proposal.is_none() { receipt.changes } else { Vec::new() };
    Ok(ToolResult { changes, ..text.into() })
}

fn search(store: &Store, input: Value) -> Result<ToolResult, Error> {
    #[derive(Deserialize)]
    struct Input {
        query: String,
    }
    let hits = store.search(&parse::<Input>(input)?.query)?;
    let found = paragraphs(hits.iter().map(|hit| format!("# {} ({})\n{}", hit.name, hit.sort, head(&hit.text, 4_000))));
    Ok(bounded(if hits.is_empty() { "Nothing saved matches. Try other words.".to_owned() } else { found }))
}

fn read(store: &Store, input: Value) -> Result<ToolResult, Error> {
    #[derive(Deserialize)]
    struct Input {
        slug: String,
        artifact: Option<String>,
    }
    let Input { slug, artifact } = parse(input)?;
    if let Some(name) = artifact {
        return store.artifact(&slug, &name).map(bounded);
    }
    let item = store.item(&slug)?;
    let section =
        |name: &String| format!("# {name}\n{}", store.artifact(&slug, name).unwrap_or_else(|error| error.message));
    let opening = format!("{}\nArtifacts: {}", item.title, item.artifacts.join(", "));
    Ok(bounded(paragraphs([opening].into_iter().chain(item.artifacts.iter().take(20).map(section)))))
}

fn save(store: &Store, input: Value) -> Result<ToolResult, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Input {
        text: String,
        name: Option<String>,
        kind: Option<Kind>,
        #[serde(default)]
        personal: bool,
    }
    let Input { text, name, kind, personal } = parse(input)?;
    apply(
        store,
        MemoryDraft {
            text,
            name,
            kind,
            shelf: if personal { Shelf::Personal } else { Shelf::Project },
            replaces: None,
        },
    )
}

fn forget(store: &Store, input: Value) -> Result<ToolResult, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Input {
        name: String,
        #[serde(default)]
        personal: bool,
    }
    let Input { name, personal } = parse(input)?;
    apply(store, Edit::ForgetMemory(MemoryName { name, shelf: personal.then_some(Shelf::Personal), version: None }))
}

fn propose_item(store: &Store, input: Value) -> Result<ToolResult, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Input {
        slug: String,
        title: Option<String>,
        summary: Option<String>,
        purpose: Option<String>,
        content: Option<String>,
        artifact: Option<String>,
        references: Option<Vec<String>>,
        #[serde(default)]
        archive: bool,
    }
    let Input { slug, title, summary, purpose, content, artifact, references, archive } = parse(input)?;
    if !archive && references.is_none() && [&title, &summary, &purpose, &content].iter().all(|field| field.is_none()) {
        return Ok(ITEM_HELP.into());
    }
    if archive {
        return apply(store, Edit::ArchiveItem(super::ItemName { slug }));
    }
    let name = artifact.unwrap_or_else(|| "overview.md".to_owned());
    let artifacts = content.map(|content| (name, content)).into_iter().collect();
    let references = references.map(|values| values.into_iter().map(Reference::new).collect());
    apply(store, ItemDraft { slug, title, summary, purpose, artifacts, references, ..ItemDraft::default() })
}
