//! CSV and TSV, as databases, spreadsheets and people save them.

use crate::support::*;

const COLUMNS: &str = "id UInt32, name String, price Decimal(9, 2), day Nullable(Date), \
                       stock UInt16 DEFAULT 7, tags Array(String)";
const CLEAN: &str = "id,name,price,day,stock,tags\n\
                     1,\"Müller, \"\"A\"\"\",1234.5,2025-03-04,3,\"['a','b']\"\n\
                     2,,-0.25,,,\n";
const STORED: [&str; 2] =
    ["1\tMüller, \"A\"\t1234.5\t2025-03-04\t3\t['a','b']", "2\t\t-0.25\t\\N\t7\t[]"];

#[track_caller]
fn take_stored(rig: &Rig, what: &str) {
    assert_eq!(rig.database.sorted("SELECT * FROM t"), STORED, "{what}");
    rig.database.query("TRUNCATE TABLE t");
}

#[test]
fn every_way_of_saving_a_file_stores_the_clean_files_rows() {
    let german = "Lagerbestand;;;;;\r\n;;;;;\r\nID;Name;Price;Day;Stock;Tags\r\n\
                  1;\"Müller, \"\"A\"\"\";1.234,50;2025-03-04;3;\"[\"\"a\"\", \"\"b\"\"]\"\r\n\
                  \r\n2;;-0,25;;;\r\n;;;;;\r\n";
    let spreadsheet = "id\tname\tprice\tday\tstock\ttags\r\n\
                       1\t\"Müller, \"\"A\"\"\"\t1234.5\t2025-03-04\t3\t['a','b']\r\n\
                       2\t\t-0.25\t\t\t\r\n";
    let rig = rig(COLUMNS);
    let server = serve(&rig);
    for (name, bytes) in [
        ("clean.csv", CLEAN.into()),
        ("marked.csv", format!("\u{feff}{CLEAN}").into()),
        ("german.csv", german.into()),
        ("german16.CSV", utf16(german)),
        ("unicode.tsv", utf16(spreadsheet)),
    ] {
        rig.write(name, &bytes);
        rig.run(&format!("send --config sink.json {name}")).exits(0);
        take_stored(&rig, name);
        let media_type =
            if name.ends_with("tsv") { "text/tab-separated-values" } else { "text/csv" };
        server.post_with("t?wait=stored", &[("Content-Type", media_type)], &bytes).is(200);
        take_stored(&rig, name);
    }
}

#[test]
fn what_clickhouse_writes_is_read_back() {
    let columns = "id UInt8, s String, n Nullable(String), a Array(Nullable(String)), \
                   m Map(String, Array(Int8)), at DateTime64(3, 'Asia/Tokyo')";
    let rig = rig(columns);
    rig.database.create_table("source", columns);
    rig.database.query(
        r#"INSERT INTO source VALUES
           (1, 'a\tb\nc\\d''e"f,g', NULL, ['x\\y', 'it''s', '"\t', NULL], {'k': [-1]}, 1741064767.089),
           (2, '\\N', '', [], {}, 0), (3, 'C:\\temp', '"quoted"', [''], {'': []}, 1)"#,
    );
    for (format, name) in [("CSVWithNames", "dump.csv"), ("TSVWithNames", "dump.tsv")] {
        rig.write(name, rig.database.query(&format!("SELECT * FROM source FORMAT {format}")));
        rig.run(&format!("send --config sink.json {name}")).exits(0);
        assert_eq!(
            rig.database.sorted("SELECT * FROM t"),
            rig.database.sorted("SELECT * FROM source")
        );
        rig.database.query("TRUNCATE TABLE t");
    }
}

#[test]
fn compressed_files_are_read_by_their_names_and_a_cut_one_fails() {
    let rig = rig(COLUMNS);
    for (name, encoding) in [("rows.csv.gz", "gzip"), ("rows.csv.zst", "zstd")] {
        let bytes = compress(encoding, CLEAN.as_bytes());
        rig.write(name, &bytes);
        rig.run(&format!("send --config sink.json {name}")).exits(0);
        take_stored(&rig, name);
        rig.write(name, &bytes[..bytes.len() - 10]);
        let outcome = rig.run(&format!("send --config sink.json {name}")).exits(1);
        assert_mentions(&outcome.stderr, &["cannot read", name]);
        assert_eq!(rig.database.count("t"), 0);
    }
}

#[test]
fn a_rejected_row_keeps_its_header_and_is_replayed_once_the_table_takes_it() {
    let rig = rig("id UInt8, name String");
    let server = serve(&rig);
    let reply =
        server.accept("t?format=csv&wait=stored", "Title\nname;id\n\"a\nb\";1\nc;300\nd;4;5\n");
    let lines: Vec<_> =
        reply["errors"].as_array().unwrap().iter().map(|row| &row["line"]).collect();
    assert_eq!(lines, [5, 6]);
    drop(server);
    assert_mentions(&rig.run("dead-letters list --spill-dir spill --json").stdout, &["\"c;300\""]);

    rig.database.query("DROP TABLE t");
    rig.database.create_table("t", "id UInt16, name String");
    rig.run(&format!("dead-letters replay {SPILL}")).exits(3);
    assert_eq!(rig.database.sorted("SELECT * FROM t"), ["300\tc"]);
}

#[test]
fn before_the_table_is_known_an_evident_header_is_accepted_and_any_other_is_put_off() {
    let rig = rig(COLUMNS);
    rig.proxy.down();
    let server = rig.serve();
    assert_eq!(server.accept("t?format=csv", CLEAN)["checked"], false);
    let titled = server.post("t?format=csv", format!("Stock list\n{CLEAN}")).is(503);
    assert_mentions(&titled.error(), &["header", "columns are known"]);
    rig.proxy.up();
    server.flush();
    take_stored(&rig, "after the outage");
}

#[test]
fn a_file_without_a_header_is_refused_with_the_columns_names() {
    let rig = rig("id UInt8, name String");
    let reply = serve(&rig).post("t?format=csv", "1,a\n2,b\n").is(400);
    assert_mentions(&reply.error(), &["found no header", "id, name"]);
}
