//! Finding and loading the manifests in files and folders.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::files::read_content;
use super::manifest::{Manifest, parse};
use super::name::parse_kind;
use crate::engine::formats::text;
use crate::engine::json;
use crate::model::{Content, Error, Result};

/// The result of [`load`].
#[derive(Default)]
pub struct LoadedManifests {
    pub manifests: Vec<Manifest>,
    /// The JSON files of a folder that are not manifests, and that no manifest includes.
    pub skipped: Vec<PathBuf>,
}

/// Loads files, folders with all below them, and `-` for standard input. It fails if an entry is stated twice.
///
/// `charset` is the encoding of the files that do not declare their own.
pub fn load(paths: &[PathBuf], charset: Option<&str>) -> Result<LoadedManifests> {
    let read = |path: &Path| read_content(path).map(|content| text::with_default_charset(content, charset));
    let mut loaded = LoadedManifests::default();
    let mut seen = HashSet::new();
    let included = RefCell::new(HashSet::new());
    let mut files = Vec::new();
    let mut json_files = Vec::new();
    for path in paths {
        if path.is_dir() { walk(path, &mut seen, &mut files, &mut json_files)? } else { files.push(path.clone()) }
    }
    let mut add_file = |path: &Path, content: &Content| -> Result<()> {
        let read_beside = |name: &str| {
            let path = path.parent().unwrap_or(Path::new("")).join(name);
            included.borrow_mut().insert(canonical_path(&path));
            read(&path)
        };
        if seen.insert(canonical_path(path)) {
            let file = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
            loaded.manifests.extend(parse(&file, content, &read_beside)?);
        }
        Ok(())
    };
    files.iter().try_for_each(|path| add_file(path, &read(path)?))?;
    // Schemas and sample events are JSON too, so a folder's JSON file counts only if it looks like a manifest.
    json_files.retain(|path| !included.borrow().contains(&canonical_path(path)));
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

/// Collects a folder's YAML and JSON files in the order of their names.
///
/// It skips hidden files, and enters each folder once, however many links lead there.
fn walk(folder: &Path, seen: &mut HashSet<PathBuf>, yaml: &mut Vec<PathBuf>, json: &mut Vec<PathBuf>) -> Result<()> {
    if !seen.insert(canonical_path(folder)) {
        return Ok(());
    }
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| Error::invalid(error).within(folder.display()))?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.')));
    paths.sort();
    for path in paths {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            _ if path.is_dir() => walk(&path, seen, yaml, json)?,
            "yaml" | "yml" => yaml.push(path),
            "json" => json.push(path),
            _ => {}
        }
    }
    Ok(())
}
