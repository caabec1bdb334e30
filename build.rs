//! Rebuilds the library when a folder that it embeds changes.

fn main() {
    for folder in ["migrations", "examples", "ontologies", "src/api/console/assets"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
