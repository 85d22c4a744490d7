//! Tuple columns, which are filled from lists and from objects.

use std::sync::Arc;

use foldhash::HashMap;

use super::extra_fields::ExtraFields;
use super::fast_json::Shortcut;
use super::fill::{FillError, unfit};
use super::{Column, MAX_MISSES, UNEVEN};
use crate::cause::Cause;
use crate::encoder::values::{RuleError, ValueOptions};
use crate::growth;
use crate::reader::json::{JsonMembers, Rest};
use crate::reader::{KnownKey, Shape, ShortKey, Source, Spelling, Want};
use crate::schema::{Element, Geo, Type};

#[derive(Clone, Debug)]
pub struct TupleColumn {
    pub rows: usize,
    /// The elements' names. Empty if they have none.
    pub names: Arc<[String]>,
    pub elements: Vec<Column>,
    /// The fields that matched no element. When the record ends, the table's policy for unknown
    /// fields is applied to them.
    pub extra_fields: ExtraFields,
    /// The indexes of the elements that may hold Tuples of their own.
    pub(super) containers: Arc<[usize]>,
    /// For a point, the geo type that it is part of, and how many lists deep it lies there.
    pub(super) part_of: Option<(Geo, u8)>,
    /// How far a field's name may be from its element's.
    spelling: Spelling,
    /// Whether some field has spelt an element's name in another way.
    is_respelt: bool,
    /// Whether the current object has given an element twice.
    has_duplicate: bool,
    /// Finds an element with a short name, for objects that change their order.
    by_short_name: Arc<HashMap<ShortKey, usize>>,
    /// Each element's name as the input last spelt it, followed by a key that matches nothing.
    keys: Arc<[KnownKey]>,
    /// Each element's fast path for JSON.
    shortcuts: Arc<[Shortcut]>,
    /// Whether the elements have names, and are all scalars.
    pub(super) is_flat: bool,
    /// Whether [`Self::follow`] took the whole of the last object, so that [`Self::take_flat`] is worth trying.
    was_followed: bool,
    /// The sum of the elements' [`Column::item_bytes`].
    pub(super) item_bytes: usize,
    /// The element that came next last time. Entry 0 is for the start of an object, and the later
    /// entries are for the field after each element.
    next_element: Vec<usize>,
    /// How many objects have been begun, which is also the number of the current one.
    objects: u64,
    /// For each element, the number of the last object that filled it.
    filled_by: Vec<u64>,
}

impl TupleColumn {
    pub fn new(declared: &[Element], options: ValueOptions) -> Result<Self, RuleError> {
        let elements = declared.iter().map(|element| Column::new(&element.of, options));
        let elements: Vec<_> = elements.collect::<Result<_, _>>()?;
        let is_container = |value_type: &Type| {
            matches!(value_type, Type::Tuple(_) | Type::Variant(_) | Type::Dynamic { .. })
        };
        let short = |(index, element): (usize, &Element)| {
            Some((ShortKey::new(element.name.as_ref()?.as_bytes())?, index))
        };
        let key = |element: &Element| {
            element
                .name
                .as_ref()
                .map_or_else(KnownKey::default, |name| KnownKey::new(name.as_bytes()))
        };
        Ok(Self {
            rows: 0,
            part_of: None,
            spelling: options.spelling,
            is_respelt: false,
            has_duplicate: false,
            keys: declared.iter().map(key).chain([KnownKey::default()]).collect(),
            by_short_name: Arc::new(declared.iter().enumerate().filter_map(short).collect()),
            names: declared.iter().filter_map(|element| element.name.clone()).collect(),
            shortcuts: elements.iter().map(Column::json_shortcut).collect(),
            is_flat: declared.iter().all(|element| element.name.is_some())
                && elements.iter().all(Column::is_scalar_or_null),
            was_followed: false,
            item_bytes: elements.iter().map(Column::item_bytes).sum(),
            elements,
            extra_fields: ExtraFields::default(),
            containers: (0..declared.len())
                .filter(|&index| declared[index].of.holds(&is_container))
                .collect(),
            next_element: (0..=declared.len()).collect(),
            objects: 0,
            filled_by: vec![0; declared.len()],
        })
    }

