//! These tests send requests through a tunnel, and break the tunnel.

use std::{collections::BTreeSet, process::Command};

use super::*;

#[test]
fn requests_reach_only_the_named_upstream_and_no_change_fails_one() {
    in_private_network(&[], || {
        let (remote, provider) = (Remote::new(0), IdentityProvider::start());
        let [shop, next, private] = remote.inside(|| ["shop", "next", "private"].map(Backend::start));
        // The link records the tunnel's bytes, so that the test can check that they are encrypted.
        let wire = Link::between(&format!("{}:0", remote.near), ([127, 0, 0, 1], ACCEPT_PORT).into());
        let guarded = route(
            "guarded",
            &format!("hosts: [guarded.test], auth: {}, upstream: {}", provider.jwt(), via("a", shop.port())),
        );
        let own = route("own", &format!("fleet: {{name: a, namespace: default}}, upstream: {}", private.upstream()));
        let fixed =
            [hub(), site_fleet("a", &remote.near, wire.address.port(), ""), guarded, own, through("chat", "a", &shop)];
        let centre = Centre::start(&[("fixed.yaml", &fixed.concat()), ("shop.yaml", &through("shop", "a", &shop))]);
        let hub = centre.hub_envoy(4);
        hub.assert(&[("shop.test/", "503")]);
        let waited = centre.gate.ask(&["status", "--wait", "--only=default/shop", "--timeout-seconds=1"]).expect(1);
        assert_contains(
            &(waited.stdout + &waited.stderr),
            &["TUNNEL DOWN for a.default", "0 Envoys with an open tunnel"],
        );
        let site = centre.site_envoy("a", &remote, 2);
        await_steady(&hub, "shop.test/", "shop");
        assert_eq!(request("GET", &format!("http://{}:8081/", remote.far), &[]).status, 0);
        site.ask(|envoy| envoy.assert(&[("h/", "private")]));

        let forged = format!("127.0.0.1-{}", private.port());
        for name in [forged.as_str(), &format!("{forged}+exposed"), "xds_cluster"] {
            let headers = [("x-fleetgate-upstream", name), ("x-fleetgate-upstream", name)];
            let reply = hub.send("GET", "shop.test/a%2Fb?c", &headers);
            let seen = reply.json();
            assert_eq!(
                (reply.outcome().as_str(), &seen["path"], &seen["headers"]["host"]),
                ("shop", &"/a%2Fb?c".into(), &"shop.test".into())
            );
            let hops = seen["headers"]["x-forwarded-for"].as_str().unwrap().split(',').count();
            assert!(seen["headers"]["x-fleetgate-upstream"].is_null() && hops == 1, "{seen}");
        }
        assert!(
            wire.has_carried("tunnel.fleetgate") && !wire.has_carried("PRI * HTTP/2") && !wire.has_carried("bodyBytes")
        );
        hub.assert(&[("guarded.test/", "401")]);
        assert_eq!(
            hub.send("GET", "guarded.test/", &[("authorization", &provider.bearer(serde_json::json!({})))]).outcome(),
            "shop"
        );

        let row = format!("a.default  1/1   hub.default  1       {}  {}", wire.address, shop.address);
        assert_contains(&centre.gate.ask(&["status", "--wait"]).expect(0).stdout, &[&row]);
        assert_eq!(centre.gate.metric("fleetgate_tunnel_open_envoys"), 1);
        assert_contains(
            &centre.gate.ask(&["explain", "--fleet=hub.default", "GET", "shop.test"]).stdout,
            &["via a.default gets /", "dials hub.default at"],
        );

        // The site receives the new upstream only after the hub has begun to use it.
        let load = Load::with_websocket(&hub, "shop.test/");
        site.xds.hold();
        centre.gate.apply("shop.yaml", through("shop", "a", &next));
        eventually(
            "the site to turn a request away",
            || site.ask(|envoy| envoy.stat("http.tunnel.no_cluster")),
            |count| *count > 0,
        );
        site.xds.mend();
        hub.expect("shop.test/", "next");
        centre.gate.apply("more.yaml", site_fleet("b", "192.0.2.1", ACCEPT_PORT, ""));
        centre.gate.apply("shop.yaml", through("shop", "a", &shop));
        let is_exposed =
            || site.ask(|envoy| envoy.admin("/clusters").body.contains(&format!("{}+exposed", next.port())));
        eventually("the old upstream to be withdrawn", is_exposed, |is_exposed| !is_exposed);
        load.assert_only(&["shop", "next"]);
    });
}

