//! Line numbers, counted only when one is needed.

/// Turns rising offsets in a body into line numbers.
pub struct Lines<'a> {
    body: &'a [u8],
    offset: usize,
    line: u64,
}

impl<'a> Lines<'a> {
    pub fn new(body: &'a [u8], first_line: u64) -> Self {
        Self { body, offset: 0, line: first_line }
    }

    pub fn at(&mut self, offset: usize) -> u64 {
        let passed = self.body.get(self.offset..offset).unwrap_or_default();
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.offset += passed.len();
        self.line
    }
}
