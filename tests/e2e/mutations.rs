//! These tests check that Envoy accepts the configuration for mutated resources, which the targets in `fuzz/` cannot
//! show. Each test runs in a private network, because a mutated upstream could point anywhere. `FUZZ_SEED` picks other
//! mutations.

use std::fs;

use serde_json::{Value, json};

use crate::{
    api::{documents::SWAGGER, mocking::MOCKED, validation::PETS},
    harness::{manifest::*, *},
};

const INPUTS_PER_ROUND: usize = 300;
const PIECES: &str = "{ } {a} {} / // % %2F %% \\ \" ' * # ? ~ . .. $ & ; , : @ [ ] ( | + = - é \u{0} \n \t \r \u{feff} \u{10ffff} <<: --- 0 -1 1e999 null";
const OPTIONS: &str = "{openapi: 3.1.0, x-kusk: {public_api_path: /spec, path: {prefix: /v1}, cache: {enabled: true, max_age: 5},
    upstreams: [{host: {hostname: 127.0.0.1, port: 1, weight: 100}, protocol: grpc, tls: {server_name: a.test}, rewrite: {pattern: a, substitution: b}}],
    cors: {origins: [a], methods: [GET], headers: [a], expose_headers: [b], max_age: 1}, rate_limit: {requests_per_unit: 9, unit: second, response_code: 429}},
    paths: {'/pets/{id}': {parameters: [{name: id, in: path, schema: {enum: [7, a]}}],
        get: {x-kusk: {auth: {jwt: {providers: [{name: a, issuer: a, audiences: [a], jwks: 'http://127.0.0.1:1/k'}]}}}},
        put: {x-kusk: {redirect: {path_redirect: /a}, auth: {custom: {host: {hostname: 127.0.0.1, port: 1}, path_prefix: /a}}}},
        post: {x-kusk: {qos: {retries: 1, request_timeout: 1}, auth: {oauth2: {authorization_endpoint: 'https://127.0.0.1/a?b=c', token_endpoint: 'http://127.0.0.1:1/t',
            redirect_uri: /c, redirect_path_matcher: /c, signout_path: /s, auth_scopes: [a], resources: [a], pass_through_matcher: [/a],
            credentials: {client_id: a, client_secret: a, cookie_names: {oauth_hmac: a, bearer_token: b}}}}}}}}}";

impl Dice {
    fn text(&mut self, text: &str) -> String {
        let mut chars: Vec<_> = text.chars().collect();
        for _ in 0..=self.below(3) {
            let (at, from) = (self.below(chars.len() + 1), self.below(chars.len() + 1));
            let (cut, copied) = (self.pick(&[0, 0, 1, 9]), self.below(40));
            let piece: Vec<_> = match self.below(4) {
                0 => chars[from..].iter().take(copied).copied().collect(),
                _ => self.pick(&PIECES.split(' ').chain([" ", ""]).collect::<Vec<_>>()).chars().collect(),
            };
            chars.splice(at..(at + cut).min(chars.len()), piece);
        }
        chars.into_iter().collect()
    }

    fn value(&mut self, root: &mut Value) {
        let mut all = Vec::new();
        pointers(root, "", &mut all);
        let (place, other) = (self.pick(&all), self.pick(&all));
        let odd =
            json!([null, true, -1, 0, 1e300, 0.1, 4294967295u32, "", [], {}, [[]], {"$ref": format!("#{other}")}]);
        let (old, moved) = (root.pointer(&place).unwrap(), root.pointer(&other).unwrap().clone());
        *root.pointer_mut(&place).unwrap() = match (self.below(4), old) {
            (0, _) => self.pick(odd.as_array().unwrap()),
            (_, Value::String(text)) => self.text(text).into(),
            (1, Value::Object(fields)) => fields
                .iter()
                .map(|(key, it)| (if self.below(3) == 0 { self.text(key) } else { key.clone() }, it.clone()))
                .collect(),
            (2, Value::Object(fields)) => {
                fields.clone().into_iter().chain(moved.as_object().cloned().unwrap_or_default()).collect()
            }
            _ => moved,
        };
    }

    fn document(&mut self, seeds: &[Value]) -> Value {
        let mut document = self.pick(seeds);
        (0..=self.below(3)).for_each(|_| self.value(&mut document));
        document
    }
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let fields =
        value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    for (key, child) in
        fields.chain(value.as_array().into_iter().flatten().enumerate().map(|(n, it)| (n.to_string(), it)))
    {
        all.push(format!("{at}/{key}"));
        pointers(child, &format!("{at}/{key}"), all);
    }
}

fn seeds() -> [Value; 5] {
    let example = fs::read_to_string(in_repository("examples/openapi/books.yaml")).unwrap();
    [SWAGGER, MOCKED, PETS, OPTIONS, &example]
        .map(|text| serde_saphyr::from_str(&text.replace("$a", "{host: {hostname: 127.0.0.1, port: 1}}")).unwrap())
}

