//! The official bindings write and read, and chsink must agree.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use chsink::job::Reader;
use chsink_harness::{Outcome, python};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::support::*;

/// Writes the same random rows to `binary.yson`, `text.yson` and `pretty.yson`.
const WRITE: &str = r#"
import pathlib, random, struct, sys
import yt_yson_bindings as bindings
from yt.yson import YsonUint64, to_yson_type

rng = random.Random(5)

def string() -> bytes:
    alphabet = rng.choice([bytes(range(256)), b'\0\1\7\xff0178af"\\;}', b"abc_.-%"])
    return bytes(rng.choices(alphabet, k=rng.choice([0, 1, 3, 15, 16, 63, 64, 200])))

def signed() -> int:
    return rng.choice([-1, 0]) ^ rng.getrandbits(rng.randint(0, 63))

def unsigned() -> object:
    return YsonUint64(rng.getrandbits(rng.randint(0, 64)))

def double() -> float:
    odd = [0.0, -0.0, 1.0, 5e-324, float("inf"), float("-inf"), float("nan")]
    return float(rng.choice([rng.choice(odd), struct.unpack("d", rng.randbytes(8))[0]]))

def value(depth: int) -> object:
    members = range(rng.randint(0, 4))
    match rng.randrange(9 if depth else 6):
        case 6: return [value(depth - 1) for _ in members]
        case 7: return {string(): value(depth - 1) for _ in members}
        case 8: return to_yson_type(value(0), attributes={b"a": value(depth - 1)}, encoding=None)
        case kind: return [string(), signed(), unsigned(), double(), rng.random() < 0.5, None][kind]

rows = [
    {b"id": n, b"s": string(), b"i": signed(), b"u": unsigned(), b"d": double(), b"any": value(3)}
    for n in range(300)
]
for form in ["binary", "text", "pretty"]:
    written = bindings.dumps(rows, yson_format=form, yson_type="list_fragment", encoding=None)
    pathlib.Path(sys.argv[1], form + ".yson").write_bytes(written)
"#;

/// Prints a file's rows in the form of [`Tagged`].
const READ: &str = r#"
import json, pathlib, struct, sys
import yt_yson_bindings as bindings
from yt.yson import YsonBoolean, YsonEntity, YsonUint64

def tagged(value: object) -> object:
    match value:
        case None | YsonEntity(): return None
        case bool() | YsonBoolean(): return bool(value)
        case YsonUint64(): return f"u{int(value)}"
        case int(): return f"i{int(value)}"
        case float(): return "dnan" if value != value else "d" + struct.pack(">d", value).hex()
        case bytes(): return "s" + value.hex()
        case list(): return [tagged(item) for item in value]
        case dict(): return {tagged(key): tagged(item) for key, item in value.items()}
    raise TypeError(value)

records = bindings.loads(pathlib.Path(sys.argv[1]).read_bytes(), yson_type="list_fragment", encoding=None)
print(json.dumps([tagged(record) for record in records if isinstance(record, dict)]))
"#;

/// Any value as JSON that keeps its type and all of its bits.
struct Tagged(Value);

fn tagged_string(bytes: &[u8]) -> String {
    bytes.iter().fold("s".into(), |text, byte| text + &format!("{byte:02x}"))
}

impl<'de> Deserialize<'de> for Tagged {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Tagging).map(Self)
    }
}

struct Tagging;

impl<'de> Visitor<'de> for Tagging {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YSON")
    }
    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }
    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(format!("i{number}").into())
    }
    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(format!("u{number}").into())
    }
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number.is_nan() {
            "dnan".into()
        } else {
            format!("d{:016x}", number.to_bits()).into()
        })
    }
    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(tagged_string(text.as_bytes()).into())
    }
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(tagged_string(bytes).into())
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element::<Tagged>().transpose());
        items.map(|item| Ok(item?.0)).collect()
    }
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let fields = std::iter::from_fn(|| fields.next_entry::<Tagged, Tagged>().transpose());
        fields.map(|field| field.map(|(k, v)| (k.0.as_str().unwrap().to_owned(), v.0))).collect()
    }
}

fn as_the_bindings_read(file: &Path) -> Vec<Value> {
    serde_json::from_str(&Outcome::of(python().args(["-c", READ]).arg(file)).exits(0).stdout)
        .unwrap()
}

#[track_caller]
fn assert_the_job_reader_reads(file: &Path, expected: &[Value]) {
    let mut reader = Reader::new(std::fs::File::open(file).unwrap()).buffer_bytes(100);
    for row in expected {
        assert_eq!(&reader.next_row().unwrap().unwrap().parse::<Tagged>().unwrap().0, row);
    }
    assert!(reader.next_row().unwrap().is_none());
}

