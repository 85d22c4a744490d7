//! Every type on its way out: as an ArrowStream insert, and as an export that is loaded again.

use super::*;
use crate::values::release_has;

/// A column's type, and its value in each row as JSON. An empty value leaves the field out.
type Case = (&'static str, [&'static str; 3]);

const CARRIED: &[Case] = &[
    ("Int8", ["-128", "127", ""]),
    ("UInt64 DEFAULT 7", ["18446744073709551615", "", "0"]),
    ("Int128", ["-170141183460469231731687303715884105728", "1234567890123456", "0"]),
    ("Nullable(UInt256)", ["1e77", "null", "1"]),
    ("BFloat16", ["1.5", "\"-inf\"", "0.1"]),
    ("Float32", ["0.1", "\"NaN\"", "-0.0"]),
    ("Float64 DEFAULT 2", ["", "5e-324", "1e308"]),
    ("Decimal(9, 9)", ["-0.999999999", "0", "0.5"]),
    ("Decimal(18, 2)", ["-1.5", "9999999999999999.99", "0"]),
    ("Decimal(76, 30)", ["-1e45", "1e-30", "0"]),
    ("Bool DEFAULT true", ["false", "", "true"]),
    ("LowCardinality(String) DEFAULT 'none'", ["\"é\\u0000\"", "\"\"", ""]),
    ("FixedString(3)", ["\"a\"", "\"\"", "\"abc\""]),
    ("Enum16('1' = -300, '' = 1, 'b' = 2) DEFAULT 'b'", ["\"1\"", "\"\"", ""]),
    ("Date", ["\"2149-06-06\"", "\"1970-01-01\"", ""]),
    ("Date32", ["\"1900-01-01\"", "\"2299-12-31\"", ""]),
    ("DateTime('Asia/Tokyo')", ["\"2106-02-07T06:28:15Z\"", "0", ""]),
    ("DateTime64(2)", ["\"1969-12-31T23:59:58.77Z\"", "\"2299-12-31T23:59:59.99Z\"", "0"]),
    (
        "DateTime64(8)",
        ["\"1900-01-01T00:00:00.00000001Z\"", "\"2299-12-31T23:59:59.99999999Z\"", "0"],
    ),
    ("DateTime64(9)", ["\"1969-12-31T23:59:59.999999999Z\"", "0", ""]),
    ("Time", ["\"-999:59:59\"", "\"12:00:00\"", ""]),
    ("Time64(4)", ["\"-00:00:00.0001\"", "\"999:59:59.9999\"", ""]),
    ("IntervalMonth", ["-3", "5", ""]),
    ("Nullable(UUID)", ["\"00112233-4455-6677-8899-aabbccddeeff\"", "null", ""]),
    ("IPv4", ["\"255.2.3.4\"", "\"0.0.0.0\"", ""]),
    ("IPv6 DEFAULT '::2'", ["\"2001:db8::ff00:42\"", "\"1.2.3.4\"", ""]),
    (
        "Array(Array(Nullable(UUID)))",
        ["[[null, \"00112233-4455-6677-8899-aabbccddeeff\"], []]", "[]", ""],
    ),
    ("Map(DateTime, Map(Int128, Bool))", ["{\"2020-01-02 03:04:05\": {\"-1\": true}}", "{}", ""]),
    ("Map(Tuple(UInt8, String), UInt8)", ["[[[1, \"a\"], 2]]", "{}", ""]),
    ("Tuple(UInt8, Nullable(String))", ["[1, null]", "[2, \"b\"]", ""]),
    (
        "Tuple(`a.b` Date, A UInt8, a Array(IPv4))",
        ["{\"a.b\": 3, \"A\": 1, \"a\": [\"1.1.1.1\"]}", "{}", ""],
    ),
    ("Array(Tuple(x UInt8, y String))", ["[{\"x\": 1, \"y\": \"a\"}]", "[]", ""]),
    ("MultiPolygon", ["[[[[1, 2], [3, 4.5]]]]", "[]", ""]),
    ("QBit(Float32, 2)", ["[1, 2.5]", "[0, -1]", ""]),
    ("SimpleAggregateFunction(max, Int32)", ["-1", "2", ""]),
];

