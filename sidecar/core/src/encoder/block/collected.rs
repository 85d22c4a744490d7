//! Gathers fields from anywhere in a record into one JSON object, as `unknownFieldsColumn` needs.

use std::ops::Range;

use crate::encoder::column::fill::{FillError, from_json};
use crate::growth;
use crate::reader::{Malformed, Shape, Source, Want, json_text};

#[derive(Default)]
pub struct CollectedFields {
    /// Each field as `"path":value`, one after another.
    text: Vec<u8>,
    fields: Vec<CollectedField>,
    /// The buffer for [`Self::object`].
    object: Vec<u8>,
}

/// Where a field lies in [`CollectedFields::text`].
struct CollectedField {
    key: Range<usize>,
    end: usize,
}

impl CollectedFields {
    pub fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Adds a field whose value `write` appends as JSON.
    pub fn add<T>(&mut self, path: &[u8], write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let key = self.write_key(path);
        let written = write(&mut self.text);
        self.end_field(key);
        written
    }

    /// Past the record's limit on growth, the field is dropped. The row is rejected at its end then.
    fn end_field(&mut self, key: Range<usize>) {
        // The text is copied twice more: into the object, and into its column.
        if growth::try_take(size_of::<CollectedField>() + 2 * (self.text.len() - key.start)) {
            self.fields.push(CollectedField { key, end: self.text.len() });
        } else {
            self.text.truncate(key.start);
        }
    }

    /// Writes `"path":`, and returns where it lies.
    fn write_key(&mut self, path: &[u8]) -> Range<usize> {
        let start = self.text.len();
        json_text::write_string(path, &mut self.text);
        self.text.push(b':');
        start..self.text.len()
    }

    /// Takes the value of a field that has the collecting column's own `name`. If the value is an
    /// object, its fields are added one by one, so that a row read from the table can be loaded
    /// again.
    pub fn merge(&mut self, name: &str, source: &mut impl Source) -> Result<(), Malformed> {
        let start = source.mark();
        let earlier_fields = self.fields.len();
        match source.shape_for(Want::Container) {
            Shape::Null => return source.skip(),
            Shape::Map => return self.add_fields(source),
            _ => {}
        }
        let text = source.text()?;
        let fields = |reader: &mut _| self.add_fields(reader).map_err(FillError::from);
        if text.is_empty() || text.starts_with(b"{") && from_json(text, fields).is_ok() {
            return Ok(());
        }
        self.fields.truncate(earlier_fields);
        source.rewind(start);
        self.add(name.as_bytes(), |out| json_text::write(source, out))
    }

    fn add_fields(&mut self, source: &mut impl Source) -> Result<(), Malformed> {
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let key = self.write_key(key);
            json_text::write(source, &mut self.text)?;
            self.end_field(key);
        }
        Ok(())
    }

    /// The fields as a JSON object, in the order in which they were added. The last duplicate wins.
    pub fn object(&mut self) -> &[u8] {
        let Self { text, fields, object } = self;
        let key = |field: &CollectedField| &text[field.key.clone()];
        fields.sort_unstable_by(|left, right| {
            key(left).cmp(key(right)).then(right.end.cmp(&left.end))
        });
        fields.dedup_by(|left, right| key(left) == key(right));
        fields.sort_unstable_by_key(|field| field.end);
        object.clear();
        object.push(b'{');
        for (index, field) in fields.iter().enumerate() {
            object.extend((index > 0).then_some(b','));
            object.extend(&text[field.key.start..field.end]);
        }
        object.push(b'}');
        object
    }
}
