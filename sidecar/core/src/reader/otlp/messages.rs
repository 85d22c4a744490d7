//! OTLP's messages, with those of their fields that chsink reads.

use chsink_crds::spec::Otlp;

use super::wire::{DELIMITED, FIXED32, FIXED64, VARINT};

/// What one request holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Logs,
    Traces,
    Metrics,
}

impl Signal {
    pub fn of(kind: Otlp) -> Self {
        match kind {
            Otlp::Logs => Self::Logs,
            Otlp::Traces => Self::Traces,
            _ => Self::Metrics,
        }
    }

    pub(super) fn request(self) -> &'static Message {
        match self {
            Self::Logs => &LOGS_REQUEST,
            Self::Traces => &TRACES_REQUEST,
            Self::Metrics => &METRICS_REQUEST,
        }
    }
}

/// The number of a Metric's field that holds each kind of points.
pub const METRIC_KINDS: [(u32, Otlp); 5] = [
    (5, Otlp::Gauge),
    (7, Otlp::Sum),
    (9, Otlp::Histogram),
    (10, Otlp::ExponentialHistogram),
    (11, Otlp::Summary),
];

/// Each field's number, its name in JSON, and its type. Whether it repeats shows in the input.
pub struct Message(pub &'static [(u32, &'static str, FieldType)]);

