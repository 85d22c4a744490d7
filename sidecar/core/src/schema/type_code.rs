//! Writes and reads types in ClickHouse's binary encoding, as found before each value of a Dynamic.

use super::varint::{put_text, put_varint, take_varint};
use super::{Element, INTERVAL_UNITS, JsonParameters, Type};

/// The types whose code is one byte, besides the integers.
const ONE_BYTE_CODES: [(u8, Type); 13] = [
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
    /// Appends this type's code. A SimpleAggregateFunction is written as the type of its values. A
    /// JSON, a geometric type and an unknown type are written by name.
    pub fn write_code(&self, out: &mut Vec<u8>) {
        let mut write_wrapper = |code: u8, inner: &[&Self]| {
            out.push(code);
            for of in inner {
                of.write_code(out);
            }
        };
        match self {
            // UInt8 to UInt256 are 0x01 to 0x06, and Int8 to Int256 follow them.
            Self::Int { bits, signed } => out.push(bits.ilog2() as u8 - 2 + 6 * u8::from(*signed)),
            &Self::Decimal { precision, scale } => {
                // The code says whether the values take 32, 64, 128 or 256 bits.
                let code = match precision {
                    ..=9 => 0x19,
                    10..=18 => 0x1a,
                    19..=38 => 0x1b,
                    _ => 0x1c,
                };
                out.extend([code, precision as u8, scale as u8]);
            }
            Self::DateTime { zone: Some(zone) } => {
                out.push(0x12);
                put_text(out, zone);
            }
            Self::DateTime64 { scale, zone } => {
                out.extend([0x13 + u8::from(zone.is_some()), *scale as u8]);
                if let Some(zone) = zone {
                    put_text(out, zone);
                }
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
                let index = INTERVAL_UNITS.iter().take_while(|known| *known != unit).count();
                out.extend([0x22, index as u8]);
            }
            Self::Array(of) => write_wrapper(0x1e, &[of]),
            Self::Nullable(of) => write_wrapper(0x23, &[of]),
            Self::LowCardinality(of) => write_wrapper(0x26, &[of]),
            Self::Map(key, value) => write_wrapper(0x27, &[key, value]),
            Self::QBit { of, dimension } => {
                write_wrapper(0x36, &[of]);
                put_varint(out, *dimension);
            }
            Self::SimpleAggregate { of, .. } => of.write_code(out),
            Self::Tuple(elements) | Self::Nested(elements) => {
                let named = elements.iter().any(|element| element.name.is_some());
                out.push(match self {
                    Self::Nested(_) => 0x2f,
                    _ if named => 0x20,
                    _ => 0x1f,
                });
                put_varint(out, elements.len());
                for Element { name, of } in elements {
                    if let Some(name) = name {
                        put_text(out, name);
                    }
                    of.write_code(out);
                }
            }
            Self::Variant(members) => {
                out.push(0x2a);
                put_varint(out, members.len());
                for member in members {
                    member.write_code(out);
                }
            }
            Self::Dynamic { max_types } => out.extend([0x2b, *max_types]),
            _ => match ONE_BYTE_CODES.iter().find(|(_, of)| of == self) {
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
        let mut reader = TypeCodeReader { bytes, depth: 0 };
        let of = reader.read_type()?;
        *bytes = reader.bytes;
        Some(of)
    }
}

/// Reads a type's code. Each method returns `None` if the bytes are cut short or make no sense.
struct TypeCodeReader<'a> {
    /// The bytes that have not been read.
    bytes: &'a [u8],
    /// How many types are being read, one within the other.
    depth: u32,
}

impl TypeCodeReader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn count(&mut self) -> Option<usize> {
        take_varint(&mut self.bytes)
    }

    fn text(&mut self) -> Option<String> {
        let len = self.count()?;
        String::from_utf8(self.bytes.split_off(..len)?.into()).ok()
    }

    fn scale(&mut self) -> Option<u32> {
        self.byte().map(u32::from).filter(|scale| *scale <= 9)
    }

    /// Reads a count, and then that many items. Each item takes at least a byte, so a false count
    /// cannot make this read or allocate beyond the input.
    fn list<T>(&mut self, read_item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        const MAX_ITEMS: usize = 1 << 16;
        let count = self.count().filter(|count| *count <= MAX_ITEMS)?;
        (0..count).map(|_| read_item(self)).collect()
    }

    fn boxed_type(&mut self) -> Option<Box<Type>> {
        self.read_type().map(Box::new)
    }

    fn named_element(&mut self) -> Option<Element> {
        Some(Element { name: Some(self.text()?), of: self.read_type()? })
    }

    fn unnamed_element(&mut self) -> Option<Element> {
        Some(Element { name: None, of: self.read_type()? })
    }

    fn enum8_member(&mut self) -> Option<(String, i16)> {
        let name = self.text()?;
        Some((name, (self.byte()? as i8).into()))
    }

    fn enum16_member(&mut self) -> Option<(String, i16)> {
        let name = self.text()?;
        Some((name, i16::from_le_bytes([self.byte()?, self.byte()?])))
    }

    /// Reads a SimpleAggregateFunction whose function has one argument and no parameters.
    fn simple_aggregate(&mut self) -> Option<Type> {
        let function = self.text()?;
        let parameter_count = self.count()?;
        if parameter_count != 0 {
            return None;
        }
        let [of] = self.list(Self::boxed_type)?.try_into().ok()?;
        Some(Type::SimpleAggregate { function, of })
    }

    fn read_type(&mut self) -> Option<Type> {
        self.depth += 1;
        let of = match self.byte().filter(|_| self.depth <= Type::MAX_DEPTH)? {
            code @ 0x01..=0x0c => Type::Int { bits: 8 << ((code - 1) % 6), signed: code > 6 },
            0x12 => Type::DateTime { zone: Some(self.text()?) },
            0x13 => Type::DateTime64 { scale: self.scale()?, zone: None },
            0x14 => Type::DateTime64 { scale: self.scale()?, zone: Some(self.text()?) },
            0x16 => Type::fixed_string(self.count()?)?,
            0x17 => Type::enumeration(8, self.list(Self::enum8_member)?)?,
            0x18 => Type::enumeration(16, self.list(Self::enum16_member)?)?,
            0x19..=0x1c => Type::decimal(self.byte()?.into(), self.byte()?.into())?,
            0x1e => Type::Array(self.boxed_type()?),
            0x1f => Type::Tuple(self.list(Self::unnamed_element)?),
            0x20 => Type::Tuple(self.list(Self::named_element)?),
            0x22 => Type::Interval(INTERVAL_UNITS.get(usize::from(self.byte()?))?),
            0x23 => Type::Nullable(self.boxed_type()?),
            0x26 => Type::LowCardinality(self.boxed_type()?),
            0x27 => Type::Map(self.boxed_type()?, self.boxed_type()?),
            0x2a => Type::variant(self.list(Self::read_type)?)?,
            0x2b => Type::Dynamic { max_types: self.byte()? },
            0x2c => Type::parse(&self.text()?),
            0x2e => self.simple_aggregate()?,
            0x2f => Type::Nested(self.list(Self::named_element)?),
            0x30 => Type::Json(Box::new(self.json()?)),
            0x34 => Type::Time64 { scale: self.scale()? },
            0x36 => Type::QBit { of: self.boxed_type()?, dimension: self.count()? },
            code => ONE_BYTE_CODES.into_iter().find(|(known, _)| *known == code)?.1,
        };
        self.depth -= 1;
        Some(of)
    }

    fn json(&mut self) -> Option<JsonParameters> {
        self.byte().filter(|version| *version == 0)?;
        let json = JsonParameters {
            max_paths: self.count()?,
            max_types: self.byte()?,
            typed: self.list(|reader| Some((reader.text()?, reader.read_type()?)))?,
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
            let of = Type::parse(name);
            let mut code = Vec::new();
            of.write_code(&mut code);
            assert_eq!(Type::read_code(&mut &code[..]), Some(of));
            assert!((0..code.len()).all(|len| Type::read_code(&mut &code[..len]).is_none()));
        }
        assert_eq!(Type::read_code(&mut &[0x1e; 100_000][..]), None);
    }
}
