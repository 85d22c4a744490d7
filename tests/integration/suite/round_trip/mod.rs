//! Random schemas and rows, through each reader and insert format, against what ClickHouse stores
//! when this test itself gives it the same values as RowBinary.
//!
//! `CHSINK_TEST_SEED` is the first seed, and `CHSINK_TEST_SCHEMAS` how many are tried.

mod arrays;
mod formats;
mod model;
mod scalars;

use fastrand::Rng;
use formats::Row;
use model::{Type, Value};

use crate::support::{BINARY, Rig, json, serve, setting};
use crate::values::{release_has, release_takes_as_arrow};

const COLUMNS: usize = 20;
const ROWS: u64 = 12;

/// Random text, made of the characters that some format must escape.
fn text(rng: &mut Rng) -> String {
    let pieces = [
        "a", "Zq", "7", "-1.5", " ", ",", ";", "\"", "'", "`", "\\", "\\N", "\t", "\n", "\r\n",
        "\0", "\u{1}", "é", "中", "😀", "{", "]", "#", "=", "%", "null", "\u{feff}",
    ];
    (0..rng.u8(..5)).map(|_| rng.choice(pieces).unwrap()).collect()
}

/// A random name with awkward characters. `number` makes it distinct.
fn awkward_name(rng: &mut Rng, number: usize) -> String {
    let odd = [
        "",
        "",
        "",
        "_",
        " b",
        "É",
        "'",
        "\"",
        "`",
        "\\",
        ",",
        "\t",
        "\n",
        ")",
        "$",
        "%s",
        "-- ",
        "_of_more_than_sixteen_bytes",
    ];
    let [first, second] = [(); 2].map(|()| rng.choice(odd).unwrap());
    format!("c{first}{number}{second}x")
}

/// Quotes and escapes text as SQL does.
fn quoted(text: &str, quote: char) -> String {
    let escapes = [('\\', "\\\\"), ('\t', "\\t"), ('\n', "\\n"), ('\r', "\\r"), ('\0', "\\0")];
    let text = escapes.iter().fold(text.to_owned(), |text, (from, to)| text.replace(*from, to));
    format!("{quote}{}{quote}", text.replace(quote, &format!("\\{quote}")))
}

struct TestColumn {
    name: String,
    of: Type,
    /// The fields, if this is a Nested column. The server makes an array column of each.
    nested: Option<Vec<(String, Type)>>,
}

impl TestColumn {
    /// A random column that the ClickHouse under test can be sent in this format.
    fn random(rng: &mut Rng, number: usize, insert_format: &str) -> Self {
        loop {
            let column = Self::of_any_release(rng, number, insert_format);
            let sql = column.of.sql();
            if release_has(&sql) && (insert_format != "ArrowStream" || release_takes_as_arrow(&sql))
            {
                return column;
            }
        }
    }

    fn of_any_release(rng: &mut Rng, number: usize, insert_format: &str) -> Self {
        let name = awkward_name(rng, number);
        match rng.u8(..16) {
            0 => {
                let fields = Type::fields(rng, 1, insert_format == "ArrowStream");
                Self { name, of: model::array(Type::Tuple(fields.clone())), nested: Some(fields) }
            }
            1 => {
                Self { name: name + ".part", of: Type::of_column(rng, insert_format), nested: None }
            }
            _ => Self { name, of: Type::of_column(rng, insert_format), nested: None },
        }
    }

    fn definition(&self) -> String {
        let nested = |fields: &Vec<_>| format!("Nested({})", Type::sql_of_fields(fields));
        format!(
            "{} {}",
            quoted(&self.name, '`'),
            self.nested.as_ref().map_or(self.of.sql(), nested)
        )
    }

    /// The expression that selects the column. It is a tuple, in which a number and its text look
    /// different.
    fn selected(&self) -> String {
        let part = |(part, _): &(String, Type)| quoted(&format!("{}.{part}", self.name), '`');
        let parts = self.nested.as_ref().map(|fields| Vec::from_iter(fields.iter().map(part)));
        format!("tuple({})", parts.map_or(quoted(&self.name, '`'), |parts| parts.join(", ")))
    }

    fn row_binary(&self, value: &Value) -> Vec<u8> {
        let (Some(fields), Value::List(items)) = (&self.nested, value) else {
            return self.of.row_binary(value);
        };
        let part = |(n, (_, of)): (usize, &(String, Type))| {
            let items = items.iter().map(|item| match item {
                Value::Tuple(values) => values[n].1.clone(),
                _ => unreachable!(),
            });
            model::array(of.clone()).row_binary(&Value::List(items.collect()))
        };
        fields.iter().enumerate().flat_map(part).collect()
    }
}

/// A table `t`, and a table `expected` that holds its rows already.
struct Trial {
    rig: Rig,
    columns: Vec<TestColumn>,
    rows: Vec<Row>,
}

