//! The routes about the server and its folders: their guidance, memory and proposals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Call, Json};
use super::failure::Failure;
use super::state::State;
use crate::blocks::Block;
use crate::engine::Model;
use crate::memory::{Edit, Hit, Item, Listing, Memory, Proposal, Receipt, Store};
use crate::{Access, ContextReport, EngineStatus, GuidanceFile, SessionBuilder};

const MAX_PROJECTS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Folder {
    /// The working directory: absolute, or from the first root.
    cwd: Option<PathBuf>,
}

/// What the server was started with.
#[derive(Serialize, JsonSchema)]
pub(super) struct ServerInfo {
    /// kinet's version.
    version: &'static str,
    /// The folders that sessions may work in or under.
    roots: Vec<PathBuf>,
    /// `KINET_HOME`, whose `KINET.md` applies in every folder.
    home: String,
    /// The widest access that a session gets.
    access: Access,
    /// The engine of a session that names none, if the server was given one.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_engine: Option<String>,
    /// The engines' names.
    engines: Vec<String>,
}

pub(super) async fn server(Call { state, .. }: Call) -> Result<Json<ServerInfo>, Failure> {
    Ok(Json(ServerInfo {
        version: env!("CARGO_PKG_VERSION"),
        roots: state.settings.roots.clone(),
        home: state.runner.home().to_string_lossy().into_owned(),
        access: state.settings.access,
        default_engine: state.settings.engine.clone(),
        engines: state.runner.engine_names().into_iter().map(str::to_owned).collect(),
    }))
}

pub(super) async fn engines(call: Call) -> Result<Json<Vec<EngineStatus>>, Failure> {
    Ok(Json(call.state.runner.engines().await))
}

pub(super) async fn models(call: Call) -> Result<Json<Vec<Model>>, Failure> {
    Ok(Json(call.state.runner.models(&call.id).await?))
}

