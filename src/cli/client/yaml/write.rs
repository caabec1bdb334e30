//! Writing JSON values as block YAML that readers of versions 1.1 and 1.2 understand alike.

use serde_json::Value;

use super::read::plain_scalar;

/// A longer key needs a `?` before it.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// Whether a character could command a terminal, or break or reorder a line, and so has to be written as an escape.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes one document, without a `---`.
pub fn write(value: &Value) -> String {
    let mut text = String::new();
    write_node(value, 0, &mut text);
    text
}

/// Appends a value. Its first line continues the current one, and its other lines are indented by `indent`.
fn write_node(value: &Value, indent: usize, out: &mut String) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                match quote_if_needed(key) {
                    key if key.len() > MAX_SIMPLE_KEY_BYTES => out.push_str(&format!("? {key}\n{margin}:")),
                    key => out.push_str(&format!("{key}:")),
                }
                let is_block = value.as_object().is_some_and(|it| !it.is_empty())
                    || value.as_array().is_some_and(|it| !it.is_empty());
                out.push_str(&if is_block { format!("\n{margin}  ") } else { " ".to_owned() });
                write_node(value, indent + 2, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str("- ");
                write_node(item, indent + 2, out);
            }
        }
        Value::String(text) if indent > 0 && fits_block_scalar(text) => {
            let ends = text.len() - text.trim_end_matches('\n').len();
            out.push_str(["|-\n", "|\n", "|+\n"][ends.min(2)]);
            for line in text.lines() {
                out.push_str(&if line.is_empty() { "\n".to_owned() } else { format!("{margin}{line}\n") });
            }
        }
        Value::String(text) => out.push_str(&format!("{}\n", quote_if_needed(text))),
        other => out.push_str(&format!("{other}\n")),
    }
}

/// Whether a text can be written after `|`. It must not start with a space, as a block takes its indentation from
/// there.
fn fits_block_scalar(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.contains(|c| is_unsafe(c) && c != '\n' && c != '\t')
}

fn quote_if_needed(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with([' ', ':'])
        && !text.contains(is_unsafe)
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && !["y", "n", "yes", "no", "on", "off"].iter().any(|word| text.eq_ignore_ascii_case(word))
        && plain_scalar(text).is_string();
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Value::from(text).to_string().chars().map(escape).collect()
}
