//! The `infod` command: its arguments, and what each subcommand does.

mod arguments;
pub mod client;
mod config_file;
mod connection;
pub mod demo;
mod discovery;
mod explain;
mod get;
mod import;
mod logs;
mod manifests;
mod matches;
mod output;
mod propose;
mod publish;
mod query;
mod subscribe;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::connection::Calling;
use self::discovery::{Lookup, Mine};
use self::explain::Explain;
use self::get::Get;
use self::import::Import;
use self::logs::LogOptions;
use self::manifests::{Apply, Delete, Export};
use self::output::{Exit, Output};
use self::propose::Propose;
use self::publish::Publish;
use self::query::Query;
use self::subscribe::Subscribe;
use crate::cli::client::Client;
use crate::model::{Claims, Error, Owner, Period, Result};
use crate::server::{Gateway, Identity, Levels, Options};

/// Parsers and the evaluator recurse, to depths that their guards bound.
const THREAD_STACK: usize = 16 << 20;
const MAX_BLOCKING_THREADS: usize = 128;

const EXIT_CODES: &str = "Exit codes: 0 done, 1 refused or failed, 2 wrong arguments, 3 no match, 4 not found, \
    5 not allowed, 6 the gateway is out of reach or busy, 7 some rows were refused";

/// A semantic publish/subscribe gateway
#[derive(Parser)]
#[command(name = "infod", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a gateway
    Serve(Box<Serve>),
    /// Print a token for a gateway
    Token(Box<Token>),
    /// Create and change entries as manifests state them
    Apply(Box<Calling<Apply>>),
    /// Print entries as manifests
    Export(Box<Calling<Export>>),
    /// List entries, routes, dead letters and more, or show one
    Get(Box<Calling<Get>>),
    /// Delete entries
    Delete(Box<Calling<Delete>>),
    /// Publish files or standard input, large ones in batches
    #[command(visible_alias = "pub")]
    Publish(Box<Calling<Publish>>),
    /// Print the matches of a filter or a query as they come
    #[command(visible_alias = "sub")]
    Subscribe(Box<Calling<Subscribe>>),
    /// Say why an event matches a subscription, or why not
    Explain(Box<Calling<Explain>>),
    /// Search past events, or ask the knowledge or the registry in SPARQL
    Query(Box<Calling<Query>>),
    /// Find vocabularies that are like a name and some fields
    Lookup(Box<Calling<Lookup>>),
    /// Propose a field's fuzzy terms from past events
    Mine(Box<Calling<Mine>>),
    /// Take over knowledge and vocabularies from a peer
    Import(Box<Calling<Import>>),
    /// Print a vocabulary that fits sample records, or a table of a database
    Propose(Propose),
    /// Play an example against a gateway of its own, and show who received what
    Demo {
        /// The name of a built-in example, or a folder with a scenario.toml
        #[arg(default_value = "convoy")]
        example: String,
        /// Leave the gateway up until Ctrl-C, and print a link into its console
        #[arg(long)]
        keep: bool,
        /// The port of that gateway, on loopback [default: any that is free]
        #[arg(long, value_name = "PORT")]
        port: Option<u16>,
    },
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file with a key for any flag of `infod serve`; flags and INFOD_* variables come before it
    #[arg(long, env = "INFOD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "Logs")]
    logs: LogOptions,
}

#[derive(Args)]
struct Token {
    /// Whom the token names; they own what they create
    #[arg(long, value_name = "NAME")]
    sub: Owner,
    /// admin, publisher, subscriber, consumer, peer, or a role of the organisation's own
    #[arg(long, value_name = "ROLE", num_args = 1.., value_delimiter = ',')]
    role: Vec<String>,
    /// The highest classification that they may see [default: the lowest level]
    #[arg(long, value_name = "LEVEL")]
    clearance: Option<String>,
    /// A nation or body that they belong to
    #[arg(long, alias = "affiliations", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    affiliation: Vec<String>,
    /// A compartment that they are read into
    #[arg(long, alias = "compartments", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    compartment: Vec<String>,
    /// How long it is valid, as an ISO 8601 duration
    #[arg(long, value_name = "DURATION", default_value = "P1D")]
    lifetime: Period,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    identity: Identity,
    #[command(flatten)]
    levels: Levels,
}

