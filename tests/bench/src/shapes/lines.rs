//! Seeded log lines of about `BYTES` each. A message is a stack trace, with line breaks, tabs and quotes.

use std::borrow::Cow;
use std::fmt::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Columns, Shape, columns_of};

pub struct LogLines<const BYTES: usize>;

impl<const BYTES: usize> Shape for LogLines<BYTES> {
    const NAME: &str = "lines";
    const TITLE: &str = "Log lines";
    const ORDER_BY: &str = "time";
    const ROWS_PER_REQUEST: usize = 400_000 / BYTES;
    const PASSES: usize = 1;

    type Row<'a> = Line<'a>;
    type OwnRow<'a> = Line<'a>;

    fn columns() -> Columns {
        columns_of([("time", "Int64"), ("level", "String"), ("message", "String")])
    }

    fn text() -> Result<Option<Vec<u8>>> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = Vec::new();
        for time in (1_772_000_000_000..).take(20_000_000 / BYTES) {
            let mut message = format!("request \"GET /orders/{}\" failed", random.u32(..));
            while message.len() < BYTES - 130 {
                let class = ["web.Router", "orders.CheckoutService", "db.pool.ConnectionFactory"]
                    [random.usize(..3)];
                let method = &"handleIncomingRequest"[..random.usize(6..21)];
                write!(
                    message,
                    "\n\tat com.example.shop.{class}.{method}(Source.java:{})",
                    random.u16(..2000)
                )?;
            }
            serde_json::to_writer(
                &mut text,
                &Line { time, level: "error", message: message.into() },
            )?;
            text.push(b'\n');
        }
        Ok(Some(text))
    }
}

#[derive(Deserialize, Serialize)]
pub struct Line<'a> {
    time: i64,
    level: &'a str,
    #[serde(borrow)]
    message: Cow<'a, str>,
}
