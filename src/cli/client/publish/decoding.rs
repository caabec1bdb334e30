//! Decoding a stream in any encoding to UTF-8 as it arrives, so that it can be split into rows.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::engine::formats::text;

const CHUNK_BYTES: usize = 64 << 10;

/// Reads `R` as UTF-8, a chunk at a time.
///
/// A chunk with a malformed sequence yields only an error. So nothing is published of a small file in the wrong
/// encoding.
pub struct Utf8Reader<R> {
    input: R,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    text: String,
    /// How much of `text` has been consumed.
    offset: usize,
    /// The line and column in the stream at which `text` ends.
    line: usize,
    column: usize,
}

impl<R: BufRead> Utf8Reader<R> {
    /// A byte order mark overrides `encoding`, and is left out of the text.
    pub fn new(input: R, encoding: &'static Encoding) -> Self {
        Self { input, decoder: Some(encoding.new_decoder()), text: String::new(), offset: 0, line: 1, column: 1 }
    }
}

impl<R: BufRead> BufRead for Utf8Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| self.offset == self.text.len()) {
            let bytes = self.input.fill_buf()?;
            let is_last = bytes.is_empty();
            self.text.clear();
            self.text.reserve(CHUNK_BYTES);
            self.offset = 0;
            let (result, taken) = decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last);
            self.input.consume(taken);
            if let Some((before, last)) = self.text.rsplit_once('\n') {
                self.line += 1 + before.matches('\n').count();
                self.column = 1 + last.chars().count();
            } else {
                self.column += self.text.chars().count();
            }
            if let DecoderResult::Malformed(..) = result {
                let place = format!("line {}, column {}", self.line, self.column);
                return Err(io::Error::other(text::encoding_error(decoder.encoding()).within(place)));
            }
            if is_last {
                self.decoder = None;
            }
        }
        Ok(&self.text.as_bytes()[self.offset..])
    }

    fn consume(&mut self, amount: usize) {
        self.offset += amount;
    }
}

impl<R: BufRead> Read for Utf8Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|count| self.consume(*count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8], encoding: &'static Encoding) -> io::Result<String> {
        io::read_to_string(Utf8Reader::new(io::BufReader::with_capacity(1, bytes), encoding))
    }

    #[test]
    fn a_character_may_come_in_several_reads() {
        assert_eq!(decoded(b"\x93\x8c\x8b\x9e\n", encoding_rs::SHIFT_JIS).unwrap(), "東京\n");
        assert_eq!(decoded(b"\xFF\xFE\xF8\0", encoding_rs::UTF_8).unwrap(), "ø");
    }

    #[test]
    fn a_fault_is_placed_in_the_whole_stream() {
        let error = decoded(b"one\nTroms\xF8\n", encoding_rs::UTF_8).unwrap_err();
        assert!(error.to_string().starts_with("line 2, column 6: the text is not UTF-8"), "{error}");
    }
}
