//! Columns whose rows differ in type: Variant, Geometry and Dynamic.

use std::sync::Arc;

use foldhash::HashMap;

use super::fill::{FillError, from_json, unfit};
use super::scalar_source::ScalarSource;
use super::{Column, dynamic, geometry, variant_match};
use crate::cause::Cause;
use crate::encoder::values::{NullValues, RuleError, ValueOptions};
use crate::reader::{Encoded, Shape, Source, Want};
use crate::schema::{Calendar, Type};

/// How many declared type names a column remembers. Any more are parsed each time they appear.
const MAX_REMEMBERED: usize = 256;
/// A type name of this length or more is not remembered.
const LONG_NAME_BYTES: usize = 1024;

/// A column with one member column for each type. Every row that is not NULL lies in one member.
#[derive(Clone, Debug)]
pub struct VariantColumn {
    pub kind: VariantKind,
    /// The type of each member.
    pub types: Vec<Type>,
    pub members: Vec<Column>,
    /// Each row's member, or [`Self::NULL`].
    pub tags: Vec<u32>,
    /// Each row's position within its member.
    pub positions: Vec<usize>,
    pub(super) null_values: NullValues,
    /// The member for each type of a Dynamic.
    by_type: HashMap<Type, usize>,
    /// The member for each type name that a source has declared. `None` if no member suits it.
    by_declared: HashMap<String, Option<usize>>,
}

#[derive(Clone, Debug)]
pub enum VariantKind {
    /// A `Variant(...)`, whose type lists the members.
    Listed,
    Geometry,
    /// Gains a member for each new type among its values.
    Dynamic {
        max_types: u8,
        server_zone: Arc<str>,
        lacked_types: Arc<[String]>,
        calendar: Calendar,
    },
}

/// Where a row's value is stored.
#[derive(Clone, Copy)]
pub struct MemberRow {
    pub member: usize,
    /// The row within that member's column.
    pub position: usize,
}

impl VariantColumn {
    pub const NULL: u32 = u32::MAX;

    pub fn new(
        kind: VariantKind,
        types: &[Type],
        options: ValueOptions,
    ) -> Result<Self, RuleError> {
        let members = types.iter().map(|value_type| Column::new(&value_type.plain(), options));
        let null_values = match kind {
            VariantKind::Geometry => NullValues::of_container(options),
            _ => NullValues::of_text(options),
        };
        Ok(Self {
            kind,
            null_values,
            types: types.into(),
            members: members.collect::<Result<_, _>>()?,
            tags: Vec::new(),
            positions: Vec::new(),
            by_type: HashMap::default(),
            by_declared: HashMap::default(),
        })
    }

    /// A column of the same types that holds the given rows.
    pub fn with_rows(&self, members: Vec<Column>, tags: Vec<u32>, positions: Vec<usize>) -> Self {
        let kind = self.kind.clone();
        let types = self.types.clone();
        let by_type = self.by_type.clone();
        let null_values = self.null_values.clone();
        Self {
            kind,
            types,
            members,
            tags,
            positions,
            null_values,
            by_type,
            by_declared: HashMap::default(),
        }
    }

    /// Where the value of `row` is stored, or `None` if the row is NULL.
    pub fn locate(&self, row: usize) -> Option<MemberRow> {
        (self.tags[row] != Self::NULL)
            .then(|| MemberRow { member: self.tags[row] as usize, position: self.positions[row] })
    }

    pub fn push_nulls(&mut self, count: usize) {
        self.tags.resize(self.tags.len() + count, Self::NULL);
        self.positions.resize(self.tags.len(), 0);
    }

    pub fn truncate(&mut self, rows: usize) {
        for row in (rows..self.tags.len()).rev() {
            if let Some(MemberRow { member, position }) = self.locate(row) {
                self.members[member].truncate(position);
            }
        }
        self.tags.truncate(rows);
        self.positions.truncate(rows);
        if let (0, VariantKind::Dynamic { .. }) = (rows, &self.kind) {
            self.types = Vec::new();
            self.members = Vec::new();
            self.by_type = HashMap::default();
            self.by_declared = HashMap::default();
        }
    }

