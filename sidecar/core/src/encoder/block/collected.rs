//! Fields from all over a record, gathered into one object, as for `unknownFieldsColumn`.

use std::ops::Range;

use crate::encoder::column::fill::{FillError, from_json};
use crate::reader::{Malformed, Shape, Source, Want, json_text};

#[derive(Default)]
pub struct Collected {
    /// Each field as `"path":value`.
    text: Vec<u8>,
    fields: Vec<Field>,
    object: Vec<u8>,
}

struct Field {
    key: Range<usize>,
    end: usize,
}

impl Collected {
    pub fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Adds a field whose value `write` appends as JSON.
    pub fn add<T>(&mut self, path: &[u8], write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let key = self.begin(path);
        let written = write(&mut self.text);
        self.fields.push(Field { key, end: self.text.len() });
        written
    }

    fn begin(&mut self, path: &[u8]) -> Range<usize> {
        let start = self.text.len();
        json_text::write_string(path, &mut self.text);
        self.text.push(b':');
        start..self.text.len()
    }

    /// Takes the field that is named as the collecting column is. An object's fields join the
    /// others, so that a row which was read from the table can be loaded again.
    pub fn merge(&mut self, name: &str, source: &mut impl Source) -> Result<(), Malformed> {
        let (start, len) = (source.mark(), self.fields.len());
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
        self.fields.truncate(len);
        source.rewind(start);
        self.add(name.as_bytes(), |out| json_text::write(source, out))
    }

    fn add_fields(&mut self, source: &mut impl Source) -> Result<(), Malformed> {
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let key = self.begin(key);
            json_text::write(source, &mut self.text)?;
            self.fields.push(Field { key, end: self.text.len() });
        }
        Ok(())
    }

    /// The fields as a JSON object, in their order. The last duplicate wins.
    pub fn object(&mut self) -> &[u8] {
        let Self { text, fields, object } = self;
        let key = |field: &Field| &text[field.key.clone()];
        fields.sort_unstable_by(|a, b| key(a).cmp(key(b)).then(b.end.cmp(&a.end)));
        fields.dedup_by(|a, b| key(a) == key(b));
        fields.sort_unstable_by_key(|field| field.end);
        object.clear();
        for (at, field) in fields.iter().enumerate() {
            object.push(if at == 0 { b'{' } else { b',' });
            object.extend(&text[field.key.start..field.end]);
        }
        object.push(b'}');
        object
    }
}
