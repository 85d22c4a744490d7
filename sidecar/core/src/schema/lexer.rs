//! Splits ClickHouse's SQL into words, quoted names, strings and symbols.
//!
//! The lexer reads only as far as it is asked to, since the data that follows an INSERT is not SQL.

use super::escapes::unquote;

/// One unit of SQL. White space and comments only separate lexemes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lexeme<'a> {
    /// A run of letters, digits, `_` and `$`: a keyword, a bare name or a whole number.
    Word(&'a str),
    /// A name in backticks or double quotes, with its escapes decoded.
    QuotedName(String),
    /// A string in single quotes, with its escapes decoded.
    String(String),
    /// Any other character. It is U+FFFD for a byte that is not in the lexer's alphabet.
    Symbol(char),
}

impl Lexeme<'_> {
    /// The text of a word, a quoted name or a string. `None` for a symbol.
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Word(word) => Some(word.into()),
            Self::QuotedName(text) | Self::String(text) => Some(text),
            Self::Symbol(_) => None,
        }
    }
}

/// Which characters count as letters and white space outside quotes.
#[derive(Clone, Copy)]
enum Alphabet {
    Ascii,
    Unicode,
}

/// A position in SQL text. As an iterator, it ends with the text or at a quote that is not closed.
///
/// Each `take_` method first skips white space and comments, even if it then takes nothing.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a [u8],
    offset: usize,
    alphabet: Alphabet,
}

impl<'a> Lexer<'a> {
    /// A lexer for text that is all SQL, such as a type or an expression. A bare word may have
    /// letters of any script.
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, alphabet: Alphabet::Unicode }
    }

    /// A lexer for a statement that any bytes may follow. As in ClickHouse, a bare word is ASCII,
    /// so other bytes right after a format's name are data.
    pub fn for_statement(text: &'a [u8]) -> Self {
        Self { text, offset: 0, alphabet: Alphabet::Ascii }
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The bytes that have not been read, including any white space at their start.
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.offset..]
    }

    /// Passes over `len` bytes of [`Self::rest`], or all of it if it is shorter.
    pub fn advance(&mut self, len: usize) {
        self.offset += len.min(self.rest().len());
    }

    /// Skips white space and comments.
    pub fn skip_space(&mut self) {
        loop {
            let len = match self.rest() {
                rest @ [b'/', b'*', ..] => block_comment_len(rest),
                rest @ ([b'-', b'-', ..] | [b'#', b' ' | b'!', ..]) => {
                    memchr::memchr(b'\n', rest).unwrap_or(rest.len())
                }
                _ => match self.peek_char() {
                    Some(space) if self.is_space(space) => space.len_utf8(),
                    _ => return,
                },
            };
            self.advance(len);
        }
    }

    /// Takes the next word. `None` if something else comes next.
    pub fn take_word(&mut self) -> Option<&'a str> {
        self.skip_space();
        let start = self.offset;
        while let Some(letter) = self.peek_char().filter(|next| is_word_char(*next)) {
            self.advance(letter.len_utf8());
        }
        str::from_utf8(&self.text[start..self.offset]).ok().filter(|word| !word.is_empty())
    }

    /// Takes `keyword`, in any case, if it is the next word. Returns whether it was.
    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        self.take_word_as(|word| word.eq_ignore_ascii_case(keyword).then_some(())).is_some()
    }

    /// Takes the next word if it is a number that fits in a `T`.
    pub fn take_number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.take_word_as(|word| word.parse().ok())
    }

    /// Takes `symbol` if it comes next. Returns whether it did.
    pub fn take_symbol(&mut self, symbol: u8) -> bool {
        self.skip_space();
        let found = self.rest().first() == Some(&symbol);
        if found {
            self.advance(1);
        }
        found
    }

    /// Takes a quoted name or a string, and decodes it. Bytes that are not UTF-8 become U+FFFD.
    /// `None` if no quote comes next, or if the quote is not closed.
    pub fn take_quoted(&mut self) -> Option<String> {
        self.skip_space();
        let [quote @ (b'\'' | b'`' | b'"'), after_quote @ ..] = self.rest() else { return None };
        let mut decoded = Vec::new();
        let len = unquote(after_quote, *quote, &mut decoded)?;
        self.advance(1 + len);
        Some(String::from_utf8_lossy(&decoded).into())
    }

    /// Takes the next word only if `convert` makes something of it.
    fn take_word_as<T>(&mut self, convert: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.skip_space();
        let mut ahead = self.clone();
        let converted = convert(ahead.take_word()?)?;
        *self = ahead;
        Some(converted)
    }

    /// The next character. `None` at the end, and at a byte that is not in the alphabet.
    fn peek_char(&self) -> Option<char> {
        let rest = self.rest();
        match (rest.first()?, self.alphabet) {
            (byte @ ..0x80, _) => Some(char::from(*byte)),
            (_, Alphabet::Ascii) => None,
            (_, Alphabet::Unicode) => {
                let longest_char = &rest[..rest.len().min(4)];
                longest_char.utf8_chunks().next()?.valid().chars().next()
            }
        }
    }

    fn is_space(&self, character: char) -> bool {
        match self.alphabet {
            Alphabet::Ascii => character.is_ascii_whitespace(),
            Alphabet::Unicode => character.is_whitespace(),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Lexeme<'a>;

    fn next(&mut self) -> Option<Lexeme<'a>> {
        if let Some(word) = self.take_word() {
            return Some(Lexeme::Word(word));
        }
        match self.rest().first()? {
            b'\'' => self.take_quoted().map(Lexeme::String),
            b'`' | b'"' => self.take_quoted().map(Lexeme::QuotedName),
            _ => {
                let symbol = self.peek_char();
                self.advance(symbol.map_or(1, char::len_utf8));
                Some(Lexeme::Symbol(symbol.unwrap_or(char::REPLACEMENT_CHARACTER)))
            }
        }
    }
}

