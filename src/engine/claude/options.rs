//! Which of the caller's choices Claude Code can be given.

use crate::engine::Setup;
use crate::engine::arguments::{self, ACCESS, GUIDANCE, PROTOCOL, Refusals};
use crate::engine::manifest::Manifest;
use crate::{Error, ErrorKind};

/// The CLI would pass over any other with a line on stderr.
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

const REFUSED: &Refusals = &[
    (
        "--add-dir --allow-dangerously-skip-permissions --allowedTools --allowed-tools --dangerously-skip-permissions \
         --managed-settings --permission-mode --permission-prompt-tool --permission-prompts --setting-sources \
         --worktree -w",
        ACCESS,
    ),
    ("--settings", "would replace the settings that hold the access level. Put it in the engine's command instead"),
    (
        "--append-subagent-system-prompt --append-subagent-system-prompt-file --append-system-prompt \
         --append-system-prompt-file --bare --disable-slash-commands --restricted --safe-mode --system-prompt-snapshot",
        GUIDANCE,
    ),
    (
        "-- --background --bg --cloud --desktop --environment --input-format --output-format --print -p \
         --remote-control --replay-user-messages --sdk-url --tmux",
        PROTOCOL,
    ),
    (
        "--continue -c --fork-session --from-pr --no-session-persistence --resume -r --resume-session-at --session-id \
         --teleport",
        "would change the conversation behind kinet's back. Use `.resume()`, `.fork()` or `.ephemeral()`",
    ),
    (
        "--effort --json-schema --max-budget-usd --max-turns --model",
        "is kinet's to set. Use `.effort()`, `.schema()`, `.max_cost()`, `.max_steps()` or `.model()`",
    ),
];

pub(super) fn check(setup: &Setup, manifest: &Manifest) -> Result<(), Error> {
    if let Some(level) = setup.effort.as_deref().filter(|level| !EFFORTS.contains(level)) {
        let message = format!("{} has no `.effort()` {level}. Choose from {}.", manifest.title(), EFFORTS.join(", "));
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    manifest.check_injection_is_kept(&setup.engine_args)?;
    arguments::check_options(&setup.engine_args, REFUSED)
}
