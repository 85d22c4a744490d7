//! Which shape a Geometry's value is. Most shapes share their coordinates' form with another.

use super::fill::FillError;
use super::variant::Variant;
use crate::cause::Cause;
use crate::reader::{Shape, Source, Want};
use crate::schema::Geo;

impl Variant {
    pub(super) fn read_geojson(&mut self, source: &mut impl Source) -> Result<(), FillError> {
        let wrong = || Cause::new(NO_SHAPE).into();
        let (start, mut member, rows) = (source.mark(), None, self.tags.len());
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let (is_type, text) = (key == b"type", source.text()?);
            if is_type {
                member = self.types.iter().position(|of| of.to_string().as_bytes() == text);
            }
        }
        let member = member.ok_or_else(wrong)?;
        source.rewind(start);
        source.enter()?;
        while let Some(key) = source.next_key()? {
            if key == b"coordinates" {
                self.truncate(rows);
                self.attempt(member, source)?;
            } else {
                source.skip()?;
            }
        }
        if self.tags.len() > rows { Ok(()) } else { Err(wrong()) }
    }
}

const NO_SHAPE: &str = "a Geometry needs to be told its shape; \
                        send GeoJSON, such as {\"type\": \"Polygon\", \"coordinates\": [...]}";

/// Only a Point and a MultiPolygon can be told from the other shapes by their coordinates.
pub fn by_depth(source: &mut impl Source) -> Result<usize, FillError> {
    let mut depth = 0;
    while depth <= 4 && source.shape_for(Want::Container) == Shape::List {
        source.enter()?;
        if !source.next_item()? {
            return Err(Cause::new(NO_SHAPE).into());
        }
        depth += 1;
    }
    match depth {
        0 | 1 => Ok(Geo::Point as usize),
        4 => Ok(Geo::MultiPolygon as usize),
        _ => Err(Cause::new(NO_SHAPE).into()),
    }
}
