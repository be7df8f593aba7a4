//! The engine's result does not depend on the order or the batches of its input.

use std::{collections::BTreeMap, sync::Arc};

use proptest::{prelude::*, sample::select};

use super::{
    Engine, Verdict,
    tests::{options, slice, to_service},
};
use crate::{
    api::{Event, Key, Kind, Object},
    common::FleetId,
    compile::Platform,
    ir,
    render::{Renderer, render_once},
    testing::{object, seeded, to_port},
};

/// Gives every verdict, and each fleet's IR and number of routes.
pub fn state(engine: &Engine) -> (Vec<Verdict>, Vec<(FleetId, Arc<ir::Fleet>, usize)>) {
    let fleets = engine.fleets().map(|view| (view.id.clone(), view.ir.clone(), view.routes));
    (engine.verdicts().cloned().collect(), fleets.collect())
}

/// Few names and values, so that resources collide often.
fn any_object() -> impl Strategy<Value = Arc<Object>> {
    let created =
        || select(&["", "creationTimestamp: '2020-01-01T00:00:00Z',", "creationTimestamp: '2021-01-01T00:00:00Z',"]);
    let fleet_specs = [
        "",
        "default: true",
        "hostOwnership: Namespace",
        "domains: [a.test]",
        "routeSelector: {matchLabels: {x: 'y'}}",
        "namespaceSelector: {matchLabels: {x: 'y'}}",
        "ipFamily: IPv6",
        "routeTables: PerHost",
        "domains: 5",
        "tls: {https_redirect_hosts: [b.test]}",
    ];
    let fleets =
        (select(&["f", "g", "team/f"]), created(), select(fleet_specs.to_vec())).prop_map(|(name, metadata, spec)| {
            object("EnvoyFleet", name, metadata, &format!("spec: {{managed: false, {spec}}}"))
        });
    let actions = vec![to_port(1), to_port(2), to_service("s"), to_service("t"), "{}".to_owned()];
    let operation = (select(&["get", "put", "any"]), select(actions))
        .prop_map(|(method, action)| format!("{{{method}: {action}}}"));
    let paths = prop::collection::btree_map(select(&["/", "/a"]), operation, 1..3);
    let placing = (select(&["", "fleet: {name: f, namespace: default},"]), select(&["", "a.test", "a.test, b.test"]));
    let routes =
        (select(&["p", "q", "team/p", "team/q"]), created(), select(&["", "labels: {x: 'y'}"]), placing, paths)
            .prop_map(|(name, created, labels, (fleet, hosts), paths)| {
                let paths: Vec<_> = paths.iter().map(|(path, operations)| format!("{path}: {operations}")).collect();
                let spec = format!("spec: {{{fleet} hosts: [{hosts}], paths: {{{}}}}}", paths.join(", "));
                object("StaticRoute", name, &format!("{created} {labels}"), &spec)
            });
    let services = (select(&["s", "t"]), select(&[80, 81, 0]))
        .prop_map(|(name, port)| object("Service", name, "", &format!("spec: {{ports: [{{port: {port}}}]}}")));
    let slices = (select(&["e", "f"]), select(&["s", "t"]), 1..3u16)
        .prop_map(|(name, service, port)| slice(name, service, port, "{addresses: [10.0.0.1]}"));
    let namespaces = select(&["", "labels: {x: 'y'}"]).prop_map(|labels| object("Namespace", "team", labels, ""));
    let domain_specs = [
        "domain: a.test, fleet: {name: g, namespace: default}",
        "domain: a.test",
        "domain: test, httpsRedirect: true",
        "domain: 5",
    ];
    let domains = (select(&["d", "f", "team/d"]), select(domain_specs.to_vec())).prop_map(|(name, spec)| {
        object("CustomDomain", name, "", &format!("spec: {{certificate: {{name: c, namespace: default}}, {spec}}}"))
    });
    prop_oneof![4 => fleets, 10 => routes, 2 => services, 2 => slices, 1 => namespaces, 2 => domains]
}

