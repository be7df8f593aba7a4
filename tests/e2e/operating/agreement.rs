//! These tests compare `explain` with a real Envoy on generated routes and requests. `FUZZ_SEED` picks other ones.

use std::collections::BTreeMap;

use super::*;

const REQUESTS: usize = 1200;
pub(super) const NAMES: [&str; 4] = ["p", "q", "r", "s"];
const SEGMENTS: [&str; 4] = ["a", "b", "ab", "7"];
const ODD_SEGMENTS: [&str; 16] =
    ["", ".", "..", "%2e", "%2E%2e", "A", "a%2Fb", "%61", "a;x", "a\\b", "a%5cb", "{a}", "a|^b", "-3", "a.b", "%"];
const METHODS: [&str; 6] = ["GET", "GET", "POST", "PUT", "OPTIONS", "PURGE"];
const ASKED_HOSTS: [&str; 12] = [
    "a.test",
    "a.test",
    "b.test",
    "x.a.test",
    "y.x.a.test",
    "A.Test",
    "a.test:80",
    "a.test.",
    "b.test.:8443",
    "a.other",
    "c.test",
    "none",
];
const ORIGIN: &str = "http://app.test";

#[test]
fn explain_agrees_with_envoy_on_a_shared_route_table() {
    on_an_envoy_fleet(Layout::Shared, "");
}

#[test]
fn explain_agrees_with_envoy_on_per_host_route_tables() {
    on_an_envoy_fleet(
        Layout::PerHost,
        "paths: {mergeSlashes: false, escapedSlashes: Unescape}, external: {hostname: www.test, httpsPort: 8443}",
    );
}

#[test]
fn explain_agrees_with_envoy_behind_a_proxy() {
    on_an_envoy_fleet(Layout::Shared, "paths: {escapedSlashes: Reject}, front: {trustedHops: 1}");
}

fn on_an_envoy_fleet(layout: Layout, settings: &str) {
    let mut world = World::new();
    let routes: String =
        (0..24).map(|number| if number % 3 == 0 { world.api(number) } else { world.static_route(number) }).collect();
    let tls = tls(&["site"], "https_redirect_hosts: [c.test]");
    let domain = custom_domain(
        "site",
        "x.a.test",
        &format!("fleet: {{name: edge, namespace: default}}, {}", client_validation("clients", "")),
    );
    let variant = Variant::default().with_layout(layout);
    let (gate, envoy) =
        Gate::with_fleet(variant, &format!("{tls}, {settings}"), &[routes, world.secrets(), domain].concat());
    world.compare(&gate, [envoy.port; 2]);
}

#[test]
fn explain_agrees_with_envoy_on_a_gateway() {
    let (mut world, [plain, secure]) = (World::new(), [free_port(), free_port()]);
    let https = format!("port: {secure}, protocol: HTTPS, tls: {{certificateRefs: [{{name: site}}]}}");
    let listeners = format!(
        "{{name: all, port: {plain}, protocol: HTTP}}, {{name: under, port: {plain}, protocol: HTTP, hostname: '*.a.test'}}, \
         {{name: one, hostname: a.test, {https}}}, {{name: rest, hostname: '*.test', {https}}}"
    );
    let services: String = NAMES.iter().zip(&world.backends).map(|(name, it)| backed_service(name, it)).collect();
    let routes: String = (0..24).map(|number| world.http_route(number)).collect();
    let guests: String = (0..2)
        .map(|number| world.static_route(number).replace("spec: {", "spec: {fleet: {name: gw, namespace: default}, "))
        .collect();
    let all = [gateway_class(), gateway("gw", &listeners, ""), world.secrets(), services, routes, guests].concat();
    let gate = Gate::start(&[("all.yaml", &all)]);
    let _envoy = gate.envoy("gw.default", plain, Protocol::Delta);
    world.compare(&gate, [plain, secure]);
}

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) backends: [Backend; 4],
    pub(super) authority: Authority,
}

impl World {
    pub(super) fn new() -> Self {
        Self { dice: Dice::new(), backends: NAMES.map(Backend::start), authority: Authority::new("all") }
    }

    pub(super) fn secrets(&self) -> String {
        self.authority.issue(&["a.test", "b.test", "c.test", "x.a.test", "y.x.a.test"]).secret("site")
            + &self.authority.secret("clients")
    }

    /// Picks one of `texts` or the empty string, all with equal probability.
    pub(super) fn maybe(&mut self, texts: &[&str]) -> String {
        self.dice.pick(&[texts, &[""]].concat()).to_owned()
    }

    fn path(&mut self, segments: &[&str], depth: usize) -> String {
        (0..=self.dice.below(depth)).map(|_| format!("/{}", self.dice.pick(segments))).collect()
    }

    pub(super) fn hosts(&mut self, more: &[&str]) -> String {
        self.dice
            .pick(&[&["a.test", "a.test", "b.test, c.test", "'*.a.test'", "x.a.test", "'*.test'"], more].concat())
            .to_owned()
    }

