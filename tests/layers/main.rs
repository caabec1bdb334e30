//! Holds the source to the layers that `docs/architecture.md` describes.
//!
//! It parses every file of `src`, and follows each path through the re-exports to the module that defines it. Unit
//! tests are left out, as they may use whatever they need to set a scene.

mod graph;
mod source;

use std::path::Path;
use std::sync::LazyLock;

use graph::Crate;

/// From the top. A module may import only from those after it. `bench` opens the insides to the benchmarks.
const LAYERS: [&str; 10] =
    ["bench", "cli", "server", "api", "connectors", "broker", "storage", "runtime", "engine", "model"];

const ASYNC_AND_IO: &[&str] = &[
    "async",
    "axum",
    "futures_util",
    "hyper",
    "reqwest",
    "sqlx",
    "tempfile",
    "tokio",
    "tokio_util",
    "std::env",
    "std::fs",
    "std::io::stderr",
    "std::io::stdin",
    "std::io::stdout",
    "std::net::TcpListener",
    "std::net::TcpStream",
    "std::net::ToSocketAddrs",
    "std::net::UdpSocket",
    "std::process",
];

/// What a module must not use, although its layer alone would allow it.
const FORBIDDEN: &[(&str, &[&str])] = &[
    // The command line speaks HTTP to a gateway, and does not know its insides.
    ("cli", &["crate::api", "crate::connectors", "crate::broker", "crate::storage"]),
    ("api", &["sqlx"]),
    ("api::rest", &["crate::api::soap", "crate::api::console"]),
    ("api::soap", &["crate::api::rest", "crate::api::console"]),
    ("api::console", &["crate::api::rest", "crate::api::soap"]),
    ("connectors", &["sqlx", "crate::storage", "crate::broker::commit", "crate::broker::queues"]),
    ("broker", &["axum", "sqlx"]),
    ("storage", &["axum", "crate::engine::access"]),
    ("engine", ASYNC_AND_IO),
    ("model", ASYNC_AND_IO),
];

static INFOD: LazyLock<Crate> = LazyLock::new(|| Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));

fn upward_imports(source: &Crate) -> Vec<String> {
    let layer = |module: &[String]| {
        let name = module.first()?;
        Some(LAYERS.iter().position(|layer| layer == name).unwrap_or_else(|| panic!("`{name}` is in no layer")))
    };
    let upward = source.imports().filter(|it| layer(it.from).zip(layer(&it.to)).is_some_and(|(from, to)| to < from));
    upward.map(|import| import.to_string()).collect()
}

fn forbidden_uses(source: &Crate) -> Vec<String> {
    let is_within =
        |path: &str, prefix: &str| path.strip_prefix(prefix).is_some_and(|it| it.is_empty() || it.starts_with("::"));
    let mut found = Vec::new();
    for (module, used) in source.uses() {
        let rules = FORBIDDEN.iter().filter(|(owner, _)| is_within(&module, owner));
        if rules.flat_map(|(_, forbidden)| *forbidden).any(|forbidden| is_within(&used, forbidden)) {
            found.push(format!("{module} uses {used}"));
        }
    }
    found
}

#[track_caller]
fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn no_import_points_upward() {
    assert_none(&upward_imports(&INFOD));
}

#[test]
fn no_sibling_modules_import_each_other_in_a_circle() {
    assert_none(&INFOD.circles());
}

#[test]
fn no_module_uses_what_it_must_not_know_and_the_engine_has_no_io_or_async() {
    assert_none(&forbidden_uses(&INFOD));
}

#[test]
fn only_the_commit_module_writes_the_log() {
    for method in ["lock_log", "append_packed"] {
        let callers = INFOD.callers_of(method).filter(|module| !["storage", "bench"].contains(&module[0].as_str()));
        let callers: Vec<_> = callers.map(|module| module.join("::")).collect();
        assert!(matches!(&callers[..], [only] if only.starts_with("broker::commit")), "{method}: {callers:?}");
    }
}

#[test]
fn each_kind_of_violation_is_found() {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("lib.rs", "mod broker; mod engine;"),
        ("broker/mod.rs", "mod one; mod two; pub use one::One; pub use two::Two;"),
        ("broker/one.rs", "pub struct One(super::Two);"),
        ("broker/two.rs", "use super::*; pub struct Two; fn show() { println!(\"{:?}\", super::One::new()) }"),
        (
            "engine.rs",
            "use std::{fs, io}; async fn up(_: crate::broker::One) { io::stdin(); }
             #[cfg(test)] mod tests { use tokio::spawn; }",
        ),
    ] {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let source = Crate::read(folder.path());
    assert_eq!(upward_imports(&source), ["engine imports broker::one"]);
    assert_eq!(source.circles(), ["broker::one imports broker::two", "broker::two imports broker::one"]);
    assert_eq!(forbidden_uses(&source), ["engine uses async", "engine uses std::fs", "engine uses std::io::stdin"]);
}
