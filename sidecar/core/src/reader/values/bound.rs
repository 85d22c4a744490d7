//! Replaces what a driver binds into `VALUES` with literals: typed parameters, and calls that only
//! convert a value. It is done as the request is accepted, so its rows need nothing else later.

use super::calls;
use crate::cause::excerpt;
use crate::reader::literal::Literal;
use crate::reader::{MAX_DEPTH, Scalar, Shape, Source, json_text};
use crate::schema::{Type, escapes};

/// No type that a driver names is longer.
const MAX_TYPE_BYTES: usize = 1 << 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BindError {
    #[error("the values have the parameter {0:?}, and the URL has no param_ value for it")]
    NoParameter(String),
    #[error("{value:?} is not a valid {kind}")]
    Unfit { value: String, kind: String },
    #[error(
        "cannot read the values at {0:?}: expressions are not evaluated, but for one conversion of a \
         literal, such as toDateTime('2025-03-04 12:00:00')"
    )]
    Expression(String),
    #[error("a time without a zone needs the server's, which is not known yet")]
    NeedsZone,
    #[error("with their parameters filled in, the values take over {0} bytes")]
    TooLarge(usize),
}

pub(super) fn unfit(value: &[u8], kind: impl ToString) -> BindError {
    BindError::Unfit { value: excerpt(value), kind: excerpt(kind.to_string().as_bytes()) }
}

pub struct Bindings<'a> {
    pub parameter: &'a dyn Fn(&str) -> Option<&'a str>,
    /// `None` if the server has not been reached.
    pub server_zone: Option<&'a str>,
    /// The most that the rows may take afterwards.
    pub max_bytes: usize,
}

fn word_len(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count()
}

/// The length of the string at the start of `text`, or of all of it if the string is not closed.
fn quoted_len(text: &[u8]) -> usize {
    let mut len = 1;
    while let Some(found) = text.get(len..).and_then(|it| memchr::memchr2(text[0], b'\\', it)) {
        len += found + 1;
        if text[len - 1] == text[0] {
            return len;
        }
        len += 1;
    }
    text.len()
}

