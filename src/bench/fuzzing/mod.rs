//! The ways in for a fuzzer. An input's first line says what the rest is.
//!
//! Each panics on an input that would make a gateway panic or answer 500. `.ci/fuzz` has their targets and their seeds.

mod requests;
mod texts;

use std::borrow::Cow;

pub use requests::fuzz_request;
pub use texts::fuzz_text;

fn head_and_rest(input: &[u8]) -> (Cow<'_, str>, &[u8]) {
    let (head, rest) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(input.len()));
    (String::from_utf8_lossy(head), rest.get(1..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ErrorKind, Result};

    /// A seed whose name starts with `refused` is an error, and any other is read.
    fn replay(target: &str, read: impl Fn(&str, &[u8]) -> Result<()>) {
        let files = std::fs::read_dir(format!("{}/.ci/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        files.sort();
        let mut wrong = Vec::new();
        for file in files {
            let input = std::fs::read(&file).unwrap();
            let name = file.file_name().unwrap().to_str().unwrap();
            let (head, rest) = head_and_rest(&input);
            match (read(&head, rest), name.starts_with("refused")) {
                (Ok(()), false) => {}
                (Err(error), true) if error.kind != ErrorKind::Internal => {}
                (outcome, _) => wrong.push(format!("{name}: {outcome:?}")),
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn each_text_is_read_or_refused_as_its_name_says() {
        replay("texts", texts::read);
    }

    #[test]
    fn each_request_is_served_or_refused_as_its_name_says() {
        let subject = requests::Subject::start().unwrap();
        replay("requests", |head, body| subject.send(head, body, std::time::Duration::from_secs(120)));
    }
}
