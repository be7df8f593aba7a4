//! Builds manifests. A name is `name` or `namespace/name`, and most other arguments are entries of YAML flow mappings.

use super::Variant;

pub fn document(kind: &str, name: &str, metadata: &str, body: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let api_version = match kind {
        "Service" | "Namespace" | "Secret" | "ConfigMap" => "v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "ReferenceGrant" => "gateway.networking.k8s.io/v1beta1",
        "GatewayClass" | "Gateway" | "ListenerSet" | "HTTPRoute" | "GRPCRoute" | "TLSRoute" | "BackendTLSPolicy" => {
            "gateway.networking.k8s.io/v1"
        }
        _ => "gateway.kusk.io/v1alpha1",
    };
    format!(
        "---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: {namespace}, {metadata}}}\n{body}\n"
    )
}

/// Returns an unmanaged EnvoyFleet with the default layout. A test that takes a variant calls [`Variant::fleet`].
pub fn fleet(name: &str, port: u16, spec: &str) -> String {
    Variant::default().fleet(name, port, spec)
}

impl Variant {
    /// Returns an unmanaged EnvoyFleet with this variant's layout.
    pub fn fleet(self, name: &str, port: u16, spec: &str) -> String {
        let service = format!("service: {{type: ClusterIP, ports: [{{name: http, port: 80, targetPort: {port}}}]}}");
        of_kind("EnvoyFleet", name, &format!("managed: false, routeTables: {}, {service}, {spec}", self.layout))
    }
}

pub fn route(name: &str, spec: &str) -> String {
    document("StaticRoute", name, "", &format!("spec: {{{spec}}}"))
}

/// Returns an API with the given OpenAPI document.
pub fn api(name: &str, openapi: &str) -> String {
    document("API", name, "", &format!("spec: {{spec: {}}}", serde_json::Value::from(openapi)))
}

/// Returns an API whose OpenAPI 3.0 document has `options` under `x-kusk`, and the given `paths`.
pub fn api_of(name: &str, options: &str, paths: &str) -> String {
    api(
        name,
        &format!("{{openapi: 3.0.3, info: {{title: t, version: 1.0}}, x-kusk: {{{options}}}, paths: {{{paths}}}}}"),
    )
}

pub fn secret(name: &str, entry: &str, value: &str) -> String {
    document("Secret", name, "", &format!("stringData: {}", serde_json::json!({entry: value})))
}

/// Returns a StaticRoute that sends every request for `host` to a backend.
pub fn site(name: &str, host: &str, backend: &super::Backend) -> String {
    route(name, &format!("hosts: ['{host}'], upstream: {}", backend.upstream()))
}

/// Returns a StaticRoute that sends every request for `host` to port 80 of a Service.
pub fn site_of_service(name: &str, host: &str, service: &str) -> String {
    route(name, &format!("hosts: ['{host}'], upstream: {{service: {{name: {service}, namespace: default, port: 80}}}}"))
}

/// Returns a StaticRoute that allows WebSockets on `chat.test`.
pub fn chat(backend: &super::Backend) -> String {
    route(
        "chat",
        &format!(
            "hosts: [chat.test], paths: {{/: {{get: {{route: {{upstream: {}, websocket: true}}}}}}}}",
            backend.upstream()
        ),
    )
}

/// Returns a Service whose port 80 is named `http`.
pub fn service(name: &str) -> String {
    document("Service", name, "", "spec: {ports: [{name: http, port: 80}]}")
}

/// Returns an EndpointSlice with one endpoint, whose port is named `http`.
pub fn slice(name: &str, service: &str, at: std::net::SocketAddr, conditions: &str) -> String {
    let family = if at.is_ipv4() { "IPv4" } else { "IPv6" };
    let body = format!(
        "addressType: {family}\nports: [{{name: http, port: {}}}]\nendpoints: [{{addresses: ['{}'], conditions: {{{conditions}}}}}]",
        at.port(),
        at.ip()
    );
    document("EndpointSlice", name, &format!("labels: {{kubernetes.io/service-name: {service}}}"), &body)
}

/// Returns a fleet's `tls` field, with the given Secrets and the entries in `more`.
pub fn tls(secrets: &[&str], more: &str) -> String {
    let reference = |name: &&str| {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        format!("{{secretRef: {name}, namespace: {namespace}}}")
    };
    format!("tls: {{tlsSecrets: [{}], {more}}}", secrets.iter().map(reference).collect::<Vec<_>>().join(", "))
}

/// Returns a CustomDomain whose certificate is in the Secret of the same name.
pub fn custom_domain(name: &str, domain: &str, spec: &str) -> String {
    let (namespace, secret) = name.split_once('/').unwrap_or(("default", name));
    let certificate = format!("{{name: {secret}, namespace: {namespace}}}");
    document("CustomDomain", name, "", &format!("spec: {{domain: {domain}, certificate: {certificate}, {spec}}}"))
}

/// Returns a `clientValidation` field that trusts the CA in `secret`.
pub fn client_validation(secret: &str, more: &str) -> String {
    format!("clientValidation: {{caSecret: {{name: {secret}, namespace: default}}, {more}}}")
}

pub fn of_kind(kind: &str, name: &str, spec: &str) -> String {
    document(kind, name, "", &format!("spec: {{{spec}}}"))
}

pub fn gateway_class() -> String {
    of_kind("GatewayClass", "fleetgate", "controllerName: fleetgate.dev/gateway-controller")
}

pub fn gateway(name: &str, listeners: &str, spec: &str) -> String {
    of_kind("Gateway", name, &format!("gatewayClassName: fleetgate, listeners: [{listeners}], {spec}"))
}

/// Returns an HTTPRoute on the Gateway `gw`. In `rules`, `$name` stands for a backendRef to port 80 of that Service.
pub fn http_route(name: &str, hosts: &str, rules: &str) -> String {
    attached("HTTPRoute", name, "{name: gw, namespace: default}", hosts, rules)
}

pub fn attached(kind: &str, name: &str, parents: &str, hosts: &str, rules: &str) -> String {
    let rules = regex::Regex::new(r"\$([a-z]+)").unwrap().replace_all(rules, "backendRefs: [{name: $1, port: 80}]");
    of_kind(kind, name, &format!("parentRefs: [{parents}], hostnames: [{hosts}], rules: [{rules}]"))
}

/// Returns a Service and an EndpointSlice that has the backend as its only endpoint.
pub fn backed_service(name: &str, backend: &super::Backend) -> String {
    [service(name), slice(name, name.rsplit('/').next().unwrap(), backend.address, "")].concat()
}
