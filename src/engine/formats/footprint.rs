//! An estimate of the memory that a body takes while it is parsed and worked on, made without parsing it.
//!
//! That follows the number of its records and values far more than its length, so their punctuation is counted.
//! The costs are rounded up from the figures for large inputs in `docs/performance.md`.

use super::Format;
use super::rdf::swelling_allowance;

/// The body, its decoded text, and the copies that go to the database.
const COPIES_OF_A_BYTE: usize = 6;
const COPIES_OF_AN_EXPANDED_BYTE: usize = 3;
const BYTES_PER_VALUE: usize = 200;
/// An event on its way to the commit, or an axiom with what follows from it.
const BYTES_PER_RECORD: usize = 2600;

/// How often a body has the marks that formats are made of.
#[derive(Default)]
struct Census {
    lines: usize,
    objects: usize,
    tags: usize,
    end_tags: usize,
    separators: usize,
    spaces: usize,
    longest_line: usize,
    /// It bounds the length of a prefix or a namespace.
    longest_word: usize,
    has_entities: bool,
}

impl Census {
    fn of(body: &[u8]) -> Self {
        let mut census = Self::default();
        let mut line_start = 0;
        let mut word_start = 0;
        for (index, byte) in body.iter().enumerate() {
            match byte {
                b'\n' | b'\r' => {
                    census.lines += usize::from(index > line_start);
                    census.longest_line = census.longest_line.max(index - line_start);
                    line_start = index + 1;
                }
                b'<' => {
                    census.tags += 1;
                    census.end_tags += usize::from(body[index..].starts_with(b"</"));
                    census.has_entities |= body[index..].starts_with(b"<!ENTITY");
                }
                b' ' => census.spaces += 1,
                b'{' => census.objects += 1,
                b',' | b';' | b'\t' | b'|' | b':' | b'=' | b'[' => census.separators += 1,
                _ => {}
            }
            if matches!(byte, b'\n' | b'\r' | b'<' | b' ' | b'"') {
                census.longest_word = census.longest_word.max(index - word_start);
                word_start = index + 1;
            }
        }
        census
    }
}

/// That of a payload which is stored and never parsed.
pub fn of_opaque(body: &[u8]) -> usize {
    body.len().saturating_mul(COPIES_OF_A_BYTE)
}

/// A body with more than `max_records` is refused before they are made. In doubt about the `format`, it counts as the costliest.
pub fn of_document(body: &[u8], format: Option<Format>, max_records: usize) -> usize {
    let Census { lines, objects, tags, end_tags, separators, spaces, longest_line, longest_word, has_entities } =
        Census::of(body);
    let marks = lines + objects + tags + separators;
    // Names are written once, and then stand in each record or term.
    let (values, expanded) = match format {
        Some(Format::Json | Format::JsonLines | Format::GeoJson) => (marks, 0),
        Some(Format::Csv) => (marks, longest_line.saturating_mul(lines)),
        _ if has_entities => (marks + spaces, usize::MAX),
        Some(Format::Xml) => (marks, longest_word.saturating_mul(tags)),
        _ => (marks + spaces, longest_word.saturating_mul(marks)),
    };
    let records = lines.max(objects).max(tags - end_tags).min(max_records);
    let parts = [
        of_opaque(body),
        expanded.min(swelling_allowance(body.len())).saturating_mul(COPIES_OF_AN_EXPANDED_BYTE),
        values.saturating_mul(BYTES_PER_VALUE),
        records.saturating_mul(BYTES_PER_RECORD),
    ];
    parts.into_iter().fold(0, usize::saturating_add)
}