    /// A column of the same type that holds the given rows.
    pub fn with_rows(&self, rows: usize, elements: Vec<Column>) -> Self {
        Self {
            rows,
            names: Arc::clone(&self.names),
            elements,
            extra_fields: ExtraFields::default(),
            containers: Arc::clone(&self.containers),
            by_short_name: Arc::clone(&self.by_short_name),
            keys: Arc::clone(&self.keys),
            shortcuts: Arc::clone(&self.shortcuts),
            next_element: self.next_element.clone(),
            filled_by: self.filled_by.clone(),
            ..*self
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        for element in &mut self.elements {
            element.truncate(rows);
        }
        self.extra_fields.truncate(rows);
    }

    /// Adds `count` rows. An element that has no value for them gets its default.
    pub fn end_rows(&mut self, count: usize) {
        self.rows += count;
        for element in &mut self.elements {
            element.resize(self.rows);
        }
    }

    /// The element that the field `key` fills. The closest spelling counts, and must match one name
    /// alone. Elements without names are numbered from 1.
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_spelt(key).map(|(index, _)| index)
    }

    pub(super) fn find_spelt(&self, key: &[u8]) -> Option<(usize, Spelling)> {
        if let Some(exact) = self.names.iter().position(|name| name.as_bytes() == key) {
            return Some((exact, Spelling::Same));
        }
        let key = str::from_utf8(key).ok()?;
        if self.names.is_empty() {
            let index = key.trim().parse::<usize>().ok()?.checked_sub(1)?;
            return (index < self.elements.len()).then_some((index, Spelling::Same));
        }
        self.spelling.and_closer().skip(1).find_map(|spelling| {
            let key = spelling.form(key);
            let mut matches =
                (0..self.names.len()).filter(|&it| spelling.form(&self.names[it]) == key);
            matches.next().filter(|_| matches.next().is_none()).map(|index| (index, spelling))
        })
    }

