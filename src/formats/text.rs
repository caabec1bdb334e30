//! The one place where bytes become text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use regex::bytes::Regex;

use super::media;
use crate::model::{Content, Error, ErrorKind, Result, excerpt, line_and_column};

/// Decodes by the byte order mark, else the `charset` parameter, else an XML declaration, else as UTF-8 or, if it is surely that, as Windows-1252.
///
/// An XML declaration in the result names no encoding, as the one that it named no longer holds.
pub fn decode(content: &Content) -> Result<Cow<'_, str>> {
    let (encoding, mark) = match Encoding::for_bom(&content.bytes) {
        Some(found) => found,
        None => (declared_encoding(content)?, 0),
    };
    let bytes = &content.bytes[mark..];
    let Some(mut text) = encoding.decode_without_bom_handling_and_without_replacement(bytes) else {
        let (lossy, _) = encoding.decode_without_bom_handling(bytes);
        let place = line_and_column(&lossy, lossy.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(Error::unreadable(format!(
            "{place}: the text is not {}; save it as UTF-8, or name its encoding in the Content-Type, \
             as in `; charset=windows-1252`",
            encoding.name()
        )));
    };
    if let Some((attribute, _)) = xml_encoding(text.as_bytes()).filter(|(_, name)| !name.eq_ignore_ascii_case(b"utf-8"))
    {
        text.to_mut().replace_range(attribute.clone(), &" ".repeat(attribute.len()));
    }
    Ok(text)
}

/// The length of its byte order mark, if a text that starts with these three bytes can be cut at ASCII signs and decoded in pieces.
pub fn can_be_cut(media_type: &str, start: &[u8]) -> Option<usize> {
    let is_declared_otherwise = charset(media_type).is_some_and(|label| Encoding::for_label(&label) != Some(UTF_8));
    match Encoding::for_bom(start) {
        Some((encoding, mark)) => (encoding == UTF_8).then_some(mark),
        None => (!is_declared_otherwise && !start.contains(&0)).then_some(0),
    }
}

/// The media type as it holds once the text is decoded.
pub fn without_charset(media_type: &str) -> String {
    let parameters = media_type.split(';').skip(1).map(str::trim);
    let kept =
        parameters.filter(|parameter| !parameter.is_empty() && !parameter.to_ascii_lowercase().starts_with("charset="));
    kept.fold(essence(media_type), |so_far, parameter| format!("{so_far}; {parameter}"))
}

/// The media type without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn charset(media_type: &str) -> Option<Vec<u8>> {
    let mime = media_type.contains(';').then(|| media::parse(media_type).ok())??;
    Some(mime.get_param(mime::CHARSET)?.as_str().into())
}

fn declared_encoding(content: &Content) -> Result<&'static Encoding> {
    // UTF-16 without a mark shows in the zero byte of its first character, whatever the header says.
    match content.bytes[..] {
        [0, 1..=127, 0, ..] => return Ok(UTF_16BE),
        [1..=127, 0, _, 0, ..] => return Ok(UTF_16LE),
        _ => {}
    }
    let charset = charset(&content.media_type);
    let Some(label) = charset.as_deref().or_else(|| Some(xml_encoding(&content.bytes)?.1)) else {
        // XML has its own rule.
        let is_western = !content.media_type.to_ascii_lowercase().contains("xml") && is_western(&content.bytes);
        return Ok(if is_western { WINDOWS_1252 } else { UTF_8 });
    };
    match Encoding::for_label_no_replacement(label) {
        // Editors re-save XML as UTF-8 and leave its declaration, which could not be read if it were true.
        Some(encoding) if charset.is_none() => Ok(encoding.output_encoding()),
        Some(encoding) => Ok(encoding),
        None => {
            let label = excerpt(&String::from_utf8_lossy(label), 40);
            Err(Error::new(ErrorKind::UnsupportedMedia, format!("the encoding `{label}` is unknown; send UTF-8")))
        }
    }
}

/// Whether it is no UTF-8, not even in part, and reads as a language of western Europe. Other alphabets show in long runs
/// of high bytes, and those of central Europe in signs amid letters.
fn is_western(bytes: &[u8]) -> bool {
    static OTHER: LazyLock<Regex> = LazyLock::new(|| {
        let (letter, sign) = (r"[A-Za-z\xE0-\xFF]", r"[\xA1\xA3\xA5\xB1\xB3\xB6\xB9\xBC\xBE\xBF]");
        let marks =
            format!(r"[\x00\x81\x8D\x8F\x90\x9D]|[\xC0-\xFF]{{4}}|{letter}{sign}{letter}|[a-z]\x9F|\xA3[\xE0-\xFF]");
        Regex::new(&format!("(?-u){marks}")).expect("a valid pattern")
    });
    !bytes.is_ascii() && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) && !OTHER.is_match(bytes)
}

/// The `encoding` attribute of an XML declaration: where it stands, and its value.
fn xml_encoding(bytes: &[u8]) -> Option<(Range<usize>, &[u8])> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)\A\s*<\?xml\s[^>]*?(encoding\s*=\s*["']([\w.:-]+)["'])"#).expect("a valid pattern")
    });
    let found = DECLARATION.captures(&bytes[..bytes.len().min(200)])?;
    Some((found.get(1)?.range(), found.get(2)?.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(media_type: &str, bytes: &[u8]) -> Result<String> {
        decode(&Content::new(media_type, bytes.to_vec())).map(Cow::into_owned)
    }

    #[test]
    fn marks_and_charsets_are_honoured() {
        let utf16: Vec<u8> = "Tromsø".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decoded("text/turtle", b"\xEF\xBB\xBFTroms\xC3\xB8").unwrap(), "Tromsø");
        assert_eq!(decoded("text/turtle", &[b"\xFF\xFE", &utf16[..]].concat()).unwrap(), "Tromsø");
        assert_eq!(decoded("text/turtle", &utf16).unwrap(), "Tromsø");
        assert_eq!(decoded("Text/Turtle ; Charset=\"Latin1\"", b"Troms\xF8").unwrap(), "Tromsø");
    }

    #[test]
    fn an_xml_declaration_is_honoured_and_then_cleared() {
        let text = decoded("application/rdf+xml", b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xF8</a>").unwrap();
        assert!(text.ends_with("?><a>ø</a>") && !text.contains("ISO"), "{text}");
    }

    #[test]
    fn bytes_that_are_not_utf8_are_placed() {
        let error = decoded("text/turtle; charset=utf-8", b"one\nTroms\xF8").unwrap_err();
        assert!(error.detail.starts_with("line 2, column 6"), "{error}");
    }

    #[test]
    fn undeclared_text_is_windows_1252_only_if_it_reads_as_that() {
        assert_eq!(decoded("text/csv", b"Troms\xF8;5 \x80;P\xE4\xE4ty").unwrap(), "Tromsø;5 €;Pääty");
        for other in [&b"\xCC\xEE\xF1\xEA\xE2\xE0"[..], b"Wroc\xB3aw", b"\xA3\xF3d\x9F", b"Bod\xC3\xB8 Troms\xF8"] {
            assert!(decoded("text/csv", other).unwrap_err().detail.contains("charset="));
        }
        assert!(decoded("application/xml", b"<a>\xF8</a>").is_err());
    }
}