    pub fn append(&mut self, other: &Self) {
        // For each member of `other`: its tag here, and the position at which its rows start.
        let mut moved = Vec::new();
        for (other_member, (value_type, other_column)) in
            other.types.iter().zip(&other.members).enumerate()
        {
            let own_member = match (&self.kind, self.by_type.get(value_type)) {
                (VariantKind::Dynamic { .. }, Some(&own_member)) => own_member,
                (VariantKind::Dynamic { .. }, None) => {
                    moved.push((self.add(value_type.clone(), other_column.clone()) as u32, 0));
                    continue;
                }
                _ => other_member,
            };
            moved.push((own_member as u32, self.members[own_member].len()));
            self.members[own_member].append(other_column);
        }
        for (&tag, position) in other.tags.iter().zip(&other.positions) {
            let (tag, base) = moved.get(tag as usize).copied().unwrap_or((Self::NULL, 0));
            self.tags.push(tag);
            self.positions.push(base + position);
        }
    }

    pub fn memory(&self, defaults: usize) -> usize {
        let member = |member: &Column| size_of::<(Column, Type, Type)>() + member.memory(0);
        (self.tags.len() + defaults) * (size_of::<u32>() + size_of::<usize>())
            + self.members.iter().map(member).sum::<usize>()
    }

    /// Adds a member, and returns its index.
    fn add(&mut self, value_type: Type, column: Column) -> usize {
        self.by_type.insert(value_type.clone(), self.members.len());
        self.types.push(value_type);
        self.members.push(column);
        self.members.len() - 1
    }

    /// The hint that a reader gets about this column.
    pub fn want(&self) -> Want {
        let is_list = |member: &Column| {
            matches!(
                member,
                Column::Array { .. }
                    | Column::Tuple(_)
                    | Column::Vector { .. }
                    | Column::Map { .. }
            )
        };
        match self.kind {
            VariantKind::Geometry => Want::Container,
            VariantKind::Listed if !self.members.iter().any(is_list) => Want::Variant,
            _ => Want::Other,
        }
    }

