//! `scripts/bench` runs this benchmark, and docs/performance.md describes what it measures.

mod axes;
mod churn;
mod cluster;
mod fan_out;
mod floor;
#[path = "../../tests/e2e/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod harness;
mod http_routes;
mod measure;
mod openapi;
mod policies;
mod propagation;
mod release;
mod reports;
mod request_cost;
mod revisions;
mod servers;
mod soak;
mod start;
mod stream;
mod tunnel;
mod websockets;

const MEASURES: [(&str, fn()); 22] = [
    ("axes", axes::full),
    ("axes-short", axes::short),
    ("soak", soak::run),
    ("per-host", propagation::per_host),
    ("shared", propagation::shared),
    ("kube", cluster::with_own_api_server),
    ("fan-out", fan_out::run),
    ("memory", start::memory),
    ("start", start::cold_start),
    ("revisions", revisions::run),
    ("reports", reports::run),
    ("churn", churn::run),
    ("openapi", openapi::run),
    ("tunnel", tunnel::run),
    ("websockets", websockets::run),
    ("request-cost", release::request_cost),
    ("no-policy", policies::without_policy),
    ("policies", policies::each_policy),
    ("http-routes", http_routes::fleetgate),
    ("traefik", http_routes::traefik),
    ("ingress", http_routes::ingresses_on_fleetgate),
    ("traefik-ingress", http_routes::ingresses_on_traefik),
];

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [command, rest @ ..] = &args[..]
        && command == "drive"
    {
        return cluster::drive_from_args(rest);
    }
    let names = MEASURES.map(|(name, _)| name);
    assert!(args.iter().all(|arg| names.contains(&arg.as_str())), "name any of {names:?}, or `drive`");
    let is_wanted = |name: &str| args.iter().any(|arg| arg == name) || (args.is_empty() && name != "axes-short");
    for (name, run) in MEASURES.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n## {name}");
        run();
    }
}
