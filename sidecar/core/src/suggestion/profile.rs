//! What the values of one field have in common, in bounded memory, and the type that follows from it.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::text;
use crate::reader::inference::{MAX_LIST_DEPTH, ValueKind};
use crate::reader::{Malformed, Scalar, Shape, Source};
use crate::schema::sql;

/// Text with more values than this does not gain from LowCardinality.
const MAX_DISTINCT: usize = 4000;
/// Nor does text whose values come fewer times than this on average.
const MIN_REPEATS: u64 = 5;
/// An object with more names than this uses them as data, and so is a Map.
const MAX_ELEMENTS: usize = 100;
/// The most fields that are told apart, at all depths together.
pub const MAX_FIELDS: usize = 5000;

/// What is the same for all of a record's values.
pub struct Reading<'a> {
    /// Whether every value is text, as in CSV.
    pub is_untyped: bool,
    /// How many fields have a profile.
    pub fields: &'a mut usize,
}

#[derive(Default)]
pub struct Profile {
    pub kind: ValueKind,
    values: u64,
    has_null: bool,
    has_nan: bool,
    /// A CSV cell was empty: without quotes, and with them.
    has_blank: bool,
    has_empty_text: bool,
    /// Whether the times so far have an offset.
    has_offsets: Option<bool>,
    /// Hashes of the texts. There is one too many once the count has ended.
    distinct: HashSet<u32>,
    items: Option<Box<Profile>>,
    members: Members,
}

/// The fields of some objects.
#[derive(Default)]
pub struct Members {
    pub all: Vec<Member>,
    by_name: HashMap<Vec<u8>, usize>,
    pub objects: u64,
    /// Some names are not among `all`, or they are a map's keys.
    pub is_open: bool,
    /// The kind of all the fields' values together.
    any_value: ValueKind,
}

pub struct Member {
    pub name: String,
    pub profile: Profile,
    /// How many objects have it, and the number of the last one.
    objects: u64,
    last_object: u64,
    /// Its column must be Nullable, so that a record of only nulls fills some column.
    pub keeps_null_rows: bool,
}

impl Members {
    /// Takes an object. `depth` is 0 for a record.
    pub fn observe(
        &mut self,
        source: &mut impl Source,
        reading: &mut Reading,
        depth: usize,
    ) -> Result<(), Malformed> {
        self.objects += 1;
        let mut has_value = false;
        source.enter()?;
        while let Some(name) = source.next_key()? {
            let Some(index) = self.index_of(name, reading, depth) else {
                self.any_value.widen(ValueKind::read(source)?);
                continue;
            };
            let member = &mut self.all[index];
            member.objects +=
                u64::from(std::mem::replace(&mut member.last_object, self.objects) != self.objects);
            let kind = member.profile.observe(source, reading, depth + 1)?;
            has_value |= kind != ValueKind::Nothing;
            self.any_value.widen(kind);
        }
        if depth == 0 && !has_value {
            self.keep_null_row();
        }
        Ok(())
    }

    /// Chooses one of the last record's fields to store its NULL, and a list or an object only if need be.
    fn keep_null_row(&mut self) {
        let fields = self.all.iter_mut().filter(|member| member.last_object == self.objects);
        let cost = |member: &&mut Member| match member.profile.kind {
            _ if member.keeps_null_rows => 0,
            ValueKind::List(_) | ValueKind::Map => 3,
            ValueKind::Nothing => 2,
            _ => 1,
        };
        if let Some(member) = fields.min_by_key(cost) {
            member.keeps_null_rows = true;
        }
    }

    /// `None` if the name is new and there is no room for it.
    fn index_of(&mut self, name: &[u8], reading: &mut Reading, depth: usize) -> Option<usize> {
        if let Some(index) = self.by_name.get(name) {
            return Some(*index);
        }
        // Half of the room is kept for the record's own fields.
        self.is_open |= match depth {
            0 => *reading.fields >= MAX_FIELDS,
            _ => *reading.fields >= MAX_FIELDS / 2 || self.all.len() == MAX_ELEMENTS,
        };
        if self.is_open {
            return None;
        }
        *reading.fields += 1;
        self.by_name.insert(name.into(), self.all.len());
        let name = String::from_utf8_lossy(name).into();
        self.all.push(Member {
            name,
            profile: Profile::default(),
            objects: 0,
            last_object: 0,
            keeps_null_rows: false,
        });
        Some(self.all.len() - 1)
    }

