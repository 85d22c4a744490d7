//! The labels, annotations and names that the operator puts on objects. Objects outlive releases,
//! so none of them may change.

use chsink_crds::spec::Mode;
use kube::{Resource, ResourceExt};
use ring::digest;
use serde_json::{Value, json};

/// The label with which a pod asks for a sidecar. The operator never sets it.
pub const SINK_LABEL: &str = "chsink.dev/sink";
/// The label that names an object's sink. Apart from sinks and the pods of [`UNINJECTED_SELECTOR`],
/// the operator watches only objects that have it.
pub const OWNER_LABEL: &str = "chsink.dev/owner";
/// Selects the pods that ask for a sidecar and did not get one.
pub const UNINJECTED_SELECTOR: &str = "chsink.dev/sink,!chsink.dev/owner";
/// The label that holds an object's [`Role`].
pub const ROLE_LABEL: &str = "chsink.dev/role";

/// A hash of what cannot change in place: a pod's container, a StatefulSet's claim templates, or
/// a whole Job. On the ConfigMap, it is that of the pods that are made now.
pub const FINGERPRINT: &str = "chsink.dev/fingerprint";
/// The sink's generation. Changing it on a pod makes the kubelet refresh the pod's volumes.
pub const GENERATION: &str = "chsink.dev/generation";
/// On the ConfigMap, among how many pods its manifest shares the insert budget. On a pod, it does
/// what [`GENERATION`] does.
pub const SHARES: &str = "chsink.dev/shares";
/// On the ConfigMap, the chsink image, for `kubectl chsink`.
pub const IMAGE: &str = "chsink.dev/image";
/// On a claim, the spec to drain it with when its sink is gone.
pub const SPEC: &str = "chsink.dev/spec";
/// On a claim, the user, groups, tolerations and pull secrets of the pod that wrote it.
pub const IDENTITY: &str = "chsink.dev/identity";
/// On a claim, how its last drain ended.
pub const LAST_DRAIN: &str = "chsink.dev/last-drain";
/// On a claim without a pod, what its last user said that it left.
pub const REMAINS: &str = "chsink.dev/remains";
/// On a claim, a person's word that its rows may be lost.
pub const DISCARD: &str = "chsink.dev/discard";
/// On a drain pod, the manifest that it mounts.
pub const MANIFEST: &str = "chsink.dev/manifest";

pub const FINALIZER: &str = "chsink.dev/drain";
/// The field manager, and the source of Events.
pub const MANAGER: &str = "chsink-operator";

pub const CONTAINER: &str = "chsink";
pub const ADMIN_PORT: &str = "chsink-admin";
pub const SPILL_VOLUME: &str = "chsink-spill";

/// What an object is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Standalone,
    Sidecar,
    Drain,
}

impl Role {
    pub fn label(self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Sidecar => "sidecar",
            Self::Drain => "drain",
        }
    }

    /// Whether the object is labelled with this role.
    pub fn is_of(self, object: &impl Resource) -> bool {
        object.labels().get(ROLE_LABEL).is_some_and(|label| label == self.label())
    }

    /// The labels of an object that has this role and belongs to `sink`.
    pub fn labels(self, sink: &str) -> Value {
        json!({OWNER_LABEL: sink, ROLE_LABEL: self.label()})
    }
}

impl From<Mode> for Role {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Standalone => Self::Standalone,
            Mode::Sidecar => Self::Sidecar,
        }
    }
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(String::as_str)
}

/// The name of a sink's ConfigMap, Service, StatefulSet and PodDisruptionBudget.
pub fn child(sink: &str) -> String {
    format!("{sink}-chsink")
}

/// The name of the headless Service through which a Standalone sink's replicas reach one another.
pub fn peers(sink: &str) -> String {
    format!("{sink}-chsink-peers")
}

/// The name of an injected pod's claim. A pod may have no name at admission, so the name is made
/// from `unique`, which differs for every pod.
pub fn pod_claim(sink: &str, unique: &str) -> String {
    format!("{}-{}", child(sink), hash(unique))
}

pub fn drain_job(sink: &str, claim: &str) -> String {
    format!("{sink}-drain-{}", hash(claim))
}

/// A hash of ten hexadecimal digits, which is the same in every release.
pub fn hash(text: &str) -> String {
    let digest = digest::digest(&digest::SHA256, text.as_bytes());
    digest.as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}
