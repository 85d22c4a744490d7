//! Finds the records within JSON values that wrap a list of them, such as `{"Records": [...]}`.

use serde::{Deserialize, Serialize};

use super::framing::Oddity;
use super::{Framing, JsonMark, JsonReader};
use crate::reader::{Layout, Malformed, Records, Shape, Source};

/// JSON whose values each hold a list of records at `path`. A value without one is a broken record.
///
/// It is stored in spill files as a part of `Format`, so a change needs a look at `spill/format`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelopes {
    pub path: String,
    pub framing: Framing,
}

impl Layout for Envelopes {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        let mut reader = JsonReader::new(body, self.framing);
        reader.frame.records_at = Some(&self.path);
        reader
    }

    fn is_one_record(&self) -> bool {
        self.framing.is_one_record()
    }

    fn is_text(&self) -> bool {
        true
    }
}

impl JsonReader<'_> {
    /// [`Records::begin`] for [`Envelopes`].
    #[inline(never)]
    pub(super) fn begin_in_envelope(&mut self, path: &str) -> bool {
        loop {
            match (self.frame.envelope_end, self.peek()) {
                (Some(_), b',') => self.at += 1,
                (Some(end), b']') => {
                    self.at = end;
                    self.frame.envelope_end = None;
                }
                (Some(_), _) => {
                    self.frame.start = self.at;
                    return true;
                }
                (None, _) if !self.begin_slow() => return false,
                (None, _) if self.open_envelope(path) => {}
                (None, _) => {
                    self.frame.note(Oddity::NoRecords);
                    return true;
                }
            }
        }
    }

    /// Steps into the list of the envelope that comes next, or passes an envelope whose list is null.
    /// Returns false, and takes nothing, if the value is broken or is no envelope.
    fn open_envelope(&mut self, path: &str) -> bool {
        let start = self.mark();
        let mut found = Vec::new();
        let is_sound = !self.frame.framing.is_one_record()
            && self.find_values(path.as_bytes(), &mut found).is_ok();
        match found[..] {
            [(Shape::Null, _)] if is_sound => true,
            [(Shape::List, JsonMark { at, .. })] if is_sound => {
                self.frame.envelope_end = Some(self.at);
                self.at = at + 1;
                true
            }
            _ => {
                self.rewind(start);
                false
            }
        }
    }

    /// Takes any value, and notes the first two values at `path` within it. A dot matches a step into an
    /// object, or a dot in a key.
    fn find_values(
        &mut self,
        path: &[u8],
        found: &mut Vec<(Shape, JsonMark)>,
    ) -> Result<(), Malformed> {
        if self.shape() != Shape::Map {
            return self.skip();
        }
        self.enter()?;
        while let Some(key) = self.next_key()? {
            match path.strip_prefix(key) {
                Some([b'.', rest @ ..]) => self.find_values(rest, found)?,
                Some([]) if found.len() < 2 => {
                    found.push((self.shape(), self.mark()));
                    self.skip()?;
                }
                _ => self.skip()?,
            }
        }
        Ok(())
    }
}
