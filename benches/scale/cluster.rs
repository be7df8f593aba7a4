//! Measures the time from a write to the API server to the first 200. `drive` knows nothing of the controller, so it
//! can time any controller that is already running.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    harness::{Backend, Cluster, Layout, Process, Protocol, Variant, free_port, http::agent, request},
    measure::{Prober, Samples, await_idle, wait},
    servers::{FLEET, Route, Shape},
};

/// This value stands for the route's number in a template.
pub const NUMBER: usize = 987_654_321;
const EXISTING: usize = 5_000;
const CHANGES: usize = 200;

/// `template` has the manifests of one route, for the host `h<NUMBER>.test`. `api` needs no
/// credentials, as with `kubectl proxy`.
fn drive(api: &str, envoy: &str, template: &str, count: usize) {
    let (client, mut prober) = (agent(1), Prober::new(envoy));
    let creations = Creations::new(api, template);
    let (mut whole, mut of_api_server, mut of_last_write) = <(Samples, Samples, Samples)>::default();
    for number in 0..count {
        let start = Instant::now();
        let last = creations.create(&client, number);
        of_api_server.add(start.elapsed());
        prober.await_200(&format!("h{number}.test"), "/", None);
        whole.add(start.elapsed());
        of_last_write.add(last.elapsed());
    }
    println!(
        "first write to first 200: {whole}\nof which the API server's answers, admission included: {of_api_server}"
    );
    println!("last write to first 200: {of_last_write}\nanswers that were neither 404 nor 200: {}", prober.failures);
}

/// This list holds each manifest of a template, with the URL to which it is posted.
pub struct Creations(Vec<(String, String)>);

impl Creations {
    pub fn new(api: &str, template: &str) -> Self {
        let documents: Vec<Value> = serde_saphyr::from_str_multiple(template).unwrap();
        Self(documents.iter().map(|document| (collection_url(api, document), document.to_string())).collect())
    }

    /// Creates the objects of route `number`, and returns the time at which the last write began.
    pub fn create(&self, client: &ureq::Agent, number: usize) -> Instant {
        let mut last = Instant::now();
        for (url, document) in &self.0 {
            last = Instant::now();
            let body = document.replace(&NUMBER.to_string(), &number.to_string());
            let mut reply = client.post(url).content_type("application/json").send(body).unwrap();
            let answer = reply.body_mut().read_to_string().unwrap();
            assert_eq!(reply.status(), 201, "{answer}");
        }
        last
    }
}

fn collection_url(api: &str, document: &Value) -> String {
    let version = document["apiVersion"].as_str().unwrap();
    let base = format!("{api}/{}/{version}", if version.contains('/') { "apis" } else { "api" });
    let discovered = request("GET", &base, &[]).json();
    let resource =
        discovered["resources"].as_array().unwrap().iter().find(|it| it["kind"] == document["kind"]).unwrap();
    format!(
        "{base}/namespaces/{}/{}",
        document["metadata"]["namespace"].as_str().unwrap_or("default"),
        resource["name"].as_str().unwrap()
    )
}

pub fn drive_from_args(args: &[String]) {
    let [api, envoy, template, count] = args else {
        panic!("usage: drive API_URL ENVOY_HOST:PORT TEMPLATE_FILE COUNT")
    };
    drive(
        api,
        envoy,
        &fs::read_to_string(template).unwrap().replace("NUMBER", &NUMBER.to_string()),
        count.parse().unwrap(),
    );
}

/// Returns a URL of the API server that needs no credentials, and the proxy process that serves the URL.
pub fn open_api(cluster: &Cluster) -> (String, Process) {
    let port = free_port().to_string();
    let proxy = Process::start(cluster.command("kubectl", "admin").args(["proxy", "--port", &port]));
    let api = format!("http://127.0.0.1:{port}");
    wait("kubectl proxy", || request("GET", &format!("{api}/version"), &[]).status == 200);
    (api, proxy)
}

pub fn with_own_api_server() {
    let cluster = Cluster::start();
    cluster.install_crds();
    let (backend, port) = (Backend::start_at("backend", "192.0.2.10:0"), free_port());
    cluster.apply(&Variant::default().with_layout(Layout::PerHost).fleet("edge", port, ""));
    let (api, _proxy) = open_api(&cluster);

    // Creating a Service takes an address, and the test cluster has few.
    let template = Route::new(NUMBER, Shape::HostEach, backend.address)
        .documents("edge")
        .concat()
        .replace("spec: {ports:", "spec: {clusterIP: None, ports:");
    let (client, creations) = (agent(1), Creations::new(&api, &template));
    (CHANGES..CHANGES + EXISTING).for_each(|number| _ = creations.create(&client, number));
    let gate = cluster.admitting_controller(&[]);
    let _envoy = gate.envoy(FLEET, port, Protocol::Delta);
    await_idle(cluster.api_server.id(), Duration::from_secs(3));
    println!("{EXISTING} routes, PerHost:");
    drive(&api, &format!("127.0.0.1:{port}"), &template, CHANGES);
}
