//! `fleetgate dev` runs a server, and a local Envoy for each of its fleets.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use parking_lot::Mutex;
use tokio::{process::Command, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::warn;

use super::{
    bootstrap, document,
    generate::EditArgs,
    offline::EngineArgs,
    outcome::{Outcome, UsageError},
    output::{self, ConfigFormat},
    serve::follow_directory,
    sockets::SocketArgs,
    state::StateArgs,
};
use crate::{
    common::{FleetId, TunnelRole},
    control::{Control, FIRST_INCARNATION},
    engine::{FleetView, Options},
    identity::{Authority, IdentityStore, Material, Tls},
    ir::{Port, ServerAddress, Subject, Tunnel},
    render::{
        bootstrap::{Admin, Bootstrap},
        identity::{IdentityFiles, Method},
    },
    xds::SyncState,
};

/// The grace period is short, because `dev` has no identities to protect and a developer expects a deleted fleet to go.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// A directory of manifests, or an OpenAPI document, whose operations are mocked if they have no upstream
    #[arg(value_name = "DIR|OPENAPI")]
    source: PathBuf,
    /// The port on which an OpenAPI document is served, if it is free [default: 8080]
    #[arg(long, env = "FLEETGATE_PORT", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    state: StateArgs,
    /// The Envoy binary [default: $ENVOY, else `envoy` on the PATH]
    #[arg(long, env = "FLEETGATE_ENVOY", value_name = "PATH")]
    envoy: Option<PathBuf>,
    #[command(flatten)]
    sockets: SocketArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let is_document = args.source.is_file();
    if args.source.is_dir() && (args.port.is_some() || !args.edits.is_empty()) {
        bail!(UsageError("--port, --upstream, --service and --overlay are for a document, not a directory".to_owned()));
    }
    let binary = args.envoy.or_else(|| env::var_os("ENVOY").filter(|it| !it.is_empty()).map(Into::into));
    let binary = binary.unwrap_or_else(|| "envoy".into());
    Command::new(&binary).arg("--version").output().await.map_err(|error| {
        anyhow!(
            "cannot run {}: {error}; install Envoy 1.36 or later, and put it on the PATH or in $ENVOY",
            binary.display()
        )
    })?;

    let ports = Arc::new(Ports::default());
    let binder = ports.clone();
    let options = Options {
        binder: Some(Arc::new(move |fleet, port| binder.address(fleet, port))),
        root_key: args.state.root_key(),
        ..args.engine.options()
    };
    let identities = args.sockets.identities(Tls::Off)?;
    if identities.security.tls != Tls::Off {
        bail!(UsageError(
            "`dev` speaks only plaintext; keep --xds-addr on loopback or pass --insecure-xds, or use `serve`"
                .to_owned()
        ));
    }
    let control = Arc::new(Control::new(options, identities, None));
    let mut server = args.sockets.start(&control).await?;
    if is_document {
        let port = args.port.unwrap_or(Port::DEFAULT_LISTENER.get());
        server.spawn_until_shutdown(document::follow(control.clone(), args.source, args.edits, port));
    } else {
        super::serve::keep_revisions(&mut server, &control, None);
        follow_directory(&mut server, control.clone(), args.source, IdentityStore::default(), GRACE_PERIOD);
    }

    let mut xds = server.xds_address;
    if xds.ip().is_unspecified() {
        xds.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let envoys = Envoys {
        binary,
        xds: xds.to_string().parse()?,
        ports,
        control,
        authority: Authority::read(Material::generate()?)?,
        running: BTreeMap::new(),
        processes: JoinSet::new(),
    };
    server.spawn(envoys.supervise(server.shutdown.clone()));
    server.run().await.map(|()| Outcome::Fine)
}

/// This allocator gives each fleet its declared ports where they are free, and other ports otherwise. Two Envoys would
/// bind the same port without an error, and each would get half of the other's requests.
#[derive(Default)]
struct Ports(Mutex<BTreeMap<(FleetId, Port), SocketAddr>>);

impl Ports {
    fn address(&self, fleet: &FleetId, port: Port) -> SocketAddr {
        let mut given = self.0.lock();
        let declared = SocketAddr::from((Ipv4Addr::LOCALHOST, port.get()));
        let is_given = given.values().any(|address| *address == declared);
        *given.entry((fleet.clone(), port)).or_insert_with(|| match !is_given && TcpListener::bind(declared).is_ok() {
            true => declared,
            false => {
                let address = free_address().unwrap_or(declared);
                warn!(%fleet, "port {port} is in use, so the fleet listens on {address}, although `status` shows {port}");
                address
            }
        })
    }
}

fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

/// A fleet's metrics port and tunnel role are part of its bootstrap, so a change of either needs a new Envoy.
type BootstrapSettings = (Option<Port>, Option<TunnelRole>);

struct Running {
    bootstrap_settings: BootstrapSettings,
    admin: SocketAddr,
    announced: BTreeSet<(Port, &'static str)>,
    _stop: DropGuard,
}

struct Envoys {
    binary: PathBuf,
    xds: ServerAddress,
    ports: Arc<Ports>,
    control: Arc<Control>,
    /// This authority issues the identities for tunnels between fleets. It lasts only as long as this process.
    authority: Authority,
    running: BTreeMap<FleetId, Running>,
    processes: JoinSet<anyhow::Result<()>>,
}

impl Envoys {
    async fn supervise(mut self, shutdown: CancellationToken) -> anyhow::Result<()> {
        let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
        let (mut batches, mut streams) = (self.control.batches(), self.control.registry.changes());
        let outcome = loop {
            if let Err(error) = self.reconcile(scratch.path()) {
                break Err(error);
            }
            tokio::select! {
                biased;
                () = shutdown.cancelled() => break Ok(()),
                Some(ended) = self.processes.join_next() => if let Err(error) = ended? { break Err(error) },
                _ = batches.changed() => {}
                _ = streams.changed() => {}
            }
        };
        self.running.clear();
        self.processes.join_all().await;
        outcome
    }

    fn reconcile(&mut self, scratch: &Path) -> anyhow::Result<()> {
        let summarise = |view: FleetView| {
            let settings = &view.fleet.settings;
            let bootstrap_settings = (settings.telemetry.metrics_port, settings.tunnel.as_ref().map(Tunnel::role));
            let of_layer_4 = view.ir.layer_4_listeners.iter().map(|it| (it.bind.port, it.scheme()));
            let is_http = |port: &&Port| {
                view.ir.listeners.iter().any(|it| it.bind.port == **port) || view.ir.layer_4_listeners.is_empty()
            };
            let ports: BTreeSet<_> =
                settings.ports.iter().filter(is_http).map(|it| (*it, "http")).chain(of_layer_4).collect();
            (view.id.clone(), (ports, bootstrap_settings))
        };
        let fleets: BTreeMap<_, _> = self.control.engine().fleets().map(summarise).collect();
        let connections = self.control.registry.connections();
        self.running.retain(|id, running| {
            fleets.get(id).is_some_and(|(_, bootstrap_settings)| *bootstrap_settings == running.bootstrap_settings)
        });
        for (id, (ports, bootstrap_settings)) in fleets {
            let Some(running) = self.running.get_mut(&id) else {
                let running = self.start(&id, bootstrap_settings, scratch)?;
                self.running.insert(id, running);
                continue;
            };
            let is_synced =
                connections.iter().any(|it| it.fleet == id.to_string() && it.report.state == SyncState::Synced);
            if is_synced && running.announced != ports {
                let urls: Vec<_> = ports
                    .iter()
                    .map(|(port, scheme)| format!("{scheme}://{}", self.ports.address(&id, *port)))
                    .collect();
                output::print(&format!(
                    "{id} listens on {} (Envoy admin: http://{})\n",
                    urls.join(" "),
                    running.admin
                ))?;
                running.announced = ports;
            }
        }
        Ok(())
    }

    /// Writes a new identity for the fleet to `directory`, and returns that directory as a string.
    fn issue_identity(&self, id: &FleetId, directory: &Path) -> anyhow::Result<String> {
        const LIFETIME: Duration = Duration::from_secs(365 * 86_400);
        let identity = IdentityFiles { directory: directory.to_string_lossy().into_owned(), method: Method::Mtls };
        let issued = self.authority.issue(
            &Subject { fleet: id.clone(), incarnation: FIRST_INCARNATION.into() },
            None,
            LIFETIME,
        )?;
        bootstrap::write(directory, bootstrap::identity_files(&identity, issued.roots, &issued.identity))?;
        Ok(identity.directory)
    }

    fn start(
        &mut self,
        id: &FleetId,
        bootstrap_settings @ (metrics, role): BootstrapSettings,
        scratch: &Path,
    ) -> anyhow::Result<Running> {
        let admin = free_address()?;
        let with_identity =
            |role| anyhow::Ok((role, self.issue_identity(id, &scratch.join(admin.port().to_string()))?));
        let bootstrap = Bootstrap {
            metrics: metrics.map(|port| self.ports.address(id, port)),
            tunnel: role.map(with_identity).transpose()?,
            ..Bootstrap::new(id.clone(), self.xds.clone(), Admin::OnLoopback(admin.port()))
        };
        let file = scratch.join(format!("{}.yaml", admin.port()));
        fs::write(&file, ConfigFormat::Yaml.write(&bootstrap.to_json())?)?;
        let mut child = Command::new(&self.binary)
            .args([
                "--disable-hot-restart",
                "--concurrency",
                "1",
                "--log-level",
                "error",
                "--file-flush-interval-msec",
                "200",
                "-c",
            ])
            .arg(file)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;

        let (stop, id) = (CancellationToken::new(), id.clone());
        let running =
            Running { bootstrap_settings, admin, announced: BTreeSet::new(), _stop: stop.clone().drop_guard() };
        self.processes.spawn(async move {
            match stop.run_until_cancelled(child.wait()).await {
                Some(status) => bail!("the Envoy of fleet `{id}` ended ({}); its log above tells why", status?),
                None => Ok(child.kill().await?),
            }
        });
        Ok(running)
    }
}
