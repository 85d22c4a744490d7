//! The operator of a test's namespace: whether it is up, and what it has done.

use super::site::ready;
use super::{Cluster, Site, manifests, name, until};

/// How many requests an operator has made to the API.
pub struct ApiCalls {
    pub all: f64,
    pub writes: f64,
}

impl Site {
    /// Waits until the operator is rolled out and its webhook answers.
    pub fn await_operator(&self) {
        let namespace = &self.operator_namespace;
        self.kubectl(&format!("rollout status deployment --namespace {namespace} --timeout 4m"));
        self.await_webhook();
    }

    pub fn await_webhook(&self) {
        let pod = manifests::pod("probe", manifests::producer("probe", "absent")).to_string();
        let refusal =
            || self.try_kubectl("create --dry-run=server -f -", &pod).err().unwrap_or_default();
        until(refusal, |why| why.contains("does not exist in this"));
    }

    /// The operator's pod that holds the Lease.
    pub fn leader(&self) -> String {
        let leases = Cluster::path(&self.operator_namespace, "leases");
        let look = || {
            let holder = self.cluster.get(&format!("{leases}/chsink-operator"));
            let pods = self.cluster.list(&self.operator_namespace, "pods", "");
            let mut ready = pods.iter().filter(|pod| ready(pod)).map(name);
            ready.find(|pod| holder["spec"]["holderIdentity"] == *pod)
        };
        until(look, Option::is_some).unwrap()
    }

    /// The sum of the operator's samples whose name and labels `select` accepts.
    pub fn operator_metric(&self, pod: &str, select: impl Fn(&str) -> bool) -> f64 {
        let text = self.cluster.metrics(&self.operator_namespace, pod, 8080);
        let samples = text.lines().filter(|line| !line.starts_with('#'));
        let samples =
            samples.filter_map(|line| line.rsplit_once(' ')).filter(|(name, _)| select(name));
        samples.map(|(_, value)| value.parse::<f64>().unwrap()).sum::<f64>().abs()
    }

    /// Counts the operator's requests to the API, apart from those for its Lease.
    pub fn api_calls(&self, pod: &str) -> ApiCalls {
        let call = |sample: &str| {
            sample.starts_with("chsink_operator_api_requests") && !sample.contains("leases")
        };
        let write = |sample: &str| call(sample) && !sample.contains("GET");
        ApiCalls { all: self.operator_metric(pod, call), writes: self.operator_metric(pod, write) }
    }

    /// Waits until the operator's pod has made this many more passes.
    #[track_caller]
    pub fn await_passes(&self, pod: &str, count: u32) {
        let passes =
            || self.operator_metric(pod, |sample| sample.starts_with("chsink_operator_reconciles"));
        let goal = passes() + f64::from(count);
        until(passes, |now| *now >= goal);
    }
}
