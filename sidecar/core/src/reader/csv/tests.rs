//! Tests of finding the header, splitting rows and reading cells.

use super::*;
use crate::reader::named::ColumnNames;
use crate::reader::{Chunk, ChunkError, ChunkLimits, InputFormat, Shape, Source, Want, json_text};

fn chunk_limits(fields: &str, size: usize) -> ChunkLimits {
    ChunkLimits {
        fields: Some(fields.split(' ').map(Into::into).collect()),
        ..ChunkLimits::of_size(size)
    }
}

/// Each row as its line and its cells, or what is wrong with it. The column `n` is a number, `i` an
/// integer and `list` a container.
fn rows_of(chunk: &Chunk) -> Vec<String> {
    let crate::reader::Format::Csv(options) = &chunk.format else { return Vec::new() };
    let mut rows = options.open(&chunk.body);
    let mut found = Vec::new();
    while rows.begin() {
        let mut cells = Vec::new();
        let read = rows.enter().and_then(|()| {
            while let Some(key) = rows.next_key()? {
                let want = match key {
                    b"n" => Want::Float,
                    b"i" => Want::Integer,
                    b"list" => Want::Container,
                    _ => Want::Other,
                };
                let mut cell = Vec::new();
                match rows.shape_for(want) {
                    Shape::List | Shape::Map => json_text::write(&mut rows, &mut cell)?,
                    _ => json_text::write_bare(rows.scalar_for(want)?, &mut cell),
                }
                cells.push(String::from_utf8(cell).unwrap());
            }
            Ok(())
        });
        let (span, read) = rows.end(read);
        let text = read.map_or_else(|why| format!("! {}", rows.explain(why)), |()| cells.join("|"));
        found.push(format!("{}:{text}", chunk.first_line + rows.lines_before(&span)));
    }
    found
}

/// Reads `text` whole, and checks that chunks of every size give the same rows.
#[track_caller]
fn read(format: InputFormat, fields: &str, text: &str) -> Vec<String> {
    let whole = rows_of(&format.whole(text.into(), &chunk_limits(fields, 0)).unwrap());
    for size in 1..=text.len() {
        let chunk_limits = ChunkLimits { may_pause: size % 2 == 0, ..chunk_limits(fields, size) };
        let chunks = format.chunks(text.as_bytes(), &chunk_limits);
        let cut: Vec<_> = chunks.flat_map(|chunk| rows_of(&chunk.unwrap())).collect();
        assert_eq!(cut, whole, "{text:?} in chunks of {size}");
    }
    whole
}

#[test]
fn the_columns_names_find_the_header_and_its_separator() {
    for (text, expected) in [
        ("a,b\n1,x\n2,y", ["2:1|x", "3:2|y"]),
        (" A ;B\r\n1;x\r\n\r\n;\r\n2;y\r\n", ["2:1|x", "5:2|y"]),
        ("a, b\n1, x\n2,  y\n", ["2:1|x", "3:2|y"]),
        ("sep=|\ra|b\r1|x\r2|y\r", ["3:1|x", "4:2|y"]),
        ("Sales, by region, in euros\na\n\na\tb\t\n1\tx\t\n2\ty\n", ["5:1|x", "6:2|y"]),
        ("\"a\",\"b\"\n\"1\", \"x\"\n\"\",\"\"\n\u{feff}a,b\n2,y\n", ["2:1|x", "5:2|y"]),
        ("\"a\",\"b\"\n1,x\n\u{feff}\"a\",\"b\"\n2,y\n", ["2:1|x", "4:2|y"]),
    ] {
        assert_eq!(read(InputFormat::Csv, "a b c", text), expected, "{text:?}");
    }
    assert_eq!(read(InputFormat::Csv, "a b", "a,b,\"note\na;b\n\"\n1,x,y\n"), ["4:1|x|y"]);
    assert_eq!(read(InputFormat::Csv, "a", "a\nx\n\n\"\"\n"), ["2:x", "4:"]);
    assert_eq!(read(InputFormat::Csv, "a b", "\n \n"), [""; 0]);
}

#[test]
fn a_header_that_is_missing_or_lies_among_the_rows_is_an_error() {
    for (text, part) in [("1,x\n2,y\n", "found no header"), ("1,x\na,b\n2,y\n", "line 1 may be")] {
        let error = InputFormat::Csv.whole(text.into(), &chunk_limits("a b", 0)).err().unwrap();
        assert!(error.to_string().contains(part), "{error}");
    }
}

#[test]
fn without_the_table_only_an_evident_header_is_taken() {
    let read = |text: &str| InputFormat::Csv.whole(text.into(), &ChunkLimits::of_size(0));
    assert_eq!(rows_of(&read("a;b\n1;x\n").unwrap()), ["2:1|x"]);
    for text in ["Sales\na,b\n1,x\n", "Sales, March\na,b\n1,x\n", "1,x\n2,y\n", "a\n1\n"] {
        assert!(matches!(read(text), Err(ChunkError::NeedsSchema(_))), "{text:?}");
    }
}

#[test]
fn a_stray_quote_or_separator_costs_only_its_row() {
    let rows = read(
        InputFormat::Csv,
        "a b",
        "a,b\n1,\"x\n2,\"y\"\"\nz,\"\n3,5\" nail\n4,x,\n5\n6,\"z\n7,w",
    );
    let starts = [
        "2:! a quoted cell",
        "3:2|y\"\nz,",
        "5:3|5\" nail",
        "6:! the row does not have the header's number of cells: it has 3, not 2; quote",
        "7:! the row does not",
        "8:! a quoted cell",
        "9:7|w",
    ];
    assert_eq!(rows.len(), starts.len(), "{rows:?}");
    for (row, start) in rows.iter().zip(starts) {
        assert!(row.starts_with(start), "{row}");
    }
}