#[derive(Clone, Copy)]
pub enum FieldType {
    Text,
    /// Base64 in JSON.
    Bytes,
    /// Hexadecimal in JSON.
    Id,
    Bool,
    Int,
    /// In zigzag form.
    SignedInt,
    /// With the last part of each value's name, from 0.
    Enum(&'static [&'static str]),
    Fixed32,
    Fixed64,
    Double,
    /// A list of numbers, which may come packed in one field.
    Packed(&'static FieldType),
    Of(&'static Message),
}

impl FieldType {
    #[inline(always)]
    pub fn wire_type(self) -> u8 {
        match self {
            Text | Bytes | Id | Of(_) => DELIMITED,
            Bool | Int | SignedInt | Enum(_) => VARINT,
            Fixed32 => FIXED32,
            Fixed64 | Double | Packed(Fixed64 | Double) => FIXED64,
            Packed(_) => VARINT,
        }
    }
}

use FieldType::*;

pub const SPAN_KINDS: &[&str] =
    &["Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"];
pub const STATUS_CODES: &[&str] = &["Unset", "Ok", "Error"];
const TEMPORALITY: FieldType = Enum(&["Unspecified", "Delta", "Cumulative"]);
#[rustfmt::skip]
const SEVERITY: FieldType = Enum(&[
    "Unspecified",
    "Trace", "Trace2", "Trace3", "Trace4", "Debug", "Debug2", "Debug3", "Debug4",
    "Info", "Info2", "Info3", "Info4", "Warn", "Warn2", "Warn3", "Warn4",
    "Error", "Error2", "Error3", "Error4", "Fatal", "Fatal2", "Fatal3", "Fatal4",
]);

macro_rules! messages {
    ($($message:ident { $($number:literal $name:ident: $field_type:expr),* $(,)? })*) => {
        $(pub(super) static $message: Message = Message(&[$(($number, stringify!($name), $field_type)),*]);)*
    };
}

messages! {
    KEY_VALUE { 1 key: Text, 2 value: Of(&ANY_VALUE) }
    ANY_VALUE {
        1 stringValue: Text, 2 boolValue: Bool, 3 intValue: Int, 4 doubleValue: Double,
        5 arrayValue: Of(&ARRAY), 6 kvlistValue: Of(&KEY_VALUES), 7 bytesValue: Bytes,
    }
    ARRAY { 1 values: Of(&ANY_VALUE) }
    KEY_VALUES { 1 values: Of(&KEY_VALUE) }
    RESOURCE { 1 attributes: Of(&KEY_VALUE) }
    SCOPE { 1 name: Text, 2 version: Text, 3 attributes: Of(&KEY_VALUE), 4 droppedAttributesCount: Int }

    LOGS_REQUEST { 1 resourceLogs: Of(&RESOURCE_LOGS) }
    RESOURCE_LOGS { 1 resource: Of(&RESOURCE), 2 scopeLogs: Of(&SCOPE_LOGS), 3 schemaUrl: Text }
    SCOPE_LOGS { 1 scope: Of(&SCOPE), 2 logRecords: Of(&LOG_RECORD), 3 schemaUrl: Text }
    LOG_RECORD {
        6 attributes: Of(&KEY_VALUE), 1 timeUnixNano: Fixed64, 2 severityNumber: SEVERITY,
        3 severityText: Text, 5 body: Of(&ANY_VALUE), 8 flags: Fixed32, 9 traceId: Id, 10 spanId: Id,
        11 observedTimeUnixNano: Fixed64, 12 eventName: Text,
    }

    TRACES_REQUEST { 1 resourceSpans: Of(&RESOURCE_SPANS) }
    RESOURCE_SPANS { 1 resource: Of(&RESOURCE), 2 scopeSpans: Of(&SCOPE_SPANS), 3 schemaUrl: Text }
    SCOPE_SPANS { 1 scope: Of(&SCOPE), 2 spans: Of(&SPAN), 3 schemaUrl: Text }
    SPAN {
        9 attributes: Of(&KEY_VALUE), 1 traceId: Id, 2 spanId: Id, 3 traceState: Text, 4 parentSpanId: Id,
        5 name: Text, 6 kind: Enum(SPAN_KINDS), 7 startTimeUnixNano: Fixed64, 8 endTimeUnixNano: Fixed64,
        11 events: Of(&EVENT), 13 links: Of(&LINK), 15 status: Of(&STATUS),
    }
    EVENT { 1 timeUnixNano: Fixed64, 2 name: Text, 3 attributes: Of(&KEY_VALUE) }
    LINK { 1 traceId: Id, 2 spanId: Id, 3 traceState: Text, 4 attributes: Of(&KEY_VALUE) }
    STATUS { 2 message: Text, 3 code: Enum(STATUS_CODES) }

    METRICS_REQUEST { 1 resourceMetrics: Of(&RESOURCE_METRICS) }
    RESOURCE_METRICS { 1 resource: Of(&RESOURCE), 2 scopeMetrics: Of(&SCOPE_METRICS), 3 schemaUrl: Text }
    SCOPE_METRICS { 1 scope: Of(&SCOPE), 2 metrics: Of(&METRIC), 3 schemaUrl: Text }
    METRIC {
        1 name: Text, 2 description: Text, 3 unit: Text, 5 gauge: Of(&GAUGE), 7 sum: Of(&SUM),
        9 histogram: Of(&HISTOGRAM), 10 exponentialHistogram: Of(&EXPONENTIAL), 11 summary: Of(&SUMMARY),
    }
    GAUGE { 1 dataPoints: Of(&NUMBER_POINT) }
    SUM { 1 dataPoints: Of(&NUMBER_POINT), 2 aggregationTemporality: TEMPORALITY, 3 isMonotonic: Bool }
    HISTOGRAM { 1 dataPoints: Of(&HISTOGRAM_POINT), 2 aggregationTemporality: TEMPORALITY }
    EXPONENTIAL { 1 dataPoints: Of(&EXPONENTIAL_POINT), 2 aggregationTemporality: TEMPORALITY }
    SUMMARY { 1 dataPoints: Of(&SUMMARY_POINT) }
    NUMBER_POINT {
        7 attributes: Of(&KEY_VALUE), 2 startTimeUnixNano: Fixed64, 3 timeUnixNano: Fixed64,
        4 asDouble: Double, 6 asInt: Fixed64, 5 exemplars: Of(&EXEMPLAR), 8 flags: Int,
    }
    HISTOGRAM_POINT {
        9 attributes: Of(&KEY_VALUE), 2 startTimeUnixNano: Fixed64, 3 timeUnixNano: Fixed64,
        4 count: Fixed64, 5 sum: Double, 6 bucketCounts: Packed(&Fixed64), 7 explicitBounds: Packed(&Double),
        8 exemplars: Of(&EXEMPLAR), 10 flags: Int, 11 min: Double, 12 max: Double,
    }
    EXPONENTIAL_POINT {
        1 attributes: Of(&KEY_VALUE), 2 startTimeUnixNano: Fixed64, 3 timeUnixNano: Fixed64,
        4 count: Fixed64, 5 sum: Double, 6 scale: SignedInt, 7 zeroCount: Fixed64, 8 positive: Of(&BUCKETS),
        9 negative: Of(&BUCKETS), 10 flags: Int, 11 exemplars: Of(&EXEMPLAR), 12 min: Double, 13 max: Double,
    }
    BUCKETS { 1 offset: SignedInt, 2 bucketCounts: Packed(&Int) }
    SUMMARY_POINT {
        7 attributes: Of(&KEY_VALUE), 2 startTimeUnixNano: Fixed64, 3 timeUnixNano: Fixed64,
        4 count: Fixed64, 5 sum: Double, 6 quantileValues: Of(&QUANTILE), 8 flags: Int,
    }
    QUANTILE { 1 quantile: Double, 2 value: Double }
    EXEMPLAR {
        7 filteredAttributes: Of(&KEY_VALUE), 2 timeUnixNano: Fixed64, 3 asDouble: Double,
        6 asInt: Fixed64, 4 spanId: Id, 5 traceId: Id,
    }
}
