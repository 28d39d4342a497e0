//! Refusing a CLI that is too old.

use std::process::Stdio;
use std::time::Duration;

use crate::Error;
use crate::engine::executable::Executable;

const ANSWER_TIME: Duration = Duration::from_secs(10);

/// Checks the version in the CLI's greeting, and gives it. One that states none, or that does not know kinet's options, is
/// asked in a process of its own.
pub(super) async fn check(
    executable: &Executable,
    greeting: Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    let version = match &greeting {
        Ok(Some(version)) => Some(version.clone()),
        Err(error) if !error.message.contains("unknown option") => None,
        _ => ask(executable).await,
    };
    executable.manifest.check_version(version.as_deref())?;
    greeting.map(|_| version)
}

async fn ask(executable: &Executable) -> Option<String> {
    let mut bare = executable.clone();
    bare.manifest.args = vec!["--version".to_owned()];
    let mut command = bare.command("/".as_ref()).await.ok()?;
    let output = tokio::time::timeout(ANSWER_TIME, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    Some(String::from_utf8(output.ok()?.ok()?.stdout).ok()?.split_whitespace().next()?.to_owned())
}
