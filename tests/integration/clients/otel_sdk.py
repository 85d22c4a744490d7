#!/usr/bin/env python3
"""Emit two spans, a log record and four metrics with OpenTelemetry's SDK.

    otel_sdk.py http|grpc

The SDK's own variables say where they go.
"""

import sys
from importlib import import_module
from typing import Any


def sdk(module: str) -> Any:
    return import_module(f"opentelemetry.{module}")


def exporter(module: str, name: str) -> Any:
    return getattr(sdk(f"exporter.otlp.proto.{sys.argv[1]}.{module}"), name)()


resource = sdk("sdk.resources").Resource.create({"service.name": "shop"})

traces = sdk("sdk.trace").TracerProvider(resource=resource)
spans = exporter("trace_exporter", "OTLPSpanExporter")
traces.add_span_processor(sdk("sdk.trace.export").BatchSpanProcessor(spans))

logs = sdk("sdk._logs").LoggerProvider(resource=resource)
records = exporter("_log_exporter", "OTLPLogExporter")
logs.add_log_record_processor(sdk("sdk._logs.export").BatchLogRecordProcessor(records))

points = exporter("metric_exporter", "OTLPMetricExporter")
views = sdk("sdk.metrics.view")
metrics = sdk("sdk.metrics").MeterProvider(
    resource=resource,
    metric_readers=[sdk("sdk.metrics.export").PeriodicExportingMetricReader(points)],
    views=[views.View(instrument_name="size", aggregation=views.ExponentialBucketHistogramAggregation())],
)

tracer = traces.get_tracer("checkout")
meter = metrics.get_meter("checkout")
with tracer.start_as_current_span("order", kind=sdk("trace").SpanKind.SERVER):
    with tracer.start_as_current_span("pay", attributes={"total": 2.0, "items": ["a", "b"]}) as span:
        span.add_event("charged")
        logs.get_logger("checkout").emit(body="paid", severity_text="WARN", attributes={"order": 7})
        meter.create_counter("orders").add(3)
        meter.create_gauge("stock").set(41)
        meter.create_histogram("latency").record(12)
        meter.create_histogram("size").record(8)

for provider in (traces, logs, metrics):
    provider.shutdown()
