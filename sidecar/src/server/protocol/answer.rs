//! The answer to a question, in the format that the client asks for.

use chsink_core::reader::json_text;
use chsink_core::schema::varint::{put_text, put_varint};

use super::error::{Code, Exception};
use super::format::{Family, Header, Wire};

/// From this revision on, a Native block begins with its details.
const REVISION_WITH_BLOCK_INFO: u64 = 51903;
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];
/// From this one on, each of its columns says whether it is sparse.
const REVISION_WITH_SERIALIZATION: u64 = 54454;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    UInt8(u8),
    UInt64(u64),
    String(String),
}

impl Cell {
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

    fn write_text(&self, family: Family, out: &mut Vec<u8>) {
        match (self, family) {
            (Self::String(text), Family::Json) => json_text::write_string(text.as_bytes(), out),
            (Self::String(text), Family::Csv) => {
                out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            (Self::String(text), _) => text.bytes().for_each(|byte| match byte {
                b'\\' | b'\'' => out.extend([b'\\', byte]),
                b'\t' => out.extend(b"\\t"),
                b'\n' => out.extend(b"\\n"),
                b'\r' => out.extend(b"\\r"),
                _ => out.push(byte),
            }),
            _ => out.extend(self.text().bytes()),
        }
    }
}

pub struct Answer {
    /// Names and types.
    pub columns: Vec<(String, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
}

impl Answer {
    /// `revision` is the client's `client_protocol_version`.
    pub fn write(&self, wire: Wire, revision: u64) -> Result<Vec<u8>, Exception> {
        let mut out = Vec::new();
        let header = self.header(wire.header);
        match wire.family {
            Family::Native => self.write_native(revision, &mut out),
            Family::RowBinary { defaults: false } => {
                if !header.is_empty() {
                    put_varint(&mut out, self.columns.len());
                }
                header
                    .iter()
                    .chain(&self.rows)
                    .flatten()
                    .for_each(|cell| cell.write_binary(&mut out));
            }
            Family::Csv | Family::Tsv | Family::Json => {
                header
                    .iter()
                    .chain(&self.rows)
                    .for_each(|row| self.write_line(row, wire.family, &mut out));
            }
            _ => {
                let message = "answers come as TabSeparated, CSV, JSONEachRow, RowBinary or Native";
                return Err(Code::UNKNOWN_FORMAT.because(message));
            }
        }
        Ok(out)
    }

    fn header(&self, header: Header) -> Vec<Vec<Cell>> {
        let (names, types) =
            self.columns.iter().map(|(name, of)| (Cell::of(name), Cell::of(of))).unzip();
        match header {
            Header::None => vec![],
            Header::Names => vec![names],
            Header::NamesAndTypes => vec![names, types],
        }
    }

    fn write_line(&self, row: &[Cell], family: Family, out: &mut Vec<u8>) {
        let is_json = family == Family::Json;
        out.extend(is_json.then_some(b'{'));
        for (index, (cell, (name, _))) in row.iter().zip(&self.columns).enumerate() {
            out.extend((index > 0).then_some(if family == Family::Tsv { b'\t' } else { b',' }));
            if is_json {
                json_text::write_string(name.as_bytes(), out);
                out.push(b':');
            }
            cell.write_text(family, out);
        }
        out.extend(is_json.then_some(b'}'));
        out.push(b'\n');
    }

    fn write_native(&self, revision: u64, out: &mut Vec<u8>) {
        if revision >= REVISION_WITH_BLOCK_INFO {
            out.extend(BLOCK_INFO);
        }
        put_varint(out, self.columns.len());
        put_varint(out, self.rows.len());
        for (index, (name, type_name)) in self.columns.iter().enumerate() {
            put_text(out, name.as_bytes());
            put_text(out, type_name.as_bytes());
            out.extend((revision >= REVISION_WITH_SERIALIZATION).then_some(0));
            self.rows.iter().for_each(|row| row[index].write_binary(out));
        }
    }
}
