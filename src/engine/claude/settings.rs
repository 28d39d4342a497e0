//! The user's own settings for Claude Code. Every function blocks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::files;
use crate::engine::executable::Executable;
use crate::{Environment, Error};

const MAX_BYTES: u64 = 1 << 20;

/// Those in the user's folder. The CLI ignores a file that it cannot read.
pub(super) fn of_user(environment: &Environment) -> Value {
    let moved = environment.get_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let folder = moved.unwrap_or_else(|| environment.expand_home(Path::new("~/.claude")));
    let text = files::read_text(&folder.join("settings.json"), MAX_BYTES).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

/// Those that the engine's command gives. The CLI takes only the last `--settings`, so kinet's would replace them.
pub(super) fn in_command(executable: &Executable, cwd: &Path) -> Result<Option<Value>, Error> {
    let argv = executable.argv.iter().filter_map(|word| word.to_str());
    let words: Vec<_> = argv.chain(executable.manifest.args.iter().map(String::as_str)).collect();
    let given = words.windows(2).rev().find_map(|pair| match pair[0] {
        "--settings" => Some(pair[1]),
        _ => pair[1].strip_prefix("--settings="),
    });
    let read = |given: &str| {
        let text = match given.trim_start().starts_with('{') {
            true => Ok(given.to_owned()),
            false => files::read_text(&cwd.join(given), MAX_BYTES).map_err(|cause| format!("{given} {cause}")),
        };
        let settings = text.and_then(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string()));
        settings.map_err(|why| Error::invalid(format!("cannot use `--settings` in Claude Code's command: {why}")))
    };
    given.map(read).transpose()
}

/// `top` laid over `base` as the CLI does it: tables are merged, and lists are joined.
pub(super) fn overlay(base: Value, top: Value) -> Value {
    match (base, top) {
        (Value::Object(mut base), Value::Object(top)) => {
            for (key, value) in top {
                let below = base.remove(&key).unwrap_or_default();
                base.insert(key, overlay(below, value));
            }
            base.into()
        }
        (Value::Array(base), Value::Array(top)) => [base, top].concat().into(),
        (_, top) => top,
    }
}