#[test]
fn tsv_takes_a_databases_escapes_and_a_spreadsheets_quotes() {
    for (cell, expected) in [
        (r"x\ty\\z\'", "x\ty\\z'"),
        (r"\N", "null"),
        (r"C:\temp\new", r"C:\temp\new"),
        (r"\\server\share\new", r"\\server\share\new"),
        ("\"said\"", "\"said\""),
        ("\"said\" twice", "\"said\" twice"),
        ("\"open", "\"open"),
        ("\"5\"\" nail\"", "5\" nail"),
        ("\"two\nlines\"", "two\nlines"),
    ] {
        assert_eq!(
            read(InputFormat::Tsv, "a b", &format!("a\tb\n1\t{cell}\n")),
            [format!("2:1|{expected}")]
        );
    }
    assert_eq!(read(InputFormat::Tsv, "a b", "a\tb\n1\t\"x\n2\ty\"\n"), ["2:1|\"x", "3:2|y\""]);
    assert_eq!(read(InputFormat::Tsv, "a b", "a\tb\r\n1\t\"x, y\"\r\n"), ["2:1|x, y"]);
    assert!(
        read(InputFormat::Tsv, "a b", "a\tb\n1\t\"x, y\"\n")[0].contains("may hold its quotes")
    );
    assert_eq!(read(InputFormat::Csv, "a b", "a\tb\n\"x\"\ty\\n\n"), ["2:x|y\\n"]);
}

#[test]
fn a_number_is_read_as_its_writer_meant_it_or_not_at_all() {
    for (text, expected) in [
        ("a;n\n1,5;-1,5", Some("1,5|-1.5")),
        ("a;n\nx;1,234", Some("x|1.234")),
        ("a;n\nx;1.234,50", Some("x|1234.50")),
        ("a;n\nx;1\u{a0}234,5", Some("x|1234.5")),
        ("a;n\nx;1,5E-3", Some("x|1.5E-3")),
        ("a;n\nx;1.234", Some("x|1.234")),
        ("a;n\n2,5;0.234", Some("2,5|0.234")),
        ("a;n\n2,5;1.234", None),
        ("a;i\nx;1.000", None),
        ("a;i\nx;1,000", None),
        ("a\ti\nx\t25.000", None),
        ("a|i\nx|25.000", None),
        ("a,i\nx,25.000", Some("x|25.000")),
        ("a\tn\n2,5\t1.234", Some("2,5|1.234")),
        ("a;i\nx;1,00", Some("x|1.00")),
        ("a;i\nx;1.000.000", Some("x|1000000")),
        ("a,n\nx,\"1,234.5\"", Some("x|1234.5")),
        ("a,n\nx,\"1,234\"", None),
        ("a\tn\nx\t12,25", Some("x|12.25")),
        ("a\tn\nx\t1,2,3", Some("x|1,2,3")),
    ] {
        let row = read(InputFormat::Csv, "a n i", text).remove(0);
        match expected {
            Some(expected) => assert_eq!(row, format!("2:{expected}"), "{text:?}"),
            None => assert!(row.contains("decimal mark or a thousands separator"), "{row}"),
        }
    }
}

#[test]
fn a_cell_holds_a_container_as_json_or_as_a_literal() {
    let csv = "list,a\n\"{\"\"k\"\": [1]}\",[2]\n\"[(1,'x')]\",y\n[oops,z\n";
    assert_eq!(
        read(InputFormat::Csv, "list a", csv),
        [r#"2:{"k":[1]}|[2]"#, r#"3:[[1,"x"]]|y"#, "4:[oops|z"]
    );
    for cell in [r"['a\\b\'']", r#"["a\\\\b'"]"#] {
        let tsv = format!("list\ta\n{cell}\tx\n");
        assert_eq!(read(InputFormat::Tsv, "list a", &tsv), [r#"2:["a\\b'"]|x"#]);
    }
}

#[test]
fn a_row_cut_from_its_body_reads_the_same() {
    let chunk = InputFormat::Csv
        .whole(b"a;n\n\"x\ny\";1,5\nz;1.234\n\"w;2\n".into(), &chunk_limits("a n", 0));
    let chunk = chunk.unwrap();
    let mut alone = Vec::new();
    let cut = chunk.format.cut(&chunk.body, &|_| true, &mut |cut| {
        let first_line = chunk.first_line + cut.lines_before;
        alone.extend(rows_of(&Chunk { first_line, ..Chunk::new(cut.body.into(), cut.format) }));
        Ok(())
    });
    cut.unwrap();
    assert_eq!(alone.len(), 3);
    assert_eq!(alone, rows_of(&chunk));
}

#[test]
fn clickhouses_own_dialects_are_read_to_the_letter() {
    let read = |delimiter, text: &str, columns| {
        rows_of(&of_clickhouse(delimiter, text.into(), columns).unwrap())
    };
    let given = || ColumnNames::Given(vec!["a".into(), "b".into()]);
    assert_eq!(read(Some(b','), "a,b\n x ,\n,\"\"\n", given()), ["2:x|null", "3:null|"]);
    assert_eq!(read(None, "\"x\"\ty\\\nz\\x41\n", given()), ["1:\"x\"|y\nzA"]);
    assert_eq!(read(None, "b\nString\n\nb\n", ColumnNames::NamesAndTypes), ["3:", "4:b"]);
}

#[test]
fn a_space_that_separates_cells_is_no_padding() {
    let body = "a b c\n\"x\" \"y z\" 1\n2  \"w\"\n";
    let chunk = of_clickhouse(Some(b' '), body.into(), ColumnNames::Names).unwrap();
    assert_eq!(rows_of(&chunk), ["2:x|y z|1", "3:2|null|w"]);
}
