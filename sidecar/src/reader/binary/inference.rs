//! The type that a string's text shows. Clients send the values of a Dynamic column as strings,
//! and ask the server for this with `cast_string_to_dynamic_use_inference`.

use jiff::civil::{Date, DateTime};

use crate::reader::literal::Literal;
use crate::reader::{Scalar, Shape, Source, json_text};
use crate::schema::varint::{put_text, put_varint};
use crate::schema::{Element, Type};

const INT: Type = Type::Int { bits: 64, signed: true };
const UINT: Type = Type::Int { bits: 64, signed: false };
const SECONDS: Type = Type::DateTime { zone: None };
const NANOS: Type = Type::DateTime64 { scale: 9, zone: None };
/// A longer Tuple has a type that is no use to anyone.
const MOST_PARTS: usize = 1000;

/// The type's name and, if the text is a list or map, that as the value of a Dynamic.
pub fn infer(text: &[u8]) -> (String, Option<Vec<u8>>) {
    let (mut literal, mut value) = (Literal::new(text), Vec::new());
    let is_container =
        matches!(text.first(), Some(b'[' | b'(' | b'{')) && literal.is_one_container();
    match is_container.then(|| copy(&mut literal, &mut value)).flatten() {
        Some(of) => (of.to_string(), Some(value)),
        None => (bare(text).or_else(|| time(text)).unwrap_or(Type::String).to_string(), None),
    }
}

/// The type of a number or a Boolean.
fn bare(text: &[u8]) -> Option<Type> {
    let text = str::from_utf8(text).ok()?;
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let size = text.strip_prefix(['-', '+']).unwrap_or(text);
    match size.split_once('.') {
        _ if matches!(text, "true" | "false" | "True" | "False") => Some(Type::Bool),
        _ if matches!(size, "nan" | "inf") => Some(Type::Float64),
        Some((whole, fraction)) => (digits(whole) && digits(fraction)).then_some(Type::Float64),
        None if size.len() > 1 && size.starts_with('0') => None,
        None => {
            text.parse::<i64>().map(|_| INT).or_else(|_| text.parse::<u64>().map(|_| UINT)).ok()
        }
    }
}

fn time(text: &[u8]) -> Option<Type> {
    let text = str::from_utf8(text).ok().filter(|text| text.get(4..5) == Some("-"))?;
    let year = match text.len() {
        10 => text.parse::<Date>().ok()?.year(),
        19.. => text.trim_end_matches('Z').parse::<DateTime>().ok()?.year(),
        _ => return None,
    };
    match (year, text.len()) {
        (1970..=2148, 10) => Some(Type::Date),
        (1970..=2105, _) if !text.contains('.') => Some(SECONDS),
        (1900..=2261, _) => Some(NANOS),
        _ => None,
    }
}

/// Takes a value and appends it with strings for its scalars. `None` if no one type holds it.
fn copy(literal: &mut Literal<&[u8]>, out: &mut Vec<u8>) -> Option<Type> {
    let (first, shape) = (*literal.rest().first()?, literal.shape());
    if matches!(shape, Shape::Null | Shape::Scalar) {
        let (of, text) = scalar(literal)?;
        if shape == Shape::Null { Type::Nothing } else { Type::String }.write_code(out);
        text.iter().for_each(|text| put_text(out, text));
        return Some(of);
    }
    let (mut body, mut count) = (Vec::new(), 0);
    let (mut key, mut item, mut parts) = (Type::Nothing, Type::Nothing, Vec::new());
    literal.enter().ok()?;
    while literal.next_member(if first == b'(' { b')' } else { first + 2 }).ok()? {
        if shape == Shape::Map {
            let (of, text) = scalar(literal)?;
            put_text(&mut body, text?);
            key = common(key, of)?;
            literal.rest();
            literal.advance(1);
        }
        match (copy(literal, &mut body)?, first) {
            (of, b'(') if count < MOST_PARTS => parts.push(Element { name: None, of }),
            (_, b'(') => return None,
            (of, _) => item = common(item, of)?,
        }
        count += 1;
    }
    let any = Box::new(Type::DYNAMIC);
    if shape == Shape::Map { Type::Map(Type::String.into(), any) } else { Type::Array(any) }
        .write_code(out);
    put_varint(out, count);
    out.extend(body);
    match first {
        b'(' => (count > 0).then_some(Type::Tuple(parts)),
        b'[' => Some(Type::Array(item.into())),
        _ => (count > 0).then(|| Type::Map(key.into(), item.into())),
    }
}

/// Takes a scalar. NULL has no text.
fn scalar(literal: &mut Literal<&[u8]>) -> Option<(Type, Option<Vec<u8>>)> {
    let (first, mut text) = (*literal.rest().first()?, Vec::new());
    match literal.scalar().ok()? {
        Scalar::Null => return Some((Type::Nullable(Type::Nothing.into()), None)),
        Scalar::Float(number) if number.is_nan() => text.extend(b"nan"),
        value => json_text::write_bare(value, &mut text),
    }
    let of = match first {
        b'"' => return None,
        b'\'' => time(&text).unwrap_or(Type::String),
        _ => bare(&text)?,
    };
    Some((of, Some(text)))
}

/// The type that holds the values of both.
fn common(one: Type, other: Type) -> Option<Type> {
    // Each holds those before it.
    let ladders = [&[INT, UINT, Type::Float64][..], &[Type::Date, SECONDS, NANOS, Type::String]];
    Some(match (one, other) {
        (Type::Nothing, of) | (of, Type::Nothing) => of,
        (one, other) if one == other => one,
        (Type::Nullable(one), Type::Nullable(other)) => {
            Type::Nullable(common(*one, *other)?.into())
        }
        (Type::Nullable(_), Type::Array(_) | Type::Map(..) | Type::Tuple(_))
        | (Type::Array(_) | Type::Map(..) | Type::Tuple(_), Type::Nullable(_)) => return None,
        (Type::Nullable(one), other) | (other, Type::Nullable(one)) => {
            Type::Nullable(common(*one, other)?.into())
        }
        (Type::Array(one), Type::Array(other)) => Type::Array(common(*one, *other)?.into()),
        (Type::Map(a, x), Type::Map(b, y)) => {
            Type::Map(common(*a, *b)?.into(), common(*x, *y)?.into())
        }
        (one, other) => {
            let ladder =
                ladders.iter().find(|ladder| ladder.contains(&one) && ladder.contains(&other))?;
            ladder.iter().rfind(|of| **of == one || **of == other)?.clone()
        }
    })
}
