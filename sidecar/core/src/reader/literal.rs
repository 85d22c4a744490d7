//! One value as ClickHouse's SQL writes it, such as `[(1, 'a'), NULL]`, or as JSON.

use super::json_text::{write_bare, write_unquoted};
use super::{MAX_DEPTH, Malformed, Scalar, Shape, Source, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("expected a literal value; expressions and function calls are not evaluated")]
    Value,
    #[error("a quoted string is not closed")]
    String,
    #[error("expected ',' or a closing bracket; expressions are not evaluated")]
    Separator,
    #[error("expected ':' after a map's key")]
    Colon,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    at: usize,
    depth: u32,
    /// A bit for each open bracket, the innermost lowest, that is set if it is round.
    round: u128,
}

/// A cursor over `text`.
#[derive(Default)]
pub struct Literal<T> {
    pub text: T,
    place: Place,
    /// A list or map was just entered, so no comma comes before what follows.
    first: bool,
    scratch: Vec<u8>,
}

impl<T: AsRef<[u8]>> Literal<T> {
    pub fn new(text: T) -> Self {
        Self { text, place: Place::default(), first: false, scratch: Vec::new() }
    }

    pub fn offset(&self) -> usize {
        self.place.at
    }

    /// Goes to a value that is inside no other.
    pub fn seek(&mut self, at: usize) {
        self.rewind(Place { at, ..Place::default() });
    }

    /// Passes over the start of [`Self::rest`].
    pub fn advance(&mut self, len: usize) {
        self.place.at += len;
    }

    pub fn depth(&self) -> u32 {
        self.place.depth
    }

    /// What is left, from the next byte that is not white space.
    pub fn rest(&mut self) -> &[u8] {
        let text = self.text.as_ref();
        let rest = text.get(self.place.at..).unwrap_or_default().trim_ascii_start();
        self.place.at = text.len() - rest.len();
        rest
    }

    /// Whether all of the text is one list or map. Leaves the cursor at its start.
    pub fn is_one_container(&mut self) -> bool {
        self.seek(0);
        let container = matches!(self.shape(), Shape::List | Shape::Map);
        let whole = container && self.skip().is_ok() && self.rest().is_empty();
        self.seek(0);
        whole
    }

    fn take(&mut self, byte: u8) -> bool {
        let found = self.rest().first() == Some(&byte);
        self.place.at += usize::from(found);
        found
    }

    fn next_member(&mut self, close: u8) -> Result<bool, Malformed> {
        let separated = std::mem::take(&mut self.first) || self.take(b',');
        if self.take(close) {
            self.place.depth = self.place.depth.saturating_sub(1);
            self.place.round >>= 1;
            return Ok(false);
        }
        if separated { Ok(true) } else { Err(Fault::Separator.into()) }
    }

    /// Takes a value and puts what `write` makes of it in `scratch`.
    fn written(
        &mut self,
        write: impl FnOnce(&mut Self, &mut Vec<u8>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let mut text = Vec::new();
        write(self, &mut text)?;
        self.scratch = text;
        Ok(())
    }
}

impl<T: AsRef<[u8]>> Source for Literal<T> {
    type Mark = Place;

