//! Undoing a request's `Content-Encoding`, as its body comes.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;

use crate::model::{Error, ErrorKind, Result, excerpt};

/// Holds what has been decoded so far.
pub enum Decoder {
    Plain(Vec<u8>),
    /// Files that were compressed apart and then joined are several members, and all of them count.
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

fn corrupt(error: io::Error) -> Error {
    Error::unreadable(format!("the body is not in its Content-Encoding, gzip: {error}"))
}

impl Decoder {
    pub fn of(coding: &str) -> Result<Self> {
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

    /// Takes the start of a chunk, and gives the rest. A little may grow to a lot, so look at the [length](Self::length) between calls.
    pub fn take<'c>(&mut self, chunk: &'c [u8]) -> Result<&'c [u8]> {
        match self {
            Self::Plain(bytes) => {
                bytes.extend_from_slice(chunk);
                Ok(&[])
            }
            Self::Gzip(decoder) => match decoder.write(chunk).map_err(corrupt)? {
                0 => Err(corrupt(io::ErrorKind::InvalidData.into())),
                taken => Ok(&chunk[taken..]),
            },
        }
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Gzip(decoder) => decoder.get_ref().len(),
        }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Gzip(decoder) => decoder.finish().map_err(corrupt),
        }
    }
}
