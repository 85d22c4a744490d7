//! The exporter's values, in each of its schemas.

use super::*;

const TRACE: &str = "5b8efff798038103d269b633813fc60c";
const SPAN: &str = "eee19b7ec3c1b174";
const START: &str = "2025-03-04T05:06:07.089000001Z";
const END: &str = "2025-03-04T05:06:07.089000251Z";

fn stored(rig: &Rig, from: &str) -> Value {
    let settings = "date_time_output_format = 'iso', output_format_json_quote_64bit_integers = 0";
    let rows =
        rig.database.query(&format!("SELECT * FROM {from} SETTINGS {settings} FORMAT JSONEachRow"));
    rows.lines().map(|row| row.parse::<Value>().unwrap()).collect()
}

fn joined(parts: &[&Value]) -> Value {
    Value::Object(parts.iter().flat_map(|part| part.as_object().unwrap().clone()).collect())
}

/// Each table, and the rows that the cases give it.
fn expected_rows() -> [(&'static str, Value); 7] {
    let resource = &json!({
        "ServiceName": "shop", "ResourceAttributes": {"host.id": "7", "service.name": "shop"},
        "ScopeName": "lib", "ScopeVersion": "1.2",
    });
    let scope =
        &json!({"ResourceSchemaUrl": "r", "ScopeSchemaUrl": "s", "ScopeAttributes": {"s": "true"}});
    let full_log = json!({
        "Timestamp": START, "TraceId": TRACE, "SpanId": SPAN, "TraceFlags": 1, "SeverityText": "INFO",
        "SeverityNumber": 9, "Body": "é \"ok\"", "EventName": "paid",
        "LogAttributes": {
            "big": "1e+21", "list": "[-1,\"<&>\",null]", "map": "{\"a\":0.5,\"b\":false}", "raw": "AAH/",
            "small": "1.5e-7", "unset": "", "z": "2",
        },
    });
    let bare_log = json!({
        "Timestamp": END, "TraceId": "", "SpanId": "", "TraceFlags": 0, "SeverityText": "",
        "SeverityNumber": 0, "Body": "{\"x\":\"v\",\"y\":1}", "EventName": "", "LogAttributes": {},
    });
    let span = json!({
        "Timestamp": START, "TraceId": TRACE, "SpanId": SPAN, "ParentSpanId": "", "TraceState": "a=b",
        "SpanName": "pay", "SpanKind": "Consumer", "SpanAttributes": {"a": "3", "n": "NaN"}, "Duration": 250,
        "StatusCode": "Error", "StatusMessage": "no", "Events.Timestamp": [END, START],
        "Events.Name": ["second", "first"], "Events.Attributes": [{"k": "v"}, {}], "Links.TraceId": [TRACE],
        "Links.SpanId": ["0102030405060708"], "Links.TraceState": ["c=d"], "Links.Attributes": [{"l": "1"}],
    });
    let point = &json!({
        "ScopeDroppedAttrCount": 0, "MetricDescription": "d", "MetricUnit": "ms", "Attributes": {"k": "v"},
        "StartTimeUnix": START, "TimeUnix": END, "Flags": 1,
    });
    let no_exemplar = &json!({
        "Exemplars.FilteredAttributes": [], "Exemplars.TimeUnix": [], "Exemplars.Value": [],
        "Exemplars.SpanId": [], "Exemplars.TraceId": [],
    });
    let gauge = json!({
        "MetricName": "g", "Value": -3, "Exemplars.FilteredAttributes": [{"f": "g"}],
        "Exemplars.TimeUnix": [START], "Exemplars.Value": [4], "Exemplars.SpanId": [SPAN],
        "Exemplars.TraceId": ["0".repeat(32)],
    });
    let sum =
        json!({"MetricName": "s", "Value": 1.5, "AggregationTemporality": 2, "IsMonotonic": true});
    let histogram = json!({
        "MetricName": "h", "Count": 3, "Sum": 6.5, "Min": 1, "Max": 4, "BucketCounts": [1, 2],
        "ExplicitBounds": [2.5], "AggregationTemporality": 1,
    });
    let exponential = json!({
        "MetricName": "e", "Count": 6, "Sum": 7, "Min": 0, "Max": 9, "Scale": -2, "ZeroCount": 1,
        "PositiveOffset": -1, "PositiveBucketCounts": [300, 2], "NegativeOffset": 3,
        "NegativeBucketCounts": [1], "AggregationTemporality": 2,
    });
    let summary = json!({
        "MetricName": "q", "Count": 2, "Sum": 3, "ValueAtQuantiles.Quantile": [0.5, 1],
        "ValueAtQuantiles.Value": [1, 2],
    });
    let metric = |own: &[&Value]| json!([joined(&[&[resource, scope, point], own].concat())]);
    [
        (
            "Logs ORDER BY Timestamp",
            json!([full_log, bare_log].map(|log| joined(&[resource, scope, &log]))),
        ),
        ("Traces", json!([joined(&[resource, &span])])),
        ("Gauge", metric(&[&gauge])),
        ("Sum", metric(&[no_exemplar, &sum])),
        ("Histogram", metric(&[no_exemplar, &histogram])),
        ("ExponentialHistogram", metric(&[no_exemplar, &exponential])),
        ("Summary", metric(&[&summary])),
    ]
}

#[test]
fn json_and_protobuf_give_the_exporters_rows_for_every_kind() {
    for content_type in [JSON, PROTOBUF] {
        let rig = suggested(&KINDS);
        let server = serve_all(&rig);
        for signal in ["logs", "traces", "metrics"] {
            let body = if content_type == JSON {
                case(signal)
            } else {
                protobuf(&rig, signal, &case(signal))
            };
            let reply =
                server.try_post(&format!("/v1/{signal}"), &[content_type], &body).unwrap().is(200);
            assert_eq!(reply.headers["content-type"], content_type.1);
            assert_eq!(reply.body, if content_type == JSON { "{}" } else { "" });
        }
        server.flush();
        for (table, rows) in expected_rows() {
            assert_eq!(stored(&rig, table), rows, "{table}");
        }
        assert_eq!(rig.database.count("Logs WHERE LogAttributes != mapSort(LogAttributes)"), 0);
        assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 0.0);
    }
}

