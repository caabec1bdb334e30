//! Character encodings. This is the one place where a body's bytes become text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use regex::bytes::Regex;

use super::binary_files::refuse_binary_file;
use super::{Format, RdfSyntax, parse_media_type};
use crate::model::{Content, Error, ErrorKind, Result, excerpt, line_and_column};

/// Decodes a body. Its encoding is taken from the byte order mark, else the `charset` parameter, else an XML
/// declaration, and else it is UTF-8. Nothing is guessed.
///
/// If an XML declaration names another encoding than UTF-8, that attribute is blanked out, as it is not true of the
/// result.
pub fn decode(content: &Content) -> Result<Cow<'_, str>> {
    let DetectedEncoding { encoding, bom_length } = detect_encoding(content)?;
    let bytes = &content.bytes[bom_length..];
    // The standard library checks short UTF-8 faster.
    let decoded = match encoding == UTF_8 && bytes.len() < 1024 {
        true => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        false => encoding.decode_without_bom_handling_and_without_replacement(bytes),
    };
    let Some(mut text) = decoded else {
        let (lossy, _) = encoding.decode_without_bom_handling(bytes);
        let place = line_and_column(&lossy, lossy.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        let error = if lossy.contains('\0') { binary_data_error() } else { encoding_error(encoding) };
        return Err(error.within(place));
    };
    if let Some((attribute, _)) = xml_encoding(text.as_bytes()).filter(|(_, name)| !name.eq_ignore_ascii_case(b"utf-8"))
    {
        text.to_mut().replace_range(attribute.clone(), &" ".repeat(attribute.len()));
    }
    Ok(text)
}

/// The encoding of a text, and how many bytes to skip before decoding it.
pub struct DetectedEncoding {
    pub encoding: &'static Encoding,
    /// The length of the byte order mark, or 0.
    pub bom_length: usize,
}

/// Finds the encoding that [`decode`] would use. The start of the content is enough.
pub fn detect_encoding(content: &Content) -> Result<DetectedEncoding> {
    refuse_binary_file(&content.bytes)?;
    let encoding = match (Encoding::for_bom(&content.bytes), charset(&content.media_type)) {
        (Some((encoding, bom_length)), _) => return Ok(DetectedEncoding { encoding, bom_length }),
        (None, Some(label)) => encoding_by_name(&label)?,
        // Editors save XML as UTF-8 and leave its declaration of UTF-16. A declaration that could be read as ASCII is
        // not in UTF-16, so `output_encoding` maps that to UTF-8.
        (None, None) => {
            xml_encoding(&content.bytes).map_or(Ok(UTF_8), |(_, label)| encoding_by_name(label))?.output_encoding()
        }
    };
    // Two mistakes would decode without an error, into garbage: UTF-16 read as UTF-8, and big-endian text labelled
    // `charset=utf-16`, which means little-endian. Leading NULs give both away.
    match content.bytes[..] {
        [0, ..] | [_, 0, ..] if encoding.is_ascii_compatible() => {
            Err(encoding_error(encoding).within("line 1, column 1"))
        }
        [0, _, 0, ..] if encoding == UTF_16LE => Err(encoding_error(encoding).within("line 1, column 1")),
        _ => Ok(DetectedEncoding { encoding, bom_length: 0 }),
    }
}

/// Looks an encoding up by one of its names in the WHATWG Encoding Standard.
pub fn encoding_by_name(label: &[u8]) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label).ok_or_else(|| {
        let label = excerpt(&String::from_utf8_lossy(label), 40);
        let problem = format!("the charset `{label}` is unknown; use a name such as utf-8, windows-1252 or shift_jis");
        Error::new(ErrorKind::UnsupportedMedia, problem)
    })
}

/// The error for bytes that are not valid in `encoding`.
pub fn encoding_error(encoding: &'static Encoding) -> Error {
    Error::unreadable(format!(
        "the text is not {}; save it as UTF-8, or name its `charset`: in the Content-Type, as in `; charset=windows-1252`, \
         with --charset, or, unless it is JSON, on its data source",
        encoding.name()
    ))
}