impl Trial {
    fn new(rng: &mut Rng, insert_format: &str) -> Self {
        let id = Type::Scalar(scalars::Scalar::Int { bytes: 8, signed: false });
        let mut columns = vec![TestColumn { name: "id".into(), of: id, nested: None }];
        columns.extend((0..COLUMNS).map(|number| TestColumn::random(rng, number, insert_format)));
        let row = |id| -> Row {
            let others = columns[1..].iter().map(|c| (c.name.clone(), c.of.value(rng)));
            [("id".into(), Value::Leaf(scalars::Leaf::id(id)))].into_iter().chain(others).collect()
        };
        let rows = Vec::from_iter((0..ROWS).map(row));

        let rig = Rig::new(BINARY);
        rig.configure(json!({"clickhouse": {"insertFormat": insert_format}}));
        let definitions = Vec::from_iter(columns.iter().map(TestColumn::definition)).join(", ");
        for table in ["t", "expected"] {
            rig.database.query(&format!("CREATE TABLE {table} ({definitions}) ENGINE = Memory"));
        }
        let values = rows.iter().flat_map(|row| columns.iter().zip(row));
        let settings = "SETTINGS input_format_binary_read_json_as_string = 1";
        let settings = if release_has("JSON") { settings } else { "" };
        rig.database.send(
            &format!("INSERT INTO expected {settings} FORMAT RowBinary"),
            &Vec::from_iter(values.flat_map(|(column, (_, value))| column.row_binary(value))),
        );
        Self { rig, columns, rows }
    }

    /// The rows as a reader takes them, and the columns that they fill.
    fn input(&self, rng: &mut Rng, reader: &str) -> (Vec<u8>, Vec<&TestColumn>) {
        // A CSV or TSV cell is text, which cannot say whether a Variant holds 1 or '1'.
        let columns = Vec::from_iter(self.columns.iter().filter(|column| {
            !(matches!(column.of, Type::Choice { .. }) && matches!(reader, "csv" | "tsv"))
        }));
        let mut rows = self.rows.clone();
        for row in &mut rows {
            row.retain(|(name, _)| columns.iter().any(|column| column.name == *name));
        }
        // A Nested column takes its items' fields by name only, as JSON does.
        for row in rows.iter_mut().filter(|_| reader != "arrow") {
            for ((_, value), _) in row.iter_mut().zip(&columns).filter(|(_, c)| c.nested.is_some())
            {
                *value = Value::Json(Box::new(value.clone()));
            }
        }
        let input = match reader {
            "json" => formats::json_lines(rng, &rows),
            "csv" | "tsv" => formats::cells(rng, &rows, reader == "tsv"),
            "arrow" => arrays::stream(&Vec::from_iter(columns.iter().map(|c| &c.of)), &rows),
            _ => formats::yson_rows(rng, &rows, reader == "yson binary"),
        };
        (input, columns)
    }

    /// The first way in which each column differs from what is expected.
    fn differences(&self, columns: &[&TestColumn]) -> Vec<String> {
        let selected = Vec::from_iter(columns.iter().map(|column| column.selected())).join(", ");
        let [stored, expected] = ["t", "expected"].map(|table| {
            self.rig.database.query(&format!("SELECT {selected} FROM {table} ORDER BY id"))
        });
        assert_eq!(expected.lines().count() as u64, ROWS);
        if stored.lines().count() as u64 != ROWS {
            let table = Vec::from_iter(columns.iter().map(|column| column.definition())).join(", ");
            return vec![format!(
                "{} of {ROWS} rows are stored in {table:?}",
                stored.lines().count()
            )];
        }
        let cells = stored.split(['\t', '\n']).zip(expected.split(['\t', '\n']));
        let cells = Vec::from_iter(cells);
        let difference = |(n, column): (usize, &&TestColumn)| {
            let (stored, expected) =
                cells[n..].iter().step_by(columns.len()).find(|(a, b)| a != b)?;
            Some(format!("{} holds {stored}, not {expected}", column.definition()))
        };
        columns.iter().enumerate().filter_map(difference).collect()
    }
}

/// Tries one random schema through every reader, and returns what went wrong.
fn faults(seed: u64, insert_format: &str) -> Vec<String> {
    // Each insert format gets schemas of its own.
    let mut rng = Rng::with_seed(seed << 8 | insert_format.len() as u64);
    let trial = Trial::new(&mut rng, insert_format);
    let rig = &trial.rig;
    let mut faults = Vec::new();
    let server = serve(rig);
    for reader in ["json", "csv", "tsv", "yson text", "yson binary", "arrow"] {
        let (input, columns) = trial.input(&mut rng, reader);
        let format = reader.split(' ').next().unwrap();
        let reply = if rng.bool() {
            server.post(&format!("t?format={format}&wait=stored"), input).json().to_string()
        } else {
            rig.write("input", input);
            rig.run(&format!("send --config sink.json --format {format} input")).stderr
        };
        let found = trial.differences(&columns);
        if !found.is_empty() {
            faults.push(format!("seed {seed}, {reader}: {}\n  {reply:.600}", found.join("\n  ")));
        }
        rig.database.query("TRUNCATE t");
    }
    let format = format!("FORMAT {insert_format}");
    let other = rig.proxy.inserts().into_iter().find(|insert| !insert.sql.contains(&format));
    faults.extend(other.map(|insert| format!("seed {seed}: not {format}: {}", insert.sql)));
    faults
}

fn round_trip(insert_format: &str) {
    let first = setting("CHSINK_TEST_SEED", 1);
    let count = setting("CHSINK_TEST_SCHEMAS", 3);
    let faults =
        Vec::from_iter((first..first + count).flat_map(|seed| faults(seed, insert_format)));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_reader_stores_random_rows_exactly_through_native() {
    round_trip("Native");
}

#[test]
fn every_reader_stores_random_rows_exactly_through_row_binary() {
    round_trip("RowBinary");
}

#[test]
fn every_reader_stores_random_rows_exactly_through_arrow_stream() {
    round_trip("ArrowStream");
}
