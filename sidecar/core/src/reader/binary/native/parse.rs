//! Finding the parts of a Native column: first what all of them begin with, then their values.

use super::super::BinaryError;
use super::super::input::Input;
use super::super::nodes::{Id, Kind, Nodes};
use super::column::{Column, Dictionary};
use crate::reader::MAX_DEPTH;
use crate::schema::Type;

/// What each part of a column takes of a header's bytes, which bounds their number.
const BYTES_PER_PART: usize = 8;
/// The member of a Dynamic for the types that have none of their own.
const SHARED: &str = "SharedVariant";
/// In the flags of a LowCardinality column.
const GLOBAL_KEYS: usize = 1 << 8;
const OWN_KEYS: usize = 1 << 9;

pub struct Parser<'a, 'b> {
    pub input: &'b mut Input<'a>,
    pub nodes: &'b mut Nodes,
    /// The bytes that the block's header may still have.
    pub budget: usize,
}

impl<'a> Parser<'a, '_> {
    pub fn text(&mut self) -> Result<String, BinaryError> {
        self.input.header_text(&mut self.budget)
    }

    pub fn column(&mut self, id: Id, rows: usize) -> Result<Column<'a>, BinaryError> {
        let mut column = self.empty(id, 0)?;
        fill(&mut column, rows, self.input)?;
        Ok(column)
    }

    fn version(&mut self, known: &[usize]) -> Result<usize, BinaryError> {
        Some(self.input.number(8)?)
            .filter(|version| known.contains(version))
            .ok_or(BinaryError::Serialization)
    }

    fn texts(&mut self) -> Result<Vec<String>, BinaryError> {
        (0..self.input.count()?).map(|_| self.text()).collect()
    }

    /// Takes a column's prefix, and makes it without values.
    fn empty(&mut self, id: Id, depth: u32) -> Result<Column<'a>, BinaryError> {
        self.budget = self.budget.checked_sub(BYTES_PER_PART).ok_or(BinaryError::Header)?;
        let depth =
            Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH).ok_or(BinaryError::Depth)?;
        let none = Input::default();
        Ok(match &self.nodes[id].kind {
            Kind::Null => return Err(BinaryError::Type),
            Kind::Leaf { width, .. } => Column::Plain { values: none, width: *width },
            &Kind::Nullable(of) => {
                Column::Nullable { nulls: none, values: self.empty(of, depth)?.into() }
            }
            &Kind::LowCardinality(of) => self.dictionary(of)?,
            &Kind::Array(of) => list(self.empty(of, depth)?),
            &Kind::Map(key, value) => list(Column::Tuple(self.all(vec![key, value], depth)?)),
            Kind::Tuple { items, .. } => Column::Tuple(self.all(items.clone(), depth)?),
            Kind::Variant(members) => {
                let members = members.clone();
                self.version(&[0])?;
                let members = (0..=u8::MAX).map(|index| vec![index]).zip(self.all(members, depth)?);
                Column::Variant { choices: none, members: members.collect(), null: u8::MAX }
            }
            Kind::Dynamic => self.dynamic(depth)?,
            Kind::Json(_) => self.json(id, depth)?,
            &Kind::QBit(of, dimension) => match self.nodes[of].kind {
                Kind::Leaf { width: Some(width @ ..=8), .. } if dimension > 0 => {
                    Column::QBit { planes: vec![none; 8 * width], dimension }
                }
                _ => return Err(BinaryError::Type),
            },
        })
    }

    fn all(&mut self, ids: Vec<Id>, depth: u32) -> Result<Vec<Column<'a>>, BinaryError> {
        ids.into_iter().map(|id| self.empty(id, depth)).collect()
    }

    fn dictionary(&mut self, of: Id) -> Result<Column<'a>, BinaryError> {
        self.version(&[1])?;
        let key = if let Kind::Nullable(key) = self.nodes[of].kind { key } else { of };
        let Kind::Leaf { width, .. } = self.nodes[key].kind else { return Err(BinaryError::Type) };
        Ok(Column::Dictionary(Dictionary {
            key_width: width,
            nullable: key != of,
            ..Default::default()
        }))
    }

    fn dynamic(&mut self, depth: u32) -> Result<Column<'a>, BinaryError> {
        if self.version(&[1, 2])? == 1 {
            self.input.count()?;
        }
        let mut names = self.texts()?;
        names.push(SHARED.into());
        names.sort();
        self.version(&[0])?;
        let mut member = |name: &String| {
            if name == SHARED {
                return Ok((Vec::new(), Column::Shared(Input::default())));
            }
            let (id, mut code) = (self.nodes.named(name)?, Vec::new());
            Type::parse(name).write_code(&mut code);
            Ok((code, self.empty(id, depth)?))
        };
        let members = names.iter().map(&mut member).collect::<Result<_, _>>()?;
        Ok(Column::Variant { choices: Input::default(), members, null: 0 })
    }

    fn json(&mut self, id: Id, depth: u32) -> Result<Column<'a>, BinaryError> {
        match self.version(&[0, 1, 2])? {
            1 => return Ok(Column::JsonText(Input::default())),
            0 => drop(self.input.count()?),
            _ => {}
        }
        let Kind::Json(typed) = &self.nodes[id].kind else { return Err(BinaryError::Type) };
        let (typed, dynamic, mut paths) = (typed.clone(), self.texts()?, Vec::new());
        for (path, of) in typed {
            paths.push((path, false, self.empty(of, depth)?));
        }
        for path in dynamic {
            paths.push((path, true, self.dynamic(depth)?));
        }
        let path = Column::Plain { values: Input::default(), width: None };
        let shared = list(Column::Tuple(vec![path, Column::Shared(Input::default())]));
        Ok(Column::Json { paths, shared: shared.into() })
    }
}

