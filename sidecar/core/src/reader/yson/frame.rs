//! Finds where each record ends, and applies what the control records say.
//!
//! The spill names rows by number, so what counts as a row here must never change.

use serde::{Deserialize, Serialize};

use super::brackets::BracketScanner;
use super::cursor::{STRING, UINT};
use super::{YsonCursor, YsonError, YsonToken, is_default, text};
use crate::reader::{BYTE_ORDER_MARK, Shape};

/// Where a row came from, as the control records before it say.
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
    /// How many key switches came before the row.
    #[serde(skip_serializing_if = "is_default")]
    pub group: u64,
}

impl Indexes {
    #[inline(always)]
    pub fn advance_row(&mut self) {
        self.row = self.row.map(|row| row.saturating_add(1));
    }
}

/// What a stretch of the input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamItem {
    Row,
    /// A row that is misspelt, but whose end is known.
    BrokenRow(YsonError),
    /// The control record that separates two groups of a reduce.
    KeySwitch,
    /// Any other control record.
    Control,
    /// White space and separators.
    Gap,
}

/// A record whose end is not known.
#[derive(Clone, Copy, Debug)]
pub struct UnfinishedRecord {
    pub error: YsonError,
    /// The earliest offset at which the record can end, going by the lengths of its strings.
    pub min_end: usize,
    /// Whether more input could show the record's end.
    pub needs_more_input: bool,
}

/// Whether the first token is text and not binary. Writers use one kind throughout.
pub fn starts_as_text(bytes: &[u8]) -> bool {
    let first = bytes.iter().find(|byte| byte.is_ascii_alphanumeric() || is_tag(**byte));
    !first.is_some_and(|&byte| is_tag(byte))
}

/// Whether `byte` starts a binary token.
pub fn is_tag(byte: u8) -> bool {
    (STRING..=UINT).contains(&byte)
}

/// Returns the offset of the next record from `at` on. Any number of separators may come before it,
/// and so may byte-order marks, which files keep when they are joined with `cat`.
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

/// Reads the record at `start`, and returns what it is and where it ends. A control record is
/// applied to `indexes`. `input_ended` says that no bytes will follow `bytes`.
#[inline]
pub fn read_record(
    bytes: &[u8],
    start: usize,
    input_ended: bool,
    indexes: &mut Indexes,
) -> Result<(StreamItem, usize), UnfinishedRecord> {
    let mut cursor = YsonCursor::new(bytes, start);
    let shape = cursor.shape();
    match cursor.skip() {
        // A number or a word may continue in bytes that have not arrived.
        Ok(()) if shape == Shape::Scalar && cursor.at == bytes.len() && !input_ended => {
            Err(UnfinishedRecord {
                error: YsonError::Cut,
                min_end: cursor.at,
                needs_more_input: true,
            })
        }
        // A control record is an entity with attributes.
        Ok(()) if shape == Shape::Null && bytes[start] == b'<' => {
            match apply_control(YsonCursor::new(bytes, start), indexes) {
                Ok(item) => Ok((item, cursor.at)),
                Err(error) => {
                    Err(UnfinishedRecord { error, min_end: cursor.at, needs_more_input: false })
                }
            }
        }
        Ok(()) => Ok((StreamItem::Row, cursor.at)),
        Err(error) => find_broken_end(cursor, start, shape, error),
    }
}

/// Looks for the end of the record at `start`, in which `cursor` has met `error`.
#[cold]
fn find_broken_end(
    cursor: YsonCursor,
    start: usize,
    shape: Shape,
    error: YsonError,
) -> Result<(StreamItem, usize), UnfinishedRecord> {
    let needs_input =
        |error| Err(UnfinishedRecord { error, min_end: cursor.at, needs_more_input: true });
    let hopeless =
        |error| Err(UnfinishedRecord { error, min_end: cursor.at, needs_more_input: false });
    match error {
        YsonError::Length => return hopeless(error),
        YsonError::Cut => return needs_input(error),
        // What looks misspelt at the very end may only be incomplete.
        _ if BYTE_ORDER_MARK.starts_with(cursor.rest()) => return needs_input(YsonError::Cut),
        _ if !matches!(shape, Shape::List | Shape::Map) => return hopeless(error),
        _ => {}
    }
    let record = &cursor.bytes[start..];
    let mut brackets = BracketScanner::default();
    // The row's own attributes end before the row does, so an end before the error is passed over.
    let end = std::iter::from_fn(|| brackets.next_end(record)).find(|&end| start + end > cursor.at);
    // After an error in binary, the bytes of a string could pass for brackets, and then for rows.
    if brackets.met_binary && error != YsonError::TooDeep {
        return hopeless(error);
    }
    match end {
        Some(end) => Ok((StreamItem::BrokenRow(error), start + end)),
        None => needs_input(error),
    }
}

/// Applies the control record that `cursor` is at to `indexes`. Unknown attributes are ignored, and
/// an error leaves `indexes` as they were.
fn apply_control(mut cursor: YsonCursor, indexes: &mut Indexes) -> Result<StreamItem, YsonError> {
    let index = |cursor: &mut YsonCursor| match cursor.token() {
        Ok(YsonToken::Int(index @ 0..)) => Ok(index as u64),
        Ok(YsonToken::UInt(index)) => Ok(index),
        _ => Err(YsonError::Control),
    };
    let mut next = *indexes;
    let mut is_key_switch = false;
    cursor.enter()?;
    while let Some(key) = cursor.next_key(b'>')? {
        match &*key.decode() {
            b"table_index" => next.table = index(&mut cursor)?,
            b"range_index" => next.range = Some(index(&mut cursor)?),
            b"tablet_index" => next.tablet = Some(index(&mut cursor)?),
            b"row_index" => next.row = Some(index(&mut cursor)?),
            b"key_switch" => match cursor.token() {
                Ok(YsonToken::Bool(flag)) => is_key_switch = flag,
                _ => return Err(YsonError::Control),
            },
            _ => cursor.skip()?,
        }
    }
    *indexes = Indexes { group: next.group.saturating_add(is_key_switch.into()), ..next };
    Ok(if is_key_switch { StreamItem::KeySwitch } else { StreamItem::Control })
}

/// The message for a record that stops the reading. In binary input, `line` counts records.
pub fn unreadable_message(error: YsonError, is_text: bool, line: u64, offset: u64) -> String {
    if is_text {
        format!("cannot read past the record on line {line}: {error}")
    } else {
        format!("cannot read past record {line}, at byte {offset}: {error}")
    }
}
