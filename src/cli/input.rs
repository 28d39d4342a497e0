//! Text that the user names or pipes in.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use encoding_rs::UTF_8;
use kinet::event::Notice;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::output::print_warning;
use super::status::UsageError;

pub const MAX_BYTES: u64 = 16 << 20;
const SILENT_PIPE_WAIT: Duration = Duration::from_secs(3);

/// Reads the file given to `option`, and refuses one that is not valid text.
pub fn text_file(path: &Path, option: &str) -> Result<String, UsageError> {
    match read(path, option)? {
        (text, false) => Ok(text),
        (_, true) => Err(UsageError(format!("{} is not valid text. Save it as UTF-8.", path.display()))),
    }
}

/// Reads a file of rules or context, or a prompt. One that is not valid text is still sent.
pub fn guidance_file(path: &Path, option: &str) -> Result<String, UsageError> {
    let (text, is_lossy) = read(path, option)?;
    if is_lossy {
        let effect = "so the model gets it with some characters missing";
        print_warning(&format!("{} is not valid text, {effect}. Save it as UTF-8.", path.display()));
    }
    Ok(text)
}

/// A file's text, and whether any bytes were not valid. It may be a pipe, as in `<(command)`.
fn read(path: &Path, option: &str) -> Result<(String, bool), UsageError> {
    let refuse = |problem: String| UsageError(format!("{} {problem}. Give {option} a text file.", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let (text, is_lossy) = decode(&bytes).map_err(refuse)?;
    Ok((text.replace("\r\n", "\n").replace('\r', "\n"), is_lossy))
}

pub fn json_file<T: DeserializeOwned>(path: &Path, option: &str) -> Result<T, UsageError> {
    serde_json::from_str(&text_file(path, option)?)
        .map_err(|cause| UsageError(format!("{} is not the JSON that {option} takes: {cause}", path.display())))
}

/// The argument, a blank line, then whatever is piped in; and a notice if a pipe stayed silent and was left out.
pub async fn prompt(argument: Option<String>, no_stdin: bool) -> Result<(String, Option<Notice>)> {
    let asked_for_stdin = argument.as_deref() == Some("-");
    let argument = argument.filter(|_| !asked_for_stdin).unwrap_or_default();
    let mut piped = String::new();
    let mut notice = None;
    if !no_stdin && (asked_for_stdin || !io::stdin().is_terminal()) {
        let mut stdin = BufReader::new(tokio::io::stdin());
        if asked_for_stdin || tokio::time::timeout(SILENT_PIPE_WAIT, stdin.fill_buf()).await.is_ok() {
            let mut bytes = Vec::new();
            stdin.take(MAX_BYTES + 1).read_to_end(&mut bytes).await?;
            let refuse =
                |problem| UsageError(format!("standard input {problem}. Save it, and name the file in the prompt."));
            // Line ends stay as they are, since it may be a diff.
            piped = decode(&bytes).map_err(refuse)?.0;
        } else {
            let message = "Standard input stayed silent for 3 s and was left out. \
                           Pass `-` as the prompt to wait for it, or --no-stdin to skip this wait.";
            notice = Some(Notice::warning("stdin_silent", message));
        }
    }
    let prompt = match (argument.trim().is_empty(), piped.trim().is_empty()) {
        (true, true) => {
            let fix = "Give one as an argument, as in `kinet run \"explain this project\"`, or pipe it in with `-`.";
            return Err(UsageError(format!("the prompt is empty. {fix}")).into());
        }
        (true, false) => piped,
        (false, true) => argument,
        (false, false) => format!("{argument}\n\n{piped}"),
    };
    Ok((prompt, notice))
}

/// The command line of the user's own editor.
pub fn editor() -> Option<String> {
    ["VISUAL", "EDITOR"].into_iter().find_map(|name| std::env::var(name).ok().filter(|line| !line.trim().is_empty()))
}

/// Goes through the shell, as git does, since `editor` may hold arguments.
pub async fn run_editor(editor: &str, path: &Path) -> Result<()> {
    let mut command = tokio::process::Command::new("/bin/sh");
    let status = command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path).kill_on_drop(true).status().await?;
    ensure!(status.success(), "`{editor}` failed ({status}). EDITOR names the editor to use.");
    Ok(())
}

/// The name in a leading `/name`. A path or a comment in pasted code has none.
pub fn command_name(line: &str) -> Option<&str> {
    line.strip_prefix('/')?.split(char::is_whitespace).next().filter(|name| !name.contains(['/', '.', '*']))
}

/// The text, and whether any bytes were not valid. The error reads on from the name of the source.
fn decode(bytes: &[u8]) -> Result<(String, bool), String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("is larger than {} MiB", MAX_BYTES >> 20));
    }
    let (text, _, is_lossy) = UTF_8.decode(bytes);
    if text.contains('\0') { Err("is not text".to_owned()) } else { Ok((text.into_owned(), is_lossy)) }
}
