//! Decides which shape a Geometry's value is. Most shapes have coordinates of the same form as
//! another shape, so the value must name its shape.

use super::fill::FillError;
use super::variant::VariantColumn;
use crate::cause::Cause;
use crate::reader::{Shape, Source, Want};
use crate::schema::Geo;

impl VariantColumn {
    /// Takes a GeoJSON object as a row. The object is read twice, since its `type` may come after
    /// its `coordinates`.
    pub(super) fn read_geojson(&mut self, source: &mut impl Source) -> Result<(), FillError> {
        let no_shape = || Cause::new(NO_SHAPE).into();
        let start = source.mark();
        let mut member = None;
        let rows_before = self.tags.len();
        source.enter()?;
        while let Some(key) = source.next_key()? {
            let is_type = key == b"type";
            let text = source.text()?;
            if is_type {
                member = self
                    .types
                    .iter()
                    .position(|value_type| value_type.to_string().as_bytes() == text);
                if member.is_none() && text == b"MultiPoint" {
                    return Err(Cause::new(NO_MULTI_POINT).into());
                }
            }
        }
        let member = member.ok_or_else(no_shape)?;
        source.rewind(start);
        source.enter()?;
        while let Some(key) = source.next_key()? {
            if key == b"coordinates" {
                self.truncate(rows_before);
                self.attempt(member, source)?;
            } else {
                source.skip()?;
            }
        }
        if self.tags.len() > rows_before { Ok(()) } else { Err(no_shape()) }
    }
}

const NO_MULTI_POINT: &str =
    "this release of ClickHouse has no MultiPoint among the shapes of a Geometry; upgrade it";
const NO_SHAPE: &str = "a Geometry needs to be told its shape; \
                        send GeoJSON, such as {\"type\": \"Polygon\", \"coordinates\": [...]}";

/// The member for bare coordinates, chosen by how deep their lists nest. Only a Point and a
/// MultiPolygon can be recognized that way.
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
