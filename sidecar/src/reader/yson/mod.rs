//! PLACEHOLDER

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::{Chunk, Cutting, Framing, Layout, Records};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {}

impl Layout for Options {
    fn open<'a>(&'a self, body: &'a [u8]) -> impl Records + 'a {
        Framing::Stream.open(body)
    }
    fn is_one_record(&self) -> bool {
        false
    }
    fn is_text(&self) -> bool {
        false
    }
}

pub fn chunks<'a>(
    _: impl Read + 'a,
    _: &'a Cutting,
) -> impl Iterator<Item = io::Result<Chunk>> + 'a {
    std::iter::once(Err(io::Error::other("no reader")))
}

pub fn whole(_: Vec<u8>, _: &Cutting) -> io::Result<Chunk> {
    Err(io::Error::other("no reader"))
}
