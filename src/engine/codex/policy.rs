//! Access, trust and MCP servers in Codex's terms. Nothing here makes Codex write the user's config.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::hook::Trusted;
use super::wire::Config;
use crate::blocks::paragraphs;
use crate::engine::{McpServer, Setup, Trust};
use crate::event::Access;
use crate::process::{Permit, ScratchFolder};
use crate::{Environment, Error, ErrorKind};

/// Codex says nothing to the model of why a command failed in its sandbox.
const SANDBOX_NOTE: &str = "Without the network, a command in the sandbox cannot bind a port or use a socket. If that \
                            stops you, request network access, or tell the user that kinet's --network allows it.";

/// Codex would cut the instruction files at 32 KiB.
pub(super) const MAX_INSTRUCTION_BYTES: u64 = 16 << 20;

/// What kinet asks of a thread for the sake of guidance.
pub(super) struct Own {
    pub trusted_hooks: BTreeMap<String, Trusted>,
    pub lifts_limit: bool,
}

/// What a thread and a turn both assert.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Common {
    approval_policy: &'static str,
    /// The user's config may hand approvals to a model, which would answer in the caller's place.
    approvals_reviewer: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

/// What starting, resuming and forking a thread have in common.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadSettings {
    #[serde(flatten)]
    common: Common,
    #[serde(flatten)]
    confinement: Confinement,
    config: toml::Table,
    #[serde(skip_serializing_if = "Option::is_none")]
    developer_instructions: Option<String>,
    /// Only these tell of a command that the sandbox stops at once.
    experimental_raw_events: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ephemeral: bool,
}

