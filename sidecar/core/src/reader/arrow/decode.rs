//! Turns a record batch's buffers into arrays, and checks every length, offset and key.

use std::io::Read;
use std::rc::Rc;

use arrow_ipc::CompressionType;

use super::array::Array;
use super::batches::Dictionaries;
use super::buffer::{ArrowBuffer, Bits};
use super::limits::{ExpansionBudget, MAX_VALUES};
use super::messages::EncodedBatch;
use super::types::{ArrayLayout, ArrowType};
use super::{IpcError, damaged};
use crate::reader::integers::signed;

pub struct BatchDecoder<'a, 'b> {
    pub encoded: EncodedBatch<'a>,
    pub dictionaries: &'b Dictionaries<'a>,
    pub budget: &'b mut ExpansionBudget,
}

impl<'a> BatchDecoder<'a, '_> {
    /// Decodes the whole batch, as a struct of its columns.
    pub fn rows(mut self, value_type: &Rc<ArrowType>) -> Result<Array<'a>, IpcError> {
        let len = checked_length(self.encoded.rows)?;
        let rows = self.with_members(Array::without_buffers(value_type, len))?;
        if rows.members.iter().any(|column| column.len != rows.len) {
            return Err(damaged("a column is not as long as its record batch"));
        }
        if self.encoded.nodes.len() > 0 {
            return Err(damaged("a record batch has more arrays than its schema"));
        }
        Ok(rows)
    }

    /// Decodes the batch's next array, with its members.
    pub fn array(&mut self, value_type: &Rc<ArrowType>) -> Result<Array<'a>, IpcError> {
        let node = self.encoded.nodes.next().ok_or_else(missing_part)?;
        let mut array = Array::without_buffers(value_type, checked_length(node.length())?);
        let len = array.len;
        let has_validity = match value_type.layout {
            ArrayLayout::Null | ArrayLayout::Runs => false,
            ArrayLayout::Union { .. } => self.encoded.unions_have_validity,
            _ => true,
        };
        if has_validity {
            if node.null_count() == 0 {
                self.encoded.buffers.next();
            } else {
                array.valid = Bits(self.buffer(len.div_ceil(8))?);
            }
        }
        let offset_bytes = |width| if len == 0 { 0 } else { (len + 1) * width };
        match value_type.layout {
            ArrayLayout::Bits => array.data = self.buffer(len.div_ceil(8))?,
            ArrayLayout::Fixed(width) => array.data = self.buffer(len * width)?,
            ArrayLayout::Bytes(width) => {
                array.index = self.buffer(offset_bytes(width))?;
                array.data = self.buffer(0)?;
            }
            ArrayLayout::Views => {
                array.index = self.buffer(len * 16)?;
                for _ in 0..self.encoded.heap_counts.next().ok_or_else(missing_part)? {
                    array.heaps.push(self.buffer(0)?);
                }
            }
            ArrayLayout::List(width) => array.index = self.buffer(offset_bytes(width))?,
            ArrayLayout::ListViews(width) => {
                array.index = self.buffer(len * width)?;
                array.data = self.buffer(len * width)?;
            }
            ArrayLayout::Union { dense, .. } => {
                array.data = self.buffer(len)?;
                if dense {
                    array.index = self.buffer(len * 4)?;
                }
            }
            ArrayLayout::Dictionary { .. } => {
                array.index = self.buffer(len * value_type.member(0).width())?;
            }
            ArrayLayout::Null
            | ArrayLayout::FixedList { .. }
            | ArrayLayout::Struct
            | ArrayLayout::Runs => {}
        }
        self.with_members(array)
    }

    /// Gives `array` its members, and then checks it against them.
    fn with_members(&mut self, mut array: Array<'a>) -> Result<Array<'a>, IpcError> {
        if let ArrayLayout::Dictionary { id } = array.value_type.layout {
            let dictionary = self.dictionaries.get(&id).ok_or_else(missing_part)?;
            array.members.push(Rc::clone(&dictionary.values));
        } else {
            for member in &array.value_type.members {
                array.members.push(self.array(&member.value_type)?.into());
            }
        }
        match find_flaw(&array) {
            Some(flaw) => Err(damaged(flaw)),
            None => Ok(array),
        }
    }

    /// Takes the batch's next buffer, which must hold at least `min_len` bytes once decompressed.
    fn buffer(&mut self, min_len: usize) -> Result<ArrowBuffer<'a>, IpcError> {
        let location = self.encoded.buffers.next().ok_or_else(missing_part)?;
        let start = location.offset() as usize;
        let len = location.length() as usize;
        let sent = start.checked_add(len).and_then(|end| self.encoded.body.part(start..end));
        let sent = sent.ok_or_else(|| damaged("a buffer lies outside its message"))?;
        let buffer = match self.encoded.codec {
            Some(codec) if len > 0 => self.decompress(codec, sent)?,
            // Buffers may overlap, so even uncompressed ones can add up to more than was sent.
            _ => self.budget.spend_bytes(len as u64).map(|()| sent)?,
        };
        if buffer.len() < min_len {
            return Err(damaged("a buffer is shorter than its array"));
        }
        Ok(buffer)
    }

    fn decompress(
        &mut self,
        codec: CompressionType,
        sent: ArrowBuffer<'a>,
    ) -> Result<ArrowBuffer<'a>, IpcError> {
        let corrupt = || damaged("a buffer does not decompress to its stated length");
        // The first eight bytes give the decompressed length, or -1 if the rest is not compressed.
        let compressed = sent.part(8..sent.len()).ok_or_else(corrupt)?;
        let len = match signed(&sent[..8]) {
            -1 => return self.budget.spend_bytes(compressed.len() as u64).map(|()| compressed),
            0 => return Ok(ArrowBuffer::default()),
            len => u64::try_from(len).map_err(|_| corrupt())?,
        };
        self.budget.spend_bytes(len.max(compressed.len() as u64))?;
        let mut decompressed = Vec::new();
        decompressed.try_reserve_exact(len as usize).map_err(std::io::Error::from)?;
        let read = match codec {
            CompressionType::LZ4_FRAME => lz4_flex::frame::FrameDecoder::new(&*compressed)
                .take(len + 1)
                .read_to_end(&mut decompressed),
            CompressionType::ZSTD => zstd::bulk::Decompressor::new()?
                .decompress_to_buffer(&compressed, &mut decompressed),
            _ => return Err(damaged("its compression is neither lz4 nor zstd")),
        };
        if read.is_ok_and(|read| read as u64 == len) {
            Ok(ArrowBuffer::Owned(decompressed))
        } else {
            Err(corrupt())
        }
    }
}

