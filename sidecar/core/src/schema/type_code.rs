//! Types in ClickHouse's binary encoding, which goes before each value of a Dynamic.

use super::varint::{put_text, put_varint};
use super::{Element, INTERVAL_UNITS, JsonParameters, Type};

/// The types whose code is one byte, besides the integers.
const BARE: [(u8, Type); 13] = [
    (0x00, Type::Nothing),
    (0x0d, Type::Float32),
    (0x0e, Type::Float64),
    (0x0f, Type::Date),
    (0x10, Type::Date32),
    (0x11, Type::DateTime { zone: None }),
    (0x15, Type::String),
    (0x1d, Type::Uuid),
    (0x28, Type::Ipv4),
    (0x29, Type::Ipv6),
    (0x2d, Type::Bool),
    (0x31, Type::BFloat16),
    (0x32, Type::Time),
];

impl Type {
    /// Appends the code. A SimpleAggregateFunction is written as the type of its values, and a JSON
    /// by its name.
    pub fn write_code(&self, out: &mut Vec<u8>) {
        let mut around = |code: u8, inner: &[&Self]| {
            out.push(code);
            inner.iter().for_each(|of| of.write_code(out));
        };
        match self {
            Self::Int { bits, signed } => out.push(bits.ilog2() as u8 - 2 + 6 * u8::from(*signed)),
            &Self::Decimal { precision, scale } => {
                let wider = [9, 18, 38].into_iter().filter(|most| precision > *most).count();
                out.extend([0x19 + wider as u8, precision as u8, scale as u8]);
            }
            Self::DateTime { zone: Some(zone) } => {
                out.push(0x12);
                put_text(out, zone);
            }
            Self::DateTime64 { scale, zone } => {
                out.extend([0x13 + u8::from(zone.is_some()), *scale as u8]);
                zone.iter().for_each(|zone| put_text(out, zone));
            }
            Self::Time64 { scale } => out.extend([0x34, *scale as u8]),
            Self::FixedString(len) => {
                out.push(0x16);
                put_varint(out, *len);
            }
            Self::Enum { bits, members } => {
                out.push(0x16 + (bits / 8) as u8);
                put_varint(out, members.len());
                for (name, number) in members {
                    put_text(out, name);
                    out.extend(&number.to_le_bytes()[..*bits as usize / 8]);
                }
            }
            Self::Interval(unit) => {
                let kind = INTERVAL_UNITS.iter().take_while(|known| *known != unit).count();
                out.extend([0x22, kind as u8]);
            }
            Self::Array(of) => around(0x1e, &[of]),
            Self::Nullable(of) => around(0x23, &[of]),
            Self::LowCardinality(of) => around(0x26, &[of]),
            Self::Map(key, value) => around(0x27, &[key, value]),
            Self::QBit { of, dimension } => {
                around(0x36, &[of]);
                put_varint(out, *dimension);
            }
            Self::SimpleAggregate { of, .. } => of.write_code(out),
            Self::Tuple(elements) | Self::Nested(elements) => {
                let named = elements.iter().any(|element| element.name.is_some());
                out.push(if let Self::Nested(_) = self { 0x2f } else { 0x1f + u8::from(named) });
                put_varint(out, elements.len());
                for Element { name, of } in elements {
                    name.iter().for_each(|name| put_text(out, name));
                    of.write_code(out);
                }
            }
            Self::Variant(members) => {
                out.push(0x2a);
                put_varint(out, members.len());
                members.iter().for_each(|of| of.write_code(out));
            }
            Self::Dynamic { max_types } => out.extend([0x2b, *max_types]),
            _ => match BARE.iter().find(|(_, bare)| bare == self) {
                Some((code, _)) => out.push(*code),
                None => {
                    out.push(0x2c);
                    put_text(out, self.to_string());
                }
            },
        }
    }

    /// Takes a code off the front of `bytes`. `None` if it is cut short, or of an unknown type.
    pub fn read_code(bytes: &mut &[u8]) -> Option<Self> {
        let mut code = Code { bytes, depth: 0 };
        let of = code.of()?;
        *bytes = code.bytes;
        Some(of)
    }
}

struct Code<'a> {
    bytes: &'a [u8],
    depth: u32,
}

