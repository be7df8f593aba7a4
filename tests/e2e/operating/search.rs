//! These tests cover the search of routes that the console uses.

use super::*;

fn gate() -> Gate {
    let on = |name: &str, host: &str, paths: &str| route(name, &format!("hosts: ['{host}'], paths: {{{paths}}}"));
    let to = format!("{{route: {{upstream: {}}}}}", at(1));
    let many: String = (0..300)
        .map(|n| on(&format!("svc-{n}"), &format!("h{}.test", 300 - n), &format!("/: {{get: {to}}}")))
        .collect();
    let routes = [
        on("cart", "shop.example.com", &format!("/cart: {{get: {to}, any: {to}}}")),
        on("pay", "shop.example.com", &format!("/pay: {{post: {to}}}")),
        on("rival", "shop.example.com", &format!("/pay: {{post: {to}}}")),
        on("tenants", "*.example.com", &format!("/app/: {{get: {to}}}")),
        on("rest", "*", &format!("/rest: {{get: {to}}}")),
        route("lost", &format!("fleet: {{name: gone, namespace: default}}, hosts: [lost.test], upstream: {}", at(1))),
        many,
    ];
    Gate::start(&[("all.yaml", &(fleet("edge", free_port(), "") + &routes.concat()))])
}

fn search(gate: &Gate, query: &str) -> Vec<Value> {
    gate.call("SearchRoutes", json!({"query": query})).json()["routes"].as_array().unwrap().clone()
}

#[test]
fn a_search_finds_what_serves_a_name_or_a_request_with_the_closest_first() {
    let gate = gate();
    for (query, expected) in [
        ("acme.example.com", &["tenants"][..]),
        ("https://ACME.example.com:8443/app/x?y=1#z", &["tenants"]),
        ("https://shop.example.com/cart?id=1", &["cart", "cart"]),
        ("shop.example.com", &["cart", "cart", "pay", "rival", "tenants"]),
        ("GET /cart", &["cart", "cart", "svc-299"]),
        ("post /pay", &["pay", "rival", "lost"]),
        ("svc-1", &["svc-1"]),
        ("http://unknown.example.org/rest", &["rest"]),
        ("lost", &["lost"]),
    ] {
        let found = search(&gate, query);
        let names = found.iter().map(|it| it["rule"]["resource"]["name"].as_str().unwrap()).take(expected.len());
        assert_eq!(Vec::from_iter(names), expected, "{query}");
    }
    assert_eq!(search(&gate, "https://other.example.org/cart"), [Value::Null; 0]);
    let refusals = ["pay", "rival", "lost"].map(|it| search(&gate, it)[0]["refusal"].as_str().unwrap().to_owned());
    assert!(
        refusals[0].is_empty() && refusals[1].contains("default/pay") && refusals[2].contains("gone"),
        "{refusals:?}"
    );
}

#[test]
fn a_row_has_an_example_that_reaches_it_and_an_id_that_finds_its_page() {
    let gate = gate();
    for row in search(&gate, "cart") {
        assert_eq!(gate.call("Explain", row["example"].clone()).json()["rule"], row["rule"]);
    }
    let id = search(&gate, "svc-1")[0]["id"].clone();
    let page = gate.call("SearchRoutes", json!({"aroundId": id})).json();
    assert!(page["offset"] == 200 && page["routes"].as_array().unwrap().iter().any(|it| it["id"] == id), "{page}");
}
