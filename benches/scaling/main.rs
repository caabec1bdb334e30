//! What events cost as subscriptions grow, beside other matchers and reasoners, and through a whole gateway.
//!
//! `cargo bench --features bench` runs every part, and `-- NAME` after it runs one. Under `cargo test` every part runs
//! at a tiny size, to show that it works.

mod bare;
mod delivery;
mod feeds;
mod gateway;
mod labels;
mod load;
mod matching;
mod memory;
mod peers;
mod reasoning;
mod registry;
mod sizes;
mod soap;
mod throughput;
mod timing;
mod window;
mod workloads;

/// The gateway's own. The peers get it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Part = (&'static str, fn() -> Outcome);

const PARTS: [Part; 19] = [
    ("reasoning", reasoning::run),
    ("scaling", matching::scaling),
    ("situations", matching::situations),
    ("threads", matching::threads),
    ("textbook", peers::textbook),
    ("quamina", peers::quamina),
    ("reasonable", peers::reasonable),
    ("http", throughput::beside_a_bare_handler),
    ("churn", throughput::under_churn),
    ("start", memory::start),
    ("level", memory::level),
    ("fan-out", memory::fan_out),
    ("window", window::run),
    ("registry", registry::run),
    ("labels", labels::run),
    ("delivery", delivery::run),
    ("soap", soap::run),
    ("feeds", feeds::run),
    ("sizes", sizes::run),
];

/// The first when measuring, and the second when testing.
fn sized(full: usize, brief: usize) -> usize {
    if std::env::args().any(|argument| argument == "--bench") { full } else { brief }
}

fn main() -> Outcome {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    match &names[..] {
        [name] if name == bare::NAME => bare::serve(),
        [name] => {
            let (_, run) = PARTS.iter().find(|(known, _)| known == name).ok_or(format!("there is no part `{name}`"))?;
            println!("\n{name}");
            run()
        }
        // Each in a process of its own, so that none finds the memory of another.
        _ => {
            let all = PARTS.map(|(name, _)| name.to_owned());
            for name in if names.is_empty() { &all[..] } else { &names } {
                if !std::process::Command::new(std::env::current_exe()?).args(&flags).arg(name).status()?.success() {
                    return Err(format!("the part `{name}` failed").into());
                }
            }
            Ok(())
        }
    }
}
