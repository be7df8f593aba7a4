use super::{properties::state, *};
use crate::{
    api::Reason::{self, *},
    compile::Platform,
    render::Renderer,
    testing::{certificate_secret, fleet, object, route, slice, to_port, to_service},
};

pub fn options(platform: Platform) -> Options {
    Options {
        platform,
        gates: FeatureGates { reverse_tunnel: true },
        trust: OperatorNamespaces(Some(["default".to_owned(), "ops".to_owned()].into())),
        ..Options::default()
    }
}

fn put(engine: &mut Engine, objects: &[Arc<Object>]) -> Changes {
    engine.apply(objects.iter().cloned().map(Event::Put))
}

fn engine_of(objects: &[Arc<Object>]) -> Engine {
    let mut engine = Engine::new(options(Platform::Files));
    put(&mut engine, objects);
    engine
}

fn outcome(engine: &Engine, object: &Object) -> (Option<String>, Option<Reason>) {
    let verdict = engine.verdict(object.key()).unwrap();
    (verdict.fleet.as_ref().map(|fleet| fleet.0.name.to_string()), verdict.reason())
}

fn static_route(name: &str, metadata: &str, spec: &str) -> Arc<Object> {
    object("StaticRoute", name, metadata, &format!("spec: {{paths: {{/: {{get: {}}}}}, {spec}}}", to_port(1)))
}

#[track_caller]
fn assert_assigned(others: &[Arc<Object>], route: &Arc<Object>, expected: Result<&str, Reason>) {
    let (fleet, reason) = outcome(&engine_of(&[others, std::slice::from_ref(route)].concat()), route);
    assert_eq!(fleet.as_deref().ok_or_else(|| reason.unwrap()), expected);
}

