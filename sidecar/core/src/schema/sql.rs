//! Quotes the SQL that chsink writes, and takes apart the names and calls that ClickHouse prints.

use super::lexer::{Lexeme, Lexer};

/// Quotes `name` as an identifier. Any name is safe.
pub fn identifier(name: &str) -> String {
    quote(name, '`')
}

/// Quotes `text` as a string literal. Any text is safe.
pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

/// Spells `name` for a statement that a person will read, with quotes only if it needs them.
pub fn shown(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word { name.into() } else { identifier(name) }
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match character {
            '\0'..' ' => quoted += &format!("\\x{:02x}", u32::from(character)),
            _ if character == mark || character == '\\' => quoted.extend(['\\', character]),
            _ => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}

/// Takes a word, a quoted name or a string literal off the front of `text`. Returns it decoded, and
/// the text after it.
pub fn take_name(text: &str) -> Option<(String, &str)> {
    let mut lexer = Lexer::new(text);
    let name = lexer.next()?.into_text()?;
    Some((name, text.get(lexer.offset()..)?))
}

/// A name with arguments, such as a type, an engine or a function's call.
#[derive(Debug, PartialEq, Eq)]
pub struct SqlCall<'a> {
    pub name: String,
    /// The text of each argument. There are none if no parentheses follow the name.
    pub arguments: Vec<&'a str>,
    /// The text after the call.
    pub rest: &'a str,
}

/// Takes apart `Name(a, b(c, d)) rest`. `None` if `text` does not start with a name, or if a quote
/// or the list of arguments is not closed.
pub fn parse_call(text: &str) -> Option<SqlCall<'_>> {
    let (name, after_name) = take_name(text)?;
    let mut lexer = Lexer::new(after_name);
    if !lexer.take_symbol(b'(') {
        return Some(SqlCall { name, arguments: Vec::new(), rest: after_name });
    }
    let mut arguments = Vec::new();
    loop {
        lexer.skip_space();
        let start = lexer.offset();
        let end = skip_argument(&mut lexer)?;
        if start < end {
            arguments.push(after_name.get(start..end)?);
        }
        if lexer.next()? == Lexeme::Symbol(')') {
            return Some(SqlCall { name, arguments, rest: after_name.get(lexer.offset()..)? });
        }
    }
}

/// Moves to the `,` or `)` that ends an argument. Returns where the argument's last lexeme ends.
fn skip_argument(lexer: &mut Lexer) -> Option<usize> {
    let mut depth = 0_isize;
    loop {
        let end = lexer.offset();
        lexer.skip_space();
        if depth == 0 && matches!(lexer.rest(), [b',' | b')', ..]) {
            return Some(end);
        }
        match lexer.next()? {
            Lexeme::Symbol('(' | '[') => depth += 1,
            Lexeme::Symbol(')' | ']') => depth -= 1,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_end_its_quotes() {
        assert_eq!(identifier("a`; DROP\\\n"), r"`a\`; DROP\\\x0a`");
        assert_eq!(literal("it's"), r"'it\'s'");
        assert_eq!(shown("events"), "events");
        assert_eq!(shown("1 a"), "`1 a`");
    }

    #[test]
    fn arguments_split_outside_quotes_and_brackets() {
        let call = parse_call(r"E('a,\')' = 1, f(x, [1, 2]), `é)`) tail").unwrap();
        assert_eq!(call.name, "E");
        assert_eq!(call.arguments, [r"'a,\')' = 1", "f(x, [1, 2])", "`é)`"]);
        assert_eq!(call.rest, " tail");
        assert_eq!(parse_call("Open(a, 'b"), None);
        assert_eq!(parse_call("E( a /* , */ ,, é )").unwrap().arguments, ["a", "é"]);
    }

    /// The expected values are what ClickHouse 26.11 gives for `SELECT hex('...')`.
    #[test]
    fn escapes_are_read_as_clickhouse_reads_them() {
        for (escaped, expected) in [
            (r"\0\a\b\t\n\v\f\r\e", "\0\x07\x08\t\n\x0b\x0c\r\x1b"),
            (r#"\\\'\"\`\/\="#, r#"\'"`/="#),
            ("\\\n\\\x01", "\n\x01"),
            (r"\x41", "A"),
            (r"\xc3\xa9", "é"),
            (r"a\Nb", "ab"),
            (r"\q\d\.\%\é", r"\q\d\.\%\é"),
            (r"\X41\u0041\101", r"\X41\u0041\101"),
        ] {
            for quote in ['\'', '`', '"'] {
                let text = format!("{quote}{escaped}{quote} rest");
                assert_eq!(take_name(&text), Some((expected.into(), " rest")), "{text}");
            }
        }
    }

    #[test]
    fn only_the_enclosing_quote_is_escaped_by_doubling() {
        for (text, expected) in
            [("'a''b``'", "a'b``"), ("`a``b''`", "a`b''"), (r#""a""b""#, "a\"b"), ("''", "")]
        {
            assert_eq!(take_name(text), Some((expected.into(), "")), "{text}");
        }
    }

    #[test]
    fn a_hexadecimal_escape_that_spells_no_text_is_not_refused() {
        assert_eq!(take_name(r"'\xZZ\x4'"), Some((r"\xZZ\x4".into(), "")));
        assert_eq!(take_name(r"'\xe9'"), Some(("\u{fffd}".into(), "")));
    }

    #[test]
    fn quoted_text_reads_back_as_it_was() {
        let text: String = ('\0'..='\u{100}').chain(r"\N\x41''``".chars()).collect();
        for quoted in [identifier(&text), literal(&text)] {
            assert_eq!(take_name(&quoted), Some((text.clone(), "")));
        }
    }
}
