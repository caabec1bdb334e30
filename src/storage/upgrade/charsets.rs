//! Gives a `charset` to stored text that needs one to be read.
//!
//! Databases of format 4 hold text whose media type names no encoding, or the wrong one. Their gateway guessed the
//! encoding at each read. This upgrade writes that guess into the media type, and leaves the bytes as they are.

use encoding_rs::Encoding;

use crate::engine::formats::{Format, text};
use crate::model::{Content, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{query, values};

/// A column that stores text as it was received.
struct TextColumn {
    /// Selects the first few rows after a position.
    select_next: &'static str,
    /// Sets the media type of one row.
    update: &'static str,
}

const COLUMNS: [TextColumn; 3] = [
    TextColumn {
        select_next: "SELECT position, media_type, body AS bytes FROM entries
            WHERE position > $1 AND kind = 'knowledge' AND body IS NOT NULL ORDER BY position LIMIT 16",
        update: "UPDATE entries SET media_type = $1 WHERE position = $2",
    },
    // Records in JSON are skipped, as the gateway itself wrote them in UTF-8.
    TextColumn {
        select_next: "SELECT position, media_type, payload AS bytes FROM events
            WHERE position > $1 AND media_type <> 'application/json' ORDER BY position LIMIT 16",
        update: "UPDATE events SET media_type = $1 WHERE position = $2",
    },
    TextColumn {
        select_next: "SELECT position, original_type AS media_type, original AS bytes FROM events
            WHERE position > $1 AND original IS NOT NULL ORDER BY position LIMIT 16",
        update: "UPDATE events SET original_type = $1 WHERE position = $2",
    },
];

/// The encoding that format 4 guessed for some content, or `None` if it needed no guess. It never read an opaque
/// payload.
fn guessed_charset(content: &Content) -> Option<&'static str> {
    let is_text = Format::of(&content.media_type).is_ok_and(|format| format != Format::Opaque);
    match content.bytes[..] {
        _ if !is_text || Encoding::for_bom(&content.bytes).is_some() => None,
        [0, 1..=127, 0, ..] => Some("utf-16be"),
        [1..=127, 0, _, 0, ..] => Some("utf-16le"),
        // Text that does not decode was accepted all the same, so it was read in the only fallback encoding.
        _ => text::decode(content).is_err().then_some("windows-1252"),
    }
}

pub(super) async fn run(log: &mut LogWriter) -> Result<()> {
    for TextColumn { select_next, update } in COLUMNS {
        let mut position = 0_i64;
        loop {
            let rows = query(select_next, values![position]).fetch_all(&mut log.transaction).await?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                position = row.integer("position")?;
                let content = row.content("media_type", "bytes")?;
                if let Some(charset) = guessed_charset(&content) {
                    let media_type = text::with_charset(&content.media_type, charset);
                    query(update, values![media_type.as_str(), position]).execute(&mut log.transaction).await?;
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_read_by_a_guess_gets_a_charset() {
        let guess = |media_type: &str, bytes: &[u8]| guessed_charset(&Content::new(media_type, bytes.to_vec()));
        assert_eq!(guess("text/turtle", b"Troms\xF8"), Some("windows-1252"));
        assert_eq!(guess("text/xml; charset=utf-8", b"<\0a\0/\0>\0"), Some("utf-16le"));
        assert_eq!(guess("text/turtle; charset=utf-16", b"\0#\0a"), Some("utf-16be"));
        assert_eq!(guess("text/turtle", "Tromsø".as_bytes()), None);
        assert_eq!(guess("text/turtle; charset=latin2", b"Plze\xF2"), None);
        assert_eq!(guess("image/png", b"\x89PNG"), None);
    }
}
