//! An engine's routing, as the admin API gives it.

use std::collections::BTreeMap;

use super::{describe, policies};
use crate::{
    engine::{
        Engine, REVERSE_TUNNEL, Verdict,
        survey::{Contents, DoorSurvey, Group, HostSurvey, Standing},
    },
    model::{DoorUse, FleetId, Host, PublicAddress, Termination, Tunnel},
    proto,
    render::{guard, listener_parts},
};

pub fn survey(engine: &Engine) -> proto::Routing {
    let unserved =
        engine.unserved_fleets().into_iter().map(|(id, message)| proto::UnservedFleet { id: id.to_string(), message });
    let mut routing = proto::Routing {
        fleets: engine.fleets().filter_map(|view| fleet(engine, view.id)).collect(),
        operator_namespaces: engine.options().trust.0.iter().flatten().cloned().collect(),
        feature_gates: engine.options().gates.reverse_tunnel.then(|| REVERSE_TUNNEL.to_owned()).into_iter().collect(),
        unserved_fleets: unserved.collect(),
        ..Default::default()
    };
    for verdict in engine.verdicts() {
        let route = engine.route(&verdict.key);
        let fleets: Vec<_> = route.iter().flat_map(|it| &it.fleets).map(ToString::to_string).collect();
        // Otherwise it is no route, or another controller's.
        if fleets.is_empty() && verdict.is_accepted() {
            continue;
        }
        if let Some(route) = route.as_ref().filter(|_| fleets.is_empty()) {
            let claims = &route.form.claims;
            routing.unserved.extend(claims.hosts().map(|host| {
                let paths = claims.of_host(host);
                let groups = paths.iter().map(|rules| Group::of(&verdict.key, rules.clone(), Standing::Own));
                let survey = HostSurvey { host, guards: Vec::new(), groups: groups.collect() };
                describe::host(engine, &survey, &PublicAddress::default())
            }));
        }
        let why = route.filter(|_| !fleets.is_empty()).map(|it| it.ground.to_string()).unwrap_or_default();
        routing.placements.push(placement(verdict, fleets, why));
    }
    routing
}

fn placement(verdict: &Verdict, fleets: Vec<String>, why: String) -> proto::Placement {
    proto::Placement {
        resource: Some(describe::resource(&verdict.key)),
        fleets,
        why,
        reason: verdict.reason().map(|reason| reason.as_str().to_owned()).unwrap_or_default(),
        message: verdict.message(),
        serves_older_form: verdict.serves_older_form,
    }
}

fn fleet(engine: &Engine, id: &FleetId) -> Option<proto::FleetRouting> {
    let survey = engine.survey(id)?;
    let settings = survey.settings;
    let described = |hosts: &[HostSurvey]| -> Vec<_> {
        hosts.iter().map(|host| describe::host(engine, host, &settings.public)).collect()
    };
    let tables = match &survey.contents {
        Contents::Fleet(termination, hosts) => {
            vec![proto::Table { port: 0, entrances: entrances(termination), hosts: described(hosts) }]
        }
        Contents::Gateway(doors) => {
            let table = |doors: &[DoorSurvey]| proto::Table {
                port: doors[0].door.port.get().into(),
                entrances: entrances_of_doors(engine, doors),
                hosts: doors.iter().flat_map(|it| described(&it.hosts)).collect(),
            };
            doors.chunk_by(|a, b| a.door.port == b.door.port).map(table).collect()
        }
    };
    let listeners = survey.listeners.iter().map(|(port, encoded)| {
        let (rest, chains) = listener_parts(encoded);
        let chains = chains.into_iter().map(|(name, it)| proto::FilterChain { name, digest: policies::digest(&it) });
        proto::Listener { port: port.get().into(), digest: policies::digest(&rest), chains: chains.collect() }
    });
    Some(proto::FleetRouting {
        id: id.to_string(),
        tables,
        listeners: listeners.collect(),
        merges_slashes: settings.merge_slashes,
        escaped_slashes: format!("{:?}", settings.escaped_slashes),
        trusts_forwarded_scheme: settings.front.trusted_hops > 0,
        trusts_current_user: settings.front.trusts_current_user,
        tunnel: match &settings.tunnel {
            Some(Tunnel::Hub { accept_port }) => format!("accepts sites on port {accept_port}"),
            Some(Tunnel::Site { hub, address }) => format!("dials {hub} at {address}"),
            None => String::new(),
        },
        may_have_tls_in_front: settings.public.is_scheme_forwarded,
    })
}

fn plain() -> proto::Entrance {
    proto::Entrance { mark: guard::PLAIN_MARK.to_owned(), ..Default::default() }
}

fn entrances(termination: &Termination) -> Vec<proto::Entrance> {
    let secure = termination.handshakes.iter().map(|(name, handshake)| proto::Entrance {
        server_name: name.to_string(),
        mark: guard::tls_mark(handshake.validation.as_deref()),
        rule: None,
        client_check: handshake.validation.as_deref().map(policies::client_validation),
    });
    [plain()].into_iter().chain(secure).collect()
}

/// `doors` share a port, and are all plain or all TLS.
fn entrances_of_doors(engine: &Engine, doors: &[DoorSurvey]) -> Vec<proto::Entrance> {
    if *doors[0].usage == DoorUse::Http {
        return vec![plain()];
    }
    let mut by_name = BTreeMap::new();
    for DoorSurvey { door, usage, tls_routes, .. } in doors {
        let entrance = |name: &Host, rule| proto::Entrance {
            server_name: name.to_string(),
            mark: if usage.speaks_http() { name.to_string() } else { String::new() },
            rule,
            client_check: usage.secure().and_then(|it| it.check.as_ref()).map(policies::peer_check),
        };
        by_name.insert(&door.hostname, entrance(&door.hostname, None));
        for (host, owner, rule) in tls_routes {
            by_name
                .insert(host, entrance(host, Some(describe::tls_rule(engine, owner, rule, usage.secure().is_some()))));
        }
    }
    by_name.into_values().collect()
}
