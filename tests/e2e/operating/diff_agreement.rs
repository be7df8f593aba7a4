//! These tests make generated edits under a real Envoy. If a generated request fares differently after an edit, `diff`
//! must have reported that request, with what happens to it on both sides. `FUZZ_SEED` picks other edits and requests.

use std::collections::BTreeMap;

use regex::Regex;

use super::{
    agreement::{NAMES, World},
    *,
};

/// The comparison proves little unless the edits affect many requests, so they go on until both numbers are reached.
const MIN_EDITS: usize = 8;
const MIN_AFFECTED: usize = 100;
const MAX_EDITS: usize = 60;
const REQUESTS: usize = 500;
const ROUTES: usize = 10;
const CERTIFIED_HOSTS: [&str; 3] = ["a.test", "b.test", "x.a.test"];
const POLICIES: [&str; 7] = [
    "requestHeaders: {set: {x-tier: gold}}",
    "requestHeaders: {set: {x-tier: silver}}",
    "requestHeaders: {set: {x-api-key: hunter2}}",
    "responseHeaders: {set: {x-tier: gold}}",
    "ipFilter: {allow: [10.0.0.0/8]}",
    "ipFilter: {allow: [10.0.0.0/8]}, exemptPaths: [/a/]",
    "respond: {status: 503, body: closed}",
];

#[test]
fn diff_reports_each_request_that_an_edit_affects_on_an_envoy_fleet() {
    on_an_envoy_fleet("");
}

#[test]
fn diff_reports_each_request_that_an_edit_affects_behind_a_proxy() {
    on_an_envoy_fleet("front: {trustedHops: 1}");
}

fn on_an_envoy_fleet(front: &str) {
    let (world, port) = (World::new(), free_port());
    let secrets = world.secrets();
    let route = |world: &mut World, number: usize| match number % 3 {
        0 => (format!("API/o{number}"), vec![world.api(number)]),
        _ => (format!("StaticRoute/s{number}"), vec![world.static_route(number)]),
    };
    let surroundings = |world: &mut World| {
        let redirects = world.maybe(&["https_redirect_hosts: [c.test]", "https_redirect_hosts: [a.test, a.other]"]);
        let paths = world.maybe(&["", "", "paths: {mergeSlashes: false},"]);
        fleet("edge", port, &format!("{}, {paths} {front}", tls(&["site"], &redirects))) + &secrets
    };
    Trial { world, fleet: "edge.default", ports: [port; 2], is_behind_a_proxy: !front.is_empty() }
        .run(route, surroundings);
}

#[test]
fn diff_reports_each_request_that_an_edit_affects_on_a_gateway() {
    let (world, [plain, secure]) = (World::new(), [free_port(), free_port()]);
    let services: String = NAMES.iter().zip(&world.backends).map(|(name, it)| backed_service(name, it)).collect();
    let fixed = [gateway_class(), world.secrets(), services].concat();
    let route = |world: &mut World, number: usize| {
        let name = format!("h{number}");
        let (hosts, rules) = (world.hosts(&["", ""]), (0..4).map(|_| world.http_rule(&name)).collect::<Vec<_>>());
        (format!("HTTPRoute/{name}"), [vec![name, hosts], rules].concat())
    };
    let surroundings = |world: &mut World| {
        let narrower =
            world.maybe(&[&format!("{{name: under, port: {plain}, protocol: HTTP, hostname: '*.a.test'}},")]);
        let listeners = format!(
            "{narrower} {{name: all, port: {plain}, protocol: HTTP}}, \
             {{name: tls, port: {secure}, protocol: HTTPS, tls: {{certificateRefs: [{{name: site}}]}}}}"
        );
        gateway("gw", &listeners, "") + &fixed
    };
    Trial { world, fleet: "gw.default", ports: [plain, secure], is_behind_a_proxy: false }.run(route, surroundings);
}

/// A route is its target name and its parts. The parts are a whole manifest, or an HTTPRoute's name, hosts and rules.
type Route = (String, Vec<String>);

struct Manifests {
    surroundings: String,
    routes: BTreeMap<usize, Route>,
    policies: BTreeMap<usize, &'static str>,
}

impl Manifests {
    fn text(&self) -> String {
        let routes = self.routes.iter().map(|(number, (target, parts))| {
            let policy = self.policies.get(number).map(|spec| route_policy(&format!("p{number}"), target, spec));
            let route = match &parts[..] {
                [name, hosts, rules @ ..] => http_route(name, hosts, &rules.join(", ")),
                whole => whole.concat(),
            };
            route + &policy.unwrap_or_default()
        });
        self.surroundings.clone() + &routes.collect::<String>()
    }
}

