//! Tuples, and the fields of an object that a Tuple has no element for.

use std::collections::VecDeque;
use std::sync::Arc;

use super::column::Column;
use super::fill::{Fault, unfit};
use super::values::{TimeOptions, Unusable};
use crate::cause::{Cause, excerpt};
use crate::reader::{Shape, Source, Want, fold, json_text};
use crate::schema::Element;

#[derive(Clone, Debug)]
pub struct Tuple {
    pub rows: usize,
    /// Empty if its elements have none.
    pub names: Arc<[String]>,
    pub elements: Vec<Column>,
    /// They wait here until the record ends, and then meet the table's policy for unknown fields.
    strays: VecDeque<Stray>,
}

#[derive(Clone, Debug)]
struct Stray {
    row: usize,
    name: Vec<u8>,
    json: Vec<u8>,
}

/// Where a value lies in its record.
#[derive(Clone, Default)]
pub struct Trail {
    /// Without places in lists and keys of maps, as status names it.
    pub field: String,
    pub exact: Vec<u8>,
}

impl Trail {
    pub fn of(name: &str) -> Self {
        Self { field: name.into(), exact: name.into() }
    }

    pub fn step(&self, name: &[u8]) -> Self {
        let field = format!("{}.{}", self.field, excerpt(name));
        Self { field, exact: [&self.exact[..], b".", name].concat() }
    }

    pub fn item(&self, index: usize) -> Self {
        let exact = [&self.exact[..], format!("[{index}]").as_bytes()].concat();
        Self { field: self.field.clone(), exact }
    }
}

impl Tuple {
    pub fn new(of: &[Element], options: TimeOptions) -> Result<Self, Unusable> {
        let elements = of.iter().map(|element| Column::new(&element.of, options));
        Ok(Self {
            rows: 0,
            names: of.iter().filter_map(|element| element.name.clone()).collect(),
            elements: elements.collect::<Result<_, _>>()?,
            strays: VecDeque::new(),
        })
    }

    /// The same type, with other rows.
    pub fn with_rows(&self, rows: usize, elements: Vec<Column>) -> Self {
        Self { rows, names: Arc::clone(&self.names), elements, strays: VecDeque::new() }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.elements.iter_mut().for_each(|element| element.truncate(rows));
        while self.strays.pop_back_if(|stray| stray.row >= rows).is_some() {}
    }

    /// Ends `count` more rows. An element that lacks them takes its default.
    pub fn end_rows(&mut self, count: usize) {
        self.rows += count;
        self.elements.iter_mut().for_each(|element| element.resize(self.rows));
    }

