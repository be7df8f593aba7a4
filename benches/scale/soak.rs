//! Changes routes, endpoints, certificates and policies under load for a long time, and kills fleetgate and the Envoys
//! meanwhile. It fails if a request fails, unless that request was on its way when its Envoy was killed.

use std::{
    collections::BTreeMap,
    env,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    harness::{
        Authority, Backend, Dice, Envoy, Gate, Protocol, TlsClient, free_port,
        http::{agent, request_with},
        manifest::*,
        scale::{HttpsKind, default_fleet},
    },
    measure::{megabytes, wait},
};

/// Set this variable for a run of another length.
const SECONDS: &str = "SOAK_SECONDS";
const DEFAULT_SECONDS: u64 = 20 * 60;
/// The fleet has enough hosts to get a route table for each.
const HOSTS: usize = 250;
const CHANGE_PERIOD: Duration = Duration::from_millis(200);
/// Every so many changes, fleetgate or an Envoy is killed.
const CHANGES_BETWEEN_KILLS: usize = 50;
const KIND: HttpsKind = HttpsKind::CustomDomain;

/// One of the two Envoys, as a load balancer sees it.
struct Member {
    port: u16,
    /// This number is odd while the Envoy is out of service, and grows at each kill and each return.
    generation: AtomicUsize,
}

#[derive(Default)]
struct Outcomes {
    served: usize,
    lost_with_an_envoy: usize,
    failures: BTreeMap<String, usize>,
}

struct Scene {
    ca: Authority,
    backends: [Backend; 2],
    members: [Member; 2],
    outcomes: Mutex<Outcomes>,
    is_over: AtomicBool,
}

pub fn run() {
    let length = Duration::from_secs(env::var(SECONDS).map_or(DEFAULT_SECONDS, |it| it.parse().unwrap()));
    let scene = Scene {
        ca: Authority::new("ca"),
        backends: ["even", "odd"].map(Backend::start),
        members: [(); 2].map(|()| Member { port: free_port(), generation: 0.into() }),
        outcomes: Mutex::default(),
        is_over: false.into(),
    };
    let hosts: String = (1..HOSTS).map(|n| KIND.host(n, 0, &scene.ca)).collect();
    let fixed = hosts + &backed_service("web", &scene.backends[0]);
    let first: Vec<_> = (0..CHANGE_KINDS).map(|kind| scene.change(kind, 0)).collect();
    // The two servers stand for two replicas, and differ only in the port of their fleet.
    let mut gates = scene.members.each_ref().map(|member| {
        let fixed = default_fleet("edge", member.port) + &fixed;
        let files: Vec<_> =
            first.iter().map(|(name, text)| (*name, text.as_str())).chain([("fixed.yaml", &*fixed)]).collect();
        Gate::start(&files)
    });
    let mut envoys = [0, 1].map(|index| scene.envoy(&gates[index], index));
    let (mut changes, mut kills) = (0, [0; 2]);
    thread::scope(|scope| {
        let _stop = Stop(&scene.is_over);
        for member in &scene.members {
            scope.spawn(|| scene.send_plain_requests(member));
            scope.spawn(|| scene.send_tls_requests(member));
        }
        let (start, mut dice) = (Instant::now(), Dice::new());
        while start.elapsed() < length {
            changes += 1;
            let (killed, is_kill_due) = (dice.below(2), changes % CHANGES_BETWEEN_KILLS == 0);
            let kills_fleetgate = is_kill_due && dice.below(3) > 0;
            if kills_fleetgate {
                gates[killed].process.kill();
            }
            for _ in 0..=2 * usize::from(kills_fleetgate) {
                let (name, text) = scene.change(dice.below(CHANGE_KINDS), changes + dice.below(2));
                gates.iter().for_each(|gate| gate.write(name, &text));
            }
            if kills_fleetgate {
                gates[killed].restart();
            } else if is_kill_due {
                scene.replace_envoy(&mut envoys[killed], &gates[killed], killed);
            }
            kills[usize::from(!kills_fleetgate)] += usize::from(is_kill_due);
            thread::sleep(CHANGE_PERIOD.mul_f64(dice.below(200) as f64 / 100.0));
        }
    });
    let Outcomes { served, lost_with_an_envoy, failures } = scene.outcomes.into_inner();
    println!("{length:?}: {changes} changes, {} kills of fleetgate and {} of an Envoy", kills[0], kills[1]);
    println!(
        "{served} requests were served, {lost_with_an_envoy} were lost with a killed Envoy, and these failed: {failures:?}"
    );
    println!("fleetgate ends with {:.0} MB", megabytes(gates[0].process.id(), "VmRSS"));
    assert!(failures.is_empty() && served > 0);
}