struct Sent {
    method: &'static str,
    target: String,
    headers: Vec<String>,
    host: String,
    is_over_tls: bool,
}

struct Trial {
    world: World,
    fleet: &'static str,
    ports: [u16; 2],
    is_behind_a_proxy: bool,
}

impl Trial {
    fn run(mut self, route: impl Fn(&mut World, usize) -> Route, surroundings: impl Fn(&mut World) -> String) {
        let routes = (0..ROUTES).map(|number| (number, route(&mut self.world, number))).collect();
        let mut manifests =
            Manifests { surroundings: surroundings(&mut self.world), routes, policies: BTreeMap::new() };
        let gate = Gate::start_with(&[("all.yaml", &manifests.text())], &[NO_GRACE_PERIOD]);
        // Dropping the Envoy asserts that it has rejected nothing.
        let _envoy = gate.envoy(self.fleet, self.ports[0], Protocol::Delta);
        let (requests, next): (Vec<_>, _) = ((0..REQUESTS).map(|_| self.request()).collect(), TempDir::new().unwrap());
        let (mut fates, mut affected, mut missed) = (self.send(&requests), 0, Vec::new());
        for edit in 0..MAX_EDITS {
            if edit >= MIN_EDITS && affected >= MIN_AFFECTED {
                return;
            }
            let old = manifests.text();
            self.edit(&mut manifests, &route, &surroundings);
            let (new, file) = (manifests.text(), next.path().join("all.yaml"));
            fs::write(&file, &new).unwrap();
            let printed = gate.ask(&["diff", "live", file.to_str().unwrap(), "-o", "json"]);
            assert!(!printed.stdout.contains("hunter2"), "{}", printed.stdout);
            // `diff` judges files as a new server would, so no refused route may fall back to its earlier form.
            gate.apply("all.yaml", &manifests.surroundings);
            gate.await_status("the routes to be deleted", |it| {
                it["fleets"][0]["routes"] == 0 && it["refusals"] == json!([])
            });
            serve(&gate, &new);
            let (later, diff) = (self.send(&requests), printed.json());
            for (request, (before, after)) in
                requests.iter().zip(fates.iter().zip(&later)).filter(|(_, it)| it.0 != it.1)
            {
                affected += 1;
                if printed.code != Some(1) || !self.is_reported(&gate, &diff["fleets"][0], request, [before, after]) {
                    let Sent { method, target, headers, .. } = request;
                    missed.push(format!("edit {edit}: {method} {target} {headers:?}\n  was {before}\n  now {after}"));
                }
            }
            assert!(
                missed.is_empty(),
                "{}\n\n{diff}\n\nold:\n{old}\nnew:\n{new}",
                missed[..missed.len().min(5)].join("\n")
            );
            fates = later;
        }
        panic!("{MAX_EDITS} edits affect only {affected} requests");
    }

    fn edit(
        &mut self,
        manifests: &mut Manifests,
        route: impl Fn(&mut World, usize) -> Route,
        surroundings: impl Fn(&mut World) -> String,
    ) {
        let world = &mut self.world;
        let number = world.dice.below(ROUTES + 3);
        let (target, parts) = route(world, number);
        match (world.dice.below(10), manifests.routes.get_mut(&number)) {
            (0, _) => manifests.surroundings = surroundings(world),
            (1, Some(_)) => drop(manifests.routes.remove(&number)),
            (2 | 3, Some(_)) => drop(manifests.policies.insert(number, world.dice.pick(&POLICIES))),
            (4, Some(_)) if !manifests.policies.is_empty() => drop(manifests.policies.pop_first()),
            (5, Some((_, old))) if old.len() > 2 => old[2..].reverse(),
            (6 | 7, Some((_, old))) => {
                let index = world.dice.below(parts.len());
                old[index].clone_from(&parts[index]);
            }
            _ => drop(manifests.routes.insert(number, (target, parts))),
        }
    }

    fn request(&mut self) -> Sent {
        let (method, target, headers) = self.world.request();
        let written = headers[0].trim_start_matches("host: ").split(':').next().unwrap();
        let host = written.trim_end_matches('.').to_lowercase();
        let is_over_tls = CERTIFIED_HOSTS.contains(&host.as_str()) && self.world.dice.below(5) == 0;
        Sent { method, target, headers, host, is_over_tls }
    }

