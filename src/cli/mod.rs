//! The `infod` command.
//!
//! This file lists the subcommands, and starts the one that is chosen. Each one's flags and logic are in `commands`.
//! `serve`, `token` and `demo` call [`server`](crate::server), and `propose` works offline. All others are ordinary
//! users of the REST API, through [`client`], and know nothing of the gateway's insides.
//!
//! A process runs one command, on a Tokio runtime of its own.

mod arguments;
pub mod client;
mod commands;
mod config_file;
mod connection;
pub mod demo;
mod json_log;
mod logs;
mod notifications;
mod output;
mod signals;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::client::Client;
use self::commands::{
    Apply, Delete, Deliveries, Explain, Export, Get, Import, Lookup, Mine, Patch, Propose, Publish, Query, Recall,
    Serve, Subscribe, Token,
};
use self::connection::ClientCommand;
use self::output::{Exit, Output};
use self::signals::stop_signal;
use crate::model::{Error, Result};

/// The parsers and the evaluator recurse. Their depth is limited, and this is enough for that limit.
const THREAD_STACK_BYTES: usize = 16 << 20;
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
    Apply(Box<ClientCommand<Apply>>),
    /// Print entries as manifests
    Export(Box<ClientCommand<Export>>),
    /// List entries, routes, dead letters and more, or show one
    Get(Box<ClientCommand<Get>>),
    /// Delete entries
    Delete(Box<ClientCommand<Delete>>),
    /// Change the triples of a knowledge document, with SPARQL Update
    Patch(Box<ClientCommand<Patch>>),
    /// Publish files or standard input, large ones in batches
    #[command(visible_alias = "pub")]
    Publish(Box<ClientCommand<Publish>>),
    /// Print the matches of a filter or a query as they come
    #[command(visible_alias = "sub")]
    Subscribe(Box<ClientCommand<Subscribe>>),
    /// Say why an event matches a subscription or not, or what a release makes of it
    Explain(Box<ClientCommand<Explain>>),
    /// Search past events, or ask the knowledge or the registry in SPARQL
    Query(Box<ClientCommand<Query>>),
    /// List who has had an event, or what a principal has had
    Deliveries(Box<ClientCommand<Deliveries>>),
    /// Take events back, and tell those who have had them
    Recall(Box<ClientCommand<Recall>>),
    /// Find vocabularies that are like a name and some fields
    Lookup(Box<ClientCommand<Lookup>>),
    /// Propose a field's fuzzy terms from past events
    Mine(Box<ClientCommand<Mine>>),
    /// Take over knowledge and vocabularies from a peer
    Import(Box<ClientCommand<Import>>),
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

/// Runs the `infod` command with this process's arguments.
pub fn run() -> ExitCode {
    config_file::with_defaults(Cli::command()).and_then(execute).unwrap_or_else(|error| Exit::report(&error)).into()
}

fn execute(command: clap::Command) -> Result<Exit> {
    let done = match Cli::from_arg_matches(&command.get_matches()).map_err(Error::invalid)?.command {
        Command::Apply(arguments) => return run_client_command(&arguments, Apply::run),
        Command::Export(arguments) => return run_client_command(&arguments, Export::run),
        Command::Get(arguments) => return run_client_command(&arguments, Get::run),
        Command::Delete(arguments) => return run_client_command(&arguments, Delete::run),
        Command::Patch(arguments) => return run_client_command(&arguments, Patch::run),
        Command::Publish(arguments) => return run_client_command(&arguments, Publish::run),
        Command::Subscribe(arguments) => return run_client_command(&arguments, Subscribe::run),
        Command::Explain(arguments) => return run_client_command(&arguments, Explain::run),
        Command::Query(arguments) => return run_client_command(&arguments, Query::run),
        Command::Deliveries(arguments) => return run_client_command(&arguments, Deliveries::run),
        Command::Recall(arguments) => return run_client_command(&arguments, Recall::run),
        Command::Lookup(arguments) => return run_client_command(&arguments, Lookup::run),
        Command::Mine(arguments) => return run_client_command(&arguments, Mine::run),
        Command::Import(arguments) => return run_client_command(&arguments, Import::run),
        Command::Serve(arguments) => {
            arguments.install_logs()?;
            block_on(arguments.run())
        }
        Command::Token(token) => token.run(),
        Command::Propose(propose) => block_on(propose.run()),
        Command::Demo { example, keep, port } => block_on(async {
            let stop = stop_signal().map_err(Error::internal)?;
            demo::play(&example, demo::Options { keep, port }, stop, &mut io::stdout()).await
        }),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "infod", &mut script);
            Output::default().text(&String::from_utf8_lossy(&script))
        }
    };
    done.map(|()| Exit::Success)
}

/// Connects to the gateway, and runs a command that calls it.
fn run_client_command<T: Args>(
    arguments: &ClientCommand<T>,
    run: impl AsyncFnOnce(&T, &Client, &Output) -> Result<Exit>,
) -> Result<Exit> {
    block_on(async { run(&arguments.command, &arguments.connection.client()?, &arguments.output()).await })
}

/// The threads that a gateway, or any other command, runs on.
pub fn new_runtime() -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_stack_size(THREAD_STACK_BYTES).max_blocking_threads(MAX_BLOCKING_THREADS);
    builder.build().map_err(Error::internal)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = new_runtime()?;
    let outcome = runtime.block_on(work);
    // Whatever is still computing has nobody left to answer, so it is not waited for long.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}
