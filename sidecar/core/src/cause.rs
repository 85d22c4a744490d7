//! Why a row was rejected.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a row was rejected. The value is kept apart from the rule that it broke, so that rows can be
/// grouped by cause.
///
/// It is stored in spill files, so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// The column at fault, or `None` if the fault is not one column's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// The rule that was broken, such as `does not fit UInt8`.
    pub cause: String,
    /// The start of the offending value. A message shows it before the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Particulars, such as what ClickHouse said. A message shows them after the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Cause {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { column: None, cause: cause.to_string(), value: None, detail: None }
    }

    pub fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.into()), ..self }
    }

    /// The message without the column's name, such as `300 does not fit UInt8`.
    pub fn reason(&self) -> String {
        let value = self.value.as_ref().map(|value| format!("{value} ")).unwrap_or_default();
        let detail = self.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        format!("{value}{}{detail}", self.cause)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(column) = &self.column {
            write!(f, "column {}: ", column.escape_debug())?;
        }
        f.write_str(&self.reason())
    }
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &[u8]) -> String {
    const MAX_BYTES: usize = 80;
    match text.split_at_checked(MAX_BYTES) {
        Some((start, [_, ..])) => {
            format!("{}…", String::from_utf8_lossy(start).trim_end_matches('\u{fffd}'))
        }
        _ => String::from_utf8_lossy(text).into_owned(),
    }
}