impl Code<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn count(&mut self) -> Option<usize> {
        super::varint::take_varint(&mut self.bytes)
    }

    fn text(&mut self) -> Option<String> {
        let len = self.count()?;
        String::from_utf8(self.bytes.split_off(..len)?.into()).ok()
    }

    fn scale(&mut self) -> Option<u32> {
        self.byte().map(u32::from).filter(|scale| *scale <= 9)
    }

    /// Each item takes a byte at least, so a false count ends with the input.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.count().filter(|count| *count <= 1 << 16)?).map(|_| item(self)).collect()
    }

    fn inner(&mut self) -> Option<Box<Type>> {
        self.of().map(Box::new)
    }

    fn named(&mut self) -> Option<Element> {
        Some(Element { name: Some(self.text()?), of: self.of()? })
    }

    fn of(&mut self) -> Option<Type> {
        self.depth += 1;
        let of = match self.byte().filter(|_| self.depth <= Type::MAX_DEPTH)? {
            code @ 0x01..=0x0c => Type::Int { bits: 8 << ((code - 1) % 6), signed: code > 6 },
            0x12 => Type::DateTime { zone: Some(self.text()?) },
            0x13 => Type::DateTime64 { scale: self.scale()?, zone: None },
            0x14 => Type::DateTime64 { scale: self.scale()?, zone: Some(self.text()?) },
            0x16 => Type::fixed_string(self.count()?)?,
            0x17 => {
                Type::enumeration(8, self.list(|c| Some((c.text()?, (c.byte()? as i8).into())))?)?
            }
            0x18 => {
                let member =
                    |c: &mut Self| Some((c.text()?, i16::from_le_bytes([c.byte()?, c.byte()?])));
                Type::enumeration(16, self.list(member)?)?
            }
            0x19..=0x1c => Type::decimal(self.byte()?.into(), self.byte()?.into())?,
            0x1e => Type::Array(self.inner()?),
            0x1f => Type::Tuple(self.list(|c| Some(Element { name: None, of: c.of()? }))?),
            0x20 => Type::Tuple(self.list(Self::named)?),
            0x22 => Type::Interval(INTERVAL_UNITS.get(usize::from(self.byte()?))?),
            0x23 => Type::Nullable(self.inner()?),
            0x26 => Type::LowCardinality(self.inner()?),
            0x27 => Type::Map(self.inner()?, self.inner()?),
            0x2a => Type::variant(self.list(Self::of)?)?,
            0x2b => Type::Dynamic { max_types: self.byte()? },
            0x2c => Type::parse(&self.text()?),
            0x2e => {
                let (function, parameters) = (self.text()?, self.count()?);
                let [of] = self.list(Self::inner).filter(|_| parameters == 0)?.try_into().ok()?;
                Type::SimpleAggregate { function, of }
            }
            0x2f => Type::Nested(self.list(Self::named)?),
            0x30 => Type::Json(Box::new(self.json()?)),
            0x34 => Type::Time64 { scale: self.scale()? },
            0x36 => Type::QBit { of: self.inner()?, dimension: self.count()? },
            code => BARE.into_iter().find(|(bare, _)| *bare == code)?.1,
        };
        self.depth -= 1;
        Some(of)
    }

    fn json(&mut self) -> Option<JsonParameters> {
        self.byte().filter(|version| *version == 0)?;
        let json = JsonParameters {
            max_paths: self.count()?,
            max_types: self.byte()?,
            typed: self.list(|code| Some((code.text()?, code.of()?)))?,
            skipped: self.list(Self::text)?,
            skipped_patterns: self.list(Self::text)?,
        };
        Some(json.sorted())
    }
}

#[cfg(test)]
mod tests {
    use super::super::type_name::tests::NAMES;
    use super::*;

    #[test]
    fn a_code_reads_back_whole_and_not_when_it_is_cut() {
        for name in NAMES.iter().filter(|name| !name.starts_with("SimpleAggregate")) {
            let (of, mut code) = (Type::parse(name), Vec::new());
            of.write_code(&mut code);
            assert_eq!(Type::read_code(&mut &code[..]), Some(of));
            assert!((0..code.len()).all(|len| Type::read_code(&mut &code[..len]).is_none()));
        }
        assert_eq!(Type::read_code(&mut &[0x1e; 100_000][..]), None);
    }
}
