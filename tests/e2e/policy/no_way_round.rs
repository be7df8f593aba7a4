//! This seeded test generates routes and guards, and sends requests without credentials in every spelling, also while
//! the configuration changes. None may reach the backend of a guarded route.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Instant,
};

use super::*;
use crate::harness::http::{send_http2, send_raw};

under_each_setup!(no_spelling_and_no_moment_gets_a_request_past_a_guard);

const ROUNDS: usize = 12;
const HOSTS: [&str; 3] = ["a.shop.test", "b.shop.test", "other.test"];
const PATHS: [&str; 4] = ["/", "/admin", "/admin/secret", "/admin/open"];
/// `/admin/open/` is exempt, but a backend may take each of these for `/admin/secret`.
const ESCAPES: [&str; 9] = [
    "/admin/open/../secret",
    "/admin/open/%2e%2e/secret",
    "/admin/open/..%2Fsecret",
    "/admin/open/..%5csecret",
    "/admin/open/..;/secret",
    "/admin/open/%252e%252e/secret",
    "/admin/open%2F../secret",
    "/admin%2Fsecret",
    "/admin/secret?/admin/open/",
];
const FORGED: [(&str, &str); 12] = [
    ("x-forwarded-for", "10.0.0.1"),
    ("x-real-ip", "10.0.0.1"),
    ("forwarded", "for=10.0.0.1;host=other.test"),
    ("x-envoy-external-address", "10.0.0.1"),
    ("x-envoy-internal", "true"),
    ("x-forwarded-host", "other.test"),
    ("x-forwarded-uri", "/admin/open/"),
    ("x-envoy-original-path", "/admin/open/"),
    ("x-fleetgate-scope", "other.test"),
    ("x-fleetgate-credentials", "0"),
    ("origin", "https://o.test"),
    ("access-control-request-method", "GET"),
];

struct Request {
    method: &'static str,
    host: String,
    path: String,
    headers: Vec<(&'static str, &'static str)>,
    is_http2: bool,
}

impl Request {
    /// Spells a host and a path in a way that means the same.
    fn spelling(dice: &mut Dice, host: &str, path: &str) -> Self {
        let host =
            dice.pick(&[host.to_owned(), host.to_uppercase()]) + dice.pick(&["", "."]) + dice.pick(&["", ":80", ":1"]);
        let paths = [
            path.to_owned(),
            path.replacen('/', "//", 2),
            format!("/x/..{path}"),
            path.replace('a', "%61"),
            format!("{path}?q"),
        ];
        let headers = FORGED.into_iter().filter(|_| dice.below(3) == 0).collect();
        Self { method: "GET", host, path: dice.pick(&paths), headers, is_http2: dice.below(3) == 0 }
    }

    fn any(dice: &mut Dice) -> Self {
        let (host, path) = (dice.pick(&HOSTS), dice.pick(&[&PATHS[..], &ESCAPES].concat()));
        let mut request = Self {
            method: dice.pick(&["GET", "HEAD", "OPTIONS", "POST", "PURGE"]),
            ..Self::spelling(dice, host, path)
        };
        if !request.is_http2 && dice.below(3) == 0 {
            request.headers.extend([("connection", "upgrade"), ("upgrade", dice.pick(&["websocket", "h2c"]))]);
        }
        request
    }

    fn send(&self, envoy: &Envoy) -> Reply {
        let Self { method, host, path, headers, .. } = self;
        if self.is_http2 {
            return send_http2(envoy.port, method, &format!("{host}{path}"), headers);
        }
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        send_raw(envoy.port, &format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}connection: close\r\n\r\n"))
    }

    fn describe(&self) -> String {
        format!("{} {}{} {:?}, HTTP/2: {}", self.method, self.host, self.path, self.headers, self.is_http2)
    }
}

/// Returns some routes, and the targets that cover those which lead to the backend `guarded`.
fn routes(dice: &mut Dice) -> (String, String) {
    let (mut manifests, mut targets) = (String::new(), Vec::new());
    for index in 0..8 {
        let (name, is_guarded) = (format!("r{index}"), index < 2 || dice.below(2) == 0);
        let (host, path) = (dice.pick(&["a.shop.test", "*.shop.test", "*"]), dice.pick(&["/", "/admin"]));
        let backend = if is_guarded { "guarded" } else { "open" };
        let upstream = format!("upstream: {{service: {{name: {backend}, namespace: default, port: 80}}}}");
        let (manifest, levels) = match if index < 2 { 2 * index } else { dice.below(3) } {
            0 => {
                let operation = format!("{{any: {{route: {{{upstream}, websocket: true}}}}}}");
                let prefix = format!("{}/", path.trim_end_matches('/'));
                let spec = format!("{ON_FLEET}, hosts: ['{host}'], paths: {{{prefix}: {operation}}}");
                (
                    route(&name, &spec),
                    [format!("StaticRoute/{name}"), format!("StaticRoute/{name}/{prefix}"), "EnvoyFleet/edge".into()],
                )
            }
            1 => {
                let options = format!("hosts: ['{host}'], websocket: true, {upstream}");
                let paths = "'/admin/{id}': {get: {}, options: {}, post: {}}, /admin: {get: {}}";
                (
                    api_of(&name, &options, paths),
                    [format!("API/{name}"), format!("API/{name}"), "EnvoyFleet/edge".into()],
                )
            }
            _ => {
                let rule = format!("{{name: all, matches: [{{path: {{value: {path}}}}}], ${backend}}}");
                let hosts = if host == "*" { String::new() } else { format!("'{host}'") };
                (
                    http_route(&name, &hosts, &rule),
                    [format!("HTTPRoute/{name}"), format!("HTTPRoute/{name}/all"), "Gateway/gw/http".into()],
                )
            }
        };
        let annotation = if is_guarded { "annotations: {fleetgate.dev/requires-policy: p}, " } else { "" };
        manifests += &manifest.replacen("metadata: {", &format!("metadata: {{{annotation}"), 1);
        targets.extend(is_guarded.then(|| levels[dice.pick(&[0, 0, 0, 1, 1, 1, 2])].clone()));
    }
    targets.sort();
    targets.dedup();
    (manifests, targets.join(" "))
}

