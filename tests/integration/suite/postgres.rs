//! What Postgres's `COPY` writes.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use chsink_harness::Outcome;

use crate::support::*;

/// A column's type in Postgres and in ClickHouse, how each of them shows its value `@`, and its values.
type CopiedColumn = ([&'static str; 2], [&'static str; 2], &'static [&'static str]);

const AS_TEXT: [&str; 2] = ["@::text", "toString(@)"];
const AS_HEX: [&str; 2] = ["upper(encode(convert_to(@::text, 'UTF8'), 'hex'))", "hex(@)"];
const AS_MICROS: [&str; 2] =
    ["(extract(epoch FROM @) * 1000000)::bigint::text", "toString(toUnixTimestamp64Micro(@))"];
const AS_BITS: [&str; 2] =
    ["upper(encode(float8send(@), 'hex'))", "hex(reverse(toFixedString(unhex(hex(@)), 8)))"];
const AS_LIST: [&str; 2] = [
    "translate(coalesce(@, '{}')::text, '{}tf', '[]10')",
    "toString(CAST(@, 'Array(Array(Nullable(Int64)))'))",
];
const AS_HEX_ITEMS: [&str; 2] = [
    "array_to_string(ARRAY(SELECT coalesce('x' || upper(encode(convert_to(item, 'UTF8'), 'hex')), '-') \
     FROM unnest(@) item), ',')",
    "arrayStringConcat(arrayMap(item -> ifNull('x' || hex(item), '-'), @), ',')",
];

const TEXTS: &[&str] = &[
    "''",
    "' spaces '",
    "'\"quoted\"'",
    "'\"a, b\"'",
    "'\"open'",
    "'27\"'",
    r"E'tab\there\nnext\rreturn\r\nend'",
    r"'C:\temp\new'",
    r"'\N, or not'",
    r"'ends in \'",
    "'NULL'",
    "'NaN'",
    "'#1; é 日本 😀'",
    r"E'\b\f\013\001'",
];