    /// Returns a random upstream. Most of its rewrites put `owner` in the path, so that the backend shows which
    /// resource matched.
    fn upstream(&mut self, owner: &str) -> String {
        let tagged = format!("pattern: '^/', substitution: '/@{owner}/'");
        let rewrite = self.dice.pick(&[
            &tagged,
            &tagged,
            &tagged,
            "pattern: '^/a', substitution: ''",
            r"pattern: '(a)(b?)', substitution: '\2$\1'",
        ]);
        let port = self.backends[self.dice.below(NAMES.len())].port();
        format!("{{host: {{hostname: 127.0.0.1, port: {port}}}, rewrite: {{{rewrite}}}}}")
    }

    pub(super) fn static_route(&mut self, number: usize) -> String {
        let name = format!("s{number}");
        let mut paths = BTreeMap::new();
        for _ in 0..3 {
            let path = self.path(&SEGMENTS, 2) + &self.maybe(&["/", "/", "/[0-9]{1,2}", "/?[ab]{1,3}.*"]);
            let cors = self.maybe(&[&format!("cors: {{origins: ['{ORIGIN}'], methods: [PUT]}}"), ""]);
            let operation = match self.dice.below(8) {
                0 => format!(
                    "{{redirect: {{{}}}}}",
                    self.dice.pick(&[
                        "scheme_redirect: https",
                        "host_redirect: new.test, strip_query: true",
                        "port_redirect: 443, scheme_redirect: https, response_code: 308",
                        "path_redirect: '/new?x', port_redirect: 81",
                        "rewrite_regex: {pattern: '^/a', substitution: /z}, response_code: 302",
                    ])
                ),
                1 => "{route: {upstream: {}}}".to_owned(),
                _ => format!("{{route: {{upstream: {}, {cors}}}}}", self.upstream(&name)),
            };
            paths.insert(
                path,
                format!("{{{}: {operation}}}", self.dice.pick(&["get", "any", "any", "post", "options"])),
            );
        }
        let paths: Vec<_> = paths.iter().map(|(path, operations)| format!("'{path}': {operations}")).collect();
        route(&name, &format!("hosts: [{}], paths: {{{}}}", self.hosts(&["'*'", "'a.*'"]), paths.join(", ")))
    }

    pub(super) fn api(&mut self, number: usize) -> String {
        let name = format!("o{number}");
        let operation = |world: &mut Self, ending: &str| {
            let schema = world.dice.pick(&["{type: string}", "{type: integer}", "{enum: [a, 'a|^b']}"]);
            let parameters = format!("[{{name: id, in: path, required: true, schema: {schema}}}]");
            let (start, method) = (world.maybe(&["/a", "/b"]), world.dice.pick(&["get", "get", "put"]));
            format!("'{start}/{{id}}{ending}': {{parameters: {parameters}, {method}: {{responses: {{}}}}}}")
        };
        let paths = ["", "/b", ".b"].map(|ending| operation(self, ending)).join(", ");
        let cors = self.maybe(&["cors: {origins: ['*']}"]);
        api_of(&name, &format!("hosts: [{}], upstream: {}, {cors}", self.hosts(&["'*'"]), self.upstream(&name)), &paths)
    }

    fn http_route(&mut self, number: usize) -> String {
        let name = format!("h{number}");
        let rules: Vec<_> = (0..3).map(|_| self.http_rule(&name)).collect();
        http_route(&name, &self.hosts(&["", ""]), &rules.join(", "))
    }

    pub(super) fn http_rule(&mut self, owner: &str) -> String {
        let kind = self.dice.pick(&["PathPrefix", "PathPrefix", "Exact", "RegularExpression"]);
        let path = self.path(&SEGMENTS, 2) + if kind == "RegularExpression" { "/?.b?" } else { "" };
        let conditions = [
            self.maybe(&["method: GET,", "", ""]),
            self.maybe(&[
                "headers: [{name: X-A, value: '1'}],",
                "headers: [{name: x-a, type: RegularExpression, value: '[12],?.?'}],",
                "",
            ]),
            self.maybe(&["queryParams: [{name: k, value: 'v'}],", "queryParams: [{name: k, value: 'v w'}],", "", ""]),
        ];
        let tag = format!(
            "{{type: RequestHeaderModifier, requestHeaderModifier: {{set: [{{name: x-owner, value: {owner}}}]}}}}"
        );
        let backend = format!("${}", self.dice.pick(&NAMES));
        let prefix = "path: {type: ReplacePrefixMatch, replacePrefixMatch: /}";
        let action = match self.dice.below(10) {
            0 => format!(
                "filters: [{{type: RequestRedirect, requestRedirect: {{{}}}}}]",
                self.dice.pick(&["scheme: https", "hostname: new.test", "port: 80"])
            ),
            1 if kind == "PathPrefix" => format!("filters: [{{type: RequestRedirect, requestRedirect: {{{prefix}}}}}]"),
            2 | 3 if kind == "PathPrefix" => format!(
                "filters: [{tag}, {{type: URLRewrite, urlRewrite: {{hostname: inner.test, {prefix}}}}}], {backend}"
            ),
            4 => format!("filters: [{tag}, {{type: CORS, cors: {{allowOrigins: ['{ORIGIN}']}}}}], {backend}"),
            5 => "backendRefs: []".to_owned(),
            _ => format!("filters: [{tag}], {backend}"),
        };
        format!("{{matches: [{{{} path: {{type: {kind}, value: '{path}'}}}}], {action}}}", conditions.concat())
    }

