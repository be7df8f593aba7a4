//! Puts fleetgate and the baseline behind one interface. Every route has its own Service and cluster.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    net::SocketAddr,
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use crate::{
    harness::{Envoy, Gate, Layout, Protocol, Variant, free_port, manifest},
    measure::wait,
};

pub const FLEET: &str = "edge.default";
const ROUTES_PER_FILE: usize = 100;

#[derive(Clone)]
pub struct Route {
    pub index: usize,
    pub host: String,
    pub path: String,
    pub backend: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    HostEach,
    OneHost,
}

impl Route {
    pub fn new(index: usize, shape: Shape, backend: SocketAddr) -> Self {
        let (host, path) = match shape {
            Shape::HostEach => (format!("h{index}.test"), "/".to_owned()),
            Shape::OneHost => ("one.test".to_owned(), format!("/p{index}/")),
        };
        Self { index, host, path, backend }
    }

    /// Returns this route under a path or a host that nothing serves yet.
    pub fn moved_to(&self, backend: SocketAddr) -> Self {
        match self.path.as_str() {
            "/" => Self { host: format!("m{}", self.host), backend, ..self.clone() },
            path => Self { path: format!("/m{path}"), backend, ..self.clone() },
        }
    }

    pub fn documents(&self, fleet: &str) -> [String; 3] {
        let (service, Self { index, host, path, .. }) = (format!("s{}", self.index), self);
        let operation =
            format!("{{route: {{upstream: {{service: {{name: {service}, namespace: default, port: 80}}}}}}}}");
        let spec = format!(
            "fleet: {{name: {fleet}, namespace: default}}, hosts: [{host}], paths: {{{path}: {{get: {operation}}}}}"
        );
        [
            manifest::service(&service),
            manifest::slice(&service, &service, self.backend, ""),
            manifest::route(&format!("r{index}"), &spec),
        ]
    }
}

pub fn routes(count: usize, shape: Shape, backend: SocketAddr) -> Vec<Route> {
    (0..count).map(|index| Route::new(index, shape, backend)).collect()
}

pub trait Server {
    fn process(&self) -> u32;
    fn xds(&self) -> &str;
    /// Returns the port on which the server's Envoys listen.
    fn port(&self) -> u16;
    /// Adds a route, or changes one that this method added. Returns the time of the write.
    fn set(&mut self, route: &Route) -> Instant;

    fn envoy(&self) -> Envoy {
        let envoy = Envoy::connect(self.xds(), FLEET, self.port(), Protocol::Delta, 1);
        wait("Envoy", || envoy.admin("/ready").status == 200);
        envoy
    }
}

pub struct Fleetgate {
    pub gate: Gate,
    port: u16,
}

impl Fleetgate {
    /// The routes are spread over `fleets` fleets, of which the first is [`FLEET`].
    pub fn start(layout: Layout, routes: &[Route], fleets: usize) -> Self {
        let variant = Variant::default().with_layout(layout);
        let name = |n: usize| if n.is_multiple_of(fleets) { "edge".to_owned() } else { format!("f{}", n % fleets) };
        let port = free_port();
        let mut files = vec![(0..fleets).map(|n| variant.fleet(&name(n), port, "")).collect::<String>()];
        files.extend(
            routes
                .chunks(ROUTES_PER_FILE)
                .map(|chunk| chunk.iter().flat_map(|it| it.documents(&name(it.index))).collect::<String>()),
        );
        let names: Vec<_> = (0..files.len()).map(|n| format!("{n}.yaml")).collect();
        let files: Vec<_> = names.iter().zip(&files).map(|(name, text)| (name.as_str(), text.as_str())).collect();
        Self { gate: Gate::start(&files), port }
    }
}

impl Server for Fleetgate {
    fn process(&self) -> u32 {
        self.gate.process.id()
    }

    fn xds(&self) -> &str {
        &self.gate.xds
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn set(&mut self, route: &Route) -> Instant {
        let (text, start) = (route.documents("edge").concat(), Instant::now());
        self.gate.write(&format!("r{}.yaml", route.index), text);
        start
    }
}

pub struct Baseline {
    child: Child,
    _published: BufReader<ChildStdout>,
    xds: String,
    port: u16,
}

impl Baseline {
    pub fn start(routes: &[Route]) -> Self {
        let (xds, port) = (format!("127.0.0.1:{}", free_port()), free_port());
        let mut command = Command::new(env::var_os("BASELINE").expect("run scripts/bench"));
        command.args(["-xds", &xds, "-port", &port.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        publish(&mut child, routes);
        let mut published = BufReader::new(child.stdout.take().unwrap());
        published.read_line(&mut String::new()).unwrap();
        Self { child, _published: published, xds, port }
    }
}

fn publish(child: &mut Child, routes: &[Route]) {
    let lines = routes.iter().map(|it| format!("{} {} {} {}\n", it.index, it.host, it.path, it.backend.port()));
    child.stdin.as_mut().unwrap().write_all((lines.collect::<String>() + "publish\n").as_bytes()).unwrap();
}

impl Server for Baseline {
    fn process(&self) -> u32 {
        self.child.id()
    }

    fn xds(&self) -> &str {
        &self.xds
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn set(&mut self, route: &Route) -> Instant {
        let start = Instant::now();
        publish(&mut self.child, std::slice::from_ref(route));
        start
    }
}

impl Drop for Baseline {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
