//! This module defines `--state-dir`, where fleetgate keeps its keys outside a cluster.

use std::{env, path::PathBuf};

use anyhow::Context;

use crate::{engine::RootKey, identity::keys};

#[derive(clap::Args)]
pub struct StateArgs {
    /// Without --kube, the directory in which fleetgate keeps its keys and revisions; the systemd unit uses /var/lib/fleetgate [default: $XDG_STATE_HOME/fleetgate, or ~/.local/state/fleetgate]
    #[arg(long, env = "FLEETGATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateArgs {
    pub fn directory(&self) -> anyhow::Result<PathBuf> {
        let state_home = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let usual = || Some(state_home.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("fleetgate"));
        self.state_dir
            .clone()
            .or_else(usual)
            .context("fleetgate has no home directory to store its keys in; pass --state-dir")
    }

    /// Reads or creates the root key. A failure affects only the routes that need the key.
    pub fn root_key(&self) -> RootKey {
        RootKey::Read(self.directory().map_err(|error| error.to_string()).and_then(|directory| {
            keys::read_or_make(&directory).map_err(|error| {
                format!(
                    "fleetgate cannot store the cookie key in {}: {error}; make that directory usable or change \
                     --state-dir, and restart fleetgate",
                    directory.display()
                )
            })
        }))
    }
}
