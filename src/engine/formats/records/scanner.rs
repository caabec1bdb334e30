//! Makes [`ScannedRecord`]s of JSON in one pass, without building a tree.
//!
//! The scanner accepts only JSON that `serde_json` would write back the same, but for white space. So a record's stored
//! form is its text without that white space. The scanner declines everything else: text that is invalid or over a
//! limit, a large record, a CloudEvent, and rare spellings such as `\u00e5` and `1E5`. It never says why. The caller then uses the
//! [general reader](super::read), which accepts or refuses the text.
//!
//! These are plain functions without shared state.

use smallvec::SmallVec;

use super::TEXT;
use super::scanned::{FieldValue, JsonKind, ScannedRecord, Span, ValueIndex};
use crate::engine::formats::{Format, text};
use crate::engine::graph::record_terms::name_digest;
use crate::engine::scalar::Type;
use crate::model::{Content, Limits};

/// A field is found by a linear search, which this keeps short.
const MAX_VALUES: usize = 512;
const MAX_NESTING: usize = 32;
/// Together with an exponent of at most two digits, this keeps a number within what filters compute with.
const MAX_NUMBER_BYTES: usize = 100;

/// For each byte, whether it stands for itself in a string.
const IS_PLAIN_IN_STRING: [bool; 256] = {
    let mut table = [true; 256];
    let mut control = 0;
    while control < b' ' as usize {
        table[control] = false;
        control += 1;
    }
    table[b'"' as usize] = false;
    table[b'\\' as usize] = false;
    table
};

/// The records of one body.
pub enum ScannedBody {
    One(ScannedRecord),
    Batch(Vec<ScannedRecord>),
}

/// Scans a body of JSON or JSON Lines. `None` if it is in another format, or if the scanner declines any of it.
pub fn scan_body(content: &Content, format: Format, limits: &Limits) -> Option<ScannedBody> {
    let text = matches!(format, Format::Json | Format::JsonLines).then(|| text::decode(content).ok())??;
    let mut scanner = Scanner::new(&text)?;
    let nesting = limits.nesting.min(MAX_NESTING);
    let mut batch = Vec::new();
    let mut add = |record| (batch.len() < limits.batch_events).then(|| batch.push(record));
    if format == Format::JsonLines {
        while scanner.peek().is_some() {
            add(scanner.record(nesting)?)?;
        }
    } else if scanner.take(b'[') {
        let nesting = nesting.checked_sub(1)?;
        scanner.list(b']', |scanner| add(scanner.record(nesting)?))?;
    } else {
        return scanner.record(nesting).filter(|_| scanner.peek().is_none()).map(ScannedBody::One);
    }
    scanner.peek().is_none().then_some(ScannedBody::Batch(batch))
}

/// Scans the JSON of one record, such as a stored event's. `None` if the scanner declines it.
pub fn scan_record(json: &[u8]) -> Option<ScannedRecord> {
    let mut scanner = Scanner::new(str::from_utf8(json).ok()?)?;
    scanner.record(MAX_NESTING).filter(|_| scanner.peek().is_none())
}

/// A field's name, as it is in the text and in the compact JSON.
#[derive(Clone, Copy, Default)]
struct Name<'a> {
    bytes: &'a [u8],
    span: Span,
    digest: u64,
}