#[test]
fn a_route_that_names_no_fleet_gets_the_only_candidate_or_the_only_default() {
    let unnamed = static_route("r", "labels: {tier: web}", "hosts: [a.test]");
    let (plain, other, default) = (fleet("plain", ""), fleet("other", ""), fleet("main", "default: true"));
    let selecting = fleet("web", "routeSelector: {matchLabels: {tier: web}}");
    let by_domain = fleet("domain", "domains: [test]");
    let excluding =
        fleet("db", "default: true, routeSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [web]}]}");
    for (fleets, expected) in [
        (vec![], Err(NoFleet)),
        (vec![&excluding], Err(NoFleet)),
        (vec![&plain, &excluding], Ok("plain")),
        (vec![&plain, &other], Err(AmbiguousFleet)),
        (vec![&plain, &default], Ok("main")),
        (vec![&default, &fleet("second", "default: true")], Err(AmbiguousFleet)),
        (vec![&default, &selecting], Ok("web")),
        (vec![&default, &selecting, &by_domain], Err(AmbiguousFleet)),
        (vec![&selecting, &fleet("both", "default: true, domains: [a.test]")], Ok("both")),
        (
            vec![&plain, &fleet("ns", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}")],
            Ok("ns"),
        ),
        (vec![&default, &fleet("typo", "routeSelecter: {}")], Err(FleetNotFound)),
        (vec![&default, &fleet("stray", "selector: {}")], Err(FleetNotFound)),
    ] {
        assert_assigned(&fleets.into_iter().cloned().collect::<Vec<_>>(), &unnamed, expected);
    }
}

#[test]
fn a_named_fleet_must_exist_and_admit_every_host() {
    let fleets = [fleet("main", "default: true"), fleet("corp", "domains: [corp.test]")];
    let naming =
        |name, hosts| static_route("r", "", &format!("fleet: {{name: {name}, namespace: default}}, hosts: [{hosts}]"));
    assert_assigned(&fleets, &naming("corp", "corp.test, '*.a.corp.test'"), Ok("corp"));
    assert_assigned(&fleets, &naming("corp", "corp.test, xcorp.test"), Err(NotAllowedByFleet));
    assert_assigned(&fleets, &naming("corp", ""), Err(NotAllowedByFleet));
    assert_assigned(&fleets, &naming("absent", ""), Err(FleetNotFound));
    assert_assigned(&fleets, &static_route("r", "", "fleet: corp"), Err(Invalid));
    assert_assigned(&fleets, &static_route("r", "fleet: {name: corp, namespace: default}", ""), Err(Invalid));
    assert_assigned(&fleets, &static_route("r", "", "flete: {name: corp, namespace: default}"), Err(Invalid));
}

#[test]
fn a_tenant_fleet_is_a_candidate_only_in_its_namespace_but_any_route_may_name_it() {
    let fleets = [fleet("ops/main", ""), fleet("team/own", "default: true")];
    assert_assigned(&fleets, &static_route("team/r", "", ""), Ok("own"));
    assert_assigned(&fleets, &static_route("other/r", "", ""), Ok("main"));
    assert_assigned(&fleets, &static_route("other/r", "", "fleet: {name: own, namespace: team}"), Ok("own"));
}

#[test]
fn the_longest_custom_domain_selects_its_fleet_and_a_tenant_domain_may_not_overlap_another() {
    let domain = |name, domain, fleet| {
        object(
            "CustomDomain",
            name,
            "",
            &format!(
                "spec: {{domain: {domain}, certificate: {{name: c, namespace: team}}, fleet: {{name: {fleet}, namespace: default}}}}"
            ),
        )
    };
    let tenants = domain("team/d", "x.a.test", "short");
    let others = [
        fleet("short", ""),
        fleet("long", ""),
        domain("d1", "test", "short"),
        domain("d2", "a.test", "long"),
        tenants.clone(),
    ];
    assert_assigned(&others, &static_route("team/r", "", "hosts: [x.a.test]"), Ok("long"));
    assert_assigned(&others, &static_route("r", "", "hosts: [x.a.test, b.test]"), Ok("short"));
    assert_assigned(&others, &static_route("r", "", "hosts: [example]"), Err(AmbiguousFleet));
    assert_eq!(outcome(&engine_of(&others), &tenants).1, Some(DomainConflict));
}

#[test]
fn a_conflict_is_won_by_the_older_route_then_by_an_api_then_by_the_first_name() {
    let api = |name| object("API", name, "", r#"spec: {spec: '{"paths": {"/": {"get": {}}}}'}"#);
    let dated = |name, year| static_route(name, &format!("creationTimestamp: '{year}-01-01T00:00:00Z'"), "");
    for (winner, loser) in [
        (dated("z", 2020), dated("a", 2021)),
        (dated("z", 2020), static_route("a", "", "")),
        (api("z"), static_route("a", "", "")),
        (static_route("a/z", "", ""), static_route("b/a", "", "")),
    ] {
        let engine = engine_of(&[fleet("edge", ""), loser.clone(), winner.clone()]);
        assert_ne!(outcome(&engine, &winner).1, Some(RouteConflict));
        assert!(
            engine.verdict(loser.key()).unwrap().message().contains(&format!("already served by {}", winner.key()))
        );
    }
}

#[test]
fn with_host_ownership_a_host_belongs_to_the_namespace_of_its_oldest_route() {
    let on_path = |name, path| route(name, &format!("hosts: [a.test], paths: {{{path}: {{get: {}}}}}", to_port(1)));
    let routes = [on_path("a/first", "/1"), on_path("a/second", "/2"), on_path("b/stranger", "/3")];
    let mut engine = engine_of(&[&routes[..], &[fleet("edge", "hostOwnership: Namespace")]].concat());
    assert_eq!(routes.each_ref().map(|route| outcome(&engine, route).1), [None, None, Some(RouteConflict)]);
    engine.apply(routes[..2].iter().map(|route| Event::Delete(route.key().clone())));
    assert_eq!(outcome(&engine, &routes[2]).1, None);
}

#[test]
fn an_edit_that_makes_a_second_default_is_refused_and_moves_no_route() {
    let unnamed = static_route("r", "", "");
    let mut engine = engine_of(&[fleet("a", ""), fleet("z", "default: true"), unnamed.clone()]);
    let edit = fleet("a", "default: true");
    let before = state(&engine).1;
    put(&mut engine, std::slice::from_ref(&edit));
    assert_eq!(state(&engine).1, before);
    assert_eq!(outcome(&engine, &edit).1, Some(DuplicateDefault));
    put(&mut engine, &[fleet("z", "")]);
    assert_eq!(outcome(&engine, &unnamed), (Some("a".to_owned()), None));
}

#[test]
fn a_refused_edit_takes_effect_when_its_conflict_ends() {
    let (winner, edit) = (static_route("a", "", "hosts: [a.test]"), static_route("b", "", "hosts: [a.test]"));
    let mut engine = engine_of(&[fleet("edge", ""), winner.clone(), static_route("b", "", "hosts: [b.test]")]);
    let before = state(&engine).1;
    put(&mut engine, std::slice::from_ref(&edit));
    assert_eq!(state(&engine).1, before);
    assert!(engine.verdict(edit.key()).unwrap().serves_older_form);
    engine.apply([Event::Delete(winner.key().clone())]);
    assert_eq!(state(&engine), state(&engine_of(&[fleet("edge", ""), edit])));
}

#[test]
fn a_change_recomputes_only_what_it_touches() {
    let on = |n: usize, path: &str| {
        let fleet = format!("fleet: {{name: f{}, namespace: default}}", n % 2);
        route(
            &format!("r{n}"),
            &format!("{fleet}, hosts: [h{n}], paths: {{{path}: {{get: {}}}}}", to_service(&format!("s{}", n % 2))),
        )
    };
    let mut objects: Vec<_> = (0..100).map(|n| on(n, "/")).collect();
    objects.extend([
        fleet("f0", ""),
        fleet("f1", ""),
        object("Service", "s0", "", "spec: {ports: [{port: 80}]}"),
        slice("s0", "s0", 1, ""),
    ]);
    let (mut engine, mut renderer) = (Engine::new(options(Platform::Files)), Renderer::default());
    renderer.update(&put(&mut engine, &objects).fleets);
    let counts = |engine: &Engine, renderer: &Renderer| {
        let (resolved, rendered) = (engine.work(), renderer.work());
        [resolved.compiled, resolved.placed, rendered.paths, rendered.tables, rendered.clusters]
    };
    let mut cost = |object| {
        let before = counts(&engine, &renderer);
        let fleets = renderer.update(&put(&mut engine, &[object]).fleets).len();
        let after = counts(&engine, &renderer);
        (fleets, std::array::from_fn(|index| after[index] - before[index]))
    };
    assert_eq!(cost(slice("s0", "s0", 1, "{addresses: [10.0.0.1]}")), (1, [1, 0, 0, 0, 1]));
    assert_eq!(cost(on(4, "/moved")), (1, [1, 1, 1, 1, 0]));
    assert_eq!(cost(on(4, "/moved")), (0, [0; 5]));
    assert_eq!(cost(fleet("f1", "accesslog: {format: text}")), (1, [1, 0, 0, 0, 0]));
}

#[test]
fn an_event_that_concerns_nothing_reconciles_no_fleet_and_a_domain_plans_only_its_own_routes() {
    let domain = |name: &str| {
        let spec = format!(
            "domain: {name}.test, certificate: {{name: {name}, namespace: default}}, fleet: {{name: edge, namespace: default}}"
        );
        object("CustomDomain", name, "", &format!("spec: {{{spec}}}"))
    };
    let secret = |name| object("Secret", name, "", "stringData: {a: b}");
    let routes = ["a", "b", "www.b", "wwwb"].map(|name| static_route(name, "", &format!("hosts: [{name}.test]")));
    let mut engine = engine_of(&[&routes[..], &[fleet("edge", ""), domain("a")]].concat());
    let mut cost = |object| {
        let before = engine.work();
        put(&mut engine, &[object]);
        (engine.work().fleet_reconciles - before.fleet_reconciles, engine.work().placed - before.placed)
    };
    let unrelated =
        [secret("other"), object("ConfigMap", "a", "", ""), object("Namespace", "other", "", ""), domain("a")];
    assert_eq!(unrelated.map(&mut cost), [(0, 0); 4]);
    assert_eq!([secret("a"), domain("b")].map(cost), [(1, 0), (1, 2)]);
}

#[test]
fn a_secret_that_changes_while_its_domain_is_replaced_is_served_in_its_new_form() {
    let spec =
        "spec: {domain: a.test, certificate: {name: a, namespace: default}, fleet: {name: edge, namespace: default}}";
    let domain = |name| object("CustomDomain", name, "", spec);
    let secret = |seed| certificate_secret("a", "a.test", seed, rcgen::IsCa::NoCa);
    let served = |engine: &Engine| {
        let fleet = engine.fleets().next().unwrap();
        Vec::from_iter(fleet.ir.secrets.values().map(|it| it.value.clone()))
    };
    let mut engine = engine_of(&[fleet("edge", ""), domain("old"), secret(1)]);
    let before = served(&engine);
    engine.apply([Event::Delete(domain("old").key().clone()), Event::Put(secret(2)), Event::Put(domain("new"))]);
    assert!(
        served(&engine) != before
            && served(&engine) == served(&engine_of(&[fleet("edge", ""), domain("new"), secret(2)]))
    );
}