/// The error for content with NUL characters, which no text has.
pub fn binary_data_error() -> Error {
    Error::unreadable(
        "it is binary data, and not text; if it is text in UTF-16, name that `charset` in the Content-Type",
    )
}

/// Gives the content the charset `default`, unless it states its own encoding.
pub fn with_default_charset(content: Content, default: Option<&str>) -> Content {
    let names_no_encoding = |_: &&str| {
        Encoding::for_bom(&content.bytes).is_none()
            && charset(&content.media_type).is_none()
            && xml_encoding(&content.bytes).is_none()
    };
    match default.filter(names_no_encoding) {
        Some(default) => Content { media_type: with_charset(&content.media_type, default), ..content },
        None => content,
    }
}

/// Applies a data source's `charset` as the default. It does not apply to JSON, which is UTF-8 by RFC 8259, nor to a
/// payload that is not text.
pub fn with_source_charset(content: Content, charset: Option<&str>) -> Result<Content> {
    let Some(charset) = charset.filter(|_| !content.bytes.is_empty()) else { return Ok(content) };
    Ok(match Format::of(&content.media_type)? {
        Format::Json | Format::JsonLines | Format::GeoJson | Format::CloudEvents | Format::Rdf(RdfSyntax::JsonLd) => {
            content
        }
        Format::Opaque if !essence(&content.media_type).starts_with("text/") => content,
        _ => with_default_charset(content, Some(encoding_by_name(charset.as_bytes())?.name())),
    })
}

/// The media type with this `charset` in place of any other.
pub fn with_charset(media_type: &str, charset: &str) -> String {
    format!("{}; charset={charset}", without_charset(media_type))
}

/// The media type without its `charset`, for text that has been decoded.
pub fn without_charset(media_type: &str) -> String {
    let parameters = media_type.split(';').skip(1).map(str::trim);
    let kept =
        parameters.filter(|parameter| !parameter.is_empty() && !parameter.to_ascii_lowercase().starts_with("charset="));
    kept.fold(essence(media_type), |so_far, parameter| format!("{so_far}; {parameter}"))
}

/// The media type in lower case, without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The value of the media type's `charset` parameter.
pub fn charset(media_type: &str) -> Option<Vec<u8>> {
    if let Some((_, name)) = Format::with_utf8(media_type) {
        return Some(name.into());
    }
    let mime = media_type.contains(';').then(|| parse_media_type(media_type).ok())??;
    Some(mime.get_param(mime::CHARSET)?.as_str().into())
}

/// Finds the `encoding` attribute of an XML declaration, and returns its byte range and its value.
fn xml_encoding(bytes: &[u8]) -> Option<(Range<usize>, &[u8])> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)\A\s*<\?xml\s[^>]*?(encoding\s*=\s*["']([\w.:-]+)["'])"#).expect("a valid pattern")
    });
    bytes.iter().find(|byte| **byte > b' ').filter(|first| **first == b'<')?;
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
        assert_eq!(decoded("text/turtle; charset=utf-16le", &utf16).unwrap(), "Tromsø");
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
    fn text_that_names_no_encoding_is_utf8_or_refused() {
        for other in [&b"Troms\xF8"[..], b"\xCC\xEE\xF1\xEA\xE2\xE0", b"a\0,\0b\0", b"\0a\0,\0b"] {
            assert!(decoded("text/csv", other).unwrap_err().detail.contains("`charset`"));
        }
    }

    #[test]
    fn a_default_charset_yields_to_all_that_a_text_says_itself() {
        let read = |media_type: &str, bytes: &[u8]| {
            decode(&with_default_charset(Content::new(media_type, bytes.to_vec()), Some("windows-1250")))
                .unwrap()
                .into_owned()
        };
        assert_eq!(read("text/csv", b"Plze\xF2"), "Plzeň");
        assert_eq!(read("text/csv; charset=latin1", b"\xF2"), "ò");
        assert_eq!(read("text/csv", "\u{feff}ò".as_bytes()), "ò");
        assert!(read("text/xml", b"<?xml version='1.0' encoding='latin1'?><a>\xF2</a>").ends_with("<a>ò</a>"));
    }
}
