//! Reads an input's record batches, each under the schema and the dictionaries that came before it.

use std::collections::HashMap;
use std::rc::Rc;

use arrow_schema::{Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::array::Array;
use super::buffer::{ArrowBuffer, Bits};
use super::decode::BatchDecoder;
use super::limits::{ExpansionBudget, MAX_BYTES, too_many_bytes};
use super::messages::{EncodedBatch, IpcInput, IpcMessage, IpcMessages};
use super::types::{ArrayLayout, ArrowType, DEFAULTS_KEY, flat};
use super::{IpcError, damaged, write};

/// A stream's schema as it was sent, and in the [flat] form in which rows are cut out.
pub struct StreamSchema {
    /// The type of a row as it was sent: a struct of the columns.
    sent: Rc<ArrowType>,
    /// The type of a row that is cut out.
    pub flat: Rc<ArrowType>,
    pub flat_fields: Fields,
    /// The schema message for `flat_fields`, which starts a stream of rows that are cut out.
    pub flat_message: Vec<u8>,
}

/// A record batch that has been checked.
pub struct DecodedBatch<'a> {
    pub schema: Rc<StreamSchema>,
    /// A struct of the columns.
    pub rows: Rc<Array<'a>>,
    /// The [weight](Array::weigh) of all rows.
    pub weight: u64,
}

/// A stream's dictionaries, by id.
pub type Dictionaries<'a> = HashMap<i64, StreamDictionary<'a>>;

pub struct StreamDictionary<'a> {
    /// The type of the values as they are sent.
    sent: Rc<ArrowType>,
    /// The values so far. They are kept flat, so that a delta can be added in place.
    pub values: Rc<Array<'a>>,
    weight: u64,
}

/// What reading one message gave.
pub enum MessageOutcome<'a> {
    Rows(DecodedBatch<'a>),
    /// A schema, a dictionary or the end of one stream.
    NoRows,
    EndOfInput,
}

pub struct DecodedBatches<'a> {
    pub messages: IpcMessages<'a>,
    budget: ExpansionBudget,
    /// `None` before the first schema, and between two streams.
    stream: Option<IpcStream<'a>>,
}

/// What the messages of the current stream have defined so far.
struct IpcStream<'a> {
    schema: Rc<StreamSchema>,
    dictionaries: Dictionaries<'a>,
    /// The weight of all dictionaries together.
    dictionary_weight: u64,
    /// Each column's bitmap from [`DEFAULTS_KEY`]. Only the first batch has them, and it empties
    /// this list.
    defaults: Vec<Option<Vec<u8>>>,
}

impl<'a> DecodedBatches<'a> {
    pub fn new(input: IpcInput<'a>, budget: ExpansionBudget) -> Self {
        Self { messages: IpcMessages::new(input), budget, stream: None }
    }

    /// Reads one message. Drop the previous batch first: while a batch shares a dictionary, a delta
    /// must copy all of it.
    pub fn step(&mut self) -> Result<MessageOutcome<'a>, IpcError> {
        let Some(message) = self.messages.next()? else { return Ok(MessageOutcome::EndOfInput) };
        self.budget.begin_message();
        match (message, &mut self.stream) {
            (IpcMessage::Schema(schema), _) => self.stream = Some(IpcStream::new(schema.fields)?),
            (IpcMessage::EndOfStream, _) => self.stream = None,
            (_, None) => return Err(damaged("a batch comes before its schema")),
            (IpcMessage::Rows(encoded), Some(stream)) => {
                return stream.decode_batch(encoded, &mut self.budget).map(MessageOutcome::Rows);
            }
            (IpcMessage::Dictionary { id, is_delta, values }, Some(stream)) => {
                stream.update_dictionary(id, is_delta, values, &mut self.budget)?;
            }
        }
        Ok(MessageOutcome::NoRows)
    }

    /// Returns the next record batch, or `None` at the end of the input.
    pub fn next(&mut self) -> Result<Option<DecodedBatch<'a>>, IpcError> {
        loop {
            match self.step()? {
                MessageOutcome::Rows(batch) => return Ok(Some(batch)),
                MessageOutcome::NoRows => {}
                MessageOutcome::EndOfInput => return Ok(None),
            }
        }
    }
}

