//! YAML 1.2 to JSON values and back.
//!
//! `serde-saphyr` parses the text, expands aliases, and enforces the limits. `read` turns its nodes into JSON values,
//! includes files, merges `<<`, and notes the line of each field. Writing is done here, because the crate's serializer
//! takes numbers through `f64`, and so cannot keep their digits. Pure functions, no locks.

mod node;
mod read;
mod write;

pub use self::read::{Document, Inclusion, read};
pub use self::write::{is_unsafe, write};

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Error, Result};

    fn value(text: &str) -> Result<Value> {
        Ok(read(text, &|_| Err(Error::invalid("nothing is included")))?.remove(0).value)
    }

    #[test]
    fn only_what_json_would_read_as_a_number_or_a_truth_is_one() {
        let found = value("[NO, on, y, 007, 1_000, 12:30, 2030-01-01, '1', !!str 2, true, ~, 0.10000000000000000001]");
        let exact: Value = "0.10000000000000000001".parse().unwrap();
        assert_eq!(
            found.unwrap(),
            json!(["NO", "on", "y", "007", "1_000", "12:30", "2030-01-01", "1", "2", true, null, exact])
        );
    }

    #[test]
    fn anchors_and_merges_are_followed_but_not_without_bound() {
        let merged = value("a: &x {b: 1, c: 2}\nd: {c: 3, <<: *x}").unwrap();
        assert_eq!(merged["d"], json!({"b": 1, "c": 3}));

        let levels = (1..30).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
        let bomb = format!("k0: &a0 x\n{}", levels.collect::<String>());
        assert!(value(&bomb).unwrap_err().detail.contains("aliases"));
        let levels = (1..200).map(|level| format!("k{level}: &a{level} [*a{}]\n", level - 1));
        assert!(value(&format!("k0: &a0 x\n{}", levels.collect::<String>())).unwrap_err().detail.contains("nesting"));
        assert!(value(&"[".repeat(100_000)).is_err() && value("&a [*a]").is_err());
    }

    #[test]
    fn mappings_are_read_up_to_the_limit_of_nesting_and_no_deeper() {
        let nested = |depth: usize| format!("{}1{}", "{a: ".repeat(depth), "}".repeat(depth));
        assert!(value(&nested(100)).is_ok());
        assert!(value(&nested(101)).unwrap_err().detail.contains("nesting"));
    }

    #[test]
    fn a_merge_takes_mappings_from_anywhere_and_nothing_else() {
        let documents = read("<<: [!file x, {b: 2, c: 2}]\na: 0\n'<<': 3", &|_| Ok(json!({"a": 1, "b": 1}))).unwrap();
        assert_eq!(documents[0].value, json!({"a": 0, "<<": 3, "b": 1, "c": 2}));
        assert!(value("<<:").unwrap_err().detail.contains("merges only mappings"));
        assert!(value("<<: {a: 1, a: 2}").unwrap_err().detail.contains("`a` stands twice"));
    }

    #[test]
    fn a_repeated_key_and_an_unknown_tag_are_refused_with_their_line() {
        assert!(value("a: 1\na: 2").unwrap_err().detail.starts_with("line 2, column 1: `a` stands twice"));
        assert!(value("a: 1\nb: !include x").unwrap_err().detail.contains("`!include`"));
    }

    #[test]
    fn a_number_keeps_its_spelling_behind_an_anchor_an_alias_or_other_scripts() {
        let found =
            value("ø😀: &n 1.50\nb: *n\nc: [0x10, +1, .5, .inf, 1e999, 123456789012345678901234567890123456789012]");
        let expected =
            r#"{"ø😀":1.50,"b":1.50,"c":["0x10","+1",".5",".inf",1e999,123456789012345678901234567890123456789012]}"#;
        assert_eq!(found.unwrap(), expected.parse::<Value>().unwrap());
    }

    #[test]
    fn each_document_has_the_lines_of_its_fields_and_the_names_of_its_files() {
        let text = "---\n---\na:\n  - x\n  - !file 12\n---\nb: 1\n";
        let documents =
            read(text, &|(Inclusion::File(name) | Inclusion::Variable(name))| Ok(json!({"name": name}))).unwrap();
        let [first, second] = &documents[..] else { panic!("the empty document is not left out") };
        assert_eq!(first.value, json!({"a": ["x", {"name": "12"}]}));
        assert_eq!([first.lines["a"], first.lines["a[1]"], second.lines[""]], [3, 5, 7]);
        assert_eq!(first.files["a[1]"], "12");
        assert_eq!(read(&"a: 1\n---\n".repeat(2000), &|_| Ok(Value::Null)).unwrap().len(), 2000);
    }

    #[test]
    fn copies_of_an_included_file_count_as_aliases() {
        let text = format!("a: &a !file big\nb: [{}]", "*a, ".repeat(70));
        let refused = read(&text, &|_| Ok("x".repeat(1 << 20).into()));
        assert!(refused.is_err_and(|error| error.detail.contains("aliases")));
    }

    #[test]
    fn whatever_is_written_is_read_back_the_same() {
        let pieces = [
            "a", " ", "\n", "\r", "\t", ":", "#", "-", "'", "\"", "\\", "*", "1", ".", "e", "true", "---", "...", "<<",
            "ø", "😀", "\u{1b}", "\u{85}", "\u{2028}", "\u{feff}", "\u{ffff}", "\u{a0}", "|", "[", ",", "~",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        for _ in 0..3000 {
            let written =
                json!({text(): text(), "z": [text(), {text(): [[text()], []], "y": {}}, 1.50, null], "end": text()});
            assert_eq!(value(&write(&written)).unwrap(), written, "{}", write(&written));
        }
        let long = json!({"k".repeat(2000): 1});
        assert_eq!(value(&write(&long)).unwrap(), long);
    }
}