/// With a few of the others, whose names and fleets they share.
fn any_of_gateway_api() -> impl Strategy<Value = Arc<Object>> {
    let of_kind = |kind: &'static str, names: &'static [&'static str], specs: BoxedStrategy<String>| {
        (select(names), specs).prop_map(move |(name, spec)| object(kind, name, "", &format!("spec: {{{spec}}}")))
    };
    let one_of = |specs: &'static [&'static str]| select(specs).prop_map(String::from).boxed();
    let listeners = || {
        select(&[
            "{name: a, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}",
            "{name: a, port: 80, protocol: HTTP}, {name: b, port: 80, protocol: HTTP, hostname: '*.test'}",
            "{name: b, port: 81, protocol: HTTP, hostname: a.test, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {x: 'y'}}}}}",
            "{name: a, port: 80, protocol: TLS, tls: {mode: Passthrough}}, {name: b, port: 81, protocol: HTTPS}",
            "{name: a, port: 0, protocol: HTTP}",
        ])
    };
    let more = select(&[
        "",
        "allowedListeners: {namespaces: {from: All}}",
        "infrastructure: {parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: g}}",
    ]);
    let gateways = (listeners(), more)
        .prop_map(|(listeners, more)| format!("gatewayClassName: c, listeners: [{listeners}], {more}"));
    let sets = listeners()
        .prop_map(|listeners| format!("parentRef: {{name: f, namespace: default}}, listeners: [{listeners}]"));
    let routes = || {
        let parents = select(&[
            "{name: f, namespace: default}",
            "{name: f, sectionName: b}, {name: h}",
            "{kind: ListenerSet, name: l}",
        ]);
        (parents, select(&["", "a.test", "'*.test', b.test"]), select(&["s", "t"])).prop_map(|(parents, hosts, service)| {
            format!("parentRefs: [{parents}], hostnames: [{hosts}], rules: [{{backendRefs: [{{name: {service}, namespace: default, port: 80}}]}}]")
        })
    };
    let grants = &[
        "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: team}], to: [{group: '', kind: Service}]",
    ];
    let policies = &[
        "targetRefs: [{group: '', kind: Service, name: s}], validation: {hostname: s, wellKnownCACertificates: System}",
        "targetRefs: [{group: '', kind: Service, name: s}, {group: '', kind: Service, name: t}], validation: {}",
    ];
    prop_oneof![
        3 => of_kind("GatewayClass", &["c"], one_of(&["controllerName: fleetgate.dev/gateway-controller"])),
        6 => of_kind("Gateway", &["f", "f", "h"], gateways.boxed()),
        2 => of_kind("ListenerSet", &["l", "team/l"], sets.boxed()),
        8 => of_kind("HTTPRoute", &["p", "q", "team/p"], routes().boxed()),
        5 => of_kind("GRPCRoute", &["o", "p", "team/q"], routes().boxed()),
        2 => of_kind("TLSRoute", &["p", "q"], routes().boxed()),
        1 => of_kind("ReferenceGrant", &["r"], one_of(grants)),
        2 => of_kind("BackendTLSPolicy", &["x", "z"], one_of(policies)),
        2 => of_kind("Service", &["s", "t"], one_of(&["ports: [{port: 80}]"])),
        8 => any_object(),
    ]
}

fn any_batches() -> impl Strategy<Value = Vec<Vec<Event>>> {
    prop_oneof![batches_of(any_object().boxed()), batches_of(any_of_gateway_api().boxed())]
}

fn batches_of(objects: BoxedStrategy<Arc<Object>>) -> impl Strategy<Value = Vec<Vec<Event>>> {
    let event = prop_oneof![
        4 => objects.clone().prop_map(Event::Put),
        1 => objects.prop_map(|object| Event::Delete(object.key().clone())),
    ];
    prop::collection::vec(prop::collection::vec(event, 1..4), 1..20)
}

fn record(objects: &mut BTreeMap<Key, Arc<Object>>, batch: &[Event]) {
    for event in batch {
        match event {
            Event::Put(object) => objects.insert(object.key().clone(), object.clone()),
            Event::Delete(key) => objects.remove(key),
        };
    }
}

fn from_scratch(platform: Platform, objects: &BTreeMap<Key, Arc<Object>>) -> Engine {
    let mut engine = Engine::new(options(platform));
    engine.apply(objects.values().rev().cloned().map(Event::Put));
    engine
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_incremental_engine_equals_a_build_from_scratch(batches in any_batches()) {
        let (mut engine, mut objects, mut published) = (Engine::new(options(Platform::Kubernetes)), BTreeMap::new(), BTreeMap::new());
        let mut renderer = Renderer::default();
        for batch in batches {
            record(&mut objects, &batch);
            let rendered = renderer.update(&engine.apply(batch).fleets);
            published.extend(rendered.into_iter().map(|(id, it)| (id, it.map(|it| it.snapshot().version()))));
            published.retain(|_, version| version.is_some());
            // A Gateway keeps the settings that it last had.
            if !engine.verdicts().any(|verdict| verdict.serves_older_form && verdict.key.kind == Kind::Gateway) {
                prop_assert_eq!(state(&engine), state(&from_scratch(Platform::Kubernetes, &objects)));
            }
            prop_assert_eq!(&published, &engine.fleets().map(|it| (it.id.clone(), Some(render_once(it.ir).snapshot().version()))).collect());
        }
    }

    #[test]
    fn with_files_the_past_shows_only_where_a_refused_edit_is_held(batches in any_batches()) {
        let (mut engine, mut objects) = (Engine::new(options(Platform::Files)), BTreeMap::new());
        for batch in batches {
            record(&mut objects, &batch);
            engine.apply(batch);
            if !engine.verdicts().any(|verdict| verdict.serves_older_form) {
                prop_assert_eq!(state(&engine), state(&from_scratch(Platform::Files, &objects)));
            }
        }
    }
}
