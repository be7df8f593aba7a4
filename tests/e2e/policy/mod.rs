//! These tests run RoutePolicies and BackendPolicies on real Envoys.

mod addresses;
mod attachment;
mod backends;
mod credentials;
mod external_auth;
mod fleet_rate_limits;
mod logins;
mod no_way_round;
mod rate_limits;
mod sessions;
mod settings;
mod tokens;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{edge::*, manifest::*, *};

/// These are the routes of [`Edge`], as the targets of a policy.
const EACH_KIND: &str = "StaticRoute/short StaticRoute/paths API/api HTTPRoute/rule";

impl Edge {
    /// Writes `policies.yaml`, and waits until both Envoys have applied it.
    #[track_caller]
    fn write_policies(&self, manifests: &str) {
        self.gate.apply("policies.yaml", manifests);
        self.gate.await_synced(2);
    }

    /// Gives the routes of every kind this policy, which must be accepted.
    #[track_caller]
    fn set_policy(&self, spec: &str) {
        self.write_policies(&route_policy("p", EACH_KIND, spec));
        assert_eq!(self.gate.status()["refusals"], json!([]));
    }

    /// Asserts that a GET with `headers` has `outcome` on the routes of every kind.
    #[track_caller]
    fn assert_each(&self, headers: &[(&str, &str)], outcome: &str) {
        for (envoy, target) in self.targets() {
            let reply = envoy.send("GET", target, headers);
            assert_eq!(reply.outcome(), outcome, "{target} with {headers:?}: {reply:?}");
        }
    }

    #[track_caller]
    fn assert_no_listener_drained(&self) {
        for envoy in [&self.fleet, &self.gateway] {
            assert_eq!(envoy.stat("listener_modified|listener_in_place_updated"), 0);
        }
    }
}

/// Starts the backend `a`, and the routes of every kind to it.
fn edge(variant: impl Into<Variant>, settings: &str, more: &str) -> (Backend, Edge) {
    let backend = Backend::start("a");
    let edge = Edge::start(variant, settings, &[backend.address], more);
    (backend, edge)
}

/// Returns the headers that the backend got.
#[track_caller]
fn forwarded(reply: &Reply) -> Value {
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.json()["headers"].take()
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Returns a line of an htpasswd file, in the form that is quickest to check.
fn htpasswd(user: &str, password: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes());
    format!("{user}:{{SHA}}{}\n", BASE64_STANDARD.encode(digest))
}

fn api_keys(name: &str, keys: Value) -> String {
    document("Secret", name, "", &format!("stringData: {keys}"))
}

/// Returns a policy's `jwt` field, with the entries in `more`.
fn jwt(provider: &IdentityProvider, more: &str) -> String {
    format!("jwt: {{providers: [{{jwksURL: '{}/keys'}}], {more}}}", provider.url)
}
