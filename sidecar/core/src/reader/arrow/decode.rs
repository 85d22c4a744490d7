//! A record batch's buffers into arrays, with every length, offset and key checked.

use std::io::Read;
use std::rc::Rc;

use arrow_ipc::CompressionType;

use super::array::Array;
use super::batches::Dictionaries;
use super::buffer::{Bits, Buffer};
use super::limits::{Allowance, MOST_VALUES};
use super::messages::Encoded;
use super::types::{Layout, Type};
use super::{Unreadable, damaged};
use crate::reader::integers::signed;

pub struct Decoder<'a, 'b> {
    pub encoded: Encoded<'a>,
    pub dictionaries: &'b Dictionaries<'a>,
    pub allowance: &'b mut Allowance,
}

impl<'a> Decoder<'a, '_> {
    /// The batch as a struct of its columns.
    pub fn rows(mut self, of: &Rc<Type>) -> Result<Array<'a>, Unreadable> {
        let rows = self.with_members(Array::bare(of, length(self.encoded.rows)?))?;
        if rows.members.iter().any(|column| column.len != rows.len) {
            return Err(damaged("a column is not as long as its record batch"));
        }
        if self.encoded.nodes.len() > 0 {
            return Err(damaged("a record batch has more arrays than its schema"));
        }
        Ok(rows)
    }

    pub fn array(&mut self, of: &Rc<Type>) -> Result<Array<'a>, Unreadable> {
        let node = self.encoded.nodes.next().ok_or_else(lacking)?;
        let mut array = Array::bare(of, length(node.length())?);
        let len = array.len;
        let has_validity = match of.layout {
            Layout::Null | Layout::Runs => false,
            Layout::Union { .. } => self.encoded.old_unions,
            _ => true,
        };
        if has_validity {
            match node.null_count() {
                0 => drop(self.encoded.buffers.next()),
                _ => array.valid = Bits(self.buffer(len.div_ceil(8))?),
            }
        }
        let offsets = |width| if len == 0 { 0 } else { (len + 1) * width };
        match of.layout {
            Layout::Bits => array.data = self.buffer(len.div_ceil(8))?,
            Layout::Fixed(width) => array.data = self.buffer(len * width)?,
            Layout::Bytes(width) => {
                (array.index, array.data) = (self.buffer(offsets(width))?, self.buffer(0)?);
            }
            Layout::Views => {
                array.index = self.buffer(len * 16)?;
                for _ in 0..self.encoded.heaps.next().ok_or_else(lacking)? {
                    array.heaps.push(self.buffer(0)?);
                }
            }
            Layout::List(width) => array.index = self.buffer(offsets(width))?,
            Layout::ListViews(width) => {
                (array.index, array.data) = (self.buffer(len * width)?, self.buffer(len * width)?);
            }
            Layout::Union { dense, .. } => {
                array.data = self.buffer(len)?;
                if dense {
                    array.index = self.buffer(len * 4)?;
                }
            }
            Layout::Dictionary { .. } => array.index = self.buffer(len * of.member(0).width())?,
            Layout::Null | Layout::FixedList { .. } | Layout::Struct | Layout::Runs => {}
        }
        self.with_members(array)
    }

    fn with_members(&mut self, mut array: Array<'a>) -> Result<Array<'a>, Unreadable> {
        if let Layout::Dictionary { id } = array.of.layout {
            array.members.push(Rc::clone(&self.dictionaries.get(&id).ok_or_else(lacking)?.values));
        } else {
            for member in &array.of.members {
                array.members.push(self.array(&member.of)?.into());
            }
        }
        flaw(&array).map_or(Ok(array), |flaw| Err(damaged(flaw)))
    }

    /// The next buffer, which must hold `least` bytes.
    fn buffer(&mut self, least: usize) -> Result<Buffer<'a>, Unreadable> {
        let place = self.encoded.buffers.next().ok_or_else(lacking)?;
        let (start, len) = (place.offset() as usize, place.length() as usize);
        let sent = start.checked_add(len).and_then(|end| self.encoded.body.part(start..end));
        let sent = sent.ok_or_else(|| damaged("a buffer lies outside its message"))?;
        let buffer = match self.encoded.codec {
            Some(codec) if len > 0 => self.decompress(codec, sent)?,
            // Buffers may overlap, so even these can add up to more than was sent.
            _ => self.allowance.spend_bytes(len as u64).map(|()| sent)?,
        };
        if buffer.len() < least {
            return Err(damaged("a buffer is shorter than its array"));
        }
        Ok(buffer)
    }

    fn decompress(
        &mut self,
        codec: CompressionType,
        sent: Buffer<'a>,
    ) -> Result<Buffer<'a>, Unreadable> {
        let corrupt = || damaged("a buffer does not decompress to its stated length");
        let packed = sent.part(8..sent.len()).ok_or_else(corrupt)?;
        let len = match signed(&sent[..8]) {
            -1 => return self.allowance.spend_bytes(packed.len() as u64).map(|()| packed),
            0 => return Ok(Buffer::default()),
            len => u64::try_from(len).map_err(|_| corrupt())?,
        };
        self.allowance.spend_bytes(len.max(packed.len() as u64))?;
        let mut plain = Vec::new();
        plain.try_reserve_exact(len as usize).map_err(std::io::Error::from)?;
        let read = match codec {
            CompressionType::LZ4_FRAME => {
                lz4_flex::frame::FrameDecoder::new(&*packed).take(len + 1).read_to_end(&mut plain)
            }
            CompressionType::ZSTD => {
                zstd::bulk::Decompressor::new()?.decompress_to_buffer(&packed, &mut plain)
            }
            _ => return Err(damaged("its compression is neither lz4 nor zstd")),
        };
        if read.is_ok_and(|read| read as u64 == len) {
            Ok(Buffer::Owned(plain))
        } else {
            Err(corrupt())
        }
    }
}

