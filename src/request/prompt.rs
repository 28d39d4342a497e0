use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::spec::check_effort;
use crate::base::off_runtime;
use crate::tool::Image;
use crate::{Error, ErrorKind};

/// Several times what the largest model can hold.
const MAX_BYTES: usize = 16 << 20;

/// What one turn asks for. A string converts into one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "NewTurn"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Prompt {
    /// The prompt, which reaches the model verbatim.
    pub text: String,
    /// Whether a person typed it, so that a leading `/name` invokes that skill, if there is one.
    pub typed: bool,
    /// An id that `turn_started` repeats. One that the session has seen before starts nothing.
    pub request_id: Option<String>,
    /// Switches the session's engine, from this turn on.
    pub engine: Option<String>,
    /// Switches the engine's model, from this turn on.
    pub model: Option<String>,
    /// How hard the model thinks in this turn alone, in place of the session's effort.
    pub effort: Option<String>,
    /// A skill to invoke, with the text as its arguments.
    pub skill: Option<String>,
    images: Option<Vec<Attachment>>,
    /// A JSON Schema that the answer must fit, in place of the session's.
    pub schema: Option<Value>,
    /// Whether the answer is a summary that replaces the conversation.
    #[serde(skip)]
    pub(crate) compacts: bool,
}

/// A PNG, JPEG, GIF or WebP image. Only `kinet chat --json` takes a path.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(with = "WrittenImage"))]
#[serde(try_from = "WrittenImage")]
enum Attachment {
    Loaded(Image),
    File(PathBuf),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "Attachment"))]
#[serde(untagged, deny_unknown_fields, expecting = "an image is a path, or an object with `name` and `base64`")]
enum WrittenImage {
    Inline { name: String, base64: String },
    File(PathBuf),
}

impl TryFrom<WrittenImage> for Attachment {
    type Error = Error;

    fn try_from(image: WrittenImage) -> Result<Self, Error> {
        match image {
            WrittenImage::Inline { name, base64 } => Image::from_base64(name, &base64).map(Self::Loaded),
            WrittenImage::File(path) => Ok(Self::File(path)),
        }
    }
}

impl Prompt {
    /// A prompt that reaches the model verbatim.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets an id of the caller's own, which `turn_started` repeats. It makes the prompt safe to send again.
    pub fn request_id(mut self, id: impl Into<String>) -> Self {
        self.request_id = Some(id.into());
        self
    }

    /// Switches the session to another engine, from this turn on.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Switches the engine to another model, from this turn on.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = Some(name.into());
        self
    }

    /// Sets how hard the model thinks, such as `low` or `high`, for this turn alone.
    pub fn effort(mut self, level: impl Into<String>) -> Self {
        self.effort = Some(level.into());
        self
    }

    /// Invokes a skill or a command for this turn. The prompt's text is its arguments, and may be empty.
    pub fn skill(mut self, name: impl Into<String>) -> Self {
        self.skill = Some(name.into());
        self
    }

    /// Attaches an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.get_or_insert_default().push(Attachment::Loaded(image));
        self
    }

    /// Asks for an answer that fits this JSON Schema, in place of the session's. It comes as `output` in `turn_ended`.
    pub fn schema(mut self, schema: Value) -> Self {
        self.schema = Some(schema);
        self
    }

    /// Reads the images that its JSON named by their paths from `folder`. A session reads none by itself, since whoever
    /// wrote the JSON may have no right to this machine's files.
    pub async fn load_images(mut self, folder: &Path) -> Result<Self, Error> {
        for attachment in self.images.iter_mut().flatten() {
            if let Attachment::File(path) = attachment {
                let path = folder.join(path);
                *attachment = Attachment::Loaded(off_runtime(|| Image::load(path)).await?);
            }
        }
        Ok(self)
    }

    /// Refuses a prompt that is empty, that names an image which is not loaded, or whose effort is not a word.
    pub fn check(&self) -> Result<(), Error> {
        if self.text.trim().is_empty() && self.skill.is_none() {
            return Err(Error::invalid("the prompt is empty. Say in its text what the agent should do."));
        }
        if self.images().count() < self.images.iter().flatten().count() {
            return Err(Error::invalid("an image cannot be named by its path here. Give its `name` and `base64`."));
        }
        check_effort(self.effort.as_deref())
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.images
            .iter()
            .flatten()
            .filter_map(|one| if let Attachment::Loaded(image) = one { Some(image) } else { None })
    }

    /// The skill that it invokes, or that it seems to if a person typed it, and the skill's arguments.
    pub(crate) fn invocation(&self) -> Option<(&str, &str)> {
        let after_slash = self.text.strip_prefix('/');
        let typed = after_slash.filter(|_| self.typed).and_then(|rest| rest.split(char::is_whitespace).next());
        let name = self.skill.as_deref().or(typed)?;
        let after_name = after_slash.and_then(|rest| rest.strip_prefix(name));
        let arguments = after_name.filter(|rest| !rest.starts_with(|c: char| !c.is_whitespace()));
        Some((name, arguments.unwrap_or(&self.text).trim()))
    }
}

/// Refuses a prompt or a steering message that no engine could take.
pub(crate) fn check_size(text: &str) -> Result<(), Error> {
    if text.len() <= MAX_BYTES {
        return Ok(());
    }
    let message =
        format!("the message is larger than {} MiB. Save it, and name the file in the prompt.", MAX_BYTES >> 20);
    Err(Error::new(ErrorKind::InputTooLarge, message))
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}
