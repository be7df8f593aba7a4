//! These tests serve Ingresses from files. Those in a cluster are in `kube/ingress.rs`.

mod annotations;
mod backends;
mod classes;
mod guards;
mod nginx;
mod tls;

use crate::harness::{manifest::*, *};

/// This fixture has a fleet that adopts the class `nginx`, and the Services `a` and `b`.
struct Adopted {
    envoy: Envoy,
    gate: Gate,
    a: Backend,
    b: Backend,
}

impl Adopted {
    fn start(routes: &str) -> Self {
        Self::with(Variant::default(), "", routes)
    }

    fn with(variant: Variant, fleet: &str, routes: &str) -> Self {
        let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
        let fleet = variant.fleet("edge", port, &format!("ingressClasses: [nginx], {fleet}"));
        let gate = Gate::start(&[
            ("fleet.yaml", &(fleet + &backed_service("a", &a) + &backed_service("b", &b))),
            ("routes.yaml", routes),
        ]);
        Self { envoy: gate.envoy("edge.default", port, variant), gate, a, b }
    }

    fn apply(&self, routes: &str) {
        self.gate.apply("routes.yaml", routes);
    }
}

/// Returns a header of the request that the backend got, or an empty text.
#[track_caller]
fn seen(reply: &Reply, header: &str) -> String {
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.json()["headers"][header].as_str().unwrap_or_default().to_owned()
}

fn redirect(reply: &Reply) -> String {
    format!("{} {}", reply.status, reply.header("location").unwrap_or_default())
}

/// The user `ann` has the password `secret`.
fn users() -> String {
    secret("users", "auth", "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=")
}

const AS_ANN: (&str, &str) = ("authorization", "Basic YW5uOnNlY3JldA==");
const BASIC_AUTH: &str = "auth-type: basic\nauth-secret: users";
