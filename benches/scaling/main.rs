//! How costs grow with the knowledge, with the subscriptions and with the parties, what labels cost, and how soon a webhook comes.
//!
//! `cargo bench --features bench` runs every part, and `-- NAME` after it runs one.

mod delivery;
mod gateway;
mod labels;
mod matching;
mod reasoning;
mod registry;
mod soap;
mod timing;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Part = (&'static str, fn() -> Outcome);

const PARTS: [Part; 6] = [
    ("reasoning", reasoning::run),
    ("matching", matching::run),
    ("registry", registry::run),
    ("labels", labels::run),
    ("delivery", delivery::run),
    ("soap", soap::run),
];

fn main() -> Outcome {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in PARTS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        println!("\n{name}");
        run()?;
    }
    Ok(())
}
