//! Reading a file that the user names.

use std::path::Path;
use std::{fs, io};

use crate::engine::formats::media_type_of_file;
use crate::model::{Content, Error, Result};

/// Reads a file whole, with the media type that its name suggests. `-` is standard input.
pub fn read_content(path: &Path) -> Result<Content> {
    let mut bytes = Vec::new();
    let reading = match path == "-" {
        true => io::copy(&mut io::stdin(), &mut bytes),
        false => fs::File::open(path).and_then(|mut file| io::copy(&mut file, &mut bytes)),
    };
    reading.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(Content::new(media_type_of_file(&path.to_string_lossy()), bytes))
}