    /// Returns the method, target and headers of a random request.
    pub(super) fn request(&mut self) -> (&'static str, String, Vec<String>) {
        let segments = if self.dice.below(3) == 0 {
            [&SEGMENTS[..], &SEGMENTS, &SEGMENTS, &ODD_SEGMENTS].concat()
        } else {
            SEGMENTS.to_vec()
        };
        let target = self.path(&segments, 3)
            + &self.maybe(&["/", "", ""])
            + &self.maybe(&["?k=v", "?k=x&k=v", "?j&k=v%20w", "?k=%76", ""]);
        let preflight = format!("origin: {ORIGIN}\naccess-control-request-method: {}", self.dice.pick(&METHODS));
        let headers = [
            format!("host: {}", self.dice.pick(&ASKED_HOSTS)),
            self.maybe(&["x-a: 1", "X-A: 2", "x-a: 1\nx-a: 2"]),
            self.maybe(&[
                &preflight,
                &preflight.replace("app", "other"),
                "x-forwarded-proto: https",
                "x-fleetgate-connection: tls",
            ]),
        ];
        (self.dice.pick(&METHODS), target, headers.iter().flat_map(|it| it.lines()).map(String::from).collect())
    }

    fn compare(&mut self, gate: &Gate, [plain, secure]: [u16; 2]) {
        let client = TlsClient::new(&self.authority.pem(), Some(&self.authority.issue(&["client.test"])));
        let (mut statuses, mut disagreements) = (BTreeMap::<_, usize>::new(), Vec::new());
        for _ in 0..REQUESTS {
            let (method, target, headers) = self.request();
            let head = format!("{method} {target} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n"));
            let (origin, reply) =
                match self.maybe(&["a.test", "b.test", "x.a.test", "", "", "", "", "", "", "", ""]).as_str() {
                    "" => (format!("http://edge:{plain}"), http::send_raw(plain, &head)),
                    name => (format!("https://{name}:{secure}"), client.connect(secure, name).unwrap().send(&head)),
                };
            let explained = gate
                .call("Explain", json!({"method": method, "url": origin.clone() + &target, "headers": headers}))
                .json();
            let (predicted, observed) = (self.predicted(&explained, &reply), observed(&reply));
            if predicted != observed {
                disagreements.push(format!(
                    "{origin} {head:?}\n  explain: {predicted} by {}\n  Envoy:   {observed}",
                    explained["rule"]
                ));
            }
            *statuses.entry(reply.outcome()).or_default() += 1;
        }
        assert!(
            disagreements.is_empty(),
            "{} in all:\n{}",
            disagreements.len(),
            disagreements[..disagreements.len().min(10)].join("\n")
        );
        // The comparison proves little unless the requests have a variety of outcomes.
        let forwarded: usize = NAMES.iter().filter_map(|name| statuses.get(*name)).sum();
        assert!(
            forwarded > REQUESTS / 8 && ["200", "404", "421", "500"].iter().all(|it| statuses.contains_key(*it)),
            "{statuses:?}"
        );
    }

    fn predicted(&self, explained: &Value, reply: &Reply) -> Value {
        let Some(delivery) = explained["upstreams"].get(0) else {
            return json!({"status": explained["status"], "location": explained["location"]});
        };
        let address = delivery["upstream"]["address"].as_str().unwrap();
        let is_it = |(name, backend): &(&&str, &Backend)| {
            address == backend.address.to_string() || address == format!("default/{name}:80")
        };
        let owner = observed(reply).get("owner").filter(|it| it.is_string()).map(|_| &explained["resource"]["name"]);
        let has_other_host = delivery["upstream"]["host"] == "inner.test";
        json!({"backend": NAMES.iter().zip(&self.backends).find(is_it).unwrap().0, "path": delivery["path"], "owner": owner, "hasOtherHost": has_other_host})
    }
}

fn observed(reply: &Reply) -> Value {
    let (Some(backend), seen) = (reply.header("x-backend"), reply.json()) else {
        return json!({"status": reply.status, "location": reply.header("location").unwrap_or_default()});
    };
    let in_path = seen["path"].as_str().unwrap().strip_prefix("/@").and_then(|rest| rest.split('/').next());
    let owner = in_path.or(seen["headers"]["x-owner"].as_str());
    json!({"backend": backend, "path": seen["path"], "owner": owner, "hasOtherHost": seen["headers"]["host"] == "inner.test"})
}
