//! Where an item's knowledge came from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where an item's knowledge came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Reference {
    /// What `value` is.
    #[serde(rename = "type")]
    pub kind: ReferenceKind,
    /// A path, an id or a URL.
    pub value: String,
}

/// What a [`Reference`] names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReferenceKind {
    /// A file or a folder.
    File,
    /// A conversation.
    ConversationId,
    /// A page.
    Url,
}

impl Reference {
    /// A reference whose kind is read from its form: a URL, a UUID, or else a path.
    pub fn new(value: impl Into<String>) -> Self {
        let value = value.into();
        let kind = match value.split_once("://") {
            Some((scheme, _)) if scheme != "file" => ReferenceKind::Url,
            None if uuid::Uuid::parse_str(&value).is_ok() => ReferenceKind::ConversationId,
            _ => ReferenceKind::File,
        };
        Self { kind, value }
    }

    pub(super) fn read(value: &Value) -> Option<Self> {
        value.as_str().map(Self::new).or_else(|| Self::deserialize(value).ok())
    }
}