    /// `may_be_absent` says whether the object itself is null or absent in some rows.
    fn type_name(&self, may_be_absent: bool) -> String {
        const MAX_SPARSE_ELEMENTS: usize = 20;
        let is_element_name = |name: &str| {
            name.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && name.chars().all(|it| it.is_alphanumeric() || "_- ".contains(it))
                && !name.eq_ignore_ascii_case("null")
        };
        let filled: u64 = self.all.iter().map(|member| member.objects).sum();
        let is_sparse = self.all.len() > MAX_SPARSE_ELEMENTS
            && 4 * filled < self.objects * self.all.len() as u64;
        if self.is_open
            || is_sparse
            || self.all.is_empty()
            || !self.all.iter().all(|it| is_element_name(&it.name))
        {
            return format!("Map(String, {})", self.any_value.type_name());
        }
        let element = |member: &Member| {
            let type_name = member.profile.type_name(may_be_absent || self.lack(member));
            format!("{} {type_name}", sql::identifier(&member.name))
        };
        format!("Tuple({})", Vec::from_iter(self.all.iter().map(element)).join(", "))
    }

    /// Whether some of the objects lack `member`.
    pub fn lack(&self, member: &Member) -> bool {
        member.objects < self.objects
    }
}

impl Profile {
    /// Takes a value, and returns its kind.
    fn observe(
        &mut self,
        source: &mut impl Source,
        reading: &mut Reading,
        depth: usize,
    ) -> Result<ValueKind, Malformed> {
        let declared = source.declared_kind();
        let kind = match source.shape() {
            Shape::Null => {
                self.has_null = true;
                return source.skip().map(|()| ValueKind::Nothing);
            }
            _ if let Some(kind) = declared => source.skip().map(|()| kind)?,
            Shape::Scalar => self.observe_scalar(source, reading.is_untyped)?,
            _ if depth > MAX_LIST_DEPTH => source.skip().map(|()| ValueKind::Text)?,
            Shape::Map => {
                self.members.is_open |=
                    source.declared_type().is_some_and(|it| it.starts_with("Map("));
                self.members.observe(source, reading, depth)?;
                ValueKind::Map
            }
            Shape::List => {
                let items = self.items.get_or_insert_default();
                let mut kind = ValueKind::Nothing;
                source.enter()?;
                while source.next_item()? {
                    kind.widen(items.observe(source, reading, depth + 1)?);
                }
                ValueKind::List(kind.into())
            }
        };
        self.values += 1;
        self.kind.widen(kind.clone());
        Ok(kind)
    }

    fn observe_scalar(
        &mut self,
        source: &mut impl Source,
        is_untyped: bool,
    ) -> Result<ValueKind, Malformed> {
        let is_blank = source.is_blank();
        let value = source.scalar()?;
        self.has_nan |= value.is_nan();
        let (Scalar::Text(text) | Scalar::Bytes(text)) = value else {
            return Ok(ValueKind::of(value));
        };
        if self.distinct.len() <= MAX_DISTINCT {
            self.distinct.insert(FixedState::default().hash_one(text) as u32);
        }
        if text.is_empty() && is_untyped {
            self.has_blank |= is_blank;
            self.has_empty_text |= !is_blank;
            return Ok(ValueKind::Nothing);
        }
        // An IPv6 column would take sixteen bytes as the address itself, and not as its text.
        if self.kind == ValueKind::Text
            || matches!(value, Scalar::Bytes(bytes) if bytes.len() == 16)
        {
            return Ok(ValueKind::Text);
        }
        let (kind, has_offset) = text::kind_of(text);
        // A time without an offset would be guessed to be in the zone of those that have one.
        if has_offset.is_some_and(|it| *self.has_offsets.get_or_insert(it) != it) {
            return Ok(ValueKind::Text);
        }
        if kind == ValueKind::Text && is_untyped {
            let text = text.to_vec();
            return Ok(text::kind_of_cell(&text, source).unwrap_or(kind));
        }
        Ok(kind)
    }

    /// How many different texts there are, if they are so few that LowCardinality pays.
    pub fn few_texts(&self) -> Option<usize> {
        let count = self.distinct.len();
        let pays = (1..=MAX_DISTINCT).contains(&count) && self.values >= MIN_REPEATS * count as u64;
        let is_all_text = self.items.is_none() && self.members.objects == 0;
        (self.kind == ValueKind::Text && pays && is_all_text).then_some(count)
    }

    pub fn type_name(&self, may_be_absent: bool) -> String {
        let may_lack = may_be_absent || self.has_null;
        match (&self.kind, &self.items) {
            (ValueKind::Map, _) => return self.members.type_name(may_lack),
            (ValueKind::List(_), Some(items)) => {
                return format!("Array({})", items.type_name(false));
            }
            _ => {}
        }
        let plain = self.kind.plain_type_name();
        let has_other_null = match plain.as_str() {
            "String" => self.has_nan || (self.has_blank && self.has_empty_text),
            _ => self.has_blank || self.has_empty_text,
        };
        let name = if may_lack || has_other_null { self.kind.type_name() } else { plain };
        if self.few_texts().is_some() { format!("LowCardinality({name})") } else { name }
    }
}
