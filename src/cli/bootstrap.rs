//! `fleetgate bootstrap` writes the file that an Envoy starts from, optionally with an identity.

use std::{
    fs,
    net::IpAddr,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use tracing::warn;

use super::{
    offline::{self, EngineArgs, namespace},
    outcome::Outcome,
    output::{self, ConfigFormat},
    sockets::{DEFAULT_XDS_ADDRESS, LifetimeArgs},
    state::StateArgs,
};
use crate::{
    api::FieldPath,
    common::FleetId,
    compile::{Fleet, Platform},
    engine::{Engine, Options},
    identity::{Authority, keys::replace_file, state},
    ir::{SecretBytes, ServerAddress, Subject},
    kube::ClusterAccess,
    render::{
        bootstrap::{Admin, Bootstrap},
        identity::{IDENTITY_FILE, IdentityFiles, Method, ROOTS_FILE, TOKEN_FILE},
    },
};

pub const BOOTSTRAP_FILE: &str = "envoy.yaml";
const DEFAULT_ADMIN_PORT: u16 = 19000;
const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Authentication {
    /// Present a client certificate
    Mtls,
    /// Present a token that the cluster issues
    Token,
    /// Connect in plaintext
    None,
}

#[derive(clap::Args)]
pub struct Args {
    /// Manifests to take the fleet's settings from
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take the fleet's settings from the cluster instead of from manifests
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
    /// Write envoy.yaml to this directory instead of printing it; with manifests or --kube, write an identity too
    #[arg(long, env = "FLEETGATE_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    /// The directory in which Envoy will find the files, if you move them [default: --out]
    #[arg(long, env = "FLEETGATE_INSTALL_DIR", value_name = "DIR", requires = "out")]
    install_dir: Option<PathBuf>,
    /// How Envoy authenticates to fleetgate [default: mtls, if the fleet allows it]
    #[arg(long, env = "FLEETGATE_AUTHENTICATION", value_name = "METHOD", value_enum, requires = "out")]
    authentication: Option<Authentication>,
    /// Have the `fleetgate sidecar` on this Unix socket validate requests and check credentials, in place of fleetgate
    #[arg(long, env = "FLEETGATE_SIDECAR", value_name = "SOCKET")]
    sidecar: Option<String>,
    /// With --kube, the namespace of fleetgate's keys [default: the kubeconfig's, then fleetgate-system]
    #[arg(long, env = "FLEETGATE_NAMESPACE", value_parser = namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    lifetime: LifetimeArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// A file to write consists of its name, its content and its Unix mode.
pub type File = (String, Vec<u8>, u32);

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let cluster = if args.kube { Some(ClusterAccess::to(&args.fleet).await?) } else { None };
    let fleet = args.load_fleet(cluster.as_ref())?;
    let default_server: ServerAddress = DEFAULT_XDS_ADDRESS.parse()?;
    let fleet_server = fleet.as_ref().map(|fleet| fleet.control_plane.address(default_server.clone()));
    // In a cluster the admin port is off by default, because other people write the routes, and an upstream's name
    // could resolve to loopback.
    let admin_port = args.admin_port.or((!args.kube).then_some(DEFAULT_ADMIN_PORT));
    let (identity, mut files) = match (&args.out, &fleet) {
        (Some(out), Some(fleet)) => args.identity(out, fleet, cluster.as_ref()).await?,
        _ if args.authentication.is_some_and(|it| it != Authentication::None) => {
            bail!(super::UsageError(
                "an identity can be made only from the fleet's definition; name its manifests, or pass --kube"
                    .to_owned()
            ))
        }
        _ => Default::default(),
    };
    let admin = admin_port.map_or(Admin::Off, Admin::OnLoopback);
    let server = args.xds.clone().or(fleet_server).unwrap_or(default_server);
    let mut bootstrap = Bootstrap {
        identity,
        validator_socket: args.sidecar.clone(),
        ..Bootstrap::new(args.fleet.clone(), server, admin)
    };
    if let Some(fleet) = &fleet {
        bootstrap = bootstrap.with_settings(&fleet.settings);
        let at = FieldPath::from("spec.tunnel");
        if let Some(refusal) = fleet.findings.refusals.iter().find(|it| it.field.starts_with(&at)) {
            bail!("the tunnel of fleet `{}` is refused: {}: {}", args.fleet, refusal.field, refusal.message);
        } else if fleet.settings.tunnel.is_some() && bootstrap.tunnel.is_none() {
            warn!("this Envoy will not join the fleet's tunnel, which needs --out and an `mtls` identity");
        }
    }
    if bootstrap.metrics.is_some() && admin_port == Some(0) {
        bail!(super::UsageError(
            "the fleet's `metricsPort` needs a known admin port; pass one other than 0".to_owned()
        ));
    }
    let is_local = bootstrap.server.host.unbracketed().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if bootstrap.identity.is_none() && !is_local && args.authentication.is_none() {
        warn!("this bootstrap connects in plaintext; for TLS and an identity, pass --out and the manifests or --kube");
    }
    if bootstrap.identity.is_none() && !is_local && args.sidecar.is_some() && args.authentication.is_none() {
        warn!(
            "a sidecar can check credentials only for an Envoy that gets keys; pass --out and the manifests or --kube"
        );
    }
    let text = ConfigFormat::Yaml.write(&bootstrap.to_json())?;
    let Some(directory) = &args.out else { return output::print(&text).map(|()| Outcome::Fine) };

    files.push((BOOTSTRAP_FILE.to_owned(), text.into(), PUBLIC));
    write(directory, files)?;
    output::print(&format!("{}\n", directory.join(BOOTSTRAP_FILE).display())).map(|()| Outcome::Fine)
}

pub fn write(directory: &Path, files: Vec<File>) -> anyhow::Result<()> {
    files.into_iter().try_for_each(|(name, content, mode)| {
        let file = directory.join(name);
        let written = fs::create_dir_all(directory).and_then(|()| replace_file(&file, &content, mode));
        written.with_context(|| format!("cannot write {}", file.display()))
    })
}

pub fn identity_files(identity: &IdentityFiles, roots: String, proof: &SecretBytes) -> Vec<File> {
    let name = if identity.method == Method::Mtls { IDENTITY_FILE } else { TOKEN_FILE };
    let pointers = identity.pointers().map(|(name, text)| (name, text.into(), PUBLIC));
    [(ROOTS_FILE.to_owned(), roots.into(), PUBLIC), (name.to_owned(), proof.reveal().into(), PRIVATE)]
        .into_iter()
        .chain(pointers)
        .collect()
}

impl Args {
    fn load_fleet(&self, cluster: Option<&ClusterAccess>) -> anyhow::Result<Option<Fleet>> {
        let engine = match cluster {
            Some(cluster) => {
                let mut engine = Engine::new(Options { platform: Platform::Kubernetes, ..self.engine.options() });
                engine.apply(cluster.sources.clone());
                engine
            }
            None if self.paths.is_empty() => return Ok(None),
            None => offline::load_all(&self.paths, &self.engine)?,
        };
        Ok(Some(offline::find_fleet(&engine, &self.fleet)?.fleet.clone()))
    }

    async fn identity(
        &self,
        out: &Path,
        fleet: &Fleet,
        cluster: Option<&ClusterAccess>,
    ) -> anyhow::Result<(Option<IdentityFiles>, Vec<File>)> {
        let (allowed, ca_bundle) = (fleet.control_plane.authentications, fleet.control_plane.ca_bundle.as_ref());
        let method = match self.authentication {
            None => Method::preferred(allowed),
            Some(Authentication::None) => return Ok(Default::default()),
            Some(Authentication::Mtls) if allowed.mtls => Method::Mtls,
            Some(Authentication::Token) if allowed.token => Method::Token,
            Some(_) => {
                bail!(
                    "fleet `{}` does not allow this authentication method; add it to spec.controlPlane.authentications",
                    self.fleet
                )
            }
        };
        let (material, incarnation) = match cluster {
            Some(cluster) => match cluster.authority(self.namespace.as_deref()).await? {
                Some(material) => (material, cluster.uid.clone()),
                None => {
                    let message =
                        "no certificate authority for xDS was found; if fleetgate serves TLS, pass its --namespace";
                    ensure!(self.authentication.is_none() && self.namespace.is_none(), message);
                    warn!("{message}");
                    return Ok(Default::default());
                }
            },
            None => {
                let state_dir = self.state.directory()?;
                // An identity from another state directory has another authority, and the server would turn it away.
                if !state::served_fleets(&state_dir).contains_key(&self.fleet) {
                    warn!(
                        "no server with the state directory {} has served fleet `{}` yet; if the server uses another \
                         directory, pass that as --state-dir",
                        state_dir.display(),
                        self.fleet
                    );
                }
                (state::authority(&state_dir, true)?, state::deletions(&state_dir, &self.fleet)?.to_string())
            }
        };
        let authority = Authority::read(material).context("the certificate authority for xDS is unusable")?;
        let subject = Subject { fleet: self.fleet.clone(), incarnation: incarnation.into() };
        let proof = match (method, cluster) {
            (Method::Mtls, _) => authority.issue(&subject, ca_bundle, self.lifetime.get())?.identity,
            (Method::Token, Some(cluster)) => cluster.token(&subject, self.lifetime.get()).await?,
            (Method::Token, None) => {
                bail!("only a Kubernetes cluster can issue a token; pass --kube, or allow and use `mtls`")
            }
        };
        let directory = self.install_dir.clone().map_or_else(|| path::absolute(out), Ok)?;
        let identity = IdentityFiles {
            directory: directory.to_str().context("the directory's name is not UTF-8")?.to_owned(),
            method,
        };
        let files = identity_files(&identity, authority.roots(ca_bundle), &proof);
        Ok((Some(identity), files))
    }
}
