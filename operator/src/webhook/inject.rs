//! Works out the patch that gives a pod its sidecar.
//!
//! The patch only adds, so fields that this release does not know survive.

use chsink_crds::spec::{Ingest, Mode, SpillType};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::build::{self, ValidSink, container};
use crate::names::{self, Role};
use crate::settings::OperatorSettings;
use crate::validate::{self, StoredSink};

const URL_VARIABLE: &str = "CHSINK_URL";
/// Where OpenTelemetry's SDKs look for their collector.
const OTLP_VARIABLE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
/// The non-root user of the chsink image.
const IMAGE_USER: i64 = 65532;
/// The init containers of Istio and Linkerd.
const MESH_CONTAINERS: [&str; 7] = [
    "istio-init",
    "istio-validation",
    "enable-core-dump",
    "istio-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "linkerd-proxy",
];

/// The patch for a pod that asks for the sink `name`, or the reason to refuse the pod. `unique`
/// differs for every pod. The sink's `config_map` is needed only if the sink is invalid.
pub fn patch(
    pod: &Pod,
    name: &str,
    stored: Option<&StoredSink>,
    config_map: Option<&ConfigMap>,
    settings: &OperatorSettings,
    unique: &str,
) -> Result<Patch, String> {
    let label = names::SINK_LABEL;
    let refusal = |why: &str| format!("the label {label} names ClickHouseSink {name:?}, {why}");
    let stored =
        stored.ok_or_else(|| refusal("which does not exist in this namespace; create it first"))?;
    if stored.meta().deletion_timestamp.is_some() {
        return Err(refusal("which is being deleted"));
    }
    let last_valid = config_map.and_then(|config| validate::last_valid(stored, config, settings));
    let spec = validate::spec(stored, settings).or_else(|problem| {
        last_valid
            .as_ref()
            .ok_or_else(|| refusal(&format!("which is invalid: {}", problem.message)))
    })?;
    if spec.mode != Mode::Sidecar {
        return Err(refusal("which is Standalone; remove the label and send rows to its Service"));
    }
    let sink = ValidSink { name, spec, settings };
    let pod_spec = pod.spec.as_ref().ok_or("the pod has no spec")?;

    let mut edit = PodEdit { pod: json!(pod), operations: Vec::new() };
    // The variables go in before the sidecar, which shifts the other init containers.
    add_url_variables(&mut edit, sink, pod_spec);
    // The webhook is called again when a later one changes the pod.
    let injected = pod.labels().get(names::OWNER_LABEL).is_some_and(|owner| owner == name)
        && crate::pods::container(pod).is_some();
    if !injected {
        check_conflicts(sink, pod_spec)?;
        add_sidecar(&mut edit, sink, pod, pod_spec, unique);
    }
    Ok(Patch(edit.operations))
}

/// Tells each of the pod's own containers where the sink is, unless it sets the variable itself.
fn add_url_variables(edit: &mut PodEdit, sink: ValidSink, pod: &PodSpec) {
    let takes_otlp = sink.spec.tables.iter().any(|table| table.otlp.is_some());
    let names = if takes_otlp { &[OTLP_VARIABLE, URL_VARIABLE][..] } else { &[URL_VARIABLE] };
    let init_containers = pod.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("initContainers", init_containers), ("containers", &pod.containers)]
    {
        for (index, container) in containers.iter().enumerate() {
            let own = container.env.as_deref().unwrap_or_default();
            for name in names {
                if container.name == names::CONTAINER || own.iter().any(|it| it.name == *name) {
                    continue;
                }
                // The variable comes first, so that the container's own variables can refer to it.
                let url = json!({"name": name, "value": sink.loopback_url()});
                edit.add(&["spec", list, &index.to_string(), "env", "0"], url);
            }
        }
    }
}

/// Refuses a pod that already uses one of the sidecar's names or ports.
fn check_conflicts(sink: ValidSink, pod: &PodSpec) -> Result<(), String> {
    let mut containers = pod.init_containers.iter().flatten().chain(&pod.containers);
    if containers.any(|container| container.name == names::CONTAINER) {
        return Err(format!(
            "the container name {:?} is the sidecar's; rename yours",
            names::CONTAINER
        ));
    }
    check_ports(&sink.spec.ingest, pod)?;
    let sidecar_volumes =
        [container::CONFIG_VOLUME, container::SECRETS_VOLUME, names::SPILL_VOLUME];
    match pod.volumes.iter().flatten().find(|volume| sidecar_volumes.contains(&&*volume.name)) {
        Some(volume) => {
            Err(format!("the volume name {:?} is the sidecar's; rename yours", volume.name))
        }
        None => Ok(()),
    }
}

