//! The tables of the Collector's ClickHouse exporter.

use chsink_crds::spec::Otlp;

use super::SuggestedTable;

const NAME: &str = "LowCardinality(String)";
const TEXT: &str = "String CODEC(ZSTD(1))";
const TIME: &str = "DateTime64(9) CODEC(Delta(8), ZSTD(1))";
const MAP: &str = "Map(LowCardinality(String), String) CODEC(ZSTD(1))";
const COUNTS: &str = "Array(UInt64)";

type Columns = &'static [(&'static str, &'static str)];

const OF_RESOURCE: Columns = &[
    ("ServiceName", NAME),
    ("ResourceAttributes", MAP),
    ("ScopeName", TEXT),
    ("ScopeVersion", NAME),
];
const OF_SCOPE: Columns =
    &[("ResourceSchemaUrl", NAME), ("ScopeSchemaUrl", NAME), ("ScopeAttributes", MAP)];
const IN_TRACE: Columns = &[("Timestamp", TIME), ("TraceId", TEXT), ("SpanId", TEXT)];
const LOG: Columns = &[
    ("TraceFlags", "UInt8"),
    ("SeverityText", NAME),
    ("SeverityNumber", "UInt8"),
    ("Body", TEXT),
    ("LogAttributes", MAP),
    ("EventName", TEXT),
];
const SPAN: Columns = &[
    ("ParentSpanId", TEXT),
    ("TraceState", TEXT),
    ("SpanName", NAME),
    ("SpanKind", NAME),
    ("SpanAttributes", MAP),
    ("Duration", "UInt64"),
    ("StatusCode", NAME),
    ("StatusMessage", TEXT),
    (
        "Events",
        "Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes Map(LowCardinality(String), String))",
    ),
    (
        "Links",
        "Nested(TraceId String, SpanId String, TraceState String, Attributes Map(LowCardinality(String), String))",
    ),
];
const POINT: Columns = &[
    ("ScopeDroppedAttrCount", "UInt32"),
    ("MetricName", NAME),
    ("MetricDescription", TEXT),
    ("MetricUnit", NAME),
    ("Attributes", MAP),
    ("StartTimeUnix", TIME),
    ("TimeUnix", TIME),
    ("Flags", "UInt32"),
];
const EXEMPLARS: Columns = &[(
    "Exemplars",
    "Nested(FilteredAttributes Map(LowCardinality(String), String), TimeUnix DateTime64(9), Value Float64, \
     SpanId String, TraceId String)",
)];
const VALUE: Columns = &[("Value", "Float64")];
const TEMPORALITY: Columns = &[("AggregationTemporality", "Int32")];
const TOTALS: Columns = &[("Count", "UInt64"), ("Sum", "Float64")];
const EXTREMES: Columns = &[("Min", "Float64"), ("Max", "Float64")];
const BOUNDS: Columns = &[("BucketCounts", COUNTS), ("ExplicitBounds", "Array(Float64)")];
const SCALE: Columns = &[
    ("Scale", "Int32"),
    ("ZeroCount", "UInt64"),
    ("PositiveOffset", "Int32"),
    ("PositiveBucketCounts", COUNTS),
    ("NegativeOffset", "Int32"),
    ("NegativeBucketCounts", COUNTS),
];
const QUANTILES: Columns = &[("ValueAtQuantiles", "Nested(Quantile Float64, Value Float64)")];

/// The name of the exporter's table for a kind.
pub fn default_name(kind: Otlp) -> String {
    match kind {
        Otlp::Logs | Otlp::Traces => format!("otel_{kind:?}").to_lowercase(),
        Otlp::ExponentialHistogram => "otel_metrics_exponential_histogram".into(),
        _ => format!("otel_metrics_{kind:?}").to_lowercase(),
    }
}

pub fn table(kind: Otlp) -> SuggestedTable {
    let own: &[Columns] = match kind {
        Otlp::Logs => &[OF_SCOPE, IN_TRACE, LOG],
        Otlp::Traces => &[IN_TRACE, SPAN],
        Otlp::Gauge => &[OF_SCOPE, POINT, VALUE, EXEMPLARS],
        Otlp::Sum => &[OF_SCOPE, POINT, VALUE, TEMPORALITY, &[("IsMonotonic", "Bool")], EXEMPLARS],
        Otlp::Histogram => &[OF_SCOPE, POINT, TOTALS, EXTREMES, BOUNDS, TEMPORALITY, EXEMPLARS],
        Otlp::ExponentialHistogram => {
            &[OF_SCOPE, POINT, TOTALS, EXTREMES, SCALE, TEMPORALITY, EXEMPLARS]
        }
        Otlp::Summary => &[OF_SCOPE, POINT, TOTALS, QUANTILES],
    };
    let (time, order) = match kind {
        Otlp::Logs => ("Timestamp", "(toStartOfFiveMinutes(Timestamp), ServiceName, Timestamp)"),
        Otlp::Traces => ("Timestamp", "(ServiceName, SpanName, toDateTime(Timestamp))"),
        _ => ("TimeUnix", "(ServiceName, MetricName, Attributes, TimeUnix)"),
    };
    let columns = [OF_RESOURCE].iter().chain(own).flat_map(|columns| columns.iter());
    let has_trace_id = matches!(kind, Otlp::Logs | Otlp::Traces);
    SuggestedTable {
        columns: columns.map(|(name, definition)| ((*name).into(), (*definition).into())).collect(),
        index: has_trace_id
            .then_some("INDEX trace_id TraceId TYPE bloom_filter(0.001) GRANULARITY 1"),
        partition_by: Some(format!("toDate({time})")),
        order_by: order.into(),
    }
}
