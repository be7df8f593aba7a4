//! Builds the admin API's status message from the fleets, the Envoys and the refusals of this process.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::tunnels;
use crate::{
    api::Key,
    common::{FleetId, text::on_one_line},
    control::{self, Control, Hold, Undeployed},
    engine::{Engine, FleetView, Verdict},
    inspect::{
        proto::{self, count},
        resource,
    },
    ir::{Rule, Upstream},
    snapshot::{ResourceType, Snapshot, Version},
    xds::{Connection, ENVOY_TOO_OLD, SyncState},
};

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

pub fn status(control: &Control, asked: &proto::GetStatusRequest) -> proto::Status {
    let (engine, renderer) = (control.engine(), control.renderer());
    let staging = control.staging();
    let is_named = |verdict: &&Verdict| {
        let name = &verdict.key.name;
        [(&asked.namespace, &name.namespace), (&asked.name, &name.name)]
            .iter()
            .all(|(wanted, it)| wanted.is_empty() || **wanted == ***it)
    };
    let named: Option<BTreeSet<_>> = (!asked.namespace.is_empty() || !asked.name.is_empty())
        .then(|| engine.verdicts().filter(is_named).flat_map(|it| fleets_of(&engine, it)).collect());
    let is_wanted =
        |id: &String| (asked.fleet.is_empty() || *id == asked.fleet) && named.as_ref().is_none_or(|it| it.contains(id));

    let undeployed = control.undeployed.lock().clone();
    let forms = engine.domains().iter().map(|it| &it.form);
    let of_domains: HashMap<_, _> =
        forms.filter_map(|it| Some((it.own_fleet()?, undeployed.get(&it.rank.key)?))).collect();
    let described = |view: FleetView<'_>| {
        let snapshot = renderer.fleet(view.id)?.snapshot();
        let mut described = fleet(&view, snapshot);
        let of_domain = of_domains.get(view.id).copied().filter(|_| view.fleet.scope.is_dedicated);
        match of_domain.or(undeployed.get(&view.fleet.rank.key)).filter(|_| view.fleet.is_managed) {
            Some(Undeployed::Failed(cause)) => described.deployment_fault = on_one_line(cause),
            pending => described.is_deploying = pending.is_some(),
        }
        Some((described, (view.ir.clone(), snapshot)))
    };
    let mut fleets: Vec<_> =
        engine.fleets().filter(|view| is_wanted(&view.id.to_string())).filter_map(described).collect();
    let index_by_id: HashMap<_, _> =
        fleets.iter().enumerate().map(|(index, (fleet, _))| (fleet.id.clone(), index)).collect();
    let connections = control.registry.connections();
    for tunnel in tunnels::all(&engine, &connections) {
        for index in [&tunnel.hub, &tunnel.site].into_iter().filter_map(|id| index_by_id.get(id)) {
            fleets[*index].0.tunnels.push(tunnel.clone());
        }
    }
    let partial = engine.served_in_part();
    let mut refusals: Vec<_> =
        engine.verdicts().filter(is_named).filter_map(|it| refusal(it, partial.contains(&it.key))).collect();
    let outdated = outdated_envoys(&connections);
    if !outdated.is_empty() {
        refusals.extend(engine.verdicts().filter(is_named).filter_map(|it| unservable(&engine, it, &outdated)));
    }
    let mut envoys = Vec::new();
    for connection in connections.iter().filter(|it| is_wanted(&it.fleet)).cloned() {
        let mut why_no_canary = "";
        let (mut is_current, mut lacks_tunnel, report) = (false, false, &connection.report);
        let mut tunnel_state = String::new();
        let was_served = report.progress.iter().flatten().any(|it| it.sent.is_some());
        let mut has_answered = report.state == SyncState::UnknownFleet && (!was_served || report.answered.is_some());
        if let Some((fleet, (ir, snapshot))) = index_by_id.get(&connection.fleet).map(|index| &mut fleets[*index]) {
            fleet.connected_envoys += 1;
            fleet.synced_envoys += u32::from(connection.report.state == SyncState::Synced);
            let staged = connection.fleet.parse().ok().and_then(|id| staging.version_for(&id, &connection.node));
            why_no_canary = staged.and_then(|_| control::why_no_canary(&connection, &connections)).unwrap_or_default();
            [is_current, has_answered] =
                [report.applied, report.answered].map(|it| it == staged.or(Some(snapshot.routing_version())));
            let is_open = tunnels::is_open(ir, &connection);
            tunnel_state.extend(is_open.map(|it| if it { "Open" } else { "Closed" }));
            lacks_tunnel = ir.tunnel.as_ref().is_some_and(|end| Some(end.role()) != connection.tunnel_role);
        }
        envoys.push(proto::Envoy {
            why_no_canary: why_no_canary.to_owned(),
            is_current,
            has_answered,
            lacks_tunnel,
            tunnel_state,
            ..envoy(connection)
        });
    }
    // A resource with no fleet may have been meant for the one that was asked about.
    let is_on_wanted_fleet =
        |it: &proto::Refusal| asked.fleet.is_empty() || it.fleet.is_empty() || it.fleet == asked.fleet;
    let files = control.unreadable_files().into_iter().map(|fault| proto::UnreadableFile {
        file: on_one_line(&fault.place.file.to_string_lossy()),
        line: fault.place.line.unwrap_or(0),
        serves_older_form: engine
            .verdicts()
            .any(|it| it.origin.file.as_ref().is_some_and(|file| file.starts_with(&fault.place.file))),
        message: fault.message,
    });
    let missing = control.missing_fleets().into_iter().map(|fleet| proto::MissingFleet {
        id: fleet.id.to_string(),
        deleted_at: format!("{:.0}", fleet.deleted_at),
        is_directory_empty: fleet.is_directory_empty,
    });
    let turned_away = control.identities.denials.turned_away.callers().into_iter().map(|caller| proto::TurnedAway {
        address: caller.address.to_string(),
        fleet: caller.fleet.map(|id| id.to_string()).unwrap_or_default(),
        reason: format!("{:?}", caller.denial),
        message: caller.denial.message().to_owned(),
    });
    // An Envoy whose fleet is unknown may belong to the fleet that was asked about.
    let may_be_wanted = |it: &proto::TurnedAway| is_wanted(&it.fleet) || (it.fleet.is_empty() && named.is_none());
    let holds = staging.holds.iter().filter(|(key, _)| engine.verdict(key).is_some_and(|it| is_named(&it)));
    let takeovers = control.takeovers.lock().clone().0.into_iter().filter(|((fleet, winner, loser), _)| {
        is_wanted(&fleet.to_string())
            && [winner, loser].into_iter().filter_map(|it| engine.verdict(it)).any(|it| is_named(&it))
    });
    let takeovers = takeovers.map(|((fleet, winner, loser), it)| proto::Takeover {
        winner: Some(resource(&winner)),
        loser: Some(resource(&loser)),
        fleet: fleet.to_string(),
        time: format!("{:.0}", it.time),
        message: it.message,
    });
    proto::Status {
        takeovers: takeovers.collect(),
        is_one_replica: control.source().is_some(),
        replicas: Vec::new(),
        rollouts: holds.map(rollout).filter(|it| is_wanted(&it.fleet)).collect(),
        store_faults: control.recorder.faults(),
        missing_fleets: missing.filter(|it| is_wanted(&it.id)).collect(),
        turned_away: turned_away.filter(may_be_wanted).collect(),
        fleets: fleets.into_iter().map(|(fleet, _)| fleet).collect(),
        envoys,
        refusals: refusals.into_iter().filter(is_on_wanted_fleet).collect(),
        unreadable_files: files.collect(),
        revision: control.revision().to_string(),
        server_version: env!("CARGO_PKG_VERSION").to_owned(),
    }
}