/// Refuses a pod whose own containers declare one of the sidecar's ports.
pub fn check_ports(ingest: &Ingest, pod: &PodSpec) -> Result<(), String> {
    let containers = pod.init_containers.iter().flatten().chain(&pod.containers);
    for container in containers.filter(|container| container.name != names::CONTAINER) {
        for port in container.ports.iter().flatten().map(|port| port.container_port) {
            if port == i32::from(ingest.port) || port == i32::from(ingest.admin_port) {
                return Err(format!(
                    "container {:?} uses port {port}, as the sidecar does; \
                     change ingest.port or ingest.adminPort in the sink",
                    container.name
                ));
            }
        }
    }
    Ok(())
}

fn add_sidecar(edit: &mut PodEdit, sink: ValidSink, pod: &Pod, spec: &PodSpec, unique: &str) {
    let security = spec.security_context.clone().unwrap_or_default();
    let mut sidecar = container::server(sink);
    if security.run_as_user == Some(0) {
        sidecar["securityContext"]["runAsUser"] = IMAGE_USER.into();
    }
    // The sidecar starts before and stops after everything that may write to it. Only a mesh's proxy
    // comes earlier, since the last flush goes through that.
    let init_containers = spec.init_containers.iter().flatten();
    let of_mesh = init_containers.take_while(|it| MESH_CONTAINERS.contains(&&*it.name)).count();
    edit.add(&["spec", "initContainers", &of_mesh.to_string()], sidecar);
    for volume in container::server_volumes(sink) {
        edit.add(&["spec", "volumes", "-"], volume);
    }

    if sink.spec.spill.r#type == SpillType::Persistent {
        let claim = names::pod_claim(sink.name, unique);
        edit.add(&["spec", "volumes", "-"], container::claim_volume(&claim));
        if let (None, Some(group)) = (security.fs_group, sink.settings.fs_group) {
            edit.add(&["spec", "securityContext", "fsGroup"], group.into());
            if security.fs_group_change_policy.is_none() {
                edit.add(
                    &["spec", "securityContext", "fsGroupChangePolicy"],
                    "OnRootMismatch".into(),
                );
            }
        }
    } else {
        let listed = names::annotation(pod, container::SAFE_TO_EVICT);
        let volumes: Vec<_> = listed.into_iter().chain([names::SPILL_VOLUME]).collect();
        edit.add(&["metadata", "annotations", container::SAFE_TO_EVICT], volumes.join(",").into());
    }

    for secret in sink.pull_secrets() {
        if spec.image_pull_secrets.iter().flatten().all(|existing| secret["name"] != existing.name)
        {
            edit.add(&["spec", "imagePullSecrets", "-"], secret);
        }
    }
    edit.add(&["metadata", "labels", names::OWNER_LABEL], sink.name.into());
    edit.add(&["metadata", "labels", names::ROLE_LABEL], Role::Sidecar.label().into());
    edit.add(&["metadata", "annotations", names::FINGERPRINT], container::fingerprint(sink).into());
}

/// A patch, and the pod as the patch leaves it.
struct PodEdit {
    pod: Value,
    operations: Vec<PatchOperation>,
}

