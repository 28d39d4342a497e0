//! A prompt's content blocks as one prompt.

use agent_client_protocol_schema::v1 as acp;
use base64::Engine;

use super::client::{failure, invalid};
use super::markdown::literal;
use crate::tool::Image;
use crate::{Prompt, Session};

/// A resource is named where it stood in the text, and its content follows the text.
pub(super) fn from_blocks(session: &Session, blocks: Vec<acp::ContentBlock>) -> Result<Prompt, acp::Error> {
    let (mut text, mut appendix, mut images) = (String::new(), String::new(), Vec::new());
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, acp::ContentBlock::Text(_));
        match block {
            acp::ContentBlock::Text(block) => {
                text += if follows_text && !text.ends_with(char::is_whitespace) { "\n" } else { "" };
                text += &block.text;
            }
            acp::ContentBlock::ResourceLink(link) => text += &format!("[{}]({})", link.name, link.uri),
            acp::ContentBlock::Image(block) => {
                let name = block.uri.filter(|uri| !uri.starts_with("data:")).unwrap_or_else(|| "image".to_owned());
                images.push(image(name, &block.data)?);
            }
            acp::ContentBlock::Resource(embedded) => match embedded.resource {
                acp::EmbeddedResourceResource::TextResourceContents(resource) => {
                    text += &format!("<{}>", resource.uri);
                    appendix += &format!("\n\n<{}> holds:\n{}", resource.uri, literal(&resource.text));
                }
                acp::EmbeddedResourceResource::BlobResourceContents(blob) => images.push(image(blob.uri, &blob.blob)?),
                _ => return Err(invalid("kinet takes only text and images as resources. Send a link instead.")),
            },
            _ => return Err(invalid("kinet takes text, images and resources in a prompt, but no audio")),
        }
        follows_text = is_text;
    }
    if text.trim().is_empty() && !images.is_empty() {
        text = "See the attached image.".to_owned();
    }
    Ok(images.into_iter().fold(session.typed_prompt(&(text + &appendix)), Prompt::image))
}

fn image(name: String, data: &str) -> Result<Image, acp::Error> {
    let decoded = base64::engine::general_purpose::STANDARD.decode(data);
    let bytes = decoded.map_err(|cause| invalid(format!("the data of {name:?} is not Base64: {cause}")))?;
    Image::from_bytes(name, &bytes).map_err(failure)
}
