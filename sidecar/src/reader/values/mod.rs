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
