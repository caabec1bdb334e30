//! What events cost as subscriptions grow, beside other matchers and reasoners, and through a whole gateway.
//!
//! `cargo bench` runs every part, and `-- NAME` after it runs one. Under `cargo test` every part runs
//! at a tiny size, to show that it works.
//!
//! The [end-to-end parts](end_to_end) read these environment variables:
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `BENCH_DATABASE_URL` | A Postgres server, on which each gateway gets a fresh database | SQLite |
//! | `BENCH_BINARY` | The `infod` binary to measure | The one that cargo built |
//! | `BENCH_BASELINE` | An earlier release's binary, for `webhooks` and `batches` to compare with | None |

mod end_to_end;
mod harness;
mod level;
mod matching;
mod peers;
mod reasoning;
mod timing;
mod window;
mod workloads;

use std::process::{Command, ExitCode};

use harness::bare;

/// The allocator that the gateway uses. What infod is compared with in this program gets it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Part = (&'static str, fn() -> Outcome);

const PARTS: &[Part] = &[
    ("reasoning", reasoning::run),
    ("scaling", matching::scaling),
    ("situations", matching::situations),
    ("deep", matching::deep_filters),
    ("threads", matching::threads),
    ("textbook", peers::textbook),
    ("quamina", peers::quamina),
    ("reasonable", peers::reasonable),
    ("window", window::run),
    ("level", level::run),
    ("http", end_to_end::http::run),
    ("wrk", end_to_end::wrk::run),
    ("churn", end_to_end::churn::run),
    ("labels", end_to_end::labels::run),
    ("webhooks", end_to_end::webhooks::run),
    ("batches", end_to_end::batches::run),
    ("delivery", end_to_end::delivery::run),
    ("concurrency", end_to_end::concurrency::run),
    ("nats", end_to_end::nats::run),
    ("connectors", end_to_end::connectors::run),
    ("gateways", end_to_end::gateways::run),
    ("stalls", end_to_end::stalls::run),
    ("growth", end_to_end::growth::run),
    ("steady", end_to_end::steady::run),
    ("backlog", end_to_end::backlog::run),
    ("start", end_to_end::start::run),
    ("fan-out", end_to_end::fan_out::run),
    ("registry", end_to_end::registry::run),
    ("soap", end_to_end::soap::run),
    ("feeds", end_to_end::feeds::run),
    ("edits", end_to_end::knowledge::edits),
    ("facts", end_to_end::knowledge::changing_facts),
    ("views", end_to_end::knowledge::views),
    ("chain", end_to_end::knowledge::chain),
    ("join", end_to_end::knowledge::join),
    ("alerts", end_to_end::alerts::run),
    ("partitions", end_to_end::alerts::partitions),
    ("sizes", end_to_end::sizes::run),
];

/// Whether `cargo bench` started this program. Under `cargo test` it is only being tested.
fn is_measuring() -> bool {
    std::env::args().any(|argument| argument == "--bench")
}

/// Returns `full` when measuring, and `tiny` when testing.
fn sized(full: usize, tiny: usize) -> usize {
    if is_measuring() { full } else { tiny }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Outcome {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    match &names[..] {
        [name] if name == bare::ARGUMENT => bare::serve(),
        [name] => {
            let (_, run) = PARTS.iter().find(|(known, _)| known == name).ok_or(format!("there is no part `{name}`"))?;
            println!("\n{name}");
            run()
        }
        // Each part runs in a process of its own, so that its figures for memory are not affected by the others.
        _ => {
            let all = PARTS.iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>();
            for name in if names.is_empty() { &all[..] } else { &names } {
                if !Command::new(std::env::current_exe()?).args(&flags).arg(name).status()?.success() {
                    return Err(format!("the part `{name}` failed").into());
                }
            }
            Ok(())
        }
    }
}
