use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// A failure, from a library call or inside a `turn_ended` event. The message names the cause and the fix.
#[derive(Debug, Clone, Serialize, Deserialize, derive_more::Display, derive_more::PartialEq, derive_more::Eq)]
#[display("{message}")]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Error {
    /// What went wrong, for a program to branch on.
    pub kind: ErrorKind,
    /// What went wrong, for a person.
    pub message: String,
    /// Whether the same request may succeed later.
    #[serde(default)]
    pub retryable: bool,
    /// When to try again, in Unix milliseconds, if the provider said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<u64>,
    /// The failure underneath. It is not stored, so it has no part in equality.
    #[serde(skip)]
    #[eq(skip)]
    source: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| &*source.0 as _)
    }
}

impl Error {
    /// An error that is `retryable` if its kind usually is.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Interrupted, Network, Overloaded, RateLimited, SessionBusy, Timeout};
        let retryable = matches!(kind, RateLimited | Overloaded | Network | SessionBusy | Timeout | Interrupted);
        Self { kind, message: message.into(), retryable, retry_at: None, source: None }
    }

    /// Keeps `source` for [`std::error::Error::source`]. The message should still say what happened.
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    pub(crate) fn storage(action: &str, path: &std::path::Path, cause: &io::Error) -> Self {
        let message =
            format!("cannot {action} {}: {cause}. Check its permissions and the free disk space.", path.display());
        let described = || io::Error::new(cause.kind(), cause.to_string());
        let source = cause.raw_os_error().map_or_else(described, io::Error::from_raw_os_error);
        Self::new(ErrorKind::Storage, message).caused_by(source)
    }
}

/// For a failure that nobody waits to hear of.
pub(crate) trait Logged<T> {
    /// The value, or `None` once the log says that kinet could not do `action`.
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: fmt::Display> Logged<T> for Result<T, E> {
    fn or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("cannot {action}: {error}")).ok()
    }
}

/// The class of an [`Error`], the same on every engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The engine's executable was not found or cannot start.
    NotInstalled,
    /// No key or login, or a rejected one.
    Auth,
    /// The provider asks for fewer requests.
    RateLimited,
    /// The account has no credit or allowance left.
    Quota,
    /// The provider is overloaded or failing.
    Overloaded,
    /// The provider could not be reached, or the stream broke.
    Network,
    /// The input does not fit the model or the engine.
    InputTooLarge,
    /// The request or the configuration is wrong.
    InvalidRequest,
    /// The engine cannot honour an option.
    Unsupported,
    /// One of the user's own hooks refused the prompt. The model never saw it.
    PromptRefused,
    /// No such session.
    SessionNotFound,
    /// Another writer holds the session.
    SessionBusy,
    /// A limit on steps, tokens or cost stopped the turn.
    LimitReached,
    /// The answer does not match the requested schema.
    OutputSchema,
    /// A time limit stopped the turn.
    Timeout,
    /// The engine's process ended without a result.
    EngineExited,
    /// kinet itself died during the turn.
    Interrupted,
    /// A file of kinet's could not be read or written.
    Storage,
    /// What was to be changed is no longer as the caller saw it. No turn ends with this.
    Conflict,
    /// Anything else, including kinds from a later version.
    #[serde(other)]
    Other,
}