impl<'a> IpcStream<'a> {
    fn new(fields: Fields) -> Result<Self, IpcError> {
        let row_type =
            |fields: &Fields| ArrowType::compile(&Field::new_struct("", fields.clone(), false));
        let sent = row_type(&fields)?;
        let flat_fields: Fields = fields.iter().map(|field| flat(field)).collect();
        let mut dictionaries = HashMap::new();
        find_dictionaries(&sent, &mut dictionaries)?;
        let default_bits =
            |field: &Field| BASE64_STANDARD.decode(field.metadata().get(DEFAULTS_KEY)?).ok();
        Ok(Self {
            schema: Rc::new(StreamSchema {
                sent,
                flat: row_type(&flat_fields)?,
                flat_message: write::schema_message(flat_fields.clone()),
                flat_fields,
            }),
            dictionaries,
            dictionary_weight: 0,
            defaults: fields.iter().map(|field| default_bits(field)).collect(),
        })
    }

    fn decode_batch(
        &mut self,
        encoded: EncodedBatch<'a>,
        budget: &mut ExpansionBudget,
    ) -> Result<DecodedBatch<'a>, IpcError> {
        let decoder = BatchDecoder { encoded, dictionaries: &self.dictionaries, budget };
        let mut rows = decoder.rows(&self.schema.sent)?;
        for (column, bits) in rows.members.iter_mut().zip(self.defaults.drain(..)) {
            if let Some(bits) = bits.filter(|bits| bits.len() == rows.len.div_ceil(8)) {
                Rc::make_mut(column).not_default = Bits(ArrowBuffer::Owned(bits));
            }
        }
        let weight = budget.spend_weight(|remaining| rows.weigh(0..rows.len, remaining))?;
        Ok(DecodedBatch { schema: Rc::clone(&self.schema), rows: rows.into(), weight })
    }

    /// Replaces the values of dictionary `id`, or adds to them if `is_delta`.
    fn update_dictionary(
        &mut self,
        id: i64,
        is_delta: bool,
        encoded: EncodedBatch<'a>,
        budget: &mut ExpansionBudget,
    ) -> Result<(), IpcError> {
        let unknown = || damaged("a dictionary belongs to no field");
        let sent = &self.dictionaries.get(&id).ok_or_else(unknown)?.sent;
        let values =
            BatchDecoder { encoded, dictionaries: &self.dictionaries, budget }.array(sent)?;
        // Even an empty dictionary costs an array for each of its types.
        let overhead = sent.type_count * size_of::<Array>() as u64;
        let weight = budget.spend_weight(|remaining| {
            values.weigh(0..values.len, remaining).saturating_add(overhead)
        })?;

        let dictionary = self.dictionaries.get_mut(&id).ok_or_else(unknown)?;
        if !is_delta {
            self.dictionary_weight -= std::mem::take(&mut dictionary.weight);
            dictionary.values = Array::empty(&dictionary.values.value_type).into();
        }
        dictionary.weight += weight - overhead;
        self.dictionary_weight += weight - overhead;
        if self.dictionary_weight > MAX_BYTES {
            return Err(too_many_bytes(MAX_BYTES));
        }
        Rc::make_mut(&mut dictionary.values).extend(&values, 0..values.len);
        Ok(())
    }
}

/// Adds every dictionary within `value_type` to `found`. Each starts empty and not absent, because
/// a column of only nulls may come before its dictionary.
fn find_dictionaries(value_type: &ArrowType, found: &mut Dictionaries) -> Result<(), IpcError> {
    if let ArrayLayout::Dictionary { id } = value_type.layout {
        let sent = value_type.member(1);
        let kept = value_type.member(2);
        let empty = || StreamDictionary {
            sent: Rc::clone(sent),
            values: Array::empty(kept).into(),
            weight: 0,
        };
        if found.entry(id).or_insert_with(empty).values.value_type != *kept {
            return Err(damaged("fields of different types share a dictionary"));
        }
    }
    for member in &value_type.members {
        find_dictionaries(&member.value_type, found)?;
    }
    Ok(())
}
