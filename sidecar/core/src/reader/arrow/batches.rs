//! An input's record batches, under the schema and the dictionaries that came before each.

use std::collections::HashMap;
use std::rc::Rc;

use arrow_schema::{Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::array::Array;
use super::buffer::{Bits, Buffer};
use super::decode::Decoder;
use super::limits::{Allowance, MOST_BYTES, too_many_bytes};
use super::messages::{Encoded, Input, Message, Messages};
use super::types::{DEFAULTS_KEY, Layout, Type, flat};
use super::{Unreadable, damaged, write};

pub struct Schema {
    /// A struct of the columns.
    sent: Rc<Type>,
    /// The same for rows that are cut out.
    pub flat: Rc<Type>,
    pub flat_fields: Fields,
    pub flat_message: Vec<u8>,
}

pub struct Batch<'a> {
    pub schema: Rc<Schema>,
    pub rows: Rc<Array<'a>>,
    pub weight: u64,
}

pub type Dictionaries<'a> = HashMap<i64, Dictionary<'a>>;

pub struct Dictionary<'a> {
    sent: Rc<Type>,
    /// Flat, so that a delta is added in place.
    pub values: Rc<Array<'a>>,
    weight: u64,
}

/// What one message came to.
pub enum Step<'a> {
    Batch(Batch<'a>),
    Other,
    End,
}

pub struct Batches<'a> {
    pub messages: Messages<'a>,
    allowance: Allowance,
    stream: Option<Stream<'a>>,
}

struct Stream<'a> {
    schema: Rc<Schema>,
    dictionaries: Dictionaries<'a>,
    dictionary_weight: u64,
    /// Each column's [`DEFAULTS_KEY`], until the first batch takes it.
    defaults: Vec<Option<Vec<u8>>>,
}

impl<'a> Batches<'a> {
    pub fn new(input: Input<'a>, allowance: Allowance) -> Self {
        Self { messages: Messages::new(input), allowance, stream: None }
    }

    /// The batch before should be dropped first, or a delta copies its whole dictionary.
    pub fn step(&mut self) -> Result<Step<'a>, Unreadable> {
        let Some(message) = self.messages.next()? else { return Ok(Step::End) };
        self.allowance.begin_message();
        match (message, &mut self.stream) {
            (Message::Schema(schema), _) => self.stream = Some(Stream::new(schema.fields)?),
            (Message::EndOfStream, _) => self.stream = None,
            (_, None) => return Err(damaged("a batch comes before its schema")),
            (Message::Rows(encoded), Some(stream)) => {
                return stream.batch(encoded, &mut self.allowance).map(Step::Batch);
            }
            (Message::Dictionary { id, delta, values }, Some(stream)) => {
                stream.define(id, delta, values, &mut self.allowance)?;
            }
        }
        Ok(Step::Other)
    }

    pub fn next(&mut self) -> Result<Option<Batch<'a>>, Unreadable> {
        loop {
            match self.step()? {
                Step::Batch(batch) => return Ok(Some(batch)),
                Step::Other => {}
                Step::End => return Ok(None),
            }
        }
    }
}

impl<'a> Stream<'a> {
    fn new(fields: Fields) -> Result<Self, Unreadable> {
        let rows = |fields: &Fields| Type::of(&Field::new_struct("", fields.clone(), false));
        let sent = rows(&fields)?;
        let flat_fields: Fields = fields.iter().map(|field| flat(field)).collect();
        let mut dictionaries = HashMap::new();
        find_dictionaries(&sent, &mut dictionaries)?;
        let defaults =
            |field: &Field| BASE64_STANDARD.decode(field.metadata().get(DEFAULTS_KEY)?).ok();
        Ok(Self {
            schema: Rc::new(Schema {
                sent,
                flat: rows(&flat_fields)?,
                flat_message: write::schema_message(flat_fields.clone()),
                flat_fields,
            }),
            dictionaries,
            dictionary_weight: 0,
            defaults: fields.iter().map(|field| defaults(field)).collect(),
        })
    }

    fn batch(
        &mut self,
        encoded: Encoded<'a>,
        allowance: &mut Allowance,
    ) -> Result<Batch<'a>, Unreadable> {
        let decoder = Decoder { encoded, dictionaries: &self.dictionaries, allowance };
        let mut rows = decoder.rows(&self.schema.sent)?;
        for (column, bits) in rows.members.iter_mut().zip(self.defaults.drain(..)) {
            if let Some(bits) = bits.filter(|bits| bits.len() == rows.len.div_ceil(8)) {
                Rc::make_mut(column).given = Bits(Buffer::Owned(bits));
            }
        }
        let weight = allowance.spend_weight(|left| rows.weigh(0..rows.len, left))?;
        Ok(Batch { schema: Rc::clone(&self.schema), rows: rows.into(), weight })
    }

    fn define(
        &mut self,
        id: i64,
        delta: bool,
        encoded: Encoded<'a>,
        allowance: &mut Allowance,
    ) -> Result<(), Unreadable> {
        let unknown = || damaged("a dictionary belongs to no field");
        let sent = &self.dictionaries.get(&id).ok_or_else(unknown)?.sent;
        let values =
            Decoder { encoded, dictionaries: &self.dictionaries, allowance }.array(sent)?;
        // Even an empty dictionary costs an array for each of its types.
        let arrays = sent.count * size_of::<Array>() as u64;
        let weight = allowance
            .spend_weight(|left| values.weigh(0..values.len, left).saturating_add(arrays))?;

        let dictionary = self.dictionaries.get_mut(&id).ok_or_else(unknown)?;
        if !delta {
            self.dictionary_weight -= std::mem::take(&mut dictionary.weight);
            dictionary.values = Array::empty(&dictionary.values.of).into();
        }
        dictionary.weight += weight - arrays;
        self.dictionary_weight += weight - arrays;
        if self.dictionary_weight > MOST_BYTES {
            return Err(too_many_bytes(MOST_BYTES));
        }
        Rc::make_mut(&mut dictionary.values).extend(&values, 0..values.len);
        Ok(())
    }
}

/// Each starts empty, since a column of nulls need not wait for its dictionary.
fn find_dictionaries(of: &Type, found: &mut Dictionaries) -> Result<(), Unreadable> {
    if let Layout::Dictionary { id } = of.layout {
        let (sent, kept) = (of.member(1), of.member(2));
        let new =
            || Dictionary { sent: Rc::clone(sent), values: Array::empty(kept).into(), weight: 0 };
        if found.entry(id).or_insert_with(new).values.of != *kept {
            return Err(damaged("fields of different types share a dictionary"));
        }
    }
    of.members.iter().try_for_each(|member| find_dictionaries(&member.of, found))
}
