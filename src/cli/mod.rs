//! The command line. Results go to stdout and logs to stderr.

mod bootstrap;
mod check;
mod cluster;
mod crds;
mod dev;
mod document;
mod generate;
mod logging;
mod offline;
mod output;
mod render;
mod renew;
mod serve;
mod sidecar;
mod sockets;
mod state;
mod status;

use std::{ffi::OsString, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::resources::yaml;

/// An Envoy xDS control plane that gives every route to exactly one fleet.
#[derive(Parser)]
#[command(name = "fleetgate", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

const EXIT_CODES: &str = "Exit codes: 0 fine; 1 a refusal, an unreadable file or another failure; 2 wrong usage.";

#[derive(Subcommand)]
enum Command {
    /// Serve Envoys over xDS
    Serve(Box<serve::Args>),
    /// Serve a directory or an OpenAPI document, and run one local Envoy for each fleet, on loopback
    Dev(dev::Args),
    /// Give a verdict on every resource
    Check(check::Args),
    /// Print a static Envoy configuration for one fleet
    Render(render::Args),
    /// Print the bootstrap that connects an Envoy to fleetgate, or write it with an identity
    Bootstrap(bootstrap::Args),
    /// Renew an identity that `bootstrap --out` wrote, on the Envoy's machine
    Renew(renew::Args),
    /// Wrap an OpenAPI document in an API manifest
    Generate(generate::Args),
    /// Show the fleets, Envoys and refusals of a running server
    Status(status::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Run beside the Envoy of a managed pod: validate its requests, and drain it when the pod stops
    #[command(hide = true)]
    Sidecar(sidecar::Args),
}

/// What a command that ran to its end found.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Fine,
    /// It has already said what is wrong.
    Faulty,
}

impl Outcome {
    fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::Faulty }
    }
}

/// Flags that are valid alone but not together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Runs the `fleetgate` command with these arguments, the first being the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    const WRONG_USAGE: u8 = 2;
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { WRONG_USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    cli.logging.init();
    let outcome = match cli.command {
        Command::Serve(args) => block_on(serve::run(*args)),
        Command::Dev(args) => block_on(dev::run(args)),
        Command::Check(args) => check::run(&args),
        Command::Render(args) => render::run(&args),
        Command::Bootstrap(args) => block_on(bootstrap::run(args)),
        Command::Renew(args) => block_on(renew::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Generate(args) => generate::run(&args),
        Command::Crds => crds::run(),
        Command::Sidecar(args) => block_on(sidecar::run(args)),
    };
    match outcome {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Faulty) => ExitCode::FAILURE,
        Err(error) => {
            cli.logging.report(&error);
            if error.is::<UsageError>() { WRONG_USAGE.into() } else { ExitCode::FAILURE }
        }
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(yaml::STACK_BYTES).build()?;
    let outcome = runtime.block_on(command);
    // The thread that follows the files never ends by itself.
    runtime.shutdown_background();
    outcome
}
