//! Apache Arrow's integration streams, against the values in the JSON file beside each.

use std::fs::File;
use std::path::Path;

use super::*;

/// A field as the JSON file describes it, with the whole file, which holds the dictionaries.
#[derive(Clone, Copy)]
struct Field<'a> {
    json: &'a Value,
    file: &'a Value,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A value's text without quotes. The file gives wide integers as strings.
fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn number(value: &Value) -> i64 {
    unquoted(value).parse().unwrap()
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

/// The string literal of the bytes that these hex digits spell.
fn literal(digits: &str) -> String {
    let bytes = (0..digits.len()).step_by(2).map(|at| format!("\\x{}", &digits[at..at + 2]));
    format!("'{}'", String::from_iter(bytes))
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

impl<'a> Field<'a> {
    fn name(self) -> &'a str {
        self.json["name"].as_str().unwrap()
    }

    fn kind(self) -> &'a str {
        match self.json["type"]["name"].as_str().unwrap() {
            _ if self.json["metadata"].to_string().contains("arrow.uuid") => "uuid",
            "struct" if self.children().any(|child| child.name().is_empty()) => "nameless",
            kind => kind,
        }
    }

    fn children(self) -> impl Iterator<Item = Self> {
        list(&self.json["children"]).iter().map(move |json| Self { json, ..self })
    }

    fn child(self, index: usize) -> Self {
        self.children().nth(index).unwrap()
    }

    fn unit(self) -> &'a str {
        self.json["type"]["unit"].as_str().unwrap()
    }

    fn scale(self) -> u32 {
        let units = ["SECOND", "MILLISECOND", "MICROSECOND", "NANOSECOND"];
        3 * units.iter().position(|unit| *unit == self.unit()).unwrap() as u32
    }

    /// The ClickHouse type that holds the field's values, or `None` if the values have members.
    fn scalar_type(self) -> Option<String> {
        let of = &self.json["type"];
        Some(match self.kind() {
            "null" | "bool" => "Bool".into(),
            "int" if of["isSigned"] == true => format!("Int{}", of["bitWidth"]),
            "int" => format!("UInt{}", of["bitWidth"]),
            "floatingpoint" if of["precision"] == "SINGLE" => "Float32".into(),
            "floatingpoint" => "Float64".into(),
            "decimal" => format!("Decimal({}, {})", of["precision"], of["scale"]),
            "fixedsizebinary" => format!("FixedString({})", of["byteWidth"]),
            "uuid" => "UUID".into(),
            "date" => "Date32".into(),
            "time" => format!("Time64({})", self.scale()),
            "timestamp" => format!("DateTime64({}, 'UTC')", self.scale()),
            "duration" => {
                format!("Interval{}{}", &self.unit()[..1], self.unit()[1..].to_lowercase())
            }
            "runendencoded" => self.child(1).scalar_type()?,
            kind if kind.contains("utf8") || kind.contains("binary") || kind == "nameless" => {
                "String".into()
            }
            _ => return None,
        })
    }

    fn column_type(self) -> String {
        match (self.scalar_type(), self.kind()) {
            (Some(of), _) => format!("Nullable({of})"),
            (_, "union") => "Dynamic".into(),
            (_, "map") => format!("Map(String, {})", self.child(0).child(1).column_type()),
            (_, "struct") => format!("Tuple({})", joined(self.children().map(Self::definition))),
            _ => format!("Array({})", self.child(0).column_type()),
        }
    }

    fn definition(self) -> String {
        format!("`{}` {}", self.name(), self.column_type())
    }

    /// The SQL for what ClickHouse must store. A null container is stored as an empty one.
    fn stored(self, column: &Value, row: usize) -> String {
        self.value(column, row).unwrap_or_else(|| self.default())
    }

    fn default(self) -> String {
        match (self.scalar_type(), self.kind()) {
            (Some(_), _) => "NULL".into(),
            (_, "union") => "CAST(NULL, 'Dynamic')".into(),
            (_, "map") => "map()".into(),
            (_, "struct") => format!("tuple({})", joined(self.children().map(Self::default))),
            _ => "[]".into(),
        }
    }

    fn value(self, column: &Value, row: usize) -> Option<String> {
        match self.json.get("dictionary") {
            _ if column["VALIDITY"][row] == 0 => None,
            Some(encoding) => {
                let all = list(&self.file["dictionaries"]);
                let dictionary = all.iter().find(|entry| entry["id"] == encoding["id"]).unwrap();
                self.plain(&dictionary["data"]["columns"][0], number(&column["DATA"][row]) as usize)
            }
            None => self.plain(column, row),
        }
    }

    fn plain(self, column: &Value, row: usize) -> Option<String> {
        let of = &self.json["type"];
        let data = &column["DATA"][row];
        let inner = &column["children"];
        let at = |buffer: &str, row: usize| number(&column[buffer][row]) as usize;
        let items = |rows: std::ops::Range<usize>| {
            format!("[{}]", joined(rows.map(|item| self.child(0).stored(&inner[0], item))))
        };
        Some(match self.kind() {
            _ if column["VALIDITY"][row] == 0 => return None,
            "null" => return None,
            "bool" | "int" | "floatingpoint" | "duration" => unquoted(data),
            "decimal" => format!("{}e-{}", unquoted(data), of["scale"]),
            "time" | "timestamp" => {
                format!("toDecimal128('{}e-{1}', {1})", unquoted(data), self.scale())
            }
            "date" => {
                let days = number(data) / if self.unit() == "DAY" { 1 } else { 86_400_000 };
                format!("toDate32('1970-01-01') + ({days})")
            }
            "uuid" => format!("toUUID('{}')", unquoted(data)),
            "utf8" | "largeutf8" => literal(&hex(&unquoted(data))),
            "binary" | "largebinary" | "fixedsizebinary" => literal(&unquoted(data)),
            kind @ ("utf8view" | "binaryview") => {
                let view = &column["VIEWS"][row];
                let digits = match view["INLINED"].as_str() {
                    Some(text) if kind == "utf8view" => hex(text),
                    Some(digits) => digits.into(),
                    None => {
                        let [heap, start, len] = ["BUFFER_INDEX", "OFFSET", "SIZE"]
                            .map(|key| number(&view[key]) as usize);
                        unquoted(&column["VARIADIC_DATA_BUFFERS"][heap])[2 * start..][..2 * len]
                            .into()
                    }
                };
                literal(&digits)
            }
            "list" | "largelist" => items(at("OFFSET", row)..at("OFFSET", row + 1)),
            "listview" | "largelistview" => {
                items(at("OFFSET", row)..at("OFFSET", row) + at("SIZE", row))
            }
            "fixedsizelist" => {
                let len = number(&of["listSize"]) as usize;
                items(row * len..(row + 1) * len)
            }
            "map" => {
                let entries = at("OFFSET", row)..at("OFFSET", row + 1);
                format!(
                    "map({})",
                    joined(entries.map(|entry| self.child(0).members(&inner[0], entry)))
                )
            }
            "struct" => format!("tuple({})", self.members(column, row)),
            "nameless" => {
                let member = |member: &Value| {
                    if member["VALIDITY"][row] == 0 {
                        "\"\":null".into()
                    } else {
                        format!("\"\":{}", member["DATA"][row])
                    }
                };
                let members = Vec::from_iter(list(inner).iter().map(member));
                literal(&hex(&format!("{{{}}}", members.join(","))))
            }
            "runendencoded" => {
                let run = list(&inner[0]["DATA"]).partition_point(|end| number(end) <= row as i64);
                self.child(1).value(&inner[1], run)?
            }
            "union" => {
                let chosen =
                    list(&of["typeIds"]).iter().position(|id| *id == column["TYPE_ID"][row])?;
                let row = if of["mode"] == "DENSE" { at("OFFSET", row) } else { row };
                let member = self.child(chosen);
                format!(
                    "CAST(CAST({}, '{}'), 'Dynamic')",
                    member.value(&inner[chosen], row)?,
                    member.scalar_type()?
                )
            }
            kind => unreachable!("no stream has the type {kind}"),
        })
    }

    fn members(self, column: &Value, row: usize) -> String {
        let members = self.children().zip(list(&column["children"]));
        joined(members.map(|(field, column)| field.stored(column, row)))
    }
}