/// Runs the `infod` command with this process's arguments.
pub fn run() -> ExitCode {
    config_file::with_defaults(Cli::command()).and_then(execute).unwrap_or_else(|error| Exit::report(&error)).into()
}

fn execute(command: clap::Command) -> Result<Exit> {
    let done = match Cli::from_arg_matches(&command.get_matches()).map_err(Error::invalid)?.command {
        Command::Apply(arguments) => return call(&arguments, Apply::run),
        Command::Export(arguments) => return call(&arguments, Export::run),
        Command::Get(arguments) => return call(&arguments, Get::run),
        Command::Delete(arguments) => return call(&arguments, Delete::run),
        Command::Publish(arguments) => return call(&arguments, Publish::run),
        Command::Subscribe(arguments) => return call(&arguments, Subscribe::run),
        Command::Explain(arguments) => return call(&arguments, Explain::run),
        Command::Query(arguments) => return call(&arguments, Query::run),
        Command::Lookup(arguments) => return call(&arguments, Lookup::run),
        Command::Mine(arguments) => return call(&arguments, Mine::run),
        Command::Import(arguments) => return call(&arguments, Import::run),
        Command::Serve(arguments) => {
            arguments.logs.install()?;
            block_on(serve(arguments.options))
        }
        Command::Token(token) => {
            let Token { sub, role, clearance, affiliation, compartment, lifetime, identity, levels, .. } = *token;
            let clearance = clearance
                .map(|level| levels.policy()?.level(&level).cloned().map_err(|error| error.within("--clearance")))
                .transpose()?;
            let claims = Claims { clearance, affiliations: affiliation, compartments: compartment, roles: role };
            let token = identity.tokens(false)?.issue(&sub, &claims, lifetime.length()?)?;
            writeln!(io::stdout(), "{token}").map_err(Error::internal)
        }
        Command::Propose(from) => block_on(async {
            let vocabulary = serde_json::to_string_pretty(&from.vocabulary().await?).map_err(Error::internal)?;
            writeln!(io::stdout(), "{vocabulary}").map_err(Error::internal)
        }),
        Command::Demo { example, keep, port } => block_on(async {
            let stop = stop_signal().map_err(Error::internal)?;
            demo::play(&example, demo::Options { keep, port }, stop, &mut io::stdout()).await
        }),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "infod", &mut script);
            Output::default().page(&String::from_utf8_lossy(&script))
        }
    };
    done.map(|()| Exit::Success)
}

/// Runs one of the client's commands.
fn call<T: Args>(arguments: &Calling<T>, run: impl AsyncFnOnce(&T, &Client, &Output) -> Result<Exit>) -> Result<Exit> {
    block_on(async { run(&arguments.command, &arguments.connection.client()?, &arguments.output()).await })
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        builder.enable_all().thread_stack_size(THREAD_STACK).max_blocking_threads(MAX_BLOCKING_THREADS).build();
    let runtime = runtime.map_err(Error::internal)?;
    let outcome = runtime.block_on(work);
    // Whatever still computes has nobody left to answer.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

async fn serve(options: Options) -> Result<()> {
    let gateway = Gateway::open(&options).await?;
    let stop = stop_signal().map_err(Error::internal)?;
    let key = match options.identity.jwt_secret {
        Some(_) => "--jwt-secret KEY".to_owned(),
        None => format!("--data-dir {}", quoted(&options.identity.data_dir.to_string_lossy())),
    };
    let program = std::env::args_os().next().map_or("infod".into(), |path| quoted(&path.to_string_lossy()));
    let _ = writeln!(
        io::stdout(),
        "infod is listening on {0}\n  Console:  {1}/console\n  API docs: {1}/docs\n  A token:  {program} token --sub admin --role admin {key}",
        gateway.address,
        gateway.public_url
    );
    gateway.serve(stop).await;
    Ok(())
}

/// As a shell needs it.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
