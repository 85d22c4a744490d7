#!/usr/bin/env python3
"""Write the inputs that the fuzzer starts from, into a folder for each target.

    tools/with-clickhouse tools/fuzz-seeds.py DIR

The server writes the seeds of its own formats.
"""

import json
import os
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent

# The name and type of each column of the table that the targets fill.
COLUMNS = [
    line.split(" ", 1) for line in (REPOSITORY / "sidecar/src/fuzz/columns.txt").read_text().splitlines()
]

# A value for each of those columns.
ROW = (
    '{"i":-1,"u":7,"w":"-12345678901234567890123456789012345678901","f":1.5e3,"h":0.5,"d":"12.34","e":-1e20,'
    '"b":true,"s":"a,é b","l":"x","x":"ab","n":"b","day":"1960-02-03","at":"2025-03-30T01:30:00+01:00",'
    '"ts":"2025-03-04 05:06:07.089","c":"-10:20:30.5","id":"01234567-89ab-cdef-0123-456789abcdef","ip":"::1",'
    '"a":[[1,null],[]],"m":{"1":["x"]},"t":{"p":1,"q":["2020-01-02","1.2.3.4"]},"g":[[1,2]],'
    '"j":{"k":1,"z":{"y":[1,"x"]}},"v":["x"],"y":[1,2],"o.k":["x"],"o.v":[1],'
    '"ip4":"10.0.200.3","words":["a",""],"scores":{"a":0.5,"b":-2}}'
)

TYPES_WITHOUT_ARROW = ("JSON", "Dynamic", "Variant", "BFloat16", "Time64")

Seeds = Iterator[str | bytes]


def query(sql: str, settings: str = "") -> bytes:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{os.environ['CHSINK_TEST_CLICKHOUSE']}/?{settings}", sql.encode()) as reply:
        return bytes(reply.read())


def select(columns: str, output_format: str, settings: str = "") -> bytes:
    """Return these columns of ROW and of an empty row, as the server writes them."""
    structure = ",".join(f'"{name}" {type_name}' for name, type_name in COLUMNS)
    rows = f"format(JSONEachRow, $${structure}$$, $${ROW} {{}}$$)"
    return query(f"SELECT {columns} FROM {rows} FORMAT {output_format}", settings)


def json_seeds() -> Seeds:
    yield f"{ROW}\n[{ROW}, {{}}]\n"
    yield f"{ROW}\n" * 3


def csv_seeds() -> Seeds:
    yield select("* EXCEPT (t)", "CSVWithNames")
    yield select("*", "TSVWithNames")
    yield 'Title\r\n\r\ni;f;s\r\n1.000.000;1.234,5;"a\n""b"\r\n'


def yson_seeds() -> Seeds:
    yield (
        r'<table_index=1>#;{i=1;u=2u;f=1.5;s="a\x00";b=%true;a=[[1;#]];m=[[1;[x]]];j={k=1}};'
        "<key_switch=%true>#;{s=b}"
    )
    yield (
        b"<\1\22row_index=\2\4;>#;{\1\2i=\2\1;\1\2u=\6\1;\1\2d=\1\20\200\0\0\0\0\0\0\1;"
        b"\1\2f=\3\0\0\0\0\0\0\360?;\1\2b=\5;};"
    )


def arrow_seeds() -> Seeds:
    for name, type_name in COLUMNS:
        if not type_name.startswith(TYPES_WITHOUT_ARROW):
            yield select(f'"{name}"', "ArrowStream", "output_format_arrow_low_cardinality_as_dictionary=1")
    for method in ["none", "zstd"]:
        yield select("i, s, a, m, t", "Arrow", f"output_format_arrow_compression_method={method}")


def binary_seeds() -> Seeds:
    for name, _ in COLUMNS:
        yield select(f'"{name}"', "Native")
        yield select(f'"{name}"', "RowBinaryWithNamesAndTypes")


