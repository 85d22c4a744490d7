//! The words of a statement, taken one at a time, since what follows an INSERT is not SQL.

use chsink_core::cause::excerpt;
use chsink_core::schema::escapes;

use super::statement::{MAX_BYTES, StatementError};

/// Gives the value of `{name:Type}`.
pub type ParameterLookup<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

pub struct StatementCursor<'a> {
    rest: &'a [u8],
    len: usize,
    parameters: ParameterLookup<'a>,
    substituted: usize,
}

impl<'a> StatementCursor<'a> {
    pub fn new(text: &'a [u8], parameters: ParameterLookup<'a>) -> Self {
        Self { rest: text, len: text.len(), parameters, substituted: 0 }
    }

    pub fn position(&self) -> usize {
        self.len - self.rest.len()
    }

    pub fn expected(&self, expected: &'static str) -> StatementError {
        StatementError::Syntax { position: self.position() + 1, expected }
    }

    /// Takes this word, in any case, if it comes next.
    pub fn keyword(&mut self, keyword: &str) -> bool {
        let found = self.peek_word().eq_ignore_ascii_case(keyword.as_bytes());
        self.rest = &self.rest[if found { keyword.len() } else { 0 }..];
        found
    }

    pub fn expect(&mut self, keyword: &'static str) -> Result<(), StatementError> {
        if self.keyword(keyword) { Ok(()) } else { Err(self.expected(keyword)) }
    }

    pub fn symbol(&mut self, symbol: u8) -> bool {
        self.skip_space();
        self.rest.strip_prefix(&[symbol]).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect_symbol(
        &mut self,
        symbol: u8,
        expected: &'static str,
    ) -> Result<(), StatementError> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(expected)) }
    }

    pub fn expect_end(&mut self) -> Result<(), StatementError> {
        self.skip_space();
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end")) }
    }

    /// Takes what ClickHouse takes between a format's name and the data.
    pub fn end_line(&mut self) -> Result<(), StatementError> {
        let spaces = self.rest.iter().take_while(|byte| b" \t\x0c".contains(byte)).count();
        self.rest = match &self.rest[spaces..] {
            [b';', ..] => return Err(self.expected("the data, with no ';' before it")),
            [b'\r', b'\n', data @ ..] | [b'\r' | b'\n', data @ ..] | data => data,
        };
        Ok(())
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Option<T> {
        let word = self.peek_word();
        let number = str::from_utf8(word).ok()?.parse().ok()?;
        self.rest = &self.rest[word.len()..];
        Some(number)
    }

    pub fn name(&mut self) -> Result<String, StatementError> {
        self.skip_space();
        match self.rest {
            [quote @ (b'`' | b'"'), ..] => self.quoted(*quote),
            [b'{', ..] => self.parameter().map(String::from),
            _ => self.bare(self.peek_word_len(), "a name"),
        }
    }

    /// A string, a number or a word, as text.
    pub fn value(&mut self) -> Result<String, StatementError> {
        self.skip_space();
        match self.rest {
            [b'\'', ..] => self.quoted(b'\''),
            [b'{', ..] => self.parameter().map(|value| unescaped(value.as_bytes())),
            rest => {
                let within = |byte: &&u8| is_letter(byte) || b"+-.".contains(byte);
                self.bare(rest.iter().take_while(within).count(), "a value")
            }
        }
    }

    fn bare(&mut self, len: usize, expected: &'static str) -> Result<String, StatementError> {
        let (word, rest) = self.rest.split_at(len);
        self.rest = rest;
        if len > 0 {
            Ok(String::from_utf8_lossy(word).into())
        } else {
            Err(self.expected(expected))
        }
    }

    fn quoted(&mut self, quote: u8) -> Result<String, StatementError> {
        let (mut escaped, mut rest) = (Vec::new(), &self.rest[1..]);
        loop {
            let taken: &[u8];
            (taken, rest) = match rest {
                [] => return Err(self.expected("a closing quote")),
                [b'\\', _, ..] => rest.split_at(2),
                [first, second, after @ ..] if [*first, *second] == [quote; 2] => {
                    (&rest[..1], after)
                }
                [first, after @ ..] if *first == quote => {
                    self.rest = after;
                    return Ok(unescaped(&escaped));
                }
                _ => rest.split_at(1),
            };
            escaped.extend_from_slice(taken);
        }
    }

    fn parameter(&mut self) -> Result<&'a str, StatementError> {
        const FORM: &str = "{name:Identifier} or {name:String}";
        self.symbol(b'{');
        self.skip_space();
        let name = self.bare(self.peek_word_len(), FORM)?;
        let typed = self.symbol(b':') && (self.keyword("Identifier") || self.keyword("String"));
        if !(typed && self.symbol(b'}')) {
            return Err(self.expected(FORM));
        }
        let value = (self.parameters)(&name);
        let value = value.ok_or_else(|| StatementError::Parameter(excerpt(name.as_bytes())))?;
        // A statement may repeat it thousands of times.
        self.substituted += value.len();
        if self.substituted > MAX_BYTES { Err(StatementError::TooLong) } else { Ok(value) }
    }

    fn peek_word(&mut self) -> &'a [u8] {
        self.skip_space();
        &self.rest[..self.peek_word_len()]
    }

    fn peek_word_len(&self) -> usize {
        self.rest.iter().take_while(|byte| is_letter(byte)).count()
    }

    /// Skips white space and comments.
    fn skip_space(&mut self) {
        let mut depth = 0_usize;
        loop {
            self.rest = match (self.rest, depth) {
                ([b'/', b'*', rest @ ..], _) => {
                    depth += 1;
                    rest
                }
                ([b'*', b'/', rest @ ..], 1..) => {
                    depth -= 1;
                    rest
                }
                ([_, rest @ ..], 1..) => rest,
                ([b'-', b'-', rest @ ..] | [b'#', b' ' | b'!', rest @ ..], _) => {
                    &rest[memchr::memchr(b'\n', rest).unwrap_or(rest.len())..]
                }
                ([space, rest @ ..], _) if space.is_ascii_whitespace() => rest,
                _ => return,
            };
        }
    }
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$".contains(byte)
}

fn unescaped(escaped: &[u8]) -> String {
    let mut text = Vec::new();
    escapes::unescape(escaped, &mut text);
    String::from_utf8_lossy(&text).into()
}
