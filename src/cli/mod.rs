//! This module implements the command line. Results go to stdout and logs to stderr.

mod bootstrap;
mod check;
mod cluster;
mod console;
mod crds;
mod dev;
mod diff;
mod document;
mod explain;
mod generate;
mod history;
mod live;
mod logging;
mod migration;
mod offline;
mod outcome;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod renew;
mod review;
mod revoke;
mod rollout;
mod serve;
mod sidecar;
mod sockets;
mod state;
mod status;
mod tail;
mod test;
mod variables;

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::warn;

use self::outcome::{Outcome, UsageError};

/// An Envoy xDS control plane that gives every route to exactly one fleet.
#[derive(Parser)]
#[command(name = "fleetgate", version, after_help = format!("{}\n\n{EXIT_CODES}", examples("
    dev examples/two-fleets
    check manifests
    explain manifests GET http://shop.example.com/cart
    status --kube --wait")))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

const EXIT_CODES: &str =
    "Exit codes: 0 fine; 1 a refusal, an unreadable file, a difference or another failure; 2 wrong usage.";

fn examples(commands: &str) -> String {
    commands.trim().lines().fold("Examples:".to_owned(), |text, line| format!("{text}\n  fleetgate {}", line.trim()))
}

#[derive(Subcommand)]
enum Command {
    /// Serve Envoys over xDS
    #[command(after_help = examples("
        serve --dir manifests
        serve --kube --xds-addr 0.0.0.0:18000 --metrics-addr 0.0.0.0:18002"))]
    Serve(Box<serve::Args>),
    /// Serve a directory or an OpenAPI document, and run one local Envoy for each fleet, on loopback
    #[command(after_help = examples("
        dev manifests
        dev openapi.yaml --upstream 127.0.0.1:9000"))]
    Dev(dev::Args),
    /// Report whether each resource is accepted, and warn of rules that no request reaches
    #[command(after_help = examples("
        check manifests
        check fleets.yaml shop.yaml -o json
        check - fleets.yaml --namespace shop --platform kubernetes --assume-secrets -o github"))]
    Check(check::Args),
    /// Show the fleets, Envoys, traffic and refusals of a running server, or wait until a change is live
    #[command(after_help = examples("
        status --watch
        status --kube --wait --only shop --timeout-seconds 120"))]
    Status(status::Args),
    /// Show requests as they end, each with its route, its backend and the cause of a failure
    #[command(after_help = examples("
        tail --host shop.example.com
        tail --kube --route shop/cart --status 429,5xx"))]
    Tail(tail::Args),
    /// Open the console in a browser, with the Envoys and the requests of every replica
    #[command(after_help = examples("console --kube"))]
    Console(console::Args),
    /// Explain where a request would go, and why
    #[command(after_help = examples("
        explain manifests GET http://shop.example.com/cart
        explain --kube --fleet edge.default POST https://shop.example.com/cart -H 'x-canary: 1'"))]
    Explain(explain::Args),
    /// Show what a change would do to requests, routes and connections
    #[command(after_help = examples("
        diff main/manifests branch/manifests -o markdown
        diff live manifests --kube
        diff main.yaml - --with fleets.yaml --namespace shop --platform kubernetes --assume-secrets"))]
    Diff(diff::Args),
    /// List the recent changes of a running server, newest first, with the effect of each
    #[command(after_help = examples("
        history --fleet edge.default --since 1h
        history StaticRoute/shop/cart --kube -o json"))]
    History(history::Args),
    /// Print an earlier form of a resource, to apply or to commit
    #[command(after_help = examples("
        undo StaticRoute/default/shop
        undo HTTPRoute/shop/cart --kube --to 3f9c1e7a5b2d | kubectl apply -f -"))]
    Undo(history::UndoArgs),
    /// Show, promote or abort the staged rollouts of a fleet
    #[command(after_help = examples("
        rollout status --fleet edge.default
        rollout promote StaticRoute/shop/cart --fleet edge.default --kube"))]
    Rollout(rollout::Args),
    /// Check that requests go where RouteTests expect, without a server
    #[command(after_help = examples("
        test
        test manifests routing-test.yaml"))]
    Test(test::Args),
    /// Print a static Envoy configuration for one fleet
    #[command(after_help = examples("render manifests --fleet edge.default > envoy.yaml"))]
    Render(render::Args),
    /// Print the bootstrap that connects an Envoy to fleetgate, or write it with an identity
    #[command(after_help = examples("
        bootstrap --fleet edge.default > envoy.yaml
        bootstrap manifests --fleet edge.default --xds 192.0.2.1:18000 --out edge"))]
    Bootstrap(bootstrap::Args),
    /// Renew an identity that `bootstrap --out` wrote, on the Envoy's machine
    #[command(after_help = examples("renew /etc/envoy --follow"))]
    Renew(renew::Args),
    /// Revoke every identity of a fleet that is served from a directory
    #[command(after_help = examples("revoke --fleet edge.default --state-dir /var/lib/fleetgate"))]
    Revoke(revoke::Args),
    /// Wrap an OpenAPI document in an API manifest
    #[command(after_help = examples("generate openapi.yaml --service shop/books:80 > api.yaml"))]
    Generate(generate::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = examples("crds | kubectl apply --server-side -f -"))]
    Crds,
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples("
        completions bash > ~/.local/share/bash-completion/completions/fleetgate
        completions fish > ~/.config/fish/completions/fleetgate.fish"))]
    Completions {
        /// The shell that will run the script
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command into a directory
    #[command(after_help = examples("man ~/.local/share/man/man1"))]
    Man {
        /// The directory for the pages
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Run beside an Envoy, to validate its requests and check their credentials
    #[command(after_help = examples("sidecar --validator-socket /run/fleetgate/sidecar.sock"))]
    Sidecar(sidecar::Args),
}

/// Runs the `fleetgate` command with these arguments, the first being the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    const WRONG_USAGE: u8 = 2;
    let mut command = Cli::command();
    let cli = match command.try_get_matches_from_mut(args).and_then(|it| Cli::from_arg_matches(&it)) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { WRONG_USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    cli.logging.init();
    variables::warn_of_misspellings(&command);
    let outcome = match cli.command {
        Command::Serve(args) => block_on(serve::run(*args)),
        Command::Dev(args) => block_on(dev::run(args)),
        Command::Check(args) => check::run(&args),
        Command::Render(args) => render::run(&args),
        Command::Bootstrap(args) => block_on(bootstrap::run(args)),
        Command::Renew(args) => block_on(renew::run(args)),
        Command::Revoke(args) => revoke::run(&args),
        Command::Status(args) => block_on(status::run(args)),
        Command::Tail(args) => block_on(tail::run(args)),
        Command::Console(args) => block_on(console::run(args)),
        Command::Explain(args) => block_on(explain::run(args)),
        Command::Diff(args) => block_on(diff::run(args)),
        Command::History(args) => block_on(history::run(args)),
        Command::Undo(args) => block_on(history::undo(args)),
        Command::Rollout(args) => block_on(rollout::run(args)),
        Command::Test(args) => test::run(&args),
        Command::Completions { shell } => completions(shell),
        Command::Man { directory } => manual_pages(&directory),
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

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fleetgate", &mut script);
    output::print(&String::from_utf8(script)?).map(|()| Outcome::Fine)
}

fn manual_pages(directory: &Path) -> anyhow::Result<Outcome> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let command = with_synopsis_of_help(command);
    let written = fs::create_dir_all(directory).and_then(|()| clap_mangen::generate_to(command, directory));
    written.with_context(|| format!("cannot write the pages into {}", directory.display())).map(|()| Outcome::Fine)
}

/// The synopsis that clap_mangen derives lists every flag without its value, so the pages get that of `--help` instead.
fn with_synopsis_of_help(mut command: clap::Command) -> clap::Command {
    let usage = command.render_usage().to_string();
    command.override_usage(usage.trim_start_matches("Usage: ").to_owned()).mut_subcommands(with_synopsis_of_help)
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // Each Envoy holds a connection. Shells, systemd and newer container runtimes start a process with room for 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        warn!("cannot raise the limit on open files, which bounds the number of connections: {error}");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(crate::common::parallel::STACK_BYTES)
        .build()?;
    let outcome = runtime.block_on(command);
    // The thread that follows the files never ends by itself.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_in_the_help_is_a_valid_command() {
        let cli = Cli::command();
        for command in cli.get_subcommands().filter(|it| !it.is_hide_set()).chain([&cli]) {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            for example in help.lines().filter(|line| line.starts_with("  fleetgate")) {
                let words = example.split(['>', '|']).next().unwrap().replace(": ", ":");
                assert!(Cli::try_parse_from(words.split_whitespace()).is_ok(), "{example}");
            }
        }
    }
}
