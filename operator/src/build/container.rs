//! The chsink container and its volumes, shared by the StatefulSet, the injection and the drain.

use chsink_crds::spec::{Mode, SecretRef, SpillType};
use serde_json::{Value, json};

use super::{MANIFEST_FILE, ValidSink, compact};
use crate::names;

pub const CONFIG_VOLUME: &str = "chsink-config";
pub const SECRETS_VOLUME: &str = "chsink-secrets";
/// Without this annotation, the cluster autoscaler never removes a node whose pods have an
/// emptyDir.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

const CONFIG_DIR: &str = "/etc/chsink/config";
const SECRETS_DIR: &str = "/etc/chsink/secrets";
const SPILL_DIR: &str = "/var/lib/chsink";

/// The container that runs `chsink COMMAND`, fit for the `restricted` Pod Security level.
pub fn container(sink: ValidSink, command: &str, flags: &[String]) -> Value {
    let mut args = vec![command.to_owned(), "--termination-log=/dev/termination-log".to_owned()];
    args.extend_from_slice(flags);
    json!({
        "name": names::CONTAINER,
        "image": sink.settings.image,
        "imagePullPolicy": sink.settings.image_pull_policy,
        "args": args,
        // These are variables, so that a command under `kubectl exec` needs no flags.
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
pub fn server(sink: ValidSink) -> Value {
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
    // The server may have to wait for a drain to let go of the spill.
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
pub fn server_volumes(sink: ValidSink) -> Vec<Value> {
    let ingest = &sink.spec.ingest;
    let ingest_secrets = [
        SecretKeys { secret: &ingest.token_secret_ref, keys: &["chsink-token"] },
        SecretKeys { secret: &ingest.tls_secret_ref, keys: &["tls.crt", "tls.key"] },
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

/// A hash of the container and its volumes. A pod with another hash is outdated.
pub fn fingerprint(sink: ValidSink) -> String {
    names::hash(&compact(json!([server(sink), server_volumes(sink)])).to_string())
}

/// A Secret that the spec may name, and the keys of it to mount.
pub struct SecretKeys<'a> {
    secret: &'a Option<SecretRef>,
    keys: &'static [&'static str],
}

/// The volume of ClickHouse's Secrets and `more_secrets`, with each key as the file `SECRET/KEY`.
///
/// Only chsink's own keys are mounted, so a sink cannot be aimed at another program's Secret. All
/// are optional, so a missing one is reported by the sidecar and stops no producer.
pub fn secrets_volume(sink: ValidSink, more_secrets: &[SecretKeys]) -> Value {
    let clickhouse = &sink.spec.clickhouse;
    let clickhouse_secrets = [
        SecretKeys {
            secret: &clickhouse.credentials_secret_ref,
            keys: &["clickhouse-username", "clickhouse-password"],
        },
        SecretKeys {
            secret: &clickhouse.tls_secret_ref,
            keys: &["clickhouse-ca.crt", "clickhouse-tls.crt", "clickhouse-tls.key"],
        },
    ];
    let secrets = clickhouse_secrets.iter().chain(more_secrets);
    let sources = secrets.filter_map(|SecretKeys { secret, keys }| {
        let name = &secret.as_ref()?.name;
        let items = keys.iter().map(|key| json!({"key": key, "path": format!("{name}/{key}")}));
        Some(json!({"secret": {"name": name, "optional": true, "items": Value::from_iter(items)}}))
    });
    json!({"name": SECRETS_VOLUME, "projected": {"sources": Value::from_iter(sources)}})
}
