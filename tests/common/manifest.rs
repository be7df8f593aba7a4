//! Builds manifests. A name is `name` or `namespace/name`, and most other arguments are entries of YAML flow mappings.

use std::fmt::Display;

use serde_json::{Value, json};

pub fn document(kind: &str, name: &str, metadata: &str, body: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let api_version = match kind {
        "Service" | "Namespace" | "Secret" | "ConfigMap" => "v1",
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "RoutePolicy" | "BackendPolicy" => "fleetgate.dev/v1alpha1",
        "ReferenceGrant" => "gateway.networking.k8s.io/v1beta1",
        "GatewayClass" | "Gateway" | "ListenerSet" | "HTTPRoute" | "GRPCRoute" | "TLSRoute" | "TCPRoute"
        | "UDPRoute" | "BackendTLSPolicy" => "gateway.networking.k8s.io/v1",
        _ => "gateway.kusk.io/v1alpha1",
    };
    format!(
        "---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: {namespace}, {metadata}}}\n{body}\n"
    )
}

/// Returns an unmanaged EnvoyFleet with the default layout. A test that takes a variant calls `Variant::fleet`.
pub fn fleet(name: &str, port: u16, spec: &str) -> String {
    fleet_with_layout("Shared", name, port, spec)
}

pub fn fleet_with_layout(layout: impl Display, name: &str, port: u16, spec: &str) -> String {
    let service = format!("service: {{type: ClusterIP, ports: [{{name: http, port: 80, targetPort: {port}}}]}}");
    of_kind("EnvoyFleet", name, &format!("managed: false, routeTables: {layout}, {service}, {spec}"))
}

pub fn route(name: &str, spec: &str) -> String {
    document("StaticRoute", name, "", &format!("spec: {{{spec}}}"))
}

/// Returns an API with the given OpenAPI document.
pub fn api(name: &str, openapi: &str) -> String {
    document("API", name, "", &format!("spec: {{spec: {}}}", Value::from(openapi)))
}

/// Returns an API whose OpenAPI 3.0 document has `options` under `x-kusk`, and the given `paths`.
pub fn api_of(name: &str, options: &str, paths: &str) -> String {
    api(
        name,
        &format!("{{openapi: 3.0.3, info: {{title: t, version: 1.0}}, x-kusk: {{{options}}}, paths: {{{paths}}}}}"),
    )
}

pub fn secret(name: &str, entry: &str, value: &str) -> String {
    document("Secret", name, "", &format!("stringData: {}", json!({entry: value})))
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

/// Returns a RoutePolicy. Each of the `targets` is `Kind/name` or `Kind/name/section`, with spaces between them.
pub fn route_policy(name: &str, targets: &str, spec: &str) -> String {
    of_kind("RoutePolicy", name, &format!("{}, {spec}", target_refs(targets)))
}

/// Works like [`route_policy`].
pub fn backend_policy(name: &str, targets: &str, spec: &str) -> String {
    of_kind("BackendPolicy", name, &format!("{}, {spec}", target_refs(targets)))
}

fn target_refs(targets: &str) -> String {
    let entry = |target: &str| {
        let fields = ["kind", "name", "sectionName"].into_iter().zip(target.splitn(3, '/'));
        Value::from_iter(fields)
    };
    format!("targetRefs: {}", Value::from_iter(targets.split_whitespace().map(entry)))
}

pub fn gateway_class() -> String {
    of_kind("GatewayClass", "fleetgate", "controllerName: fleetgate.dev/gateway-controller")
}

/// Returns the GatewayClass, and the EnvoyFleet template that gives its Gateways this layout.
pub fn class_with_layout(layout: impl Display) -> String {
    class_with_settings(&format!("routeTables: {layout}"))
}

pub fn class_with_settings(fields: &str) -> String {
    let settings = of_kind("EnvoyFleet", "settings", &format!("template: true, {fields}"));
    let reference = "parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings, namespace: default}";
    settings
        + &of_kind(
            "GatewayClass",
            "fleetgate",
            &format!("controllerName: fleetgate.dev/gateway-controller, {reference}"),
        )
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

/// Returns an Ingress, which has the class `nginx` unless `spec` is about its class. Each line of `annotations` is
/// `name: value`, without ingress-nginx's prefix. Each word of `paths` is `host/path>service`, a `Prefix` to port 80. A
/// word that starts with `=` is `Exact`, and one that starts with `~` is `ImplementationSpecific`.
pub fn ingress(name: &str, annotations: &str, paths: &str, spec: &str) -> String {
    let annotation = |line: &str| {
        let (name, value) = line.trim().split_once(": ").unwrap();
        (
            if name.contains('/') { name.to_owned() } else { format!("nginx.ingress.kubernetes.io/{name}") },
            value.to_owned(),
        )
    };
    let rule = |word: &str| {
        let kinds = [("=", "Exact"), ("~", "ImplementationSpecific"), ("", "Prefix")];
        let (rest, kind) = kinds.into_iter().find_map(|(mark, kind)| Some((word.strip_prefix(mark)?, kind))).unwrap();
        let (target, service) = rest.rsplit_once('>').unwrap();
        let (host, path) = target.split_at(target.find('/').unwrap());
        let path =
            json!({"path": path, "pathType": kind, "backend": {"service": {"name": service, "port": {"number": 80}}}});
        json!({"host": host, "http": {"paths": [path]}})
    };
    let (annotations, rules) =
        (Value::from_iter(annotations.lines().map(annotation)), Value::from_iter(paths.split_whitespace().map(rule)));
    let class = if spec.contains("ingressClassName") { "" } else { "ingressClassName: nginx, " };
    document(
        "Ingress",
        name,
        &format!("annotations: {annotations}"),
        &format!("spec: {{{class}rules: {rules}, {spec}}}"),
    )
}

/// Returns an IngressClass of fleetgate's. It names the fleet unless `fleet` is empty.
pub fn ingress_class(name: &str, fleet: &str, is_default: bool) -> String {
    let parameters = format!(
        "parameters: {{apiGroup: gateway.kusk.io, kind: EnvoyFleet, name: {fleet}, namespace: default, scope: Namespace}}"
    );
    let spec = format!(
        "spec: {{controller: fleetgate.dev/ingress-controller, {}}}",
        if fleet.is_empty() { "" } else { &parameters }
    );
    document(
        "IngressClass",
        name,
        &format!("annotations: {{ingressclass.kubernetes.io/is-default-class: '{is_default}'}}"),
        &spec,
    )
}

/// Returns an upstream on loopback at `port`, where nothing needs to listen.
pub fn at(port: u16) -> String {
    format!("{{host: {{hostname: 127.0.0.1, port: {port}}}}}")
}

/// Returns a value for a manifest's `auth` field, with the identity provider at `url`.
pub fn oauth2_at(url: &str, credentials: &str, more: &str) -> String {
    format!(
        "{{oauth2: {{authorization_endpoint: 'https://id.test/login', token_endpoint: '{url}/token', redirect_uri: /callback, \
         redirect_path_matcher: /callback, signout_path: /signout, credentials: {{client_id: shop, {credentials}}}, {more}}}}}"
    )
}