/// Cases that go as RowBinary, because ArrowStream would change the value or cannot ask for the
/// DEFAULT.
const BY_ROW: &[Case] = &[
    ("JSON(at DateTime64(3))", [r#"{"at": 1741064767089}"#, "{}", ""]),
    ("Array(JSON)", [r#"[{"a": [true, 2]}, {"b": {"c": "2025-02-30"}}]"#, "[]", ""]),
    ("Nullable(UInt8) DEFAULT 7", ["null", "", "1"]),
    ("Array(UInt8) DEFAULT [7]", ["[]", "", "[1]"]),
    ("Tuple(UInt8, UInt8) DEFAULT (7, 7)", ["[0, 0]", "", "[1, 2]"]),
    ("JSON DEFAULT '{\"a\": 7}'", ["{}", "", "{\"b\": 1}"]),
    (
        "UUID DEFAULT '00000000-0000-0000-0000-000000000007'",
        ["", "\"00112233-4455-6677-8899-aabbccddeeff\"", ""],
    ),
];

const UNIONS: &[Case] = &[
    ("Variant(UUID, String, Array(UInt8))", ["\"a\"", "[1]", "null"]),
    ("Variant(IPv4, Bool) DEFAULT true", ["\"1.2.3.4\"", "null", ""]),
    ("Dynamic", ["1e40", "{\"a\": [1, \"b\", null]}", "170141183460469231731687303715884105727"]),
    ("Array(Dynamic)", ["[\"1\", 1, [1.5], true]", "[null]", ""]),
    ("Geometry", ["[1, 2]", "{\"type\": \"LineString\", \"coordinates\": [[1, 2]]}", ""]),
];

/// A rig whose `t` has a column for each case, and the rows as JSON lines.
fn prepare(cases: &[Case]) -> (Rig, String) {
    let numbered = || cases.iter().filter(|(of, _)| release_has(of)).enumerate();
    let columns: String = numbered().map(|(n, (of, _))| format!(", c{n} {of}")).collect();
    let line = |row: usize| {
        let given = numbered().filter(|(_, (_, values))| !values[row].is_empty());
        let fields: String =
            given.map(|(n, (_, values))| format!(",\"c{n}\":{}", values[row])).collect();
        format!("{{\"id\":{row}{fields}}}\n")
    };
    let rig = rig(&format!("id UInt8{columns}"));
    // Before 26.7, a sparse column stores -0.0 as 0.
    rig.database
        .query("ALTER TABLE t MODIFY SETTING ratio_of_defaults_for_sparse_serialization = 1");
    let lines = (0..3).map(line).collect();
    rig.write("rows.json", &lines);
    (rig, lines)
}

/// Asserts that `insertFormat: ArrowStream` stores what Native does, and returns that insert's
/// statement.
fn assert_inserts_alike(cases: &[Case]) -> String {
    let (rig, _) = prepare(cases);
    send(&rig, "rows.json").exits(0);
    let native = take_exact(&rig);
    assert_eq!(native.len(), 3);
    rig.configure(json!({"clickhouse": {"insertFormat": "ArrowStream"}}));
    send(&rig, "rows.json").exits(0);
    assert_eq!(take_exact(&rig), native);
    rig.proxy.inserts().pop().unwrap().sql
}

#[test]
fn arrow_stream_stores_what_native_does() {
    assert_mentions(&assert_inserts_alike(CARRIED), &["FORMAT ArrowStream"]);
}

#[test]
fn arrow_stream_gives_way_to_rows_where_it_would_store_something_else() {
    for case in BY_ROW.iter().filter(|(of, _)| release_has(of)) {
        assert_inserts_alike(&[*case]);
    }
}

#[test]
fn an_export_of_every_type_is_valid_arrow_and_loads_as_the_same_values() {
    let (rig, lines) = prepare(&[CARRIED, BY_ROW, UNIONS].concat());
    send(&rig, "rows.json").exits(0);
    let direct = take_exact(&rig);
    assert_eq!(direct.len(), 3);
    leave_backlog(&rig, &[lines]);
    let path = rig.run(&format!("spill export {SPILL}")).exits(0).stdout;
    pyarrow(&rig, &format!("pa.ipc.open_stream({:?}).read_all().validate(full=True)", path.trim()));

    // With one row to a batch, each row must keep its own DEFAULTs when it is cut out of the file.
    rig.configure(json!({"batch": {"maxRows": 1}}));
    send(&rig, &path).exits(0);
    assert_eq!(take_exact(&rig), direct);
    rig.configure(json!({"batch": {"maxRows": null}}));
    send(&rig, &path).exits(0);
    assert_eq!(take_exact(&rig), direct);
}

#[test]
fn an_export_keeps_bytes_that_are_not_text_and_more_types_than_a_union_has_members() {
    let rig = rig("s String, d Dynamic");
    pyarrow(
        &rig,
        r#"
with open("a.arrows", "wb") as out:
    for n in range(1, 201):
        d = pa.field("d", pa.string(), metadata={"chsink.type": f"FixedString({n})"})
        schema = pa.schema([("s", pa.binary()), d])
        with pa.ipc.new_stream(out, schema) as writer:
            writer.write(pa.record_batch([[bytes([n, 255])], ["x"]], schema=schema))
"#,
    );
    let server = serve(&rig);
    rig.proxy.down();
    server.accept("t?format=arrow", file(&rig, "a.arrows"));
    drop(server);
    rig.proxy.up();
    send(&rig, &rig.run(&format!("spill export {SPILL}")).exits(0).stdout).exits(0);
    let same = "t WHERE s = char(reinterpretAsUInt8(s), 255) \
                AND dynamicType(d) = concat('FixedString(', toString(reinterpretAsUInt8(s)), ')')";
    assert_eq!(rig.database.count(same), 200);
}