fn stored_of_case(rig: &Rig, signal: &str, from: &str) -> Value {
    let server = serve(rig);
    export_json(&server, signal, case(signal)).is(200);
    server.flush();
    assert_eq!(server.metrics().sum("chsink_unknown_fields_total"), 0.0);
    stored(rig, from)
}

#[test]
fn an_older_schema_is_filled_by_name_beside_mapped_columns() {
    let rig = rig(
        "Timestamp DateTime64(9), TimestampTime DateTime DEFAULT toDateTime(Timestamp), TraceFlags UInt32, \
         SeverityNumber Int32, host UInt8, cluster String, upper String MATERIALIZED upper(cluster)",
    );
    let columns = json!([
        {"name": "host", "from": "ResourceAttributes.host.id"},
        {"name": "cluster", "value": "east"},
    ]);
    rig.configure(json!({"tables": [{"name": "t", "otlp": "Logs", "columns": columns}]}));
    let row = json!({
        "Timestamp": START, "TimestampTime": "2025-03-04T05:06:07Z", "TraceFlags": 1, "SeverityNumber": 9,
        "host": 7, "cluster": "east",
    });
    assert_eq!(stored_of_case(&rig, "logs", "t WHERE TraceFlags > 0"), json!([row]));
}

#[test]
fn clickstacks_metrics_keep_whole_seconds() {
    let rig = own_table(
        "Gauge",
        "TimeUnix DateTime, `Exemplars.TimeUnix` Array(DateTime), Value Float64",
    );
    let second = "2025-03-04T05:06:07Z";
    let row = json!({"TimeUnix": second, "Exemplars.TimeUnix": [second], "Value": -3});
    assert_eq!(stored_of_case(&rig, "metrics", "t"), json!([row]));
}

#[test]
fn the_exporters_json_schema_gets_typed_values_and_their_paths() {
    let rig =
        own_table("Logs", "TraceFlags UInt8, LogAttributes JSON, LogAttributesKeys Array(String)");
    let columns = "LogAttributes.map.a AS a, LogAttributes.map.b AS b, LogAttributes.z AS z, LogAttributesKeys";
    let paths = ["big", "list", "map.a", "map.b", "raw", "small", "unset", "z"];
    assert_eq!(
        stored_of_case(&rig, "logs", &format!("(SELECT {columns} FROM t WHERE TraceFlags > 0)")),
        json!([{"a": 0.5, "b": false, "z": 2, "LogAttributesKeys": paths}])
    );
}
