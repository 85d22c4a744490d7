//! Finds where a record ends by its brackets alone.

use super::frame::is_tag;
use super::{YsonCursor, YsonError, text};

/// A search that ignores the grammar, so it can find the end of a misspelt record. It resumes where
/// it stopped, so a long record that arrives in small reads is scanned only once.
#[derive(Default)]
pub struct BracketScanner {
    at: usize,
    depth: usize,
    in_string: bool,
    /// Whether the search has passed a binary token.
    pub met_binary: bool,
}

impl BracketScanner {
    /// Returns the next offset in `record` that is outside all brackets and tokens, or `None` if
    /// the bytes so far have none. Each call must be given the same record, which may have grown.
    pub fn next_end(&mut self, record: &[u8]) -> Option<usize> {
        loop {
            let rest = record.get(self.at..)?;
            let byte = *rest.first()?;
            self.at += if self.in_string {
                self.scan_string(rest)
            } else if is_tag(byte) {
                self.scan_binary_token(rest)?
            } else {
                self.scan_byte(byte);
                1
            };
            let is_outside = self.depth == 0 && !self.in_string;
            if is_outside && !text::is_word(byte) && !text::is_space(byte) {
                return (self.at <= record.len()).then_some(self.at);
            }
        }
    }

    /// Returns how many bytes of `rest` belong to the text string that is open.
    #[inline(always)]
    fn scan_string(&mut self, rest: &[u8]) -> usize {
        match text::closing_quote(rest) {
            Ok(quote) => {
                self.in_string = false;
                quote.offset + 1
            }
            Err(scanned) => scanned,
        }
    }

    /// Returns the length of the binary token that starts `rest`, or `None` if it is not known yet.
    #[inline(always)]
    fn scan_binary_token(&mut self, rest: &[u8]) -> Option<usize> {
        self.met_binary = true;
        let mut cursor = YsonCursor::new(rest, 0);
        match cursor.bare_token() {
            Err(YsonError::Cut) if cursor.at == 0 => None,
            _ => Some(cursor.at.max(1)),
        }
    }

    #[inline(always)]
    fn scan_byte(&mut self, byte: u8) {
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' | b'<' => self.depth += 1,
            b'}' | b']' | b'>' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }

    /// The record's minimum length. A binary string's length may put it past what has arrived.
    pub fn min_len(&self) -> usize {
        self.at
    }
}
