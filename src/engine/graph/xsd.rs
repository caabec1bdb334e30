//! The built-in [XML Schema datatypes](https://www.w3.org/TR/xmlschema11-2/#built-in-datatypes) that are derived from
//! `integer` and `string`, by their local names.

use std::ops::RangeInclusive;

pub(super) const STRING_TYPES: [&str; 7] =
    ["string", "normalizedString", "token", "language", "Name", "NCName", "NMTOKEN"];

/// The values of an integer datatype. `None` for any other datatype.
pub(super) fn integer_range(name: &str) -> Option<RangeInclusive<i128>> {
    Some(match name {
        "integer" => i128::MIN..=i128::MAX,
        "nonNegativeInteger" => 0..=i128::MAX,
        "positiveInteger" => 1..=i128::MAX,
        "nonPositiveInteger" => i128::MIN..=0,
        "negativeInteger" => i128::MIN..=-1,
        "long" => i64::MIN.into()..=i64::MAX.into(),
        "int" => i32::MIN.into()..=i32::MAX.into(),
        "short" => i16::MIN.into()..=i16::MAX.into(),
        "byte" => i8::MIN.into()..=i8::MAX.into(),
        "unsignedLong" => 0..=u64::MAX.into(),
        "unsignedInt" => 0..=u32::MAX.into(),
        "unsignedShort" => 0..=u16::MAX.into(),
        "unsignedByte" => 0..=u8::MAX.into(),
        _ => return None,
    })
}

/// Whether text is valid for one of the [`STRING_TYPES`].
pub(super) fn is_string_of(name: &str, text: &str) -> bool {
    let is_normalized = || !text.contains(['\t', '\n', '\r']);
    let is_name_token = || !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || ".-_:·".contains(c));
    let is_name = || is_name_token() && text.starts_with(|c: char| c.is_alphabetic() || "_:".contains(c));
    let is_subtag = |tag: &str| (1..=8).contains(&tag.len()) && tag.bytes().all(|b| b.is_ascii_alphanumeric());
    match name {
        "normalizedString" => is_normalized(),
        "token" => is_normalized() && text.trim_matches(' ') == text && !text.contains("  "),
        "language" => is_name() && text.split('-').all(is_subtag),
        "NMTOKEN" => is_name_token(),
        "Name" => is_name(),
        "NCName" => is_name() && !text.contains(':'),
        _ => true,
    }
}
