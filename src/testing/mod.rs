//! Helpers for the unit tests.

mod certificate;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

pub use self::certificate::certificate_secret;
use crate::api::{
    Kind, Object, Origin, read_document,
    yaml::{self, Dialect, Document},
};

/// Returns a proptest configuration with a fixed seed, so that a failure shows on every run. `PROPTEST_RNG_SEED` picks
/// another seed.
pub fn seeded(cases: u32) -> Config {
    let mut config = Config { cases, failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Builds a resource named `name` or `namespace/name`. `metadata` and `body` are entries of YAML flow mappings.
pub fn object(kind: &str, name: &str, metadata: &str, body: &str) -> Arc<Object> {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let api_version = Kind::all().find(|it| it.as_str() == kind).expect(kind).api_version();
    let metadata = format!("{{name: {name}, namespace: {namespace}, {metadata}}}");
    let text = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}, {body}}}");
    let document: Document = yaml::parse(&text, Dialect::Kubectl).expect(&text).remove(0);
    Arc::new(read_document(&document.value, Origin::default()).unwrap().unwrap())
}

pub fn fleet(name: &str, spec: &str) -> Arc<Object> {
    object("EnvoyFleet", name, "", &format!("spec: {{managed: false, {spec}}}"))
}

pub fn route(name: &str, spec: &str) -> Arc<Object> {
    object("StaticRoute", name, "", &format!("spec: {{{spec}}}"))
}

/// Returns the YAML of an operation that forwards to `127.0.0.1:<port>`.
pub fn to_port(port: u16) -> String {
    format!("{{route: {{upstream: {{host: {{hostname: 127.0.0.1, port: {port}}}}}}}}}")
}

pub fn slice(name: &str, service: &str, port: u16, endpoints: &str) -> Arc<Object> {
    let body = format!("addressType: IPv4, ports: [{{port: {port}}}], endpoints: [{endpoints}]");
    object("EndpointSlice", name, &format!("labels: {{kubernetes.io/service-name: {service}}}"), &body)
}

pub fn to_service(name: &str) -> String {
    format!("{{route: {{upstream: {{service: {{name: {name}, namespace: default, port: 80}}}}}}}}")
}
