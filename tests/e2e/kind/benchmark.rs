//! The operator's memory and API calls as sinks are added. `tools/e2e --benchmark` runs it.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::manifests::{list, sink};
use crate::rig::{Site, until, until_eq};

const QUIET: Duration = Duration::from_secs(60);

/// A Standalone sink has the most objects. Its pod is never scheduled, so one node holds any number.
fn unscheduled(index: usize) -> Value {
    let mut sink = sink(&format!("sink-{index}"), "Standalone");
    sink["spec"]["scheduling"] = json!({"nodeSelector": {"chsink.dev/nowhere": "true"}});
    sink
}

/// A new operator's memory in MiB, and its calls per sink, when it is given `sinks` at once.
fn measure(sinks: usize) -> (f64, f64) {
    let mut measured = (0.0, 0.0);
    Site::with_operator("benchmark", "", |site| {
        let leader = site.leader();
        let memory = || {
            site.operator_metric(&leader, |it| it == "process_resident_memory_bytes") / 1048576.0
        };
        let (idle, (start, _)) = (memory(), site.api_calls(&leader));
        site.apply(list((0..sinks).map(unscheduled)));
        // This is the last change of status that a sink whose pod never runs goes through.
        let mut peak = idle;
        let settled = || {
            peak = peak.max(memory());
            let all = site.list("clickhousesinks", "");
            all.iter()
                .filter(|it| it["status"]["conditions"][0]["reason"] == "ClaimUnbound")
                .count()
        };
        until_eq(settled, sinks);
        let writes = || site.api_calls(&leader).1;
        until(|| (writes(), sleep(Duration::from_secs(3)), writes()), |(a, (), b)| a == b);

        let (calls, writes) = site.api_calls(&leader);
        sleep(QUIET);
        let (later_calls, later_writes) = site.api_calls(&leader);
        let peak = peak.max(memory());
        println!(
            "{sinks} sinks: {peak:.1} MiB resident at most ({idle:.1} with none); {} calls to create \
             them; then {} calls, {} of them writes, in {QUIET:?}",
            calls - start,
            later_calls - calls,
            later_writes - writes,
        );
        measured = (peak, (calls - start) / sinks as f64);
    });
    measured
}

#[test]
#[ignore = "run by tools/e2e --benchmark"]
fn memory_stays_under_64_mib_and_calls_grow_no_faster_than_sinks() {
    let ((few_memory, few_calls), (many_memory, many_calls)) = (measure(20), measure(200));
    assert!(many_memory < 64.0 && many_memory <= 10.0 * few_memory);
    // How many changes fall into one pass varies a little from run to run.
    assert!(many_calls <= 1.2 * few_calls, "{many_calls} calls a sink, up from {few_calls}");
}
