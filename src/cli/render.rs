//! `fleetgate render` prints a static Envoy configuration for one fleet.

use std::path::PathBuf;

use tracing::warn;

use super::{
    offline::{self, EngineArgs},
    outcome::Outcome,
    output::{self, ConfigFormat},
};
use crate::{
    common::{FleetId, text::listed},
    control::log_verdict,
    ir::SecretRef,
    render::{
        render_once,
        static_config::{key_variable, static_config},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, or directories to search for .yaml, .yml and .json files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The fleet, as `<name>.<namespace>`
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: FleetId,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = ConfigFormat::Yaml)]
    output: ConfigFormat,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let engine = offline::load_all(&args.paths, &args.engine)?;
    let view = offline::find_fleet(&engine, &args.fleet)?;
    let (snapshot, closed) = render_once(view.ir).standalone();
    output::print(&args.output.write(&static_config(&snapshot)?)?)?;
    if !closed.is_empty() {
        warn!(
            "`oauth2` and `validation` need a running fleetgate, so these routes answer 500: {}",
            listed(closed, "and")
        );
    }
    if view.fleet.settings.tunnel.is_some() {
        warn!("a tunnel needs a running fleetgate, so it is left out, and routes with `via` answer 503");
    }
    for (secret, _) in view.all_expiries() {
        let variable = key_variable(&SecretRef::Certificate(secret.clone()).sds_name());
        warn!("no key is printed; give Envoy the `tls.key` of Secret {secret} in the variable {variable}");
    }
    // A resource with no fleet may have been meant for this one.
    let concerned =
        || engine.verdicts().filter(|verdict| verdict.fleet.as_ref().is_none_or(|fleet| *fleet == args.fleet));
    concerned().for_each(|verdict| log_verdict(verdict, false));
    Ok(Outcome::fine_if(concerned().all(|verdict| verdict.is_accepted())))
}
