//! Access, trust and MCP servers in Codex's terms. Nothing here makes Codex write the user's config.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::wire::{Config, Sandbox};
use crate::engine::{McpServer, Setup, Trust};
use crate::event::Access;
use crate::{Error, ErrorKind};

const SEALED_PROFILE: &str = "kinet_read_only";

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
pub(super) struct ThreadSettings {
    #[serde(flatten)]
    common: Common,
    #[serde(flatten)]
    confinement: Confinement,
    config: toml::Table,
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
    summary: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
enum Confinement {
    /// A profile, by name.
    Permissions(&'static str),
    /// A thread's mode.
    Sandbox(SandboxMode),
    /// A turn's.
    SandboxPolicy(SandboxPolicy),
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum SandboxPolicy {
    ReadOnly,
    WorkspaceWrite {
        writable_roots: Vec<String>,
        network_access: bool,
        exclude_slash_tmp: bool,
        exclude_tmpdir_env_var: bool,
    },
    DangerFullAccess,
}

/// Entries of Codex's `config.toml`, for one thread.
#[derive(Default, Serialize)]
struct Overrides {
    #[serde(rename = "features.unbounded_connection_retries")]
    retries_for_ever: bool,
    #[serde(rename = "tools.update_plan.enabled")]
    plans: bool,
    project_doc_max_bytes: Option<u32>,
    default_permissions: Option<&'static str>,
    permissions: Option<BTreeMap<&'static str, PermissionProfile>>,
    #[serde(rename = "sandbox_workspace_write.writable_roots")]
    writable_roots: Option<Vec<String>>,
    mcp_servers: Option<BTreeMap<String, ServerEntry>>,
}

#[derive(Serialize)]
struct PermissionProfile {
    filesystem: BTreeMap<&'static str, &'static str>,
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

/// Overrides for the command line. They hold for this process only.
pub(super) fn trust_flags(setup: &Setup) -> Vec<String> {
    let level = match (setup.project_files, setup.trust) {
        (false, _) => "untrusted",
        (true, Trust::Given) => "trusted",
        (true, _) => return Vec::new(),
    };
    // The user's list may name any folder on the way down, and the nearest entry wins.
    let root = setup.workspace.first().filter(|root| setup.cwd.starts_with(root)).unwrap_or(&setup.cwd);
    let folders = setup.cwd.ancestors().take_while(|folder| folder.starts_with(root));
    let entry = toml::Value::Table(toml::Table::from_iter([("trust_level".to_owned(), level.into())]));
    let projects = folders.map(|folder| (folder.to_string_lossy().into_owned(), entry.clone()));
    vec!["-c".to_owned(), format!("projects={}", toml::Value::Table(projects.collect()))]
}

/// What in the user's settings would let a read-only agent write.
#[derive(Debug, Default)]
pub(super) struct WriteExemptions {
    /// A command that a rule allows runs outside the sandbox.
    command_rules: bool,
    /// Each MCP server, with the tools that have settings of their own. Either may be approved in advance.
    mcp_servers: Vec<(String, Vec<String>)>,
}

impl WriteExemptions {
    /// It looks at the disk.
    pub fn find(config: &Config, codex_home: Option<&Path>, cwd: &Path) -> Self {
        let layers = cwd.ancestors().map(|folder| folder.join(".codex"));
        let mut layers = layers.chain(codex_home.map(Path::to_owned)).chain(["/etc/codex".into()]);
        let servers = config.mcp_servers.iter().flatten().map(|(name, server)| {
            (name.clone(), server.tools.iter().flatten().map(|(tool, _)| tool.clone()).collect())
        });
        Self { command_rules: layers.any(|layer| layer.join("rules").exists()), mcp_servers: servers.collect() }
    }
}

pub(super) fn thread_settings(setup: &Setup, exemptions: &WriteExemptions) -> Result<ThreadSettings, Error> {
    let project_doc_max_bytes = (!setup.project_files).then_some(0);
    let mut config = Overrides { plans: true, project_doc_max_bytes, ..Overrides::default() };
    let confinement = match setup.access {
        // Codex never leaves a sandbox that hides a path, so hiding one that does not exist disarms the rules.
        Access::ReadOnly if exemptions.command_rules => {
            let filesystem = [(":root", "read"), ("/nonexistent/kinet", "deny")].into();
            config.permissions = Some([(SEALED_PROFILE, PermissionProfile { filesystem })].into());
            config.default_permissions = Some(SEALED_PROFILE);
            Confinement::Permissions(SEALED_PROFILE)
        }
        Access::ReadOnly => Confinement::Sandbox(SandboxMode::ReadOnly),
        Access::Workspace => {
            config.writable_roots = Some(writable_roots(setup));
            Confinement::Sandbox(SandboxMode::WorkspaceWrite)
        }
        Access::Full => Confinement::Sandbox(SandboxMode::DangerFullAccess),
    };
    for (name, server) in &setup.mcp_servers {
        let default_tools_approval_mode = if setup.access == Access::Full { "approve" } else { "writes" };
        let entry = ServerEntry { transport: Some(transport(name, server)?), default_tools_approval_mode, tools: None };
        config.mcp_servers.get_or_insert_default().insert(name.clone(), entry);
    }
    for (name, tools) in &exemptions.mcp_servers {
        let server = config.mcp_servers.get_or_insert_default().entry(name.clone()).or_default();
        server.default_tools_approval_mode = "writes";
        for tool in tools {
            server.tools.get_or_insert_default().insert(tool.clone(), ToolEntry { approval_mode: "writes" });
        }
    }
    // TOML leaves out what is `None`.
    let config = toml::Table::try_from(config)
        .map_err(|cause| Error::invalid(format!("cannot write Codex's settings: {cause}")).caused_by(cause))?;
    Ok(ThreadSettings { common: common(setup), confinement, config, ephemeral: setup.state_dir.is_none() })
}

/// `sandbox` is the thread's, which has the user's choice of network and scratch space.
pub(super) fn turn_settings(
    setup: &Setup,
    exemptions: &WriteExemptions,
    config: &Config,
    sandbox: &Sandbox,
) -> TurnSettings {
    let confinement = match setup.access {
        Access::ReadOnly if exemptions.command_rules => Confinement::Permissions(SEALED_PROFILE),
        Access::ReadOnly => Confinement::SandboxPolicy(SandboxPolicy::ReadOnly),
        Access::Workspace => Confinement::SandboxPolicy(SandboxPolicy::WorkspaceWrite {
            writable_roots: writable_roots(setup),
            network_access: sandbox.network_access == true,
            exclude_slash_tmp: sandbox.exclude_slash_tmp,
            exclude_tmpdir_env_var: sandbox.exclude_tmpdir_env_var,
        }),
        Access::Full => Confinement::SandboxPolicy(SandboxPolicy::DangerFullAccess),
    };
    let summary = config.model_reasoning_summary.as_deref().unwrap_or("auto").to_owned();
    TurnSettings { common: common(setup), confinement, summary }
}

fn common(setup: &Setup) -> Common {
    let approval_policy = if setup.access == Access::Workspace { "on-request" } else { "never" };
    Common { approval_policy, approvals_reviewer: "user", model: setup.model.clone() }
}

fn writable_roots(setup: &Setup) -> Vec<String> {
    setup.workspace.iter().map(|folder| folder.to_string_lossy().into_owned()).collect()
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
