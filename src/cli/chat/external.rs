//! Writing a prompt in the user's own editor.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};

use crate::cli::input;

/// Lets the user edit `text`. It becomes what they saved, even if the editor then fails.
pub async fn edit(text: &mut String) -> Result<()> {
    ensure!(io::stdin().is_terminal(), "an editor needs a terminal. Pipe a long prompt to `kinet run -` instead.");
    let editor = input::editor().unwrap_or_else(|| "vi".to_owned());
    // A folder of its own, so that the editor's backup and swap files go with it.
    let unwritable = "cannot make a file for the editor. Check TMPDIR";
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("kinet-").permissions(private).tempdir().context(unwritable)?;
    let path = folder.path().join("prompt.md");
    tokio::fs::write(&path, &text).await.context(unwritable)?;

    let edited = input::run_editor(&editor, &path).await;
    *text = input::guidance_file(&path, "the editor")?.trim_end().to_owned();
    edited.context("nothing was sent")
}