    /// Takes the next value as a row. Unlike other columns, a Variant keeps no part of a value that
    /// fails.
    pub fn read<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        if let VariantKind::Geometry = self.kind
            && let Some(json) = source.take_encoded(Encoded::Geometry)
        {
            return from_json(&json, |reader| self.read(reader));
        }
        let declared_member =
            source.declared_type().and_then(|name| self.member_for_declared(name));
        let shape = source.shape_for(self.want());
        if shape == Shape::Null || source.is_blank() || self.is_null_value(shape, source) {
            self.push_nulls(1);
            return Ok(source.skip()?);
        }
        if shape == Shape::Scalar && source.shape() == Shape::List {
            // The format wraps the value in a list, with its tag.
            return self.read(&mut ScalarSource::new(source.scalar_for(self.want())?));
        }
        let start = source.mark();
        if let (VariantKind::Dynamic { .. }, Shape::List | Shape::Map) = (&self.kind, shape) {
            dynamic::check_depth(source, 0)?;
            source.rewind(start);
        }
        if let Some(member) = declared_member {
            match (self.attempt(member, source), &self.kind) {
                (Ok(true), _) => return Ok(()),
                (Ok(false), _) | (Err(FillError::Unfit(_)), VariantKind::Listed) => {
                    source.rewind(start)
                }
                (Err(error), _) => return Err(error),
            }
        }
        let member = match &self.kind {
            VariantKind::Listed => return self.read_nearest(source),
            VariantKind::Geometry if shape == Shape::Map => return self.read_geojson(source),
            VariantKind::Geometry => geometry::by_depth(source)?,
            VariantKind::Dynamic { lacked_types, .. } => {
                let value_type = dynamic::infer(source, lacked_types)?;
                self.member_for(value_type).ok_or_else(|| Cause::new("no type holds the value"))?
            }
        };
        source.rewind(start);
        if !self.attempt(member, source)? {
            self.push_nulls(1);
        }
        Ok(())
    }

    /// Whether the next value is one of the column's `nullValues`. It takes nothing.
    fn is_null_value(&self, shape: Shape, source: &mut impl Source) -> bool {
        if shape != Shape::Scalar || self.null_values.is_empty() {
            return false;
        }
        let start = source.mark();
        let is_null = source.scalar_for(self.want()).is_ok_and(|it| self.null_values.has(it));
        source.rewind(start);
        is_null
    }

    /// Reads the next value into `member`. Returns false, and adds no row, if that member reads the
    /// value as a null.
    pub(super) fn attempt(
        &mut self,
        member: usize,
        source: &mut impl Source,
    ) -> Result<bool, FillError> {
        let column = &mut self.members[member];
        let position = column.len();
        let present = column.read(source).inspect_err(|_| column.truncate(position))?;
        if present {
            self.tags.push(member as u32);
            self.positions.push(position);
        }
        Ok(present)
    }

    /// The member for the type that a source declares for its value.
    fn member_for_declared(&mut self, name: &str) -> Option<usize> {
        if let Some(&member) = self.by_declared.get(name) {
            return member;
        }
        let named = Type::parse(name);
        let plain = match named.plain() {
            Type::Nullable(value_type) => *value_type,
            value_type => value_type,
        };
        let listed = |test: &dyn Fn(&Type) -> bool| self.types.iter().position(test);
        let member = match &self.kind {
            VariantKind::Dynamic { lacked_types, .. } if named.holds_any(lacked_types) => None,
            VariantKind::Dynamic { .. } if !dynamic::can_hold(&plain) => None,
            VariantKind::Dynamic { .. } if matches!(named, Type::Geo(_)) => self.member_for(named),
            VariantKind::Dynamic { .. } => self.member_for(plain),
            VariantKind::Geometry => listed(&|value_type| *value_type == named),
            VariantKind::Listed => listed(&|value_type| *value_type == named)
                .or_else(|| listed(&|value_type| plain.describes(&value_type.plain()))),
        };
        if self.by_declared.len() < MAX_REMEMBERED && name.len() < LONG_NAME_BYTES {
            self.by_declared.insert(name.into(), member);
        }
        member
    }

    /// A Dynamic's member for a type. The member is added if the type is new.
    fn member_for(&mut self, value_type: Type) -> Option<usize> {
        let &VariantKind::Dynamic { ref server_zone, ref lacked_types, calendar, .. } = &self.kind
        else {
            return None;
        };
        if let Some(&member) = self.by_type.get(&value_type) {
            return Some(member);
        }
        let options = ValueOptions {
            server_zone,
            lacked_types,
            calendar,
            has_fallback: true,
            ..Default::default()
        };
        let column = Column::new(&value_type.plain(), options);
        Some(self.add(value_type, column.ok()?))
    }

    /// Tries the members in order of their distance from the value, and keeps the first that takes
    /// it.
    fn read_nearest<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        let start = source.mark();
        let mut order = [(0, 0); 255];
        let order = &mut order[..self.members.len()];
        for (index, member) in self.members.iter().enumerate() {
            order[index] = (variant_match::distance(member, source)?, index as u8);
            source.rewind(start);
        }
        order.sort_unstable();
        let mut is_null = false;
        for &(_, member) in &*order {
            match self.attempt(member.into(), source) {
                Ok(true) => return Ok(()),
                Ok(false) => is_null = true,
                Err(FillError::Unfit(_)) => {}
                Err(malformed) => return Err(malformed),
            }
            source.rewind(start);
        }
        let text = source.text()?;
        if !is_null {
            return Err(unfit(text, "fits no member of the Variant"));
        }
        self.push_nulls(1);
        Ok(())
    }
}
