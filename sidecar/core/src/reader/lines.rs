//! Line numbers, counted only when one is needed.

/// Counts the lines of a body, going on from where the last count stopped.
pub struct Lines<'a> {
    body: &'a [u8],
    /// How far the body has been counted.
    offset: usize,
    /// How many lines end before `offset`.
    lines: u64,
}

impl<'a> Lines<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { body, offset: 0, lines: 0 }
    }

    /// How many lines end before `offset`, which must not be lower than in the last call.
    pub fn before(&mut self, offset: usize) -> u64 {
        let passed = self.body.get(self.offset..offset).unwrap_or_default();
        self.lines += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.offset += passed.len();
        self.lines
    }
}
