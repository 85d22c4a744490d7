//! Turns the well-known binary of a geometry into GeoJSON.

use std::io::Write;

use crate::reader::Scalar;
use crate::reader::json_text::write_scalar;

/// The shapes in the order of their codes, from 1.
const SHAPES: [&str; 6] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"];
/// PostGIS sets this bit of a code if an SRID follows it.
const HAS_SRID: u32 = 0x2000_0000;

/// `None` unless `wkb` is just one of those shapes, in two dimensions.
pub fn to_geojson(wkb: &[u8]) -> Option<Vec<u8>> {
    let mut reader = WkbReader { rest: wkb, is_big_endian: false, json: Vec::new() };
    let shape = reader.shape()?;
    write!(reader.json, r#"{{"type":"{}","coordinates":"#, SHAPES.get(shape)?).ok()?;
    reader.coordinates(shape)?;
    reader.json.push(b'}');
    reader.rest.is_empty().then_some(reader.json)
}

struct WkbReader<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    json: Vec<u8>,
}

impl WkbReader<'_> {
    /// Takes a number's bytes, and gives them in little-endian order.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes: [u8; N] = self.rest.split_off(..N)?.try_into().ok()?;
        if self.is_big_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    /// Takes a geometry's header, and gives its index in [`SHAPES`].
    fn shape(&mut self) -> Option<usize> {
        self.is_big_endian = self.take()? == [0];
        let code = u32::from_le_bytes(self.take()?);
        if code & HAS_SRID != 0 {
            self.take::<4>()?;
        }
        ((code & !HAS_SRID) as usize).checked_sub(1)
    }

    fn coordinates(&mut self, shape: usize) -> Option<()> {
        const SINGLE_SHAPES: usize = 3;
        self.json.push(b'[');
        let count = if shape == 0 { 2 } else { u32::from_le_bytes(self.take()?) };
        for index in 0..count {
            self.json.extend((index > 0).then_some(b','));
            match shape {
                0 => write_scalar(Scalar::Float(f64::from_le_bytes(self.take()?)), &mut self.json),
                // A line holds points and a polygon holds lines, without headers of their own.
                1..SINGLE_SHAPES => self.coordinates(shape - 1)?,
                _ => {
                    let part = self.shape().filter(|part| *part == shape - SINGLE_SHAPES)?;
                    self.coordinates(part)?;
                }
            }
        }
        self.json.push(b']');
        Some(())
    }
}