const COLUMNS: &[CopiedColumn] = &[
    (["smallint", "Nullable(Int16)"], AS_TEXT, &["-32768", "1234"]),
    (["bigint", "Nullable(Int64)"], AS_TEXT, &["9223372036854775807", "-1"]),
    (
        ["numeric(20, 3)", "Nullable(Decimal(20, 3))"],
        ["trim_scale(@)::text", "toString(@)"],
        &["1.234", "-12345678901234567.89", "0"],
    ),
    (["float8", "Nullable(Float64)"], AS_BITS, &["1.234", "1e300", "'-Infinity'", "5e-324"]),
    (["boolean", "Nullable(Bool)"], AS_TEXT, &["true", "false"]),
    (["text", "Nullable(String)"], AS_HEX, TEXTS),
    (["char(3)", "Nullable(String)"], ["format('%s|', @)", "ifNull(@, '') || '|'"], &["'a'"]),
    (["jsonb", "Nullable(String)"], AS_HEX, &[r#"'{"a": [1, "\n\\"]}'"#, r#"'"text"'"#]),
    (["uuid", "Nullable(UUID)"], AS_TEXT, &["'01234567-89ab-cdef-0123-456789abcdef'"]),
    (["inet", "Nullable(IPv4)"], ["host(@)", "toString(@)"], &["'192.0.2.1'"]),
    (["date", "Nullable(Date32)"], AS_TEXT, &["'1900-01-01'", "'2024-02-29'"]),
    (["timestamp", "Nullable(DateTime64(6, 'UTC'))"], AS_MICROS, &["'2024-05-01 10:20:30.4'"]),
    (
        ["timestamptz", "Nullable(DateTime64(6, 'UTC'))"],
        AS_MICROS,
        &["'2024-05-01 10:20:30.000001+00'", "'1901-01-01 00:00+00'"],
    ),
    (["int[]", "Array(Array(Nullable(Int32)))"], AS_LIST, &["'{{1,NULL},{-3,4}}'", "'{}'"]),
    (["boolean[]", "Array(Array(Bool))"], AS_LIST, &["'{{t,f}}'"]),
    (
        ["text[]", "Array(Nullable(String))"],
        AS_HEX_ITEMS,
        &[r#"ARRAY['a', '', NULL, 'NULL', 'x y', '{,}', '"', '\', E'\t\n']"#, "ARRAY['1']"],
    ),
];

/// Runs SQL in a new cluster, with no server. The files that it writes to `OUT` are then in the rig.
fn run_postgres(rig: &Rig, statements: &[String]) {
    const NOBODY: u32 = 65534;
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let program = |name: &str| {
        let mut command = Command::new(format!("{}/{name}", env!("CHSINK_POSTGRES_PROGRAMS")));
        // Postgres refuses to run as root.
        if folder.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY);
        }
        command.current_dir(&folder).env_clear().env("PGDATA", "data");
        command
    };
    Outcome::of(program("initdb").args(["--no-sync", "--encoding=UTF8"])).exits(0);
    let out = folder.path().to_str().unwrap();
    rig.write("script.sql", statements.join("\n").replace("OUT/", &format!("{out}/")) + "\n");
    let script = std::fs::File::open(rig.path("script.sql")).unwrap();
    let settings = ["-c", "exit_on_error=on", "-c", "timezone=Asia/Kolkata"];
    Outcome::of(program("postgres").arg("--single").args(settings).arg("postgres").stdin(script))
        .exits(0);
    for name in ["copy.tsv", "copy.csv", "shown"] {
        std::fs::copy(folder.path().join(name), rig.path(name)).unwrap();
    }
}

#[test]
#[cfg_attr(not(has_postgres), ignore = "Postgres is not installed")]
fn a_copy_as_text_or_csv_gives_a_table_that_equals_its_source() {
    const POSTGRES: usize = 0;
    const CLICKHOUSE: usize = 1;
    let list = |item: &dyn Fn(String, &CopiedColumn) -> String| {
        let items = COLUMNS.iter().enumerate().map(|(n, column)| item(format!("c{n}"), column));
        Vec::from_iter(items).join(", ")
    };
    let declared = |system: usize| list(&|name, (types, ..)| format!("{name} {}", types[system]));
    let shown = |system: usize| list(&|name, (_, shown, _)| shown[system].replace('@', &name));
    // Each column runs out of values before the last row, and is then NULL.
    let row = |id| {
        let values = list(&|_, (.., values)| values.get(id).unwrap_or(&"NULL").to_string());
        format!("INSERT INTO t VALUES ({id}, {values})")
    };

    let rig = rig(&format!("id Int32, {}", declared(CLICKHOUSE)));
    let mut statements = vec![format!("CREATE TABLE t (id int, {})", declared(POSTGRES))];
    statements.extend((0..=TEXTS.len()).map(row));
    statements.push("COPY t TO 'OUT/copy.tsv' (HEADER)".into());
    statements.push("COPY t TO 'OUT/copy.csv' (HEADER, FORMAT csv)".into());
    statements
        .push(format!("COPY (SELECT id, {} FROM t ORDER BY id) TO 'OUT/shown'", shown(POSTGRES)));
    run_postgres(&rig, &statements);

    let source = std::fs::read_to_string(rig.path("shown")).unwrap();
    for input in ["copy.tsv", "--format tabseparated copy.tsv", "copy.csv"] {
        rig.run(&format!("send --config sink.json {input}")).exits(0);
        let select = format!("SELECT id, {} FROM t ORDER BY id", shown(CLICKHOUSE));
        let stored = rig.database.query(&select);
        assert_eq!(stored.lines().count(), TEXTS.len() + 1, "{input}");
        for (stored, source) in stored.lines().zip(source.lines()) {
            assert_eq!(stored, source, "{input}");
        }
        rig.database.query("TRUNCATE t");
    }
}
