//! The lists of what no agent reads, and of what none writes, unasked. They serve every engine.

use std::path::{Path, PathBuf};

use super::paths::resolve;
use crate::Environment;

/// What git and the agents run later, outside any sandbox. These names count in every folder of the workspace.
pub(super) const RUNS_LATER: [&str; 10] =
    [".git", ".agents", ".claude", ".codex", ".cursor", ".gemini", ".kinet", ".mcp.json", ".opencode", ".qwen"];
/// The same, but not kept free where they are missing, since a placeholder with such a name would show in `ls`.
pub(super) const RUNS_LATER_IN_SIGHT: [&str; 2] = ["opencode.json", "opencode.jsonc"];
/// The same in the home folder, for a workspace that holds it.
const RUNS_LATER_AT_HOME: [&str; 9] =
    [".bash_profile", ".bashrc", ".config", ".gitconfig", ".local", ".profile", ".zprofile", ".zshenv", ".zshrc"];

/// The usual stores of credentials, from the home folder, by their use.
const CREDENTIALS: [&[&str]; 5] = [
    &[".ssh", ".gnupg", ".netrc", ".password-store", ".local/share/keyrings", "Library/Keychains", "/run/secrets"],
    &[".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/op"],
    &[".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json", ".terraform.d", ".vault-token", ".okta"],
    &[".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"],
    &[".pgpass", ".my.cnf", ".cache/huggingface/token"],
];
/// The logins of agents, which the agent itself has to read.
const AGENT_LOGINS: [&[&str]; 3] = [
    &[".claude.json", ".gemini/oauth_creds.json", ".gemini/.env", ".local/share/opencode/auth.json"],
    &[".gemini/settings.json", ".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
    &[".qwen/oauth_creds.json", ".qwen/.env", ".qwen/settings.json"],
];
/// Each CLI's folder, the variable that moves it, and what in it may hold a key.
const AGENT_FOLDERS: [(&str, &str, &[&str]); 2] = [
    (".claude", "CLAUDE_CONFIG_DIR", &[".credentials.json", ".claude.json", "backups", "settings.json"]),
    (".codex", "CODEX_HOME", &["auth.json", ".credentials.json", "config.toml"]),
];
/// What in `KINET_HOME` may hold a key, or what was said in another session.
const KINET_FILES: [&str; 5] = ["sessions", "checkpoints", "chat-history", "config.toml", "mcp.json"];

/// The sockets that lend the user's keys or run commands outside any sandbox, in `/run` and in `XDG_RUNTIME_DIR`.
const SOCKETS: [&str; 8] =
    ["docker.sock", "containerd", "podman", "bus", "dbus", "systemd/private", "gnupg", "keyring"];

pub(crate) const KEY_VARIABLES: [&[&str]; 4] = [
    &["DASHSCOPE_API_KEY", "OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENCODE_CONFIG_CONTENT"],
    &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"],
    &["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "CODEX_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "KINET_TOKEN"],
    &["DEEPSEEK_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "MISTRAL_API_KEY", "OPENROUTER_API_KEY"],
];
/// A shorter key is a placeholder for a local server, and may well equal some ordinary word.
const SHORTEST_KEY: usize = 12;

/// Whether `folder` holds credentials that are no agent's, or lies among them.
pub(crate) fn holds_credentials(home: &Path, folder: &Path) -> bool {
    let mut stores = CREDENTIALS.into_iter().flatten().map(|store| home.join(store));
    stores.any(|store| store.starts_with(folder) || folder.starts_with(store))
}

/// What of the user's is protected in every project.
#[derive(Debug, Clone, Default)]
pub(crate) struct Protected {
    /// A relative path starts at the project's root.
    pub(super) hidden: Vec<PathBuf>,
    pub(super) runs_later: Vec<PathBuf>,
    /// Hidden too when there is a network, with which Codex opens every socket.
    pub(super) sockets: Vec<PathBuf>,
    /// The variables that hold a provider's key, under its own name or another.
    pub(super) variables: Vec<String>,
    kinet_home: PathBuf,
}

impl Protected {
    /// The user's settings name more to `hide`, and more variables and keys of providers.
    pub(crate) fn new(
        environment: &Environment,
        kinet_home: &Path,
        hide: &[PathBuf],
        key_variables: &[&str],
        keys: &[&str],
    ) -> Self {
        let at_home = |name: &&str| environment.home().map(|home| home.join(name));
        let mut hidden: Vec<_> = CREDENTIALS.into_iter().chain(AGENT_LOGINS).flatten().filter_map(at_home).collect();
        let mut runs_later: Vec<_> = RUNS_LATER_AT_HOME.iter().filter_map(at_home).collect();
        for (name, variable, files) in AGENT_FOLDERS {
            for folder in at_home(&name).into_iter().chain(environment.get_os(variable).map(PathBuf::from)) {
                hidden.extend(files.iter().map(|file| folder.join(file)));
                runs_later.push(folder);
            }
        }
        hidden.extend(KINET_FILES.map(|name| kinet_home.join(name)));
        hidden.extend(hide.iter().map(|path| environment.expand_home(path)));
        runs_later.push(kinet_home.to_owned());
        let variable = |name| environment.get_os(name).map(PathBuf::from);
        let runtime = [PathBuf::from("/run")].into_iter().chain(variable("XDG_RUNTIME_DIR"));
        let sockets = runtime.flat_map(|folder| SOCKETS.map(|name| folder.join(name))).chain(variable("SSH_AUTH_SOCK"));

        let names = [&KEY_VARIABLES.concat(), key_variables].concat();
        let keys = names.iter().filter_map(|name| environment.get(name)).chain(keys.iter().copied());
        let keys: Vec<_> = keys.filter(|key| key.len() >= SHORTEST_KEY).collect();
        let variables = environment.iter().filter_map(|(name, value)| {
            let holds_key = || keys.iter().any(|key| value.to_string_lossy().contains(key));
            name.to_str().filter(|name| names.contains(name) || holds_key()).map(str::to_owned)
        });
        Self {
            hidden,
            runs_later,
            sockets: sockets.collect(),
            variables: variables.collect(),
            kinet_home: kinet_home.to_owned(),
        }
    }

    /// What goes into no checkpoint or worktree of the project at `root`, with links resolved.
    pub(super) fn never_copied(&self, root: &Path) -> Vec<PathBuf> {
        self.hidden.iter().chain([&self.kinet_home]).filter_map(|path| resolve(&root.join(path)).ok()).collect()
    }
}
