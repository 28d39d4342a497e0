//! The protocol's content blocks: those of a prompt, and those that show text and changes.

use std::path::PathBuf;

use agent_client_protocol_schema::v1 as acp;
use base64::Engine;

use super::client::{Result, invalid};
use crate::Prompt;
use crate::event::{Change, ChangeKind};
use crate::tool::Image;

/// A resource is named where it stood in the text, and its content follows the text. Bytes that are neither text nor an
/// image go to a file in `folder`. It blocks.
pub(super) fn prompt(blocks: Vec<acp::ContentBlock>, folder: impl Fn() -> std::io::Result<PathBuf>) -> Result<Prompt> {
    let (mut text, mut appendix, mut images) = (String::new(), String::new(), Vec::new());
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, acp::ContentBlock::Text(_));
        let mut attach = |name: String, attachment| {
            match attachment {
                Attachment::Image(image) => return images.push(image),
                Attachment::Text(content) => appendix += &format!("\n\n<{name}> holds:\n{}", literal(&content)),
                Attachment::File(path) => appendix += &format!("\n\n<{name}> is in the file {}", path.display()),
            }
            text += &format!("<{name}>");
        };
        match block {
            acp::ContentBlock::Text(block) => {
                text += if follows_text && !text.ends_with(char::is_whitespace) { "\n" } else { "" };
                text += &block.text;
            }
            acp::ContentBlock::ResourceLink(link) => text += &format!("[{}]({})", link.name, link.uri),
            acp::ContentBlock::Image(block) => {
                let name = block.uri.filter(|uri| !uri.starts_with("data:")).unwrap_or_else(|| "image".to_owned());
                attach(name.clone(), Attachment::of(&name, &block.data, &folder)?);
            }
            acp::ContentBlock::Audio(block) => {
                let name = block.mime_type.replace('/', ".");
                attach(name.clone(), Attachment::of(&name, &block.data, &folder)?);
            }
            acp::ContentBlock::Resource(embedded) => match embedded.resource {
                acp::EmbeddedResourceResource::TextResourceContents(it) => attach(it.uri, Attachment::Text(it.text)),
                acp::EmbeddedResourceResource::BlobResourceContents(it) => {
                    attach(it.uri.clone(), Attachment::of(&it.uri, &it.blob, &folder)?);
                }
                _ => return Err(invalid("kinet does not know that kind of resource. Send a link instead.")),
            },
            _ => return Err(invalid("kinet does not know that kind of content. Send it as a resource.")),
        }
        follows_text = is_text;
    }
    if text.trim().is_empty() && !images.is_empty() {
        text = "See the attached image.".to_owned();
    }
    let mut prompt = images.into_iter().fold(Prompt::new(text + &appendix), Prompt::image);
    prompt.typed = true;
    Ok(prompt)
}

enum Attachment {
    Image(Image),
    Text(String),
    File(PathBuf),
}

impl Attachment {
    /// Goes by the bytes, since a client's word for their type is often a guess.
    fn of(name: &str, data: &str, folder: impl Fn() -> std::io::Result<PathBuf>) -> Result<Self> {
        let decoded = base64::engine::general_purpose::STANDARD.decode(data);
        let bytes = decoded.map_err(|cause| invalid(format!("the data of {name:?} is not Base64: {cause}")))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if let Ok(image) = Image::from_bytes(name, &bytes) {
            return Ok(Self::Image(image));
        } else if !is_malformed && !text.contains('\0') && !text.starts_with("%PDF-") {
            return Ok(Self::Text(text.into_owned()));
        }
        let last = name.rsplit('/').next().unwrap_or_default().chars().rev().take(80).collect::<Vec<_>>();
        let plain = last.into_iter().rev().map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '_' });
        let name = format!("{:08x}-{}", uuid::Uuid::new_v4().as_fields().0, String::from_iter(plain));
        let saved =
            folder().map(|folder| folder.join(name)).and_then(|path| std::fs::write(&path, bytes).map(|()| path));
        saved.map(Self::File).map_err(|cause| invalid(format!("cannot keep an attachment: {cause}. Check TMPDIR.")))
    }
}

/// Fences text, so that it is shown as it is: a client reads what it is sent as Markdown.
pub(super) fn literal(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

#[derive(Debug, Default, PartialEq)]
struct Hunk {
    line: Option<u32>,
    old: String,
    new: String,
}

/// The old and the new text of each hunk. The file is not read: by now, or in a replay, it may hold something else.
pub(super) fn diffs(change: &Change) -> Vec<acp::ToolCallContent> {
    let pair = |hunk: Hunk| {
        let old = (change.kind != ChangeKind::Add).then_some(hunk.old);
        acp::Diff::new(change.path.to_string_lossy().into_owned(), hunk.new).old_text(old).into()
    };
    let mut content: Vec<acp::ToolCallContent> = hunks(change).into_iter().map(pair).collect();
    let path = change.path.display();
    let remark = match (&change.from, change.kind) {
        (Some(from), _) => Some(format!("Move {} to {path}", from.display())),
        (_, ChangeKind::Delete) => Some(format!("Delete {path}")),
        _ => content.is_empty().then(|| format!("Write {path}")),
    };
    let cut = change.truncated.then(|| format!("The diff of {path} is too long to show in full."));
    content.extend(remark.into_iter().chain(cut).map(|remark| literal(&remark).into()));
    content
}

pub(super) fn location(change: &Change) -> acp::ToolCallLocation {
    let line = hunks(change).first().and_then(|hunk| hunk.line);
    acp::ToolCallLocation::new(change.path.to_string_lossy().into_owned()).line(line)
}

fn hunks(change: &Change) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = change.diff.as_deref().unwrap_or_default().split_inclusive('\n').peekable();
    while let Some(mut line) = lines.next() {
        if line.starts_with("@@") {
            let start = line.split_once('+').and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
            hunks.push(Hunk { line: start, ..Hunk::default() });
            continue;
        }
        // "\ No newline at end of file"
        if lines.next_if(|next| next.starts_with('\\')).is_some() {
            line = line.strip_suffix('\n').unwrap_or(line);
        }
        let (Some(hunk), Some((sign, text))) = (hunks.last_mut(), line.split_at_checked(1)) else { continue };
        if matches!(sign, " " | "-") {
            hunk.old += text;
        }
        if matches!(sign, " " | "+") {
            hunk.new += text;
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_gives_back_both_texts() {
        for (old, new) in [("a\nb\n", "a\nc\n"), ("-- a\n@@ b", "++ a\n@@ b\n"), ("é\r\n\n", "\\\r\n\nè")] {
            let expected = Hunk { line: Some(1), old: old.to_owned(), new: new.to_owned() };
            assert_eq!(hunks(&Change::between("/file", Some(old), Some(new))), [expected]);
        }
    }
}
