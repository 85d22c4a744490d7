//! Line numbers, counted only when one is needed.

/// Counts the lines before rising offsets in a body.
pub struct Lines<'a> {
    body: &'a [u8],
    offset: usize,
    lines: u64,
}

impl<'a> Lines<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { body, offset: 0, lines: 0 }
    }

    pub fn before(&mut self, offset: usize) -> u64 {
        let passed = self.body.get(self.offset..offset).unwrap_or_default();
        self.lines += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.offset += passed.len();
        self.lines
    }
}
