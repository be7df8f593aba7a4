//! The engine's result does not depend on the order or the batches of its input.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use proptest::{prelude::*, sample::select};

use super::{Engine, FleetView, Verdict, tests::options};
use crate::{
    api::{Event, Key, Kind, Object},
    common::FleetId,
    compile::Platform,
    ir,
    render::{Renderer, render_once},
    testing::{certificate_secret, object, seeded, slice, to_port, to_service},
};

/// A served fleet has an id, an IR and a number of routes.
type ServedFleet = (FleetId, Arc<ir::Fleet>, usize);

pub fn state(engine: &Engine) -> (Vec<Verdict>, Vec<ServedFleet>) {
    let fleets = engine.fleets().map(|view| (view.id.clone(), view.ir.clone(), view.routes));
    (engine.verdicts().cloned().collect(), fleets.collect())
}

/// Generates resources from few names and values, so that they collide often.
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
        "connections: {upstream: {retries: 0, connectTimeout: 1s}}",
        "telemetry: {routeStats: true}",
        "external: {httpPort: 81}",
        "tunnel: {acceptPort: 9443}",
        "tunnel: {hub: {name: f, namespace: default}, host: hub.test, port: 9443}",
        "tls: {https_redirect_hosts: [b.test]}",
        "tls: {tlsSecrets: [{secretRef: c, namespace: default}]}",
        "tls: {defaultCertificate: {name: c, namespace: default}, clientValidation: {caSecret: {name: d, namespace: default}}}",
    ];
    let fleets =
        (select(&["f", "g", "team/f"]), created(), select(fleet_specs.to_vec())).prop_map(|(name, metadata, spec)| {
            object("EnvoyFleet", name, metadata, &format!("spec: {{managed: false, {spec}}}"))
        });
    let through_site = "{route: {upstream: {host: {hostname: a, port: 1}, via: {name: g, namespace: default}}}}";
    let actions =
        vec![to_port(1), to_port(2), to_service("s"), to_service("t"), through_site.to_owned(), "{}".to_owned()];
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

/// Generates Gateway API's resources, mixed with some of [`any_object`] that use the same names and fleets.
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
    /// Each resource has every form that it has ever had, the newest last.
    forms: BTreeMap<Key, Vec<Arc<Object>>>,
}

impl History {
    fn new(platform: Platform) -> Self {
        let (renderer, latest, last_accepted) = Default::default();
        // A Gateway that names missing settings keeps those that it had, which may be the defaults.
        let defaults = object("EnvoyFleet", "g", "", "spec: {template: true}");
        let forms = [(defaults.key().clone(), vec![defaults])].into();
        Self { platform, engine: Engine::new(options(platform)), renderer, latest, last_accepted, forms }
    }

    fn apply(&mut self, batch: Vec<Event>) {
        record(&mut self.latest, &batch);
        for event in &batch {
            if let Event::Put(object) = event {
                self.forms.entry(object.key().clone()).or_default().push(object.clone());
            }
        }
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
        let (routes, others): (Vec<_>, Vec<_>) = falling_back.iter().partition(|key| key.kind.is_route());
        let mut in_force = self.latest.clone();
        in_force.extend(routes.into_iter().map(|key| (key.clone(), self.last_accepted[key].clone())));
        // A fleet or a listener may also hold on to an earlier certificate, or to the earlier settings of a Gateway.
        let is_held = |key: &&Key| match key.kind {
            Kind::Secret => !others.is_empty(),
            Kind::EnvoyFleet | Kind::GatewayClass if others.iter().any(|it| it.kind == Kind::Gateway) => true,
            _ => others.contains(key),
        };
        // A refused edit that asks for a check restricts the fallback, which then keeps only its matches.
        let is_restricted = falling_back.iter().flat_map(|key| &self.forms[key]).any(|form| asks_for_a_check(form));
        let held: Vec<_> = self.forms.keys().filter(is_held).collect();
        // Each fleet is explained alone, because two of them may hold different forms of one resource.
        for ours in self.engine.fleets() {
            let is_equal =
                |theirs: FleetView| theirs.ir == ours.ir || (is_restricted && matches(&theirs) == matches(&ours));
            let explains = |scratch: &Engine| scratch.fleet(ours.id).is_some_and(is_equal);
            assert!(self.any_earlier_state(&held, &mut in_force, &explains), "no earlier forms explain {}", ours.id);
        }
    }

    /// Tells whether the condition holds with some earlier form of each of the `held` resources, or without it.
    fn any_earlier_state(
        &self,
        held: &[&Key],
        objects: &mut BTreeMap<Key, Arc<Object>>,
        condition: &impl Fn(&Engine) -> bool,
    ) -> bool {
        let Some((&key, rest)) = held.split_first() else { return condition(&from_scratch(self.platform, objects)) };
        self.forms[key].iter().rev().map(Some).chain([None]).any(|form| {
            match form {
                Some(form) => objects.insert(key.clone(), form.clone()),
                None => objects.remove(key),
            };
            self.any_earlier_state(rest, objects, condition)
        })
    }
}

fn asks_for_a_check(form: &Object) -> bool {
    let text = format!("{form:?}");
    text.contains("auth") || text.contains("clientValidation")
}

/// Lists which resource has each match of the fleet, whatever its action is.
fn matches(fleet: &FleetView) -> BTreeSet<String> {
    let rules = fleet.ir.rules().filter(|rule| rule.action != ir::Action::OAuth2Endpoint);
    rules.map(|rule| format!("{:?} {:?} {:?}", rule.source, rule.path, rule.method)).collect()
}

proptest! {
    #![proptest_config(seeded(500))]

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
            // A CustomDomain keeps its domain against a later one with the same creation time, so all of them are
            // deleted and added again together.
            let domains = history.latest.keys().filter(|key| key.kind == Kind::CustomDomain).cloned();
            let keys: BTreeSet<_> = domains.chain(history.falling_back()).collect();
            let again: Vec<_> = keys.iter().map(|key| Event::Put(history.latest[key].clone())).collect();
            history.apply(keys.into_iter().map(Event::Delete).collect());
            history.apply(again);
        }
        prop_assert_eq!(state(&history.engine), state(&from_scratch(platform, &history.latest)));
    }
}