fn missing_part() -> IpcError {
    damaged("a record batch lacks a part of what its schema names")
}

fn checked_length(claimed: i64) -> Result<usize, IpcError> {
    match u64::try_from(claimed) {
        Ok(len @ ..=MAX_VALUES) => Ok(len as usize),
        Ok(_) => Err(IpcError::TooLarge(format!("has an array of more than {MAX_VALUES} values"))),
        Err(_) => Err(damaged("an array's length is negative")),
    }
}

/// Says what is wrong if `array` points at anything that is not there. Each loop here runs over a
/// buffer that was charged to the budget, which bounds its time.
fn find_flaw(array: &Array) -> Option<&'static str> {
    let mut rows = 0..array.len;
    let members = &array.members;
    let mut valid = rows.clone().filter(|row| array.valid.get(*row));
    // How many items, bytes, dictionary values or runs there are to point at.
    let available = members.first().map_or(array.data.len(), |items| items.len);
    let (is_sound, flaw) = match array.value_type.layout {
        _ if array.len == 0 => return None,
        ArrayLayout::Null | ArrayLayout::Bits | ArrayLayout::Fixed(_) => return None,
        ArrayLayout::Bytes(width) | ArrayLayout::List(width) => {
            let offsets = (0..=array.len).map(|row| array.index.offset(width, row));
            (
                offsets.chain([available]).is_sorted(),
                "offsets fall, or pass the end of their values",
            )
        }
        ArrayLayout::Views => {
            (valid.all(|row| array.view(row).is_some()), "a view lies outside its buffer")
        }
        ArrayLayout::ListViews(_) => {
            let within = |row| array.span(row..row + 1).end <= available;
            (valid.all(within), "a list view lies outside its values")
        }
        ArrayLayout::FixedList { .. } => (array.span(rows).end <= available, "a list lacks items"),
        ArrayLayout::Struct => {
            (members.iter().all(|member| member.len >= array.len), "a field lacks values")
        }
        ArrayLayout::Union { .. } => {
            let found =
                |row| array.union_choice(row).is_some_and(|(member, at)| at < members[member].len);
            (rows.all(found), "a union names a member or a value that it lacks")
        }
        ArrayLayout::Dictionary { .. } => {
            (valid.all(|row| array.key(row) < available), "a key is not in its dictionary")
        }
        ArrayLayout::Runs => {
            // This is `None` unless the ends rise.
            let last_end =
                (0..available).map(|run| array.run_end(run)).try_fold(0, |before, end| {
                    (before < end && end <= i64::MAX as usize).then_some(end)
                });
            (
                last_end >= Some(array.len) && members[1].len >= available,
                "runs do not cover their array",
            )
        }
    };
    (!is_sound).then_some(flaw)
}
