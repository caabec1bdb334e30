//! From values to block YAML that readers of versions 1.1 and 1.2 take alike.

use serde_json::Value;

use super::read::plain;

/// A longer key needs a `?` before it.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Whether a character may command a terminal, break a line or reorder it, and so is written as an escape.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

pub fn write(value: &Value) -> String {
    let mut text = String::new();
    node(value, 0, &mut text);
    text
}

/// Its first line goes on from what is written, and the others are indented.
fn node(value: &Value, indent: usize, out: &mut String) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                match scalar(key) {
                    key if key.len() > LONGEST_SIMPLE_KEY => out.push_str(&format!("? {key}\n{margin}:")),
                    key => out.push_str(&format!("{key}:")),
                }
                let is_block = value.as_object().is_some_and(|it| !it.is_empty())
                    || value.as_array().is_some_and(|it| !it.is_empty());
                out.push_str(&if is_block { format!("\n{margin}  ") } else { " ".to_owned() });
                node(value, indent + 2, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str("- ");
                node(item, indent + 2, out);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => {
            let ends = text.len() - text.trim_end_matches('\n').len();
            out.push_str(["|-\n", "|\n", "|+\n"][ends.min(2)]);
            for line in text.lines() {
                out.push_str(&if line.is_empty() { "\n".to_owned() } else { format!("{margin}{line}\n") });
            }
        }
        Value::String(text) => out.push_str(&format!("{}\n", scalar(text))),
        other => out.push_str(&format!("{other}\n")),
    }
}

/// A block takes its indentation from its first line.
fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.contains(|c| is_unsafe(c) && c != '\n' && c != '\t')
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with([' ', ':'])
        && !text.contains(is_unsafe)
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && !["y", "n", "yes", "no", "on", "off"].iter().any(|word| text.eq_ignore_ascii_case(word))
        && plain(text).is_string();
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Value::from(text).to_string().chars().map(escape).collect()
}
