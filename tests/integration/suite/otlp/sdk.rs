//! The real Python SDK.

use super::*;

fn emit(transport: &str, variables: &[(&str, &str)]) -> String {
    let mut command = python();
    command.arg(repository().join("tests/integration/clients/otel_sdk.py")).arg(transport);
    command
        .env_clear()
        .envs(variables.iter().map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value)));
    Outcome::of(&mut command).exits(0).text()
}

fn assert_emitted(rig: &Rig) {
    for (query, expected) in [
        (
            "SELECT child.SpanAttributes, child.Events.Name, parent.SpanName, parent.SpanKind, \
             parent.Duration > child.Duration FROM Traces AS child JOIN Traces AS parent \
             ON child.ParentSpanId = parent.SpanId",
            "{'items':'[\"a\",\"b\"]','total':'2'}\t['charged']\torder\tServer\t1",
        ),
        (
            "SELECT ServiceName, Body, SeverityText, LogAttributes, now() - toDateTime(Timestamp) < 600 \
             FROM Logs WHERE (TraceId, SpanId) IN (SELECT TraceId, SpanId FROM Traces)",
            "shop\tpaid\tWARN\t{'order':'7'}\t1",
        ),
        ("SELECT MetricName, Value, IsMonotonic, Exemplars.Value FROM Sum", "orders\t3\ttrue\t[3]"),
        ("SELECT MetricName, Value FROM Gauge", "stock\t41"),
        ("SELECT Count, Sum, BucketCounts[4], ExplicitBounds[4] FROM Histogram", "1\t12\t1\t25"),
        ("SELECT Max, Scale, arraySum(PositiveBucketCounts) FROM ExponentialHistogram", "8\t20\t1"),
    ] {
        assert_eq!(rig.database.query(query), expected, "{query}");
    }
}

#[test]
fn the_sdk_writes_over_both_transports_during_an_outage_and_a_kill_loses_nothing() {
    for transport in ["http", "grpc"] {
        let rig = suggested(&KINDS);
        rig.proxy.down();
        let server = rig.serve();
        assert_eq!(emit(transport, &[("ENDPOINT", &format!("http://{}", server.ingest))]), "");
        drop(server);
        rig.proxy.up();
        rig.serve().flush();
        assert_emitted(&rig);
    }
}

#[test]
fn the_sdk_writes_with_gzip_the_token_and_tls() {
    for transport in ["http", "grpc"] {
        let rig = suggested(&KINDS);
        require_tls(&rig, "127.0.0.1");
        require_token(&rig, "secret");
        let server = serve_all(&rig);
        let (url, ca) = (format!("https://{}", server.ingest), rig.path("ca.pem"));
        let emit_with = |header| {
            let ca = ca.to_str().unwrap();
            let variables = [
                ("ENDPOINT", &*url),
                ("CERTIFICATE", ca),
                ("COMPRESSION", "gzip"),
                ("HEADERS", header),
            ];
            emit(transport, &variables)
        };
        let refusal = if transport == "http" { "401" } else { "UNAUTHENTICATED" };
        assert_mentions(&emit_with("authorization=Bearer%20wrong"), &[refusal]);
        assert_eq!(emit_with("authorization=Bearer%20secret"), "");
        assert_accounts(&server, [7, 7, 0, 0, 0]);
        assert_emitted(&rig);
    }
}
