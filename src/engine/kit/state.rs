//! What an engine stores to resume a conversation.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::Logged;
use crate::{Error, ErrorKind};

/// A struct that is stored with a `version` among its fields, which this trait adds and checks.
pub trait SavedState: Serialize + DeserializeOwned {
    /// The engine's name, for messages.
    const ENGINE: &str;
    /// The version that this code writes.
    const VERSION: u64;

    /// Rewrites what an earlier `version` stored, so that it reads as today's.
    fn upgrade(_saved: &mut Value, _version: u64) {}

    /// Reads [`Setup::state`](crate::engine::Setup::state).
    ///
    /// Damaged state is `session_not_found`, so the session rebuilds the conversation from its log. State of a later
    /// version is `unsupported`, and so is left as it is.
    fn load(mut saved: Value) -> Result<Self, Error> {
        let (engine, known) = (Self::ENGINE, Self::VERSION);
        let damaged = || Error::new(ErrorKind::SessionNotFound, format!("the saved state of {engine} is damaged"));
        let version = saved.get("version").and_then(Value::as_u64).ok_or_else(damaged)?;
        if version > known {
            let message = format!(
                "the saved state of {engine} has version {version}, and this kinet reads up to version {known}. \
                 Upgrade kinet, or start a new session."
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        } else if version < known {
            Self::upgrade(&mut saved, version);
        }
        serde_json::from_value(saved).map_err(|cause| damaged().caused_by(cause))
    }

    /// The form for [`TurnIo::save`](crate::engine::TurnIo::save).
    fn to_value(&self) -> Value {
        let mut value = serde_json::to_value(self).or_log("write an engine's state").unwrap_or_default();
        if let Some(fields) = value.as_object_mut() {
            fields.insert("version".to_owned(), Self::VERSION.into());
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Notes {
        pages: u32,
    }

    impl SavedState for Notes {
        const ENGINE: &str = "Notes";
        const VERSION: u64 = 2;

        fn upgrade(saved: &mut Value, _: u64) {
            saved["pages"] = saved["sheets"].take();
        }
    }

    #[test]
    fn earlier_state_opens_and_later_state_is_refused_by_name() {
        assert_eq!(Notes::load(Notes { pages: 3 }.to_value()), Ok(Notes { pages: 3 }));
        assert_eq!(Notes::load(json!({ "version": 1, "sheets": 3 })), Ok(Notes { pages: 3 }));
        assert_eq!(Notes::load(json!({ "version": 2 })).unwrap_err().kind, ErrorKind::SessionNotFound);
        let later = Notes::load(json!({ "version": 3, "pages": 3 })).unwrap_err();
        assert!(later.kind == ErrorKind::Unsupported && later.message.contains("Notes has version 3"), "{later}");
    }
}