/// Loads the fields at these positions of a stream into a table, over HTTP and through `send`, and
/// compares what is stored with the JSON file.
fn assert_stores(rig: &Rig, stream: &Path, file: &Value, positions: &[usize]) {
    let field = |position: usize| Field { json: &file["schema"]["fields"][position], file };
    let definitions = joined(positions.iter().map(|&position| field(position).definition()));
    let mut rows = Vec::new();
    let mut rejected = 0;
    for batch in list(&file["batches"]) {
        let cells =
            || positions.iter().map(|&position| (field(position), &batch["columns"][position]));
        for row in 0..number(&batch["count"]) as usize {
            // A record that fills no column is rejected, and a null fills no Array, Map or Tuple.
            let fills = |(field, column): (Field, _)| {
                field.scalar_type().is_some()
                    || field.kind() == "union"
                    || field.value(column, row).is_some()
            };
            // Nine digits hold only whole seconds at their lower end.
            let is_too_early = |(field, column): (Field, &Value)| {
                field.kind() == "timestamp"
                    && column["VALIDITY"][row] == 1
                    && number(&column["DATA"][row]) == i64::MIN
            };
            if cells().any(fills) && !cells().any(is_too_early) {
                rows.push(joined(cells().map(|(field, column)| field.stored(column, row))));
            } else {
                rejected += 1;
            }
        }
    }
    rig.database.query(&format!("CREATE OR REPLACE TABLE t ({definitions}) ENGINE = Memory"));
    // The last table's columns would seem to have been renamed.
    let _ = std::fs::remove_dir_all(rig.path("spill"));
    if definitions.contains("Dynamic") {
        // VALUES would widen a Float32 on its way into a Dynamic.
        rig.database.query(&format!("INSERT INTO t SELECT {}", rows.join(" UNION ALL SELECT ")));
    } else if !rows.is_empty() {
        let settings = "SETTINGS input_format_values_deduce_templates_of_expressions = 0";
        let values = format!("({})", rows.join("), ("));
        rig.database.send(&format!("INSERT INTO t {settings} FORMAT Values"), values.as_bytes());
    }
    let expected = take_exact(rig);
    assert_eq!(expected.len(), rows.len());

    let reply = serve(rig).accept("t?format=arrow&wait=stored", std::fs::read(stream).unwrap());
    assert_eq!(reply["rejected"], rejected, "{}: {reply}", stream.display());
    assert_eq!(take_exact(rig), expected, "{} over HTTP", stream.display());
    let mut send = rig.command("send --config sink.json --format arrow");
    Outcome::of(send.arg(stream)).exits(if rejected > 0 { 3 } else { 0 });
    assert_eq!(take_exact(rig), expected, "{} through send", stream.display());
}

