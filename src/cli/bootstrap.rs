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
    compile::Platform,
    engine::{Engine, Options},
    kube,
    model::{FleetId, ServerAddress},
    render::bootstrap::{Admin, Bootstrap},
};

const DEFAULT_ADMIN_PORT: u16 = 19000;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests to take the fleet's `controlPlane` and `ipFamily` from
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take them from the cluster instead
    #[arg(long, conflicts_with = "paths")]
    kube: bool,
    /// The fleet, as `<name>.<namespace>`
    #[arg(long, env = "FLEETGATE_FLEET", value_name = "ID")]
    fleet: FleetId,
    /// Where Envoy finds fleetgate [default: the fleet's `controlPlane`, else 127.0.0.1:18000]
    #[arg(long, env = "FLEETGATE_XDS", value_name = "HOST:PORT")]
    xds: Option<ServerAddress>,
    /// Envoy's admin port, on loopback; 0 lets the system pick one [default: 19000, or none with --kube]
    #[arg(long, env = "FLEETGATE_ADMIN_PORT", value_name = "N")]
    admin_port: Option<u16>,
    /// Write DIR/envoy.yaml instead of printing
    #[arg(long, env = "FLEETGATE_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    // In a cluster, others write the routes, and a name of theirs may resolve to loopback.
    let admin_port = args.admin_port.or((!args.kube).then_some(DEFAULT_ADMIN_PORT));
    let mut bootstrap = Bootstrap {
        fleet: args.fleet.clone(),
        server: DEFAULT_XDS_ADDRESS.parse()?,
        ip_family: Default::default(),
        admin: admin_port.map_or(Admin::Off, Admin::OnLoopback),
        probe_port: None,
        validator_socket: None,
    };
    if let Some(engine) = load_source(&args).await? {
        let fleet = offline::find_fleet(&engine, &args.fleet)?.fleet;
        bootstrap.server = fleet.control_plane.address(bootstrap.server);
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

async fn load_source(args: &Args) -> anyhow::Result<Option<Engine>> {
    if !args.kube {
        return (!args.paths.is_empty()).then(|| offline::load_all(&args.paths, &args.trust)).transpose();
    }
    let missing = || format!("the cluster has no EnvoyFleet {}; create it, or correct --fleet", args.fleet.0);
    let mut engine = Engine::new(Options { platform: Platform::Kubernetes, ..args.trust.options() });
    engine.apply([kube::fetch_fleet(&args.fleet).await?.with_context(missing)?]);
    Ok(Some(engine))
}
