//! Each format, and what a statement's columns and settings do to it.

use super::*;

const ROWS: u64 = 40;
/// Types that every format carries.
const COMMON: &str = "id UInt64, i8 Int8, u32 UInt32, i64 Int64, f32 Float32, f64 Float64, \
    d18 Decimal(18, 4), flag Bool, s String, day Date, at64 DateTime64(3, 'UTC'), maybe Nullable(Int16), \
    low LowCardinality(Nullable(String)), list Array(Array(Nullable(String))), \
    map Map(String, Array(UInt8)), `n.a` Array(UInt8)";
/// Types that every format but Arrow carries.
const TEXTUAL: &str = "i256 Int256, u128 UInt128, d76 Decimal(76, 9), uuid UUID, ip4 IPv4, \
    ip6 IPv6, choice Enum16('a' = -300, 'b\\'' = 2), day32 Date32, at DateTime('UTC'), \
    keyed Map(Int32, Date), pairs Array(Tuple(UInt8, String))";
/// Types that only the binary formats keep exactly, each with an expression for its values.
const BINARY: &[(&str, &str)] = &[
    ("FixedString(16)", "MD5(toString(id))"),
    ("BFloat16", "id / 8"),
    ("Time", "id * 1000 - 9000"),
    ("Time64(6)", "toDecimal64(id, 6) / 7"),
    (
        "Tuple(a LowCardinality(String), b Tuple(c Nullable(UInt8)))",
        "(toString(id), tuple(nullIf(id, 3)))",
    ),
    (
        "Array(LowCardinality(Nullable(String)))",
        "arrayMap(n -> nullIf(toString(n), '1'), range(id % 4))",
    ),
    ("Map(LowCardinality(String), Nullable(UInt8))", "map('k', 1, 'k', NULL)"),
    ("MultiPolygon", "[[[(id, 0.5)], []]]"),
    ("QBit(Float64, 11)", "arrayMap(n -> n * id / 3 - 1, range(11))"),
    (
        "Array(Variant(UInt64, String, Array(Date)))",
        "[id::Variant(UInt64, String, Array(Date)), NULL, [today()]]",
    ),
    (
        "Dynamic(max_types = 2)",
        "[id::Dynamic, toString(id)::Dynamic, NULL, [toDate(id)]::Dynamic, toDecimal32(id, 2)::Dynamic, \
         (id, 'a')::Tuple(x UInt8, y String)::Dynamic, map(id, 1.5)::Dynamic][1 + id % 7]",
    ),
    (
        "JSON(max_dynamic_paths = 2, t UInt8)",
        "concat('{\"t\": 1, \"k', toString(id % 5), '\": {\"x\": [1, 2]}, \"s\": \"a\", \"o\": [{\"p\": 1}]}')",
    ),
];

/// Copies the table `source` through a format into both twins.
#[track_caller]
fn copy(twins: &Twins, format: &str, more: &str) {
    let select = format!("SELECT * FROM source SETTINGS max_block_size = 15 FORMAT {format}");
    let data = Address::of_clickhouse(&twins.direct).bytes(&select);
    for address in twins.addresses() {
        let reply = address.insert(&format!("INSERT INTO t FORMAT {format}"), &data);
        assert_eq!(reply.status, 200, "{format}: {}", reply.body);
    }
    twins.assert_same(format, ROWS, more);
}

fn random_twins(columns: &str) -> Twins {
    let twins = Twins::new(columns);
    twins
        .direct
        .query(&format!("CREATE TABLE random ({columns}) ENGINE = GenerateRandom(7, 9, 3)"));
    twins.direct.query(&format!("CREATE TABLE source ({columns}) ENGINE = Log"));
    twins.direct.query(&format!("INSERT INTO source SELECT * FROM random LIMIT {ROWS}"));
    twins
}

