//! Holds many WebSockets open through one Envoy to one backend, while plain requests to that backend continue.

use std::{
    io::{BufReader, Write},
    net::TcpStream,
    time::Instant,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    harness::{Backend, Gate, Protocol, http::read_reply, manifest::site},
    measure::{Samples, megabytes},
};

const GOAL: u64 = 20_000;
const SPARE_DESCRIPTORS: u64 = 200;
const UPGRADE: &str = "GET / HTTP/1.1\r\nhost: a.test\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
    sec-websocket-version: 13\r\nsec-websocket-key: a2V5\r\n\r\n";

pub fn run() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    // Each WebSocket takes two file descriptors in Envoy and two in this process.
    let count = most.map_or(GOAL, |most| GOAL.min((most - SPARE_DESCRIPTORS) / 2));
    let backend = Backend::start("a");
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("a", "a.test", &backend));
    let (before, mut times) = (megabytes(envoy.process.id(), "VmRSS"), Samples::default());
    let open = |number: u64| {
        let mut socket = TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
        socket.write_all(UPGRADE.as_bytes()).unwrap();
        assert_eq!(read_reply(&mut BufReader::new(&socket)).unwrap().status, 101);
        if number.is_multiple_of(20) {
            let start = Instant::now();
            envoy.assert(&[("a.test/", "a")]);
            times.add(start.elapsed());
        }
        socket
    };
    let _sockets: Vec<_> = (0..count).map(open).collect();
    assert_eq!(envoy.stat("http.http.downstream_cx_upgrades_active"), count);
    let each = (megabytes(envoy.process.id(), "VmRSS") - before) * 1000.0 / count as f64;
    println!("{count} WebSockets of {GOAL}, as the limit on open files allows; {each:.0} kB of Envoy each");
    println!("plain requests meanwhile: {times}");
}
