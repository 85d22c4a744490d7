//! Checks a whole request before it is accepted, and divides it by the kind of its records.

use std::borrow::Cow;

use chsink_crds::spec::Otlp;

use super::attributes::Entry;
use super::messages::{FieldType, KEY_VALUE, Message, Signal};
use super::records::{Part, RecordWalk, data_of};
use super::wire::{DELIMITED, Extent, VARINT, put_message};
use super::{Options, to_protobuf};
use crate::reader::{Chunk, ChunkError, Format};

/// How deep messages may nest, which is also the default of protobuf's own readers.
const MAX_DEPTH: u32 = 100;
/// The most that a request's records may take, each with its own copy of its resource and scope.
const MAX_ROW_BYTES: u64 = 4 << 30;

/// A request's records of one kind.
pub struct OtlpPart {
    pub kind: Otlp,
    pub records: u64,
    /// `None` if the kind is not wanted.
    pub chunk: Option<Chunk>,
}

/// A part for each kind that the request has. If only one is wanted, its chunk is the request as it was
/// sent. Otherwise each has its own metrics, in protobuf.
pub fn split(
    signal: Signal,
    body: Vec<u8>,
    is_json: bool,
    is_wanted: impl Fn(Otlp) -> bool,
    max_bytes: usize,
) -> Result<Vec<OtlpPart>, ChunkError> {
    let wire = if is_json {
        Cow::Owned(to_protobuf(signal, &body, max_bytes)?)
    } else {
        Cow::Borrowed(&body[..])
    };
    check(&wire, Extent::of(&wire), signal.request(), 0).map_err(|(offset, why)| {
        ChunkError::Unreadable(format!(
            "the request is not OTLP's protobuf, at byte {offset}: {why}"
        ))
    })?;
    let mut parts = Vec::new();
    for kind in Otlp::ALL.into_iter().filter(|kind| Signal::of(*kind) == signal) {
        let records = count(&wire, kind)?;
        parts.extend((records > 0).then_some(OtlpPart { kind, records, chunk: None }));
    }
    let chunk = |body, kind, json| {
        Chunk::new(body, Format::Otlp(Options { kind, json, one_record: false }))
    };
    let mut wanted = Vec::from_iter(parts.iter_mut().filter(|part| is_wanted(part.kind)));
    if let [only] = &mut wanted[..] {
        only.chunk = Some(chunk(body, only.kind, is_json));
        return Ok(parts);
    }
    let mut bytes = 0;
    for part in wanted {
        let own = only_metrics_of(&wire, part.kind);
        bytes += own.len();
        if bytes > max_bytes {
            return Err(ChunkError::InputTooLarge(format!(
                "with its resources repeated for each kind of metric, the request takes over \
                 {max_bytes} bytes; send less at once"
            )));
        }
        part.chunk = Some(chunk(own, part.kind, false));
    }
    Ok(parts)
}

/// Fails with the offset of a fault, and what it is.
fn check(
    body: &[u8],
    mut rest: Extent,
    Message(fields): &Message,
    depth: u32,
) -> Result<(), (u32, &'static str)> {
    if depth > MAX_DEPTH {
        return Err((rest.start, "its values nest too deep"));
    }
    while !rest.is_empty() {
        let start = rest.start;
        let field = rest.take_field(body).filter(|field| field.number > 0);
        let field = field.ok_or((start, "a field is broken or cut short"))?;
        let Some(&(.., field_type)) = fields.iter().find(|it| it.0 == field.number) else {
            continue;
        };
        let content = field.found.content();
        let is_sound = match (field_type, field.wire_type) {
            (FieldType::Of(message), DELIMITED) => {
                let entry =
                    std::ptr::eq(message, &KEY_VALUE).then(|| Entry::of_short(body, content));
                if entry.flatten().is_none_or(|it| !it.has_plain_value(body)) {
                    check(body, content, message, depth + 1)?;
                }
                true
            }
            (FieldType::Packed(item), DELIMITED) if item.wire_type() == VARINT => {
                let mut items = content;
                while items.take_varint(body).is_some() {}
                items.is_empty()
            }
            (FieldType::Packed(_), DELIMITED) => content.len().is_multiple_of(8),
            _ => field.wire_type == field_type.wire_type(),
        };
        if !is_sound {
            return Err((start, "a field has another type than OTLP gives it"));
        }
    }
    Ok(())
}

fn count(body: &[u8], kind: Otlp) -> Result<u64, ChunkError> {
    let mut walk = RecordWalk::new(body, kind);
    let (mut records, mut bytes) = (0, 0);
    while let Some(record) = walk.next(body) {
        records += 1;
        bytes += (walk.shared_bytes() + record.len()) as u64;
    }
    if bytes > MAX_ROW_BYTES {
        return Err(ChunkError::InputTooLarge(
            "with its resource in every row, the request takes over 4 GiB; send fewer records at once".into(),
        ));
    }
    Ok(records)
}

/// The request without the metrics of other kinds.
fn only_metrics_of(body: &[u8], kind: Otlp) -> Vec<u8> {
    /// Copies a group, with those of its members that `keep` writes something for. Returns whether any is.
    fn copy(
        body: &[u8],
        mut group: Extent,
        members: u32,
        out: &mut Vec<u8>,
        keep: &dyn Fn(Extent, &mut Vec<u8>) -> bool,
    ) -> bool {
        let mut has_any = false;
        while let Some(field) = group.take_field(body) {
            let start = out.len();
            if field.number != members {
                out.extend(&body[field.found.whole.range()]);
            } else if put_message(out, members, |out| keep(field.found.content(), out)) {
                has_any = true;
            } else {
                out.truncate(start);
            }
        }
        has_any
    }
    let metric = |metric: Extent, out: &mut Vec<u8>| {
        data_of(body, metric, kind).map(|_| out.extend(&body[metric.range()])).is_some()
    };
    let of_scope = |group, out: &mut Vec<u8>| copy(body, group, Part::MEMBERS, out, &metric);
    let of_resource = |group, out: &mut Vec<u8>| copy(body, group, Part::MEMBERS, out, &of_scope);
    let mut out = Vec::new();
    copy(body, Extent::of(body), 1, &mut out, &of_resource);
    out
}