fn is_word_char(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// The length of the `/* */` comment at the start of `text`. Such comments nest, and one that is
/// not closed runs to the end of the text.
fn block_comment_len(text: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut len = 0;
    loop {
        match &text[len..] {
            [] => return len,
            [b'/', b'*', ..] => {
                depth += 1;
                len += 2;
            }
            [b'*', b'/', ..] if depth <= 1 => return len + 2,
            [b'*', b'/', ..] => {
                depth -= 1;
                len += 2;
            }
            _ => len += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_and_comments_only_separate_lexemes() {
        let text = "a$1 /* x /* y */ */ `b c`.\"d\" -- z\n= # w\n'--'→ /* open";
        assert_eq!(
            Lexer::new(text).collect::<Vec<_>>(),
            [
                Lexeme::Word("a$1"),
                Lexeme::QuotedName("b c".into()),
                Lexeme::Symbol('.'),
                Lexeme::QuotedName("d".into()),
                Lexeme::Symbol('='),
                Lexeme::String("--".into()),
                Lexeme::Symbol('→'),
            ]
        );
    }

    #[test]
    fn the_lexer_stops_at_a_quote_that_is_not_closed() {
        let mut lexer = Lexer::new(r"a 'b\' c");
        assert_eq!(lexer.by_ref().collect::<Vec<_>>(), [Lexeme::Word("a")]);
        assert_eq!(lexer.offset(), 2);
    }

    #[test]
    fn a_keyword_or_a_number_is_a_whole_word() {
        let mut lexer = Lexer::new(" values 300");
        assert!(!lexer.take_keyword("VALUE"));
        assert!(lexer.take_keyword("VALUES"));
        assert_eq!(lexer.take_number::<u8>(), None);
        assert_eq!(lexer.take_number::<u16>(), Some(300));
    }

    #[test]
    fn a_bare_word_is_ascii_only_in_a_statement() {
        assert_eq!(Lexer::new("\u{a0}CSVé").take_word(), Some("CSVé"));
        assert_eq!(Lexer::for_statement("CSVé".as_bytes()).take_word(), Some("CSV"));
    }
}