fn list(items: Column) -> Column {
    Column::List { ends: Input::default(), start: 0, items: items.into() }
}

fn strings<'a>(count: usize, input: &mut Input<'a>) -> Result<Input<'a>, BinaryError> {
    input.span(|input| (0..count).try_for_each(|_| input.string().map(drop))).map(Input)
}

/// Takes the bytes of `count` values.
fn fill<'a>(
    column: &mut Column<'a>,
    count: usize,
    input: &mut Input<'a>,
) -> Result<(), BinaryError> {
    match column {
        _ if count == 0 => {}
        Column::Plain { values, width: Some(width) } => *values = input.values(count, *width)?,
        Column::Plain { values, .. } | Column::Shared(values) | Column::JsonText(values) => {
            *values = strings(count, input)?;
        }
        Column::Nullable { nulls, values } => {
            *nulls = input.values(count, 1)?;
            fill(values, count, input)?;
        }
        Column::Dictionary(dictionary) => fill_dictionary(dictionary, count, input)?,
        Column::List { ends, items, .. } => {
            *ends = input.values(count, 8)?;
            fill(items, Input(&ends.0[ends.0.len() - 8..]).number(8)?, input)?;
        }
        Column::Tuple(items) => items.iter_mut().try_for_each(|item| fill(item, count, input))?,
        Column::Variant { choices, members, .. } => {
            *choices = input.values(count, 1)?;
            let mut counts = [0; 256];
            choices.0.iter().for_each(|choice| counts[usize::from(*choice)] += 1);
            for ((_, member), count) in members.iter_mut().zip(counts) {
                fill(member, count, input)?;
            }
        }
        Column::Json { paths, shared } => {
            paths.iter_mut().try_for_each(|(.., column)| fill(column, count, input))?;
            fill(shared, count, input)?;
        }
        Column::QBit { planes, dimension } => {
            for plane in planes {
                *plane = input.values(count, dimension.div_ceil(8))?;
            }
        }
    }
    Ok(())
}

fn fill_dictionary<'a>(
    dictionary: &mut Dictionary<'a>,
    count: usize,
    input: &mut Input<'a>,
) -> Result<(), BinaryError> {
    let (flags, keys) = (input.number(8)?, input.number(8)?);
    if flags & (GLOBAL_KEYS | OWN_KEYS) != OWN_KEYS || flags & 0xff > 3 {
        return Err(BinaryError::Serialization);
    }
    dictionary.index_width = 1 << (flags & 0xff);
    dictionary.keys = match dictionary.key_width {
        Some(width) => input.values(keys, width)?.0,
        None => {
            let (all, len) =
                (strings(keys, input)?, keys.min(1 << (8 * dictionary.index_width).min(31)));
            let mut rest = all;
            let start = |_| {
                let start = (all.0.len() - rest.0.len()) as u32;
                rest.string().map(|_| start)
            };
            dictionary.starts = (0..len).map(start).collect::<Result<_, _>>()?;
            all.0
        }
    };
    if input.number(8)? != count {
        return Err(BinaryError::Damaged);
    }
    dictionary.indexes = input.values(count, dictionary.index_width)?;
    Ok(())
}
