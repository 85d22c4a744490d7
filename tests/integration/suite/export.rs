//! `chsink spill list` and `export`.

use chsink_harness::{Outcome, python};

use crate::support::*;

const READ: &str = r#"
import json, pathlib, re, sys
import pyarrow.ipc
[path] = pathlib.Path(sys.argv[1]).iterdir()
assert re.fullmatch(r"batch-\d+-\d+-\d+\.arrows", path.name), path.name
table = pyarrow.ipc.open_stream(path).read_all()
table.validate(full=True)
if "received_at" in table.column_names:  # Python's own times have no nanoseconds
    table = table.set_column(0, "received_at", table["received_at"].cast("string"))
print(json.dumps(table.to_pylist(), default=lambda v: v.decode() if isinstance(v, bytes) else str(v)))
"#;

/// The rows of the one exported file, as pyarrow reads them.
fn export(rig: &Rig, target: &str) -> Value {
    rig.run(&format!("spill export --spill-dir spill --out out {target}")).exits(0);
    Outcome::of(python().args(["-c", READ]).arg(rig.path("out"))).exits(0).stdout.parse().unwrap()
}

#[test]
fn list_shows_the_backlog_while_serve_runs() {
    let rig = rig("id UInt64");
    let server = serve(&rig);
    rig.proxy.down();
    server.accept("t", rows(0..777));
    let list = rig.run("spill list --spill-dir spill").exits(0);
    assert_mentions(&list.stdout, &[rig.database.name(), "777"]);
}

#[test]
fn pyarrow_reads_an_export_with_typed_columns() {
    let rig = rig("id UInt8, ts DateTime64(3, 'UTC'), day Date, price Decimal(9, 2), ok Bool, \
         name LowCardinality(String), score Nullable(Float64), tags Array(String), \
         counts Map(String, Int32)");
    let row = json!({
        "id": 1, "ts": "2025-03-04T05:06:07.089Z", "day": "2025-03-04", "price": 1.5, "ok": true,
        "name": "é", "score": null, "tags": ["a", "b"], "counts": {"k": -1},
    });
    leave_backlog(&rig, &[format!("{row}\n{{\"id\":300}}")]);
    assert_eq!(
        export(&rig, "--config sink.json"),
        json!([{
            "id": 1, "ts": "2025-03-04 05:06:07.089000+00:00", "day": "2025-03-04", "price": "1.50",
            "ok": true, "name": "é", "score": null, "tags": ["a", "b"], "counts": [["k", -1]],
        }])
    );
    assert_eq!((rig.spilled("batch").len(), rig.proxy.insert_count()), (1, 0));
}

#[test]
fn pyarrow_reads_the_original_records_when_clickhouse_is_gone() {
    let rig = rig("id UInt64");
    leave_backlog(&rig, &[rows(0..1), r#"{ "id": 1, "extra": true }"#.into()]);
    rig.proxy.down();
    let exported = export(&rig, "");
    let records = Vec::from_iter(exported.as_array().unwrap().iter().map(|row| &row["record"]));
    assert_eq!(records, [r#"{"id":0}"#, r#"{ "id": 1, "extra": true }"#]);
    assert!(exported[0]["received_at"].is_string());
}
