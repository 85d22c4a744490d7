//! How a file names a shard.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The name of one of `clickhouse.shards`. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ShardName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("a shard's name is empty")]
pub struct EmptyShardName;

impl ShardName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[cfg(test)]
    pub fn of(name: &str) -> Self {
        name.to_owned().try_into().unwrap()
    }
}

impl TryFrom<String> for ShardName {
    type Error = EmptyShardName;

    fn try_from(name: String) -> Result<Self, EmptyShardName> {
        if name.is_empty() { Err(EmptyShardName) } else { Ok(Self(name.into())) }
    }
}

impl From<ShardName> for String {
    fn from(name: ShardName) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for ShardName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which of a batch's records are meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// All of them, whatever their shard.
    Whole,
    /// Those that are placed on this shard.
    On(ShardName),
}

impl Scope {
    pub fn shard(&self) -> Option<&ShardName> {
        match self {
            Self::Whole => None,
            Self::On(shard) => Some(shard),
        }
    }
}
