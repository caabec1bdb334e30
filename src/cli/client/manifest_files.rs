//! Finding and loading the manifests in files and folders.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::read_content;
use super::manifest::{Manifest, file_value, parse};
use super::yaml::Inclusion;
use crate::engine::formats::text;
use crate::engine::json;
use crate::model::{Content, Error, Language, Result, parse_kind};

/// The result of [`load`].
#[derive(Default)]
pub struct LoadedManifests {
    pub manifests: Vec<Manifest>,
    /// The JSON files of a folder that are not manifests, and that no manifest includes.
    pub skipped: Vec<PathBuf>,
}

/// Loads files, folders with all below them, and `-` for standard input. It fails if an entry is stated twice.
///
/// `charset` is the encoding of the files that do not declare their own. `variable` gives the value of `!env NAME`.
pub fn load(paths: &[PathBuf], charset: Option<&str>, variable: fn(&str) -> Result<Value>) -> Result<LoadedManifests> {
    let read = |path: &Path| read_content(path).map(|content| text::with_default_charset(content, charset));
    let mut loaded = LoadedManifests::default();
    let mut seen = HashSet::new();
    let included = RefCell::new(HashSet::new());
    let mut files = Vec::new();
    let mut json_files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        for file in files_below(path, &mut seen)? {
            match file.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
                "yaml" | "yml" => files.push(file),
                "json" => json_files.push(file),
                _ => {}
            }
        }
    }
    let mut add_file = |path: &Path, content: &Content| -> Result<()> {
        let include = |inclusion: Inclusion<'_>| match inclusion {
            Inclusion::Variable(name) => variable(name),
            Inclusion::File(name) => {
                let path = path.parent().unwrap_or(Path::new("")).join(name);
                included.borrow_mut().insert(canonical_path(&path));
                match path.is_dir() {
                    true => schema_files(&path, &read),
                    false => file_value(&read(&path)?).map_err(|error| error.within(name)),
                }
            }
        };
        if seen.insert(canonical_path(path)) {
            let file = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
            loaded.manifests.extend(parse(&file, content, &include)?);
        }
        Ok(())
    };
    files.iter().try_for_each(|path| add_file(path, &read(path)?))?;
    // Schemas and sample events are JSON too, so a folder's JSON file counts only if it looks like a manifest.
    json_files.retain(|path| !canonical_path(path).ancestors().any(|it| included.borrow().contains(it)));
    for path in json_files {
        let content = read(&path)?;
        let value = text::decode(&content).and_then(|text| json::parse(&text, usize::MAX));
        let value = value.map_err(|error| error.within(path.display()))?;
        let first = value.get(0).unwrap_or(&value);
        if first.get("spec").is_some() || first["kind"].as_str().is_some_and(|word| parse_kind(word).is_ok()) {
            add_file(&path, &content)?;
        } else {
            loaded.skipped.push(path);
        }
    }
    let mut locations = HashMap::new();
    for manifest in &loaded.manifests {
        if let Some(first) = locations.insert(&manifest.name, manifest.location()) {
            let problem = format!("{} is stated at {first} too", manifest.name);
            return Err(Error::invalid(problem).within(manifest.location()));
        }
    }
    if loaded.manifests.is_empty() {
        return Err(Error::invalid(
            "there is no manifest in that; of a folder, the .yaml, .yml and .json files are read",
        ));
    }
    Ok(loaded)
}

fn canonical_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The texts of the schemas in and below a folder, by their paths in it.
fn schema_files(folder: &Path, read: &dyn Fn(&Path) -> Result<Content>) -> Result<Value> {
    let paths = files_below(folder, &mut HashSet::new())?;
    let relative = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().replace('\\', "/");
    let names: Vec<_> = paths.iter().map(relative).collect();
    let language = Language::of_files(names.iter().map(String::as_str)).ok_or_else(|| {
        Error::invalid("the folder has no .xsd, .json, .proto or .avsc file").within(folder.display())
    })?;
    let schemas = names.into_iter().zip(&paths).filter(|(name, _)| Language::of_file(name) == Some(language));
    let text_of =
        |path: &Path| text::decode(&read(path)?).map(Value::from).map_err(|error| error.within(path.display()));
    schemas.map(|(name, path)| Ok((name, text_of(path)?))).collect()
}

/// The files in and below a folder, in the order of their names.
///
/// It skips hidden files, and enters each folder once, however many links lead there.
fn files_below(folder: &Path, seen: &mut HashSet<PathBuf>) -> Result<Vec<PathBuf>> {
    if !seen.insert(canonical_path(folder)) {
        return Ok(Vec::new());
    }
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| Error::invalid(error).within(folder.display()))?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.')));
    paths.sort();
    let below = paths.into_iter().map(|path| if path.is_dir() { files_below(&path, seen) } else { Ok(vec![path]) });
    Ok(below.collect::<Result<Vec<_>>>()?.concat())
}
