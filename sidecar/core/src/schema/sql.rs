//! Quoting for the SQL that chsink writes, and just enough parsing for what ClickHouse prints.

/// `name` as an identifier, whatever it holds.
pub fn identifier(name: &str) -> String {
    quote(name, '`')
}

/// `text` as a string literal, whatever it holds.
pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

/// `name` for a statement that a person will read: quoted only where it must be.
pub fn shown(name: &str) -> String {
    let word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if word { name.into() } else { identifier(name) }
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

/// Takes a word, a quoted identifier or a string literal off the front of `text`.
pub fn take_name(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start();
    let mut characters = text.chars();
    let Some(mark @ ('\'' | '`' | '"')) = characters.next() else {
        let len = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        return (len > 0).then(|| (text[..len].into(), &text[len..]));
    };
    let mut name = String::new();
    loop {
        name.push(match characters.next()? {
            character if character == mark => return Some((name, characters.as_str())),
            '\\' => match characters.next()? {
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                'x' => {
                    let code =
                        characters.next()?.to_digit(16)? * 16 + characters.next()?.to_digit(16)?;
                    char::from_u32(code)?
                }
                other => other,
            },
            character => character,
        });
    }
}

/// Splits `Name(a, b(c, d)) rest` into the name, its arguments and the rest.
pub fn call(text: &str) -> Option<(String, Vec<&str>, &str)> {
    let (name, rest) = take_name(text)?;
    let Some(list) = rest.trim_start().strip_prefix('(') else {
        return Some((name, Vec::new(), rest));
    };
    let (mut arguments, mut argument, mut rest, mut depth) = (Vec::new(), list, list, 0);
    loop {
        let character = rest.chars().next()?;
        let after = match character {
            '\'' | '`' | '"' => take_name(rest)?.1,
            _ => &rest[character.len_utf8()..],
        };
        match character {
            ',' | ')' if depth == 0 => {
                let text = argument[..argument.len() - rest.len()].trim();
                arguments.extend((!text.is_empty()).then_some(text));
                if character == ')' {
                    return Some((name, arguments, after));
                }
                argument = after;
            }
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_end_its_quotes() {
        assert_eq!(identifier("a`; DROP\\\n"), r"`a\`; DROP\\\x0a`");
        assert_eq!(literal("it's"), r"'it\'s'");
        assert_eq!((shown("events").as_str(), shown("1 a").as_str()), ("events", "`1 a`"));
    }

    #[test]
    fn arguments_split_outside_quotes_and_brackets() {
        let (name, arguments, rest) = call(r"E('a,\')' = 1, f(x, [1, 2]), `é)`) tail").unwrap();
        assert_eq!(name, "E");
        assert_eq!(arguments, [r"'a,\')' = 1", "f(x, [1, 2])", "`é)`"]);
        assert_eq!(rest, " tail");
        assert_eq!(call("Open(a, 'b"), None);
    }
}
