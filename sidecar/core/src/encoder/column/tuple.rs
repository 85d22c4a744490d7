//! Tuples, from lists and objects.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::extra_fields::ExtraField;
use super::fast_json::Shortcut;
use super::fill::{FillError, unfit};
use super::{Column, MOST_MISSES, UNEVEN};
use crate::cause::Cause;
use crate::encoder::values::{TimeOptions, Unusable};
use crate::reader::json::JsonMembers;
use crate::reader::{KnownKey, Shape, ShortKey, Source, Want, fold, json_text};
use crate::schema::{Element, Type};

#[derive(Clone, Debug)]
pub struct Tuple {
    pub rows: usize,
    /// Empty if its elements have none.
    pub names: Arc<[String]>,
    pub elements: Vec<Column>,
    /// They wait here until the record ends, and then meet the table's policy for unknown fields.
    pub extra_fields: VecDeque<ExtraField>,
    /// The elements that may hold Tuples of their own.
    pub(super) containers: Arc<[usize]>,
    /// The elements whose names are short, for objects that change their order.
    by_short_name: Arc<HashMap<ShortKey, usize>>,
    /// Each element's name as it was last spelt, and then one that no key matches.
    keys: Arc<[KnownKey]>,
    shortcuts: Arc<[Shortcut]>,
    /// For the start of an object and then for each element, the element that came next last time.
    guesses: Vec<usize>,
    /// How many objects it has begun, and for each element, the last of them that filled it.
    objects: u64,
    filled_by: Vec<u64>,
}

