//! Estimating the memory that a body will take while it is parsed and worked on, without parsing it.
//!
//! The memory depends far more on the number of records and values than on the length. So one pass counts the
//! punctuation that separates them, and the counts are multiplied by costs that are rounded up from the figures for
//! large inputs in `docs/performance.md`.

use super::Format;
use super::expansion::max_expanded_bytes;

/// How many copies of each byte are held: in the body, in its decoded text, and in the copies that go to the database.
const COPIES_OF_A_BYTE: usize = 6;
const COPIES_OF_AN_EXPANDED_BYTE: usize = 3;
const BYTES_PER_VALUE: usize = 200;
/// The cost of an event on its way to the commit, or of an axiom with what follows from it.
const BYTES_PER_RECORD: usize = 2600;

/// How often a body has each of the characters that give formats their structure.
#[derive(Default)]
struct PunctuationCounts {
    lines: usize,
    objects: usize,
    tags: usize,
    end_tags: usize,
    separators: usize,
    spaces: usize,
    longest_line: usize,
    /// An upper bound on the length of a prefix or a namespace.
    longest_word: usize,
    has_entities: bool,
}

impl PunctuationCounts {
    fn of(body: &[u8]) -> Self {
        let mut counts = Self::default();
        let mut line_start = 0;
        let mut word_start = 0;
        for (index, byte) in body.iter().enumerate() {
            match byte {
                b'\n' | b'\r' => {
                    counts.lines += usize::from(index > line_start);
                    counts.longest_line = counts.longest_line.max(index - line_start);
                    line_start = index + 1;
                }
                b'<' => {
                    counts.tags += 1;
                    counts.end_tags += usize::from(body[index..].starts_with(b"</"));
                    counts.has_entities |= body[index..].starts_with(b"<!ENTITY");
                }
                b' ' => counts.spaces += 1,
                b'{' => counts.objects += 1,
                b',' | b';' | b'\t' | b'|' | b':' | b'=' | b'[' => counts.separators += 1,
                _ => {}
            }
            if matches!(byte, b'\n' | b'\r' | b'<' | b' ' | b'"') {
                counts.longest_word = counts.longest_word.max(index - word_start);
                word_start = index + 1;
            }
        }
        counts
    }
}

/// The estimate, in bytes, for a payload that is stored and never parsed.
pub fn of_opaque(body: &[u8]) -> usize {
    body.len().saturating_mul(COPIES_OF_A_BYTE)
}

/// The estimate, in bytes, for a body that is parsed. At most `max_records` records are counted, because a body with
/// more is refused before they are built. An unknown `format` counts as the costliest.
pub fn of_document(body: &[u8], format: Option<Format>, max_records: usize) -> usize {
    let PunctuationCounts {
        lines,
        objects,
        tags,
        end_tags,
        separators,
        spaces,
        longest_line,
        longest_word,
        has_entities,
    } = PunctuationCounts::of(body);
    let marks = lines + objects + tags + separators;
    // A name is written once in the body, but is copied into each record or term that uses it.
    let expanded = match format {
        Some(Format::Json | Format::JsonLines | Format::GeoJson) => 0,
        Some(Format::Csv) => longest_line.saturating_mul(lines),
        _ if has_entities => usize::MAX,
        Some(Format::Xml) => longest_word.saturating_mul(tags),
        _ => longest_word.saturating_mul(marks),
    };
    // In other formats, such as Turtle, a space may separate two values.
    let values = match format {
        Some(Format::Json | Format::JsonLines | Format::GeoJson | Format::Csv) => marks,
        Some(Format::Xml) if !has_entities => marks,
        _ => marks + spaces,
    };
    let records = lines.max(objects).max(tags - end_tags).min(max_records);
    let parts = [
        of_opaque(body),
        expanded.min(max_expanded_bytes(body.len())).saturating_mul(COPIES_OF_AN_EXPANDED_BYTE),
        values.saturating_mul(BYTES_PER_VALUE),
        records.saturating_mul(BYTES_PER_RECORD),
    ];
    parts.into_iter().fold(0, usize::saturating_add)
}
