#!/usr/bin/env python3
"""Speak OTLP with its own protobuf messages, and gRPC's own client.

    otel_wire.py encode SIGNAL FILE        print a request of JSON as protobuf
    otel_wire.py call SIGNAL FILE ADDRESS  send a file's bytes as a call's message, and print the reply

SIGNAL is logs, traces or metrics.
"""

import base64
import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

action, signal, path = sys.argv[1:4]
name = signal.replace("traces", "trace")
messages = import_module(f"opentelemetry.proto.collector.{name}.v1.{name}_service_pb2")
json_format = import_module("google.protobuf.json_format")


def with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hexadecimal, where protobuf's JSON has Base64."""
    ids = {key: value for key, value in fields.items() if key.endswith("Id")}
    return fields | {key: base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()}


if action == "encode":
    request = getattr(messages, f"Export{name.title()}ServiceRequest")()
    json_format.ParseDict(json.loads(Path(path).read_bytes(), object_hook=with_base64_ids), request)
    sys.stdout.buffer.write(request.SerializeToString())
else:
    grpc = import_module("grpc")
    method = f"/opentelemetry.proto.collector.{name}.v1.{name.title()}Service/Export"
    try:
        reply = grpc.insecure_channel(sys.argv[4]).unary_unary(method)(Path(path).read_bytes())
        response = getattr(messages, f"Export{name.title()}ServiceResponse").FromString(reply)
        print(json.dumps(json_format.MessageToDict(response)))
    except grpc.RpcError as error:
        print(error.code().name, error.details())
