//! Reads one value that is written as in ClickHouse's SQL, such as `[(1, 'a'), NULL]`, or as JSON.

use super::json_text::{write_bare, write_unquoted};
use super::{MAX_DEPTH, Malformed, Scalar, Shape, Source, json};
use crate::schema::escapes::unquote;

/// Why text is not a literal value.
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

/// Where a [`Literal`] is in its text, and which brackets are open there.
#[derive(Clone, Copy, Default)]
pub struct LiteralPosition {
    offset: usize,
    /// How many brackets are open.
    depth: u32,
    /// One bit for each open bracket, with the innermost lowest. The bit is set for a `(`.
    round_brackets: u128,
}

/// A cursor over `text`.
#[derive(Default)]
pub struct Literal<T> {
    pub text: T,
    position: LiteralPosition,
    /// Whether a list or map was just entered, so that no comma comes before the next member.
    just_entered: bool,
    /// Holds the last string or key that had to be decoded.
    scratch: Vec<u8>,
}

impl<T: AsRef<[u8]>> Literal<T> {
    pub fn new(text: T) -> Self {
        Self {
            text,
            position: LiteralPosition::default(),
            just_entered: false,
            scratch: Vec::new(),
        }
    }

    pub fn offset(&self) -> usize {
        self.position.offset
    }

    /// Moves to the value at `offset`, which must not be within a list or map.
    pub fn seek(&mut self, offset: usize) {
        self.rewind(LiteralPosition { offset, ..LiteralPosition::default() });
    }

    /// Passes over the first `len` bytes of [`Self::rest`].
    pub fn advance(&mut self, len: usize) {
        self.position.offset += len;
    }

    /// How many lists and maps the cursor is within.
    pub fn depth(&self) -> u32 {
        self.position.depth
    }

    /// Skips white space, and returns the text that is left.
    pub fn rest(&mut self) -> &[u8] {
        let text = self.text.as_ref();
        let rest = text.get(self.position.offset..).unwrap_or_default().trim_ascii_start();
        self.position.offset = text.len() - rest.len();
        rest
    }

    /// Whether all of the text is one list or map. Leaves the cursor at the start of the text.
    pub fn is_one_container(&mut self) -> bool {
        self.seek(0);
        let container = matches!(self.shape(), Shape::List | Shape::Map);
        let whole = container && self.skip().is_ok() && self.rest().is_empty();
        self.seek(0);
        whole
    }

    /// Takes `byte` if it comes next. Returns whether it did.
    fn take(&mut self, byte: u8) -> bool {
        let found = self.rest().first() == Some(&byte);
        self.position.offset += usize::from(found);
        found
    }

    /// Moves to the next member of a list or map, and returns `true`. At the bracket `close`,
    /// leaves the list or map and returns `false`. A comma may come before the bracket.
    fn next_member(&mut self, close: u8) -> Result<bool, Malformed> {
        let separated = std::mem::take(&mut self.just_entered) || self.take(b',');
        if self.take(close) {
            self.position.depth = self.position.depth.saturating_sub(1);
            self.position.round_brackets >>= 1;
            return Ok(false);
        }
        if separated { Ok(true) } else { Err(LiteralError::Separator.into()) }
    }

    /// Lets `write` take a value and write it as text, and keeps that text in `scratch`.
    fn write_to_scratch(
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
            rest if leading_word(rest).eq_ignore_ascii_case(b"null") => Shape::Null,
            _ => Shape::Scalar,
        }
    }

    fn scalar(&mut self) -> Result<Scalar<'_>, Malformed> {
        self.rest();
        let rest = &self.text.as_ref()[self.position.offset..];
        let (scalar, len) = match rest {
            [b'\'', text @ ..] => {
                let len = unquote(text, b'\'', &mut self.scratch).ok_or(LiteralError::String)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            [b'"', text @ ..] => {
                let len = json::unescape(text, &mut self.scratch)?;
                (Scalar::Text(&self.scratch), 1 + len)
            }
            _ => (
                parse_word(leading_word(rest)).ok_or(LiteralError::Value)?,
                leading_word(rest).len(),
            ),
        };
        self.position.offset += len;
        Ok(scalar)
    }

    fn text(&mut self) -> Result<&[u8], Malformed> {
        self.write_to_scratch(write_unquoted)?;
        Ok(&self.scratch)
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        self.skip_by_walking()
    }

    fn enter(&mut self) -> Result<(), Malformed> {
        let is_round = self.rest().first() == Some(&b'(');
        let LiteralPosition { offset, depth, round_brackets } = self.position;
        self.position = LiteralPosition {
            offset: offset + 1,
            depth: depth + 1,
            round_brackets: round_brackets << 1 | u128::from(is_round),
        };
        self.just_entered = true;
        if depth >= MAX_DEPTH { Err(Malformed::TooDeep) } else { Ok(()) }
    }

    fn next_item(&mut self) -> Result<bool, Malformed> {
        let is_round = self.position.round_brackets & 1 == 1;
        self.next_member(if is_round { b')' } else { b']' })
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if !self.next_member(b'}')? {
            return Ok(None);
        }
        self.write_to_scratch(|this, text| this.scalar().map(|key| write_bare(key, text)))?;
        if self.take(b':') { Ok(Some(&self.scratch)) } else { Err(LiteralError::Colon.into()) }
    }

    fn mark(&self) -> LiteralPosition {
        self.position
    }

    fn rewind(&mut self, mark: LiteralPosition) {
        self.position = mark;
        self.just_entered = false;
    }
}

/// The number or constant at the start of `text`, not yet checked. It may be empty.
fn leading_word(text: &[u8]) -> &[u8] {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
    &text[..text.iter().take_while(is_in_word).count()]
}

/// Parses NULL, a boolean or a number. `None` for any other word.
fn parse_word(word: &[u8]) -> Option<Scalar<'_>> {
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
    // A number keeps its digits, so that none is lost to rounding. Only `inf` and `nan` have none.
    let has_digits = word.iter().any(u8::is_ascii_digit);
    Some(if has_digits { Scalar::Number(word) } else { Scalar::Float(number) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::json_text;

    /// The list or map in `text`, as JSON. `None` if `text` is anything else.
    fn json(text: &str) -> Option<String> {
        let mut literal = Literal::new(text.as_bytes());
        let mut json = Vec::new();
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
