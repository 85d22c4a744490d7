//! Reads the names, values and parameters of a client's statement, and says where it is wrong.

use chsink_core::cause::excerpt;
use chsink_core::schema::escapes;
use chsink_core::schema::lexer::Lexer;

use super::statement::{MAX_BYTES, StatementError};

/// Gives the value of the parameter `{name:Type}` by its name, or `None` if the request has none.
pub type ParameterLookup<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// A position in a statement.
pub struct StatementCursor<'a> {
    lexer: Lexer<'a>,
    parameters: ParameterLookup<'a>,
    /// The total length of the parameters' values that have been substituted so far.
    substituted_bytes: usize,
}

impl<'a> StatementCursor<'a> {
    pub fn new(text: &'a [u8], parameters: ParameterLookup<'a>) -> Self {
        Self { lexer: Lexer::for_statement(text), parameters, substituted_bytes: 0 }
    }

    /// How many bytes have been read.
    pub fn position(&self) -> usize {
        self.lexer.offset()
    }

    /// A syntax error at the next byte. Messages count bytes from 1.
    pub fn expected(&self, expected: &'static str) -> StatementError {
        StatementError::Syntax { position: self.position() + 1, expected }
    }

    /// Takes `keyword`, in any case, if it comes next. Returns whether it did.
    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        self.lexer.take_keyword(keyword)
    }

    pub fn expect_keyword(&mut self, keyword: &'static str) -> Result<(), StatementError> {
        if self.take_keyword(keyword) { Ok(()) } else { Err(self.expected(keyword)) }
    }

    /// Takes `symbol` if it comes next. Returns whether it did.
    pub fn take_symbol(&mut self, symbol: u8) -> bool {
        self.lexer.take_symbol(symbol)
    }

    pub fn expect_symbol(
        &mut self,
        symbol: u8,
        expected: &'static str,
    ) -> Result<(), StatementError> {
        if self.take_symbol(symbol) { Ok(()) } else { Err(self.expected(expected)) }
    }

    /// Takes these keywords and symbols, which have spaces between them.
    pub fn expect_all(&mut self, lexemes: &'static str) -> Result<(), StatementError> {
        lexemes.split(' ').try_for_each(|lexeme| match lexeme.as_bytes() {
            [symbol] => self.expect_symbol(*symbol, lexeme),
            _ => self.expect_keyword(lexeme),
        })
    }

    /// Whether a word comes next that begins no clause of a SELECT.
    pub fn is_at_bare_alias(&self) -> bool {
        let clauses = ["FROM", "WHERE", "ORDER", "LIMIT", "SETTINGS", "FORMAT"];
        let word = self.lexer.clone().take_word();
        word.is_some_and(|word| !clauses.iter().any(|clause| word.eq_ignore_ascii_case(clause)))
    }

    /// [`Self::value`], but for a word, which would name a column.
    pub fn constant(&mut self) -> Result<String, StatementError> {
        match self.peek_byte() {
            Some(b'\'' | b'{' | b'0'..=b'9') => self.value(),
            _ => Err(self.expected("a constant")),
        }
    }

    pub fn expect_end(&mut self) -> Result<(), StatementError> {
        if self.peek_byte().is_none() { Ok(()) } else { Err(self.expected("the end")) }
    }

    /// Skips what ClickHouse skips between a format's name and the data: blanks, and then at most
    /// one line break.
    pub fn skip_to_data(&mut self) -> Result<(), StatementError> {
        let rest = self.lexer.rest();
        let blanks = rest.iter().take_while(|byte| b" \t\x0c".contains(byte)).count();
        let line_break = match &rest[blanks..] {
            [b';', ..] => return Err(self.expected("the data, with no ';' before it")),
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => 0,
        };
        self.lexer.advance(blanks + line_break);
        Ok(())
    }

    /// Takes the next word if it is a number that fits in a `T`.
    pub fn take_number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.lexer.take_number()
    }

    /// Takes a name, which may be bare, quoted or a parameter.
    pub fn name(&mut self) -> Result<String, StatementError> {
        match self.peek_byte() {
            Some(b'`' | b'"') => self.quoted(),
            Some(b'{') => self.parameter().map(String::from),
            _ => self.word("a name").map(String::from),
        }
    }

    /// Takes a string, a parameter, a number or a word, and returns it as text.
    pub fn value(&mut self) -> Result<String, StatementError> {
        match self.peek_byte() {
            Some(b'\'') => self.quoted(),
            Some(b'{') => {
                let mut value = Vec::new();
                escapes::unescape(self.parameter()?.as_bytes(), &mut value);
                Ok(String::from_utf8_lossy(&value).into())
            }
            _ => self.bare_value(),
        }
    }

    /// Takes a word or a number. A number such as `-1.5` is several lexemes, so this reads bytes.
    fn bare_value(&mut self) -> Result<String, StatementError> {
        let is_in_value = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$+-.".contains(byte);
        let rest = self.lexer.rest();
        let len = rest.iter().take_while(is_in_value).count();
        if len == 0 {
            return Err(self.expected("a value"));
        }
        self.lexer.advance(len);
        Ok(String::from_utf8_lossy(&rest[..len]).into())
    }

    fn word(&mut self, expected: &'static str) -> Result<&'a str, StatementError> {
        self.lexer.take_word().ok_or_else(|| self.expected(expected))
    }

    fn quoted(&mut self) -> Result<String, StatementError> {
        self.lexer.take_quoted().ok_or_else(|| self.expected("a closing quote"))
    }

    /// Takes `{name:Type}`, and returns the parameter's value as the request gives it.
    fn parameter(&mut self) -> Result<&'a str, StatementError> {
        const FORM: &str = "{name:Identifier} or {name:String}";
        self.take_symbol(b'{');
        let name = self.word(FORM)?;
        self.expect_symbol(b':', FORM)?;
        if !(self.take_keyword("Identifier") || self.take_keyword("String")) {
            return Err(self.expected(FORM));
        }
        self.expect_symbol(b'}', FORM)?;

        let Some(value) = (self.parameters)(name) else {
            return Err(StatementError::Parameter(excerpt(name.as_bytes())));
        };
        // A short statement can repeat a long parameter thousands of times.
        self.substituted_bytes += value.len();
        if self.substituted_bytes > MAX_BYTES { Err(StatementError::TooLong) } else { Ok(value) }
    }

    /// Skips white space and comments, and returns the next byte without taking it.
    pub fn peek_byte(&mut self) -> Option<u8> {
        self.lexer.skip_space();
        self.lexer.rest().first().copied()
    }
}
