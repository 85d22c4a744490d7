//! The unit in which each INT96 column is read.
//!
//! Such a time has nanoseconds and any year. As 64 bits of nanoseconds, Spark's 9999-12-31 would wrap
//! around to 1816. So a column that has a time beyond those is read in microseconds.

use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};

/// The Julian days whose every nanosecond since 1970 fits 64 bits.
const NANOSECOND_DAYS: RangeInclusive<u32> = 2_333_837..=2_547_338;

pub fn with_fitting_units(
    file: &File,
    metadata: ArrowReaderMetadata,
) -> Result<ArrowReaderMetadata> {
    let columns = metadata.parquet_schema().columns();
    if columns.iter().all(|column| column.physical_type() != Type::INT96) {
        return Ok(metadata);
    }
    let reader = SerializedFileReader::new(file.try_clone()?)?;
    let mut needs_micros = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        needs_micros
            .push(column.physical_type() == Type::INT96 && has_distant_time(&reader, index)?);
    }
    if !needs_micros.contains(&true) {
        return Ok(metadata);
    }
    let mut leaves = needs_micros.into_iter();
    let fields: Fields =
        metadata.schema().fields().iter().map(|it| with_units(it, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)
}

fn has_distant_time(reader: &SerializedFileReader<File>, column: usize) -> Result<bool> {
    let mut times: Vec<Int96> = Vec::new();
    for index in 0..reader.num_row_groups() {
        let mut pages = get_typed_column_reader::<Int96Type>(
            reader.get_row_group(index)?.get_column_reader(column)?,
        );
        while pages.read_records(4096, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut times)?.2
            > 0
        {
            if times.drain(..).any(|time| !NANOSECOND_DAYS.contains(&time.data()[2])) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// `needs_micros` has an item for each leaf, in the order of the file's columns.
fn with_units(field: &FieldRef, needs_micros: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let mut inner = |field| with_units(field, needs_micros);
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, len) => DataType::FixedSizeList(inner(item), *len),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        leaf => match (leaf, needs_micros.next()) {
            (DataType::Timestamp(_, zone), Some(true)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
