//! The reasons that `/status` gives for trouble. They become the reasons of the resource's
//! conditions, so their spelling is part of the interface.

use chsink_crds::report::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    DatabaseMissing,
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
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: format!("{self:?}"), message: message.into() }
    }

    pub fn is(self, problem: &Problem) -> bool {
        problem.reason == format!("{self:?}")
    }
}