impl PodEdit {
    /// Adds a value, and the map or list that holds it if the pod has none. A path that ends in `0`
    /// prepends to a list, and one that ends in `-` appends.
    fn add(&mut self, path: &[&str], value: Value) {
        let Some((last, parent)) = path.split_last() else { return };
        let pointer = |path: &[&str]| PointerBuf::from_tokens(path.iter().copied());
        if self.pod.pointer(pointer(parent).as_str()).is_none() {
            let parent_value =
                if matches!(*last, "0" | "-") { json!([value]) } else { json!({*last: value}) };
            return self.add(parent, parent_value);
        }
        let value = build::compact(value);
        let operation = [PatchOperation::Add(AddOperation { path: pointer(path), value })];
        // The parent exists, so this cannot fail. If it did, the API server would refuse the same
        // operation, with a message.
        let _ = json_patch::patch(&mut self.pod, &operation);
        self.operations.extend(operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{self, assert_yaml, stored_sink};

    fn pod(spec: Value) -> Value {
        json!({"metadata": {"labels": {names::SINK_LABEL: "events"}}, "spec": spec})
    }

    fn inject(mut pod: Value, sink: Option<&StoredSink>, unique: &str) -> Result<Value, String> {
        let typed = serde_json::from_value(pod.clone()).unwrap();
        let patch = patch(&typed, "events", sink, None, &fixtures::settings(), unique)?;
        json_patch::patch(&mut pod, &patch).unwrap();
        Ok(pod)
    }

    fn plain() -> Value {
        pod(json!({"containers": [{"name": "app"}]}))
    }

    #[test]
    fn a_plain_pod_gains_a_sidecar_a_claim_and_a_url() {
        assert_yaml!("plain", inject(plain(), Some(&stored_sink("mode: Sidecar")), "a").unwrap());
    }

    #[test]
    fn a_sink_for_opentelemetry_is_the_endpoint_of_containers_that_have_none() {
        let mut spec = fixtures::spec("mode: Sidecar");
        spec.tables[0].otlp = Some(chsink_crds::spec::Otlp::Logs);
        let sink =
            serde_json::from_value(json!({"metadata": fixtures::owner(), "spec": spec})).unwrap();
        let own = json!({"name": OTLP_VARIABLE, "value": "mine"});
        let before = pod(json!({"containers": [{"name": "a"}, {"name": "b", "env": [own]}]}));
        let containers = &inject(before, Some(&sink), "a").unwrap()["spec"]["containers"];
        let [url, endpoint] = [URL_VARIABLE, OTLP_VARIABLE]
            .map(|name| json!({"name": name, "value": "http://127.0.0.1:8124"}));
        assert_eq!(containers[0]["env"], json!([url, endpoint]));
        assert_eq!(containers[1]["env"], json!([url, own]));
    }

    #[test]
    fn what_a_pod_already_has_is_kept() {
        let spec = json!({
            "fromANewerKubernetes": true,
            "securityContext": {"runAsUser": 0, "fsGroup": 7},
            "imagePullSecrets": [{"name": "registry"}],
            "initContainers": [{"name": "setup", "env": [{"name": "TO", "value": "$(CHSINK_URL)"}]}],
            "containers": [{"name": "app", "env": [{"name": "CHSINK_URL", "value": "mine"}]}],
            "volumes": [{"name": "data", "emptyDir": {}}],
        });
        let after = inject(pod(spec.clone()), Some(&stored_sink("mode: Sidecar")), "a").unwrap();
        let after = &after["spec"];
        for field in ["fromANewerKubernetes", "securityContext", "imagePullSecrets", "containers"] {
            assert_eq!(after[field], spec[field]);
        }
        assert_eq!(after["volumes"][0], spec["volumes"][0]);
        assert_eq!(after["initContainers"][0]["securityContext"]["runAsUser"], IMAGE_USER);
        assert_eq!(
            after["initContainers"][1]["env"],
            json!([
                {"name": "CHSINK_URL", "value": "http://127.0.0.1:8124"},
                {"name": "TO", "value": "$(CHSINK_URL)"},
            ])
        );
    }

    #[test]
    fn the_sidecar_starts_after_a_meshs_proxy_and_before_the_pods_own_init_containers() {
        let names = ["istio-init", "istio-proxy", "setup"].map(|name| json!({"name": name}));
        let pod = pod(json!({"initContainers": names, "containers": []}));
        let after = inject(pod, Some(&stored_sink("mode: Sidecar")), "a").unwrap();
        let order =
            after["spec"]["initContainers"].as_array().unwrap().iter().map(|it| &it["name"]);
        assert_eq!(Vec::from_iter(order), ["istio-init", "istio-proxy", "chsink", "setup"]);
    }

    #[test]
    fn a_second_call_changes_nothing_and_a_second_pod_gets_another_claim() {
        let sink = stored_sink("mode: Sidecar");
        let once = inject(plain(), Some(&sink), "a").unwrap();
        assert_eq!(inject(once.clone(), Some(&sink), "b").unwrap(), once);
        let other = inject(plain(), Some(&sink), "b").unwrap();
        assert_ne!(other["spec"]["volumes"][2], once["spec"]["volumes"][2]);
    }

    #[test]
    fn an_ephemeral_spill_needs_no_claim_or_group_and_blocks_no_autoscaler() {
        let sink = stored_sink("mode: Sidecar\nspill: {type: Ephemeral}");
        let pod = inject(plain(), Some(&sink), "a").unwrap();
        assert_eq!(pod["spec"]["volumes"][2], json!({"name": "chsink-spill", "emptyDir": {}}));
        assert_eq!(pod["spec"]["securityContext"], Value::Null);
        assert_eq!(pod["metadata"]["annotations"][container::SAFE_TO_EVICT], "chsink-spill");
    }

    #[test]
    fn a_pod_that_cannot_have_its_sidecar_is_refused_with_the_reason() {
        let good = stored_sink("mode: Sidecar");
        let port =
            pod(json!({"containers": [{"name": "app", "ports": [{"containerPort": 8124}]}]}));
        let name = pod(json!({"containers": [{"name": "chsink"}]}));
        let volume = pod(json!({"containers": [], "volumes": [{"name": "chsink-spill"}]}));
        for (pod, sink, reason) in [
            (plain(), None, "does not exist"),
            (plain(), Some(&stored_sink("")), "is Standalone"),
            (plain(), Some(&stored_sink("mode: Sidecar\nworkers: 0")), "spec.workers"),
            (port, Some(&good), "uses port 8124"),
            (name, Some(&good), "container name"),
            (volume, Some(&good), "volume name"),
        ] {
            let refusal = inject(pod, sink, "a").unwrap_err();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