impl Tuple {
    pub fn new(of: &[Element], options: TimeOptions) -> Result<Self, Unusable> {
        let elements = of.iter().map(|element| Column::new(&element.of, options));
        let elements: Vec<_> = elements.collect::<Result<_, _>>()?;
        let is_container =
            |of: &Type| matches!(of, Type::Tuple(_) | Type::Variant(_) | Type::Dynamic { .. });
        let short = |(at, element): (usize, &Element)| {
            Some((ShortKey::new(element.name.as_ref()?.as_bytes())?, at))
        };
        let key = |element: &Element| {
            element.name.as_ref().map_or_else(KnownKey::default, |it| KnownKey::new(it.as_bytes()))
        };
        Ok(Self {
            rows: 0,
            keys: of.iter().map(key).chain([KnownKey::default()]).collect(),
            by_short_name: Arc::new(of.iter().enumerate().filter_map(short).collect()),
            names: of.iter().filter_map(|element| element.name.clone()).collect(),
            shortcuts: elements.iter().map(Column::json_shortcut).collect(),
            elements,
            extra_fields: VecDeque::new(),
            containers: (0..of.len()).filter(|&at| of[at].of.holds(&is_container)).collect(),
            guesses: (0..=of.len()).collect(),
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
            extra_fields: VecDeque::new(),
            containers,
            by_short_name: Arc::clone(&self.by_short_name),
            keys: Arc::clone(&self.keys),
            shortcuts: Arc::clone(&self.shortcuts),
            guesses,
            filled_by,
            ..*self
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.elements.iter_mut().for_each(|element| element.truncate(rows));
        while self.extra_fields.pop_back_if(|extra| extra.row >= rows).is_some() {}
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
    pub fn read_list(&mut self, source: &mut impl Source) -> Result<(), FillError> {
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

    /// Takes an object as a row. Objects tend to repeat their order, so for each field it first tries
    /// the one that came there last time.
    pub fn read_map<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        let (mut place, mut missing, mut misses) = (0, self.elements.len(), 0);
        self.objects += 1;
        source.enter()?;
        loop {
            if misses < MOST_MISSES
                && let Some(Some(at)) =
                    source.take_members(|members| self.follow(&mut place, &mut missing, members))
            {
                self.elements[at].read_rest_or_default(source)?;
                continue;
            }
            if source.leave_map() {
                break;
            }
            let guess = self.guesses[place];
            let at = if misses < MOST_MISSES && source.key_is(&self.keys[guess]) {
                guess
            } else {
                let Some(at) = self.next_field(source)? else { break };
                (self.guesses[place], misses) = (at, if at == guess { 0 } else { misses + 1 });
                at
            };
            if std::mem::replace(&mut self.filled_by[at], self.objects) == self.objects {
                self.elements[at].truncate(self.rows);
            } else {
                missing -= 1;
            }
            let element = &mut self.elements[at];
            let taken = match S::IS_JSON {
                true => source.take_json(|json| self.shortcuts[at](element, json)),
                false => element.take_fast(source),
            };
            if !taken {
                element.read_rest_or_default(source)?;
            }
            place = at + 1;
        }
        if missing > 0 {
            let all = self.elements.iter_mut().zip(&self.filled_by);
            all.filter(|(_, by)| **by != self.objects).try_for_each(|(absent, _)| absent.pad(1))?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes members for as long as they come in the last object's order and their values are usual.
    /// Gives the element of the value that it left, if that is why it stopped.
    #[inline(always)]
    fn follow(
        &mut self,
        place: &mut usize,
        missing: &mut usize,
        members: &mut JsonMembers,
    ) -> Option<usize> {
        let (elements, objects) = (self.elements.as_mut_slice(), self.objects);
        let (keys, filled_by) =
            (&self.keys[..elements.len()], &mut self.filled_by[..elements.len()]);
        let (guesses, shortcuts) =
            (&self.guesses[1..=elements.len()], &self.shortcuts[..elements.len()]);
        let mut at = self.guesses[*place];
        while at < elements.len() && filled_by[at] != objects && members.key_is(&keys[at]) {
            (filled_by[at], *missing, *place) = (objects, *missing - 1, at + 1);
            if !members.value(|json| shortcuts[at](&mut elements[at], json)) {
                return Some(at);
            }
            at = guesses[at];
        }
        None
    }

    /// Takes an object of parallel lists, and gives the number of rows that they make.
    pub fn read_lists(&mut self, source: &mut impl Source) -> Result<usize, FillError> {
        let (mut count, extra_fields) = (None, self.extra_fields.len());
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
                return Err(Cause::new(UNEVEN).into());
            }
        }
        let count = count.unwrap_or(0);
        if let (0, Some(extra)) = (count, self.extra_fields.get(extra_fields)) {
            return Err(unfit(&extra.name, "is not a field of the Nested column"));
        }
        self.elements.iter_mut().try_for_each(|element| element.pad_to(self.rows + count))?;
        self.rows += count;
        Ok(count)
    }

    /// Moves to the value of the next field that has an element, or out of the object.
    #[inline(always)]
    fn next_field(&mut self, source: &mut impl Source) -> Result<Option<usize>, FillError> {
        loop {
            let (short, padded) = (source.short_key(), &mut [0; 16]);
            let key = match short {
                Some(key) if let Some(&at) = self.by_short_name.get(&key) => return Ok(Some(at)),
                Some(key) => {
                    *padded = key.bytes.to_le_bytes();
                    &padded[..key.len]
                }
                None if let Some(key) = source.next_key()? => key,
                None => return Ok(None),
            };
            if let Some(at) = self.learn(key)? {
                return Ok(Some(at));
            }
            self.keep_extra_field(key.into(), source)?;
        }
    }

    /// [`Self::find`], which also remembers a spelling other than the element's own.
    #[inline(never)]
    fn learn(&mut self, key: &[u8]) -> Result<Option<usize>, FillError> {
        match self.find(key) {
            Some(at) if self.names.get(at).is_none_or(|name| name.as_bytes() != key) => {
                Arc::make_mut(&mut self.keys)[at] = KnownKey::new(key);
                Ok(Some(at))
            }
            None if self.names.is_empty() => {
                Err(unfit(key, "names no element of a Tuple without names; send a list"))
            }
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn keep_extra_field(
        &mut self,
        name: Vec<u8>,
        source: &mut impl Source,
    ) -> Result<(), FillError> {
        let mut extra = ExtraField { row: self.rows, name, json: Vec::new() };
        json_text::write(source, &mut extra.json)?;
        self.extra_fields.push_back(extra);
        Ok(())
    }
}
