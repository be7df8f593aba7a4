//! These tests run `scope: Fleet` limits on Envoy's own rate limit service and a real Valkey.

use super::*;

under_two_setups!(two_envoys_share_a_count_and_a_field_decides_about_an_outage);

fn two_envoys_share_a_count_and_a_field_decides_about_an_outage(variant: Variant) {
    let (backend, mut limits, port) = (Backend::start("a"), RateLimitService::start(), free_port());
    let limit = |name: &str, requests: u8, on_failure: &str| {
        let entry = format!(
            "{{requests: {requests}, per: 24h, by: {{header: x-client}}, scope: Fleet, onFailure: {on_failure}}}"
        );
        site(name, name, &backend)
            + &route_policy(name, &format!("StaticRoute/{name}"), &format!("rateLimits: [{entry}]"))
    };
    let (fleet, routes) =
        (variant.fleet("edge", port, &limits.fleet_field()), limit("lax", 5, "Allow") + &limit("strict", 5, "Deny"));
    let mut gate =
        Gate::start_with(&[("fleet.yaml", &fleet), ("routes.yaml", &routes)], &["--rate-limit-xds-addr", &limits.xds]);
    // Both Envoys bind the fleet's port, and the kernel divides the connections between them.
    let envoys = [(); 2].map(|()| gate.envoy("edge.default", port, variant));
    gate.await_synced(2);

    let send = |host: &str, client: &str| envoys[0].send("GET", &format!("{host}/"), &[("x-client", client)]);
    let mut clients = 0..;
    let mut admitted_of_20 = |host: &str| {
        let client = clients.next().unwrap().to_string();
        (0..20).filter(|_| send(host, &client).outcome() == "a").count()
    };
    eventually("the limit", || admitted_of_20("strict"), |count| *count == 5);
    let served = || envoys.each_ref().map(|it| it.stat("^http.http.downstream_rq_total"));
    let before = served();
    assert_eq!([admitted_of_20("strict"), admitted_of_20("lax")], [5; 2]);
    assert!(served().into_iter().zip(before).all(|(now, before)| now > before), "one Envoy got every request");
    let [.., refused] = [(); 6].map(|()| send("lax", "%REQ(a)% ann"));
    assert!(refused.status == 429 && refused.header("retry-after").is_some(), "{refused:?}");

    gate.apply("routes.yaml", limit("lax", 5, "Allow") + &limit("strict", 7, "Deny"));
    eventually("the new limit", || admitted_of_20("strict"), |count| *count == 7);
    gate.process.kill();
    assert_eq!((admitted_of_20("strict"), send("lax", "%REQ(a)% ann").status), (7, 429));
    gate.restart();

    let outcomes = || ["lax", "strict"].map(|host| send(host, "%REQ(a)% ann").outcome());
    limits.store.kill();
    assert_eq!(outcomes(), ["a", "503"]);
    limits.start_store_again();
    eventually("the store", || admitted_of_20("strict"), |count| *count == 7);
    limits.service.kill();
    assert_eq!(outcomes(), ["a", "503"]);
}
