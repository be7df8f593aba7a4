//! These tests check that the defaults of docs/defaults.md also hold through a reverse tunnel.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use super::*;

/// Starts a backend that sends an endless body for `/endless`, and resets and counts every other request.
fn endless_or_reset(resets: Arc<AtomicUsize>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = |mut connection: TcpStream, resets: Arc<AtomicUsize>| {
        if !BufReader::new(&connection).lines().next().unwrap()?.contains("/endless") {
            resets.fetch_add(1, SeqCst);
            return Ok(0);
        }
        connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1000000000\r\n\r\n")?;
        io::copy(&mut io::repeat(b'x').take(1_000_000_000), &mut connection)
    };
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let resets = resets.clone();
            thread::spawn(move || answer(connection, resets));
        }
    });
    port
}

#[test]
fn streams_large_headers_slow_readers_and_retries_work_through_a_tunnel() {
    in_private_network(&[], || {
        const SLOW_READERS: u64 = 8;
        let (remote, resets) = (Remote::new(0), Arc::<AtomicUsize>::default());
        let (shop, raw) = remote.inside(|| (Backend::start("shop"), endless_or_reset(resets.clone())));
        let fleets = |retries: u8| {
            let settings = format!("connections: {{upstream: {{responseTimeout: 1s, retries: {retries}}}}}");
            fleet("hub", HUB_PORT, &format!("default: true, tunnel: {{acceptPort: {ACCEPT_PORT}}}, {settings}"))
                + &site_fleet("a", &remote.near, ACCEPT_PORT, &settings)
        };
        let routes = through("shop", "a", &shop) + &route("raw", &format!("hosts: [raw], upstream: {}", via("a", raw)));
        let centre = Centre::start(&[("fleets.yaml", &fleets(1)), ("routes.yaml", &routes)]);
        let (hub, _site) = (centre.hub_envoy(1), centre.site_envoy("a", &remote, 1));
        await_steady(&hub, "shop.test/", "shop");

        let slow_reader = |_| {
            let mut connection = TcpStream::connect(("127.0.0.1", HUB_PORT)).unwrap();
            connection.write_all(b"GET /endless HTTP/1.1\r\nhost: raw\r\n\r\n").unwrap();
            connection
        };
        let _slow_readers: Vec<_> = (0..SLOW_READERS).map(slow_reader).collect();
        let paused = || hub.stat("upstream_flow_control_paused_reading_total");
        eventually("the hub to stop reading", paused, |count| *count >= SLOW_READERS);

        let send = |header: (&str, &str)| hub.send("GET", "shop.test/", &[header]);
        assert_eq!(send(("x-drip", "15")).body.len(), 15);
        assert_eq!(send(("x-token", &"t".repeat(96_000))).outcome(), "shop");
        let before = shop.requests();
        assert_eq!((send(("x-hang", "1")).status, shop.requests() - before), (504, 1));

        let tries = |method| (hub.send(method, "raw/", &[]).status, resets.swap(0, SeqCst));
        assert_eq!(["GET", "POST"].map(tries), [(503, 2), (503, 1)]);
        centre.gate.apply("fleets.yaml", fleets(0));
        centre.gate.await_synced(2);
        assert_eq!(tries("GET"), (503, 1));
    });
}
