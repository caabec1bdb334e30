//! Recognises the binary files that people send in place of text, so that the refusal can say what they are.

use crate::model::{Error, Result};

const SAVE_AS_CSV: &str = "save the sheet as CSV in UTF-8";
const EXPORT: &str = "export its rows as CSV or JSON";
const NOT_DATA: &str = "send it under its own Content-Type";

/// How a file starts, what it then is, and what to do about it.
const SIGNATURES: [(&[u8], &str, &str); 12] = [
    (b"PK\x03\x04", "a zip archive, such as an Excel workbook (.xlsx) or an OpenDocument sheet", SAVE_AS_CSV),
    (b"\xD0\xCF\x11\xE0", "an old Office file, such as an Excel workbook (.xls)", SAVE_AS_CSV),
    (b"\x1F\x8B", "compressed with gzip", "unpack it, or send it with `Content-Encoding: gzip`"),
    (b"\x28\xB5\x2F\xFD", "compressed with Zstandard", "unpack it"),
    (b"PAR1\x15", "a Parquet file", EXPORT),
    (b"ARROW1\0", "an Arrow or Feather file", EXPORT),
    (b"SQLite format 3\0", "a SQLite database", EXPORT),
    (b"Obj\x01", "an Avro container", "send it as application/avro"),
    (b"%PDF-", "a PDF document", NOT_DATA),
    (b"\x89PNG", "a PNG picture", NOT_DATA),
    (b"\xFF\xD8\xFF", "a JPEG picture", NOT_DATA),
    (b"GIF89a", "a GIF picture", NOT_DATA),
];

/// Refuses content that starts as a known kind of binary file does.
pub(super) fn refuse_binary_file(bytes: &[u8]) -> Result<()> {
    match SIGNATURES.iter().find(|(start, ..)| bytes.first() == start.first() && bytes.starts_with(start)) {
        Some((_, what, advice)) => Err(Error::unreadable(format!("it is not text, but {what}; {advice}"))),
        None => Ok(()),
    }
}
