//! The records of a stream: where each ends, and what the control records say.
//!
//! The spill names rows by number, so what counts as a row here must never change.

use serde::{Deserialize, Serialize};

use super::brackets::Brackets;
use super::cursor::{STRING, UINT};
use super::{YsonCursor, YsonError, YsonToken, is_default, text};
use crate::reader::Shape;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where a row came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Indexes {
    #[serde(skip_serializing_if = "is_default")]
    pub table: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub range: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub tablet: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub row: Option<u64>,
    /// How many key switches came before it.
    #[serde(skip_serializing_if = "is_default")]
    pub group: u64,
}

impl Indexes {
    #[inline(always)]
    pub fn pass_row(&mut self) {
        self.row = self.row.map(|row| row.saturating_add(1));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamItem {
    Row,
    /// A row that is misspelt, but whose end is known.
    BrokenRow(YsonError),
    KeySwitch,
    /// Any other control record.
    Control,
    /// White space and separators.
    Gap,
}

/// A record whose end is not known.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub fault: YsonError,
    /// Where it ends at the earliest, going by the lengths of its strings.
    pub least_end: usize,
    /// More input could show its end.
    pub open: bool,
}

/// Whether the first token is text. Writers use one kind throughout.
pub fn starts_as_text(bytes: &[u8]) -> bool {
    let first = bytes.iter().find(|byte| byte.is_ascii_alphanumeric() || is_tag(**byte));
    !first.is_some_and(|&byte| is_tag(byte))
}

pub fn is_tag(byte: u8) -> bool {
    (STRING..=UINT).contains(&byte)
}

/// Where the next record starts. Any number of separators may come before it, and files that were
/// joined with `cat` keep their byte-order marks.
#[inline(always)]
pub fn skip_gap(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at += match bytes.get(at..).unwrap_or_default() {
            [b'{', ..] => return at,
            &[byte, ..] if byte == b';' || text::is_space(byte) => 1,
            rest if rest.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
            _ => return at,
        };
    }
}

/// Reads the record at `start` and gives its end. A control record is applied to `indexes`. More
/// input may follow unless `last`.
#[inline]
pub fn record(
    bytes: &[u8],
    start: usize,
    last: bool,
    indexes: &mut Indexes,
) -> Result<(StreamItem, usize), Stop> {
    let mut cursor = YsonCursor::new(bytes, start);
    let shape = cursor.shape();
    match cursor.skip() {
        // A number or a word may go on.
        Ok(()) if shape == Shape::Scalar && cursor.at == bytes.len() && !last => {
            Err(Stop { fault: YsonError::Cut, least_end: cursor.at, open: true })
        }
        Ok(()) if shape == Shape::Null && bytes[start] == b'<' => {
            let item = control(YsonCursor::new(bytes, start), indexes);
            item.map(|item| (item, cursor.at)).map_err(|fault| Stop {
                fault,
                least_end: cursor.at,
                open: false,
            })
        }
        Ok(()) => Ok((StreamItem::Row, cursor.at)),
        Err(fault) => broken(cursor, start, shape, fault),
    }
}

#[cold]
fn broken(
    cursor: YsonCursor,
    start: usize,
    shape: Shape,
    fault: YsonError,
) -> Result<(StreamItem, usize), Stop> {
    let stop = |fault, open| Err(Stop { fault, least_end: cursor.at, open });
    match fault {
        YsonError::Length => return stop(fault, false),
        YsonError::Cut => return stop(fault, true),
        // What looks misspelt at the very end may only be incomplete.
        _ if BYTE_ORDER_MARK.starts_with(cursor.rest()) => return stop(YsonError::Cut, true),
        _ if !matches!(shape, Shape::List | Shape::Map) => return stop(fault, false),
        _ => {}
    }
    let (record, mut brackets) = (&cursor.bytes[start..], Brackets::default());
    // The row's own attributes end first.
    let end = std::iter::from_fn(|| brackets.next_end(record)).find(|&end| start + end > cursor.at);
    // After a fault in binary, the bytes of a string could pass for brackets, and then for rows.
    let trusted = !brackets.met_binary || fault == YsonError::TooDeep;
    match end {
        Some(end) if trusted => Ok((StreamItem::BrokenRow(fault), start + end)),
        _ => stop(fault, trusted),
    }
}

/// Applies the attributes that `cursor` is at. Those that are not known here are passed over.
fn control(mut cursor: YsonCursor, indexes: &mut Indexes) -> Result<StreamItem, YsonError> {
    let index = |cursor: &mut YsonCursor| match cursor.token() {
        Ok(YsonToken::Int(index @ 0..)) => Ok(index as u64),
        Ok(YsonToken::UInt(index)) => Ok(index),
        _ => Err(YsonError::Control),
    };
    let (mut next, mut switch) = (*indexes, false);
    cursor.enter()?;
    while let Some(key) = cursor.next_key(b'>')? {
        match &*key.decode() {
            b"table_index" => next.table = index(&mut cursor)?,
            b"range_index" => next.range = Some(index(&mut cursor)?),
            b"tablet_index" => next.tablet = Some(index(&mut cursor)?),
            b"row_index" => next.row = Some(index(&mut cursor)?),
            b"key_switch" => match cursor.token() {
                Ok(YsonToken::Bool(flag)) => switch = flag,
                _ => return Err(YsonError::Control),
            },
            _ => cursor.skip()?,
        }
    }
    *indexes = Indexes { group: next.group.saturating_add(switch.into()), ..next };
    Ok(if switch { StreamItem::KeySwitch } else { StreamItem::Control })
}

/// Says where reading stopped. In binary, a `line` is a record.
pub fn unreadable(fault: YsonError, text: bool, line: u64, offset: u64) -> String {
    match text {
        true => format!("cannot read past the record on line {line}: {fault}"),
        false => format!("cannot read past record {line}, at byte {offset}: {fault}"),
    }
}
