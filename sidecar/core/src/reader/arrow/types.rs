//! An Arrow schema, compiled to how each array is laid out and what its values mean.

use std::rc::Rc;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit, UnionFields, UnionMode};

use super::{Unreadable, damaged};
use crate::cause::excerpt;
use crate::reader::ShortKey;

/// In a field's metadata, the ClickHouse type that its values had.
pub const TYPE_KEY: &str = "chsink.type";
/// In a field's metadata, a bitmap in base64 over the first record batch. A null whose bit is unset
/// asks for the column's DEFAULT, where a Nullable column would otherwise store it.
pub const DEFAULTS_KEY: &str = "chsink.defaults";
pub const EXTENSION_KEY: &str = "ARROW:extension:name";
pub const JSON_EXTENSION: &str = "arrow.json";
const LONGEST_DECLARED: usize = 1 << 16;

#[derive(Debug, PartialEq)]
pub struct Type {
    pub layout: Layout,
    pub meaning: Meaning,
    pub members: Vec<Member>,
    /// Its counterpart in ClickHouse.
    pub declared: Option<String>,
    /// What each value weighs, besides its bytes or members of varying size.
    pub weight: u64,
    pub null_weight: u64,
    /// How many types it is made of.
    pub count: u64,
}

#[derive(Debug, PartialEq)]
pub struct Member {
    /// Empty, unless it is a struct's.
    pub name: String,
    pub key: Option<ShortKey>,
    pub of: Rc<Type>,
}

/// The numbers are the bytes of a value or an offset.
#[derive(Debug, PartialEq)]
pub enum Layout {
    Null,
    Bits,
    Fixed(usize),
    Bytes(usize),
    Views,
    List(usize),
    ListViews(usize),
    FixedList {
        items: usize,
    },
    Struct,
    /// `members` gives the member for each type id.
    Union {
        dense: bool,
        members: Vec<Option<u8>>,
    },
    /// Its members are the keys, and the values as they are sent and as they are kept.
    Dictionary {
        id: i64,
    },
    /// Its members are the runs' ends and their values.
    Runs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Null,
    Bool,
    Int,
    UInt,
    Float,
    Decimal {
        scale: i8,
    },
    Text,
    Json,
    Bytes,
    Uuid,
    Days,
    /// A date in milliseconds.
    Midnight,
    Instant {
        scale: u8,
        zoned: bool,
    },
    Clock {
        scale: u8,
    },
    List,
    Map,
    /// That of the member which holds the value.
    Indirect,
}

impl Type {
    pub fn of(field: &Field) -> Result<Rc<Self>, Unreadable> {
        let (layout, meaning, members) = parts(field)?;
        let named = layout == Layout::Struct;
        let member = |member: &FieldRef| {
            let name = if named { member.name().clone() } else { String::new() };
            let of = Self::of(member).map_err(|why| within(why, field))?;
            Ok(Member { key: ShortKey::new(name.as_bytes()), name, of })
        };
        let members = members.iter().map(member).collect::<Result<Vec<_>, Unreadable>>()?;
        let entries = members.first().map(|entries| &entries.of);
        let is_pair = |of: &Rc<Self>| of.layout == Layout::Struct && of.members.len() == 2;
        if meaning == Meaning::Map && !named && !entries.is_some_and(is_pair) {
            return Err(damaged("a map's entries are not pairs"));
        }
        let weight = match layout {
            Layout::Fixed(width) if meaning != Meaning::Bytes => width,
            Layout::Fixed(width) => 4 + width,
            Layout::Null | Layout::Bits | Layout::Dictionary { .. } | Layout::Runs => 1,
            Layout::Bytes(_) | Layout::Views => 4,
            // Names count, since JSON text repeats them for each value.
            _ => 8 + members.iter().map(|member| member.name.len() / 8).sum::<usize>(),
        } as u64;
        let nulls = members.iter().map(|member| member.of.null_weight);
        let null_weight = weight + if meaning == Meaning::List { 0 } else { nulls.sum() };
        let count = 1 + members.iter().map(|member| member.of.count).sum::<u64>();
        let declared = field.metadata().get(TYPE_KEY).filter(|name| name.len() < LONGEST_DECLARED);
        let declared = declared.cloned().or_else(|| counterpart(field, &layout, meaning, &members));
        Ok(Rc::new(Self { layout, meaning, members, declared, weight, null_weight, count }))
    }

    pub fn member(&self, index: usize) -> &Rc<Self> {
        &self.members[index].of
    }

