//! Why a row was rejected.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

/// Why a row was rejected. The value is kept apart from the rule that it broke, so that rows can be
/// grouped by cause.
///
/// It is stored in spill files, so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// Lets rejected rows share their causes, so that any number of rows takes a bounded number of them.
///
/// The first rows keep their value and detail. Later rows keep only the rule that they broke, and once
/// there are too many different rules, not even that. Their dead letters still have the whole record.
pub struct CausePool {
    quotes_left: usize,
    max_rules: usize,
    rules: HashSet<Arc<Cause>>,
}

impl Default for CausePool {
    fn default() -> Self {
        Self { quotes_left: 1000, max_rules: 100, rules: HashSet::default() }
    }
}

impl CausePool {
    /// The most causes that a default pool gives out.
    pub const MAX_CAUSES: usize = 1101;

    /// A pool for where there is hardly any room to write causes down.
    pub fn terse() -> Self {
        Self { quotes_left: 0, max_rules: 3, ..Self::default() }
    }

    pub fn share(&mut self, cause: Cause) -> Arc<Cause> {
        if self.quotes_left > 0 {
            self.quotes_left -= 1;
            return cause.into();
        }
        let mut rule = Cause { value: None, detail: None, ..cause };
        if self.rules.len() >= self.max_rules && !self.rules.contains(&rule) {
            rule =
                Cause::new("it does not fit the table; `dead-letters replay --dry-run` says why");
        }
        if let Some(known) = self.rules.get(&rule) {
            return Arc::clone(known);
        }
        let rule = Arc::new(rule);
        self.rules.insert(Arc::clone(&rule));
        rule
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
