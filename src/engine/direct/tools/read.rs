//! The `read` tool.

use serde::Deserialize;
use serde_json::json;

use super::disk;
use super::scratch::MAX_RESULT_CHARS;
use super::workspace::{Context, Output, arguments};
use crate::base::files::ReadError;
use crate::base::{off_runtime, text};
use crate::engine::host_tools::CallFailure;
use crate::event::ToolKind;
use crate::tool::{Image, ToolSpec};

pub(super) fn spec() -> ToolSpec {
    let properties = json!({
        "path": { "type": "string", "description": "Absolute, or from the working directory." },
        "offset": { "type": "integer", "description": "The first line to return, from 1." },
        "limit": { "type": "integer", "description": "The most lines to return." },
    });
    let description = "Read a text file, or look at a PNG, JPEG, GIF or WebP image. A long text comes in parts.";
    ToolSpec::new("read", description, arguments(properties, &["path"])).kind(ToolKind::Read).read_only()
}

#[derive(Deserialize)]
pub(super) struct Read {
    pub path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Read {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let path = context.workspace.cwd.join(&self.path);
        let (resolved, _) = context.approve_reading(&path).await?;
        let seen = context.seen.clone();
        let read = move || {
            let bytes = disk::read(&resolved).map_err(|cause| match path.is_dir() {
                true => format!("{} is a folder. List it with glob.", self.path),
                false => format!("{} {cause}.", self.path),
            })?;
            seen.note(resolved, &bytes);
            if let Ok(image) = Image::from_bytes(&self.path, &bytes) {
                let text = format!("{} is an image ({}, {} bytes).", self.path, image.media_type(), bytes.len());
                return Ok(Output { text, images: vec![image], ..Output::default() });
            }
            self.excerpt(&text::decode(&bytes).ok_or_else(|| format!("{} {}.", self.path, ReadError::Binary))?)
        };
        Ok(off_runtime(read).await?)
    }

    fn excerpt(&self, whole: &str) -> Result<Output, String> {
        let (total, skipped) = (whole.lines().count(), self.offset.unwrap_or(1).saturating_sub(1));
        if skipped >= total.max(1) {
            return Err(format!("{} has only {total} lines.", self.path));
        }
        let wanted = whole.split_inclusive('\n').skip(skipped).take(self.limit.unwrap_or(usize::MAX).max(1));
        let (mut output, mut last, mut chars) = (Output::default(), skipped, 0);
        for line in wanted {
            chars += line.chars().count();
            output.truncated = chars > MAX_RESULT_CHARS;
            if output.truncated && last > skipped {
                break;
            }
            output.text.push_str(text::cut_middle(line, MAX_RESULT_CHARS).as_deref().unwrap_or(line));
            last += 1;
        }
        let rest = format!("lines {} to {last} of {total}; offset {} reads on", skipped + 1, last + 1);
        output.remarks.extend((last < total).then_some(rest));
        Ok(output)
    }
}
