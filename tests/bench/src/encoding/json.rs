//! JSON lines, beside two serde parsers and arrow-json.

use anyhow::{Context, Result};
use bytes::BytesMut;
use sonic_rs::{JsonContainerTrait, Value};

use super::arrow_json::ArrowJson;
use super::{Chsink, Race, ToRowBinary, speed};
use crate::report::{Bar, Figure};
use crate::shapes::{Data, LogLines, Shape, Web};

pub fn in_order<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Figure>> {
    let target = if S::NAME == Web::NAME { 3.5 } else { 2.5 };
    Ok(vec![speed("JSON to Native: speed over the fastest peer", target, race(data, rounds)?)])
}

pub fn log_lines(rounds: usize) -> Result<Vec<Figure>> {
    let short = race(&Data::<LogLines<1000>>::load()?.context("no lines")?, rounds)?;
    let long = race(&Data::<LogLines<16_000>>::load()?.context("no lines")?, rounds)?;
    Ok(vec![
        speed("Log lines of 1 kB with escapes: speed over the fastest peer", 1.5, short)
            .bars(Vec::new()),
        speed("The same, of 16 kB", 1.5, long).bars(Vec::new()),
    ])
}

/// The nanoseconds that chsink takes to encode a row.
pub fn own_time<S: Shape>(data: &Data<S>) -> Result<f64> {
    let columns = &S::columns();
    let race = Race { columns, rows: data.rows, expected: data.expected, rounds: 11 };
    Ok(race.run(&mut [&mut Chsink::new("json", columns, data.requests())?])?[0].nanos_per_row)
}

/// Every object of every row has its keys in another order.
pub fn shuffled<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Figure>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = Vec::new();
    for line in data.lines() {
        write_shuffled(&sonic_rs::from_slice(line)?, &mut random, &mut text)?;
        text.push(b'\n');
    }
    let bars = race(&Data::<S>::of(text)?, rounds)?;
    Ok(vec![speed("The same, with shuffled keys", 1.4, bars)])
}

fn race<S: Shape>(data: &Data<S>, rounds: usize) -> Result<Vec<Bar>> {
    let columns = &S::columns();
    let requests = &data.requests();
    Race { columns, rows: data.rows, expected: data.expected, rounds }.run(&mut [
        &mut Chsink::new("json", columns, requests.clone())?,
        &mut ToRowBinary::new("serde_json and spate-clickhouse", |body| {
            each_line::<S>(requests, body, |line| Ok(serde_json::from_str(line)?))
        }),
        &mut ToRowBinary::new("sonic-rs and spate-clickhouse", |body| {
            each_line::<S>(requests, body, |line| Ok(sonic_rs::from_str(line)?))
        }),
        &mut ArrowJson::new(columns, requests, S::ROWS_PER_REQUEST)?,
    ])
}

fn each_line<'a, S: Shape>(
    requests: &'a [Vec<u8>],
    body: &mut BytesMut,
    parse: impl Fn(&'a str) -> Result<S::Row<'a>>,
) -> Result<()> {
    for request in requests {
        // One vectorised check spares the parser a check of each string.
        let text = simdutf8::basic::from_utf8(request)?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', request) {
            spate_clickhouse::serialize_row(&parse(&text[start..end])?, body)?;
            start = end + 1;
        }
    }
    Ok(())
}

fn write_shuffled(value: &Value, random: &mut fastrand::Rng, out: &mut Vec<u8>) -> Result<()> {
    let (brackets, members): (_, Vec<_>) = if let Some(object) = value.as_object() {
        let mut members: Vec<_> = object.iter().map(|(key, value)| (Some(key), value)).collect();
        random.shuffle(&mut members);
        (b"{}", members)
    } else if let Some(array) = value.as_array() {
        (b"[]", array.iter().map(|item| (None, item)).collect())
    } else {
        return Ok(serde_json::to_writer(out, value)?);
    };
    out.push(brackets[0]);
    for (index, (key, value)) in members.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        if let Some(key) = key {
            serde_json::to_writer(&mut *out, key)?;
            out.push(b':');
        }
        write_shuffled(value, random, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}
