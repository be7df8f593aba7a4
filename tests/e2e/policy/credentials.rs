//! These tests cover `basicAuth` and `apiKey`.

use std::process::Command;

use super::*;

under_each_setup!(
    basic_auth_takes_each_hash_of_htpasswd_and_follows_its_secret,
    an_api_key_names_its_client_and_is_shown_nowhere,
);

const BASIC_AUTH: &str = "basicAuth: {secretRef: {name: staff}, realm: Staff 100%, clientHeader: x-user}";

fn basic_auth_takes_each_hash_of_htpasswd_and_follows_its_secret(variant: Variant) {
    let (_backend, edge) = edge(variant, "", "");
    let apr1 = run(Command::new("openssl").args(["passwd", "-apr1", "pä:ss word"])).expect(0).stdout;
    let bcrypt = bcrypt::hash_with_result("second", 4).unwrap().format_for_version(bcrypt::Version::TwoY);
    let users = format!("# Staff\r\nann:{apr1}bob:{bcrypt}\r\n\n");
    edge.gate.apply("secret.yaml", secret("staff", "auth", &(users.clone() + &htpasswd("cy", "third"))));
    edge.set_policy(BASIC_AUTH);
    edge.on_each_kind(|envoy, target| {
        let refused = envoy.get(target);
        let challenge = r#"Basic realm="Staff 100%", charset="UTF-8""#;
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, Some(challenge)), "{refused:?}");
        for (user, password) in [("ann", "pä:ss word"), ("bob", "second"), ("cy", "third")] {
            let sent = [("authorization", &*basic(user, password)), ("x-user", "root"), ("x_user", "root")];
            let seen = forwarded(&envoy.send("GET", target, &sent));
            assert_eq!(json!([seen["x-user"], seen["x_user"], seen["authorization"]]), json!([user, null, null]));
            assert!(!seen.to_string().contains("x-fleetgate"), "{seen}");
        }
    });
    for wrong in [basic("ann", "second"), basic("dee", "pä:ss word"), basic("", ""), "Basic !".into(), "ann".into()] {
        edge.assert_each(&[("authorization", &wrong)], "401");
    }

    let load = Load::of_clients(2, &edge.fleet, "api.test/x", &[("authorization", &basic("bob", "second"))]);
    for (old, new) in [("third", "fourth"), ("fourth", "fifth")] {
        edge.gate.apply("secret.yaml", secret("staff", "auth", &(users.clone() + &htpasswd("cy", new))));
        edge.gate.await_synced(2);
        edge.assert_each(&[("authorization", &basic("cy", new))], "a");
        edge.assert_each(&[("authorization", &basic("cy", old))], "401");
    }
    load.assert_only(&["a"]);

    edge.gate.remove("secret.yaml");
    edge.gate.await_refusal("p", "SecretNotFound");
    edge.gate.await_synced(2);
    edge.assert_each(&[("authorization", &basic("bob", "second"))], "500");
    edge.assert_no_listener_drained();
}

fn an_api_key_names_its_client_and_is_shown_nowhere(variant: Variant) {
    const KEY: &str = "key-of-acme-7f3a9c51";
    let line = htpasswd("ann", "first");
    let secrets = api_keys("partners", json!({"acme": format!("{KEY}\n")})) + &secret("staff", "auth", &line);
    let (_backend, mut edge) = edge(variant, "accesslog: {format: json}", &secrets);
    edge.gate.restart_with("--log-level=debug");
    edge.set_policy(&format!("apiKey: {{secretRef: {{name: partners}}, clientHeader: x-client}}, {BASIC_AUTH}"));
    let password = ("authorization", &*basic("ann", "first"));
    edge.on_each_kind(|envoy, target| {
        let seen = forwarded(&envoy.send("GET", target, &[("x-api-key", KEY), ("x-client", "root"), password]));
        assert_eq!(json!([seen["x-client"], seen["x-user"], seen["x-api-key"]]), json!(["acme", "ann", null]));
    });
    for sent in
        [&[password][..], &[("x-api-key", KEY)], &[password, ("x-api-key", &KEY[1..])], &[password, ("x-api-key", "")]]
    {
        edge.assert_each(sent, "401");
    }

    let directory = edge.gate.path("");
    let offline = |args: &[&str]| run(fleetgate(args).arg(&directory)).expect(0).stdout;
    let shown = [
        edge.gate.process.output(),
        edge.gate.status().to_string(),
        edge.gate.ask(&["explain", "GET", "http://api.test/x", "--fleet=edge.default", "-o", "json"]).stdout,
        edge.fleet.process.output(),
        edge.fleet.admin("/config_dump").body,
        offline(&["render", "--fleet", "edge.default"]),
        offline(&["check", "-o", "json"]),
    ];
    for (index, text) in shown.iter().enumerate() {
        let hash = line.trim().split_once('}').unwrap().1;
        assert!(!text.is_empty() && !text.contains(KEY) && !text.contains(hash), "output {index}: {text}");
    }
}

