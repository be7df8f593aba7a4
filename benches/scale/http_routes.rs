//! Times HTTPRoutes and Ingresses that are created one after another through the API server, for fleetgate and for Traefik.

use std::{
    net::TcpStream,
    process::Command,
    time::{Duration, Instant},
};

use crate::{
    cluster::{Creations, NUMBER, open_api},
    harness::{API_PORT, Backend, Cluster, Layout, Process, Protocol, free_port, http::agent, manifest::*},
    measure::{Prober, Samples, await_idle, cpu_time, megabytes, wait},
};

const ROUTES: usize = 3_000;
/// The report gives the times of the last routes before each of these counts.
const MARKS: [usize; 4] = [200, 1_000, 2_000, 3_000];

#[derive(PartialEq)]
enum Pace {
    EachAwaited,
    /// Only the measured routes are awaited. The others are created in a burst, since awaiting each would take half an
    /// hour.
    WindowsAwaited,
}

pub fn fleetgate() {
    let (cluster, port) = (Cluster::start(), free_port());
    cluster.install_crds();
    cluster.install_gateway_crds();
    let settings = "infrastructure: {parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings}}";
    cluster.apply(
        &[
            gateway_class(),
            of_kind("EnvoyFleet", "settings", "template: true, managed: false"),
            gateway("gw", &listener(port), settings),
        ]
        .concat(),
    );
    let gate = cluster.admitting_controller(&[]);
    let envoy = gate.envoy("gw.default", port, Protocol::Delta);
    create_all(
        &cluster,
        port,
        &route_template(),
        Pace::EachAwaited,
        &[("fleetgate", &gate.process), ("Envoy", &envoy.process)],
    );
}

pub fn traefik() {
    let (cluster, port) = (Cluster::start(), free_port());
    cluster.install_gateway_crds();
    cluster.apply(
        &(of_kind("GatewayClass", "fleetgate", "controllerName: traefik.io/gateway-controller")
            + &gateway("gw", &listener(port), "")),
    );
    let traefik = start_traefik(&cluster, port, "kubernetesGateway");
    cluster.await_condition("gateway gw", "Programmed", "Programmed");
    create_all(&cluster, port, &route_template(), Pace::WindowsAwaited, &[("Traefik", &traefik)]);
}

/// The fleet adopts the class, so each Ingress has ingress-nginx's default headers, timeouts and limit.
pub fn ingresses_on_fleetgate() {
    let (cluster, port) = (Cluster::start(), free_port());
    cluster.install_crds();
    cluster.apply(&fleet_with_layout(
        Layout::PerHost,
        "edge",
        port,
        "ingressClasses: [nginx], ingressNginxConfigMap: {}",
    ));
    let gate = cluster.admitting_controller(&[]);
    let envoy = gate.envoy("edge.default", port, Protocol::Delta);
    create_all(
        &cluster,
        port,
        &ingress_template(),
        Pace::EachAwaited,
        &[("fleetgate", &gate.process), ("Envoy", &envoy.process)],
    );
}

pub fn ingresses_on_traefik() {
    let (cluster, port) = (Cluster::start(), free_port());
    cluster.apply(&of_kind("IngressClass", "nginx", "controller: traefik.io/ingress-controller"));
    let traefik = start_traefik(&cluster, port, "kubernetesIngress");
    create_all(&cluster, port, &ingress_template(), Pace::WindowsAwaited, &[("Traefik", &traefik)]);
}

fn start_traefik(cluster: &Cluster, port: u16, provider: &str) -> Process {
    let mut command = Command::new("traefik");
    command.env("KUBECONFIG", cluster.kubeconfig("traefik", "controller", API_PORT));
    command.args([format!("--entryPoints.web.address=127.0.0.1:{port}"), format!("--providers.{provider}")]);
    // Traefik throttles configuration updates by 2 s by default, and 0 is the lowest setting.
    let traefik =
        Process::start(command.args(["--providers.providersThrottleDuration=0", "--global.checkNewVersion=false"]));
    wait("Traefik", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    traefik
}

fn route_template() -> String {
    http_route(&format!("r{NUMBER}"), &format!("h{NUMBER}.test"), "{$web}")
}

fn ingress_template() -> String {
    ingress(&format!("r{NUMBER}"), "", &format!("h{NUMBER}.test/>web"), "")
}

fn listener(port: u16) -> String {
    format!("{{name: http, port: {port}, protocol: HTTP}}")
}

fn create_all(cluster: &Cluster, port: u16, template: &str, pace: Pace, watched: &[(&str, &Process)]) {
    let backend = Backend::start_at("backend", "192.0.2.10:0");
    // Traefik does not treat an endpoint without conditions as ready.
    cluster.apply(&(service("web") + &slice("web", "web", backend.address, "ready: true")));
    let (api, _proxy) = open_api(cluster);
    let creations = Creations::new(&api, template);
    let (client, mut prober) = (agent(1), Prober::new(&format!("127.0.0.1:{port}")));
    await_idle(cluster.api_server.id(), Duration::from_secs(3));

    let window = if pace == Pace::EachAwaited { 100 } else { 10 };
    let cpu = || watched.iter().map(|(_, process)| cpu_time(process.id())).collect::<Vec<_>>();
    let (mut samples, mut before, start) = (Samples::default(), cpu(), Instant::now());
    for count in 1..=ROUTES {
        if MARKS.contains(&(count + window - 1)) {
            prober.await_200(&format!("h{}.test", count - 1), "/", None);
            watched
                .iter()
                .filter(|_| pace == Pace::WindowsAwaited)
                .for_each(|(_, it)| await_idle(it.id(), Duration::from_secs(2)));
            (samples, before) = (Samples::default(), cpu());
        }
        let began = creations.create(&client, count);
        if pace == Pace::EachAwaited || MARKS.iter().any(|mark| (count..count + window).contains(mark)) {
            prober.await_200(&format!("h{count}.test"), "/", None);
            samples.add(began.elapsed());
        }
        if MARKS.contains(&count) {
            let used = watched.iter().zip(cpu()).zip(&before).map(|(((name, _), now), before)| {
                format!("{name} {:.1?}", now.saturating_sub(*before) / window as u32)
            });
            println!("at {count} routes: {samples}; CPU for each: {}", used.collect::<Vec<_>>().join(", "));
        }
    }
    println!("{ROUTES} routes in {:.0?}; answers that were neither 404 nor 200: {}", start.elapsed(), prober.failures);
    for (name, process) in watched {
        println!(
            "{name}: {:.1?} of CPU in all, peak memory {:.0} MB",
            cpu_time(process.id()),
            megabytes(process.id(), "VmHWM")
        );
    }
}