/// Serves each document on a host of its own, and sends each a few requests.
fn serve(documents: impl Iterator<Item = Value>, mutator: &mut Dice) {
    let on_own_host = |(n, mut document): (usize, Value)| {
        if let Some(Value::Object(options)) = document.get_mut("x-kusk") {
            options.insert("hosts".to_owned(), json!([format!("h{n}")]));
        }
        api(&format!("a{n}"), &document.to_string())
    };
    let manifests: String = documents.enumerate().map(on_own_host).collect();
    let port = free_port();
    let gate = Gate::start(&[("fleet.yaml", &fleet("edge", port, "")), ("apis.yaml", "")]);
    let envoy = gate.envoy("edge.default", port, Protocol::Delta);
    gate.apply("apis.yaml", &manifests);
    let status = gate.await_status("Envoy's answer", |status| status["envoys"][0]["state"] != "Syncing");
    assert_eq!(status["envoys"][0]["state"], "Synced", "{:#}", status["envoys"]);
    assert!(
        (10..INPUTS_PER_ROUND - 10).contains(&status["refusals"].as_array().unwrap().len()),
        "one side is untested"
    );

    for n in 0..INPUTS_PER_ROUND {
        let mut header = |text| mutator.text(text).replace(|c: char| !c.is_ascii_graphic(), "");
        let (accept, prefer) = (header("text/*;q=0.5, application/json"), header("code=201, example=\"cat\""));
        let query =
            percent_encoding::utf8_percent_encode(&header("1|2"), percent_encoding::NON_ALPHANUMERIC).to_string();
        let replies = [
            envoy.send("GET", &format!("h{n}/pets/7"), &[("accept", &accept), ("prefer", &prefer)]),
            envoy.get(&format!("h{n}/pets?ids={query}&dry={query}")),
            envoy.post(
                &format!("h{n}/pets"),
                "application/json",
                mutator.text(r#"{"name": "ab", "owner": {"pets": [{}]}}"#),
            ),
            envoy.post(
                &format!("h{n}/pets"),
                "application/x-www-form-urlencoded",
                mutator.text("name=ab&tags=on&owner[a]=1"),
            ),
        ];
        assert!(replies.iter().all(|reply| reply.status != 0), "{replies:?}");
    }
    assert!(!gate.process.output().contains("panicked") && !envoy.process.output().contains("script log"));
}

#[test]
fn envoy_accepts_the_configuration_for_mutated_openapi_documents() {
    in_private_network(&[], || {
        let (mut mutator, seeds) = (Dice::new(), seeds());
        let documents: Vec<_> = (0..INPUTS_PER_ROUND).map(|_| mutator.document(&seeds)).collect();
        serve(documents.into_iter(), &mut mutator);
    });
}

#[test]
fn envoy_accepts_the_configuration_for_mutated_path_templates() {
    in_private_network(&[], || {
        let mut mutator = Dice::new();
        let mut document = |_| {
            let parameter = json!({"name": "id", "in": "path", "schema": {"enum": [mutator.text("a.b"), 7]}});
            let options = json!({"mocking": {"enabled": true}, "validation": {"request": {"enabled": true}}});
            json!({"openapi": "3.0.0", "x-kusk": options, "paths": {mutator.text("/pets/{id}/{b}.json"): {"get": {"parameters": [parameter]}}}})
        };
        let documents: Vec<_> = (0..INPUTS_PER_ROUND).map(&mut document).collect();
        serve(documents.into_iter(), &mut mutator);
    });
}

const RULE: &str = "{name: a, timeouts: {request: 1s, backendRequest: 1ms}, retry: {attempts: 1, codes: [500], backoff: 1ms},
  matches: [{path: {value: /a.b}, method: GET, headers: [{name: a, value: b+, type: RegularExpression}], queryParams: [{name: a, value: b}]}, {path: {value: /}}],
  filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: host, value: b}], add: [{name: a, value: b}], remove: [c]}},
    {type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: a, value: b}], remove: [c]}},
    {type: URLRewrite, urlRewrite: {hostname: a.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}},
    {type: RequestMirror, requestMirror: {backendRef: {name: s, port: 80}, fraction: {numerator: 1, denominator: 3}}},
    {type: CORS, cors: {allowOrigins: ['https://*.a.test', 'http://b'], allowMethods: [GET], allowHeaders: ['*'], exposeHeaders: [a], maxAge: 1}}],
  backendRefs: [{name: s, port: 80, weight: 1}, {name: s, port: 80, filters: [{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: a, value: b}]}}]}]}";
const REDIRECT: &str = "{matches: [{path: {type: RegularExpression, value: /a.*}}, {path: {type: Exact, value: /}}], filters: [{type: RequestRedirect,
  requestRedirect: {scheme: https, hostname: a.test, port: 1, statusCode: 301, path: {type: ReplaceFullPath, replaceFullPath: /b}}}]}";

#[test]
fn envoy_accepts_the_configuration_for_mutated_http_routes() {
    in_private_network(&[], || {
        let (mut mutator, seeds) =
            (Dice::new(), [RULE, RULE, REDIRECT].map(|text| serde_saphyr::from_str(text).unwrap()));
        let mut mutated = |n| {
            let spec = json!({"parentRefs": [{"name": "gw"}], "hostnames": [format!("h{n}")], "rules": [mutator.document(&seeds)]});
            document(
                "HTTPRoute",
                &format!("r{n}"),
                "",
                &format!("spec: {}", spec.to_string().replace(['\u{feff}', '\u{10ffff}'], "")),
            )
        };
        let routes: String = (0..2 * INPUTS_PER_ROUND).map(&mut mutated).collect();
        let rest = [
            gateway_class(),
            gateway("gw", "{name: a, port: 8080, protocol: HTTP}", ""),
            backed_service("s", &Backend::start("s")),
        ];
        let gate = Gate::start(&[("routes.yaml", &routes), ("rest.yaml", &rest.concat())]);
        let envoy = gate.envoy("gw.default", 8080, Protocol::Delta);
        let refused = gate.await_synced(1)["refusals"].as_array().unwrap().len();
        assert!((10..2 * INPUTS_PER_ROUND - 10).contains(&refused), "one side is untested");
        assert!((0..2 * INPUTS_PER_ROUND).all(|n| envoy.get(&format!("h{n}/")).status != 0));
    });
}
