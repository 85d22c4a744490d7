//! Reads GeoJSON, and decides which shape a Geometry's value is. Most shapes have coordinates of the
//! same form as another shape, so the value must name its shape.

use super::Column;
use super::fill::{FillError, unfit};
use super::variant::VariantColumn;
use crate::cause::Cause;
use crate::reader::{Malformed, Shape, Source, Want};
use crate::schema::{Geo, Type};

/// The `type` of the object that comes next. It takes nothing, since the `coordinates` may come first.
fn type_of(source: &mut impl Source) -> Result<Option<Vec<u8>>, Malformed> {
    let start = source.mark();
    let mut name = None;
    source.enter()?;
    while let Some(key) = source.next_key()? {
        if key == b"type" {
            name = Some(source.text()?.to_vec());
        } else {
            source.skip()?;
        }
    }
    source.rewind(start);
    Ok(name)
}

/// Takes an object, and lets `read` take its `coordinates`.
fn read_coordinates<S: Source>(
    source: &mut S,
    mut read: impl FnMut(&mut S) -> Result<bool, FillError>,
) -> Result<(), FillError> {
    let mut present = false;
    source.enter()?;
    while let Some(key) = source.next_key()? {
        if key == b"coordinates" {
            present = read(source)?;
        } else {
            source.skip()?;
        }
    }
    if present { Ok(()) } else { Err(Cause::new(NO_SHAPE).into()) }
}

impl VariantColumn {
    /// Takes a GeoJSON object as a row.
    pub(super) fn read_geojson(&mut self, source: &mut impl Source) -> Result<(), FillError> {
        let name = type_of(source)?.unwrap_or_default();
        let member = self.types.iter().position(|shape| shape.to_string().as_bytes() == name);
        let cause = if name == b"MultiPoint" { NO_MULTI_POINT } else { NO_SHAPE };
        let member = member.ok_or_else(|| Cause::new(cause))?;
        let rows = self.tags.len();
        read_coordinates(source, |source| {
            self.truncate(rows);
            self.attempt(member, source)
        })
    }
}

impl Column {
    /// Notes the names of the geo types within `declared`, which its plain type has lost.
    pub fn name_shapes(&mut self, declared: &Type) {
        match (self, declared) {
            (column, &Type::Geo(shape)) => column.name_shape(shape, 0),
            (column, Type::LowCardinality(of) | Type::SimpleAggregate { of, .. }) => {
                column.name_shapes(of)
            }
            (Self::Array { items, .. }, Type::Nested(elements)) => {
                items.name_shapes(&Type::Tuple(elements.clone()))
            }
            (Self::Nullable { values: inner, .. }, Type::Nullable(of))
            | (Self::Array { items: inner, .. }, Type::Array(of))
            | (Self::Map { values: inner, .. }, Type::Map(_, of)) => inner.name_shapes(of),
            (Self::Tuple(tuple), Type::Tuple(elements)) => {
                for (column, element) in tuple.elements.iter_mut().zip(elements) {
                    column.name_shapes(&element.of);
                }
            }
            _ => {}
        }
    }

    fn name_shape(&mut self, shape: Geo, lists: u8) {
        match self {
            Self::Array { items, .. } => items.name_shape(shape, lists + 1),
            Self::Tuple(point) => point.part_of = Some((shape, lists)),
            _ => {}
        }
    }

    /// The geo type that the column is, if any.
    pub(super) fn geo(&self) -> Option<Geo> {
        let mut column = self;
        let mut depth = 0;
        while let Self::Array { items, .. } = column {
            column = items;
            depth += 1;
        }
        let Self::Tuple(point) = column else { return None };
        point.part_of.filter(|(_, lists)| *lists == depth).map(|(shape, _)| shape)
    }

    /// Takes a GeoJSON object as a row of a geo type. Returns false, and takes nothing, if the object
    /// has no `type`.
    #[inline(never)]
    pub(super) fn read_geojson(&mut self, source: &mut impl Source) -> Result<bool, FillError> {
        let (Some(shape), Some(name)) = (self.geo(), type_of(source)?) else { return Ok(false) };
        if format!("{shape:?}").as_bytes() != name {
            return Err(unfit(&name, &format!("is another shape than the column's {shape:?}")));
        }
        let rows = self.len();
        read_coordinates(source, |source| {
            self.truncate(rows);
            self.read(source)
        })?;
        Ok(true)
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
