//! The fast path for JSON: values in their commonest forms go straight into their columns.
//!
//! A shortcut leaves any other value, and any value that breaks a rule, to [`Column::read_rest`].
//! Most shortcuts also leave a value for which a buffer would have to grow. That way they call no
//! function, and have few registers to save.

use super::{Column, Ends};
use crate::encoder::values::{Rule, dotted, hyphenated};
use crate::growth;
use crate::reader::json::Rest;
use crate::simd;

/// Takes a scalar, or a list or object of scalars, as a row, and returns the text that follows.
/// `None` means that it took nothing.
pub type Shortcut = for<'a> fn(&mut Column, Rest<'a>) -> Option<Rest<'a>>;

impl Column {
    /// The shortcut for the column's type. A caller that reads many rows should keep it.
    #[inline]
    pub fn json_shortcut(&self) -> Shortcut {
        match self {
            Self::Nullable { .. } => nullable,
            Self::Array { items, .. } if items.is_text() => |column, json| list(column, json, text),
            Self::Array { items, .. } if items.is_scalar() => {
                |column, json| list(column, json, scalar)
            }
            Self::Map { keys, values, .. } if keys.is_text() && values.is_text() => {
                |column, json| object(column, json, text)
            }
            Self::Map { keys, values, .. } if keys.is_text() && values.is_scalar() => {
                |column, json| object(column, json, scalar)
            }
            Self::Tuple(tuple) if tuple.is_flat => flat_tuple,
            _ => self.scalar_shortcut(),
        }
    }

    #[inline(always)]
    fn scalar_shortcut(&self) -> Shortcut {
        match self {
            _ if self.hides_values() => |_, _| None,
            Self::Text { .. } => text,
            Self::Fixed { rule: Rule::Int(int), .. } if int.signed => integer::<true>,
            Self::Fixed { rule: Rule::Int(_), .. } => integer::<false>,
            Self::Fixed { rule: Rule::Float64, .. } => float,
            Self::Fixed { rule: Rule::Bool, .. } => bool,
            Self::Fixed { rule: Rule::Time(_), .. } => time,
            Self::Fixed { rule: Rule::Uuid, .. } => uuid,
            Self::Fixed { rule: Rule::Ipv4, .. } => ipv4,
            _ => |_, _| None,
        }
    }

    fn is_text(&self) -> bool {
        matches!(self, Self::Text { .. }) && !self.hides_values()
    }

    fn is_scalar(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::Fixed { .. })
    }

    pub(super) fn is_scalar_or_null(&self) -> bool {
        if let Self::Nullable { values, .. } = self { values.is_scalar() } else { self.is_scalar() }
    }
}

#[inline(always)]
fn scalar<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    column.scalar_shortcut()(column, json)
}

#[inline(never)]
fn text<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Text { bytes, ends, .. } = column else { return None };
    match ends.push_within_capacity(|| json.copy_text(bytes).map(|rest| (bytes.len(), rest))) {
        None => any_text(column, json),
        rest => rest,
    }
}

#[inline(never)]
fn any_text<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Text { bytes, ends, .. } = column else { return None };
    json.decode_text(bytes).inspect(|_| ends.push(bytes.len()))
}

fn integer<'a, const SIGNED: bool>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Fixed { rule: Rule::Int(int), bytes, .. } = column else { return None };
    let (number, rest) = json.integer::<SIGNED>()?;
    int.put_i64(number, bytes).map(|()| rest)
}

fn float<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let (number, rest) = json.float()?;
    put(column, number.to_le_bytes()).then_some(rest)
}

fn bool<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let after_true = json.word(b"true");
    after_true
        .or_else(|| json.word(b"false"))
        .filter(|_| put(column, [after_true.is_some().into()]))
}

fn time<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Fixed { rule: Rule::Time(time), bytes, .. } = column else { return None };
    if let Some((text, rest)) = json.short_text() {
        return time.write_iso(text, bytes).map(|()| rest);
    }
    let (count, rest) = json.integer::<false>()?;
    time.write_count(count, bytes).map(|()| rest)
}

fn uuid<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let (id, rest) = json.quoted(|text| Some((hyphenated(text)?, text.len())))?;
    put(column, id.to_le_bytes()).then_some(rest)
}

fn ipv4<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let (bits, rest) = json.quoted(dotted)?;
    put(column, bits.to_le_bytes()).then_some(rest)
}

/// Appends `value` to a column of fixed width. Returns false if the buffer would have to grow.
#[inline(always)]
fn put<const N: usize>(column: &mut Column, value: [u8; N]) -> bool {
    let Column::Fixed { bytes, .. } = column else { return false };
    simd::append(bytes, &value, N).is_some()
}

fn nullable<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Nullable { nulls, values } = column else { return None };
    let after_null = json.word(b"null");
    let rest = match after_null {
        Some(rest) => values.pad(1).ok().map(|()| rest)?,
        None => scalar(values, json)?,
    };
    nulls.push(after_null.is_some().into());
    Some(rest)
}

fn flat_tuple<'a>(column: &mut Column, json: Rest<'a>) -> Option<Rest<'a>> {
    let Column::Tuple(tuple) = column else { return None };
    growth::attempt(|| tuple.take_flat(json))
}

#[inline(always)]
fn list<'a>(column: &mut Column, json: Rest<'a>, item: Shortcut) -> Option<Rest<'a>> {
    let Column::Array { ends, items } = column else { return None };
    let item_bytes = items.item_bytes();
    let taken = members(ends, json.word(b"[")?, b']', item_bytes, |json| item(items, json));
    if taken.is_none() {
        items.truncate(ends.total());
    }
    taken
}

#[inline(always)]
fn object<'a>(column: &mut Column, json: Rest<'a>, value: Shortcut) -> Option<Rest<'a>> {
    let Column::Map { ends, keys, values } = column else { return None };
    let entry_bytes = keys.item_bytes() + values.item_bytes();
    let entry = |json| value(values, text(keys, json)?.separator(b':')?);
    let taken = members(ends, json.word(b"{")?, b'}', entry_bytes, entry);
    if taken.is_none() {
        keys.truncate(ends.total());
        values.truncate(ends.total());
    }
    taken
}

/// Calls `take` for each member of a list or object up to the bracket `close`, and then ends a row
/// of that many members. No shortcut grows a buffer, so their `member_bytes` are counted afterwards.
#[inline(always)]
fn members<'a>(
    ends: &mut Ends,
    mut json: Rest<'a>,
    close: u8,
    member_bytes: usize,
    mut take: impl FnMut(Rest<'a>) -> Option<Rest<'a>>,
) -> Option<Rest<'a>> {
    let mut end = ends.total();
    if json.word(&[close]).is_none() {
        loop {
            json = take(json)?;
            end += 1;
            let Some(next) = json.separator(b',') else { break };
            json = next;
        }
    }
    let rest = json.word(&[close])?;
    growth::try_take((end - ends.total()) * member_bytes).then(|| ends.push(end)).map(|()| rest)
}
