//! The reasons that `/status` gives for trouble. They become the reasons of the resource's
//! conditions, so their spelling is part of the interface.

use std::fmt;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::report::Problem;

/// The kind of a [`Problem`]. It is written as its variant's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The manifest or a Secret's content cannot be used.
    InvalidConfig,
    /// A Secret that the manifest names, or one of its keys, is not mounted.
    SecretMissing,
    /// No answer from ClickHouse, or an answer from something else.
    Unreachable,
    /// ClickHouse refused the user or password.
    AuthenticationFailed,
    /// The user may not insert.
    GrantMissing,
    /// The database does not exist.
    DatabaseMissing,
    /// The table does not exist, or the user has no grant on it.
    TableMissing,
    /// The table is not what the spec expects.
    SchemaMismatch,
    /// ClickHouse does not know or allow a setting that the insert needs.
    SettingRefused,
    /// ClickHouse is short of something, and will probably take the insert later.
    ClickHouseBusy,
    /// ClickHouse refused the insert for another reason.
    InsertFailed,
    /// The spill holds rows for a table that the spec no longer lists.
    TableNotInSpec,
    /// The spill holds rows for a shard that the spec no longer lists.
    ShardNotInSpec,
    /// Addresses that are listed as replicas do not share their rows.
    NotReplicated,
    /// The spill or its volume has no room.
    SpillFull,
    /// Reading or writing the spill failed.
    SpillFailed,
    /// Any other word, such as one from a newer sidecar.
    #[serde(untagged)]
    Other(String),
}

impl Reason {
    /// A problem of this kind. `message` gives the cause and the fix.
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into() }
    }
}

impl Default for Reason {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<&str> for Reason {
    fn from(word: &str) -> Self {
        let known = Self::deserialize(StrDeserializer::<Error>::new(word));
        known.unwrap_or_else(|_| Self::Other(word.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_one_word_whether_it_is_known_or_not() {
        for (word, reason) in [
            ("SpillFull", Reason::SpillFull),
            ("ClickHouseBusy", Reason::ClickHouseBusy),
            ("FromTheFuture", Reason::Other("FromTheFuture".into())),
        ] {
            assert_eq!(Reason::from(word), reason);
            assert_eq!(reason.to_string(), word);
            assert_eq!(serde_json::to_value(&reason).unwrap(), word);
            assert_eq!(serde_json::from_value::<Reason>(word.into()).unwrap(), reason);
        }
    }
}
