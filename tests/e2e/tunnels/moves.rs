//! These tests change a tunnel's hub or address.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use super::*;

#[test]
fn a_site_follows_its_hubs_address_and_stops_serving_a_former_hub() {
    in_private_network(&[], || {
        // The tunnel's own route configuration must survive when the per-host ones are removed.
        let variant = Variant::default().with_layout(Layout::PerHost);
        let remote = Remote::new(0);
        let backend = remote.inside(|| Backend::start("shop"));
        let detour = Link::between(&format!("{}:0", remote.near), ([127, 0, 0, 1], ACCEPT_PORT).into());
        let dialling = |port| site_fleet_under(variant, "a", &remote.near, port, "") + &through("shop", "a", &backend);
        let hubs = hub_under(variant) + &variant.fleet("next", 8082, "tunnel: {acceptPort: 9444}");
        let centre = Centre::start(&[("hubs.yaml", &hubs), ("a.yaml", &dialling(ACCEPT_PORT))]);
        let xds = Link::to(centre.gate.xds_port());
        let old = centre.gate.identified_envoy("hub.default", &xds.address.to_string(), HUB_PORT, 2);
        let next = centre.gate.identified_envoy("next.default", &centre.gate.xds, 8082, 2);
        let _site = centre.site_envoy("a", &remote, 1);
        await_steady(&old, "shop.test/", "shop");

        let load = Load::start(&old, "shop.test/");
        centre.gate.apply("a.yaml", dialling(1));
        eventually("the slip to show", || centre.gate.ask(&["status"]).stdout, |it| it.contains("TUNNEL DOWN"));
        centre.gate.apply("a.yaml", dialling(detour.address.port()));
        eventually("the new tunnel", || centre.gate.metric("fleetgate_tunnel_open_envoys"), |open| *open == 1);
        load.assert_only(&["shop"]);

        xds.cut();
        let moved = dialling(9444).replace("name: hub", "name: next");
        centre.gate.apply("a.yaml", moved.replace("hosts:", "fleet: {name: next, namespace: default}, hosts:"));
        next.expect("shop.test/", "shop");
        let outcomes = |hub: &Envoy| (0..40).map(|_| hub.get("shop.test/").outcome()).collect::<Vec<_>>();
        assert_eq!(outcomes(&next), ["shop"; 40]);
        assert_eq!(outcomes(&old), ["404"; 40]);
    });
}

#[test]
fn dev_moves_both_ends_from_a_taken_port_and_no_upstream_can_ask_for_a_retry() {
    in_private_network(&[], || {
        let [_taken, backend] = [ACCEPT_PORT, 9001].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
        let mut dev = Process::start(fleetgate(&["dev", GATE]).arg(in_repository("examples/tunnel")));
        // The backend accepts only one connection, so a retry would end in a 503.
        let answering = thread::spawn(move || {
            let (mut client, _) = backend.accept().unwrap();
            BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
            client.write_all(b"HTTP/1.1 201 Created\r\nx-fleetgate-not-yet: 1\r\ncontent-length: 0\r\n\r\n").unwrap();
        });
        eventually("the tunnel", || request("POST", "http://127.0.0.1:8080/", &[]).status, |status| *status == 201);
        answering.join().unwrap();
        assert!(!dev.output().contains("rejected"));
        dev.signal("TERM");
        assert_eq!(dev.await_exit(), Some(0));
    });
}
