//! These tests cover clusters in which resources name many Secrets.

use super::*;
use crate::harness::scale::{HttpsKind, default_fleet};

#[test]
fn many_secrets_take_few_connections_and_only_the_named_ones_are_fetched() {
    const HOSTS: usize = 100;
    with_cluster(|cluster| {
        let (ca, backend, port) = (Authority::new("ca"), backend("web"), free_port());
        let hosts: String = (0..HOSTS).map(|n| HttpsKind::CustomDomain.host(n, port, &ca)).collect();
        let others = default_fleet("edge", port) + &backed_service("web", &backend) + &secret("helm-release", "a", "b");
        cluster.kubectl_as("admin", "create -f -", &(others + &hosts)).expect(0);
        let gate = cluster.controller(&[]);
        let (envoy, client) = (gate.envoy("edge.default", port, Protocol::Delta), TlsClient::trusting(&ca));
        client.assert(&envoy, &[("h0.test/", "web"), ("h99.test/", "web")]);
        let connections = gate.process.connections_to(API_PORT);
        assert!((1..HOSTS).contains(&connections), "there are {connections} connections");

        let renewed = ca.issue(&["h99.test"]);
        cluster.apply(&(secret("helm-release", "a", "c") + &renewed.secret("h99")));
        client.await_certificate(&envoy, "h99.test", &renewed);
        cluster.kubectl("delete secret h98");
        cluster.await_condition("customdomain h98", "ResolvedRefs", "SecretNotFound");
        cluster.apply(&HttpsKind::CustomDomain.host(HOSTS, port, &ca));
        client.expect(&envoy, &format!("h{HOSTS}.test/"), "web");

        cluster.restart_api_server();
        let restored = ca.issue(&["h98.test"]);
        cluster.apply(&restored.secret("h98"));
        client.await_certificate(&envoy, "h98.test", &restored);
        assert!(cluster.audit().iter().all(|[.., uri]| !uri.contains("helm")));
    });
}
