//! The engine's result does not depend on the order or the batches of its input.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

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
    testing::{certificate_secret, object, seeded, to_port},
};

/// A served fleet has an id, an IR and a number of routes.
type ServedFleet = (FleetId, Arc<ir::Fleet>, usize);

pub fn state(engine: &Engine) -> (Vec<Verdict>, Vec<ServedFleet>) {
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
        "tls: {tlsSecrets: [{secretRef: c, namespace: default}]}",
        "tls: {defaultCertificate: {name: c, namespace: default}, clientValidation: {caSecret: {name: d, namespace: default}}}",
    ];
    let fleets =
        (select(&["f", "g", "team/f"]), created(), select(fleet_specs.to_vec())).prop_map(|(name, metadata, spec)| {
            object("EnvoyFleet", name, metadata, &format!("spec: {{managed: false, {spec}}}"))
        });
    let actions = vec![to_port(1), to_port(2), to_service("s"), to_service("t"), "{}".to_owned()];
    let operation = (select(&["get", "put", "any"]), select(actions))
        .prop_map(|(method, action)| format!("{{{method}: {action}}}"));
    let paths = prop::collection::btree_map(select(&["/", "/a"]), operation, 1..3);
    let placing =
        || (select(&["", "fleet: {name: f, namespace: default},"]), select(&["", "a.test", "a.test, b.test"]));
    let routes = (
        select(&["p", "q", "team/p", "team/q"]),
        created(),
        select(&["", "labels: {x: 'y'}"]),
        placing(),
        paths,
        any_auth(),
    )
        .prop_map(|(name, created, labels, (fleet, hosts), paths, auth)| {
            let paths: Vec<_> = paths.iter().map(|(path, operations)| format!("{path}: {operations}")).collect();
            let spec = format!("spec: {{{fleet} {auth} hosts: [{hosts}], paths: {{{}}}}}", paths.join(", "));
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
    let options = select(&[
        "upstream: {service: {name: s, namespace: default, port: 80}}",
        "mocking: {enabled: true}",
        "mocking: 5",
    ]);
    let apis = (select(&["p", "team/p"]), placing(), select(&["/", "/a", "'/{id}'"]), options, any_auth()).prop_map(
        |(name, (fleet, hosts), path, options, auth)| {
            let document = format!(
                "{{openapi: 3.0.0, x-kusk: {{{auth} hosts: [{hosts}], {options}}}, paths: {{{path}: {{get: {{}}}}}}}}"
            );
            object("API", name, "", &format!("spec: {{{fleet} spec: \"{document}\"}}"))
        },
    );
    let secrets = (select(&["c", "d"]), 0..3u8).prop_map(|(name, seed)| match seed {
        0 => object("Secret", name, "", "stringData: {client_secret: s}"),
        seed => certificate_secret(name, "a.test", seed, rcgen::IsCa::NoCa),
    });
    prop_oneof![4 => fleets, 10 => routes, 4 => apis, 3 => secrets, 2 => services, 2 => slices, 1 => namespaces, 2 => domains]
}

/// Returns an entry of a flow mapping. Most routes have no auth, and the last kind is refused.
fn any_auth() -> impl Strategy<Value = &'static str> {
    let kinds = select(&[
        "auth: {custom: {host: {hostname: authorizer, port: 80}}},",
        "auth: {jwt: {providers: [{name: p, jwks: 'https://id.test/keys', ca_secret: {name: d, namespace: default}}]}},",
        "auth: {oauth2: {token_endpoint: 'http://id.test/token', authorization_endpoint: 'http://id.test/login', \
         redirect_uri: /back, redirect_path_matcher: /back, signout_path: /out, \
         credentials: {client_id: i, client_secret_ref: {name: c, namespace: default}}}},",
        "auth: {jwt: 5},",
    ]);
    prop_oneof![3 => Just(""), 1 => kinds]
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

/// An engine, with what a test needs to know of the events that it has had.
struct History {
    platform: Platform,
    engine: Engine,
    renderer: Renderer,
    latest: BTreeMap<Key, Arc<Object>>,
    last_accepted: BTreeMap<Key, Arc<Object>>,
}

impl History {
    fn new(platform: Platform) -> Self {
        let (renderer, latest, last_accepted) = Default::default();
        Self { platform, engine: Engine::new(options(platform)), renderer, latest, last_accepted }
    }

    fn apply(&mut self, batch: Vec<Event>) {
        record(&mut self.latest, &batch);
        self.renderer.update(&self.engine.apply(batch).fleets);
        let accepted = self.latest.iter().filter(|(key, _)| self.engine.verdict(key).is_some_and(Verdict::is_accepted));
        self.last_accepted.extend(accepted.map(|(key, object)| (key.clone(), object.clone())));
        for view in self.engine.fleets() {
            let incremental = self.renderer.fleet(view.id).map(|it| it.snapshot().version());
            assert_eq!(incremental, Some(render_once(view.ir).snapshot().version()), "{}", view.id);
        }
    }

    /// Returns the resources that serve their last good form.
    fn falling_back(&self) -> Vec<Key> {
        self.engine.verdicts().filter(|it| it.serves_older_form).map(|it| it.key.clone()).collect()
    }

    fn check(&self) {
        let falling_back = self.falling_back();
        if falling_back.is_empty() {
            return assert_eq!(state(&self.engine), state(&from_scratch(self.platform, &self.latest)));
        }
        // Unless an edit of its auth has closed it, a route falls back on its last accepted form as it is.
        let is_plain = |key: &Key| {
            self.engine
                .route(key)
                .is_some_and(|it| it.form.by_host.rules().all(|rule| rule.action != ir::Action::Closed))
        };
        if falling_back.iter().all(is_plain) {
            let mut in_force = self.latest.clone();
            in_force.extend(falling_back.into_iter().map(|key| (key.clone(), self.last_accepted[&key].clone())));
            assert_eq!(state(&self.engine).1, state(&from_scratch(self.platform, &in_force)).1);
        }
    }
}

proptest! {
    #![proptest_config(seeded(800))]

    #[test]
    fn the_result_equals_a_build_from_scratch_of_the_forms_in_force(
        platform in select(&[Platform::Files, Platform::Kubernetes]),
        batches in any_batches(),
    ) {
        let mut history = History::new(platform);
        for batch in batches {
            history.apply(batch);
            history.check();
        }
        // Deleting a resource forgets its last good form, and then nothing of the past may be left.
        for _ in 0..3 {
            // Of two CustomDomains of the same age, the one that came first keeps its domain until both are gone.
            let domains = history.latest.keys().filter(|key| key.kind == Kind::CustomDomain).cloned();
            let keys: BTreeSet<_> = domains.chain(history.falling_back()).collect();
            let again: Vec<_> = keys.iter().map(|key| Event::Put(history.latest[key].clone())).collect();
            history.apply(keys.into_iter().map(Event::Delete).collect());
            history.apply(again);
        }
        prop_assert_eq!(state(&history.engine), state(&from_scratch(platform, &history.latest)));
    }
}
