//! Columns whose rows differ in type: Variant, Geometry and Dynamic.

use std::sync::Arc;

use foldhash::HashMap;

use super::fill::{FillError, unfit};
use super::scalar_source::ScalarSource;
use super::{Column, dynamic, geometry, variant_match};
use crate::cause::Cause;
use crate::encoder::values::{TimeOptions, Unusable};
use crate::reader::{Shape, Source, Want};
use crate::schema::Type;

/// Past this many, a declared type is parsed each time that it is met.
const MOST_REMEMBERED: usize = 256;

#[derive(Clone, Debug)]
pub struct Variant {
    pub kind: Kind,
    pub types: Vec<Type>,
    pub members: Vec<Column>,
    /// Each row's member, or [`Self::NULL`].
    pub tags: Vec<u32>,
    /// Each row's place in its member.
    pub places: Vec<usize>,
    by_type: HashMap<Type, usize>,
    by_declared: HashMap<String, Option<usize>>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Listed,
    Geometry,
    /// It gains a member for each type that it meets.
    Dynamic {
        max_types: u8,
        server_zone: Arc<str>,
    },
}

impl Variant {
    pub const NULL: u32 = u32::MAX;

    pub fn new(kind: Kind, types: &[Type], options: TimeOptions) -> Result<Self, Unusable> {
        let members = types.iter().map(|of| Column::new(&of.plain(), options));
        let (tags, places, by_type, by_declared) = Default::default();
        let (types, members) = (types.into(), members.collect::<Result<_, _>>()?);
        Ok(Self { kind, types, members, tags, places, by_type, by_declared })
    }

    /// The same types, with other rows.
    pub fn with_rows(&self, members: Vec<Column>, tags: Vec<u32>, places: Vec<usize>) -> Self {
        let (kind, types, by_type) = (self.kind.clone(), self.types.clone(), self.by_type.clone());
        Self { kind, types, members, tags, places, by_type, by_declared: HashMap::default() }
    }

    /// A row's member and its place there, unless it is NULL.
    pub fn at(&self, row: usize) -> Option<(usize, usize)> {
        (self.tags[row] != Self::NULL).then(|| (self.tags[row] as usize, self.places[row]))
    }

    pub fn push_nulls(&mut self, count: usize) {
        self.tags.resize(self.tags.len() + count, Self::NULL);
        self.places.resize(self.tags.len(), 0);
    }

    pub fn truncate(&mut self, rows: usize) {
        for row in (rows..self.tags.len()).rev() {
            if let Some((member, place)) = self.at(row) {
                self.members[member].truncate(place);
            }
        }
        self.tags.truncate(rows);
        self.places.truncate(rows);
        if let (0, Kind::Dynamic { .. }) = (rows, &self.kind) {
            (self.types, self.members, self.by_type, self.by_declared) = Default::default();
        }
    }

    pub fn append(&mut self, other: &Self) {
        let mut moved = Vec::new();
        for (theirs, (of, more)) in other.types.iter().zip(&other.members).enumerate() {
            let mine = match (&self.kind, self.by_type.get(of)) {
                (Kind::Dynamic { .. }, Some(&mine)) => mine,
                (Kind::Dynamic { .. }, None) => {
                    moved.push((self.add(of.clone(), more.clone()) as u32, 0));
                    continue;
                }
                _ => theirs,
            };
            moved.push((mine as u32, self.members[mine].len()));
            self.members[mine].append(more);
        }
        for (&tag, place) in other.tags.iter().zip(&other.places) {
            let (tag, base) = moved.get(tag as usize).copied().unwrap_or((Self::NULL, 0));
            self.tags.push(tag);
            self.places.push(base + place);
        }
    }

    pub fn memory(&self, defaults: usize) -> usize {
        let member = |member: &Column| size_of::<(Column, Type, Type)>() + member.memory(0);
        (self.tags.len() + defaults) * (size_of::<u32>() + size_of::<usize>())
            + self.members.iter().map(member).sum::<usize>()
    }

    fn add(&mut self, of: Type, column: Column) -> usize {
        self.by_type.insert(of.clone(), self.members.len());
        self.types.push(of);
        self.members.push(column);
        self.members.len() - 1
    }

