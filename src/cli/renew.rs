//! `fleetgate renew` renews the identity of an Envoy that fleetgate does not manage.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use tracing::{info, warn};

use super::{bootstrap::BOOTSTRAP_FILE, outcome::Outcome};
use crate::{
    identity::{Credentials, keys::replace_file, renewal},
    ir::ServerAddress,
    render::{
        bootstrap::server_of,
        identity::{IDENTITY_FILE, ROOTS_FILE},
    },
};

const MIN_CHECK_PERIOD: Duration = Duration::from_secs(1);
const MAX_CHECK_PERIOD: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `fleetgate bootstrap --out` wrote
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Keep running, and renew when a third of the certificate's lifetime is left or the authority has changed
    #[arg(long)]
    follow: bool,
    /// fleetgate's xDS address [default: the one in the bootstrap]
    #[arg(long, env = "FLEETGATE_XDS", value_name = "HOST:PORT")]
    xds: Option<ServerAddress>,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let server = match &args.xds {
        Some(server) => server.clone(),
        None => {
            let bootstrap = serde_saphyr::from_str(&args.read(BOOTSTRAP_FILE)?).ok();
            bootstrap
                .as_ref()
                .and_then(server_of)
                .with_context(|| format!("{BOOTSTRAP_FILE} names no server; pass --xds"))?
        }
    };
    loop {
        let current =
            Credentials { identity: args.read(IDENTITY_FILE)?.as_bytes().into(), roots: args.read(ROOTS_FILE)? };
        let fetched = renewal::fetch(&server, &current).await.map_err(|error| {
            anyhow!(
                "cannot renew the identity at {server}: {error:#}. If the server is up, make a new identity with \
                 `fleetgate bootstrap --out`, and the server's --state-dir or --kube"
            )
        });
        match fetched {
            Ok(fresh) if args.follow && current.is_as_good_as(&fresh) => {}
            Ok(fresh) => {
                args.replace(ROOTS_FILE, fresh.roots.as_bytes())?;
                args.replace(IDENTITY_FILE, fresh.identity.reveal())?;
                info!("renewed the identity; Envoy reloads it automatically");
            }
            Err(error) if args.follow => warn!("{error:#}"),
            Err(error) => return Err(error),
        }
        if !args.follow {
            return Ok(Outcome::Fine);
        }
        let until_due = current.renew_at().map(|at| Timestamp::now().duration_until(at).unsigned_abs());
        tokio::time::sleep((until_due.unwrap_or(MAX_CHECK_PERIOD) / 4).clamp(MIN_CHECK_PERIOD, MAX_CHECK_PERIOD)).await;
    }
}

impl Args {
    fn read(&self, name: &str) -> anyhow::Result<String> {
        let file = self.directory.join(name);
        fs::read_to_string(&file).with_context(|| {
            format!("cannot read {}, which `fleetgate bootstrap --out` writes for `mtls`", file.display())
        })
    }

    fn replace(&self, name: &str, content: &[u8]) -> anyhow::Result<()> {
        let file = self.directory.join(name);
        let written = fs::metadata(&file).and_then(|old| replace_file(&file, content, old.permissions().mode()));
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}