/// What each launch's first turn asserts again.
#[derive(Clone, Serialize)]
pub(super) struct TurnSettings {
    #[serde(flatten)]
    common: Common,
    #[serde(flatten)]
    confinement: Confinement,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
enum Confinement {
    /// A profile, by name.
    Permissions(String),
    /// A thread's mode.
    Sandbox(&'static str),
    /// A turn's.
    SandboxPolicy { r#type: &'static str },
}

/// Entries of Codex's `config.toml`, for one thread.
#[derive(Default, Serialize)]
struct Overrides {
    #[serde(rename = "features.unbounded_connection_retries")]
    retries_for_ever: bool,
    #[serde(rename = "tools.update_plan.enabled")]
    plans: bool,
    #[serde(rename = "features.omit_skill_descriptions")]
    omits_skill_descriptions: bool,
    project_doc_max_bytes: Option<u64>,
    model_reasoning_effort: Option<String>,
    #[serde(rename = "hooks.state")]
    trusted_hooks: BTreeMap<String, Trusted>,
    default_permissions: Option<String>,
    permissions: Option<BTreeMap<String, PermissionProfile>>,
    /// While a profile hides anything, a command that leaves the sandbox still has no network. This lets it ask for that.
    #[serde(rename = "features.exec_permission_approvals")]
    asks_for_permissions: Option<bool>,
    #[serde(rename = "shell_environment_policy.set")]
    variables: Option<BTreeMap<String, String>>,
    mcp_servers: Option<BTreeMap<String, ServerEntry>>,
}

#[derive(Serialize)]
struct PermissionProfile {
    filesystem: BTreeMap<String, &'static str>,
    network: Network,
}

#[derive(Serialize)]
struct Network {
    enabled: bool,
}

#[derive(Default, Serialize)]
struct ServerEntry {
    #[serde(flatten)]
    transport: Option<Transport>,
    default_tools_approval_mode: &'static str,
    tools: Option<BTreeMap<String, ToolEntry>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, http_headers: BTreeMap<String, String> },
}

#[derive(Serialize)]
struct ToolEntry {
    approval_mode: &'static str,
}

/// Whether the repository has rules for Codex, any of which could let a command leave the sandbox unasked. It blocks.
pub(super) fn has_repository_rules(setup: &Setup, environment: &Environment) -> bool {
    let home = environment.home().and_then(|home| home.canonicalize().ok());
    let mut folders = setup.project_folders().filter(|folder| Some(*folder) != home.as_deref());
    setup.access == Access::Workspace && folders.any(|folder| folder.join(".codex/rules").exists())
}

/// Overrides for the command line. They hold for this process only.
pub(super) fn trust_flags(setup: &Setup, has_repository_rules: bool) -> Vec<String> {
    let level = match (setup.project_files && !has_repository_rules, setup.trust) {
        (false, _) => "untrusted",
        (true, Trust::Given) => "trusted",
        (true, _) => return Vec::new(),
    };
    // The user's list may name any folder on the way down, and the nearest entry wins.
    let entry = toml::Value::Table(toml::Table::from_iter([("trust_level".to_owned(), level.into())]));
    let projects = setup.project_folders().map(|folder| (folder.to_string_lossy().into_owned(), entry.clone()));
    vec!["-c".to_owned(), format!("projects={}", toml::Value::Table(projects.collect()))]
}

/// The session's bounds as a permission profile, for one launch.
pub(super) struct Profile {
    /// A repository cannot guess it, and so cannot add to the profile.
    name: String,
    filesystem: BTreeMap<String, &'static str>,
    /// The commands' `TMPDIR`.
    temporary: ScratchFolder,
}

impl Profile {
    /// Where Codex's sandbox does not work, nothing is hidden, since even an approved command would need it for that. It
    /// blocks.
    pub fn new(
        setup: &Setup,
        environment: &Environment,
        hook_folder: PathBuf,
        has_sandbox: bool,
    ) -> Result<Self, Error> {
        let temporary = ScratchFolder::new(environment)?;
        let mut confinement = setup.bounds.confinement.and_write(temporary.path());
        // This is always there. If nothing were hidden, a rule of the user's could take a command out of the sandbox.
        confinement.paths.insert(hook_folder, Permit::Hide);
        let entries = confinement.paths.iter().filter_map(|(path, permit)| {
            let word = match permit {
                Permit::Write => "write",
                Permit::Read => "read",
                // Codex would make a placeholder for a missing name, and fails to where two share a missing folder.
                Permit::Hide if has_sandbox && path.exists() => "deny",
                Permit::Hide => return None,
            };
            Some((path.to_string_lossy().into_owned(), word))
        });
        let filesystem = entries.chain([(":root".to_owned(), "read")]).collect();
        Ok(Self { name: format!("kinet_{}", uuid::Uuid::new_v4().simple()), filesystem, temporary })
    }
}

/// The names that need a placeholder during a turn. Codex would put files there, which `git status` shows and a kill
/// leaves. It guards `.aws` of its own accord.
pub(super) fn guarded(setup: &Setup) -> Vec<PathBuf> {
    let roots = setup.workspace.iter().filter(|_| setup.access == Access::Workspace);
    setup.bounds.confinement.guarded().cloned().chain(roots.map(|root| root.join(".aws"))).collect()
}

/// `profile` is `None` under full access. `users` are the user's own settings.
pub(super) fn thread_settings(
    setup: &Setup,
    profile: Option<&Profile>,
    Own { trusted_hooks, lifts_limit }: Own,
    users: &Config,
) -> Result<ThreadSettings, Error> {
    let project_doc_max_bytes =
        if setup.project_files { lifts_limit.then_some(MAX_INSTRUCTION_BYTES) } else { Some(0) };
    let mut config = Overrides { plans: true, project_doc_max_bytes, trusted_hooks, ..Overrides::default() };
    config.model_reasoning_effort.clone_from(&setup.effort);
    let mut confinement = Confinement::Sandbox("danger-full-access");
    if let Some(Profile { name, filesystem, temporary }) = profile {
        let (filesystem, network) = (filesystem.clone(), Network { enabled: setup.network });
        config.permissions = Some([(name.clone(), PermissionProfile { filesystem, network })].into());
        config.default_permissions = Some(name.clone());
        config.asks_for_permissions = Some(setup.access == Access::Workspace);
        // Emptied, since a list of variables to leave out would replace the user's own.
        let keys = setup.bounds.key_variables.iter().chain(users.custom_provider().and_then(|it| it.env_key.as_ref()));
        let temporary = ("TMPDIR".to_owned(), temporary.path().to_string_lossy().into_owned());
        config.variables = Some(keys.map(|name| (name.clone(), String::new())).chain([temporary]).collect());
        confinement = Confinement::Permissions(name.clone());
    }
    for (name, server) in &setup.mcp_servers {
        let default_tools_approval_mode = if setup.access == Access::Full { "approve" } else { "writes" };
        let entry = ServerEntry { transport: Some(transport(name, server)?), default_tools_approval_mode, tools: None };
        config.mcp_servers.get_or_insert_default().insert(name.clone(), entry);
    }
    // The user's settings may approve a server or a tool in advance.
    for (name, own) in users.mcp_servers.iter().flatten().filter(|_| setup.access == Access::ReadOnly) {
        let server = config.mcp_servers.get_or_insert_default().entry(name.clone()).or_default();
        server.default_tools_approval_mode = "writes";
        for tool in own.tools.iter().flat_map(BTreeMap::keys) {
            server.tools.get_or_insert_default().insert(tool.clone(), ToolEntry { approval_mode: "writes" });
        }
    }
    // TOML leaves out what is `None`.
    let config = toml::Table::try_from(config)
        .map_err(|cause| Error::invalid(format!("cannot write Codex's settings: {cause}")).caused_by(cause))?;
    let note = |_| paragraphs([users.developer_instructions.as_deref().unwrap_or_default(), SANDBOX_NOTE]);
    Ok(ThreadSettings {
        common: common(setup),
        confinement,
        config,
        developer_instructions: profile.filter(|_| !setup.network).map(note),
        experimental_raw_events: profile.is_some(),
        ephemeral: setup.state_dir.is_none(),
    })
}

pub(super) fn turn_settings(setup: &Setup, profile: Option<&Profile>, summary: Option<String>) -> TurnSettings {
    let unconfined = Confinement::SandboxPolicy { r#type: "dangerFullAccess" };
    let confinement = profile.map_or(unconfined, |profile| Confinement::Permissions(profile.name.clone()));
    TurnSettings { common: common(setup), confinement, summary }
}

fn common(setup: &Setup) -> Common {
    let approval_policy = if setup.access == Access::Workspace { "on-request" } else { "never" };
    Common { approval_policy, approvals_reviewer: "user", model: setup.model.clone() }
}

fn transport(name: &str, server: &McpServer) -> Result<Transport, Error> {
    match server.clone() {
        _ if server.transport.as_deref() == Some("sse") => {
            let message = format!("Codex cannot reach the MCP server `{name}` over SSE. Use its `http` address.");
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        McpServer { command: Some(command), args, env, .. } => Ok(Transport::Stdio { command, args, env }),
        McpServer { url: Some(url), headers, .. } => Ok(Transport::Http { url, http_headers: headers }),
        _ => Err(Error::invalid(format!("the MCP server `{name}` needs a `command` or a `url`"))),
    }
}
