//! Finds a request's records, each with the resource, scope and metric that it shares with others.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use chsink_crds::spec::Otlp;

use super::Options;
use super::cursor::OtlpReader;
use super::messages::METRIC_KINDS;
use super::wire::{Extent, MessageIndex, put_delimited, put_message};
use crate::reader::{Format, Malformed, Records};

/// A message that some of a row's fields come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Such as ResourceLogs.
    ResourceGroup,
    Resource,
    /// Such as ScopeLogs.
    ScopeGroup,
    Scope,
    Metric,
    /// Such as a Metric's Sum.
    Data,
    /// A log record, a span or a point. In a list of objects, the list's item.
    Record,
}

impl Part {
    /// The number of the field that has a group's members. Field 1 describes it, and field 3 is its schema.
    pub const MEMBERS: u32 = 2;
}

/// The number and content of the field that has a metric's points, if they are of this kind.
pub fn data_of(body: &[u8], mut metric: Extent, kind: Otlp) -> Option<(u32, Extent)> {
    let mut last = None;
    while let Some(field) = metric.take_field(body) {
        if let Some((_, found_kind)) =
            METRIC_KINDS.iter().find(|(number, _)| *number == field.number)
        {
            last = (*found_kind == kind).then_some((field.number, field.found.content()));
        }
    }
    last
}

pub struct RecordWalk {
    kind: Otlp,
    /// What is left of the request, of a resource's scopes, of a scope's members, and of a metric's points.
    rests: [Extent; 4],
    pub parts: [MessageIndex; 7],
    /// The number of the metric's field that has the points.
    data_number: u32,
}

impl RecordWalk {
    pub fn new(body: &[u8], kind: Otlp) -> Self {
        let mut rests = [Extent::default(); 4];
        rests[0] = Extent::of(body);
        Self { kind, rests, parts: Default::default(), data_number: 0 }
    }

    /// Moves to the next record. Only the index of the record itself is left to fill.
    #[inline]
    pub fn next(&mut self, body: &[u8]) -> Option<Extent> {
        let take = |rests: &mut [Extent; 4], level: usize, number| {
            rests[level].take_next(body, number).map(|field| field.found.content())
        };
        loop {
            if let Some(point) = take(&mut self.rests, 3, 1) {
                return Some(point);
            } else if let Some(member) = take(&mut self.rests, 2, Part::MEMBERS) {
                if matches!(self.kind, Otlp::Logs | Otlp::Traces) {
                    return Some(member);
                }
                self.enter_metric(body, member);
            } else if let Some(group) = take(&mut self.rests, 1, Part::MEMBERS) {
                self.rests[2] = self.enter_group(body, group, [Part::ScopeGroup, Part::Scope]);
            } else {
                let group = take(&mut self.rests, 0, 1)?;
                self.rests[1] =
                    self.enter_group(body, group, [Part::ResourceGroup, Part::Resource]);
            }
        }
    }

    /// Returns where the group's members lie.
    fn enter_group(&mut self, body: &[u8], group: Extent, [own, described]: [Part; 2]) -> Extent {
        self.parts[own as usize].fill(body, group);
        let MessageIndex(fields) = self.parts[own as usize];
        self.parts[described as usize].fill(body, fields[1].content());
        fields[Part::MEMBERS as usize].whole
    }

    fn enter_metric(&mut self, body: &[u8], metric: Extent) {
        let Some((number, data)) = data_of(body, metric, self.kind) else { return };
        self.parts[Part::Metric as usize].fill(body, metric);
        self.parts[Part::Data as usize].fill(body, data);
        self.data_number = number;
        self.rests[3] = data;
    }

    fn content(&self, part: Part, number: usize) -> Extent {
        self.parts[part as usize].0[number].content()
    }

    /// The size of all that the current record shares with others.
    #[inline]
    pub fn shared_bytes(&self) -> usize {
        let groups = [Part::ResourceGroup, Part::ScopeGroup]
            .map(|it| self.content(it, 1).len() + self.content(it, 3).len());
        groups.iter().sum::<usize>()
            + (1..=3).map(|it| self.content(Part::Metric, it).len()).sum::<usize>()
    }

    /// A request that has just `record`.
    fn request_of(&self, body: &[u8], record: Extent) -> Vec<u8> {
        let copy = |out: &mut Vec<u8>, part: Part, numbers: &[u32]| {
            for &number in numbers {
                put_delimited(out, number, &body[self.content(part, number as usize).range()]);
            }
        };
        let metric = |out: &mut Vec<u8>| {
            copy(out, Part::Metric, &[1, 2, 3]);
            put_message(out, self.data_number, |out| {
                put_delimited(out, 1, &body[record.range()]);
                // These are the temporality, and whether a sum only rises.
                for number in [2, 3] {
                    let mut found = self.parts[Part::Data as usize].0[number as usize].whole;
                    let last = std::iter::from_fn(|| found.take_next(body, number)).last();
                    out.extend(&body[last.map(|it| it.found.whole).unwrap_or_default().range()]);
                }
            });
        };
        let mut request = Vec::new();
        put_message(&mut request, 1, |out| {
            copy(out, Part::ResourceGroup, &[1, 3]);
            put_message(out, Part::MEMBERS, |out| {
                copy(out, Part::ScopeGroup, &[1, 3]);
                match self.kind {
                    Otlp::Logs | Otlp::Traces => {
                        put_delimited(out, Part::MEMBERS, &body[record.range()])
                    }
                    _ => put_message(out, Part::MEMBERS, metric),
                }
            });
        });
        request
    }
}

impl Records for OtlpReader<'_> {
    fn begin(&mut self) -> bool {
        let Some(record) = self.walk.next(&self.body) else { return false };
        self.start_row(record);
        true
    }

    /// The span is as long as the record and all that it shares, since that is the size of its row.
    fn end(&mut self, read: Result<(), Malformed>) -> (Range<usize>, Result<(), Malformed>) {
        let Range { start, end } = self.record.range();
        let fault = self.fault.take().map_or(Ok(()), |fault| Err(fault.into()));
        (start..end + self.walk.shared_bytes(), read.and(fault))
    }

    fn unfinished(&self) -> Option<String> {
        self.unreadable.clone()
    }

    fn lines_before(&mut self, _: &Range<usize>) -> u64 {
        self.records_begun.saturating_sub(1)
    }

    fn alone(&mut self, _: Range<usize>) -> io::Result<(Format, Cow<'_, [u8]>)> {
        let options = Options { kind: self.walk.kind, json: false, one_record: true };
        Ok((Format::Otlp(options), self.walk.request_of(&self.body, self.record).into()))
    }

    fn growth_alone(&self, _: &Range<usize>) -> usize {
        self.walk.shared_bytes()
    }
}