impl Bindings<'_> {
    /// `None` if `rows` have only literals already.
    pub fn apply(&self, rows: &[u8]) -> Result<Option<Vec<u8>>, BindError> {
        let mut out = Vec::new();
        let copied = self.replace(rows, 0, &mut out)?;
        if copied == 0 {
            return Ok(None);
        }
        out.extend(&rows[copied..]);
        Ok(Some(out))
    }

    /// Appends `text` up to the end of the last thing that it replaces, and returns where that is.
    fn replace(&self, text: &[u8], depth: u32, out: &mut Vec<u8>) -> Result<usize, BindError> {
        let mut copied = 0;
        let mut at = 0;
        while let Some(byte) = text.get(at) {
            let rest = &text[at..];
            let word = word_len(rest);
            let replaced = match byte {
                b'{' => self.take_parameter(rest)?,
                _ if word > 0 && rest.get(word) == Some(&b'(') => {
                    Some(self.take_call(rest, depth)?)
                }
                _ => None,
            };
            let Some((len, literal)) = replaced else {
                at += if matches!(byte, b'\'' | b'"') { quoted_len(rest) } else { word.max(1) };
                continue;
            };
            // The spaces keep the literal from joining what stands beside it.
            out.extend([&text[copied..at], b" ", &literal, b" "].concat());
            at += len;
            copied = at;
            if out.len() + text.len() - at > self.max_bytes {
                return Err(BindError::TooLarge(self.max_bytes));
            }
        }
        Ok(copied)
    }

    /// The length of the call at the start of `text`, and its value.
    fn take_call(&self, text: &[u8], depth: u32) -> Result<(usize, Vec<u8>), BindError> {
        let refused = || BindError::Expression(excerpt(text));
        let (name, rest) = text.split_at(word_len(text));
        let list = &rest[..bracketed_len(rest).filter(|_| depth < 4).ok_or_else(refused)?];
        let mut bound = Vec::new();
        let copied = self.replace(list, depth + 1, &mut bound)?;
        bound.extend(&list[copied..]);
        let arguments = items(&bound).ok_or_else(refused)?;
        let value = calls::evaluate(name, &arguments, self.server_zone).ok_or_else(refused)??;
        Ok((name.len() + list.len(), value))
    }

    /// The length of the `{name:Type}` at the start of `text`, and its value. `None` for a map.
    fn take_parameter(&self, text: &[u8]) -> Result<Option<(usize, Vec<u8>)>, BindError> {
        let inner = text[1..].trim_ascii_start();
        let (name, rest) = inner.split_at(word_len(inner));
        let Some(type_name) = rest.trim_ascii_start().strip_prefix(b":") else { return Ok(None) };
        if !Literal::new(name).scalar().is_err_and(|_| !name.is_empty()) {
            return Ok(None);
        }
        let len = bracketed_len(&text[..text.len().min(MAX_TYPE_BYTES)]);
        let type_name = len.and_then(|len| text.get(text.len() - type_name.len()..len - 1));
        let (len, type_name) =
            len.zip(type_name).ok_or_else(|| BindError::Expression(excerpt(text)))?;
        let value = (self.parameter)(&String::from_utf8_lossy(name));
        let value = value.ok_or_else(|| BindError::NoParameter(excerpt(name)))?;
        let declared = Type::parse(String::from_utf8_lossy(type_name).trim());
        Ok(Some((len, self.parameter_value(value.as_bytes(), &declared.plain())?)))
    }

    /// A parameter is written as a cell of TabSeparated is.
    fn parameter_value(&self, value: &[u8], declared: &Type) -> Result<Vec<u8>, BindError> {
        match declared {
            Type::Nullable(_) if value == b"\\N" => Ok(b"NULL".into()),
            Type::Nullable(inner) => self.parameter_value(value, inner),
            Type::Array(_) | Type::Map(..) | Type::Tuple(_) => {
                let is_container = Literal::new(value).is_one_container();
                is_container
                    .then(|| self.retime(value, declared))
                    .ok_or_else(|| unfit(value, declared))?
            }
            Type::Int { .. }
            | Type::Float32
            | Type::Float64
            | Type::Decimal { .. }
            | Type::Bool => {
                let mut literal = Literal::new(value);
                let is_bare =
                    !matches!(literal.scalar(), Err(_) | Ok(Scalar::Text(_) | Scalar::Null));
                (is_bare && literal.rest().is_empty())
                    .then(|| value.into())
                    .ok_or_else(|| unfit(value, declared))
            }
            _ => {
                let (mut text, mut quoted) = (Vec::new(), Vec::new());
                escapes::unescape(value, &mut text);
                json_text::write_string(&text, &mut quoted);
                self.retime(&quoted, declared)
            }
        }
    }

    /// Gives each time in a literal its offset, since it is in the zone of its type and not of its column.
    fn retime(&self, literal: &[u8], declared: &Type) -> Result<Vec<u8>, BindError> {
        let is_time = |it: &Type| matches!(it, Type::DateTime { .. } | Type::DateTime64 { .. });
        if !declared.holds(&is_time) || Literal::new(literal).shape() == Shape::Null {
            return Ok(literal.into());
        }
        let part_type = |index: usize| match declared {
            Type::Array(item) => Some(&**item),
            Type::Map(key, value) => Some(&**[key, value][index % 2]),
            Type::Tuple(elements) => elements.get(index).map(|element| &element.of),
            _ => None,
        };
        match declared {
            Type::Nullable(inner) => self.retime(literal, inner),
            Type::DateTime { zone } => {
                calls::time(literal, 0, zone.as_deref().or(self.server_zone))
            }
            Type::DateTime64 { scale, zone } => {
                calls::time(literal, *scale, zone.as_deref().or(self.server_zone))
            }
            _ => {
                let mut parts = Vec::new();
                for (index, part) in
                    items(literal).ok_or_else(|| unfit(literal, declared))?.iter().enumerate()
                {
                    parts.push(
                        self.retime(
                            part,
                            part_type(index).ok_or_else(|| unfit(literal, declared))?,
                        )?,
                    );
                }
                let is_map = matches!(declared, Type::Map(..));
                Ok(if is_map {
                    calls::map(&parts)
                } else {
                    [b"[", &parts.join(&b',')[..], b"]"].concat()
                })
            }
        }
    }
}

