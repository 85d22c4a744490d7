//! Compiles an Arrow schema into how each array is laid out and what its values mean.

use std::rc::Rc;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit, UnionFields, UnionMode};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::{IpcError, damaged};
use crate::cause::excerpt;
use crate::reader::ShortKey;

/// The key in a field's metadata that gives the ClickHouse type that its values had.
pub const TYPE_KEY: &str = "chsink.type";
/// The key in a field's metadata that gives a bitmap, in base64, over the first record batch. A
/// null whose bit is unset asks for the column's DEFAULT, where a Nullable column would otherwise
/// store NULL.
pub const DEFAULTS_KEY: &str = "chsink.defaults";
pub const EXTENSION_KEY: &str = "ARROW:extension:name";
pub const JSON_EXTENSION: &str = "arrow.json";
/// A type name under [`TYPE_KEY`] is ignored unless it is shorter than this.
const MAX_DECLARED_BYTES: usize = 1 << 16;

#[derive(Debug, PartialEq)]
pub struct ArrowType {
    pub layout: ArrayLayout,
    pub meaning: Meaning,
    pub members: Vec<ArrowMember>,
    /// The zone in which a timestamp has its date. `None` if the zone is unknown.
    pub zone: Option<TimeZone>,
    /// The name of the matching ClickHouse type, if there is one.
    pub declared_type: Option<String>,
    /// The weight of each value, not counting its members or its bytes of varying length.
    pub weight: u64,
    /// The weight of a null in the flat layout, where a struct's null takes a null in each member.
    pub null_weight: u64,
    /// How many types this type is made of, itself included.
    pub type_count: u64,
}

#[derive(Debug, PartialEq)]
pub struct ArrowMember {
    /// The field's name if the parent is a struct, and otherwise empty.
    pub name: String,
    /// The name in a form that compares fast, if it is short enough.
    pub key: Option<ShortKey>,
    pub value_type: Rc<ArrowType>,
}

/// How an array's buffers hold its values.
#[derive(Debug, PartialEq)]
pub enum ArrayLayout {
    Null,
    /// One bit for each value.
    Bits,
    /// Each value takes this many bytes.
    Fixed(usize),
    /// Values of varying length, with offsets of this many bytes.
    Bytes(usize),
    /// Values of varying length, each with a view of 16 bytes that holds it or points to it.
    Views,
    /// Lists or maps, with offsets of this many bytes.
    List(usize),
    /// Lists that each have an offset and a size of this many bytes.
    ListViews(usize),
    FixedList {
        items: usize,
    },
    Struct,
    /// `members` gives the index of the member for each type id.
    Union {
        dense: bool,
        members: Vec<Option<u8>>,
    },
    /// The type has three members: the keys, the values as they are sent, and the values in the
    /// flat form in which they are kept.
    Dictionary {
        id: i64,
    },
    /// Run-end encoding. The type has two members: the ends of the runs, and their values.
    Runs,
}

/// What an array's values stand for, whatever their layout.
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
    /// A date, in days since 1970.
    Days,
    /// A date, in milliseconds since 1970.
    DateMillis,
    Instant {
        scale: u8,
    },
    /// A time of day, or a duration.
    Clock {
        scale: u8,
    },
    List,
    /// A map or a struct.
    Map,
    /// A dictionary, runs or a union. The member that holds a value gives its meaning.
    Indirect,
}

impl ArrowType {
    pub fn compile(field: &Field) -> Result<Rc<Self>, IpcError> {
        let TypeParts { layout, meaning, members } = type_parts(field)?;
        let is_struct = layout == ArrayLayout::Struct;
        let member = |member: &FieldRef| {
            let name = if is_struct { member.name().clone() } else { String::new() };
            let value_type =
                Self::compile(member).map_err(|error| name_outer_field(error, field))?;
            Ok(ArrowMember { key: ShortKey::new(name.as_bytes()), name, value_type })
        };
        let members = members.iter().map(member).collect::<Result<Vec<_>, IpcError>>()?;
        let entries = members.first().map(|entries| &entries.value_type);
        let is_pair = |value_type: &Rc<Self>| {
            value_type.layout == ArrayLayout::Struct && value_type.members.len() == 2
        };
        if meaning == Meaning::Map && !is_struct && !entries.is_some_and(is_pair) {
            return Err(damaged("a map's entries are not pairs"));
        }
        let weight = own_weight(&layout, meaning, &members);
        let member_null_weights = members.iter().map(|member| member.value_type.null_weight);
        let null_weight =
            weight + if meaning == Meaning::List { 0 } else { member_null_weights.sum() };
        let type_count = 1 + members.iter().map(|member| member.value_type.type_count).sum::<u64>();
        let declared_type =
            field.metadata().get(TYPE_KEY).filter(|name| name.len() < MAX_DECLARED_BYTES);
        let declared_type =
            declared_type.cloned().or_else(|| clickhouse_type(field, &layout, meaning, &members));
        Ok(Rc::new(Self {
            layout,
            meaning,
            members,
            zone: zone_of(field.data_type()),
            declared_type,
            weight,
            null_weight,
            type_count,
        }))
    }

