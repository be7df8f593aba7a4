//! `fleetgate rollout` shows a fleet's staged rollouts, or ends them. It ends them by writing to the store of revisions,
//! since the admin API is read-only.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use tracing::warn;

use super::{
    history::resource,
    live::{Client, LiveArgs},
    outcome::Outcome,
    output::{self, ReportFormat},
    state::StateArgs,
    status::rollout_text,
};
use crate::{
    api::Key,
    common::FleetId,
    control::{DirectoryStore, Recorder, Segments},
    inspect::proto,
    kube::ClusterStore,
    revision::{self, Entry},
};

const FOLLOW_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// What to do with the fleet's rollouts
    #[arg(value_enum)]
    action: Action,
    /// Act only on this resource
    #[arg(value_name = "KIND/NAMESPACE/NAME", value_parser = resource)]
    resource: Option<Key>,
    /// The fleet, as `<name>.<namespace>`
    #[arg(long, value_name = "ID")]
    fleet: FleetId,
    /// The output format of `status`
    #[arg(short, long, env = "FLEETGATE_OUTPUT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Show the edits that are being rolled out, or were rolled back
    Status,
    /// Give those edits to every Envoy now
    Promote,
    /// Roll back the edits that are being rolled out
    Abort,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    if args.action == Action::Status {
        return status(&args).await;
    }
    let mut ended = Vec::new();
    let place = if args.live.kube {
        let (store, recorder) = ClusterStore::read(args.live.namespace.as_deref()).await?;
        ended = end(&args, &recorder, &store).await?;
        "the cluster".to_owned()
    } else {
        for store in DirectoryStore::all_in(&args.state.directory()?) {
            let recorder = Recorder::default();
            store.read_into(&recorder);
            ended.extend(end(&args, &recorder, &store).await?);
        }
        args.state.directory()?.display().to_string()
    };
    let is_promotion = args.action == Action::Promote;
    if ended.is_empty() {
        bail!(
            "the store in {place} has no such edit of fleet `{}` that is being rolled out{}; if `fleetgate rollout status` shows one, pass the server's --state-dir or --kube",
            args.fleet,
            if is_promotion { " or was rolled back" } else { "" }
        );
    }
    // The server reads the store a moment later. The change stands even if no server can be asked.
    let following = tokio::time::timeout(FOLLOW_TIME, async {
        let is_pending =
            |it: &proto::Rollout| ended.iter().any(|key| is_named(it, key)) && (is_promotion || !it.is_rolled_back);
        while ask(&args).await.is_ok_and(|status| status.rollouts.iter().any(is_pending)) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    if following.await.is_err() {
        warn!("the server has not followed the store in {place} yet; check its log, and `fleetgate rollout status`");
    }
    let verb = if is_promotion { "is promoted" } else { "is rolled back" };
    output::print(&ended.iter().map(|key| format!("{key} {verb}.\n")).collect::<String>()).map(|()| Outcome::Fine)
}

fn is_named(rollout: &proto::Rollout, key: &Key) -> bool {
    [&*rollout.kind, &rollout.namespace, &rollout.name] == [key.kind.as_str(), &key.name.namespace, &key.name.name]
}

async fn ask(args: &Args) -> anyhow::Result<proto::Status> {
    let asked = proto::GetStatusRequest { fleet: args.fleet.to_string(), ..Default::default() };
    args.live.ask(async |mut client: Client| client.get_status(asked.clone()).await).await
}

async fn status(args: &Args) -> anyhow::Result<Outcome> {
    let mut status = ask(args).await?;
    if status.fleets.is_empty() {
        bail!("no fleet `{}` is served; correct --fleet", args.fleet);
    }

    status.rollouts.retain(|it| args.resource.as_ref().is_none_or(|key| is_named(it, key)));
    match args.output {
        ReportFormat::Json => output::print_json(&serde_json::json!({"rollouts": status.rollouts}))?,
        ReportFormat::Text if status.rollouts.is_empty() => {
            output::print("No edit is being rolled out, and none is rolled back.\n")?
        }
        ReportFormat::Text => output::print(&status.rollouts.iter().map(rollout_text).collect::<String>())?,
    }
    Ok(Outcome::fine_if(!status.rollouts.iter().any(|it| it.is_rolled_back)))
}

/// Returns the resources whose rollout it has ended.
async fn end(args: &Args, recorder: &Recorder, segments: &impl Segments) -> anyhow::Result<Vec<Key>> {
    let now = Timestamp::now();
    let (outcome, message) = match args.action {
        Action::Promote => {
            (revision::Outcome::Accepted, format!("promoted by `fleetgate rollout promote` at {now:.0}"))
        }
        _ => (revision::Outcome::RolledBack, format!("`fleetgate rollout abort` was run at {now:.0}")),
    };
    let (plan, keys) = {
        let mut store = recorder.store();
        let is_meant =
            |it: &Entry| it.is_held() && it.outcome != outcome && it.fleets.contains(&args.fleet.to_string());
        let all = store.history.all().filter(|(key, entries)| {
            args.resource.as_ref().is_none_or(|it| it == *key) && entries.last().is_some_and(is_meant)
        });
        let keys: Vec<_> = all.map(|(key, _)| key.clone()).collect();
        let decide = |entry: &mut Entry| {
            let earlier = (entry.outcome == revision::Outcome::RolledBack)
                .then(|| format!(". It had been rolled back, since {}", entry.message));
            entry.set_outcome(outcome, message.clone() + &earlier.unwrap_or_default(), now);
        };
        keys.iter().for_each(|key| store.history.edit_latest(key, decide));
        (store.additions(now), keys)
    };
    for segment in plan {
        segments.write(&segment).await.map_err(|cause| anyhow!("cannot write to the store of revisions: {cause}"))?;
    }
    Ok(keys)
}