    fn send(&self, requests: &[Sent]) -> Vec<Value> {
        let client = TlsClient::trusting(&self.world.authority);
        let fates = requests.iter().map(|Sent { method, target, headers, host, is_over_tls }| {
            let head = format!("{method} {target} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n"));
            fate(&match is_over_tls {
                true => client.connect(self.ports[1], host).unwrap().send(&head),
                false => http::send_raw(self.ports[0], &head),
            })
        });
        fates.collect()
    }

    /// Tells whether a change of the fleet covers the request, and says what Envoy did with it on both sides.
    fn is_reported(&self, gate: &Gate, fleet: &Value, request: &Sent, fates: [&Value; 2]) -> bool {
        // Envoy reads a backslash as a slash.
        let has_double_slash = request.target.replace('\\', "/").contains("//");
        if has_double_slash && fleet["settings"].to_string().contains("paths.mergeSlashes") {
            return true;
        }
        let port = self.ports[usize::from(request.is_over_tls)];
        let forwarded = request.headers.iter().any(|it| it == "x-forwarded-proto: https") && self.is_behind_a_proxy;
        let scheme = if request.is_over_tls || forwarded { "https" } else { "http" };
        let url = format!("http://edge:{}{}", self.ports[0], request.target);
        let explained = gate.call("Explain", json!({"method": "GET", "url": url})).json();
        let path = explained["path"].as_str().unwrap().split('?').next().unwrap();
        fleet["requests"].as_array().into_iter().flatten().any(|change| {
            let methods: Vec<_> = change["methods"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
            let effects = [&change["before"], &change["after"]];
            let has_cors = effects.iter().any(|it| it["policies"].to_string().contains(r#""kind":"cors""#));
            let takes_method = methods.is_empty() || methods.contains(&request.method) || methods.contains(&"OTHER");
            let tells_fates = (0..2).all(|side| self.foretells(effects[side], fates[side]));
            matches_glob(change["host"].as_str().unwrap(), &request.host)
                && ["", scheme].contains(&change["scheme"].as_str().unwrap())
                && [0, port.into()].contains(&change["port"].as_u64().unwrap())
                && matches_target(change["target"].as_str().unwrap(), path)
                // A rule with CORS also answers the OPTIONS requests of its path.
                && ((takes_method && tells_fates) || (request.method == "OPTIONS" && has_cors))
        })
    }

    fn foretells(&self, effect: &Value, fate: &Value) -> bool {
        let Some(name) = fate["backend"].as_str() else {
            let is_filtered = fate["status"] == 403 && effect["policies"].to_string().contains("ip-filter");
            let status = if effect.is_null() { &json!(404) } else { &effect["action"]["status"] };
            return is_filtered || *status == fate["status"];
        };
        let backend = &self.world.backends[NAMES.iter().position(|it| *it == name).unwrap()];
        let address = effect["action"]["upstreams"][0]["address"].as_str().unwrap_or_default();
        address == backend.address.to_string() || address == format!("default/{name}:80")
    }
}

fn serve(gate: &Gate, manifests: &str) {
    gate.apply("all.yaml", manifests);
    // The command fails if a route is refused, and still waits until Envoy has the rest.
    gate.ask(&["status", "--wait"]);
    gate.await_current(1);
}

/// Returns what the client and the backend see of a request, without the parts that differ each time.
fn fate(reply: &Reply) -> Value {
    let is_steady =
        |name: &str| !["date", "content-length", "x-request-id"].contains(&name) && !name.starts_with("x-envoy-");
    let steady = reply.headers.iter().filter(|(name, _)| is_steady(name.as_str()));
    let headers: Value = steady.map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let mut seen = reply.json();
    seen.get_mut("headers")
        .and_then(Value::as_object_mut)
        .into_iter()
        .for_each(|it| it.retain(|name, _| is_steady(name)));
    json!({"status": reply.status, "backend": reply.header("x-backend"), "headers": headers, "seen": seen})
}

fn matches_whole(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(text)
}

fn matches_glob(glob: &str, text: &str) -> bool {
    matches_whole(&regex::escape(glob).replace(r"\*", ".*"), text)
}

/// Reads a target as a reviewer would, and ignores its conditions.
fn matches_target(target: &str, path: &str) -> bool {
    let written = target.split(" [").next().unwrap();
    match (written.strip_prefix('~'), written.strip_suffix("(/*)")) {
        (Some(regex), _) => matches_whole(regex, path),
        (_, Some(start)) => path == start || path.starts_with(&format!("{start}/")),
        _ => matches_glob(&written.replace("{id}", "*"), path),
    }
}