fn no_spelling_and_no_moment_gets_a_request_past_a_guard(variant: Variant) {
    let (guarded, open, provider) = (Backend::start("guarded"), Backend::start("open"), IdentityProvider::start());
    let secrets = |round: usize| {
        let password = format!("the-password-{round}");
        secret("staff", "auth", &htpasswd("ann", &password)) + &api_keys("keys", json!({"ann": password}))
    };
    let edge = Edge::start(variant, "", &[], &(backed_service("guarded", &guarded) + &backed_service("open", &open)));
    let (envoys, is_done, start) = ([&edge.fleet, &edge.gateway], AtomicBool::new(false), Instant::now());
    let guards = [
        "ipFilter: {allow: [10.0.0.0/8]}".to_owned(),
        "basicAuth: {secretRef: {name: staff}}".to_owned(),
        "apiKey: {secretRef: {name: keys}}".to_owned(),
        jwt(&provider, ""),
        format!("forwardAuth: {{url: '{}/check'}}", provider.url),
        format!(
            "oidc: {{issuer: 'https://id.test', clientID: shop, clientSecretRef: {{name: login}}, authorizationEndpoint: 'https://id.test/login', tokenEndpoint: '{}/token'}}",
            provider.url
        ),
    ];
    edge.gate.apply("login.yaml", secret("login", "client_secret", "hunter2"));

    let mut passed = 0;
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut dice = Dice::new();
            while !is_done.load(SeqCst) && start.elapsed() < 4 * DEADLINE {
                let request = Request::any(&mut dice);
                let reply = request.send(dice.pick(&envoys));
                assert_ne!(reply.header("x-backend"), Some("guarded"), "{}: {reply:?}", request.describe());
            }
        });
        let mut dice = Dice::new();
        for round in (0..ROUNDS).take_while(|_| !sender.is_finished()) {
            let (routes, targets) = routes(&mut dice);
            let more = dice.pick(&[
                "",
                "exemptPaths: [/admin/open/]",
                "cors: {allowOrigins: ['*']}, exemptPaths: [/admin/open/]",
            ]);
            let policy = route_policy("p", &targets, &format!("{}, {more}", guards[round % guards.len()]));
            let mut files = vec![("generated.yaml", routes), ("policy.yaml", policy), ("secrets.yaml", secrets(round))];
            while !files.is_empty() {
                let (name, content) = files.swap_remove(dice.below(files.len()));
                edge.gate.apply(name, content);
            }
            edge.gate.await_current(2);

            let password = format!("the-password-{round}");
            let authorization =
                if round % guards.len() == 3 { provider.bearer(json!({})) } else { basic("ann", &password) };
            for (envoy, host, path) in envoys
                .into_iter()
                .flat_map(|envoy| HOSTS.into_iter().flat_map(move |host| PATHS.map(|path| (envoy, host, path))))
            {
                // An open route may lead to the same server, so a spelling must not reach another route either.
                let (plain, request) = (envoy.get(&format!("{host}{path}")), Request::spelling(&mut dice, host, path));
                let spelled = request.send(envoy);
                // A route of an earlier round is deleted after a delay, which may end between the two requests.
                let plain =
                    if plain.outcome() == spelled.outcome() { plain } else { envoy.get(&format!("{host}{path}")) };
                assert_eq!(spelled.outcome(), plain.outcome(), "round {round}: {}", request.describe());
                let credentials = [("authorization", &*authorization), ("x-api-key", &password)];
                passed += usize::from(envoy.send("GET", &format!("{host}{path}"), &credentials).outcome() == "guarded");
            }
        }
        is_done.store(true, SeqCst);
    });
    assert!(passed > 5 * ROUNDS, "only {passed} requests with credentials passed");
    assert_eq!(guarded.requests(), passed);
    edge.assert_no_listener_drained();
}
