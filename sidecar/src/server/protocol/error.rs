//! Errors in ClickHouse's form.
//!
//! Log shippers retry a 5xx, 408 and 429, and drop the rows after any other status. So what may
//! pass by itself is 503, and what the same request would meet again is a 4xx.

use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::statement::StatementError;
use crate::ingest::Refusal;
use crate::server::Failure;

/// One of ClickHouse's codes: its number, its name, and the status that it comes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(u16, &'static str, StatusCode);

impl Code {
    pub const DUPLICATE_COLUMN: Self = Self(15, "DUPLICATE_COLUMN", StatusCode::BAD_REQUEST);
    pub const NO_SUCH_COLUMN: Self = Self(16, "NO_SUCH_COLUMN_IN_TABLE", StatusCode::BAD_REQUEST);
    pub const BAD_ARGUMENTS: Self = Self(36, "BAD_ARGUMENTS", StatusCode::BAD_REQUEST);
    pub const ILLEGAL_COLUMN: Self = Self(44, "ILLEGAL_COLUMN", StatusCode::BAD_REQUEST);
    pub const NOT_IMPLEMENTED: Self = Self(48, "NOT_IMPLEMENTED", StatusCode::BAD_REQUEST);
    pub const UNKNOWN_TABLE: Self = Self(60, "UNKNOWN_TABLE", StatusCode::NOT_FOUND);
    pub const SYNTAX: Self = Self(62, "SYNTAX_ERROR", StatusCode::BAD_REQUEST);
    pub const UNKNOWN_FORMAT: Self = Self(73, "UNKNOWN_FORMAT", StatusCode::NOT_FOUND);
    pub const INCORRECT_DATA: Self = Self(117, "INCORRECT_DATA", StatusCode::BAD_REQUEST);
    pub const READONLY: Self = Self(164, "READONLY", StatusCode::BAD_REQUEST);
    pub const NETWORK: Self = Self(210, "NETWORK_ERROR", StatusCode::SERVICE_UNAVAILABLE);
    pub const SETTING: Self = Self(452, "SETTING_CONSTRAINT_VIOLATION", StatusCode::BAD_REQUEST);
    pub const PARAMETER: Self = Self(456, "UNKNOWN_QUERY_PARAMETER", StatusCode::BAD_REQUEST);

    /// The nearest code for a status that the other routes give too.
    fn of(status: StatusCode) -> Self {
        match status {
            StatusCode::NOT_FOUND => Self::UNKNOWN_TABLE,
            StatusCode::UNAUTHORIZED => Self(516, "AUTHENTICATION_FAILED", StatusCode::FORBIDDEN),
            StatusCode::REQUEST_TIMEOUT => Self(209, "SOCKET_TIMEOUT", status),
            StatusCode::PAYLOAD_TOO_LARGE => Self(307, "TOO_MANY_BYTES", status),
            StatusCode::SERVICE_UNAVAILABLE => Self(745, "SERVER_OVERLOADED", status),
            StatusCode::INTERNAL_SERVER_ERROR => Self(319, "UNKNOWN_STATUS_OF_INSERT", status),
            _ => Self::INCORRECT_DATA,
        }
    }

    pub fn because(self, message: impl ToString) -> Exception {
        Exception { code: self, message: message.to_string() }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Exception {
    pub code: Code,
    pub message: String,
}

impl IntoResponse for Exception {
    fn into_response(self) -> Response {
        let Self { code: Code(number, name, status), message } = self;
        let text = format!("Code: {number}. DB::Exception: chsink: {message}. ({name})\n");
        let mut response = (status, text).into_response();
        response.headers_mut().insert("x-clickhouse-exception-code", number.into());
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

impl From<Failure> for Exception {
    fn from(Failure(status, message): Failure) -> Self {
        Self { code: Code::of(status), message }
    }
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full(_) => {
                Code(243, "NOT_ENOUGH_SPACE", StatusCode::SERVICE_UNAVAILABLE).because(refusal)
            }
            Refusal::Unchecked(_) => Code::NETWORK.because(refusal),
            _ => Failure::from(refusal).into(),
        }
    }
}

impl From<StatementError> for Exception {
    fn from(unreadable: StatementError) -> Self {
        let code = match unreadable {
            StatementError::Syntax { .. } | StatementError::TooLong => Code::SYNTAX,
            StatementError::Parameter(_) => Code::PARAMETER,
            StatementError::NotAnswered | StatementError::InsertFrom(_) => Code::NOT_IMPLEMENTED,
        };
        code.because(unreadable)
    }
}