#[test]
fn every_format_stores_what_clickhouse_stores() {
    let twins = random_twins(&format!("{COMMON}, {TEXTUAL}"));
    for family in ["CSV", "TabSeparated", "RowBinary"] {
        for header in ["", "WithNames", "WithNamesAndTypes"] {
            copy(&twins, &format!("{family}{header}"), "");
        }
    }
    for format in ["JSONEachRow", "Values", "Native"] {
        copy(&twins, format, "");
    }
    copy(&random_twins(COMMON), "ArrowStream", "");
}

#[test]
fn the_binary_formats_keep_variants_dynamics_and_json() {
    let columns = BINARY.iter().enumerate().map(|(n, (of, _))| format!(", c{n} {of}"));
    let columns = format!("id UInt64{}", columns.collect::<String>());
    let twins = Twins::new(&columns);
    let values: String = BINARY.iter().map(|(_, value)| format!(", {value}")).collect();
    twins.direct.query(&format!("CREATE TABLE source ({columns}) ENGINE = Memory"));
    twins
        .direct
        .query(&format!("INSERT INTO source SELECT number AS id{values} FROM numbers({ROWS})"));
    for format in ["Native", "RowBinary", "RowBinaryWithNamesAndTypes"] {
        copy(
            &twins,
            format,
            ", arrayMap(variantType, c9), dynamicType(c10), JSONAllPathsWithTypes(c11)",
        );
    }
}

#[test]
fn tuples_come_in_every_format_but_csv_that_spreads_them() {
    let twins = random_twins(
        "id UInt64, point Point, tree Tuple(a Nullable(UInt8), b Tuple(String, Array(UInt8)))",
    );
    for format in ["TSV", "Values", "JSONEachRow", "ArrowStream"] {
        copy(&twins, format, "");
    }
    let addresses = twins.addresses();
    let spread = addresses[1].run("INSERT INTO t (id, point) FORMAT CSV\n1,2,3");
    assert_exception(spread, 400, 48, &["point", "TabSeparated"]);
    for address in addresses {
        let settings = "input_format_csv_deserialize_separate_columns_into_tuple = 0";
        address
            .run(&format!("INSERT INTO t (id, point) SETTINGS {settings} FORMAT CSV\n1,\"(2,3)\""))
            .is(200);
    }
    twins.assert_same("CSV", 1, "");
}

const DEFAULTED: &str = "id UInt64, a String DEFAULT 'a', b Nullable(UInt8) DEFAULT 9, \
    e UInt8 EPHEMERAL, m UInt8 MATERIALIZED e + 1";

#[test]
fn a_list_of_columns_is_honoured_in_every_format() {
    let twins = Twins::new(DEFAULTED);
    let source = Address::of_clickhouse(&twins.direct);
    let positional = ["CSV", "TSV", "Values", "RowBinary"].map(|format| (format, ""));
    let named =
        ["JSONEachRow", "CSVWithNames", "Native", "RowBinaryWithNamesAndTypes", "ArrowStream"];
    let named = named.map(|format| (format, ", 'unlisted' AS a"));
    for (id, (format, more)) in positional.into_iter().chain(named).enumerate() {
        let data =
            source.bytes(&format!("SELECT 5 AS e, toUInt64({id}) AS id{more} FORMAT {format}"));
        for address in twins.addresses() {
            address.insert(&format!("INSERT INTO t (e, id) FORMAT {format}"), &data).is(200);
        }
    }
    twins.assert_same("lists", 9, ", m");
}

#[test]
fn a_row_may_ask_for_defaults() {
    let twins = Twins::new(DEFAULTED);
    let row = |id: u64, rest: &[u8]| [&[0][..], &id.to_le_bytes(), rest].concat();
    for address in twins.addresses() {
        let rows = [row(1, b"\x01\x00\x01"), row(2, b"\x00\x01x\x01")].concat();
        address.insert("INSERT INTO t FORMAT RowBinaryWithDefaults", rows).is(200);
        address.run("insert into t values (3, default, NULL) (4, NULL, DEFAULT),").is(200);
        address.run("INSERT INTO t FORMAT CSV\nid,a,b\n5,,\\N\n").is(200);
        address
            .run("INSERT INTO t SETTINGS format_csv_delimiter = ';' FORMAT CSV \u{feff}6;x,y;1")
            .is(200);
        address.run("INSERT INTO t FORMAT JSONEachRow {\"id\": 7}, {\"id\": 8}").is(200);
        for format in ["Native", "RowBinary", "JSONEachRow", "Values"] {
            address.insert(&format!("INSERT INTO t FORMAT {format}"), "").is(200);
        }
    }
    twins.assert_same("defaults", 8, ", m");
}

