//! What can go wrong, sorted by what the caller can do about it.

use chsink_core::cause::Cause;
use chsink_crds::report::{Problem, Reason};

/// Why a call failed. Each message names the cause, and the fix where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings, the manifest or the spill directory cannot be used.
    #[error("{0}")]
    Config(String),
    /// ClickHouse does not answer, refuses the user, or lacks the table as it is configured.
    #[error("{0}")]
    Table(String),
    /// The rows' Rust type does not suit the schema. The encoder takes no more rows.
    #[error("{0}")]
    Mismatch(String),
    /// This record was not taken. Nothing else has changed, and the next may follow.
    #[error("{}{reason}", in_column(column))]
    #[non_exhaustive]
    BadRecord {
        /// The column at fault, if it is one.
        column: Option<String>,
        /// Such as `300 does not fit UInt8`.
        reason: String,
    },
    /// A batch is out of retries. Its rows are in the spill, and an open writer keeps trying.
    #[error("{waiting} rows are not stored yet: {reason}")]
    #[non_exhaustive]
    Undelivered {
        /// The table's rows in the spill.
        waiting: u64,
        /// Why the last attempt failed.
        reason: String,
    },
    /// The writer takes no more rows, after a bad one under [`OnBadRow::Fail`](crate::OnBadRow)
    /// or a failure of the disk.
    #[error("the writer stopped at row {row}: {reason}")]
    #[non_exhaustive]
    Stopped {
        /// The first row that was not accepted, counting from zero. All before it were.
        row: u64,
        /// What was wrong.
        reason: String,
    },
}

/// The start of a message about `column`. It is empty if no column is at fault.
fn in_column(column: &Option<String>) -> String {
    match column {
        Some(column) => format!("column {}: ", column.escape_debug()),
        None => String::new(),
    }
}

/// A problem's message. For a failed login, it also names the library's own source of credentials.
pub(super) fn explain(problem: Problem) -> String {
    if problem.reason == Reason::AuthenticationFailed {
        format!("{}, or what Builder::credentials was given", problem.message)
    } else {
        problem.message
    }
}

impl Error {
    pub(super) fn table(problem: Problem) -> Self {
        Self::Table(explain(problem))
    }

    pub(super) fn config(error: impl Into<anyhow::Error>) -> Self {
        Self::Config(format!("{:#}", error.into()))
    }

    pub(super) fn bad_record(cause: Cause) -> Self {
        Self::BadRecord { reason: cause.reason(), column: cause.column }
    }
}