/// The length of the text from the bracket that begins `text` to the one that closes it.
fn bracketed_len(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    let mut len = 0;
    loop {
        match text.get(len).filter(|_| depth < MAX_DEPTH)? {
            b'\'' | b'"' => len += quoted_len(&text[len..]) - 1,
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth <= 1 => return Some(len + 1),
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
        len += 1;
    }
}

/// The text of each item of a list, or of each key and value of a map. `None` unless all are literals.
fn items(container: &[u8]) -> Option<Vec<&[u8]>> {
    let [open, rest @ .., _] = container.trim_ascii() else { return None };
    let mut rest = rest.trim_ascii();
    let mut items = Vec::new();
    while !rest.is_empty() {
        let mut literal = Literal::new(rest);
        literal.skip().ok()?;
        let (item, after) = rest.split_at(literal.offset());
        items.push(item);
        let separator = if *open == b'{' && items.len() % 2 == 1 { b":" } else { b"," };
        let after = after.trim_ascii_start();
        rest =
            after.strip_prefix(separator).or(after.is_empty().then_some(after))?.trim_ascii_start();
    }
    b"([{".contains(open).then_some(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bind(rows: &str) -> Result<String, BindError> {
        let parameter = |name: &str| match name {
            "n" => Some("-5"),
            "s" => Some(r"a\t'), (1"),
            "null_" => Some(r"\N"),
            "at" => Some("{'k': ['2025-03-04 12:00:00', NULL]}"),
            _ => None,
        };
        let bindings =
            Bindings { parameter: &parameter, server_zone: Some("Asia/Tokyo"), max_bytes: 100 };
        let bound = bindings.apply(rows.as_bytes())?.unwrap_or_else(|| rows.into());
        Ok(String::from_utf8(bound).unwrap().replace(' ', ""))
    }

    #[test]
    fn only_parameters_and_calls_are_replaced() {
        for (rows, expected) in [
            (r"('f(x)\'{n:Int8}',{1:2},{true:1})", r"('f(x)\'{n:Int8}',{1:2},{true:1})"),
            ("({n:Int8}, { s : String })", r#"(-5,"a\t'),(1")"#),
            ("({null_:Nullable(Enum8('}' = 1))})", "(NULL)"),
            (
                "({at:Map(String, Array(Nullable(DateTime)))})",
                r#"({'k':["2025-03-04T12:00:00+09:00",NULL]})"#,
            ),
            ("(map('a', toUUID({s:String})), map())", r#"({'a':"a\t'),(1"},{})"#),
        ] {
            assert_eq!(bind(rows).as_deref(), Ok(expected), "{rows}");
        }
    }

    #[test]
    fn what_cannot_be_bound_says_why() {
        for (rows, part) in [
            ("({s:Int8})", "not a valid Int8"),
            ("({s:Array(String)})", "not a valid Array"),
            ("({other:Int8})", "no param_ value"),
            ("(now())", "not evaluated"),
            ("(toDateTime(1 + 1))", "not evaluated"),
            ("(toDateTime('1'", "not evaluated"),
            (&"({s:String})".repeat(8), "over 100 bytes"),
        ] {
            assert!(bind(rows).unwrap_err().to_string().contains(part), "{rows}");
        }
    }
}