    fn shape(&mut self) -> Shape {
        match self.rest() {
            [b'[' | b'(', ..] => Shape::List,
            [b'{', ..] => Shape::Map,
            rest if word(rest).eq_ignore_ascii_case(b"null") => Shape::Null,
            _ => Shape::Scalar,
        }
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.rest();
        let rest = &self.text.as_ref()[self.place.at..];
        let (scalar, len) = match rest {
            [b'\'', text @ ..] => {
                let len = unquote(text, &mut self.scratch).ok_or(Fault::String)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            [b'"', text @ ..] => {
                let len = json::unescape(text, &mut self.scratch)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            _ => (unquoted(word(rest)).ok_or(Fault::Value)?, word(rest).len()),
        };
        self.place.at += len;
        Ok(scalar)
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        self.written(write_unquoted)?;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        self.skip_by_walking()
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        let round = self.rest().first() == Some(&b'(');
        let Place { at, depth, round: outer } = self.place;
        self.place = Place { at: at + 1, depth: depth + 1, round: outer << 1 | u128::from(round) };
        self.first = true;
        if depth >= MAX_DEPTH { Err(Malformed::TooDeep) } else { Ok(()) }
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.next_member(if self.place.round & 1 == 1 { b')' } else { b']' })
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if !self.next_member(b'}')? {
            return Ok(None);
        }
        self.written(|this, text| this.scalar().map(|key| write_bare(key, text)))?;
        if self.take(b':') { Ok(Some(&self.scratch)) } else { Err(Fault::Colon.into()) }
    }

    fn mark(&self) -> Place {
        self.place
    }

    fn rewind(&mut self, mark: Place) {
        (self.place, self.first) = (mark, false);
    }
}

fn word(text: &[u8]) -> &[u8] {
    let within = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
    &text[..text.iter().take_while(within).count()]
}

fn unquoted(word: &[u8]) -> Option<Scalar<'_>> {
    let constants =
        [("null", Scalar::Null), ("true", Scalar::Bool(true)), ("false", Scalar::Bool(false))];
    if let Some((_, constant)) =
        constants.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
    {
        return Some(constant);
    }
    if let Some(number) = str::from_utf8(word).ok().and_then(|word| word.parse().ok()) {
        return Some(Scalar::Int(number));
    }
    let number = fast_float2::parse(word).ok()?;
    let has_digits = word.iter().any(u8::is_ascii_digit);
    Some(if has_digits { Scalar::Number(word) } else { Scalar::Float(number) })
}

/// Decodes what follows an opening `'`. Returns its length, with the closing quote.
fn unquote(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    out.clear();
    let mut rest = text;
    loop {
        let (plain, special) = rest.split_at(memchr::memchr2(b'\'', b'\\', rest)?);
        out.extend_from_slice(plain);
        rest = match special {
            [b'\\', escape @ ..] => unescape_one(escape, out),
            [b'\'', b'\'', after @ ..] => {
                out.push(b'\'');
                after
            }
            _ => return Some(text.len() - special.len() + 1),
        };
    }
}

/// Appends `text` with ClickHouse's backslash escapes decoded.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(backslash) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..backslash]);
        text = unescape_one(&text[backslash + 1..], out);
    }
    out.extend_from_slice(text);
}

/// Decodes the escape after a backslash, and returns what follows it. As in ClickHouse, one that
/// means nothing keeps its backslash.
fn unescape_one<'a>(escape: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    let (byte, len) = match escape {
        [b'x', high, low, ..] => match hex(high).zip(hex(low)) {
            Some((high, low)) => ((high << 4 | low) as u8, 3),
            None => (b'\\', 0),
        },
        [b'N', rest @ ..] => return rest,
        [byte @ (b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=' | ..b' '), ..] => (*byte, 1),
        [letter, ..] => match b"0abtnvfre".iter().position(|known| known == letter) {
            Some(index) => (b"\0\x07\x08\t\n\x0b\x0c\r\x1b"[index], 1),
            None => (b'\\', 0),
        },
        [] => (b'\\', 0),
    };
    out.push(byte);
    &escape[len..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::json_text;

    fn json(text: &str) -> Option<String> {
        let (mut literal, mut json) = (Literal::new(text.as_bytes()), Vec::new());
        literal.is_one_container().then(|| {
            json_text::write(&mut literal, &mut json).unwrap();
            String::from_utf8(json).unwrap()
        })
    }

    #[test]
    fn sql_literals_and_json_read_alike() {
        for (text, expected) in [
            (" [1, -2.50, 1e3, NULL, True, -inf] ", r#"[1,-2.50,1e3,null,true,"-inf"]"#),
            (r"('it''s', 'a\'b\\c\n\x41\q', (1,), [])", r#"["it's","a'b\\c\nA\\q",[1],[]]"#),
            (r#"{'a': {1: [(2)]}, "\u00e9": "x"}"#, r#"{"a":{"1":[[2]]},"é":"x"}"#),
            ("[18446744073709551616]", "[18446744073709551616]"),
        ] {
            assert_eq!(json(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_is_no_literal_is_refused() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        for text in ["[now()]", "[1+2]", "[1 2]", "(1]", "['a]", "[,]", "{1}", "[1]x", "[", &deep] {
            assert_eq!(json(text), None, "{text}");
        }
    }
}
