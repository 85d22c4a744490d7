//! The Job that empties a claim.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::claim::PodIdentity;
use super::{MANIFEST_FILE, ValidSink, compact, container};
use crate::names::{self, Role};

/// A stuck drain gives up its slot after this long. It loses no progress.
const DEADLINE_SECONDS: u32 = 1800;

/// Whether a pod may want a claim again after its drain.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterDrain {
    /// The claim's StatefulSet exists or may yet be made, and may scale up to the claim.
    MayBeReused,
    Unwanted,
}

/// The Job that drains `claim`. Its pod carries the manifest in an annotation, because the sink's
/// ConfigMap may be deleted first.
///
/// `after` is part of the Job's fingerprint, so that a drain from the time when the claim could
/// still be reused cannot prove that the claim may be deleted.
pub fn job(
    sink: ValidSink,
    claim: &PersistentVolumeClaim,
    identity: &PodIdentity,
    after: AfterDrain,
) -> Value {
    let claim_name = claim.name_any();
    let labels = Role::Drain.labels(sink.name);
    let manifest = json!({"fieldPath": format!("metadata.annotations['{}']", names::MANIFEST)});
    let mut pod = identity.pod_spec();
    pod["restartPolicy"] = "Never".into();
    pod["containers"] = json!([container::container(sink, "drain", &[])]);
    pod["volumes"] = json!([
        {
            "name": container::CONFIG_VOLUME,
            "downwardAPI": {"items": [{"path": MANIFEST_FILE, "fieldRef": manifest}]},
        },
        container::secrets_volume(sink, &[]),
        container::claim_volume(&claim_name),
    ]);
    let spec = compact(json!({
        "activeDeadlineSeconds": DEADLINE_SECONDS,
        "backoffLimit": 2,
        "template": {
            "metadata": {"labels": labels, "annotations": {names::MANIFEST: sink.manifest(None)}},
            "spec": pod,
        },
    }));
    let is_unwanted = after == AfterDrain::Unwanted;
    let fingerprint = names::hash(&json!([spec, claim.uid(), is_unwanted]).to_string());
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": names::drain_job(sink.name, &claim_name),
            "labels": labels,
            "annotations": {
                names::FINGERPRINT: fingerprint,
            },
            "ownerReferences": [{
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "name": claim_name,
                "uid": claim.uid(),
            }],
        },
        "spec": spec,
    })
}