    /// The bytes of each value, if they are fixed.
    #[inline(always)]
    pub fn width(&self) -> usize {
        if let Layout::Fixed(width) = self.layout { width } else { 0 }
    }
}

/// Names a refused type by its outermost field, which is the one that a user knows.
fn within(why: Unreadable, outer: &Field) -> Unreadable {
    match why {
        Unreadable::Type { name, .. } if !outer.name().is_empty() => {
            Unreadable::Type { field: excerpt(outer.name().as_bytes()), name }
        }
        _ => why,
    }
}

fn parts(field: &Field) -> Result<(Layout, Meaning, Vec<FieldRef>), Unreadable> {
    use DataType as D;
    let (of, extension) = (field.data_type(), field.extension_type_name());
    let leaf = |layout, meaning| (layout, meaning, Vec::new());
    let fixed = |meaning| leaf(Layout::Fixed(of.primitive_width().unwrap_or(0)), meaning);
    let list = |layout, items: &FieldRef| (layout, Meaning::List, vec![Arc::clone(items)]);
    let size = |size: &i32| usize::try_from(*size).map_err(|_| damaged("a size is negative"));
    let scale = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let text = if extension == Some(JSON_EXTENSION) { Meaning::Json } else { Meaning::Text };
    Ok(match of {
        D::Null => leaf(Layout::Null, Meaning::Null),
        D::Boolean => leaf(Layout::Bits, Meaning::Bool),
        D::Int8 if extension == Some("arrow.bool8") => fixed(Meaning::Bool),
        D::Int8 | D::Int16 | D::Int32 | D::Int64 => fixed(Meaning::Int),
        D::UInt8 | D::UInt16 | D::UInt32 | D::UInt64 => fixed(Meaning::UInt),
        D::Float16 | D::Float32 | D::Float64 => fixed(Meaning::Float),
        &(D::Decimal32(_, scale)
        | D::Decimal64(_, scale)
        | D::Decimal128(_, scale)
        | D::Decimal256(_, scale)) => fixed(Meaning::Decimal { scale }),
        D::Date32 => fixed(Meaning::Days),
        D::Date64 => fixed(Meaning::Midnight),
        D::Timestamp(unit, zone) => {
            let zoned = zone.as_ref().is_some_and(|zone| !zone.is_empty());
            fixed(Meaning::Instant { scale: scale(unit), zoned })
        }
        D::Time32(unit) | D::Time64(unit) | D::Duration(unit) => {
            fixed(Meaning::Clock { scale: scale(unit) })
        }
        D::Interval(_) => {
            let field = excerpt(field.name().as_bytes());
            return Err(Unreadable::Type { field, name: of.to_string() });
        }
        D::Utf8 => leaf(Layout::Bytes(4), text),
        D::LargeUtf8 => leaf(Layout::Bytes(8), text),
        D::Utf8View => leaf(Layout::Views, text),
        D::Binary => leaf(Layout::Bytes(4), Meaning::Bytes),
        D::LargeBinary => leaf(Layout::Bytes(8), Meaning::Bytes),
        D::BinaryView => leaf(Layout::Views, Meaning::Bytes),
        D::FixedSizeBinary(_) if is_uuid(field) => leaf(Layout::Fixed(16), Meaning::Uuid),
        D::FixedSizeBinary(width) => leaf(Layout::Fixed(size(width)?), Meaning::Bytes),
        D::List(items) => list(Layout::List(4), items),
        D::LargeList(items) => list(Layout::List(8), items),
        D::ListView(items) => list(Layout::ListViews(4), items),
        D::LargeListView(items) => list(Layout::ListViews(8), items),
        D::FixedSizeList(items, len) => list(Layout::FixedList { items: size(len)? }, items),
        D::Map(entries, _) => (Layout::List(4), Meaning::Map, vec![Arc::clone(entries)]),
        D::Struct(fields) => (Layout::Struct, Meaning::Map, fields.to_vec()),
        D::Union(fields, _) if fields.is_empty() => return Err(damaged("a union has no members")),
        D::Union(fields, mode) => {
            let mut members = vec![None; 128];
            for (index, (id, _)) in fields.iter().enumerate() {
                members[usize::from(id.unsigned_abs()) % 128] = Some(index as u8);
            }
            let layout = Layout::Union { dense: *mode == UnionMode::Dense, members };
            (layout, Meaning::Indirect, fields.iter().map(|(_, field)| Arc::clone(field)).collect())
        }
        D::Dictionary(keys, values) => {
            #[expect(deprecated, reason = "it is how the IPC schema names a dictionary")]
            let id = field.dict_id().unwrap_or_default();
            let (keys, values) = (Field::new("", (**keys).clone(), true), retyped(field, values));
            let kept = flat(&values);
            (
                Layout::Dictionary { id },
                Meaning::Indirect,
                [keys, values, kept].map(Arc::new).into(),
            )
        }
        D::RunEndEncoded(ends, values) => {
            if !matches!(ends.data_type(), D::Int16 | D::Int32 | D::Int64) {
                return Err(damaged("the ends of runs are not integers"));
            }
            (Layout::Runs, Meaning::Indirect, vec![Arc::clone(ends), Arc::clone(values)])
        }
    })
}

