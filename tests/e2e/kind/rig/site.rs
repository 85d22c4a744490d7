//! A test's namespace, and the objects in it.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread;

use serde_json::{Value, json};

use super::{Cluster, helm, manifests, name, run, squeeze, until, until_eq};

pub const IMAGE_TAG: &str = "e2e";

/// Lets a test have the cluster to itself. An operator that watches every namespace would compete
/// with the other tests' operators.
static CLUSTER: RwLock<()> = RwLock::new(());

#[expect(dead_code, reason = "the guards are only held")]
enum ClusterLock {
    Part(RwLockReadGuard<'static, ()>),
    Whole(RwLockWriteGuard<'static, ()>),
}

/// One test's namespace, and the namespace of its operator.
pub struct Site {
    pub cluster: Cluster,
    pub namespace: String,
    pub operator_namespace: String,
}

impl Site {
    /// Runs `test` with ClickHouse, its table `events`, and a release with the Helm `values`.
    pub fn with_operator(label: &str, values: &str, test: impl FnOnce(&Self)) {
        let lock = ClusterLock::Part(CLUSTER.read().unwrap_or_else(PoisonError::into_inner));
        Self::run(label, lock, |site| {
            static CRD: Once = Once::new();
            CRD.call_once(|| {
                site.kubectl(
                    "apply --server-side --force-conflicts --field-manager=helm \
                     -f crds/clickhousesinks.yaml",
                );
                // `kubectl wait` fails, instead of waiting, while the CRD has no conditions at all.
                let wait = "wait --for condition=Established crd/clickhousesinks.chsink.dev";
                until(|| site.try_kubectl(wait, ""), Result::is_ok).unwrap();
            });
            site.helm(&format!(
                "install chsink charts/chsink --set image.tag={IMAGE_TAG},crds.install=false \
                 --set replicaCount=1,resources.requests.cpu=1m,watchNamespaces={{{}}}{values}",
                site.namespace
            ));
            site.create_table("events");
            site.await_operator();
            test(site);
        });
    }

    /// Runs `test` with ClickHouse and no operator, while no other test runs.
    pub fn alone(label: &str, test: impl FnOnce(&Self)) {
        Self::run(
            label,
            ClusterLock::Whole(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)),
            test,
        );
    }

    fn run(label: &str, _lock: ClusterLock, test: impl FnOnce(&Self)) {
        let clickhouse = manifests::clickhouse("secret");
        let namespace = format!("{label}-{:04x}", fastrand::u16(..));
        let operator_namespace = format!("{namespace}-operator");
        let site = Self { cluster: Cluster::connect(), namespace, operator_namespace };
        let namespaces = [&site.namespace, &site.operator_namespace];
        site.apply(manifests::list(namespaces.map(|name| manifests::namespace(name))));
        site.apply(clickhouse);
        site.apply(manifests::login("login", "writer", "secret"));
        test(&site);

        // Every test thereby checks that no sink holds up the deletion of its namespace.
        site.kubectl(&format!(
            "delete namespace {} --wait=false --ignore-not-found",
            site.namespace
        ));
        until_eq(|| site.list("clickhousesinks", "").len(), 0);
    }

    pub fn try_kubectl(&self, line: &str, input: &str) -> Result<String, String> {
        let args = ["--namespace", &self.namespace].into_iter().chain(line.split_whitespace());
        run("kubectl", args, input)
    }

    /// Runs kubectl in the test's namespace. A `--namespace` in `line` overrides that.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line, "").unwrap()
    }

    pub fn try_apply(&self, manifest: impl Display) -> Result<String, String> {
        self.try_kubectl("apply -f -", &manifest.to_string())
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl Display) {
        self.try_apply(manifest).unwrap();
    }

    /// Stores a sink as if the operator were down, and so could not refuse it.
    #[track_caller]
    pub fn apply_unvalidated(&self, manifest: &Value) {
        let name = format!("chsink-operator.{}", self.operator_namespace);
        let validate_only = |selector: Value| {
            let webhook =
                json!({"name": "validate.chsink.dev", "objectSelector": {"matchLabels": selector}});
            let patch = json!({"webhooks": [webhook]});
            self.kubectl(&format!("patch validatingwebhookconfiguration {name} --patch {patch}"));
        };
        validate_only(json!({"nothing": "has-this"}));
        until(|| self.try_apply(manifest), Result::is_ok).unwrap();
        validate_only(Value::Null);
    }

    /// Runs `kubectl chsink`, and returns its output with the columns one space apart.
    #[track_caller]
    pub fn plugin(&self, line: &str) -> String {
        let line = format!("chsink {line} --namespace {}", self.namespace);
        let output = run("kubectl", line.split_whitespace(), "").unwrap();
        output.lines().map(|line| squeeze(line) + "\n").collect()
    }

    /// The `/status` of a pod's sidecar.
    pub fn report(&self, pod: &str) -> Value {
        self.get("pods", &format!("{pod}:9124/proxy/status"))
    }

