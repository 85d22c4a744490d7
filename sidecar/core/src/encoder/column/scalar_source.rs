//! One scalar as a [`Source`], so that a value which the caller already has follows the same rules
//! as a value that is read.

use crate::reader::{Malformed, Scalar, Shape, Source, json_text};

pub struct ScalarSource<'a> {
    value: Scalar<'a>,
    /// Holds the value's text, once [`Source::text`] has asked for it.
    text: Vec<u8>,
}

impl<'a> ScalarSource<'a> {
    pub fn new(value: Scalar<'a>) -> Self {
        Self { value, text: Vec::new() }
    }
}

impl Source for ScalarSource<'_> {
    type Mark = ();

    fn shape(&mut self) -> Shape {
        if self.value == Scalar::Null { Shape::Null } else { Shape::Scalar }
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        Ok(self.value)
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        if let Scalar::Text(text) = self.value {
            return Ok(text);
        }
        self.text.clear();
        json_text::write_bare(self.value, &mut self.text);
        Ok(&self.text)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        Ok(())
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        Err(Malformed::Value)
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        Ok(false)
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        Ok(None)
    }

    fn mark(&self) {}

    fn rewind(&mut self, (): ()) {}
}
