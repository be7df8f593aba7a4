//! Describes the IR of each fleet, and the verdicts on the routes, in the messages of the admin API.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    describe::{self, Describer},
    details::LongValues,
    fleet_service, fleet_settings, policies, proto, summary,
};
use crate::{
    api::{Key, Kind},
    common::{FleetId, text::on_one_line},
    compile::{Platform, field_of},
    engine::{Engine, FleetView, REVERSE_TUNNEL, Verdict},
    ir::{
        self, FleetSettings, ListenAddress, NetworkFilter, PLAIN_MARK, Rule, RuleGroup, RuleState, Tunnel, VirtualHost,
    },
    render::drained_parts,
};

pub fn config_dump(engine: &Engine) -> proto::Routing {
    let locate = |rule: &Rule| locate(engine, rule);
    let (long_values, platform) = (LongValues::default(), engine.options().platform);
    let describe_fleet = |view: FleetView| {
        let mut described = fleet(view.id, &Describer { fleet: view.ir, locate: &locate, long_values: &long_values });
        described.domains = view.fleet.scope.domains.iter().map(ToString::to_string).collect();
        described.settings.extend(fleet_service::settings(view.fleet));
        described.service_ports = fleet_service::ports(view.fleet);
        described
    };
    let unserved =
        engine.unserved_fleets().into_iter().map(|(id, message)| proto::UnservedFleet { id: id.to_string(), message });
    let mut routing = proto::Routing {
        fleets: engine.fleets().map(describe_fleet).collect(),
        operator_namespaces: engine.options().trust.0.iter().flatten().cloned().collect(),
        feature_gates: engine.options().gates.reverse_tunnel.then(|| REVERSE_TUNNEL.to_owned()).into_iter().collect(),
        unserved_fleets: unserved.collect(),
        platform: format!("{platform:?}"),
        external_names: engine.options().external_names.iter().map(ToString::to_string).collect(),
        certificates: certificates(engine),
        ..Default::default()
    };
    for verdict in engine.verdicts() {
        let route = engine.route(&verdict.key);
        let fleets: Vec<_> = route.iter().flat_map(|it| &it.fleets).map(ToString::to_string).collect();
        // An accepted resource without a fleet is either not a route, or belongs to another controller.
        if fleets.is_empty() && verdict.is_accepted() {
            continue;
        }
        if let Some(route) = route.as_ref().filter(|_| fleets.is_empty()) {
            let by_host = &route.form.by_host;
            routing.unserved.extend(by_host.hosts().map(|host| {
                let fallbacks = by_host
                    .of_host(host)
                    .iter()
                    .map(|rules| RuleGroup { rules: rules.clone(), state: RuleState::Own })
                    .collect();
                let describer = Describer { fleet: &ir::Fleet::default(), locate: &locate, long_values: &long_values };
                describer.host(host, &VirtualHost { fallbacks, ..VirtualHost::default() })
            }));
        }
        let in_cluster = route.as_ref().filter(|_| platform == Platform::Kubernetes);
        let created = route.as_ref().and_then(|it| it.form.rank.known_creation());
        let pinned_fleet = in_cluster.and_then(|_| engine.named_fleet(&verdict.key));
        let why = route.filter(|_| !fleets.is_empty()).map(|it| it.assignment_reason.to_string()).unwrap_or_default();
        routing.placements.push(proto::Placement {
            pinned_fleet: pinned_fleet.map(ToString::to_string).unwrap_or_default(),
            created: created.map(|it| it.to_string()).unwrap_or_default(),
            ..placement(verdict, fleets, why)
        });
    }
    routing.long_values = long_values.into_messages();
    routing
}

fn certificates(engine: &Engine) -> Vec<proto::ServerCertificate> {
    let secrets: BTreeSet<_> = engine.fleets().flat_map(|view| view.all_expiries()).map(|(name, _)| name).collect();
    let described = secrets.into_iter().filter_map(|name| {
        let certificate = engine.certificate(name)?;
        Some(proto::ServerCertificate {
            secret: Some(describe::resource(&Key { kind: Kind::Secret, name: name.clone() })),
            names: certificate.names.iter().map(ToString::to_string).collect(),
            is_rsa: certificate.algorithm == ir::KeyAlgorithm::Rsa,
        })
    });
    described.collect()
}

fn placement(verdict: &Verdict, fleets: Vec<String>, why: String) -> proto::Placement {
    proto::Placement {
        resource: Some(describe::resource(&verdict.key)),
        fleets,
        why,
        reason: verdict.reason().map(|reason| reason.as_str().to_owned()).unwrap_or_default(),
        message: verdict.message(),
        serves_older_form: verdict.serves_older_form,
        warnings: verdict.findings.warnings.iter().map(|it| it.message.clone()).collect(),
        ..Default::default()
    }
}