    pub fn member(&self, index: usize) -> &Rc<Self> {
        &self.members[index].value_type
    }

    /// The bytes of each value, or zero if the layout is not [`ArrayLayout::Fixed`].
    #[inline(always)]
    pub fn width(&self) -> usize {
        if let ArrayLayout::Fixed(width) = self.layout { width } else { 0 }
    }
}

/// A timestamp without a zone has its date as written, which is its date in UTC.
fn zone_of(data_type: &DataType) -> Option<TimeZone> {
    let DataType::Timestamp(_, zone) = data_type else { return None };
    match zone.as_deref() {
        None | Some("") => Some(TimeZone::UTC),
        Some(zone) => DateTimeParser::new().parse_time_zone(zone).ok(),
    }
}

/// Computes [`ArrowType::weight`].
fn own_weight(layout: &ArrayLayout, meaning: Meaning, members: &[ArrowMember]) -> u64 {
    let weight = match *layout {
        ArrayLayout::Fixed(width) if meaning != Meaning::Bytes => width,
        ArrayLayout::Fixed(width) => 4 + width,
        ArrayLayout::Null
        | ArrayLayout::Bits
        | ArrayLayout::Dictionary { .. }
        | ArrayLayout::Runs => 1,
        ArrayLayout::Bytes(_) | ArrayLayout::Views => 4,
        // Names count, since JSON text repeats them for each value.
        _ => 8 + members.iter().map(|member| member.name.len() / 8).sum::<usize>(),
    };
    weight as u64
}

/// Names a refused type by its outermost field, which is the one that a user knows.
fn name_outer_field(error: IpcError, outer: &Field) -> IpcError {
    match error {
        IpcError::UnsupportedType { type_name, .. } if !outer.name().is_empty() => {
            IpcError::UnsupportedType { field: excerpt(outer.name().as_bytes()), type_name }
        }
        _ => error,
    }
}

/// One level of a type, whose members are not compiled yet.
struct TypeParts {
    layout: ArrayLayout,
    meaning: Meaning,
    members: Vec<FieldRef>,
}

fn type_parts(field: &Field) -> Result<TypeParts, IpcError> {
    use DataType as D;
    let data_type = field.data_type();
    let extension = field.extension_type_name();
    let nested = |layout, meaning, members| TypeParts { layout, meaning, members };
    let leaf = |layout, meaning| nested(layout, meaning, Vec::new());
    let fixed =
        |meaning| leaf(ArrayLayout::Fixed(data_type.primitive_width().unwrap_or(0)), meaning);
    let list = |layout, items: &FieldRef| nested(layout, Meaning::List, vec![Arc::clone(items)]);
    let size = |size: &i32| usize::try_from(*size).map_err(|_| damaged("a size is negative"));
    let scale = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let text = if extension == Some(JSON_EXTENSION) { Meaning::Json } else { Meaning::Text };
    Ok(match data_type {
        D::Null => leaf(ArrayLayout::Null, Meaning::Null),
        D::Boolean => leaf(ArrayLayout::Bits, Meaning::Bool),
        D::Int8 if extension == Some("arrow.bool8") => fixed(Meaning::Bool),
        D::Int8 | D::Int16 | D::Int32 | D::Int64 => fixed(Meaning::Int),
        D::UInt8 | D::UInt16 | D::UInt32 | D::UInt64 => fixed(Meaning::UInt),
        D::Float16 | D::Float32 | D::Float64 => fixed(Meaning::Float),
        &(D::Decimal32(_, scale)
        | D::Decimal64(_, scale)
        | D::Decimal128(_, scale)
        | D::Decimal256(_, scale)) => fixed(Meaning::Decimal { scale }),
        D::Date32 => fixed(Meaning::Days),
        D::Date64 => fixed(Meaning::DateMillis),
        D::Timestamp(unit, _) => fixed(Meaning::Instant { scale: scale(unit) }),
        D::Time32(unit) | D::Time64(unit) | D::Duration(unit) => {
            fixed(Meaning::Clock { scale: scale(unit) })
        }
        D::Interval(_) => {
            let field = excerpt(field.name().as_bytes());
            return Err(IpcError::UnsupportedType { field, type_name: data_type.to_string() });
        }
        D::Utf8 => leaf(ArrayLayout::Bytes(4), text),
        D::LargeUtf8 => leaf(ArrayLayout::Bytes(8), text),
        D::Utf8View => leaf(ArrayLayout::Views, text),
        D::Binary => leaf(ArrayLayout::Bytes(4), Meaning::Bytes),
        D::LargeBinary => leaf(ArrayLayout::Bytes(8), Meaning::Bytes),
        D::BinaryView => leaf(ArrayLayout::Views, Meaning::Bytes),
        D::FixedSizeBinary(_) if is_uuid(field) => leaf(ArrayLayout::Fixed(16), Meaning::Uuid),
        D::FixedSizeBinary(width) => leaf(ArrayLayout::Fixed(size(width)?), Meaning::Bytes),
        D::List(items) => list(ArrayLayout::List(4), items),
        D::LargeList(items) => list(ArrayLayout::List(8), items),
        D::ListView(items) => list(ArrayLayout::ListViews(4), items),
        D::LargeListView(items) => list(ArrayLayout::ListViews(8), items),
        D::FixedSizeList(items, len) => list(ArrayLayout::FixedList { items: size(len)? }, items),
        D::Map(entries, _) => nested(ArrayLayout::List(4), Meaning::Map, vec![Arc::clone(entries)]),
        D::Struct(fields) => nested(ArrayLayout::Struct, Meaning::Map, fields.to_vec()),
        D::Union(fields, _) if fields.is_empty() => return Err(damaged("a union has no members")),
        D::Union(fields, mode) => {
            let mut members = vec![None; 128];
            for (index, (id, _)) in fields.iter().enumerate() {
                members[usize::from(id.unsigned_abs()) % 128] = Some(index as u8);
            }
            let layout = ArrayLayout::Union { dense: *mode == UnionMode::Dense, members };
            let fields = fields.iter().map(|(_, field)| Arc::clone(field)).collect();
            nested(layout, Meaning::Indirect, fields)
        }
        D::Dictionary(keys, values) => {
            #[expect(deprecated, reason = "it is how the IPC schema names a dictionary")]
            let id = field.dict_id().unwrap_or_default();
            let keys = Field::new("", (**keys).clone(), true);
            let sent = retyped(field, values);
            let kept = flat(&sent);
            let members = [keys, sent, kept].map(Arc::new).into();
            nested(ArrayLayout::Dictionary { id }, Meaning::Indirect, members)
        }
        D::RunEndEncoded(ends, values) => {
            if !matches!(ends.data_type(), D::Int16 | D::Int32 | D::Int64) {
                return Err(damaged("the ends of runs are not integers"));
            }
            nested(ArrayLayout::Runs, Meaning::Indirect, vec![Arc::clone(ends), Arc::clone(values)])
        }
    })
}

