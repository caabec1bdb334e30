//! HTTP's `Content-Encoding`: compressing a body with gzip, and decompressing one as its chunks arrive.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::{GzEncoder, MultiGzDecoder};

use crate::model::{Error, ErrorKind, Result, excerpt};

pub fn gzip(plain: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).and_then(|()| encoder.finish()).map_err(Error::internal)
}

/// Decodes a body chunk by chunk, and holds what has been decoded so far.
pub enum Decoder {
    Plain(Vec<u8>),
    /// Files that were compressed separately and then concatenated are several gzip members, and all of them are read.
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

fn corrupt(error: io::Error) -> Error {
    Error::unreadable(format!("the body is not in its Content-Encoding, gzip: {error}"))
}

impl Decoder {
    /// The decoder for the value of a `Content-Encoding` header, which may be empty.
    pub fn for_coding(coding: &str) -> Result<Self> {
        match coding.to_ascii_lowercase().as_str() {
            "" | "identity" => Ok(Self::Plain(Vec::new())),
            "gzip" | "x-gzip" => Ok(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            _ => Err(Error::new(
                ErrorKind::UnsupportedMedia,
                format!(
                    "the Content-Encoding `{}` is not supported; send the body as it is, or in gzip",
                    excerpt(coding, 40)
                ),
            )),
        }
    }

    /// Decodes one more chunk. A small chunk may expand enormously, so `check` is called with the decoded length after
    /// each part of it, and can stop the work with an error.
    pub fn push(&mut self, mut chunk: &[u8], mut check: impl FnMut(usize) -> Result<()>) -> Result<()> {
        match self {
            Self::Plain(bytes) => {
                bytes.extend_from_slice(chunk);
                check(bytes.len())
            }
            Self::Gzip(decoder) => {
                while !chunk.is_empty() {
                    match decoder.write(chunk).map_err(corrupt)? {
                        0 => return Err(corrupt(io::ErrorKind::InvalidData.into())),
                        taken => chunk = &chunk[taken..],
                    }
                    check(decoder.get_ref().len())?;
                }
                Ok(())
            }
        }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Gzip(decoder) => decoder.finish().map_err(corrupt),
        }
    }
}
