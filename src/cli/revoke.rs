//! `fleetgate revoke` revokes every identity of a fleet that is served from files.

use std::thread;

use anyhow::ensure;

use super::{outcome::Outcome, output, state::StateArgs};
use crate::{
    common::{FleetId, text::listed},
    control::POLL_PERIOD,
    identity::state,
};

#[derive(clap::Args)]
pub struct Args {
    /// The fleet, as `<name>.<namespace>`
    // This flag reads no environment variable, so one that was set for another command cannot choose the fleet.
    #[arg(long, value_name = "ID")]
    fleet: FleetId,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(Args { fleet, state }: &Args) -> anyhow::Result<Outcome> {
    let state_dir = state.directory()?;
    let (served, incarnation) = (state::served_fleets(&state_dir), state::deletions(&state_dir, fleet)?);
    // Success with a misspelt id, or in the wrong directory, would leave a leaked identity valid unnoticed.
    ensure!(
        served.contains_key(fleet) || incarnation > 0,
        "no server with the state directory {} has served fleet `{fleet}`, and the fleets recorded there are: {}; \
         correct --fleet or --state-dir. In a cluster, delete the fleet to revoke its identities",
        state_dir.display(),
        listed(served.keys(), "and")
    );
    let highest = incarnation.max(served.get(fleet).copied().unwrap_or(0));
    state::set_incarnation(&state_dir, fleet, highest.saturating_add(1))?;
    // Servers poll the state directory, and the caller expects them to have seen the revocation when this returns.
    thread::sleep(POLL_PERIOD * 3);
    output::print(&format!(
        "Every identity of fleet `{fleet}` is revoked. Make new ones with `fleetgate bootstrap --out`. An Envoy that \
         connects in plaintext has no identity, and is not affected.\n"
    ))?;
    Ok(Outcome::Fine)
}