#[test]
fn two_envoys_share_a_site_and_tunnels_recover_from_a_partition_and_a_hub_restart() {
    in_private_network(&[], || {
        // Each network has a backend at the same address, which tells the Envoys apart.
        let remotes = [0, 1, 2].map(Remote::new);
        let backends = [0, 1, 2]
            .map(|index| remotes[index].inside(|| Backend::start_at(["a1", "a2", "b"][index], "127.0.0.1:9001")));
        remotes.iter().for_each(|it| {
            it.inside(|| _ = run(Command::new("ip").args(["route", "add", "default", "via", &it.near])).expect(0))
        });
        let sites =
            ["a", "b"].map(|name| site_fleet(name, "192.0.2.1", ACCEPT_PORT, "") + &through(name, name, &backends[0]));
        let centre = Centre::start(&[("all.yaml", &(hub() + &sites.concat()))]);
        let mut hub = centre.hub_envoy(2);
        let [_first, second, _other] =
            [("a", 0), ("a", 1), ("b", 2)].map(|(name, index)| centre.site_envoy(name, &remotes[index], 1));
        let outcomes = |hub: &Envoy| (0..40).map(|_| hub.get("a.test/").outcome()).collect::<BTreeSet<_>>();
        eventually("both Envoys to serve", || outcomes(&hub), |seen| seen.iter().eq(["a1", "a2"]));
        await_steady(&hub, "b.test/", "b");
        drop(second);
        assert!(outcomes(&hub).iter().eq(["a1"]));

        let others = Load::start(&hub, "b.test/");
        remotes[0].cut();
        // A 503 that is no timeout shows that the hub did not wait on a dead connection.
        eventually(
            "the hub to give the site up",
            || hub.get("a.test/"),
            |reply| reply.status == 503 && !reply.body.contains("timeout"),
        );
        remotes[0].mend();
        await_steady(&hub, "a.test/", "a1");
        others.assert_only(&["b"]);

        drop(hub);
        eventually(
            "the sites' reports",
            || centre.gate.ask(&["status"]).stdout,
            |it| it.matches("TUNNEL DOWN").count() == 2,
        );
        hub = centre.hub_envoy(2);
        await_steady(&hub, "a.test/", "a1");
        await_steady(&hub, "b.test/", "b");
    });
}

#[test]
fn a_hub_accepts_a_tunnel_only_with_the_sites_current_certificate() {
    in_private_network(&[], || {
        let remote = Remote::new(0);
        let backend = remote.inside(|| Backend::start("shop"));
        let [a, b] = ["a", "b"].map(|name| site_fleet(name, &remote.near, ACCEPT_PORT, ""));
        let rest = [hub(), b, fleet("stranger", 8082, ""), through("shop", "a", &backend)].concat();
        let centre = Centre::start(&[("a.yaml", &a), ("rest.yaml", &rest)]);
        let hub = centre.hub_envoy(1);
        let refusals = || hub.stat("9443.ssl.fail_verify");

        // This Envoy authenticates to fleetgate as site `a` and gets that site's configuration, but shows the hub
        // another certificate.
        let impostor = |tunnel_identity: &Path| {
            let before = refusals();
            let envoy = centre.site_envoy_after("a", &remote, 1, |files| {
                let bootstrap = files.join("envoy.yaml");
                let [own, other] =
                    [files, tunnel_identity].map(|it| format!("fleetgate.dev/identity: {}", it.display()));
                fs::write(&bootstrap, fs::read_to_string(&bootstrap).unwrap().replace(&own, &other)).unwrap();
            });
            eventually("the hub to refuse it", refusals, |now| *now > before);
            hub.assert(&[("shop.test/", "503")]);
            drop(envoy);
        };
        let files_of = |name: &str| centre.gate.bootstrap(&format!("{name}.default"), &centre.gate.xds).0;
        impostor(&files_of("b"));
        impostor(&files_of("stranger"));

        let earlier = files_of("a");
        centre.gate.remove("a.yaml");
        hub.expect("shop.test/", "500");
        centre.gate.apply("a.yaml", &a);
        hub.expect("shop.test/", "503");
        impostor(&earlier);
        assert_eq!(backend.requests(), 0);

        let _genuine = centre.site_envoy("a", &remote, 1);
        hub.expect("shop.test/", "shop");
    });
}

#[test]
fn an_envoy_whose_bootstrap_has_no_tunnel_serves_the_rest() {
    in_private_network(&[], || {
        let backend = Backend::start("near");
        let all = [
            hub(),
            site_fleet("a", "192.0.2.1", ACCEPT_PORT, ""),
            through("far", "a", &backend),
            site("near", "near.test", &backend),
        ];
        let centre = Centre::start(&[("all.yaml", &all.concat())]);
        let hub = centre.gate.envoy("hub.default", HUB_PORT, Protocol::StateOfTheWorld);
        hub.assert(&[("far.test/", "503"), ("near.test/", "near")]);
        assert_contains(&centre.gate.ask(&["status"]).stdout, &["NO TUNNEL for Envoy", "bootstrap --out"]);
    });
}