fn lacking() -> Unreadable {
    damaged("a record batch lacks a part of what its schema names")
}

fn length(claimed: i64) -> Result<usize, Unreadable> {
    match u64::try_from(claimed) {
        Ok(len @ ..=MOST_VALUES) => Ok(len as usize),
        Ok(_) => {
            Err(Unreadable::TooLarge(format!("has an array of more than {MOST_VALUES} values")))
        }
        Err(_) => Err(damaged("an array's length is negative")),
    }
}

/// What an array points at that is not there. Each loop is over a buffer that was paid for.
fn flaw(array: &Array) -> Option<&'static str> {
    let (mut rows, members) = (0..array.len, &array.members);
    let mut valid = rows.clone().filter(|row| array.valid.get(*row));
    let room = members.first().map_or(array.data.len(), |items| items.len);
    let (sound, flaw) = match array.of.layout {
        _ if array.len == 0 => return None,
        Layout::Null | Layout::Bits | Layout::Fixed(_) => return None,
        Layout::Bytes(width) | Layout::List(width) => {
            let offsets = (0..=array.len).map(|row| array.index.offset(width, row));
            (offsets.chain([room]).is_sorted(), "offsets fall, or pass the end of their values")
        }
        Layout::Views => {
            (valid.all(|row| array.view(row).is_some()), "a view lies outside its buffer")
        }
        Layout::ListViews(_) => {
            let within = |row| array.span(row..row + 1).end <= room;
            (valid.all(within), "a list view lies outside its values")
        }
        Layout::FixedList { .. } => (array.span(rows).end <= room, "a list lacks items"),
        Layout::Struct => {
            (members.iter().all(|member| member.len >= array.len), "a field lacks values")
        }
        Layout::Union { .. } => {
            let found =
                |row| array.choice(row).is_some_and(|(member, at)| at < members[member].len);
            (rows.all(found), "a union names a member or a value that it lacks")
        }
        Layout::Dictionary { .. } => {
            (valid.all(|row| array.key(row) < room), "a key is not in its dictionary")
        }
        Layout::Runs => {
            let last = (0..room).map(|run| array.run_end(run)).try_fold(0, |before, end| {
                (before < end && end <= i64::MAX as usize).then_some(end)
            });
            (last >= Some(array.len) && members[1].len >= room, "runs do not cover their array")
        }
    };
    (!sound).then_some(flaw)
}
