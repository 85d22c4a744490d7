#!/usr/bin/env python3
"""Insert with clickhouse-connect, knowing nothing of what is at the address.

    connect.py URL DATABASE PASSWORD ACTION...

`columns` prints the definition of table `t` that the other actions fill.
"""

import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from uuid import UUID

import clickhouse_connect  # type: ignore[import-not-found, unused-ignore]
import pyarrow  # type: ignore[import-not-found, import-untyped, unused-ignore]

MOMENT = datetime(2025, 3, 4, 5, 6, 7, 891234, timezone.utc)

# Each column's type, and values that the rows take in turn.
COLUMNS: dict[str, tuple[str, list[Any]]] = {
    "i8": ("Int8", [-128, 127, 0]),
    "u64": ("UInt64", [2**64 - 1, 0]),
    "i128": ("Int128", [-(2**127), 2**127 - 1]),
    "u256": ("UInt256", [2**256 - 1, 1]),
    "f32": ("Float32", [0.1, -0.0, float("inf")]),
    "f64": ("Float64", [1e-300, float("nan"), 0.1]),
    "d9": ("Decimal(9, 2)", [Decimal("-0.05"), Decimal("9999999.99")]),
    "d76": ("Decimal(76, 20)", [Decimal("-123456.00000000000000000001"), Decimal(0)]),
    "flag": ("Bool", [True, False]),
    "s": ("String", ["", "é\t\n\\'\"", "x" * 300]),
    "raw": ("String", [b"\xff\x00\xfe"]),
    "fixed": ("FixedString(3)", [b"abc", b"\x00\xff\x00"]),
    "choice": ("Enum8('' = -1, 'a\\'b' = 5)", ["a'b", ""]),
    "day": ("Date", [date(1970, 1, 1), date(2149, 6, 6)]),
    "day32": ("Date32", [date(1900, 1, 1), date(2299, 12, 31)]),
    "at": ("DateTime('Asia/Tokyo')", [MOMENT, datetime(1970, 1, 1, 0, 0, 5, 0, timezone.utc)]),
    "at64": ("DateTime64(6)", [MOMENT, MOMENT.replace(year=1950)]),
    "clock": ("Time64(3)", [timedelta(hours=-30, milliseconds=5), timedelta(0)]),
    "uuid": ("UUID", [UUID("01234567-89ab-cdef-0011-223344556677")]),
    "ip4": ("IPv4", [IPv4Address("10.1.2.3")]),
    "ip6": ("IPv6", [IPv6Address("2001:db8::1"), IPv6Address("::ffff:1.2.3.4")]),
    "maybe": ("Nullable(Int32)", [None, 0, 7]),
    "low": ("LowCardinality(String)", [f"v{n}" for n in range(300)]),
    "low_maybe": ("LowCardinality(Nullable(String))", [None, "", "a"]),
    "list": ("Array(Array(Nullable(String)))", [[], [[], ["a", None]]]),
    "low_list": ("Array(LowCardinality(String))", [[], ["a", "b", "a"]]),
    "map": ("Map(UInt8, Array(Date))", [{}, {1: [date(2020, 1, 2)], 2: []}]),
    "pair": ("Tuple(UInt8, String)", [(1, "a")]),
    "named": ("Tuple(a UInt8, `b c` Nullable(String))", [(1, None), (2, "x")]),
    "ring": ("Ring", [[(0.5, 1.0), (2.0, 3.0)], []]),
    "either": ("Variant(Int64, String, Array(UInt8))", [1, "1", None, [1]]),
    "any": ("Dynamic", [42, None, "text", "", [1, 2]]),
    "doc": ("JSON", [{"a": {"b": 1}, "c": ["x"]}, {}]),
    "total": ("SimpleAggregateFunction(sum, UInt64)", [5]),
    "vector": ("QBit(Float32, 9)", [[n / 4 - 1 for n in range(9)]]),
}
OTHERS = "id UInt64, given String DEFAULT toString(id), twice UInt64 MATERIALIZED id * 2"


def rows(ids: range) -> list[list[Any]]:
    return [[n, *(values[n % len(values)] for _, values in COLUMNS.values())] for n in ids]


def insert(connect: Callable[..., Any]) -> None:
    for n, compress in enumerate([True, "zstd", "gzip", False]):
        client = connect(compress=compress)
        assert client.ping() and client.command("SELECT 1") == 1
        ids = range(100 * n, 100 * n + 30)
        summary = client.insert("t", rows(ids), column_names=["id", *COLUMNS])
        assert summary.written_rows == len(ids), summary.summary
    every = [[n, "given", *row] for n, *row in rows(range(400, 700))]
    client.insert("t", every, settings={"async_insert": 0, "insert_quorum": 0})


def blocks(connect: Callable[..., Any]) -> None:
    """The client cuts this into several blocks, each compressed by itself."""
    connect().insert("t", [[n, "x" * 100_000] for n in range(1000, 1070)], ["id", "s"])


def arrow(connect: Callable[..., Any]) -> None:
    table = pyarrow.table(
        {
            "id": pyarrow.array([2000, 2001], pyarrow.uint64()),
            "s": ["a", "é"],
            "maybe": pyarrow.array([None, 7], pyarrow.int32()),
            "at64": [MOMENT, MOMENT],
            "day32": [date(1950, 1, 2), date(2020, 1, 2)],
            "d9": pyarrow.array([Decimal("1.25"), Decimal(-3)], pyarrow.decimal128(9, 2)),
            "low_list": [["a"], []],
        }
    )
    connect().insert_arrow("t", table)


def raw(connect: Callable[..., Any]) -> None:
    client = connect()
    client.raw_insert("t", ["id", "s"], '3000,"a,b"\n3001,c\n', fmt="CSV")
    pieces = iter([b'{"id": 3002, ', b'"maybe": 4}'])
    client.raw_insert("t", ["id", "maybe"], pieces, fmt="JSONEachRow")
    client.raw_insert("t", ["i8", "id"], b"\n" + (3003).to_bytes(8, "little"), fmt="RowBinary")
    client.command("INSERT INTO t (id, s) VALUES (3004, %(s)s)", parameters={"s": "it's"})


def about(connect: Callable[..., Any]) -> None:
    client = connect()
    print(client.server_version, client.server_tz, client.protocol_version)
    print(client.server_settings["max_insert_block_size"], len(client.server_settings))


def main() -> None:
    if sys.argv[1:] == ["columns"]:
        print(", ".join([OTHERS, *(f"{name} {of}" for name, (of, _) in COLUMNS.items())]))
        return
    url, database, password, *actions = sys.argv[1:]

    def connect(**options: Any) -> Any:
        return clickhouse_connect.get_client(
            dsn=url, database=database, username="writer", password=password, **options
        )

    known = {action.__name__: action for action in (insert, blocks, arrow, raw, about)}
    for action in actions:
        known[action](connect)


if __name__ == "__main__":
    main()
