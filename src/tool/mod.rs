//! Tools that a model can call: Direct's own, and the host's.
//!
//! [`RunnerBuilder::tool`](crate::RunnerBuilder::tool) offers one on every engine.
//!
//! ```
//! use kinet::Error;
//! use kinet::tool::{Tool, ToolContext, ToolResult, ToolSpec};
//! use serde_json::{Value, json};
//!
//! struct Stock;
//!
//! #[async_trait::async_trait]
//! impl Tool for Stock {
//!     fn spec(&self) -> ToolSpec {
//!         ToolSpec::new("stock", "Says what is in stock.", json!({ "type": "object" })).read_only()
//!     }
//!
//!     async fn call(&self, _: Value, _: &ToolContext) -> Result<ToolResult, Error> {
//!         Ok("12 tins of sencha".into())
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! assert_eq!(Stock.call(json!({}), &ToolContext::default()).await?.text, "12 tins of sencha");
//! # Ok(()) }
//! ```

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use async_trait::async_trait;
use base64::Engine as _;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::Error;
use crate::base::{files, off_runtime};
use crate::event::{Access, Change, ToolKind};

/// Something that the model can call, and that runs in this process.
#[async_trait]
pub trait Tool: Send + Sync {
    /// How the tool is described to the model.
    fn spec(&self) -> ToolSpec;

    /// Runs one call. The model sees an error's message and may try again. Cancelling the turn drops the future.
    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolResult, Error>;
}

impl fmt::Debug for dyn Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Tool").field(&self.spec().name).finish()
    }
}

/// A tool made of a function that blocks, which is run off the runtime.
pub(crate) struct BlockingTool<F>(pub ToolSpec, pub F);

#[async_trait]
impl<F: Fn(Value) -> Result<ToolResult, Error> + Clone + Send + Sync + 'static> Tool for BlockingTool<F> {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    async fn call(&self, input: Value, _: &ToolContext) -> Result<ToolResult, Error> {
        let run = self.1.clone();
        off_runtime(move || run(input)).await
    }
}

/// How a [`Tool`] is described to the model and to the approval policy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Letters, digits, `_` and `-`.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// A JSON Schema for its arguments, which are an object.
    pub input_schema: Value,
    /// The `kind` in its events.
    pub kind: ToolKind,
    /// Whether it changes nothing. Such a tool may run in parallel, and under read-only access.
    pub read_only: bool,
    /// Whether each call needs approval. Without it, offering the tool is the approval, unless access is read-only.
    pub needs_approval: bool,
}

impl ToolSpec {
    /// A tool that may change things.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, input_schema, kind: ToolKind::Other, read_only: false, needs_approval: false }
    }

    /// Refuses tools that some engine could not offer, or not together.
    pub(crate) fn check_all(tools: impl IntoIterator<Item = Self>) -> Result<(), Error> {
        let mut names = BTreeSet::new();
        tools.into_iter().try_for_each(|tool| {
            tool.check()?;
            let twice = |name| Err(Error::invalid(format!("two tools are called {name}. Rename one.")));
            names.replace(tool.name).map_or(Ok(()), twice)
        })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let name = &self.name;
        if !(1..=48).contains(&name.len()) || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)) {
            return Err(Error::invalid(format!("the tool {name:?} needs a name of 1 to 48 letters, digits, _ and -")));
        }
        if self.input_schema.get("type").and_then(Value::as_str) != Some("object") {
            return Err(Error::invalid(format!("the tool {name} needs an input schema whose \"type\" is \"object\"")));
        }
        Ok(())
    }

    /// Declares that the tool changes nothing.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Makes each call wait for approval, except under full access.
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// Sets the `kind` in its events.
    pub fn kind(self, kind: ToolKind) -> Self {
        Self { kind, ..self }
    }
}

/// Where a call runs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ToolContext {
    /// The session's working directory.
    pub cwd: PathBuf,
    /// The session's access level.
    pub access: Access,
    /// The id under which the engine reported the start of this call.
    pub call_id: String,
}

/// What a call returns.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolResult {
    /// Text for the model.
    pub text: String,
    /// Images for the model.
    pub images: Vec<Image>,
    /// The files that it changed, for the caller's UI.
    pub changes: Vec<Change>,
}

impl From<String> for ToolResult {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for ToolResult {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A PNG, JPEG, GIF or WebP image for the model.
#[derive(Clone, PartialEq, Eq, Serialize, derive_more::Debug)]
#[debug("Image({name:?}, {media_type:?})")]
pub struct Image {
    name: String,
    media_type: &'static str,
    base64: String,
}

impl Image {
    const MAX_BYTES: u64 = 20 << 20;

    /// Reads an image file.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let bytes = files::read_bytes(path.as_ref(), Self::MAX_BYTES)
            .map_err(|cause| Error::invalid(format!("the image {name} {cause}")).caused_by(cause))?;
        Self::from_bytes(name, &bytes)
    }

    /// Takes an image's bytes. The format is read from them, not from the name.
    pub fn from_bytes(name: impl Into<String>, bytes: &[u8]) -> Result<Self, Error> {
        let name = name.into();
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => {
                return Err(Error::invalid(format!("{name} is not a PNG, JPEG, GIF or WebP image; convert it to one")));
            }
        };
        Ok(Self { name, media_type, base64: base64::engine::general_purpose::STANDARD.encode(bytes) })
    }

    /// Takes an image's bytes in Base64.
    pub fn from_base64(name: impl Into<String>, base64: &str) -> Result<Self, Error> {
        let name = name.into();
        match base64::engine::general_purpose::STANDARD.decode(base64) {
            Ok(bytes) => Self::from_bytes(name, &bytes),
            Err(cause) => Err(Error::invalid(format!("the image {name} is not Base64: {cause}")).caused_by(cause)),
        }
    }

    /// Its path or label.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its media type, such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }

    /// Its bytes in Base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    /// Its bytes as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// The media type is read from the bytes again, so a stored image is as sound as a loaded one.
impl<'de> Deserialize<'de> for Image {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            name: String,
            base64: String,
        }
        let Stored { name, base64 } = Stored::deserialize(deserializer)?;
        Self::from_base64(name, &base64).map_err(de::Error::custom)
    }
}