/// Ends the load even if the run panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

const CHANGE_KINDS: usize = 5;

impl Scene {
    /// Returns a file and its new text. Every version of the files serves `moving.test`, `pods.test` and `h0.test`.
    fn change(&self, kind: usize, version: usize) -> (&'static str, String) {
        let backend = &self.backends[version % 2];
        match kind {
            0 => {
                let (service, host) = (format!("s{version}"), ["moving.test", "*.test"][version % 2]);
                ("route.yaml", site_of_service("moving", host, &service) + &backed_service(&service, backend))
            }
            1 => ("endpoints.yaml", site_of_service("pods", "pods.test", "pods") + &backed_service("pods", backend)),
            2 => ("renewed.yaml", KIND.host(0, 0, &self.ca)),
            3 => ("added.yaml", KIND.host(HOSTS + version, 0, &self.ca)),
            _ => {
                let guard =
                    ["", "ipFilter: {allow: [127.0.0.0/8]}", "rateLimits: [{requests: 1000000, per: 1s}]"][version % 3];
                let settings = format!("timeouts: {{request: {}s}}, {guard}", 10 + version % 7);
                ("policy.yaml", route_policy("all", "StaticRoute/moving StaticRoute/pods StaticRoute/h0", &settings))
            }
        }
    }

    fn envoy(&self, gate: &Gate, index: usize) -> Envoy {
        let envoy = Envoy::connect(&gate.xds, "edge.default", self.members[index].port, Protocol::Delta, 2);
        wait("Envoy", || envoy.admin("/ready").status == 200);
        envoy
    }

    fn replace_envoy(&self, envoy: &mut Envoy, gate: &Gate, index: usize) {
        assert_eq!(envoy.stat("update_rejected"), 0, "Envoy rejected an update");
        self.members[index].generation.fetch_add(1, SeqCst);
        envoy.may_reject = true;
        envoy.process.kill();
        *envoy = self.envoy(gate, index);
        self.members[index].generation.fetch_add(1, SeqCst);
    }

    /// Sends requests on kept-alive connections.
    fn send_plain_requests(&self, member: &Member) {
        let (client, url) = (agent(1), format!("http://127.0.0.1:{}/", member.port));
        self.send_requests(member, ["moving.test", "pods.test"], |host| {
            request_with(&client, "GET", &url, &[("host", host)])
        });
    }

    /// Sends each request after a new handshake.
    fn send_tls_requests(&self, member: &Member) {
        let client = TlsClient::trusting(&self.ca);
        self.send_requests(member, ["h0.test", "h7.test"], |host| client.get_at(member.port, &format!("{host}/")));
    }

    fn send_requests(&self, member: &Member, hosts: [&str; 2], send: impl Fn(&str) -> crate::harness::Reply) {
        for host in hosts.into_iter().cycle().take_while(|_| !self.is_over.load(SeqCst)) {
            thread::sleep(Duration::from_millis(2));
            let generation = member.generation.load(SeqCst);
            let Some(reply) = generation.is_multiple_of(2).then(|| send(host)) else { continue };
            let mut outcomes = self.outcomes.lock();
            match reply.status {
                200 => outcomes.served += 1,
                0 if member.generation.load(SeqCst) != generation => outcomes.lost_with_an_envoy += 1,
                status => *outcomes.failures.entry(format!("{host} {status} {}", reply.body)).or_default() += 1,
            }
        }
    }
}
