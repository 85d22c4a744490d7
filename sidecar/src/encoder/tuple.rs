//! Tuples, from lists and objects.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::column::Column;
use super::fill::{Fault, unfit};
use super::strays::Stray;
use super::values::{TimeOptions, Unusable};
use crate::cause::Cause;
use crate::reader::{Shape, ShortKey, Source, Want, fold, json_text};
use crate::schema::{Element, Type};

#[derive(Clone, Debug)]
pub struct Tuple {
    pub rows: usize,
    /// Empty if its elements have none.
    pub names: Arc<[String]>,
    pub elements: Vec<Column>,
    /// They wait here until the record ends, and then meet the table's policy for unknown fields.
    pub(super) strays: VecDeque<Stray>,
    /// The elements that may hold Tuples of their own.
    pub(super) containers: Arc<[usize]>,
    /// The elements whose names are short, for objects that change their order.
    by_short_name: Arc<HashMap<ShortKey, usize>>,
    /// For the start of an object and then for each element, the field that came next last time.
    guesses: Vec<Guess>,
    /// How many objects it has begun, and for each element, the last of them that filled it.
    objects: u64,
    filled_by: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Guess {
    key: Option<ShortKey>,
    at: usize,
}

impl Tuple {
    pub fn new(of: &[Element], options: TimeOptions) -> Result<Self, Unusable> {
        let elements = of.iter().map(|element| Column::new(&element.of, options));
        let is_container =
            |of: &Type| matches!(of, Type::Tuple(_) | Type::Variant(_) | Type::Dynamic { .. });
        let short = |(at, element): (usize, &Element)| {
            Some((ShortKey::new(element.name.as_ref()?.as_bytes())?, at))
        };
        Ok(Self {
            rows: 0,
            by_short_name: Arc::new(of.iter().enumerate().filter_map(short).collect()),
            names: of.iter().filter_map(|element| element.name.clone()).collect(),
            elements: elements.collect::<Result<_, _>>()?,
            strays: VecDeque::new(),
            containers: (0..of.len()).filter(|&at| of[at].of.holds(&is_container)).collect(),
            guesses: (0..=of.len()).map(|at| Guess { key: None, at }).collect(),
            objects: 0,
            filled_by: vec![0; of.len()],
        })
    }

    /// The same type, with other rows.
    pub fn with_rows(&self, rows: usize, elements: Vec<Column>) -> Self {
        let (names, containers) = (Arc::clone(&self.names), Arc::clone(&self.containers));
        let (guesses, filled_by) = (self.guesses.clone(), self.filled_by.clone());
        Self {
            rows,
            names,
            elements,
            strays: VecDeque::new(),
            containers,
            by_short_name: Arc::clone(&self.by_short_name),
            guesses,
            filled_by,
            ..*self
        }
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
        for rest in &mut self.elements[taken..] {
            let Column::Nullable { .. } = rest else { return Err(wrong().into()) };
            rest.pad(1)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes an object as a row.
    pub fn read_map(&mut self, source: &mut impl Source) -> Result<(), Fault> {
        let (mut place, mut missing) = (0, self.elements.len());
        self.objects += 1;
        source.enter()?;
        while let Some(at) = self.next_field(place, source)? {
            if std::mem::replace(&mut self.filled_by[at], self.objects) == self.objects {
                self.elements[at].truncate(self.rows);
            } else {
                missing -= 1;
            }
            self.elements[at].read_or_default(source)?;
            place = at + 1;
        }
        if missing > 0 {
            let all = self.elements.iter_mut().zip(&self.filled_by);
            all.filter(|(_, by)| **by != self.objects).try_for_each(|(absent, _)| absent.pad(1))?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes an object of parallel lists, and gives the number of rows that they make.
    pub fn read_lists(&mut self, source: &mut impl Source) -> Result<usize, Fault> {
        let (mut count, strays) = (None, self.strays.len());
        source.enter()?;
        while let Some(at) = self.next_field(0, source)? {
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
        self.elements.iter_mut().try_for_each(|element| element.pad_to(self.rows + count))?;
        self.rows += count;
        Ok(count)
    }

    /// Moves to the value of the next field that has an element, or out of the object. Objects tend
    /// to repeat their order, so it first tries the field that was at this `place` last time.
    #[inline(always)]
    fn next_field(
        &mut self,
        place: usize,
        source: &mut impl Source,
    ) -> Result<Option<usize>, Fault> {
        match self.guesses[place] {
            Guess { key: Some(key), at } if source.key_is(key) => Ok(Some(at)),
            _ => self.search_field(place, source),
        }
    }

    fn search_field(
        &mut self,
        place: usize,
        source: &mut impl Source,
    ) -> Result<Option<usize>, Fault> {
        loop {
            let short = source.short_key();
            if let Some(&at) = short.and_then(|key| self.by_short_name.get(&key)) {
                self.guesses[place] = Guess { key: short, at };
                return Ok(Some(at));
            }
            let padded = short.unwrap_or_default().bytes.to_le_bytes();
            let key = match short {
                Some(ShortKey { len, .. }) => &padded[..len],
                None if let Some(key) = source.next_key()? => key,
                None => return Ok(None),
            };
            let is_named =
                |at: &usize| self.names.get(*at).is_some_and(|name| name.as_bytes() == key);
            if let Some(at) =
                Some(self.guesses[place].at).filter(is_named).or_else(|| self.find(key))
            {
                self.guesses[place] = Guess { key: short, at };
                return Ok(Some(at));
            }
            if self.names.is_empty() {
                return Err(unfit(key, "names no element of a Tuple without names; send a list"));
            }
            let mut stray = Stray { row: self.rows, name: key.into(), json: Vec::new() };
            json_text::write(source, &mut stray.json)?;
            self.strays.push_back(stray);
        }
    }
}
