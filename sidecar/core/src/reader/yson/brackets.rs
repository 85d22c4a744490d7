//! Where a record ends, by its brackets alone.

use super::cursor::{STRING, UINT};
use super::{YsonCursor, YsonError, text};

/// A search that takes no notice of the grammar, so it passes a misspelt record. It goes on where
/// it stopped, so a long record that arrives in small reads is not read again for each.
#[derive(Default)]
pub struct Brackets {
    at: usize,
    depth: usize,
    in_string: bool,
    /// It has passed a binary token.
    pub met_binary: bool,
}

impl Brackets {
    /// The next place in `record` that is outside all brackets and tokens.
    pub fn next_end(&mut self, record: &[u8]) -> Option<usize> {
        loop {
            let rest = record.get(self.at..)?;
            let byte = *rest.first()?;
            self.at += match byte {
                _ if self.in_string => {
                    let closed = text::closing_quote(rest);
                    self.in_string = closed.is_err();
                    closed.map_or_else(|passed| passed, |(len, _)| len + 1)
                }
                STRING..=UINT => {
                    self.met_binary = true;
                    let mut cursor = YsonCursor::new(rest, 0);
                    match cursor.bare_token() {
                        Err(YsonError::Cut) if cursor.at == 0 => return None,
                        _ => cursor.at.max(1),
                    }
                }
                _ => {
                    match byte {
                        b'"' => self.in_string = true,
                        b'{' | b'[' | b'<' => self.depth += 1,
                        b'}' | b']' | b'>' => self.depth = self.depth.saturating_sub(1),
                        _ => {}
                    }
                    1
                }
            };
            if self.depth == 0 && !self.in_string && !text::is_word(byte) && !text::is_space(byte) {
                return (self.at <= record.len()).then_some(self.at);
            }
        }
    }

    /// How long the record is at least. A string's length may put this past what has arrived.
    pub fn least_len(&self) -> usize {
        self.at
    }
}