def values_seeds() -> Seeds:
    yield select("*", "Values")
    yield select("*", "JSONCompactEachRowWithNames")
    yield "(toDateTime64('1741089600123', 3, 'UTC'), map(1, unhex('6869')), toDateTime('2025-03-04 12:00:00'))"
    yield "({p:Map(String, Array(Nullable(DateTime)))}, {p:String})\n{'k': ['2025-03-04 12:00:00', NULL]}"


def changelog_seeds() -> Seeds:
    yield (
        '{"operation":"update_before","weight":-2,"emit_timestamp":1741064767089,"event":{"i":1}} '
        '{"i":2,"__weight":1}\n'
    )
    update = {
        "before": {"i": 1, "s": "x"},
        "after": {"i": 2, "s": "__debezium_unavailable_value", "d": {"scale": 2, "value": "+y4="}},
        "op": "u",
        "ts_ms": 1,
        "source": {"table": "t", "lsn": 5},
    }
    yield json.dumps([None, update])

    decimal = "org.apache.kafka.connect.data.Decimal"
    fields = [
        {"field": "d", "type": "bytes", "name": decimal, "parameters": {"scale": "2"}},
        {"field": "ts", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "s", "type": "bytes"},
    ]
    insert = {
        "op": "c",
        "after": {"i": 1, "d": "+y4=", "ts": 1, "s": "AA=="},
        "source": {"table": "t", "file": "b.000003", "pos": 4, "row": 0},
    }
    schema = {"fields": [{"field": "after", "type": "struct", "fields": fields}]}
    yield json.dumps({"schema": schema, "payload": insert})

    line = "AQIAAAABAAAAAAAAAAAA8D8AAAAAAAAAQA=="
    yield json.dumps(insert | {"after": {"i": 1, "words": "a,c", "g": {"wkb": line, "srid": None}}})
    document = {
        "i": {"$numberLong": "1"},
        "ts": {"$date": 1},
        "id": {"$binary": "AAECAwQFBgcICQoLDA0ODw==", "$type": "04"},
    }
    yield json.dumps({"op": "c", "after": json.dumps(document), "source": {"collection": "t"}})


def otlp_seeds() -> Seeds:
    encoder = [os.environ["CHSINK_TEST_PYTHON"], str(REPOSITORY / "tests/integration/clients/otel_wire.py")]
    for file in sorted(REPOSITORY.glob("tests/cases/otlp/*.json")):
        yield file.read_bytes()
        yield subprocess.check_output([*encoder, "encode", file.stem, file])


def statement_seeds() -> Seeds:
    yield "INSERT INTO {p:Identifier}.`t` (a, \"b\") SETTINGS x = 'y' /* z */ FORMAT CSV\n"
    yield "SELECT name, value AS v, version() FROM system.settings WHERE name = 'x' LIMIT 1 FORMAT Native\n"
    yield "INSERT INTO t (* EXCEPT (a, b)) FORMAT JSONCompactEachRow\n"
    yield "SELECT 'x' y, toInt8(ifnull((select value from system.settings where name = 'a'), '1')) b"
    yield "SELECT * FROM t WHERE 1=0 AND a IN ('', {p:String})"
    yield query("SELECT 1", "compress=1")


def types_seeds() -> Seeds:
    for _, type_name in COLUMNS:
        yield type_name
    yield "ReplicatedReplacingMergeTree('/t', '{r}', `a b`, (c.d, e)) ORDER BY f(x)\n"


def spill_seeds() -> Seeds:
    for file in sorted(REPOSITORY.glob("sidecar/fixtures/spill-*/*")):
        yield file.read_bytes()


TARGETS = {
    "json": json_seeds,
    "csv": csv_seeds,
    "yson": yson_seeds,
    "arrow": arrow_seeds,
    "binary": binary_seeds,
    "values": values_seeds,
    "changelog": changelog_seeds,
    "otlp": otlp_seeds,
    "statement": statement_seeds,
    "types": types_seeds,
    "spill": spill_seeds,
}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for target, seeds in TARGETS.items():
        folder = Path(sys.argv[1], target)
        for number, seed in enumerate(seeds()):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main()