#[test]
fn a_column_that_the_client_names_takes_its_value_whatever_the_spec_maps() {
    let rig = rig("id UInt64, at DateTime('UTC'), day Date, seen DateTime");
    let columns = json!([
        {"name": "at", "from": "meta.time"},
        {"name": "day", "from": "at"},
        {"name": "seen", "from": "$received_at"},
    ]);
    rig.configure(json!({"tables": [{"name": "t", "columns": columns}]}));
    let (server, address) = sink(&rig);
    let native = "SELECT 3 AS id, toDateTime('2003-01-01', 'UTC') AS at FORMAT Native";
    let native = Address::of_clickhouse(&rig.database).bytes(native);
    address.run("INSERT INTO t VALUES (1, '2001-01-01', '1999-09-09', 0)").is(200);
    address
        .run("INSERT INTO t (id, at) FORMAT JSONEachRow {\"id\": 2, \"at\": \"2002-01-01\"}")
        .is(200);
    address.insert("INSERT INTO t FORMAT Native", native).is(200);
    address.run("INSERT INTO t FORMAT CSVWithNames\nid,meta.time\n4,2004-01-01").is(200);
    address
        .run("INSERT INTO t FORMAT JSONEachRow {\"id\": 5, \"meta\": {\"time\": \"2005-01-01\"}}")
        .is(200);
    address.run("INSERT INTO t VALUES (6, DEFAULT, 0, 0), (7, '2007-01-01', 0, 0)").is(200);
    server.flush();
    assert_eq!(
        rig.database.sorted("SELECT id, toYear(at), toYear(day), seen > 0 FROM t FORMAT CSV"),
        [
            "1,2001,1999,0",
            "2,2002,2002,1",
            "3,2003,2003,1",
            "4,2004,1970,1",
            "5,2005,1970,1",
            "6,1970,1970,0",
            "7,2007,1970,0"
        ]
    );
}

#[test]
fn headerless_rows_in_the_spill_survive_a_restart_and_an_alter() {
    let rig = rig("id UInt64, n UInt32, s String");
    let (server, address) = sink(&rig);
    rig.proxy.down();
    let row = [&1_u64.to_le_bytes()[..], &70_000_u32.to_le_bytes(), b"\x01a"].concat();
    address.insert("INSERT INTO t FORMAT RowBinary", row).is(200);
    address.run("INSERT INTO t FORMAT TSV\n2\t5\tb").is(200);
    address.run("INSERT INTO t VALUES (3, 6, 'c')").is(200);
    drop(server);
    rig.database
        .query("ALTER TABLE t ADD COLUMN first UInt8 DEFAULT 4 FIRST, MODIFY COLUMN n Float64");
    rig.proxy.up();
    let (server, address) = sink(&rig);
    server.flush();
    assert_eq!(
        rig.database.sorted("SELECT * FROM t"),
        ["4\t1\t70000\ta", "4\t2\t5\tb", "4\t3\t6\tc"]
    );

    // A sink with nothing to send notices the change too, however slowly ClickHouse describes the
    // table.
    rig.database.query("ALTER TABLE t MODIFY COLUMN n Int64");
    rig.proxy.set_rule(|_| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        None
    });
    wait_until("the new type is read", || address.run("DESCRIBE t").body.contains("n\tInt64"));
    rig.proxy.heal();
    address.insert("INSERT INTO t (n) FORMAT RowBinary", (-7_i64).to_le_bytes()).is(200);
    server.flush();
    assert_eq!(rig.database.count("t WHERE n = -7"), 1);
}
