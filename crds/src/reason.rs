//! The reasons that a sidecar's `/status` and the operator give. They become the reasons of the
//! resource's conditions and Events, so their spelling is part of the interface.

use std::fmt;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::report::Problem;

/// The reason of a [`Problem`], a condition or an Event. It is written as its variant's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    // From a sidecar.
    /// The manifest or a Secret's content cannot be used.
    InvalidConfig,
    /// A Secret that the manifest names, or one of its keys, is not mounted.
    SecretMissing,
    /// No answer from ClickHouse, or an answer from something else.
    Unreachable,
    /// ClickHouse refused the user or password.
    AuthenticationFailed,
    /// The user may not insert, or add a column.
    GrantMissing,
    /// The database does not exist.
    DatabaseMissing,
    /// The table does not exist, or the user has no grant on it.
    TableMissing,
    /// The table is not what the spec expects.
    SchemaMismatch,
    /// Rows have a field whose column seems to have been renamed.
    ColumnRenamed,
    /// ClickHouse does not know or allow a setting that the insert needs.
    SettingRefused,
    /// ClickHouse is short of something, and will probably take the insert later.
    ClickHouseBusy,
    /// ClickHouse refused the insert for another reason.
    InsertFailed,
    /// ClickHouse refused a batch for some of its rows, and those are being looked for.
    RowsRefused,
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
    /// The spec has `paused: true`.
    Paused,
    /// A source's log has started again from lower positions, so its changes lose to older rows.
    LogStartedAgain,
    /// The events of several source tables fill one table, and the spec does not say so.
    SeveralSources,

    // From the operator: why it is stalled.
    /// The spec cannot be read, or breaks a rule.
    InvalidSpec,
    /// An object that chsink did not make has the name of one of the sink's objects.
    NameTaken,
    /// Kubernetes refused one of the operator's requests.
    RequestRefused,
    /// Kubernetes refused to grow a claim to `spill.size`.
    ClaimNotExpanded,

    // From the operator: work under way.
    /// The sink is deleted, and waits for its claims to be drained.
    Deleting,
    /// Fewer pods are ready than the spec asks for.
    PodsStarting,
    /// A pod still runs an earlier spec.
    LoadingSpec,
    /// No pod has checked every table yet.
    Validating,
    /// Some pods have yet to be replaced or removed.
    RollingOut,

    // From the operator: pods.
    /// The sink has no pods.
    NoPods,
    /// The pods are ready, and none answers the operator.
    PodsUnreachable,
    /// A pod's chsink container cannot start.
    PodFailing,
    /// A pod has the sink's label, and no sidecar.
    PodsUninjected,
    /// A pod gave a reason that is not fit for a condition.
    SidecarProblem,

    // From the operator: claims.
    /// A claim has waited too long for a volume.
    ClaimUnbound,
    /// A claim has no valid spec to be drained with.
    DrainBlocked,
    /// A Job was created to drain a claim.
    DrainStarted,
    /// A drain takes longer than usual.
    DrainWaiting,
    /// A drain gave up, and will be tried again.
    DrainFailed,
    /// A claim is empty, and is kept for its replica.
    ClaimDrained,
    /// A claim is kept until its dead letters expire.
    ClaimRetained,
    /// An empty claim was deleted.
    ClaimDeleted,
    /// A claim was deleted without proof that it was empty.
    ClaimLost,
    /// A claim was deleted after a person had given up its rows.
    ClaimDiscarded,
    /// A deleted sink went at its deadline, before all its claims were drained.
    ClaimsLeft,

    // From the operator: why a condition is good.
    /// The sink accepts rows.
    Accepting,
    /// Every table matches the spec.
    SchemaMatches,
    /// ClickHouse stores what the sink accepts.
    Delivering,
    /// A ClickHouse replica is passed over, and others take its rows.
    ReplicaSkipped,
    /// The pods together insert into a table more often than is good for it.
    TooManyInserts,
    /// The pods together insert so often that a table may forget a token before its retry.
    WindowTooShort,
    /// A sidecar added a column for a new field.
    ColumnAdded,
    /// The operator has no work under way, or is not stalled.
    Reconciled,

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
            ("PodsStarting", Reason::PodsStarting),
            ("FromTheFuture", Reason::Other("FromTheFuture".into())),
        ] {
            assert_eq!(Reason::from(word), reason);
            assert_eq!(reason.to_string(), word);
            assert_eq!(serde_json::to_value(&reason).unwrap(), word);
            assert_eq!(serde_json::from_value::<Reason>(word.into()).unwrap(), reason);
        }
    }
}