/// Finds where a rule is written. The IR has no files or lines, since moving a manifest changes nothing that is served.
fn locate(engine: &Engine, rule: &Rule) -> proto::Source {
    let field = field_of(rule);
    let place = || {
        let key = Key { kind: rule.source.kind.parse().ok()?, name: rule.source.name.clone() };
        let origin = &engine.verdict(&key)?.origin;
        let place = origin.place_of(&field)?;
        let in_document = origin.document_after.zip(engine.route(&key)?.form.document_line(rule));
        Some((place.file, in_document.map(|(start, line)| start.saturating_add(line)).or(place.line)))
    };
    let (file, line) = place().map(|(file, line)| (on_one_line(&file.to_string_lossy()), line)).unwrap_or_default();
    proto::Source { field: field.to_string(), file, line: line.unwrap_or(0) }
}

fn fleet(id: &FleetId, describer: &Describer) -> proto::FleetRouting {
    let (fleet, settings) = (describer.fleet, &describer.fleet.settings);
    // Unless the fleet is a Gateway, all of its ports have the same filter chains and the same route table.
    let by_table: BTreeMap<_, _> = fleet.listeners.iter().map(|it| (it.gateway_port, it)).collect();
    let tables = by_table.into_iter().map(|(port, listener)| proto::Table {
        port: port.map_or(0, |port| port.get().into()),
        entrances: entrances(listener, describer),
        hosts: fleet.route_tables.get(&port).map(|table| hosts(table, describer)).unwrap_or_default(),
    });
    proto::FleetRouting {
        id: id.to_string(),
        tables: tables.collect(),
        listeners: listener_digests(fleet),
        layer_4_listeners: fleet
            .layer_4_listeners
            .iter()
            .map(|it| proto::Layer4Listener {
                scheme: it.scheme().to_owned(),
                port: it.gateway_port.get().into(),
                rule: it.route.as_ref().map(|route| describer.layer_4_route(route, None)),
            })
            .collect(),
        merges_slashes: settings.merge_slashes,
        escaped_slashes: format!("{:?}", settings.escaped_slashes),
        trusts_forwarded_scheme: settings.front.trusts_proxies(),
        has_trusted_cidrs: !settings.front.trusted_cidrs.is_empty(),
        has_table_per_host: settings.layout == ir::TableLayout::PerHost,
        has_explicit_layout: !settings.is_layout_automatic,
        public_ports: [settings.public.http_port, settings.public.https_port].map(|it| it.get().into()).into(),
        domains: Vec::new(),
        service_ports: Vec::new(),
        trusts_current_user: settings.front.trusts_current_user,
        tunnel: match &settings.tunnel {
            Some(Tunnel::Hub { accept_port }) => format!("accepts sites on port {accept_port}"),
            Some(Tunnel::Site { hub, address }) => format!("dials {hub} at {address}"),
            None => String::new(),
        },
        may_have_tls_in_front: settings.public.is_scheme_forwarded,
        settings: fleet_settings::other_than_defaults(settings),
    }
}

fn hosts(table: &ir::RouteTable, describer: &Describer) -> Vec<proto::VirtualHost> {
    let describe = |name, host: &VirtualHost| {
        describer.host(name, host.with_inherited_rules(name, table).as_ref().unwrap_or(host))
    };
    table.iter().map(|(name, host)| describe(name, host)).collect()
}

/// Returns a digest of each listener. The digests leave out whatever depends on command-line flags, so that those of
/// two processes can be compared. They leave out the layout, because not every change of layout drains connections.
fn listener_digests(fleet: &ir::Fleet) -> Vec<proto::Listener> {
    let settings = FleetSettings {
        validator: Default::default(),
        layout: ir::TableLayout::Shared,
        ..FleetSettings::clone(&fleet.settings)
    };
    let digest = |listener: &ir::Listener| {
        let bind = ListenAddress::on_every_address(listener.bind.port, settings.ip_family);
        let (rest, chains) = drained_parts(&ir::Listener { bind, ..listener.clone() }, &settings);
        let chains = chains.into_iter().map(|(name, it)| proto::FilterChain { name, digest: summary::digest(&it) });
        proto::Listener { port: bind.port.get().into(), digest: summary::digest(&rest), chains: chains.collect() }
    };
    fleet.listeners.iter().map(digest).collect()
}

/// Returns a listener's entrances: one for plain connections, and one for each server name.
fn entrances(listener: &ir::Listener, describer: &Describer) -> Vec<proto::Entrance> {
    let plain = listener
        .takes_plain_connections()
        .then(|| proto::Entrance { mark: PLAIN_MARK.to_owned(), ..Default::default() });
    let secure = listener.chains_by_server_name().map(|(name, chain)| {
        let (mark, rule) = match &chain.filter {
            NetworkFilter::Http { mark } => (mark.clone(), None),
            NetworkFilter::TcpProxy(route) => (None, Some(describer.layer_4_route(route, Some(chain.tls.is_some())))),
            NetworkFilter::None => (None, None),
        };
        let validation = chain.tls.as_ref().and_then(|it| it.client_validation.as_deref());
        proto::Entrance {
            server_name: name.to_string(),
            mark: mark.unwrap_or_default(),
            rule,
            client_check: validation.map(policies::client_validation),
        }
    });
    plain.into_iter().chain(secure).collect()
}
