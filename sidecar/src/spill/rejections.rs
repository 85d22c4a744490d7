//! Finds the rejection of each rejected record in a file, without holding all of them in memory.
//!
//! A rejection is in its request's entry, or in any later note. So the file is indexed once, and the
//! rejections of a window of records at a time are then read through that index.

use std::io;
use std::ops::Range;

use super::format::frame::{Frames, Scanned};
use super::format::records::{overlap, ranges_of, within};
use super::{RecordRange, RecordSet, RejectedRange};

/// How many rejected records a window has.
const WINDOW_RECORDS: usize = 10_000;
/// Neighbouring entries share a line of the index, until they take this much of the file.
const STRETCH_BYTES: u64 = 64 << 10;

pub(super) struct RejectionFinder<'a> {
    frames: Frames<'a>,
    rejected: &'a RecordSet,
    index: Vec<Stretch>,
    window: RecordRange,
    /// The rejections that have records in the window.
    rejections: Vec<RejectedRange>,
    /// Their records in the window, in order, each range with its index in `rejections`.
    ranges: Vec<(RecordRange, usize)>,
}

/// Entries in a row, and a range that has all the records that they reject.
struct Stretch {
    bytes: Range<u64>,
    records: RecordRange,
}

impl<'a> RejectionFinder<'a> {
    /// `rejected` are the records that will be asked for.
    pub fn new(mut frames: Frames<'a>, rejected: &'a RecordSet) -> io::Result<Self> {
        let mut index: Vec<Stretch> = Vec::new();
        while let Some(scanned) = frames.next()? {
            let Scanned::Entry(entry, span) = scanned else { continue };
            let ranges = entry.into_rejections().into_iter().map(|rejection| rejection.records);
            let Some(records) = ranges.reduce(hull) else { continue };
            match index.last_mut() {
                Some(last) if span.frame.end - last.bytes.start < STRETCH_BYTES => {
                    last.bytes.end = span.frame.end;
                    last.records = hull(last.records.clone(), records);
                }
                _ => index.push(Stretch { bytes: span.frame, records }),
            }
        }
        Ok(Self {
            frames,
            rejected,
            index,
            window: 0..0,
            rejections: Vec::new(),
            ranges: Vec::new(),
        })
    }

    /// It is quickest when records are asked for in rising order.
    pub fn find(&mut self, record: u32) -> io::Result<&RejectedRange> {
        if !self.window.contains(&record) {
            self.read_window(record)?;
        }
        let next = self.ranges.partition_point(|(records, _)| records.end <= record);
        let found = self.ranges.get(next).filter(|(records, _)| records.contains(&record));
        // The file has been damaged or replaced since it was scanned.
        let (_, index) = found.ok_or_else(|| {
            io::Error::new(io::ErrorKind::NotFound, "a rejection is gone from its file")
        })?;
        Ok(&self.rejections[*index])
    }

    fn read_window(&mut self, start: u32) -> io::Result<()> {
        let last = self.rejected.range(start..).take(WINDOW_RECORDS).max();
        let window = start..last.unwrap_or(start) + 1;
        self.rejections.clear();
        self.ranges.clear();
        for stretch in self.index.iter().filter(|stretch| overlap(&stretch.records, &window)) {
            self.frames.seek(stretch.bytes.start);
            while let Some(scanned) = self.frames.next()? {
                let Scanned::Entry(entry, span) = scanned else { continue };
                for mut rejection in entry.into_rejections() {
                    let ranges = match rejection.only.take() {
                        Some(only) => ranges_of(&within(&only.0, &window)).collect(),
                        None => vec![rejection.records.clone()],
                    };
                    if ranges.iter().any(|records| overlap(records, &window)) {
                        let index = self.rejections.len();
                        self.ranges.extend(ranges.into_iter().map(|records| (records, index)));
                        self.rejections.push(rejection);
                    }
                }
                if span.frame.end >= stretch.bytes.end {
                    break;
                }
            }
        }
        self.ranges.sort_by_key(|(records, _)| records.start);
        self.window = window;
        Ok(())
    }
}

fn hull(a: RecordRange, b: RecordRange) -> RecordRange {
    a.start.min(b.start)..a.end.max(b.end)
}
