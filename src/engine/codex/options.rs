//! Which of the caller's own arguments Codex can be given.

use crate::Error;
use crate::engine::arguments::{self, ACCESS, GUIDANCE, PROTOCOL, Refusals};

const OPTIONS: &Refusals = &[("-- --code-mode-host --listen --print-startup-config", PROTOCOL)];

/// Keys of `config.toml`.
const SETTINGS: &Refusals = &[
    (
        "approval_policy approvals_reviewer default_permissions features.exec_permission_approvals \
         features.use_legacy_landlock permissions profile profiles projects sandbox_mode sandbox_workspace_write \
         shell_environment_policy",
        ACCESS,
    ),
    (
        "features.codex_hooks features.hooks features.omit_skill_descriptions hooks project_doc_fallback_filenames \
         project_doc_max_bytes project_root_markers",
        GUIDANCE,
    ),
    ("mcp_servers", "could approve tools in advance. Use `.mcp_server()`"),
    ("model model_reasoning_effort", "is kinet's to set. Use `.model()` or `.effort()`"),
];

pub(super) fn check(given: &[String]) -> Result<(), Error> {
    arguments::check_options(given, OPTIONS)?;
    let mut words = given.iter().map(String::as_str);
    while let Some((option, attached)) = words.next().map(arguments::split) {
        let table = match option {
            "-c" | "--config" => "",
            "--enable" | "--disable" => "features.",
            _ => continue,
        };
        let value = attached.or_else(|| words.next()).unwrap_or_default();
        let key = value.split('=').next().unwrap_or_default().replace(|c: char| c.is_whitespace() || c == '"', "");
        if key == "features" {
            return Err(arguments::refusal(&key, "could turn kinet's hook off. Set each feature by itself"));
        }
        arguments::check_name(&format!("{table}{key}"), SETTINGS)?;
    }
    Ok(())
}
