//! Errors in ClickHouse's form.
//!
//! Log shippers retry a 5xx, 408 and 429, and drop the rows after any other status. So an error
//! that may clear by itself is a 503, and an error that the same request would meet again is a 4xx.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chsink_core::reader::values::BindError;

use super::statement::StatementError;
use crate::ingest::Refusal;
use crate::server::{ErrorReply, with_retry_after};

/// One of ClickHouse's error codes, and the HTTP status that it is sent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExceptionCode {
    number: u16,
    name: &'static str,
    status: StatusCode,
}

impl ExceptionCode {
    pub const DUPLICATE_COLUMN: Self = Self::new(15, "DUPLICATE_COLUMN", StatusCode::BAD_REQUEST);
    pub const NO_SUCH_COLUMN: Self =
        Self::new(16, "NO_SUCH_COLUMN_IN_TABLE", StatusCode::BAD_REQUEST);
    pub const BAD_ARGUMENTS: Self = Self::new(36, "BAD_ARGUMENTS", StatusCode::BAD_REQUEST);
    pub const ILLEGAL_COLUMN: Self = Self::new(44, "ILLEGAL_COLUMN", StatusCode::BAD_REQUEST);
    pub const NOT_IMPLEMENTED: Self = Self::new(48, "NOT_IMPLEMENTED", StatusCode::BAD_REQUEST);
    pub const UNKNOWN_TABLE: Self = Self::new(60, "UNKNOWN_TABLE", StatusCode::NOT_FOUND);
    pub const SYNTAX: Self = Self::new(62, "SYNTAX_ERROR", StatusCode::BAD_REQUEST);
    pub const UNKNOWN_FORMAT: Self = Self::new(73, "UNKNOWN_FORMAT", StatusCode::NOT_FOUND);
    pub const INCORRECT_DATA: Self = Self::new(117, "INCORRECT_DATA", StatusCode::BAD_REQUEST);
    pub const READONLY: Self = Self::new(164, "READONLY", StatusCode::BAD_REQUEST);
    pub const NETWORK: Self = Self::new(210, "NETWORK_ERROR", StatusCode::SERVICE_UNAVAILABLE);
    pub const SETTING: Self =
        Self::new(452, "SETTING_CONSTRAINT_VIOLATION", StatusCode::BAD_REQUEST);
    pub const PARAMETER: Self = Self::new(456, "UNKNOWN_QUERY_PARAMETER", StatusCode::BAD_REQUEST);

    pub const TOO_MANY: Self =
        Self::new(202, "TOO_MANY_SIMULTANEOUS_QUERIES", StatusCode::SERVICE_UNAVAILABLE);
    /// The statement may have run, so the status does not ask for a retry.
    pub const NO_ANSWER: Self = Self::new(210, "NETWORK_ERROR", StatusCode::BAD_GATEWAY);

    /// Whether the same request may be served later.
    pub fn may_pass(self) -> bool {
        self.status.is_server_error()
    }

    const fn new(number: u16, name: &'static str, status: StatusCode) -> Self {
        Self { number, name, status }
    }

    /// The nearest code for an error that chsink's own routes answer with `status`.
    fn of(status: StatusCode) -> Self {
        match status {
            StatusCode::NOT_FOUND => Self::UNKNOWN_TABLE,
            StatusCode::UNAUTHORIZED => {
                Self::new(516, "AUTHENTICATION_FAILED", StatusCode::FORBIDDEN)
            }
            StatusCode::REQUEST_TIMEOUT => Self::new(209, "SOCKET_TIMEOUT", status),
            StatusCode::PAYLOAD_TOO_LARGE => Self::new(307, "TOO_MANY_BYTES", status),
            StatusCode::SERVICE_UNAVAILABLE => Self::new(745, "SERVER_OVERLOADED", status),
            StatusCode::INTERNAL_SERVER_ERROR => Self::new(319, "UNKNOWN_STATUS_OF_INSERT", status),
            _ => Self::INCORRECT_DATA,
        }
    }

    pub fn because(self, message: impl ToString) -> Exception {
        Exception { code: self, message: message.to_string() }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Exception {
    pub code: ExceptionCode,
    pub message: String,
}

impl IntoResponse for Exception {
    fn into_response(self) -> Response {
        let Self { code: ExceptionCode { number, name, status }, message } = self;
        let text = format!("Code: {number}. DB::Exception: chsink: {message}. ({name})\n");
        let mut response = (status, text).into_response();
        response.headers_mut().insert("x-clickhouse-exception-code", number.into());
        with_retry_after(response)
    }
}

impl From<ErrorReply> for Exception {
    fn from(ErrorReply { status, message }: ErrorReply) -> Self {
        Self { code: ExceptionCode::of(status), message }
    }
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full(_) => {
                ExceptionCode::new(243, "NOT_ENOUGH_SPACE", StatusCode::SERVICE_UNAVAILABLE)
                    .because(refusal)
            }
            Refusal::Unchecked(_) => ExceptionCode::NETWORK.because(refusal),
            _ => ErrorReply::from(refusal).into(),
        }
    }
}

impl From<StatementError> for Exception {
    fn from(error: StatementError) -> Self {
        let code = match error {
            StatementError::Syntax { .. } | StatementError::TooLong => ExceptionCode::SYNTAX,
            StatementError::Parameter(_) => ExceptionCode::PARAMETER,
            StatementError::NotAnswered | StatementError::InsertFrom(_) => {
                ExceptionCode::NOT_IMPLEMENTED
            }
        };
        code.because(error)
    }
}

impl From<BindError> for Exception {
    fn from(error: BindError) -> Self {
        let code = match error {
            BindError::NoParameter(_) => ExceptionCode::PARAMETER,
            BindError::Unfit { .. } | BindError::Expression(_) => ExceptionCode::INCORRECT_DATA,
            BindError::NeedsZone => ExceptionCode::NETWORK,
            BindError::TooLarge(_) => ExceptionCode::of(StatusCode::PAYLOAD_TOO_LARGE),
        };
        code.because(error)
    }
}
