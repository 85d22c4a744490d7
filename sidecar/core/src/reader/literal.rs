//! One value as ClickHouse's SQL writes it, such as `[(1, 'a'), NULL]`, or as JSON.

use super::json_text::{write_bare, write_unquoted};
use super::{MAX_DEPTH, Malformed, Scalar, Shape, Source, json};
use crate::schema::escapes::unquote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LiteralError {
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
pub struct LiteralPosition {
    at: usize,
    depth: u32,
    /// A bit for each open bracket, the innermost lowest, that is set if it is round.
    round: u128,
}

/// A cursor over `text`.
#[derive(Default)]
pub struct Literal<T> {
    pub text: T,
    position: LiteralPosition,
    /// A list or map was just entered, so no comma comes before what follows.
    first: bool,
    scratch: Vec<u8>,
}

impl<T: AsRef<[u8]>> Literal<T> {
    pub fn new(text: T) -> Self {
        Self { text, position: LiteralPosition::default(), first: false, scratch: Vec::new() }
    }

    pub fn offset(&self) -> usize {
        self.position.at
    }

    /// Goes to a value that is inside no other.
    pub fn seek(&mut self, at: usize) {
        self.rewind(LiteralPosition { at, ..LiteralPosition::default() });
    }

    /// Passes over the start of [`Self::rest`].
    pub fn advance(&mut self, len: usize) {
        self.position.at += len;
    }

    pub fn depth(&self) -> u32 {
        self.position.depth
    }

    /// What is left, from the next byte that is not white space.
    pub fn rest(&mut self) -> &[u8] {
        let text = self.text.as_ref();
        let rest = text.get(self.position.at..).unwrap_or_default().trim_ascii_start();
        self.position.at = text.len() - rest.len();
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
        self.position.at += usize::from(found);
        found
    }

    fn next_member(&mut self, close: u8) -> Result<bool, Malformed> {
        let separated = std::mem::take(&mut self.first) || self.take(b',');
        if self.take(close) {
            self.position.depth = self.position.depth.saturating_sub(1);
            self.position.round >>= 1;
            return Ok(false);
        }
        if separated { Ok(true) } else { Err(LiteralError::Separator.into()) }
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
    type Mark = LiteralPosition;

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
        let rest = &self.text.as_ref()[self.position.at..];
        let (scalar, len) = match rest {
            [b'\'', text @ ..] => {
                let len = unquote(text, b'\'', &mut self.scratch).ok_or(LiteralError::String)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            [b'"', text @ ..] => {
                let len = json::unescape(text, &mut self.scratch)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            _ => (unquoted(word(rest)).ok_or(LiteralError::Value)?, word(rest).len()),
        };
        self.position.at += len;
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
        let LiteralPosition { at, depth, round: outer } = self.position;
        self.position =
            LiteralPosition { at: at + 1, depth: depth + 1, round: outer << 1 | u128::from(round) };
        self.first = true;
        if depth >= MAX_DEPTH { Err(Malformed::TooDeep) } else { Ok(()) }
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        self.next_member(if self.position.round & 1 == 1 { b')' } else { b']' })
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if !self.next_member(b'}')? {
            return Ok(None);
        }
        self.written(|this, text| this.scalar().map(|key| write_bare(key, text)))?;
        if self.take(b':') { Ok(Some(&self.scratch)) } else { Err(LiteralError::Colon.into()) }
    }

    fn mark(&self) -> LiteralPosition {
        self.position
    }

    fn rewind(&mut self, mark: LiteralPosition) {
        (self.position, self.first) = (mark, false);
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