    /// Takes a list as a row. The list may end early if only Nullable elements are left.
    pub fn read_list(&mut self, source: &mut impl Source) -> Result<(), FillError> {
        let len = self.elements.len();
        let mut taken = 0;
        let wrong_length = || Cause::new(format!("the Tuple needs a list of {len} values"));
        source.enter()?;
        while source.next_item()? {
            self.elements.get_mut(taken).ok_or_else(wrong_length)?.read_or_default(source)?;
            taken += 1;
        }
        for rest in &mut self.elements[taken..] {
            let Column::Nullable { .. } = rest else { return Err(wrong_length().into()) };
            rest.pad(1)?;
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes an object as a row.
    #[inline(always)]
    pub fn read_map<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        let start = source.mark();
        let rows = self.rows;
        self.has_duplicate = false;
        let read = self.read_in_order(source);
        // A field that was taken, or did not fit, may lose to a closer spelling.
        if self.is_respelt && (self.has_duplicate || matches!(read, Err(FillError::Unfit(_)))) {
            source.rewind(start);
            self.truncate(rows);
            return self.read_closest(source);
        }
        read
    }

    /// Objects tend to repeat their order, so each key is first compared with the key that came at
    /// that point last time.
    fn read_in_order<S: Source>(&mut self, source: &mut S) -> Result<(), FillError> {
        // `previous` is an index into `next_element`, and `missing` counts the elements not yet
        // filled.
        let mut previous = 0;
        let mut missing = self.elements.len();
        let mut misses = 0;
        self.objects += 1;
        self.was_followed = true;
        source.enter()?;
        loop {
            if misses < MAX_MISSES
                && let Some(Some(index)) =
                    source.take_members(|members| self.follow(&mut previous, &mut missing, members))
            {
                self.was_followed = false;
                self.elements[index].read_rest_or_default(source)?;
                continue;
            }
            if source.leave_map() {
                break;
            }
            self.was_followed = false;
            let predicted = self.next_element[previous];
            let index = if misses < MAX_MISSES && source.key_is(&self.keys[predicted]) {
                predicted
            } else {
                let Some(index) = self.next_field(source)? else { break };
                self.next_element[previous] = index;
                misses = if index == predicted { 0 } else { misses + 1 };
                index
            };
            if std::mem::replace(&mut self.filled_by[index], self.objects) == self.objects {
                // The field is a duplicate, and the last value wins.
                self.elements[index].truncate(self.rows);
                self.has_duplicate = true;
            } else {
                missing -= 1;
            }
            let element = &mut self.elements[index];
            let taken = if S::IS_JSON {
                source.take_json(|json| self.shortcuts[index](element, json))
            } else {
                element.take_fast(source)
            };
            if !taken {
                element.read_rest_or_default(source)?;
            }
            previous = index + 1;
        }
        Ok(self.end_object(missing)?)
    }

    /// Ends the row of an object that has left out `missing` elements.
    #[inline(always)]
    fn end_object(&mut self, missing: usize) -> Result<(), Cause> {
        if missing > 0 {
            for (element, filled_by) in self.elements.iter_mut().zip(&self.filled_by) {
                if *filled_by != self.objects {
                    element.pad(1)?;
                }
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// The [`Shortcut`] of a flat Tuple.
    #[inline(always)]
    pub(super) fn take_flat<'a>(&mut self, json: Rest<'a>) -> Option<Rest<'a>> {
        if !self.was_followed {
            return None;
        }
        let mut members = JsonMembers::of_object(json);
        let mut missing = self.elements.len();
        self.objects += 1;
        let left_value = self.follow(&mut 0, &mut missing, &mut members);
        let rest =
            members.end().filter(|_| left_value.is_none() && self.end_object(missing).is_ok());
        if rest.is_none() {
            self.truncate(self.rows);
        }
        rest
    }

    /// The fast path for JSON: takes fields while they come in the last object's order and their
    /// shortcuts take the values. If it stops between a key and its value, it returns that element.
    #[inline(always)]
    fn follow(
        &mut self,
        previous: &mut usize,
        missing: &mut usize,
        members: &mut JsonMembers,
    ) -> Option<usize> {
        let elements = self.elements.as_mut_slice();
        let objects = self.objects;
        // Slices of one length let the compiler drop the bounds checks in the loop.
        let keys = &self.keys[..elements.len()];
        let filled_by = &mut self.filled_by[..elements.len()];
        let next_element = &self.next_element[1..=elements.len()];
        let shortcuts = &self.shortcuts[..elements.len()];
        let mut index = self.next_element[*previous];
        while index < elements.len() && filled_by[index] != objects && members.key_is(&keys[index])
        {
            filled_by[index] = objects;
            *missing -= 1;
            *previous = index + 1;
            if !members.value(|json| shortcuts[index](&mut elements[index], json)) {
                return Some(index);
            }
            index = next_element[index];
        }
        None
    }

    /// Takes an object of parallel lists, and gives the number of rows that they make.
    pub fn read_lists(&mut self, source: &mut impl Source) -> Result<usize, FillError> {
        let mut count = None;
        let earlier_extras = self.extra_fields.len();
        let closest = self.closest_keys(source)?;
        source.enter()?;
        while let Some(index) = self.next_closest(&closest, source)? {
            let element = &mut self.elements[index];
            let mut len = 0;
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
                growth::take(element.item_bytes())?;
                element.read_or_default(source)?;
                len += 1;
            }
            if *count.get_or_insert(len) != len {
                return Err(Cause::new(UNEVEN).into());
            }
        }
        let count = count.unwrap_or(0);
        // With no rows, an extra field would have no row to be reported with.
        if let (0, Some(name)) = (count, self.extra_fields.name(earlier_extras)) {
            return Err(unfit(name, "is not a field of the Nested column"));
        }
        for element in &mut self.elements {
            element.pad_to(self.rows + count)?;
        }
        self.rows += count;
        Ok(count)
    }

    /// Moves to the value of the next field that has an element, and returns that element. Extra
    /// fields on the way are kept. At the object's end it steps out and returns `None`.
    #[inline(always)]
    fn next_field(&mut self, source: &mut impl Source) -> Result<Option<usize>, FillError> {
        loop {
            let short = source.short_key();
            let padded = &mut [0; 16];
            let key = match short {
                Some(key) if let Some(&index) = self.by_short_name.get(&key) => {
                    return Ok(Some(index));
                }
                Some(key) => {
                    *padded = key.bytes.to_le_bytes();
                    &padded[..key.len]
                }
                None if let Some(key) = source.next_key()? => key,
                None => return Ok(None),
            };
            if let Some(index) = self.find_and_remember(key)? {
                return Ok(Some(index));
            }
            self.keep_extra_field(key.into(), source)?;
        }
    }

    /// [`Self::find`], which also remembers the key's spelling if it differs from the element's
    /// name.
    #[inline(never)]
    fn find_and_remember(&mut self, key: &[u8]) -> Result<Option<usize>, FillError> {
        match self.find(key) {
            Some(index) if self.names.get(index).is_none_or(|name| name.as_bytes() != key) => {
                Arc::make_mut(&mut self.keys)[index] = KnownKey::new(key);
                self.is_respelt |= !self.names.is_empty();
                Ok(Some(index))
            }
            None if self.names.is_empty() => {
                Err(unfit(key, "names no element of a Tuple without names; send a list"))
            }
            found => Ok(found),
        }
    }

    #[inline(never)]
    pub(super) fn keep_extra_field(
        &mut self,
        name: Vec<u8>,
        source: &mut impl Source,
    ) -> Result<(), FillError> {
        self.extra_fields.push(self.rows, &name, source)
    }
}
