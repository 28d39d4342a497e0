//! Errors as responses.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::request::Spelling;
use crate::{Error, ErrorKind};

/// The body of every response that is not a success.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Failure {
    #[serde(skip)]
    status: StatusCode,
    pub error: Error,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Auth,
            StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::InputTooLarge,
            StatusCode::CONFLICT => ErrorKind::Conflict,
            _ => ErrorKind::InvalidRequest,
        };
        Self { status, error: Error::new(kind, message) }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::InvalidRequest | ErrorKind::Unsupported => StatusCode::BAD_REQUEST,
            ErrorKind::SessionNotFound => StatusCode::NOT_FOUND,
            ErrorKind::SessionBusy | ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::InputTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::LimitReached => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Storage | ErrorKind::Other => StatusCode::INTERNAL_SERVER_ERROR,
            // An engine's own failure to log in must not look like a wrong token.
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error: Spelling::Field.error(error) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, axum::Json(self)).into_response()
    }
}
