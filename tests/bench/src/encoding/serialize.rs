//! Structs in memory, through the library's encoder and through spate-clickhouse. Each side makes a
//! body for each request's worth of rows.

use anyhow::{Context, Result};
use bytes::BytesMut;
use chsink::{Check, Encoder, Schema, WireFormat};
use serde::Deserialize;

use super::{Race, Side, speed};
use crate::report::Figure;
use crate::shapes::{Data, Shape};

pub fn run<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Figure>> {
    let columns = &S::columns();
    let encoder =
        Encoder::new(&Schema::new("t", columns.clone()), WireFormat::RowBinary, Check::Full)?;
    let bars = Race { columns, rows: data.rows, expected: data.expected, rounds }.run(&mut [
        &mut Library::<S> { rows: parse(data)?, encoder },
        &mut Spate::<S> { rows: parse(data)?, body: BytesMut::new() },
    ])?;
    Ok(vec![speed("`Serialize` to RowBinary: speed over spate-clickhouse", 1.0, bars)])
}

fn parse<'a, T: Deserialize<'a>>(data: &'a Data<impl Shape>) -> serde_json::Result<Vec<T>> {
    data.lines().into_iter().map(serde_json::from_slice).collect()
}

struct Library<'a, S: Shape> {
    rows: Vec<S::OwnRow<'a>>,
    encoder: Encoder,
}

impl<S: Shape> Side for Library<'_, S> {
    fn name(&self) -> &'static str {
        "chsink"
    }

    fn format(&self) -> &'static str {
        "RowBinaryWithNamesAndTypes"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        for rows in self.rows.chunks(S::ROWS_PER_REQUEST) {
            rows.iter().try_for_each(|row| self.encoder.encode(row))?;
            send(&self.encoder.finish().context("the frame has no rows")?);
        }
        Ok(())
    }
}

struct Spate<'a, S: Shape> {
    rows: Vec<S::Row<'a>>,
    body: BytesMut,
}

impl<S: Shape> Side for Spate<'_, S> {
    fn name(&self) -> &'static str {
        "spate-clickhouse"
    }

    fn format(&self) -> &'static str {
        "RowBinary"
    }

    fn encode(&mut self, send: &mut dyn FnMut(&[u8])) -> Result<()> {
        for rows in self.rows.chunks(S::ROWS_PER_REQUEST) {
            rows.iter().try_for_each(|row| spate_clickhouse::serialize_row(row, &mut self.body))?;
            send(&self.body);
            self.body.clear();
        }
        Ok(())
    }
}
