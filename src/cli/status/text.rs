//! This module formats the status as text for people to read.

use jiff::Timestamp;

use super::{overview::Overview, traffic};
use crate::{cli::output, inspect::proto};

const SHOWN_VERSION_CHARS: usize = 12;

pub fn text(overview: &Overview) -> anyhow::Result<String> {
    let fleets = overview.fleets.iter().map(|fleet| {
        let proto::Fleet { id, routes, synced_envoys, connected_envoys, version, .. } = fleet;
        let ports = fleet.ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        format!("{id}\t{ports}\t{routes}\t{synced_envoys}/{connected_envoys}\t{version:.SHOWN_VERSION_CHARS$}")
    });
    let in_last_column = |text: &str| if overview.replicas.is_empty() { String::new() } else { format!("\t{text}") };
    let envoys = overview.envoys.iter().map(|envoy| {
        let proto::Envoy { id, fleet, address, protocol, authentication, envoy_version, state, .. } = envoy;
        format!(
            "{id}\t{fleet}\t{address}\t{protocol}\t{authentication}\t{envoy_version}\t{state}{}",
            in_last_column(&envoy.replica)
        )
    });
    let replicas =
        overview.replicas.iter().map(|proto::Replica { name, version, envoys, error }| match error.as_str() {
            "" => format!("{name}\t{version}\t{envoys}"),
            _ => format!("{name}\t?\t?"),
        });
    let mut tunnels: Vec<_> = overview
        .fleets
        .iter()
        .flat_map(|fleet| &fleet.tunnels)
        .map(|it| {
            let proto::Tunnel { hub, site, address, upstreams, hub_envoys, site_envoys, open_envoys } = it;
            format!("{site}\t{open_envoys}/{site_envoys}\t{hub}\t{hub_envoys}\t{address}\t{}", upstreams.join(" "))
        })
        .collect();
    // Both the hub and the site list each tunnel.
    tunnels.sort();
    tunnels.dedup();
    let faults: String = faults(overview).collect();
    let envoy_heading = format!("ENVOY\tFLEET\tADDRESS\tPROTOCOL\tPROOF\tVERSION\tSTATE{}", in_last_column("REPLICA"));
    let sections = [
        section("REPLICA\tVERSION\tENVOYS", replicas.collect(), "")?,
        section("FLEET\tPORTS\tROUTES\tSYNCED\tVERSION", fleets.collect(), "No fleet is served.\n")?
            + &overview.fleets.iter().flat_map(remarks).collect::<String>(),
        section("SITE\tOPEN\tHUB\tENVOYS\tTUNNEL TO\tUPSTREAMS", tunnels, "")?,
        section(&envoy_heading, envoys.collect(), "No Envoy is connected.\n")?,
        overview.traffic.as_ref().map(traffic::tables).transpose()?.unwrap_or_default(),
        overview.traffic.iter().map(traffic::troubles).collect(),
        overview.rollouts.iter().map(rollout_text).chain(notices(overview)).collect(),
        if faults.is_empty() { "Nothing is refused.\n".to_owned() } else { faults },
    ];
    Ok(sections.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n"))
}

fn remarks(proto::Fleet { id, urls, certificates, hint, .. }: &proto::Fleet) -> impl Iterator<Item = String> {
    let urls = (!urls.is_empty()).then(|| format!("URL {id}: {}\n", urls.join(" ")));
    let certificates = certificates.iter().map(move |it| {
        let proto::Certificate { secret, expires, .. } = it;
        match (expires.parse().is_ok_and(|at: Timestamp| at < Timestamp::now()), it.expires_soon) {
            (true, _) => format!("EXPIRED {id}: {secret} expired {expires}; renew it\n"),
            (false, true) => format!("EXPIRING {id}: {secret} expires {expires}; renew it\n"),
            (false, false) => format!("CERTIFICATE {id}: {secret} expires {expires}\n"),
        }
    });
    urls.into_iter().chain(certificates).chain((!hint.is_empty()).then(|| format!("HINT {id}: {hint}\n")))
}

pub fn rollout_text(it: &proto::Rollout) -> String {
    let state = if it.is_rolled_back { "ROLLED BACK" } else { "ROLLING OUT" };
    format!("{state} {} {}/{} on {}\n  {}\n", it.kind, it.namespace, it.name, it.fleet, it.message)
}

/// These notices do not keep any configuration from being live.
fn notices(overview: &Overview) -> impl Iterator<Item = String> {
    let no_canaries = overview.envoys.iter().filter(|it| !it.why_no_canary.is_empty());
    let no_canaries = no_canaries.map(|it| {
        format!("NEVER A CANARY: Envoy {} of {} at {}\n  {}\n", it.id, it.fleet, it.address, it.why_no_canary)
    });
    let takeovers =
        overview.takeovers.iter().map(|it| format!("TAKEN OVER on {} at {}\n  {}\n", it.fleet, it.time, it.message));
    takeovers.chain(no_canaries).chain(
        overview.store_faults.iter().map(|it| format!("REVISIONS AT RISK (the current forms go on serving)\n  {it}\n")),
    )
}

fn faults(overview: &Overview) -> impl Iterator<Item = String> {
    let refusals = overview.refusals.iter().map(|it| {
        let note = if it.serves_older_form { "; its last accepted form goes on serving" } else { "" };
        let state = if it.is_partial { "PARTIAL" } else { "REFUSED" };
        format!("{state} {} {}/{} ({}{note})\n  {}\n", it.kind, it.namespace, it.name, it.reason, it.message)
    });
    let files = overview.unreadable_files.iter().map(|it| {
        let line = if it.line > 0 { format!(":{}", it.line) } else { String::new() };
        let served = if it.serves_older_form {
            "what was last read from it goes on serving"
        } else {
            "nothing from it is served"
        };
        format!("UNREADABLE {}{line} ({served})\n  {}\n", it.file, it.message)
    });
    let nacks = overview.envoys.iter().flat_map(|envoy| {
        let rejected = envoy.subscriptions.iter().filter(|it| !it.rejected_version.is_empty());
        rejected.map(|it| format!("REJECTED {} by Envoy {} of {}\n  {}\n", it.r#type, envoy.id, envoy.fleet, it.error))
    });
    let unreachable = overview.replicas.iter().filter(|it| !it.error.is_empty());
    let unreachable =
        unreachable.map(|it| format!("UNREACHABLE {} (its Envoys are not shown)\n  {}\n", it.name, it.error));
    let without_tunnel = overview.envoys.iter().filter(|it| it.lacks_tunnel).map(|it| {
        format!(
            "NO TUNNEL for Envoy {} of {}\n  restart it from a new `fleetgate bootstrap --out`, with an `mtls` \
             identity\n",
            it.id, it.fleet
        )
    });
    let closed = overview.envoys.iter().filter(|it| it.tunnel_state == "Closed").map(|it| {
        let remedy = "check that the hub runs, and that this Envoy reaches the address in its fleet's `tunnel`";
        format!("TUNNEL DOWN for Envoy {} of {}\n  {remedy}\n", it.id, it.fleet)
    });
    let absent = overview.tunnels_in_use().filter(|it| it.site_envoys == 0).map(|it| {
        format!(
            "TUNNEL DOWN for {}\n  none of its Envoys is connected to fleetgate with a bootstrap that includes the \
             tunnel; start one\n",
            it.site
        )
    });
    let missing = overview.missing_fleets.iter().map(|proto::MissingFleet { id, deleted_at, is_directory_empty }| {
        let cause = if *is_directory_empty { "the directory is empty" } else { "no file defines it" };
        format!(
            "MISSING fleet {id} (its Envoys keep their routes and identities until {deleted_at})\n  {cause}; restore its manifest, or delete it now with `fleetgate revoke --fleet {id}`\n"
        )
    });
    let turned_away = overview.turned_away.iter().map(|proto::TurnedAway { address, fleet, reason, message }| {
        let of_fleet = if fleet.is_empty() { String::new() } else { format!(" of {fleet}") };
        format!("TURNED AWAY an Envoy{of_fleet} at {address} ({reason})\n  {message}\n")
    });
    let idle = overview.envoys_without_fleet().map(|proto::Envoy { id, fleet, .. }| {
        let cause = match overview.fleets.iter().any(|it| it.id == *fleet) {
            true => {
                "its identity is revoked, or belongs to an earlier fleet with this id; make a new one with \
                 `fleetgate bootstrap --out`"
            }
            false => "no fleet with this id is served; define or correct the fleet, or correct node.cluster",
        };
        format!("UNKNOWN FLEET {fleet} of Envoy {id}\n  {cause}\n")
    });
    let of_envoys = turned_away.chain(idle).chain(nacks);
    let undeployed = overview.fleets.iter().filter(|it| !it.deployment_fault.is_empty());
    refusals
        .chain(files)
        .chain(undeployed.map(|it| format!("NOT DEPLOYED {}\n  {}\n", it.id, it.deployment_fault)))
        .chain(missing)
        .chain(of_envoys)
        .chain(without_tunnel)
        .chain(closed)
        .chain(absent)
        .chain(unreachable)
}

fn section(heading: &str, rows: Vec<String>, if_empty: &str) -> anyhow::Result<String> {
    if rows.is_empty() { Ok(if_empty.to_owned()) } else { output::table([heading.to_owned()].into_iter().chain(rows)) }
}
