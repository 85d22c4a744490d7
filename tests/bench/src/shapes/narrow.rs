//! Seeded sensor readings: five numbers.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Columns, Shape, columns_of};

pub struct Narrow;

impl Shape for Narrow {
    const NAME: &str = "narrow";
    const TITLE: &str = "Narrow numbers";
    const ORDER_BY: &str = "(sensor, time)";
    const ROWS_PER_REQUEST: usize = 5_000;
    const PASSES: usize = 10;

    type Row<'a> = Reading;
    type OwnRow<'a> = Reading;

    fn columns() -> Columns {
        columns_of([
            ("time", "Int64"),
            ("sensor", "UInt32"),
            ("samples", "UInt16"),
            ("offset", "Int32"),
            ("value", "Float64"),
        ])
    }

    fn text() -> Result<Option<Vec<u8>>> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut time = 1_772_000_000_000;
        let mut text = Vec::new();
        for _ in 0..100_000 {
            time += random.i64(0..10);
            let reading = Reading {
                time,
                sensor: random.u32(..5_000),
                samples: random.u16(1..600),
                offset: random.i32(-50_000..50_000),
                value: f64::from(random.u32(..1_000_000)) / 1_000.0,
            };
            serde_json::to_writer(&mut text, &reading)?;
            text.push(b'\n');
        }
        Ok(Some(text))
    }
}

#[derive(Deserialize, Serialize)]
pub struct Reading {
    time: i64,
    sensor: u32,
    samples: u16,
    offset: i32,
    value: f64,
}