#[test]
#[cfg_attr(not(has_public_data), ignore = "../shared/data is absent")]
fn each_stream_stores_its_expected_values_or_is_refused_by_type_name() {
    let entries = chsink_harness::public_data("arrow").read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let streams =
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|e| e == "stream")));
    assert!(streams.len() >= 36, "only {} of the 36 streams are there", streams.len());
    let rig = rig("id UInt8");
    for stream in &streams {
        let json =
            flate2::read::GzDecoder::new(File::open(stream.with_extension("json.gz")).unwrap());
        let file: &Value = &serde_json::from_reader(std::io::BufReader::new(json)).unwrap();
        let fields =
            Vec::from_iter(list(&file["schema"]["fields"]).iter().map(|json| Field { json, file }));
        let has = |kind| fields.iter().any(|field| field.kind() == kind);
        // Of two fields with one name, the last wins.
        let is_last = |&at: &usize| fields[at + 1..].iter().all(|f| f.name() != fields[at].name());
        let positions = Vec::from_iter((0..fields.len()).filter(is_last));
        if has("interval") {
            let mut send = rig.command("send --config sink.json --format arrow");
            let refusal = Outcome::of(send.arg(stream)).exits(1).stderr;
            assert_mentions(&refusal, &[fields[0].name(), "has the type Interval("]);
        } else {
            assert_stores(&rig, stream, file, &positions);
        }
    }
}
