//! The alerts and the dashboard against what is really exported.

use crate::rig::Site;

/// Checks that every metric that the chart names is exported by `pod` or by the operator.
pub fn assert_chart_names_real_metrics(site: &Site, pod: &str) {
    let exported = site.cluster.metrics(&site.namespace, pod, 9124)
        + &site.cluster.metrics(&site.operator_namespace, &site.leader(), 8080);
    let chart = [
        include_str!("../../../charts/chsink/files/alerts.yaml"),
        include_str!("../../../charts/chsink/files/dashboard.json"),
    ];
    let named: Vec<_> = chart.into_iter().flat_map(metrics).collect();
    assert!(!named.is_empty());
    for name in named {
        assert!(metrics(&exported).any(|metric| metric == name), "nothing exports {name}");
    }
}

fn metrics(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("chsink_"))
}
