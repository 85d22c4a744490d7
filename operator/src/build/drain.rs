//! The Job that empties a claim.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::claim::Identity;
use super::{MANIFEST_FILE, Sink, compact, container};
use crate::names::{self, Role};

/// A drain that is stuck gives up its place after this long. It loses no progress.
const DEADLINE_SECONDS: u32 = 1800;

/// The manifest rides in the pod's own annotation: the sink's ConfigMap may be deleted first.
///
/// `last` says that no pod will want the claim again. It is part of the fingerprint, so that a
/// drain from before then cannot prove that the claim may be deleted.
pub fn job(sink: Sink, claim: &PersistentVolumeClaim, identity: &Identity, last: bool) -> Value {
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
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": names::drain_job(sink.name, &claim_name),
            "labels": labels,
            "annotations": {
                names::FINGERPRINT: names::hash(&json!([spec, claim.uid(), last]).to_string()),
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
