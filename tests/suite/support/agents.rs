//! The targets that speak the Agent Client Protocol.

use std::path::PathBuf;
use std::sync::Arc;

use kinet::RunnerBuilder;
use kinet::testing::{Cli, CustomTarget, ScriptedModel, Target};
use tempfile::TempDir;

use super::{KINET, in_repository, installed};

pub fn real_gemini() -> Target {
    Target::Real(Cli::Gemini, installed(Cli::Gemini))
}

pub fn real_opencode() -> Target {
    Target::Real(Cli::OpenCode, installed(Cli::OpenCode))
}

/// Qwen Code, by the manifest in `examples`.
pub fn real_qwen() -> Target {
    let node = in_repository("fixtures/tools/qwen/node_modules/node/bin/node");
    assert!(node.exists(), "{} is missing. Run `npm install --prefix fixtures/tools/qwen`.", node.display());
    let command = vec![node, in_repository("fixtures/tools/qwen/node_modules/.bin/qwen")];
    ByManifest::target("qwen", &std::fs::read_to_string(in_repository("examples/qwen.toml")).unwrap(), command)
}

/// `kinet acp`, by a manifest that says nothing about it.
pub fn real_unknown_agent() -> Target {
    kinet_as_agent("")
}

/// `kinet acp`, with `more` in its manifest.
pub fn kinet_as_agent(more: &str) -> Target {
    let command = [KINET, "acp", "-e", "direct", "-m", "openai/scripted", "--no-discovery"].map(PathBuf::from);
    ByManifest::target("stranger", &format!("protocol = 'acp'\ncommand = 'stranger'\n{more}"), command.into())
}

#[derive(Debug)]
struct ByManifest {
    name: &'static str,
    command: Vec<PathBuf>,
    kinet_home: TempDir,
}

impl ByManifest {
    fn target(name: &'static str, manifest: &str, command: Vec<PathBuf>) -> Target {
        let kinet_home = tempfile::tempdir().unwrap();
        let folder = kinet_home.path().join("engines");
        std::fs::create_dir(&folder).and(std::fs::write(folder.join(format!("{name}.toml")), manifest)).unwrap();
        Target::Custom(Arc::new(Self { name, command, kinet_home }))
    }
}

impl CustomTarget for ByManifest {
    fn engine(&self) -> &str {
        self.name
    }

    fn register(&self, builder: RunnerBuilder, model: &ScriptedModel) -> RunnerBuilder {
        let builder = builder.home(self.kinet_home.path()).engine_command(self.name, &self.command);
        // Qwen Code would use up a reply to suggest the next prompt.
        let settings = self.kinet_home.path().join("qwen.json");
        std::fs::write(&settings, r#"{"ui":{"enableFollowupSuggestions":false}}"#).unwrap();
        let builder = builder.env("QWEN_CODE_SYSTEM_SETTINGS_PATH", settings);
        builder.env("OPENAI_BASE_URL", format!("{}/v1", model.url())).envs([
            ("OPENAI_API_KEY", ScriptedModel::KEY),
            ("OPENAI_MODEL", "scripted"),
            ("QWEN_USAGE_STATISTICS_ENABLED", "false"),
            ("QWEN_DISABLE_AUTO_TITLE", "1"),
        ])
    }
}
