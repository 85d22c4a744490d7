//! The operator keeps the arguments, routes and metrics that `tests/released` lists.

use chsink_harness::released::{assert_kept, assert_routes_kept, command_facts, metric_facts};

use crate::rig::{Cluster, Site};

/// Checks the leading operator, which must have a sink that is Ready.
pub fn assert_operator_keeps_its_surface(site: &Site) {
    let pod = site.leader();
    let namespace = &site.operator_namespace;

    let help = site.kubectl(&format!("exec {pod} --namespace {namespace} -- chsink-operator -h"));
    assert_kept("operator-command.txt", command_facts("chsink-operator", &help));

    let request = |scheme_and_port: &str, method: &str, path: &str| {
        let (scheme, port) = scheme_and_port.split_once(':').unwrap();
        let port = Cluster::proxy_path(namespace, &format!("{scheme}:{pod}:{port}"));
        site.cluster.request(&format!("{port}{path}"), (method == "POST").then_some(""))
    };
    assert_routes_kept("operator-routes.txt", |port, method, path| request(port, method, path).0);

    let page = site.cluster.metrics(namespace, &pod, 8080);
    assert_kept("operator-metrics.txt", metric_facts(&page));
}