    pub fn want(&self) -> Want {
        let is_list = |of: &Column| {
            matches!(
                of,
                Column::Array { .. }
                    | Column::Tuple(_)
                    | Column::Vector { .. }
                    | Column::Map { .. }
            )
        };
        match self.kind {
            Kind::Geometry => Want::Container,
            Kind::Listed if !self.members.iter().any(is_list) => Want::Variant,
            _ => Want::Other,
        }
    }

    /// Takes the next value as a row. Unlike other columns, it keeps no part of one that fails.
    pub fn read<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        let declared = source.declared_type().and_then(|name| self.declared(name));
        let shape = source.shape_for(self.want());
        if shape == Shape::Null {
            self.push_nulls(1);
            return Ok(source.skip()?);
        }
        if shape == Shape::Scalar && source.shape() == Shape::List {
            // The format wraps the value in a list, with its tag.
            return self.read(&mut ScalarSource::new(source.scalar_for(self.want())?));
        }
        let start = source.mark();
        if let (Kind::Dynamic { .. }, Shape::List | Shape::Map) = (&self.kind, shape) {
            dynamic::check_depth(source, 0)?;
            source.rewind(start);
        }
        if let Some(member) = declared {
            match (self.attempt(member, source), &self.kind) {
                (Ok(true), _) => return Ok(()),
                (Ok(false), _) | (Err(FillError::Unfit(_)), Kind::Listed) => source.rewind(start),
                (Err(fault), _) => return Err(fault),
            }
        }
        let member = match self.kind {
            Kind::Listed => return self.read_nearest(source),
            Kind::Geometry if shape == Shape::Map => return self.read_geojson(source),
            Kind::Geometry => geometry::by_depth(source)?,
            Kind::Dynamic { .. } => {
                let of = dynamic::infer(source)?;
                self.member_for(of).ok_or_else(|| Cause::new("no type holds the value"))?
            }
        };
        source.rewind(start);
        if !self.attempt(member, source)? {
            self.push_nulls(1);
        }
        Ok(())
    }

    /// Gives the next value to `member`. Returns false if that takes it for a null.
    pub(super) fn attempt(
        &mut self,
        member: usize,
        source: &mut impl Source,
    ) -> Result<bool, FillError> {
        let column = &mut self.members[member];
        let place = column.len();
        let present = column.read(source).inspect_err(|_| column.truncate(place))?;
        if present {
            self.tags.push(member as u32);
            self.places.push(place);
        }
        Ok(present)
    }

    /// The member for the type that a source gives its value.
    fn declared(&mut self, name: &str) -> Option<usize> {
        if let Some(&member) = self.by_declared.get(name) {
            return member;
        }
        let named = Type::parse(name);
        let plain = match named.plain() {
            Type::Nullable(of) => *of,
            of => of,
        };
        let listed = |test: &dyn Fn(&Type) -> bool| self.types.iter().position(test);
        let member = match self.kind {
            Kind::Dynamic { .. } if !dynamic::can_hold(&plain) => None,
            Kind::Dynamic { .. } if matches!(named, Type::Geo(_)) => self.member_for(named),
            Kind::Dynamic { .. } => self.member_for(plain),
            Kind::Geometry => listed(&|of| *of == named),
            Kind::Listed => {
                listed(&|of| *of == named).or_else(|| listed(&|of| plain.describes(&of.plain())))
            }
        };
        if self.by_declared.len() < MOST_REMEMBERED && name.len() < 1024 {
            self.by_declared.insert(name.into(), member);
        }
        member
    }

    /// A Dynamic's member for a type, which is added if it is new.
    fn member_for(&mut self, of: Type) -> Option<usize> {
        let Kind::Dynamic { server_zone, .. } = &self.kind else { return None };
        if let Some(&member) = self.by_type.get(&of) {
            return Some(member);
        }
        let column =
            Column::new(&of.plain(), TimeOptions { server_zone, unit: None, format: None });
        Some(self.add(of, column.ok()?))
    }

    /// Tries the members from the nearest to the value, and keeps the first that takes it.
    fn read_nearest<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        let (start, mut order) = (source.mark(), [(0, 0); 255]);
        let order = &mut order[..self.members.len()];
        for (at, member) in self.members.iter().enumerate() {
            order[at] = (variant_match::distance(member, source)?, at as u8);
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