fn rollout((key, hold): (&Key, &Hold)) -> proto::Rollout {
    proto::Rollout {
        kind: key.kind.as_str().to_owned(),
        namespace: key.name.namespace.to_string(),
        name: key.name.name.to_string(),
        fleet: hold.fleet.to_string(),
        revision: hold.revision.clone(),
        stable_revision: hold.progress.stable.clone(),
        is_rolled_back: hold.rolled_back.is_some(),
        canaries: hold
            .progress
            .canaries
            .get(hold.progress.step)
            .filter(|_| hold.rolled_back.is_none())
            .cloned()
            .unwrap_or_default(),
        message: hold.message(),
    }
}

/// Returns, for each fleet that has any, one connected Envoy that is too old for some routes.
fn outdated_envoys(connections: &[Connection]) -> HashMap<FleetId, &Connection> {
    let outdated = connections.iter().rev().filter(|it| it.is_older_envoy());
    outdated.filter_map(|connection| Some((connection.fleet.parse().ok()?, connection))).collect()
}

/// Returns a refusal for a route that a connected Envoy is too old to serve. Such a route is not live, even though the
/// engine has accepted it.
fn unservable(engine: &Engine, verdict: &Verdict, outdated: &HashMap<FleetId, &Connection>) -> Option<proto::Refusal> {
    let envoy = outdated.get(verdict.fleet.as_ref()?).filter(|_| engine.needs_recent_envoy(&verdict.key))?;
    Some(proto::Refusal { reason: ENVOY_TOO_OLD.to_owned(), message: envoy.why_too_old(), ..blank_refusal(verdict) })
}

