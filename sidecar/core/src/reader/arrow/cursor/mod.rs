//! The cursor that reads record batches a row at a time, and its position among a row's lists and
//! maps.

mod records;
mod source;

use std::ops::Range;
use std::rc::Rc;

use super::array::Array;
use super::batches::{DecodedBatch, DecodedBatches};
use super::types::{ArrowMember, Meaning};
use crate::reader::literal::{Literal, LiteralPosition};

pub struct ArrowCursor<'a> {
    batches: DecodedBatches<'a>,
    batch: Option<DecodedBatch<'a>>,
    /// How many rows the earlier batches had.
    rows_before_batch: u64,
    /// How many rows of this batch have been begun, the current row included.
    rows_begun: usize,
    /// A frame for the batch, then one for each list and map around `position`. A frame that the
    /// cursor has left stays until another is entered at its depth, so marks within it stay valid
    /// that long.
    frames: Vec<ArrowFrame<'a>>,
    position: ArrowPosition,
    /// A cursor over the text of a JSON value, so that its lists and maps are read like any others.
    json: Literal<Vec<u8>>,
    /// Whether the cursor has stepped into `json`.
    in_json: bool,
    scratch: Vec<u8>,
    /// Why the rest of the body cannot be read.
    failure: Option<String>,
}

/// A batch, list, map or struct that the cursor has entered.
struct ArrowFrame<'a> {
    /// A list's items, a map's entries, or a struct.
    array: Rc<Array<'a>>,
    contents: FrameContents,
    /// The index after the last item, entry or field.
    end: usize,
    /// Where the cursor returns to when it leaves this frame.
    outer: ArrowPosition,
}

#[derive(Clone, Copy, PartialEq)]
enum FrameContents {
    Items,
    /// Each entry takes two indexes: an even one for its key, and the next for its value.
    Entries,
    Fields {
        row: usize,
    },
}

#[derive(Clone, Copy, Default)]
pub struct ArrowPosition {
    /// The index of the innermost frame.
    frame: usize,
    /// The index of the item or field after the current one.
    next: usize,
}

/// A place to come back to.
#[derive(Clone, Copy)]
pub struct ArrowMark {
    position: ArrowPosition,
    /// The place within the JSON value at `position`, if the cursor has stepped into it.
    in_json: Option<LiteralPosition>,
}

/// The array and row that hold the value at `position`, or `None` if the value is null.
#[inline(always)]
fn find<'b, 'a>(
    frames: &'b [ArrowFrame<'a>],
    position: ArrowPosition,
) -> Option<(&'b Rc<Array<'a>>, usize)> {
    let frame = frames.get(position.frame)?;
    let index = position.next.checked_sub(1)?;
    match frame.contents {
        FrameContents::Fields { row } => frame.array.members[index].find(row),
        FrameContents::Entries => frame.array.members[index % 2].find(index / 2),
        FrameContents::Items => frame.array.find(index),
    }
}

impl<'a> ArrowCursor<'a> {
    pub fn new(batches: DecodedBatches<'a>) -> Self {
        Self {
            batches,
            batch: None,
            rows_before_batch: 0,
            rows_begun: 0,
            frames: Vec::new(),
            position: ArrowPosition::default(),
            json: Literal::default(),
            in_json: false,
            scratch: Vec::new(),
            failure: None,
        }
    }

    /// The meaning and bytes of the next value. `None` if it is null or lies within JSON text.
    #[inline(always)]
    fn peek(&self) -> Option<(Meaning, &[u8])> {
        let (array, row) = find(&self.frames, self.position).filter(|_| !self.in_json)?;
        Some((array.value_type.meaning, array.bytes(row)))
    }

    /// Copies the next value's text into `json`, and moves to its start.
    fn load_json(&mut self) {
        self.json.text.clear();
        if let Some((array, row)) = find(&self.frames, self.position) {
            self.json.text.extend(array.bytes(row));
        }
        self.json.seek(0);
    }

    /// Steps into the indexes `within` of `array`.
    fn push(&mut self, array: Rc<Array<'a>>, contents: FrameContents, within: Range<usize>) {
        self.frames.truncate(self.position.frame + 1);
        self.frames.push(ArrowFrame { array, contents, end: within.end, outer: self.position });
        self.position = ArrowPosition { frame: self.frames.len() - 1, next: within.start };
    }

    /// Moves to the next value of the list or map. If there is none, steps out and returns false.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let Some(frame) = self.frames.get(self.position.frame) else { return false };
        let more = self.position.next < frame.end;
        if more {
            self.position.next += 1;
        } else {
            self.position = frame.outer;
        }
        more
    }

    /// The next field of the current struct. `None` if there is no such field, or if its value asks
    /// for the DEFAULT, in which case the field is left out of the row.
    #[inline(always)]
    fn next_field(&self) -> Option<&ArrowMember> {
        let frame = self.frames.get(self.position.frame)?;
        let index = self.position.next;
        let FrameContents::Fields { row } = frame.contents else { return None };
        if self.in_json {
            return None;
        }
        let column = frame.array.members.get(index)?;
        let is_present = column.not_default.get(row) || column.find(row).is_some();
        is_present.then(|| &frame.array.value_type.members[index])
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Int8Type;
    use arrow_array::{ArrayRef, FixedSizeListArray, ListArray, RecordBatch};
    use arrow_ipc::writer::StreamWriter;
    use arrow_schema::Field;

    use super::super::{ExpansionBudget, IpcInput};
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

        let mut cursor =
            ArrowCursor::new(DecodedBatches::new(IpcInput::body(&body), ExpansionBudget::MAX));
        assert!(cursor.begin());
        assert_eq!(cursor.text().unwrap().len(), r#"{"c":[]}"#.len() + 4 * 1000 - 1);
        assert_eq!(cursor.frames.len(), 4);
    }
}
