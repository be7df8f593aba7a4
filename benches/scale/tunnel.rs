//! Measures what a reverse tunnel adds to a request, compared with a direct connection from the same Envoy to the same
//! backend.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    harness::{
        Backend, Gate, eventually, free_port,
        http::{agent, request_with},
        manifest::{fleet, route},
    },
    measure::Samples,
};

const WAYS: [&str; 2] = ["direct", "tunnel"];
const REQUESTS: usize = 5_000;
const CLIENTS: usize = 16;
const ROUNDS: usize = 3;
const ROUND_TIME: Duration = Duration::from_secs(3);
const UPLOAD_BYTES: usize = 1_000_000;

pub fn run() {
    let (backend, state, [port, accept]) =
        (Backend::start("a"), tempfile::tempdir().unwrap(), [free_port(), free_port()]);
    let via = "via: {name: site, namespace: default}";
    let manifests = [
        fleet("hub", port, &format!("default: true, tunnel: {{acceptPort: {accept}}}")),
        fleet(
            "site",
            free_port(),
            &format!("tunnel: {{hub: {{name: hub, namespace: default}}, host: 127.0.0.1, port: {accept}}}"),
        ),
        route("direct", &backend.fill("hosts: [direct], upstream: $a")),
        route("tunnel", &backend.fill(&format!("hosts: [tunnel], upstream: {{host: {{@a}}, {via}}}"))),
    ];
    let flags = ["--feature-gates=ReverseTunnel=true", &format!("--state-dir={}", state.path().display())];
    let gate = Gate::start_with(&[("all.yaml", &manifests.concat())], &flags);
    let [hub, _site] = ["hub.default", "site.default"].map(|id| gate.identified_envoy(id, &gate.xds, port, 1));
    eventually("the tunnel", || hub.get("tunnel/").status, |status| *status == 200);

    let url = format!("http://127.0.0.1:{port}/");
    let get =
        |agent: &ureq::Agent, host: &str| assert_eq!(request_with(agent, "GET", &url, &[("host", host)]).status, 200);
    let (one, mut times) = (agent(1), [Samples::default(), Samples::default()]);
    for index in [0, 1].repeat(REQUESTS) {
        let start = Instant::now();
        get(&one, WAYS[index]);
        times[index].add(start.elapsed());
    }
    let body = vec![b'x'; UPLOAD_BYTES];
    let upload = |agent: &ureq::Agent, host: &str| {
        let mut answer = agent.post(&url).header("host", host).send(&body[..]).unwrap();
        assert_eq!(answer.body_mut().read_to_vec().map(|_| answer.status().as_u16()).unwrap(), 200);
    };
    for (way, times) in WAYS.into_iter().zip(times) {
        let (requests, uploads) = (rate(|agent| get(agent, way)), rate(|agent| upload(agent, way)));
        let ([p50, p99], megabytes) =
            ([0.5, 0.99].map(|share| times.percentile(share)), uploads * UPLOAD_BYTES as f64 / 1e6);
        println!(
            "{way}: p50 {p50:.2} ms, p99 {p99:.2} ms (n={REQUESTS}); {requests:.0} requests/s; {megabytes:.0} MB/s of uploads"
        );
    }
}

/// Returns how many times per second all clients together can call `send`, as the median of the rounds.
fn rate(send: impl Fn(&ureq::Agent) + Sync) -> f64 {
    let round = || {
        let start = Instant::now();
        let client = || {
            let agent = agent(1);
            std::iter::repeat_with(|| send(&agent)).take_while(|()| start.elapsed() < ROUND_TIME).count()
        };
        let count: usize = thread::scope(|scope| {
            [(); CLIENTS].map(|()| scope.spawn(client)).map(|it| it.join().unwrap()).iter().sum()
        });
        count as f64 / ROUND_TIME.as_secs_f64()
    };
    let mut rates = [(); ROUNDS].map(|()| round());
    rates.sort_by(f64::total_cmp);
    rates[ROUNDS / 2]
}
