//! Refusing those of a caller's own arguments for a CLI that would undo what kinet sets up.

use crate::Error;

pub(super) const ACCESS: &str =
    "would undo the access level. Use `.access()`, `.add_dir()`, `.network()`, `.allow_command()` or `.trust()`";
pub(super) const GUIDANCE: &str = "would undo kinet's guidance. Use the rules, the context or `.discovery()`";
pub(super) const PROTOCOL: &str = "would change how kinet talks to the CLI. Leave it out";

/// Names, apart by spaces, each group with why it is refused.
pub(super) type Refusals = [(&'static str, &'static str)];

/// The option that `word` starts with, and any value that is attached, as in `--name=value` and `-nvalue`.
pub(super) fn split(word: &str) -> (&str, Option<&str>) {
    match word.split_at_checked(2) {
        Some(("--", _)) => word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))),
        Some((name, rest)) if name.starts_with('-') && !rest.is_empty() => (name, Some(rest.trim_start_matches('='))),
        _ => (word, None),
    }
}

/// The error leaves out the value, which may be a key.
pub(super) fn refusal(name: &str, why: &str) -> Error {
    Error::invalid(format!("`.engine_arg()` {name} {why}."))
}

/// Refuses `name` if it is listed, or lies in a table that is.
pub(super) fn check_name(name: &str, refusals: &Refusals) -> Result<(), Error> {
    let is_it = |listed: &str| name.strip_prefix(listed).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let found = refusals.iter().find(|(names, _)| names.split_whitespace().any(is_it));
    found.map_or(Ok(()), |(_, why)| Err(refusal(name, why)))
}

/// Refuses the listed options, and a first word that would be read as a subcommand or as the prompt.
pub(super) fn check_options(arguments: &[String], refusals: &Refusals) -> Result<(), Error> {
    if let Some(word) = arguments.first().filter(|word| !word.starts_with('-')) {
        return Err(refusal(word, "is not an option. Start with one, and give each word by itself"));
    }
    arguments.iter().try_for_each(|word| check_name(split(word).0, refusals))
}
