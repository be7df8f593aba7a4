//! These tests cover the certificates of Ingresses, the checks of their clients, and TLS to their backends.

use super::*;

const TLS: &str = "tls: [{hosts: [shop.test], secretName: shop}]";
const CHALLENGE: &str = "shop.test/.well-known/acme-challenge/t0ken";

under_each_setup!(a_certificate_serves_once_it_exists_and_drains_nothing);

fn a_certificate_serves_once_it_exists_and_drains_nothing(variant: Variant) {
    let authority = Authority::new("ca");
    let (client, shop, default) = (
        TlsClient::trusting(&authority),
        authority.issue(&["shop.test"]),
        authority.issue(&["shop.test", "bare.test"]),
    );
    let routes = [
        default.secret("default"),
        ingress("shop", "", "shop.test/>a", TLS),
        ingress("peer", BASIC_AUTH, "shop.test/admin>a", "") + &users(),
        ingress("open", "ssl-redirect: false", "shop.test/open>a", ""),
        ingress("bare", "", "bare.test/>b", "tls: [{hosts: [bare.test]}]"),
    ]
    .concat();
    let it = Adopted::with(variant, "tls: {defaultCertificate: {name: default, namespace: default}}", &routes);
    assert_eq!(redirect(&it.envoy.get("shop.test/admin/?x")), "308 https://shop.test/admin/?x");
    let (secure, plain) = (client.get(&it.envoy, "shop.test/open"), it.envoy.get("shop.test/open"));
    let hsts = [&secure, &plain].map(|it| it.header("strict-transport-security"));
    assert_eq!(hsts, [Some("max-age=31536000; includeSubDomains"), None]);
    assert_eq!([&secure, &plain].map(|it| seen(it, "x-forwarded-port")), ["443", "80"]);
    client.await_certificate(&it.envoy, "shop.test", &default);

    let mut open = client.connect(it.envoy.port, "bare.test").unwrap();
    it.apply(&(routes.clone() + &shop.secret("shop")));
    client.await_certificate(&it.envoy, "shop.test", &shop);
    open.assert_alive("bare.test/");
    it.apply(&(routes + &secret("shop", "tls.crt", "half-written")));
    it.gate.await_synced(1);
    client.await_certificate(&it.envoy, "shop.test", &shop);
    assert_contains(&it.gate.get("/metrics").body, &["secret=\"default/shop\""]);
}

#[test]
fn a_tenant_takes_no_host_and_no_secret_of_another_namespace() {
    let (authority, backend, port) = (Authority::new("ca"), Backend::start("a"), free_port());
    let [own, other] = [(); 2].map(|()| authority.issue(&["shop.test"]));
    let manifests = [
        fleet("edge", port, "ingressClasses: [nginx], hostOwnership: Namespace"),
        fleet("thief/rival", free_port(), "ingressClasses: [internal]"),
        backed_service("shop/a", &backend)
            + &backed_service("thief/a", &backend)
            + &users()
            + &authority.secret("thief/ca"),
        ingress("shop/shop", "", "shop.test/>a shop.test/Case>a", "") + &own.secret("shop/shop"),
        ingress("thief/host", "use-regex: true\nauth-tls-secret: ca", "shop.test/x>a", TLS)
            + &other.secret("thief/shop"),
        ingress("thief/users", "auth-type: basic\nauth-secret: default/users", "thief.test/>a", ""),
    ];
    let gate = Gate::start_with(&[("all.yaml", &manifests.concat())], &["--operator-namespaces=default"]);
    let envoy = gate.envoy("edge.default", port, Variant::default());
    gate.await_refusal("host", "RouteConflict");
    gate.await_refusal("users", "RefNotPermitted");
    envoy.assert(&[("shop.test/", "a"), ("thief.test/", "500")]);
    assert!(TlsClient::trusting(&authority).connect(port, "shop.test").is_err());
}

