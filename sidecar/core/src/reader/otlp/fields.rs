//! The fields of each kind's rows, under the names of the exporter's columns.
//!
//! Those that many tables lack come last, since the fast path ends at the first field without a column.

use chsink_crds::spec::Otlp;

use super::messages::{SPAN_KINDS, STATUS_CODES};
use super::records::Part::{self, *};
use crate::reader::json::QuotedKey;
use Form::*;

pub struct RowField {
    pub name: &'static str,
    pub spelling: [u128; 2],
    pub part: Part,
    /// The number of the field in its part.
    pub number: u32,
    pub form: Form,
}

/// How a field's value is made from what the message has.
#[derive(Clone, Copy)]
pub enum Form {
    Text,
    /// An id of this many bytes, in hexadecimal. One that is absent or all zeros is empty.
    Id(usize),
    /// The same, but one that is absent is all zeros.
    PaddedId(usize),
    Bool,
    Int32,
    ZigZag,
    UInt32,
    UInt64,
    LowByte,
    Double,
    /// Whichever came last of this double, and the integer that has the other number.
    DoubleOrInt(u32),
    Name(&'static [&'static str]),
    Time,
    /// This time, or if it is zero the one that has the other number.
    TimeOr(u32),
    /// This time less the one that has the other number.
    Since(u32),
    Any,
    Attributes,
    /// The dotted paths of the attributes' leaves.
    AttributePaths,
    ServiceName,
    Numbers(NumberType),
    Objects(&'static [RowField]),
    /// A field of this message, by its number and form.
    Within(u32, &'static Form),
}

#[derive(Clone, Copy)]
pub enum NumberType {
    Varint,
    Fixed64,
    Double,
}

macro_rules! fields {
    ($($list:ident { $($name:ident: $part:ident $number:literal $form:expr),* $(,)? })*) => {
        $(const $list: &[RowField] =
            &[$(RowField {
                name: stringify!($name),
                spelling: QuotedKey::spelling_of(stringify!($name)),
                part: $part,
                number: $number,
                form: $form,
            }),*];)*
    };
}

/// Every kind of metric starts with the same fields. They differ in the numbers of two.
macro_rules! metric_fields {
    ($($list:ident($attributes:literal, $flags:literal) { $($own:tt)* })*) => {
        fields! { $($list {
            ResourceAttributes: Resource 1 Attributes, ResourceSchemaUrl: ResourceGroup 3 Text,
            ScopeName: Scope 1 Text, ScopeVersion: Scope 2 Text, ScopeAttributes: Scope 3 Attributes,
            ScopeDroppedAttrCount: Scope 4 UInt32, ScopeSchemaUrl: ScopeGroup 3 Text,
            ServiceName: Resource 1 ServiceName,
            MetricName: Metric 1 Text, MetricDescription: Metric 2 Text, MetricUnit: Metric 3 Text,
            Attributes: Record $attributes Attributes, StartTimeUnix: Record 2 Time,
            TimeUnix: Record 3 Time, Flags: Record $flags UInt32,
            $($own)*
        })* }
    };
}

fields! {
    LOGS {
        Timestamp: Record 1 TimeOr(11), TraceId: Record 9 Id(16), SpanId: Record 10 Id(8),
        TraceFlags: Record 8 LowByte, SeverityText: Record 3 Text, SeverityNumber: Record 2 Int32,
        ServiceName: Resource 1 ServiceName, Body: Record 5 Any,
        ResourceAttributes: Resource 1 Attributes, LogAttributes: Record 6 Attributes,
        ResourceSchemaUrl: ResourceGroup 3 Text, ScopeSchemaUrl: ScopeGroup 3 Text,
        ScopeName: Scope 1 Text, ScopeVersion: Scope 2 Text, ScopeAttributes: Scope 3 Attributes,
        EventName: Record 12 Text, ResourceAttributesKeys: Resource 1 AttributePaths,
        ScopeAttributesKeys: Scope 3 AttributePaths, LogAttributesKeys: Record 6 AttributePaths,
    }
    TRACES {
        Timestamp: Record 7 Time, TraceId: Record 1 Id(16), SpanId: Record 2 Id(8),
        ParentSpanId: Record 4 Id(8), TraceState: Record 3 Text, SpanName: Record 5 Text,
        SpanKind: Record 6 Name(SPAN_KINDS), ServiceName: Resource 1 ServiceName,
        ResourceAttributes: Resource 1 Attributes, SpanAttributes: Record 9 Attributes,
        Duration: Record 8 Since(7), StatusCode: Record 15 Within(3, &Name(STATUS_CODES)),
        StatusMessage: Record 15 Within(2, &Text), ScopeName: Scope 1 Text, ScopeVersion: Scope 2 Text,
        Events: Record 11 Objects(EVENT), Links: Record 13 Objects(LINK),
        ResourceAttributesKeys: Resource 1 AttributePaths, SpanAttributesKeys: Record 9 AttributePaths,
    }
    EVENT { Timestamp: Record 1 Time, Name: Record 2 Text, Attributes: Record 3 Attributes }
    LINK {
        TraceId: Record 1 Id(16), SpanId: Record 2 Id(8), TraceState: Record 3 Text,
        Attributes: Record 4 Attributes,
    }
    EXEMPLAR {
        FilteredAttributes: Record 7 Attributes, TimeUnix: Record 2 Time, Value: Record 3 DoubleOrInt(6),
        SpanId: Record 4 PaddedId(8), TraceId: Record 5 PaddedId(16),
    }
    QUANTILE { Quantile: Record 1 Double, Value: Record 2 Double }
}

metric_fields! {
    GAUGE(7, 8) { Value: Record 4 DoubleOrInt(6), Exemplars: Record 5 Objects(EXEMPLAR) }
    SUM(7, 8) {
        Value: Record 4 DoubleOrInt(6), AggregationTemporality: Data 2 Int32, IsMonotonic: Data 3 Bool,
        Exemplars: Record 5 Objects(EXEMPLAR),
    }
    HISTOGRAM(9, 10) {
        Count: Record 4 UInt64, Sum: Record 5 Double, Min: Record 11 Double, Max: Record 12 Double,
        BucketCounts: Record 6 Numbers(NumberType::Fixed64),
        ExplicitBounds: Record 7 Numbers(NumberType::Double),
        AggregationTemporality: Data 2 Int32, Exemplars: Record 8 Objects(EXEMPLAR),
    }
    EXPONENTIAL_HISTOGRAM(1, 10) {
        Count: Record 4 UInt64, Sum: Record 5 Double, Min: Record 12 Double, Max: Record 13 Double,
        Scale: Record 6 ZigZag, ZeroCount: Record 7 UInt64,
        PositiveOffset: Record 8 Within(1, &ZigZag),
        PositiveBucketCounts: Record 8 Within(2, &Numbers(NumberType::Varint)),
        NegativeOffset: Record 9 Within(1, &ZigZag),
        NegativeBucketCounts: Record 9 Within(2, &Numbers(NumberType::Varint)),
        AggregationTemporality: Data 2 Int32, Exemplars: Record 11 Objects(EXEMPLAR),
    }
    SUMMARY(7, 8) {
        Count: Record 4 UInt64, Sum: Record 5 Double, ValueAtQuantiles: Record 6 Objects(QUANTILE),
    }
}

pub fn fields_of(kind: Otlp) -> &'static [RowField] {
    match kind {
        Otlp::Logs => LOGS,
        Otlp::Traces => TRACES,
        Otlp::Gauge => GAUGE,
        Otlp::Sum => SUM,
        Otlp::Histogram => HISTOGRAM,
        Otlp::ExponentialHistogram => EXPONENTIAL_HISTOGRAM,
        Otlp::Summary => SUMMARY,
    }
}

pub fn field_names(kind: Otlp) -> impl Iterator<Item = &'static str> {
    fields_of(kind).iter().map(|field| field.name)
}