/// SQL that gives a scalar column as [`Tagged`] does.
fn tagged_sql(column: &str, tagged: &Value) -> (&'static str, String) {
    match tagged.as_str().map(|text| text.as_bytes()[0]) {
        Some(b's') => ("String", format!("'s' || lower(hex({column}))")),
        Some(b'i') => ("Int64", format!("'i' || toString({column})")),
        Some(b'u') => ("UInt64", format!("'u' || toString({column})")),
        Some(_) => (
            "Float64",
            format!(
                "'d' || if(isNaN({column}), 'nan', \
                 leftPad(lower(hex(reinterpretAsUInt64({column}))), 16, '0'))"
            ),
        ),
        None => ("Bool", column.into()),
    }
}

/// Sends `file` to a table with a column for each of `names`, and compares what is stored.
#[track_caller]
fn assert_send_stores(file: &Path, expected: &[Value], names: &[&str]) {
    let field = |row: &Value, name: &str| row[tagged_string(name.as_bytes())].clone();
    let columns = BTreeMap::from_iter(names.iter().map(|&name| {
        let first = expected.iter().map(|row| field(row, name)).find(|value| !value.is_null());
        (name, tagged_sql(&format!("`{name}`"), &first.unwrap()))
    }));
    let definitions = columns.iter().map(|(name, (of, _))| format!("`{name}` Nullable({of})"));
    let rig = rig(&Vec::from_iter(definitions).join(", "));
    Outcome::of(rig.command("send --config sink.json --table t --format yson").arg(file)).exits(0);

    let selected = Vec::from_iter(columns.values().map(|(_, sql)| sql.as_str())).join(", ");
    let stored = rig.database.sorted(&format!("SELECT toJSONString(({selected})) FROM t"));
    let row = |row| Value::from_iter(columns.keys().map(|name| field(row, name))).to_string();
    let mut expected = Vec::from_iter(expected.iter().map(row));
    expected.sort();
    assert_eq!(stored, expected);
}

#[test]
fn what_the_bindings_write_reads_as_they_read_it() {
    let rig = Rig::new(BINARY);
    Outcome::of(python().args(["-c", WRITE]).arg(rig.path("."))).exits(0);
    for form in ["binary", "text", "pretty"] {
        let file = rig.path(&format!("{form}.yson"));
        let expected = as_the_bindings_read(&file);
        assert_eq!(expected.len(), 300);
        assert_the_job_reader_reads(&file, &expected);
        assert_send_stores(&file, &expected, &["id", "s", "i", "u", "d"]);
    }
}

fn captured_job_input() -> PathBuf {
    chsink_harness::public_data("yson/job_input_captured.bin")
}

#[test]
#[cfg_attr(not(has_public_data), ignore = "../shared/data is absent")]
fn a_real_jobs_input_reads_as_the_bindings_read_it() {
    let file = captured_job_input();
    let expected = as_the_bindings_read(&file);
    assert_eq!(expected.len(), 12);
    assert_the_job_reader_reads(&file, &expected);
    let names = "name int_min int_max int_neg uint_max pi neg_zero inf neg_inf nan tiny huge yes no \
                 empty utf8 not_utf8 lone_surrogate embedded_nul yson_punctuation newlines blob \
                 column_0123 index";
    assert_send_stores(&file, &expected, &Vec::from_iter(names.split(' ')));
}

#[test]
#[cfg_attr(not(has_public_data), ignore = "../shared/data is absent")]
fn a_real_jobs_tables_go_to_the_manifests_in_order() {
    let file = captured_job_input();
    let rig =
        rig("name String, numbers Array(UInt8), nested String, mixed Array(Nullable(String))");
    rig.database.create_table("second", "`index` UInt8, row UInt8, range Nullable(UInt8)");
    let columns =
        json!([{"name": "row", "from": "$row_index"}, {"name": "range", "from": "$range_index"}]);
    rig.configure(json!({"tables": [{"name": "t"}, {"name": "second", "columns": columns}]}));
    Outcome::of(rig.command("send --config sink.json --format yson").arg(file)).exits(0);
    assert_eq!(rig.database.count("t"), 7);
    assert_eq!(
        rig.database.query("SELECT numbers, nested, mixed FROM t WHERE name = 'composites'"),
        "[1,2,3,4,5]\t{\"inner\":[\"a\",{\"deep\":1}]}\t['1','two','true',NULL]"
    );
    assert_eq!(rig.database.count("second WHERE index = row AND range = 0"), 5);
}
