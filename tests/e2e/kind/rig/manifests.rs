//! The objects that tests apply.

use serde_json::{Value, json};

/// The image of the tests' pods, which holds ClickHouse, curl, and Python with OpenTelemetry's SDK.
pub fn image() -> String {
    std::env::var("CHSINK_E2E_CLICKHOUSE").expect("these tests are run by tools/e2e")
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)})
}

pub fn namespace(name: &str) -> Value {
    let mut namespace = object("v1", "Namespace", name, json!({}));
    namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    namespace
}

pub fn login(name: &str, user: &str, password: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "stringData": {"clickhouse-username": user, "clickhouse-password": password},
    })
}

/// A sink for the table `events`, with the Secret `login`.
pub fn sink(name: &str, mode: &str) -> Value {
    let spec = json!({
        "mode": mode,
        "clickhouse": {"urls": ["http://clickhouse:8123"], "credentialsSecretRef": {"name": "login"}},
        "tables": [{"name": "events"}],
        "retry": {"maxDelay": "2s"},
        "ingest": {"anonymous": true},
        // Many tests share one small node.
        "resources": {"requests": {"cpu": "1m"}, "limits": {"memory": "512Mi"}},
    });
    object("chsink.dev/v1", "ClickHouseSink", name, spec)
}

/// A pod template with the label `app`.
fn template(app: &str, command: Value) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {
            "automountServiceAccountToken": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 1000,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": "app",
                "image": image(),
                "command": command,
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

fn with_sidecar(mut template: Value, sink: &str) -> Value {
    template["metadata"]["labels"]["chsink.dev/sink"] = sink.into();
    template
}

fn relay(app: &str) -> Value {
    template(app, json!(["python3", "-c", include_str!("../../producer.py")]))
}

/// The template of a producer that asks for a sidecar.
pub fn producer(app: &str, sink: &str) -> Value {
    with_sidecar(relay(app), sink)
}

/// A pod that sends to a Standalone sink's Service.
pub fn client(name: &str, sink: &str, token: &str) -> Value {
    let mut template = relay(name);
    template["spec"]["containers"][0]["env"] = json!([
        {"name": "CHSINK_URL", "value": format!("http://{sink}-chsink:8124")},
        {"name": "TOKEN", "value": token},
    ]);
    pod(name, template)
}

/// A Job whose pod posts `rows`, and succeeds only if they were acknowledged.
pub fn job(name: &str, sink: &str, rows: &str) -> Value {
    let command =
        json!(["curl", "--fail-with-body", "--json", rows, "$(CHSINK_URL)/v1/tables/events"]);
    job_running(name, sink, command)
}

pub fn job_running(name: &str, sink: &str, command: Value) -> Value {
    let mut template = with_sidecar(template(name, command), sink);
    template["spec"]["restartPolicy"] = "Never".into();
    object("batch/v1", "Job", name, json!({"backoffLimit": 0, "template": template}))
}

pub fn cron_job(name: &str, job: &Value) -> Value {
    let spec =
        json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": job["spec"]}});
    object("batch/v1", "CronJob", name, spec)
}

pub fn pod(name: &str, template: Value) -> Value {
    let mut pod = object("v1", "Pod", name, template["spec"].clone());
    pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
    pod
}

/// A Deployment or StatefulSet, named after its template's `app`.
pub fn workload(kind: &str, replicas: u32, template: Value) -> Value {
    let app = template["metadata"]["labels"]["app"].as_str().unwrap();
    let selector = json!({"matchLabels": {"app": app}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});
    object("apps/v1", kind, app, spec)
}

/// A ClickHouse whose users have `password`.
pub fn clickhouse(password: &str) -> Value {
    let script = format!(
        "sed 's/>secret</>{password}</' /clickhouse-server.py >/data/server.py && \
         exec python3 /data/server.py /data 8123 0.0.0.0"
    );
    let command = json!(["sh", "-c", script]);
    let mut template = template("clickhouse", command);
    let pod = &mut template["spec"];
    pod["securityContext"]["fsGroup"] = 1000.into();
    pod["terminationGracePeriodSeconds"] = 1.into();
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut set = workload("StatefulSet", 1, template);
    set["spec"]["volumeClaimTemplates"] = json!([{
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }]);
    let service = json!({"selector": {"app": "clickhouse"}, "ports": [{"port": 8123}]});
    list([set, object("v1", "Service", "clickhouse", service)])
}
