//! A spill's claim, and what it records so that it can be drained without its pod and sink.

use chsink_crds::spec::SpillType;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ValidSink, compact, recorded_spec};
use crate::names::{self, Role};
use crate::pods;

/// What a pod needs to read the files that another pod wrote, on a node that can reach them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodIdentity {
    run_as_user: Option<i64>,
    run_as_group: Option<i64>,
    fs_group: Option<i64>,
    tolerations: Value,
    image_pull_secrets: Value,
}

impl PodIdentity {
    /// The identity of a Standalone sink's pods.
    pub fn of_standalone(sink: ValidSink) -> Self {
        let persistent = sink.spec.spill.r#type == SpillType::Persistent;
        Self {
            fs_group: sink.settings.fs_group.filter(|_| persistent),
            tolerations: json!(sink.spec.scheduling.as_ref().map(|rules| &rules.tolerations)),
            image_pull_secrets: sink.pull_secrets().collect(),
            ..Self::default()
        }
    }

    /// The identity of an injected pod's chsink container.
    fn of_pod(pod: &Pod) -> Self {
        let Some(spec) = &pod.spec else { return Self::default() };
        let of_pod = spec.security_context.clone().unwrap_or_default();
        let of_container =
            pods::container(pod).and_then(|container| container.security_context.as_ref());
        Self {
            run_as_user: of_container
                .and_then(|context| context.run_as_user)
                .or(of_pod.run_as_user),
            run_as_group: of_container
                .and_then(|context| context.run_as_group)
                .or(of_pod.run_as_group),
            fs_group: of_pod.fs_group,
            tolerations: json!(spec.tolerations),
            image_pull_secrets: json!(spec.image_pull_secrets),
        }
    }

    /// The value of [`names::IDENTITY`].
    pub fn annotation(&self) -> String {
        compact(json!(self)).to_string()
    }

    /// A pod spec with this identity and no access to the API. The caller adds the containers.
    pub fn pod_spec(&self) -> Value {
        json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": self.image_pull_secrets,
            "tolerations": self.tolerations,
            "securityContext": {
                "runAsUser": self.run_as_user,
                "runAsGroup": self.run_as_group,
                "fsGroup": self.fs_group,
                "fsGroupChangePolicy": self.fs_group.map(|_| "OnRootMismatch"),
            },
        })
    }
}

/// The `spec` of a claim, or of a claim template.
pub fn spec(sink: ValidSink) -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": sink.spec.spill.storage_class_name,
        "resources": {"requests": {"storage": sink.spec.spill.size}},
    })
}

/// The claim that an injected pod waits for. It has no owner, so that the garbage collector
/// never deletes it.
pub fn for_pod(sink: ValidSink, name: &str, pod: &Pod) -> Value {
    compact(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "labels": Role::Sidecar.labels(sink.name),
            "annotations": {
                names::SPEC: recorded_spec(sink.spec).to_string(),
                names::IDENTITY: PodIdentity::of_pod(pod).annotation(),
            },
        },
        "spec": spec(sink),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_records_the_user_that_the_sidecar_really_ran_as() {
        let pod = serde_json::from_value(json!({"spec": {
            "securityContext": {"runAsUser": 0, "runAsGroup": 7, "fsGroup": 8},
            "initContainers": [{"name": "chsink", "securityContext": {"runAsUser": 65532}}],
            "containers": [],
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "imagePullSecrets": [{"name": "registry"}],
        }}));
        let recorded = PodIdentity::of_pod(&pod.unwrap()).annotation();
        let drain = serde_json::from_str::<PodIdentity>(&recorded).unwrap().pod_spec();
        assert_eq!(
            drain["securityContext"],
            json!({
                "runAsUser": 65532,
                "runAsGroup": 7,
                "fsGroup": 8,
                "fsGroupChangePolicy": "OnRootMismatch",
            })
        );
        assert_eq!(drain["tolerations"], json!([{"key": "gpu", "operator": "Exists"}]));
        assert_eq!(drain["imagePullSecrets"], json!([{"name": "registry"}]));
    }
}