fn is_uuid(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(16)
        && field.extension_type_name() == Some("arrow.uuid")
}

/// Copies `field` with another type, and with only the metadata that affects its values.
fn retyped(field: &Field, data_type: &DataType) -> Field {
    let kept =
        [EXTENSION_KEY, TYPE_KEY].map(|key| Some((key, field.metadata().get(key)?.as_str())));
    Field::new(field.name(), data_type.clone(), field.is_nullable())
        .with_metadata(kept.into_iter().flatten().collect::<arrow_schema::Metadata>())
}

/// The field that holds the same values in the flat layout. That layout has no dictionaries, runs
/// or views, so no row depends on another.
pub fn flat(field: &Field) -> Field {
    use DataType as D;
    let inner = |field: &FieldRef| Arc::new(flat(field));
    let data_type = match field.data_type() {
        D::Dictionary(_, values) => return flat(&retyped(field, values)),
        D::RunEndEncoded(_, values) => return flat(values).with_name(field.name()),
        D::LargeUtf8 | D::Utf8View => D::Utf8,
        // These widths may hold a wide integer, which a Binary value is never taken for.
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
    retyped(field, &data_type)
}

/// The name of the ClickHouse type that matches `field`. The name is the same for a field and its
/// [`flat`] form, so a row reads the same once it is cut out.
fn clickhouse_type(
    field: &Field,
    layout: &ArrayLayout,
    meaning: Meaning,
    members: &[ArrowMember],
) -> Option<String> {
    use DataType as D;
    let bits = 8 * field.data_type().primitive_width().unwrap_or(0);
    let item_type = |value_type: &ArrowType| {
        let name = value_type.declared_type.as_ref()?;
        let needs_nullable =
            ["Array(", "Map(", "Nullable("].iter().all(|outer| !name.starts_with(outer));
        Some(if needs_nullable { format!("Nullable({name})") } else { name.clone() })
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
        (Meaning::Days | Meaning::DateMillis, _) => "Date32".into(),
        (Meaning::Instant { scale }, _) => format!("DateTime64({scale})"),
        (Meaning::Clock { scale }, _) => format!("Time64({scale})"),
        (Meaning::List, _) => format!("Array({})", item_type(&members.first()?.value_type)?),
        (Meaning::Map, D::Map(..)) => {
            let entries = &members.first()?.value_type;
            format!(
                "Map({}, {})",
                entries.member(0).declared_type.as_ref()?,
                item_type(entries.member(1))?
            )
        }
        _ if matches!(layout, ArrayLayout::Dictionary { .. } | ArrayLayout::Runs) => {
            members[1].value_type.declared_type.clone()?
        }
        _ => return None,
    })
}