/// Returns the fleets that serve a resource. They include the sites that a route reaches through a tunnel, since the
/// route is live only once those have it too.
fn fleets_of(engine: &Engine, verdict: &Verdict) -> Vec<String> {
    let Some(route) = engine.route(&verdict.key) else {
        return engine.fleets_shaped_by(&verdict.key).iter().map(ToString::to_string).collect();
    };
    let sites = route.form.by_host.rules().flat_map(Rule::destinations).filter_map(Upstream::site);
    route.fleets.iter().copied().chain(sites).map(ToString::to_string).collect()
}

/// Describes a fleet. The caller fills in its tunnels and the counts of its Envoys.
fn fleet(view: &FleetView, snapshot: &Snapshot) -> proto::Fleet {
    let certificates = view.all_expiries().map(|(secret, expires)| proto::Certificate {
        secret: secret.to_string(),
        expires: expires.to_string(),
        expires_soon: Timestamp::now().duration_until(*expires) < EXPIRY_NOTICE,
    });
    // The clusters that only make Envoy fetch a filter's secrets, or that lead to token buckets, do not count.
    let secret_holders = view.ir.secrets.values().filter(|it| it.reference.is_generic()).count();
    proto::Fleet {
        id: view.id.to_string(),
        version: snapshot.version().to_string(),
        ports: view.fleet.settings.ports.iter().map(|port| port.get().into()).collect(),
        routes: count(view.routes),
        clusters: count(snapshot[ResourceType::Cluster].len() - secret_holders - view.ir.local_rates.len()),
        urls: view.urls(&[]),
        certificates: certificates.collect(),
        hint: view.hint().unwrap_or_default().to_owned(),
        ..Default::default()
    }
}

fn envoy(connection: Connection) -> proto::Envoy {
    let shown = |version: Option<Version>| version.map(|it| it.to_string()).unwrap_or_default();
    let subscriptions = ResourceType::ALL.into_iter().zip(connection.report.progress).filter_map(|(kind, progress)| {
        let progress = progress?;
        let (rejected, error) = progress.rejected.unzip();
        Some(proto::Subscription {
            r#type: kind.service().to_owned(),
            sent_version: shown(progress.sent),
            acked_version: shown(progress.acked),
            rejected_version: shown(rejected),
            error: error.as_deref().unwrap_or_default().to_owned(),
        })
    });
    proto::Envoy {
        id: connection.node,
        fleet: connection.fleet,
        address: connection.address.to_string(),
        authentication: connection.authentication.to_owned(),
        protocol: connection.protocol.as_str().to_owned(),
        envoy_version: connection.envoy_version,
        connected_at: format!("{:.0}", connection.since),
        state: connection.report.state.as_str().to_owned(),
        subscriptions: subscriptions.collect(),
        ..Default::default()
    }
}

fn refusal(verdict: &Verdict, is_partial: bool) -> Option<proto::Refusal> {
    Some(proto::Refusal {
        reason: verdict.reason()?.as_str().to_owned(),
        message: verdict.message(),
        serves_older_form: verdict.serves_older_form,
        is_partial,
        ..blank_refusal(verdict)
    })
}

/// Returns a refusal in which only the resource and its fleet are set.
fn blank_refusal(verdict: &Verdict) -> proto::Refusal {
    proto::Refusal {
        kind: verdict.key.kind.as_str().to_owned(),
        namespace: verdict.key.name.namespace.to_string(),
        name: verdict.key.name.name.to_string(),
        fleet: verdict.fleet.as_ref().map(ToString::to_string).unwrap_or_default(),
        ..Default::default()
    }
}
