//! The chsink container and its volumes, shared by the StatefulSet, the injection and the drain.

use chsink_crds::spec::{Mode, SecretRef, SpillType};
use serde_json::{Value, json};

use super::{MANIFEST_FILE, Sink, compact};
use crate::names;

pub const CONFIG_VOLUME: &str = "chsink-config";
pub const SECRETS_VOLUME: &str = "chsink-secrets";
/// Without it, the cluster autoscaler never removes a node whose pods have an emptyDir.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

const CONFIG_DIR: &str = "/etc/chsink/config";
const SECRETS_DIR: &str = "/etc/chsink/secrets";
const SPILL_DIR: &str = "/var/lib/chsink";

/// The container that runs `chsink COMMAND`, fit for the `restricted` Pod Security level.
pub fn container(sink: Sink, command: &str, flags: &[String]) -> Value {
    let mut args = vec![command.to_owned(), "--termination-log=/dev/termination-log".to_owned()];
    args.extend_from_slice(flags);
    json!({
        "name": names::CONTAINER,
        "image": sink.settings.image,
        "imagePullPolicy": sink.settings.image_pull_policy,
        "args": args,
        // Not flags, so that a command under `kubectl exec` needs none.
        "env": [
            {"name": "CHSINK_CONFIG", "value": format!("{CONFIG_DIR}/{MANIFEST_FILE}")},
            {"name": "CHSINK_SECRETS_DIR", "value": SECRETS_DIR},
            {"name": "CHSINK_SPILL_DIR", "value": SPILL_DIR},
        ],
        "resources": sink.spec.resources,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [
            {"name": CONFIG_VOLUME, "mountPath": CONFIG_DIR, "readOnly": true},
            {"name": SECRETS_VOLUME, "mountPath": SECRETS_DIR, "readOnly": true},
            {"name": names::SPILL_VOLUME, "mountPath": SPILL_DIR},
        ],
    })
}

/// The container that takes rows: on every interface, or on loopback beside a producer.
pub fn server(sink: Sink) -> Value {
    let ingest = &sink.spec.ingest;
    let host = if sink.spec.mode == Mode::Sidecar { "127.0.0.1" } else { "" };
    let flags = [
        format!("--listen={host}:{}", ingest.port),
        format!("--admin-listen=:{}", ingest.admin_port),
    ];
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": ingest.admin_port},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let admin = json!({"name": names::ADMIN_PORT, "containerPort": ingest.admin_port});
    let mut server = container(sink, "serve", &flags);
    // It may have to wait for a drain to let go of the spill.
    server["startupProbe"] = probe("/healthz", 1, 600);
    server["livenessProbe"] = probe("/healthz", 10, 6);
    match sink.spec.mode {
        // No readiness probe: a sidecar's readiness would count for the whole pod.
        Mode::Sidecar => {
            server["ports"] = json!([admin]);
            server["restartPolicy"] = "Always".into();
        }
        Mode::Standalone => {
            server["ports"] = json!([{"name": "ingest", "containerPort": ingest.port}, admin]);
            server["readinessProbe"] = probe("/readyz", 5, 2);
            // Requests keep arriving until every node has dropped the endpoint.
            server["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 5}}});
        }
    }
    server
}

/// The volumes of [`server`], without the claim of a persistent spill.
pub fn server_volumes(sink: Sink) -> Vec<Value> {
    let ingest = &sink.spec.ingest;
    let ingest_secrets: [SecretKeys; 2] = [
        (&ingest.token_secret_ref, &["chsink-token"]),
        (&ingest.tls_secret_ref, &["tls.crt", "tls.key"]),
    ];
    let mut volumes = vec![
        json!({"name": CONFIG_VOLUME, "configMap": {"name": names::child(sink.name)}}),
        secrets_volume(sink, &ingest_secrets),
    ];
    if sink.spec.spill.r#type == SpillType::Ephemeral {
        // No sizeLimit: chsink keeps to spill.size, and passing a limit would evict the pod.
        volumes.push(json!({"name": names::SPILL_VOLUME, "emptyDir": {}}));
    }
    volumes
}

pub fn claim_volume(claim: &str) -> Value {
    json!({"name": names::SPILL_VOLUME, "persistentVolumeClaim": {"claimName": claim}})
}

/// Tells a pod made from today's spec and image from one that was not.
pub fn fingerprint(sink: Sink) -> String {
    names::hash(&compact(json!([server(sink), server_volumes(sink)])).to_string())
}

type SecretKeys<'a> = (&'a Option<SecretRef>, &'static [&'static str]);

/// ClickHouse's Secrets and `more`, each key as the file `SECRET/KEY`.
///
/// Only chsink's own keys are mounted, so a sink cannot be aimed at another program's Secret. All
/// are optional, so a missing one is reported by the sidecar and stops no producer.
pub fn secrets_volume(sink: Sink, more: &[SecretKeys]) -> Value {
    let server = &sink.spec.clickhouse;
    let always: [SecretKeys; 2] = [
        (&server.credentials_secret_ref, &["clickhouse-username", "clickhouse-password"]),
        (
            &server.tls_secret_ref,
            &["clickhouse-ca.crt", "clickhouse-tls.crt", "clickhouse-tls.key"],
        ),
    ];
    let sources = always.iter().chain(more).filter_map(|(secret, keys)| {
        let name = &secret.as_ref()?.name;
        let items = keys.iter().map(|key| json!({"key": key, "path": format!("{name}/{key}")}));
        Some(json!({"secret": {"name": name, "optional": true, "items": Value::from_iter(items)}}))
    });
    json!({"name": SECRETS_VOLUME, "projected": {"sources": Value::from_iter(sources)}})
}