fn is_uuid(field: &Field) -> bool {
    (field.data_type(), field.extension_type_name())
        == (&DataType::FixedSizeBinary(16), Some("arrow.uuid"))
}

/// The field with another type, and only the metadata that bears on its values.
fn retyped(field: &Field, of: &DataType) -> Field {
    let kept =
        [EXTENSION_KEY, TYPE_KEY].map(|key| Some((key, field.metadata().get(key)?.as_str())));
    Field::new(field.name(), of.clone(), field.is_nullable())
        .with_metadata(kept.into_iter().flatten().collect::<arrow_schema::Metadata>())
}

/// The field that holds the same values in the plainest layout, in which any row stands alone.
pub fn flat(field: &Field) -> Field {
    use DataType as D;
    let inner = |field: &FieldRef| Arc::new(flat(field));
    let of = match field.data_type() {
        D::Dictionary(_, values) => return flat(&retyped(field, values)),
        D::RunEndEncoded(_, values) => return flat(values).with_name(field.name()),
        D::LargeUtf8 | D::Utf8View => D::Utf8,
        // It may be a wide integer, which Binary is not.
        D::FixedSizeBinary(width @ (16 | 32)) => D::FixedSizeBinary(*width),
        D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) if !is_uuid(field) => D::Binary,
        D::List(items)
        | D::LargeList(items)
        | D::ListView(items)
        | D::LargeListView(items)
        | D::FixedSizeList(items, _) => D::List(inner(items)),
        D::Map(entries, _) => D::Map(inner(entries), false),
        D::Struct(fields) => D::Struct(fields.iter().map(inner).collect()),
        D::Union(fields, _) => {
            let fields = fields.iter().map(|(id, field)| (id, inner(field)));
            D::Union(fields.collect::<UnionFields>(), UnionMode::Dense)
        }
        other => other.clone(),
    };
    retyped(field, &of)
}

/// It is the same for a field and its [`flat`] form, so a row reads the same once it is cut out.
fn counterpart(
    field: &Field,
    layout: &Layout,
    meaning: Meaning,
    members: &[Member],
) -> Option<String> {
    use DataType as D;
    let bits = 8 * field.data_type().primitive_width().unwrap_or(0);
    let item = |of: &Type| {
        let name = of.declared.as_ref()?;
        let wraps = ["Array(", "Map(", "Nullable("].iter().all(|outer| !name.starts_with(outer));
        Some(if wraps { format!("Nullable({name})") } else { name.clone() })
    };
    Some(match (meaning, field.data_type()) {
        (Meaning::Bool, _) => "Bool".into(),
        (Meaning::Int, _) => format!("Int{bits}"),
        (Meaning::UInt, _) => format!("UInt{bits}"),
        (Meaning::Float, _) => format!("Float{}", bits.max(32)),
        (
            _,
            &(D::Decimal32(precision @ 1..=76, scale)
            | D::Decimal64(precision @ 1..=76, scale)
            | D::Decimal128(precision @ 1..=76, scale)
            | D::Decimal256(precision @ 1..=76, scale)),
        ) if (0..=precision as i8).contains(&scale) => format!("Decimal({precision}, {scale})"),
        (Meaning::Text | Meaning::Bytes, _) => "String".into(),
        (Meaning::Uuid, _) => "UUID".into(),
        (Meaning::Days | Meaning::Midnight, _) => "Date32".into(),
        (Meaning::Instant { scale, .. }, _) => format!("DateTime64({scale})"),
        (Meaning::Clock { scale }, _) => format!("Time64({scale})"),
        (Meaning::List, _) => format!("Array({})", item(&members.first()?.of)?),
        (Meaning::Map, D::Map(..)) => {
            let entries = &members.first()?.of;
            format!("Map({}, {})", entries.member(0).declared.as_ref()?, item(entries.member(1))?)
        }
        _ if matches!(layout, Layout::Dictionary { .. } | Layout::Runs) => {
            members[1].of.declared.clone()?
        }
        _ => return None,
    })
}
