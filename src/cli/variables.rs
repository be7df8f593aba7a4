//! Warns of environment variables that look like misspelt flags. Unlike a misspelt flag, such a variable would be
//! ignored in silence.

use std::env;

use tracing::warn;

use crate::common::text::closest;

const PREFIX: &str = "FLEETGATE_";

/// A variable that resembles no flag is left alone, since Kubernetes sets some with this prefix for a Service.
pub fn warn_of_misspellings(cli: &clap::Command) {
    let flags = cli.get_subcommands().chain([cli]).flat_map(clap::Command::get_arguments);
    let known: Vec<_> = flags.filter_map(|flag| flag.get_env()?.to_str()?.strip_prefix(PREFIX)).collect();
    for (name, _) in env::vars_os() {
        if let Some(written) = name.to_str().and_then(|it| it.strip_prefix(PREFIX))
            && !known.contains(&written)
            && let Some(meant) = closest(written, known.iter().copied())
        {
            warn!("the variable {PREFIX}{written} is unknown, and has no effect; use {PREFIX}{meant}");
        }
    }
}