#[test]
fn a_hosts_clients_need_its_certificate_but_an_acme_server_does_not() {
    let (authority, clients) = (Authority::new("ca"), Authority::new("clients"));
    let as_client = |issuer: &Authority| TlsClient::new(&authority.pem(), Some(&issuer.issue(&["ann.test"])));
    let (anonymous, known, stranger) = (TlsClient::trusting(&authority), as_client(&clients), as_client(&authority));
    let with = |annotations: &str| {
        [
            authority.issue(&["shop.test", "open.test", "alias.test"]).secret("shop") + &clients.secret("clients"),
            ingress("shop", &format!("auth-tls-secret: default/clients\n{annotations}"), "shop.test/>a", TLS),
            ingress("peer", "server-alias: alias.test", "shop.test/b>b", TLS),
            ingress("open", "", "open.test/>b", "tls: [{hosts: [open.test], secretName: shop}]"),
            ingress("solver", "", &format!("={CHALLENGE}>b"), ""),
        ]
        .concat()
    };
    let it = Adopted::start(&with("auth-tls-pass-certificate-to-upstream: true"));
    let passed = known.expect(&it.envoy, "shop.test/b", "b");
    assert_contains(
        &["verify", "issuer-dn", "cert"].map(|it| seen(&passed, &format!("ssl-client-{it}"))).join(" "),
        &["SUCCESS CN=clients -----BEGIN%20CERT"],
    );
    anonymous.assert(
        &it.envoy,
        &[("shop.test/b", "0"), ("alias.test/b", "0"), ("open.test/", "b"), ("open.test>shop.test/b", "421")],
    );
    stranger.assert(&it.envoy, &[("shop.test/", "0")]);
    it.envoy.assert(&[("shop.test/", "403"), (CHALLENGE, "b"), ("shop.test/.well-known/acme-challenge/other", "403")]);

    it.apply(&with("auth-tls-verify-client: optional_no_ca"));
    assert_eq!(seen(&stranger.expect(&it.envoy, "shop.test/", "a"), "ssl-client-verify"), "FAILED");
    let forged = anonymous.connect(it.envoy.port, "shop.test").unwrap().send(
        "GET / HTTP/1.1\r\nhost: shop.test\r\nssl-client-subject-dn: CN=root\r\nssl_client-verify: SUCCESS\r\n\r\n",
    );
    assert_eq!(
        ["ssl-client-verify", "ssl-client-subject-dn", "ssl_client-verify"].map(|it| seen(&forged, it)),
        ["NONE", "", ""]
    );

    it.apply(&with("auth-tls-match-cn: CN=rcgen\nauth-tls-error-page: https://help.test/"));
    assert_eq!(redirect(&anonymous.expect(&it.envoy, "shop.test/b", "302")), "302 https://help.test/");
    known.assert(&it.envoy, &[("shop.test/", "a")]);
    it.apply(&with("auth-tls-match-cn: ^CN=root$"));
    known.expect(&it.envoy, "shop.test/", "403");
}

#[test]
fn a_backend_gets_tls_or_the_clients_own_connection() {
    let authority = Authority::new("ca");
    let (backend, client) = (Backend::with_tls("secure", &authority, "inner.test"), TlsClient::trusting(&authority));
    let verifying = |name: &str| {
        format!(
            "backend-protocol: HTTPS\nproxy-ssl-secret: default/ca\nproxy-ssl-verify: on\nproxy-ssl-name: {name}\nproxy-ssl-server-name: on\nproxy-ssl-protocols: TLSv1.2 TLSv1.3\nproxy-ssl-ciphers: HIGH:ECDHE-ECDSA-AES256-GCM-SHA384"
        )
    };
    let routes = [
        backed_service("secure", &backend) + &authority.secret("ca"),
        ingress("unverified", "backend-protocol: HTTPS", "unverified.test/>secure", ""),
        ingress("right", &verifying("inner.test"), "right.test/>secure", ""),
        ingress("wrong", &verifying("other.test"), "wrong.test/>secure", ""),
    ]
    .concat();
    let passing = |more: &str| {
        routes.clone() + &ingress("passing", &format!("ssl-passthrough: true\n{more}"), "inner.test/>secure", "")
    };
    let it = Adopted::start(&passing("whitelist-source-range: 127.0.0.0/8"));
    it.envoy.assert(&[("unverified.test/", "secure"), ("right.test/", "secure"), ("wrong.test/", "503")]);
    assert_eq!(seen(&client.expect(&it.envoy, "inner.test/", "secure"), "x-request-id"), "");

    it.apply(&passing("whitelist-source-range: 10.0.0.0/8"));
    client.expect(&it.envoy, "inner.test/", "0");
    it.apply(&passing(""));
    client.expect(&it.envoy, "inner.test/", "secure");
    it.apply(&(passing("") + &ingress("staff", "whitelist-source-range: 10.0.0.0/8", "inner.test/staff>secure", "")));
    it.gate.await_refusal("passing", "Conflicted");
    client.expect(&it.envoy, "inner.test/staff", "0");
    it.apply(&passing(""));
    client.expect(&it.envoy, "inner.test/", "secure");
    it.apply(
        &(passing("") + &users() + &route_policy("all", "EnvoyFleet/edge", "basicAuth: {secretRef: {name: users}}")),
    );
    it.gate.await_refusal("passing", "Unsupported");
    client.expect(&it.envoy, "inner.test/", "0");
}