    /// Has a producer send a row that becomes a dead letter, because `id` does not fit.
    #[track_caller]
    pub fn send_bad_row(&self, pod: &str, id: i64) {
        let row = json!({"id": id}).to_string();
        let reply = self.accept(pod, "/v1/tables/events?wait=stored", &row);
        assert!(reply.contains(r#""rejected":1"#), "{reply}");
    }

    /// How many Events have this reason.
    pub fn count_events(&self, reason: &str) -> usize {
        self.list("events", "").iter().filter(|event| event["reason"] == reason).count()
    }

    #[track_caller]
    pub fn helm(&self, line: &str) {
        helm(&format!("{line} --namespace {}", self.operator_namespace));
    }

    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.cluster.get(&format!("{}/{name}", Cluster::path(&self.namespace, plural)))
    }

    pub fn list(&self, plural: &str, selector: &str) -> Vec<Value> {
        self.cluster.list(&self.namespace, plural, selector)
    }

    pub fn names(&self, plural: &str, selector: &str) -> Vec<String> {
        self.list(plural, selector).iter().map(name).collect()
    }

    /// The claims that are not yet deleted.
    pub fn claims(&self) -> Vec<String> {
        let claims = self.list("persistentvolumeclaims", "chsink.dev/owner");
        claims
            .iter()
            .filter(|claim| claim["metadata"]["deletionTimestamp"].is_null())
            .map(name)
            .collect()
    }

    /// The pods whose drain is running.
    pub fn drains(&self) -> Vec<String> {
        self.running("chsink.dev/role=drain")
    }

    /// The pods that are ready and not being deleted.
    pub fn running(&self, selector: &str) -> Vec<String> {
        self.list("pods", selector).iter().filter(|pod| ready(pod)).map(name).collect()
    }

    /// Waits until no claim, drain Job or drain pod is left, even a terminating one.
    #[track_caller]
    pub fn await_nothing_left(&self) {
        let left = || {
            let claims = self.names("persistentvolumeclaims", "chsink.dev/owner");
            let drains = ["jobs", "pods"].map(|plural| self.names(plural, "chsink.dev/role=drain"));
            [claims, drains.concat()].concat()
        };
        until(left, Vec::is_empty);
    }

    pub fn status(&self, sink: &str) -> Value {
        self.get("clickhousesinks", sink)["status"].clone()
    }

    /// Waits for a condition of the sink's current generation to be `STATUS/REASON`, and returns
    /// its message.
    #[track_caller]
    pub fn await_condition(&self, sink: &str, type_: &str, expected: &str) -> String {
        let look = || {
            let sink = self.get("clickhousesinks", sink);
            let mut all = sink["status"]["conditions"].as_array().into_iter().flatten();
            let current = |condition: &&Value| {
                condition["observedGeneration"] == sink["metadata"]["generation"]
            };
            all.find(|condition| condition["type"] == type_)
                .filter(current)
                .cloned()
                .unwrap_or_default()
        };
        let (status, reason) = expected.split_once('/').unwrap();
        let found =
            until(look, |condition| condition["status"] == status && condition["reason"] == reason);
        found["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str) -> String {
        let look = || {
            let events = self.list("events", "");
            events
                .iter()
                .find(|event| event["reason"] == reason)
                .map(|event| event["message"].to_string())
        };
        until(look, Option::is_some).unwrap()
    }

    /// A POST to a port of one of the test's pods.
    pub fn post(&self, pod: &str, port: u16, path: &str, body: &str) -> (u16, String) {
        let port = Cluster::proxy_path(&self.namespace, &format!("{pod}:{port}"));
        self.cluster.request(&format!("{port}{path}"), Some(body))
    }

    /// Has a producer send a row until the reply is 200, and returns that. A key keeps the row from
    /// being stored twice.
    #[track_caller]
    pub fn accept(&self, pod: &str, path: &str, row: &str) -> String {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}key=row-{}", NEXT_KEY.fetch_add(1, Relaxed));
        until(|| self.post(pod, 8080, &path, row), |(status, _)| *status == 200).1
    }

    fn describe(&self) {
        let operator = format!("--namespace {}", self.operator_namespace);
        for line in [
            "get pods,pvc,jobs,statefulsets -o wide",
            "get chsink -o jsonpath={.items[*].status}",
            "get events --sort-by .lastTimestamp",
            "logs -l chsink.dev/owner -c chsink --prefix --tail 15 --ignore-errors",
            &format!("get pods {operator}"),
            &format!("logs -l app.kubernetes.io/name=chsink-operator --tail 60 {operator}"),
        ] {
            let (Ok(output) | Err(output)) = self.try_kubectl(line, "");
            println!("--- kubectl {line}\n{output}");
        }
    }
}

pub(super) fn ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl Drop for Site {
    /// Removes the test's objects, also after a failure, so that a reused cluster is clean.
    fn drop(&mut self) {
        let Self { namespace, operator_namespace, .. } = &*self;
        if thread::panicking() {
            self.describe();
            let _ = self.try_kubectl(&format!("delete namespace {namespace} --timeout 60s"), "");
        }
        let release = format!("chsink-operator.{operator_namespace}");
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,\
                     validatingadmissionpolicybindings,validatingadmissionpolicies,\
                     clusterrolebindings,clusterroles";
        let _ = self.try_kubectl(&format!("delete {kinds} {release} --ignore-not-found"), "");
        let _ =
            self.try_kubectl(&format!("delete namespace {operator_namespace} --wait=false"), "");
    }
}