#[test]
fn ten_thousand_api_keys_serve_and_a_client_cannot_bring_its_own_table() {
    let keys: Value = (0..10_000).map(|n| (format!("client-{n}"), format!("the-key-of-client-{n}"))).collect();
    let (_backend, mut edge) = edge(Protocol::Delta, "", &api_keys("partners", keys));
    edge.set_policy("apiKey: {secretRef: {name: partners}, header: authorization, forwardCredentials: true}");
    for _ in 0..2 {
        let bearer = "Bearer the-key-of-client-9999";
        let admitted = || edge.fleet.send("GET", "api.test/x", &[("authorization", bearer)]);
        assert_eq!(forwarded(&eventually("the key", admitted, |it| it.status != 503))["authorization"], bearer);
        let forged = [("authorization", "Bearer mine"), ("x-fleetgate-credentials", "mine")];
        assert_eq!(edge.fleet.send("GET", "api.test/x", &forged).status, 401);
        // A new process knows no table.
        edge.gate.restart();
    }
}

#[test]
fn with_a_sidecar_guarded_and_validated_routes_work_while_fleetgate_is_down() {
    let (backend, provider, home) = (Backend::start("a"), IdentityProvider::start(), tempfile::tempdir().unwrap());
    let (port, admin, socket) = (free_port(), free_port(), home.path().join("sidecar.sock"));
    let paths = "/x: {get: {parameters: [{name: n, in: query, required: true}]}}";
    let guards = "apiKey: {secretRef: {name: keys}}, rateLimits: [{requests: 1000, per: 1s, by: Client}]";
    let manifests = [
        fleet("edge", port, ""),
        backend.fill(&api_of("api", "upstream: $a, validation: {request: {enabled: true}}", paths)),
        api_keys("keys", json!({"ann": "a-long-enough-key"})),
        route_policy("p", "API/api", &format!("{guards}, {}", jwt(&provider, ""))),
    ];
    let state = format!("--state-dir={}", home.path().join("state").display());
    let mut gate = Gate::start_with(&[("all.yaml", &manifests.concat())], &[&state]);
    let mut bootstrap = fleetgate(&["bootstrap", "--fleet=edge.default", "--xds", &gate.xds, &state]);
    bootstrap.arg(format!("--admin-port={admin}")).arg("--sidecar").arg(&socket).arg(gate.path(""));
    run(bootstrap.arg("--out").arg(home.path().join("envoy"))).expect(0);
    let start_sidecar = || Process::start(fleetgate(&["sidecar", "--validator-socket"]).arg(&socket));
    let (mut sidecar, envoy) =
        (start_sidecar(), Envoy::from_file(&home.path().join("envoy/envoy.yaml"), port, admin, 2));
    envoy.await_ready();
    gate.await_synced(1);
    gate.process.kill();

    let token = provider.bearer(json!({}));
    let send = |target, key| envoy.send("GET", target, &[("x-api-key", key), ("authorization", &token)]).outcome();
    for _ in 0..2 {
        eventually("the sidecar", || send("h/x?n", "a-long-enough-key"), |it| it == "a");
        assert_eq!([send("h/x", "a-long-enough-key"), send("h/x?n", "wrong")], ["400", "401"]);
        sidecar.kill();
        assert_eq!(send("h/x?n", "a-long-enough-key"), "503");
        sidecar = start_sidecar();
    }
}
