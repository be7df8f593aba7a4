//! Builds the large inputs that the benchmark times, and whose cost the tests count.

use serde_json::{Map, Value, json};

use super::{Authority, Backend, Envoy, manifest::*};

/// The kinds of resource that can bring a host together with its certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HttpsKind {
    CustomDomain,
    ListenerSet,
    Ingress,
}

impl HttpsKind {
    /// Returns the fleet `edge.default`, and the Service `web` that all its hosts lead to.
    pub fn fleet(self, port: u16, backend: &Backend) -> String {
        let fleet = match self {
            Self::CustomDomain => default_fleet("edge", port),
            Self::Ingress => default_fleet("edge", port) + &ingress_class("nginx", "edge", false),
            Self::ListenerSet => {
                let listener = format!("{{name: http, port: {}, protocol: HTTP}}", super::free_port());
                gateway_class() + &gateway("edge", &listener, "allowedListeners: {namespaces: {from: Same}}")
            }
        };
        fleet + &backed_service("web", backend)
    }

    /// Returns what serves `https://h<number>.test` on the port.
    pub fn host(self, number: usize, port: u16, ca: &Authority) -> String {
        let (name, host) = (format!("h{number}"), format!("h{number}.test"));
        let documents = match self {
            Self::CustomDomain => {
                custom_domain(&name, &host, "fleet: {name: edge, namespace: default}")
                    + &site_of_service(&name, &host, "web")
            }
            Self::Ingress => {
                ingress(&name, "", &format!("{host}/>web"), &format!("tls: [{{hosts: [{host}], secretName: {name}}}]"))
            }
            Self::ListenerSet => {
                let tls = format!("tls: {{certificateRefs: [{{name: {name}}}]}}");
                let listener = format!("{{name: https, port: {port}, protocol: HTTPS, hostname: {host}, {tls}}}");
                of_kind("ListenerSet", &name, &format!("parentRef: {{name: edge}}, listeners: [{listener}]"))
                    + &attached("HTTPRoute", &name, &format!("{{kind: ListenerSet, name: {name}}}"), "", "{$web}")
            }
        };
        ca.issue(&[&host]).secret(&name) + &documents
    }
}

/// Returns an unmanaged EnvoyFleet that has no `routeTables`.
pub fn default_fleet(name: &str, port: u16) -> String {
    fleet(name, port, "").replace("routeTables: Shared, ", "")
}

/// Returns the Gateway `gw`, with an HTTPRoute for `/own` on each host `h<n>.test`, and routes `/any<n>` without hostnames.
pub fn gateway_with_hostless_routes(port: u16, hosts: usize, hostless: usize, backend: &Backend) -> String {
    let own = (0..hosts)
        .map(|n| http_route(&format!("h{n}"), &format!("h{n}.test"), "{matches: [{path: {value: /own}}], $web}"));
    let listener = format!("{{name: http, port: {port}, protocol: HTTP}}");
    let first = [gateway_class(), gateway("gw", &listener, ""), backed_service("web", backend)];
    first.into_iter().chain(own).chain((0..hostless).map(hostless_route)).collect()
}

pub fn hostless_route(number: usize) -> String {
    http_route(&format!("any{number}"), "", &format!("{{matches: [{{path: {{value: /any{number}}}}}], $web}}"))
}

/// Returns an API on `fleet` with the validated operations `POST /p<n>`, and `GET <extra_path>`. Each body has an integer of its
/// own, `own<n>`, and under `shared` one of 50 schemas that refer to each other in a chain. Those have the strings `f0` to `f9`.
pub fn validated_api(fleet: &str, operations: usize, extra_path: &str, backend: &Backend) -> String {
    const SCHEMAS: usize = 50;
    let to = |n: usize| json!({"$ref": format!("#/components/schemas/S{}", n % SCHEMAS)});
    let schema = |n: usize| {
        let strings = (0..10).map(|field| (format!("f{field}"), json!({"type": "string", "maxLength": 50})));
        let properties: Map<_, _> = strings.chain((n + 1 < SCHEMAS).then(|| ("next".to_owned(), to(n + 1)))).collect();
        (format!("S{n}"), json!({"type": "object", "properties": properties}))
    };
    let operation = |n: usize| {
        let body = json!({"type": "object", "properties": {format!("own{n}"): {"type": "integer"}, "shared": to(n)}});
        (format!("/p{n}"), json!({"post": {"requestBody": {"content": {"application/json": {"schema": body}}}}}))
    };
    let upstream = json!({"host": {"hostname": backend.address.ip(), "port": backend.port()}});
    let document = json!({
        "openapi": "3.0.3",
        "x-kusk": {"upstream": upstream, "validation": {"request": {"enabled": true}}},
        "paths": Map::from_iter((0..operations).map(operation).chain([(extra_path.to_owned(), json!({"get": {}}))])),
        "components": {"schemas": Map::from_iter((0..SCHEMAS).map(schema))},
    });
    let text = Value::from(document.to_string());
    of_kind("API", "large", &format!("fleet: {{name: {fleet}, namespace: default}}, spec: {text}"))
}

impl Envoy {
    /// Returns the number of bytes that fleetgate has sent over xDS.
    pub fn xds_bytes(&self) -> u64 {
        self.stat("xds_cluster.upstream_cx_rx_bytes_total")
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.admin("/memory").json()["allocated"].as_str().unwrap().parse().unwrap()
    }
}
