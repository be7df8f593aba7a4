//! `fleetgate bootstrap`.

use std::{fs, path::PathBuf};

use anyhow::Context;

use super::{
    Outcome,
    offline::{self, TrustArgs},
    output::{self, ConfigFormat},
    serve::DEFAULT_XDS_ADDRESS,
};
use crate::{
    model::{FleetId, ServerAddress},
    render::bootstrap::Bootstrap,
};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests to take the fleet's `controlPlane` and `ipFamily` from
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The fleet, as `<name>.<namespace>`
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: FleetId,
    /// Where Envoy finds fleetgate [default: the fleet's `controlPlane`, else 127.0.0.1:18000]
    #[arg(long, env = "FLEETGATE_XDS", value_name = "HOST:PORT")]
    xds: Option<ServerAddress>,
    /// Envoy's admin port, on loopback; 0 lets the system pick one
    #[arg(long, env = "FLEETGATE_ADMIN_PORT", value_name = "N", default_value_t = 19000)]
    admin_port: u16,
    /// Write DIR/envoy.yaml instead of printing
    #[arg(long, env = "FLEETGATE_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut bootstrap = Bootstrap {
        fleet: args.fleet.clone(),
        server: DEFAULT_XDS_ADDRESS.parse()?,
        ip_family: Default::default(),
        admin_port: args.admin_port,
    };
    if !args.paths.is_empty() {
        let engine = offline::load_all(&args.paths, &args.trust)?;
        let fleet = offline::find_fleet(&engine, &args.fleet)?.fleet;
        bootstrap.server = fleet.control_plane(bootstrap.server);
        bootstrap.ip_family = fleet.settings.ip_family;
    }
    bootstrap.server = args.xds.clone().unwrap_or(bootstrap.server);

    let text = ConfigFormat::Yaml.write(&bootstrap.to_json())?;
    let Some(directory) = &args.out else { return output::print(&text).map(|()| Outcome::Fine) };
    let file = directory.join("envoy.yaml");
    let written = fs::create_dir_all(directory).and_then(|()| fs::write(&file, text));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    output::print(&format!("{}\n", file.display())).map(|()| Outcome::Fine)
}