/// The position in a text, and what has been found of the record that is being scanned.
struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// The record's JSON without white space, up to the position `copied` of the text.
    json: Vec<u8>,
    copied: usize,
    values: Vec<FieldValue>,
    written_values: usize,
    objects: u16,
    has_text: bool,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Option<Self> {
        u32::try_from(text.len()).ok()?;
        Some(Self {
            text: text.as_bytes(),
            at: 0,
            json: Vec::new(),
            copied: 0,
            values: Vec::new(),
            written_values: 0,
            objects: 0,
            has_text: false,
        })
    }

    /// The next byte after any white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        match *self.text.get(self.at)? {
            b' ' | b'\n' | b'\r' | b'\t' => self.skip_space(),
            byte => Some(byte),
        }
    }

    fn skip_space(&mut self) -> Option<u8> {
        self.copy();
        self.skip_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
        self.copied = self.at;
        self.text.get(self.at).copied()
    }

    /// Brings `json` up to the current position.
    fn copy(&mut self) {
        self.json.extend_from_slice(&self.text[self.copied..self.at]);
        self.copied = self.at;
    }

    /// Passes the bytes that fit, and returns how many there were.
    #[inline]
    fn skip_while(&mut self, fits: impl Fn(u8) -> bool) -> usize {
        let count = self.text[self.at..].iter().take_while(|byte| fits(**byte)).count();
        self.at += count;
        count
    }

    /// Passes a punctuation mark if it is next, after any white space.
    #[inline]
    fn take(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        self.at += usize::from(is_next);
        is_next
    }

    /// Passes these bytes if they are next.
    #[inline]
    fn take_exactly(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.text[self.at..].starts_with(bytes);
        self.at += if is_next { bytes.len() } else { 0 };
        is_next
    }

    /// Where the text from `start` to the current position will be in `json`. It must have no white space to drop.
    fn span_from(&self, start: usize) -> Span {
        let in_json = |position: usize| (self.json.len() + position - self.copied) as u32;
        Span { start: in_json(start), end: in_json(self.at) }
    }

    /// Scans items that are separated by commas, and the mark that ends them.
    #[inline]
    fn list(&mut self, end: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if self.take(end) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.take(b',') {
                return self.take(end).then_some(());
            }
        }
    }

    fn record(&mut self, nesting: usize) -> Option<ScannedRecord> {
        self.peek().filter(|byte| *byte == b'{')?;
        self.json.clear();
        self.copied = self.at;
        self.values = Vec::with_capacity(16);
        self.written_values = 0;
        self.objects = 0;
        self.has_text = false;
        self.object(&Name::default(), nesting)?;
        let last_part = &self.text[self.copied..self.at];
        self.copied = self.at;
        Some(ScannedRecord {
            json: [&self.json[..], last_part].concat().into(),
            values: std::mem::take(&mut self.values),
            written_values: self.written_values,
            has_objects_or_text: self.objects > 1 || self.has_text,
        })
    }

    #[inline]
    fn push(&mut self, name: &Name<'_>, text: Span, kind: JsonKind, read_as: Type) {
        let end = self.values.len() as ValueIndex + 1;
        self.values.push(FieldValue { name_digest: name.digest, name: name.span, text, end, kind, read_as });
    }

    /// Scans an object from its opening brace. It may have `nesting` levels, including its own.
    fn object(&mut self, name: &Name<'_>, nesting: usize) -> Option<()> {
        let nesting = nesting.checked_sub(1)?;
        let index = self.values.len();
        self.push(name, Span::default(), JsonKind::Object(self.objects), Type::Any);
        self.objects += 1;
        self.at += 1;
        // A name must not come twice. One bit for each digest saves most searches of the list.
        let mut digests = SmallVec::<[u64; 32]>::new();
        let mut seen = 0_u64;
        self.list(b'}', |this| {
            let name = &this.name()?;
            let bit = 1 << (name.digest % 64);
            (seen & bit == 0 || !digests.contains(&name.digest)).then_some(())?;
            seen |= bit;
            digests.push(name.digest);
            this.take(b':').then_some(())?;
            match name.bytes {
                // Lifting has special rules for this name and for `coordinates`, unless their values are simple.
                bytes if bytes == TEXT.as_bytes() => {
                    this.has_text = true;
                    this.peek().filter(|byte| !matches!(byte, b'[' | b'{'))?;
                }
                // A CloudEvent may carry a label, so a scanned body is known to have none.
                b"specversion" => return None,
                b"coordinates" if this.starts_list_of_lists() => return None,
                _ => {}
            }
            this.value(name, None, nesting)
        })?;
        self.values[index].end = self.values.len() as ValueIndex;
        Some(())
    }

    fn starts_list_of_lists(&self) -> bool {
        self.text[self.at..].iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"[[")
    }

    #[inline(always)]
    fn name(&mut self) -> Option<Name<'a>> {
        self.take(b'"').then_some(())?;
        let start = self.at;
        self.string_contents().filter(|kind| *kind == JsonKind::String)?;
        let bytes = &self.text[start..self.at];
        let span = self.span_from(start);
        self.at += 1;
        // `serde_json` reserves some such names.
        (!bytes.starts_with(b"$serde")).then(|| Name { bytes, span, digest: name_digest(bytes) })
    }

    /// Scans up to the quote that ends a string.
    #[inline(always)]
    fn string_contents(&mut self) -> Option<JsonKind> {
        let mut kind = JsonKind::String;
        loop {
            self.skip_while(|byte| IS_PLAIN_IN_STRING[usize::from(byte)]);
            match self.text[self.at..] {
                [b'"', ..] => return Some(kind),
                [b'\\', b'"' | b'\\' | b'n' | b'r' | b't' | b'b' | b'f', ..] => self.at += 2,
                _ => return None,
            }
            kind = JsonKind::EscapedString;
        }
    }

    fn number(&mut self) -> Option<()> {
        let start = self.at;
        let digits = |this: &mut Self| this.skip_while(|byte| byte.is_ascii_digit());
        self.take_exactly(b"-");
        (self.take_exactly(b"0") || digits(self) > 0).then_some(())?;
        (!self.take_exactly(b".") || digits(self) > 0).then_some(())?;
        if self.take_exactly(b"e+") || self.take_exactly(b"e-") {
            matches!(digits(self), 1 | 2).then_some(())?;
        }
        (self.at - start <= MAX_NUMBER_BYTES && self.text[start..self.at] != *b"-0").then_some(())
    }

    /// Scans an array from its opening bracket. The items of an array within it are values of the same field.
    fn array(&mut self, name: &Name<'_>, earlier: Option<&mut Vec<&'a [u8]>>, nesting: usize) -> Option<()> {
        let nesting = nesting.checked_sub(1)?;
        let mut own = Vec::new();
        let earlier = earlier.unwrap_or(&mut own);
        self.at += 1;
        self.list(b']', |this| this.value(name, Some(earlier), nesting))
    }

    /// Scans a value of the field `name`. Within an array, `earlier` has the JSON of the field's values so far, other
    /// than objects.
    #[inline(always)]
    fn value(&mut self, name: &Name<'_>, earlier: Option<&mut Vec<&'a [u8]>>, nesting: usize) -> Option<()> {
        self.written_values += 1;
        let first = self.peek().filter(|_| self.written_values <= MAX_VALUES)?;
        let start = self.at;
        let (span, kind, read_as) = match first {
            b'{' => return self.object(name, nesting),
            b'[' => return self.array(name, earlier, nesting),
            b'"' => {
                self.at += 1;
                let kind = self.string_contents()?;
                let span = self.span_from(start + 1);
                self.at += 1;
                (span, kind, Type::Text)
            }
            b'n' => return self.take_exactly(b"null").then_some(()),
            b't' | b'f' => {
                (self.take_exactly(b"true") || self.take_exactly(b"false")).then_some(())?;
                (self.span_from(start), JsonKind::Boolean, Type::Boolean)
            }
            _ => {
                self.number()?;
                (self.span_from(start), JsonKind::Number, Type::Number)
            }
        };
        let json = &self.text[start..self.at];
        match earlier {
            Some(earlier) if earlier.contains(&json) => return Some(()),
            Some(earlier) => earlier.push(json),
            None => {}
        }
        self.push(name, span, kind, read_as);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::formats::records::read;
    use crate::engine::testing::seeds;

    fn random_json(random: &mut fastrand::Rng, depth: u8) -> String {
        const SCALARS: &str = r#"0 -0 -0.0 7 -12 1.50 007 1. 1e5 1E+5 1e+5 2.5e-07 1e+999 123456789012345678901234567890
            true false null nul "" "a" "å" "a\"b\\" "\n" "\/" "\u00e5" "\x""#;
        const NAMES: &str = r##""a" "b" "c" "d" "e" "å" "" "\u0061" "#text" "$serde_json::private::Number""##;
        let pick = |random: &mut fastrand::Rng, all: &'static str| {
            random.choice(Vec::from_iter(all.split_whitespace())).unwrap().to_owned()
        };
        let space = random.choice(["", "", " ", "\n\t"]).unwrap();
        let is_object = depth == 3 || random.bool();
        if depth == 0 || (depth < 3 && random.bool()) {
            return pick(random, SCALARS);
        }
        let items = (0..random.u8(..4)).map(|_| match is_object {
            true => format!("{}{space}:{space}{}", pick(random, NAMES), random_json(random, depth - 1)),
            false => random_json(random, depth - 1),
        });
        let items = items.collect::<Vec<_>>().join(&format!("{space},{space}"));
        if is_object { format!("{{{space}{items}{space}}}") } else { format!("[{items}{space}]") }
    }

    #[test]
    fn what_the_scanner_accepts_the_general_reader_accepts_and_writes_the_same() {
        let mut accepted = 0;
        let seeds = seeds(20_000);
        for seed in seeds.clone() {
            let mut random = fastrand::Rng::with_seed(seed);
            let [one, other] = [(); 2].map(|()| random_json(&mut random, 3));
            let (format, text) = match seed % 3 {
                0 => (Format::Json, format!(" {one} ")),
                1 => (Format::Json, format!("[{one}, {other}]")),
                _ => (Format::JsonLines, format!("{one}\n{other}\n")),
            };
            let mut bytes = text.into_bytes();
            if random.u8(..4) == 0 {
                let at = random.usize(..bytes.len());
                bytes[at] = *random.choice(b"{}[]\",:\\ 0.-e\x01\xff").unwrap();
            }
            let content = Content::new("application/json", bytes);
            let limits = Limits { nesting: random.usize(1..8), batch_events: random.usize(1..6), ..Limits::DEFAULT };
            let (scanned, is_batch) = match scan_body(&content, format, &limits) {
                Some(ScannedBody::One(record)) => (vec![record], false),
                Some(ScannedBody::Batch(records)) => (records, true),
                None => continue,
            };
            accepted += 1;
            let rows = read(&content, format, Default::default(), &limits);
            let rows = rows.unwrap_or_else(|error| panic!("{content:?}: {error}")).unwrap();
            let written = rows.iter().map(|row| (serde_json::to_vec(&row.fields).unwrap(), row.place.is_some()));
            assert!(written.eq(scanned.iter().map(|record| (record.json().to_vec(), is_batch))), "{content:?}");
        }
        assert!(accepted * 10 > seeds.end, "only {accepted} were accepted");
    }
}
