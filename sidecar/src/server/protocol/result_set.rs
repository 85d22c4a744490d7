//! Writes the answer to a question in the format that the client asks for.

use chsink_core::reader::json_text;
use chsink_core::schema::varint::{put_text, put_varint};
use serde_json::{Value, json};

use super::error::{Exception, ExceptionCode};
use super::format::{ClickHouseFormat, FormatFamily, FormatHeader};

/// From this revision on, a Native block begins with [`BLOCK_INFO`].
const REVISION_WITH_BLOCK_INFO: u64 = 51903;
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];
/// From this revision on, each column of a Native block says whether it is sparse.
const REVISION_WITH_SERIALIZATION: u64 = 54454;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResultCell {
    Number(i128),
    String(String),
}

impl ResultCell {
    pub fn of(text: &str) -> Self {
        Self::String(text.into())
    }

    pub fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::String(text) => text.clone(),
        }
    }

    fn write_binary(&self, column: &ResultColumn, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => out.extend(&number.to_le_bytes()[..column.integer_bytes()]),
            Self::String(text) => put_text(out, text.as_bytes()),
        }
    }

    fn write_text(&self, column: &ResultColumn, style: &AnswerStyle, out: &mut Vec<u8>) {
        let is_quoted =
            style.format.all_strings || style.quotes_64_bits && column.integer_bytes() == 8;
        match (self, style.format.family) {
            (Self::String(text), FormatFamily::Csv) => {
                out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            (_, FormatFamily::Csv | FormatFamily::Tsv | FormatFamily::Tskv) => {
                write_tsv_escaped(&self.text(), b'\'', out)
            }
            (Self::Number(number), _) if !is_quoted => out.extend(number.to_string().bytes()),
            _ => json_text::write_string(self.text().as_bytes(), out),
        }
    }
}

/// `special` is escaped too: a quote in a value, and `=` in a name of TSKV.
fn write_tsv_escaped(text: &str, special: u8, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            _ if byte == b'\\' || byte == special => out.extend([b'\\', byte]),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}

#[derive(Clone)]
pub struct ResultColumn {
    pub name: String,
    pub type_name: String,
}

impl ResultColumn {
    pub fn new(name: &str, type_name: &str) -> Self {
        Self { name: name.into(), type_name: type_name.into() }
    }

    /// Zero unless the type is an integer.
    fn integer_bytes(&self) -> usize {
        self.type_name.rsplit("Int").next().and_then(|bits| bits.parse().ok()).unwrap_or(0) / 8
    }
}

/// How a client wants its answer.
pub struct AnswerStyle {
    pub format: ClickHouseFormat,
    /// The client's `client_protocol_version`.
    pub revision: u64,
    /// Whether JSON has integers of 64 bits as strings.
    pub quotes_64_bits: bool,
}

pub struct ResultSet {
    pub columns: Vec<ResultColumn>,
    pub rows: Vec<Vec<ResultCell>>,
}

impl ResultSet {
    pub fn write(&self, style: &AnswerStyle) -> Result<Vec<u8>, Exception> {
        let mut out = Vec::new();
        let header = self.header_rows(style.format.header);
        match style.format.family {
            // ClickHouse writes no block without rows.
            FormatFamily::Native if self.rows.is_empty() => {}
            FormatFamily::Native => self.write_native(style.revision, &mut out),
            FormatFamily::RowBinary { defaults: false } => {
                if !header.is_empty() {
                    put_varint(&mut out, self.columns.len());
                }
                for row in header.iter().chain(&self.rows) {
                    for (cell, column) in row.iter().zip(&self.columns) {
                        cell.write_binary(column, &mut out);
                    }
                }
            }
            FormatFamily::JsonDocument { .. } => self.write_document(style, &mut out),
            FormatFamily::RowBinary { .. }
            | FormatFamily::JsonWhole
            | FormatFamily::Values
            | FormatFamily::Arrow => {
                let message = "answers come as TabSeparated, TSKV, CSV, JSON, JSONEachRow or their \
                               compact forms, RowBinary or Native";
                return Err(ExceptionCode::UNKNOWN_FORMAT.because(message));
            }
            _ => {
                for row in header.iter().chain(&self.rows) {
                    self.write_row(row, style, &mut out);
                    out.push(b'\n');
                }
            }
        }
        Ok(out)
    }

    fn header_rows(&self, header: FormatHeader) -> Vec<Vec<ResultCell>> {
        let names = self.columns.iter().map(|column| ResultCell::of(&column.name)).collect();
        let types = self.columns.iter().map(|column| ResultCell::of(&column.type_name)).collect();
        match header {
            FormatHeader::None => vec![],
            FormatHeader::Names => vec![names],
            FormatHeader::NamesAndTypes => vec![names, types],
        }
    }

    /// Writes a row of a text format, without its line break.
    fn write_row(&self, row: &[ResultCell], style: &AnswerStyle, out: &mut Vec<u8>) {
        let family = style.format.family;
        let [open, separator, close] = match family {
            FormatFamily::Tsv | FormatFamily::Tskv => ["", "\t", ""],
            FormatFamily::Csv => ["", ",", ""],
            FormatFamily::JsonCompact | FormatFamily::JsonDocument { compact: true } => {
                ["[", ", ", "]"]
            }
            _ => ["{", ",", "}"],
        };
        out.extend(open.bytes());
        for (index, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
            if index > 0 {
                out.extend(separator.bytes());
            }
            if open == "{" {
                json_text::write_string(column.name.as_bytes(), out);
                out.push(b':');
            } else if family == FormatFamily::Tskv {
                write_tsv_escaped(&column.name, b'=', out);
                out.push(b'=');
            }
            cell.write_text(column, style, out);
        }
        out.extend(close.bytes());
    }

    fn write_document(&self, style: &AnswerStyle, out: &mut Vec<u8>) {
        let meta = self.columns.iter().map(|it| json!({"name": it.name, "type": it.type_name}));
        out.extend(format!(r#"{{"meta":{},"data":["#, Value::from_iter(meta)).bytes());
        for (index, row) in self.rows.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            self.write_row(row, style, out);
        }
        let statistics = json!({"elapsed": 0, "rows_read": 0, "bytes_read": 0});
        out.extend(
            format!("],\"rows\":{},\"statistics\":{statistics}}}\n", self.rows.len()).bytes(),
        );
    }

    fn write_native(&self, revision: u64, out: &mut Vec<u8>) {
        if revision >= REVISION_WITH_BLOCK_INFO {
            out.extend(BLOCK_INFO);
        }
        put_varint(out, self.columns.len());
        put_varint(out, self.rows.len());
        for (index, column) in self.columns.iter().enumerate() {
            put_text(out, column.name.as_bytes());
            put_text(out, column.type_name.as_bytes());
            if revision >= REVISION_WITH_SERIALIZATION {
                // The column is not sparse.
                out.push(0);
            }
            for row in &self.rows {
                row[index].write_binary(column, out);
            }
        }
    }
}