/// A root, a repository directly in one, or a session's folder.
#[derive(Serialize, JsonSchema)]
pub(super) struct Project {
    path: PathBuf,
    /// The folder's name.
    name: String,
    /// The root of its repository, or the folder itself outside one. No rule file above that applies to it.
    root: String,
    #[serde(flatten)]
    used: Use,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
struct Use {
    /// How many sessions work in this very folder.
    sessions: usize,
    /// The time of their last event, in Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated: Option<u64>,
}

pub(super) fn projects(Call { state, .. }: Call) -> Result<Json<Vec<Project>>, Failure> {
    let roots = &state.settings.roots;
    let mut uses = BTreeMap::<PathBuf, Use>::new();
    for session in state.runner.sessions()? {
        let used = uses.entry(session.cwd).or_default();
        *used = Use { sessions: used.sessions + 1, updated: used.updated.max(Some(session.updated)) };
    }
    let children = roots.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let found = children.filter(|folder| folder.join(".git").exists()).chain(uses.keys().cloned());
    let others: BTreeSet<_> = found.filter_map(|folder| state.settings.folder(Some(&folder)).ok()).collect();
    let folders = roots.iter().chain(others.iter().filter(|folder| !roots.contains(folder)));
    let project = |path: &PathBuf| {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_str()?.to_owned();
        let store = state.runner.memory(path);
        let root = store.as_ref().map_or(path.as_path(), Store::root).to_string_lossy().into_owned();
        Some(Project { path: path.clone(), name, root, used: uses.get(path).copied().unwrap_or_default() })
    };
    Ok(Json(folders.filter_map(project).take(MAX_PROJECTS).collect()))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Detail {
    /// Also give each piece's text, and when it applies.
    texts: Option<bool>,
}

impl Detail {
    pub(super) fn of(&self, report: ContextReport) -> Json<ContextReport> {
        Json(if self.texts == Some(true) { report.with_texts() } else { report })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ContextQuery {
    /// The working directory: absolute, or from the first root.
    cwd: Option<PathBuf>,
    /// The engine to report for. It need not be installed.
    engine: Option<String>,
    /// Also give each piece's text, and when it applies.
    texts: Option<bool>,
}

pub(super) fn context(Call { state, query, .. }: Call<ContextQuery>) -> Result<Json<ContextReport>, Failure> {
    let session = state.runner.default_session().cwd(state.settings.folder(query.cwd.as_deref())?);
    let engine = query.engine.or_else(|| state.settings.engine.clone());
    Ok(Detail { texts: query.texts }.of(engine.into_iter().fold(session, SessionBuilder::engine).context_report()?))
}

pub(super) fn read_guidance(call: Call<Folder>) -> Result<Json<GuidanceFile>, Failure> {
    let folder = call.state.settings.folder(call.query.cwd.as_deref())?;
    Ok(Json(call.state.runner.guidance_file(folder, block(&call.id)?)?))
}

/// A guidance file's new text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GuidanceSave {
    text: String,
    /// The revision that was read. If the file is no longer at it, the status is 409.
    revision: String,
}

pub(super) fn save_guidance(call: Call<Folder, GuidanceSave>) -> Result<Json<GuidanceFile>, Failure> {
    call.state.require_writes()?;
    let (folder, GuidanceSave { text, revision }) =
        (call.state.settings.folder(call.query.cwd.as_deref())?, &call.body);
    Ok(Json(call.state.runner.save_guidance_file(folder, block(&call.id)?, text, revision)?))
}

fn block(name: &str) -> Result<Block, Failure> {
    match name {
        "rules" => Ok(Block::Rules),
        "context" => Ok(Block::Context),
        _ => Err(Failure::new(StatusCode::NOT_FOUND, "the guidance files are `rules` and `context`")),
    }
}

fn store(state: &State, cwd: Option<&Path>) -> Result<Store, Failure> {
    Ok(state.runner.memory(state.settings.folder(cwd)?)?)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct MemoryQuery {
    /// The working directory: absolute, or from the first root.
    cwd: Option<PathBuf>,
    /// List the forgotten ones instead, which `restore_memory` brings back.
    #[serde(default)]
    forgotten: bool,
}

pub(super) fn memories(Call { state, query, .. }: Call<MemoryQuery>) -> Result<Json<Listing<Memory>>, Failure> {
    let store = store(&state, query.cwd.as_deref())?;
    Ok(Json(if query.forgotten { store.forgotten_memories() } else { store.memories() }))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    cwd: Option<PathBuf>,
    /// Words, in any order.
    query: String,
}

pub(super) fn search(call: Call<Search>) -> Result<Json<Vec<Hit>>, Failure> {
    Ok(Json(store(&call.state, call.query.cwd.as_deref())?.search(&call.query.query)?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ItemQuery {
    cwd: Option<PathBuf>,
    /// List the archived ones instead.
    #[serde(default)]
    archived: bool,
}

pub(super) fn items(Call { state, query, .. }: Call<ItemQuery>) -> Result<Json<Listing<Item>>, Failure> {
    let store = store(&state, query.cwd.as_deref())?;
    Ok(Json(if query.archived { store.archived_items() } else { store.items() }))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ArtifactQuery {
    cwd: Option<PathBuf>,
    /// Its path under `artifacts/`.
    name: String,
}

/// One of an item's files.
#[derive(Serialize, JsonSchema)]
pub(super) struct Artifact {
    text: String,
}

pub(super) fn artifact(Call { state, id, query, .. }: Call<ArtifactQuery>) -> Result<Json<Artifact>, Failure> {
    Ok(Json(Artifact { text: store(&state, query.cwd.as_deref())?.artifact(&id, &query.name)? }))
}

pub(super) fn apply(call: Call<Folder, Edit>) -> Result<Json<Receipt>, Failure> {
    call.state.require_writes()?;
    Ok(Json(store(&call.state, call.query.cwd.as_deref())?.apply(call.body)?))
}

pub(super) fn proposals(call: Call<Folder>) -> Result<Json<Listing<Proposal>>, Failure> {
    Ok(Json(proposals_here(&call)?.1))
}

pub(super) fn accept(call: Call<Folder>) -> Result<Json<Receipt>, Failure> {
    Ok(Json(store_that_has_proposal(&call)?.accept(&call.id)?))
}

pub(super) fn reject(call: Call<Folder>) -> Result<NoContent, Failure> {
    Ok(store_that_has_proposal(&call)?.reject(&call.id).map(|()| NoContent)?)
}

/// A proposal belongs to its project's root, which is above a root that is only a part of its repository.
fn proposals_here(Call { state, query, .. }: &Call<Folder>) -> Result<(Store, Listing<Proposal>), Failure> {
    let store = store(state, query.cwd.as_deref())?;
    let mut listing = store.proposals();
    let stores: Vec<_> = state.settings.roots.iter().filter_map(|root| state.runner.memory(root).ok()).collect();
    listing
        .entries
        .retain(|one| state.settings.serves(&one.root) || stores.iter().any(|store| store.root() == one.root));
    Ok((store, listing))
}

fn store_that_has_proposal(call: &Call<Folder>) -> Result<Store, Failure> {
    call.state.require_writes()?;
    let (store, listing) = proposals_here(call)?;
    let missing = || Failure::new(StatusCode::NOT_FOUND, format!("no proposal {:?} is waiting here", call.id));
    listing.entries.iter().any(|proposal| proposal.id == call.id).then_some(store).ok_or_else(missing)
}
