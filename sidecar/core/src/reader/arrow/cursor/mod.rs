//! Record batches, read a row at a time: the cursor's place among a row's lists and maps.

mod records;
mod source;

use std::ops::Range;
use std::rc::Rc;

use super::array::Array;
use super::batches::{Batch, Batches};
use super::types::{Meaning, Member};
use crate::reader::literal::Literal;

pub struct Cursor<'a> {
    batches: Batches<'a>,
    batch: Option<Batch<'a>>,
    /// The rows of the batches before.
    earlier: u64,
    /// The rows of this batch that were begun.
    begun: usize,
    /// The batch, then each list and map around `place`. One that has been left stays until
    /// another is entered at its depth, and so do the marks within it.
    frames: Vec<Frame<'a>>,
    place: Place,
    /// The text of a JSON value, whose lists and maps are read like any others.
    json: Literal<Vec<u8>>,
    /// It has been stepped into.
    in_json: bool,
    scratch: Vec<u8>,
    failure: Option<String>,
}

struct Frame<'a> {
    /// A list's items, a map's entries, or a struct.
    array: Rc<Array<'a>>,
    holds: Holds,
    end: usize,
    outer: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Items,
    /// Each is counted twice, as its key and as its value.
    Entries,
    Fields {
        row: usize,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    frame: usize,
    /// The item or field after the current one.
    next: usize,
}

/// The value at `place`, unless it is null.
#[inline(always)]
fn find<'b, 'a>(frames: &'b [Frame<'a>], place: Place) -> Option<(&'b Rc<Array<'a>>, usize)> {
    let (frame, index) = (frames.get(place.frame)?, place.next.checked_sub(1)?);
    match frame.holds {
        Holds::Fields { row } => frame.array.members[index].find(row),
        Holds::Entries => frame.array.members[index % 2].find(index / 2),
        Holds::Items => frame.array.find(index),
    }
}

impl<'a> Cursor<'a> {
    pub fn new(batches: Batches<'a>) -> Self {
        let (frames, place, json, scratch) = Default::default();
        let (batch, earlier, begun, in_json, failure) = (None, 0, 0, false, None);
        Self { batches, batch, earlier, begun, frames, place, json, in_json, scratch, failure }
    }

    /// The bytes of the next value, for a shortcut that takes values of this meaning.
    #[inline(always)]
    fn peek(&self) -> Option<(Meaning, &[u8])> {
        let (array, row) = find(&self.frames, self.place).filter(|_| !self.in_json)?;
        Some((array.of.meaning, array.bytes(row)))
    }

    fn load_json(&mut self) {
        self.json.text.clear();
        self.json
            .text
            .extend(find(&self.frames, self.place).map_or(&[][..], |(a, row)| a.bytes(row)));
        self.json.seek(0);
    }

    fn push(&mut self, array: Rc<Array<'a>>, holds: Holds, within: Range<usize>) {
        self.frames.truncate(self.place.frame + 1);
        self.frames.push(Frame { array, holds, end: within.end, outer: self.place });
        self.place = Place { frame: self.frames.len() - 1, next: within.start };
    }

    /// Moves to the next value of the list or map, or out of it.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let Some(frame) = self.frames.get(self.place.frame) else { return false };
        let more = self.place.next < frame.end;
        if more {
            self.place.next += 1
        } else {
            self.place = frame.outer
        }
        more
    }

    /// The next field of a struct, unless it stands for a DEFAULT and so is left out.
    #[inline(always)]
    fn next_field(&self) -> Option<&Member> {
        let (frame, index) = (self.frames.get(self.place.frame)?, self.place.next);
        let (Holds::Fields { row }, false) = (frame.holds, self.in_json) else { return None };
        let column = frame.array.members.get(index)?;
        (column.given.get(row) || column.find(row).is_some())
            .then(|| &frame.array.of.members[index])
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Int8Type;
    use arrow_array::{ArrayRef, FixedSizeListArray, ListArray, RecordBatch};
    use arrow_ipc::writer::StreamWriter;
    use arrow_schema::Field;

    use super::super::{Allowance, Input};
    use super::*;
    use crate::reader::{Records, Source};

    #[test]
    fn a_row_of_many_lists_takes_a_frame_only_for_each_depth() {
        let lists = ListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1)]); 1000]);
        let item = Field::new_list("item", Field::new_list_field(lists.value_type(), true), true);
        let row: ArrayRef =
            Arc::new(FixedSizeListArray::new(item.into(), 1000, Arc::new(lists), None));
        let batch = RecordBatch::try_from_iter([("c", row)]).unwrap();
        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        stream.write(&batch).unwrap();
        let body = stream.into_inner().unwrap();

        let mut cursor = Cursor::new(Batches::new(Input::body(&body), Allowance::MOST));
        assert!(cursor.begin());
        assert_eq!(cursor.text().unwrap().len(), r#"{"c":[]}"#.len() + 4 * 1000 - 1);
        assert_eq!(cursor.frames.len(), 4);
    }
}