    /// The element that a field fills. Those without a name go by their place, from 1.
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        if let Some(exact) = self.names.iter().position(|name| name.as_bytes() == key) {
            return Some(exact);
        }
        let key = fold(str::from_utf8(key).ok()?);
        if self.names.is_empty() {
            return key
                .parse::<usize>()
                .ok()?
                .checked_sub(1)
                .filter(|at| *at < self.elements.len());
        }
        let mut alike = (0..self.names.len()).filter(|&at| fold(&self.names[at]) == key);
        alike.next().filter(|_| alike.next().is_none())
    }

    /// Takes a list as a row. It may end early where only Nullable elements are left.
    pub fn read_list(&mut self, source: &mut impl Source) -> Result<(), Fault> {
        let (len, mut taken) = (self.elements.len(), 0);
        let wrong = || Cause::new(format!("the Tuple needs a list of {len} values"));
        source.enter()?;
        while source.next_item()? {
            self.elements.get_mut(taken).ok_or_else(wrong)?.read_or_default(source)?;
            taken += 1;
        }
        if !self.elements[taken..].iter().all(|rest| matches!(rest, Column::Nullable { .. })) {
            return Err(wrong().into());
        }
        self.end_rows(1);
        Ok(())
    }

    /// Takes an object as a row.
    pub fn read_map(&mut self, source: &mut impl Source) -> Result<(), Fault> {
        source.enter()?;
        while let Some(at) = self.next_field(source)? {
            self.elements[at].truncate(self.rows);
            self.elements[at].read_or_default(source)?;
        }
        self.end_rows(1);
        Ok(())
    }

    /// Takes an object of parallel lists, and gives the number of rows that they make.
    pub fn read_lists(&mut self, source: &mut impl Source) -> Result<usize, Fault> {
        let (mut count, strays) = (None, self.strays.len());
        source.enter()?;
        while let Some(at) = self.next_field(source)? {
            let (element, mut len) = (&mut self.elements[at], 0);
            element.truncate(self.rows);
            match source.shape_for(Want::Container) {
                Shape::Null => {
                    source.skip()?;
                    continue;
                }
                Shape::List => source.enter()?,
                _ => {
                    return Err(unfit(
                        source.text()?,
                        "is not a list, which a Nested column needs",
                    ));
                }
            }
            while source.next_item()? {
                element.read_or_default(source)?;
                len += 1;
            }
            if *count.get_or_insert(len) != len {
                return Err(Cause::new(super::nested::UNEVEN).into());
            }
        }
        let count = count.unwrap_or(0);
        if let (0, Some(stray)) = (count, self.strays.get(strays)) {
            return Err(unfit(&stray.name, "is not a field of the Nested column"));
        }
        self.end_rows(count);
        Ok(count)
    }

    /// Moves to the value of the next field that has an element, or out of the object.
    fn next_field(&mut self, source: &mut impl Source) -> Result<Option<usize>, Fault> {
        while let Some(key) = source.next_key()? {
            if let Some(at) = self.find(key) {
                return Ok(Some(at));
            }
            if self.names.is_empty() {
                return Err(unfit(key, "names no element of a Tuple without names; send a list"));
            }
            let mut stray = Stray { row: self.rows, name: key.into(), json: Vec::new() };
            json_text::write(source, &mut stray.json)?;
            self.strays.push_back(stray);
        }
        Ok(None)
    }
}

impl Column {
    /// Whether a Tuple within it has met a field that it has no element for.
    pub fn has_strays(&self) -> bool {
        match self {
            Self::Tuple(tuple) => {
                !tuple.strays.is_empty() || tuple.elements.iter().any(Self::has_strays)
            }
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.has_strays()
            }
            Self::Map { keys, values, .. } => keys.has_strays() || values.has_strays(),
            Self::Variant(variant) => variant.members.iter().any(Self::has_strays),
            _ => false,
        }
    }

    /// Hands `each` those of `row`, with their values as JSON.
    pub fn take_strays(&mut self, row: usize, trail: &Trail, each: &mut dyn FnMut(Trail, &[u8])) {
        if !self.has_strays() {
            return;
        }
        match self {
            Self::Tuple(tuple) => {
                let Tuple { names, elements, strays, .. } = &mut **tuple;
                while let Some(stray) = strays.pop_front_if(|stray| stray.row <= row) {
                    each(trail.step(&stray.name), &stray.json);
                }
                for (at, element) in elements.iter_mut().enumerate() {
                    let name = names.get(at).cloned().unwrap_or_else(|| (at + 1).to_string());
                    element.take_strays(row, &trail.step(name.as_bytes()), each);
                }
            }
            Self::Nullable { values, .. } => values.take_strays(row, trail, each),
            Self::Array { ends, items } => {
                for (index, item) in ends.span(row..row + 1).enumerate() {
                    items.take_strays(item, &trail.item(index), each);
                }
            }
            Self::Map { ends, keys, values } => {
                for (index, entry) in ends.span(row..row + 1).enumerate() {
                    keys.take_strays(entry, &trail.item(index), each);
                    values.take_strays(entry, &trail.item(index), each);
                }
            }
            Self::Variant(variant) => {
                if let Some((member, place)) = variant.at(row) {
                    variant.members[member].take_strays(place, trail, each);
                }
            }
            _ => {}
        }
    }
}
