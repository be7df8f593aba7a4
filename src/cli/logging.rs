//! This module sets up logging to stderr.

use std::io::{IsTerminal, Write, stderr};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// How log lines are written
    #[arg(long, global = true, env = "FLEETGATE_LOG_FORMAT", value_enum, default_value_t = Format::Text)]
    log_format: Format,
    /// The least severe level to log: error, warn, info or debug
    #[arg(long, global = true, env = "FLEETGATE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn init(&self) {
        // Libraries log only warnings and errors, because their debug output can hold request bodies, and so secrets.
        let filter = Targets::new()
            .with_target("fleetgate", self.log_level)
            // The Kubernetes client warns at every poll for a CRD that is not installed. fleetgate logs its errors itself.
            .with_target("kube_client::client", self.log_level.min(LevelFilter::ERROR))
            .with_default(self.log_level.min(LevelFilter::WARN));
        let layer = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        let layer = match self.log_format {
            Format::Text => layer.with_ansi(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed(),
            Format::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        };
        _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
    }

    /// Prints the error that made a command fail.
    pub fn report(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Text => _ = writeln!(stderr(), "error: {error:#}"),
            Format::Json => tracing::error!("{error:#}"),
        }
    }
}
