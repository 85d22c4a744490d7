//! Writes the answer to a question in the format that the client asks for.

use chsink_core::reader::json_text;
use chsink_core::schema::varint::{put_text, put_varint};

use super::error::{Exception, ExceptionCode};
use super::format::{ClickHouseFormat, FormatFamily, FormatHeader};

/// From this revision on, a Native block begins with [`BLOCK_INFO`].
const REVISION_WITH_BLOCK_INFO: u64 = 51903;
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];
/// From this revision on, each column of a Native block says whether it is sparse.
const REVISION_WITH_SERIALIZATION: u64 = 54454;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResultCell {
    UInt8(u8),
    UInt64(u64),
    String(String),
}

impl ResultCell {
    pub fn of(text: &str) -> Self {
        Self::String(text.into())
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::UInt8(_) => "UInt8",
            Self::UInt64(_) => "UInt64",
            Self::String(_) => "String",
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::UInt8(number) => number.to_string(),
            Self::UInt64(number) => number.to_string(),
            Self::String(text) => text.clone(),
        }
    }

    fn write_binary(&self, out: &mut Vec<u8>) {
        match self {
            Self::UInt8(number) => out.push(*number),
            Self::UInt64(number) => out.extend(number.to_le_bytes()),
            Self::String(text) => put_text(out, text.as_bytes()),
        }
    }

    fn write_text(&self, family: FormatFamily, out: &mut Vec<u8>) {
        match (self, family) {
            (Self::String(text), FormatFamily::Json) => {
                json_text::write_string(text.as_bytes(), out)
            }
            (Self::String(text), FormatFamily::Csv) => {
                out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            (Self::String(text), _) => write_tsv_escaped(text, out),
            _ => out.extend(self.text().bytes()),
        }
    }
}

fn write_tsv_escaped(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            b'\\' | b'\'' => out.extend([b'\\', byte]),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}

pub struct ResultColumn {
    pub name: String,
    pub type_name: &'static str,
}

impl ResultColumn {
    pub fn new(name: &str, type_name: &'static str) -> Self {
        Self { name: name.into(), type_name }
    }
}

pub struct ResultSet {
    pub columns: Vec<ResultColumn>,
    pub rows: Vec<Vec<ResultCell>>,
}

impl ResultSet {
    /// `revision` is the client's `client_protocol_version`.
    pub fn write(&self, format: ClickHouseFormat, revision: u64) -> Result<Vec<u8>, Exception> {
        let mut out = Vec::new();
        let header = self.header_rows(format.header);
        match format.family {
            FormatFamily::Native => self.write_native(revision, &mut out),
            FormatFamily::RowBinary { defaults: false } => {
                if !header.is_empty() {
                    put_varint(&mut out, self.columns.len());
                }
                for cell in header.iter().chain(&self.rows).flatten() {
                    cell.write_binary(&mut out);
                }
            }
            FormatFamily::Csv | FormatFamily::Tsv | FormatFamily::Json => {
                for row in header.iter().chain(&self.rows) {
                    self.write_line(row, format.family, &mut out);
                }
            }
            _ => {
                let message = "answers come as TabSeparated, CSV, JSONEachRow, RowBinary or Native";
                return Err(ExceptionCode::UNKNOWN_FORMAT.because(message));
            }
        }
        Ok(out)
    }

    fn header_rows(&self, header: FormatHeader) -> Vec<Vec<ResultCell>> {
        let names = self.columns.iter().map(|column| ResultCell::of(&column.name)).collect();
        let types = self.columns.iter().map(|column| ResultCell::of(column.type_name)).collect();
        match header {
            FormatHeader::None => vec![],
            FormatHeader::Names => vec![names],
            FormatHeader::NamesAndTypes => vec![names, types],
        }
    }

    fn write_line(&self, row: &[ResultCell], family: FormatFamily, out: &mut Vec<u8>) {
        let is_json = family == FormatFamily::Json;
        let separator = if family == FormatFamily::Tsv { b'\t' } else { b',' };
        if is_json {
            out.push(b'{');
        }
        for (index, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
            if index > 0 {
                out.push(separator);
            }
            if is_json {
                json_text::write_string(column.name.as_bytes(), out);
                out.push(b':');
            }
            cell.write_text(family, out);
        }
        if is_json {
            out.push(b'}');
        }
        out.push(b'\n');
    }

    fn write_native(&self, revision: u64, out: &mut Vec<u8>) {
        if revision >= REVISION_WITH_BLOCK_INFO {
            out.extend(BLOCK_INFO);
        }
        put_varint(out, self.columns.len());
        put_varint(out, self.rows.len());
        for (index, ResultColumn { name, type_name }) in self.columns.iter().enumerate() {
            put_text(out, name.as_bytes());
            put_text(out, type_name.as_bytes());
            if revision >= REVISION_WITH_SERIALIZATION {
                // The column is not sparse.
                out.push(0);
            }
            for row in &self.rows {
                row[index].write_binary(out);
            }
        }
    }
}
