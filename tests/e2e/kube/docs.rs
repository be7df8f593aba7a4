//! The commands of the docs that need a cluster.

use super::{install::start_controller, *};
use crate::docs::{self, follow_pages};

follow_pages! {
    the_guide_to_installing_works("docs/install.md"),
    what_the_guides_apply_becomes_programmed("docs/gateway-api.md", "docs/kubernetes.md"),
 the_move_from_ingress_nginx_works("docs/guides/from-ingress-nginx.md"),
}

/// These pages tell how to run the tests, so no test can run their commands.
const FOR_CONTRIBUTORS: [&str; 3] = ["CONTRIBUTING.md", "docs/architecture.md", "docs/releasing.md"];
/// The commands of these pages need containers, so `tests/release` runs them.
const FOR_CONTAINERS: [&str; 2] = ["docs/compose.md", "docs/hosts.md"];

#[test]
fn every_page_with_commands_is_followed() {
    let listed = [FOLLOWED_PAGES, docs::FOLLOWED_PAGES, &FOR_CONTRIBUTORS, &FOR_CONTAINERS].concat();
    let mut unfollowed = manual::pages();
    unfollowed.retain(|page| Reader::has_steps(page) && !listed.contains(&page.as_str()));
    assert!(unfollowed.is_empty(), "add {unfollowed:?} to a `follow_pages!` table");
}

fn the_guide_to_installing_works(page: &str) {
    with_bare_cluster(|cluster| {
        // No kubelet makes the pods ready.
        let mut reader = cluster.reader(page).replacing(" --wait", "").replacing("HOST", "192.0.2.1");
        reader.follow_through("helm install");
        let gate = start_controller(cluster);
        cluster.await_admission(&gate, "default");
        reader.follow_through("kubectl get fleetgate");
        assert_eq!(cluster.get("staticroute storefront -n shop")["spec"]["fleet"]["name"], "public");
        drop(gate);

        reader.follow_through("fleetgate serve");
        cluster.await_object("validatingwebhookconfiguration fleetgate-default", Value::is_object);
        reader.stop_all();
        reader.follow_through("helm upgrade");
        let pod = &cluster.get("deployment fleetgate -n fleetgate-system")["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], "YOUR_NEW_IMAGE");
        reader.follow_the_rest();
        assert_contains(&fs::read_to_string(reader.path("kusk.yaml")).unwrap(), &["storefront"]);
    });
}

fn what_the_guides_apply_becomes_programmed(gateway_api: &str, kubernetes: &str) {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let node = Node::start(cluster);
        let ((gate, _link), backend) = (node.controller(cluster), Backend::start_at("site", "198.18.0.1:0"));
        cluster.apply(&of_kind("EnvoyFleet", "edge", "service: {ports: [{port: 80}]}"));
        cluster.reader(gateway_api).follow_the_rest();

        let mut reader = cluster.reader(kubernetes);
        fs::write(reader.path("route.yaml"), site("site", "*", &backend)).unwrap();
        reader.follow_the_rest();
        assert_eq!(gate.metric("fleetgate_xds_nacks_total"), 0);
    });
}

fn the_move_from_ingress_nginx_works(page: &str) {
    with_cluster(|cluster| {
        let node = Node::start(cluster);
        let ((gate, _link), backend) = (node.controller(cluster), Backend::start_at("shop", "198.18.0.1:0"));
        let existing = fs::read_to_string(in_repository("examples/ingress-nginx/manifests.yaml")).unwrap();
        cluster.apply(&(backed_service("shop", &backend) + "---\n" + &existing));
        let mut reader = cluster.reader(page).replacing("fleetgate-system", "default");
        // The tests' controller runs in the namespace `default`.
        reader.follow_through("save fleet.yaml");
        reader.run("sed -i s/fleetgate-system/default/ fleet.yaml").expect(0);
        reader.follow_through("kubectl wait");
        let fleet = cluster.await_object("envoyfleet public", |it| it["status"]["addresses"][0].is_object());
        let address = text(&fleet["status"]["addresses"][0]["value"]);

        // Nothing listens at the old address, so the script prints each of the fleet's answers.
        fs::write(reader.path("urls.txt"), "http://shop.example.com/shop/cart\nhttp://admin.example.com/\n").unwrap();
        let mut reader = reader.replacing("OLD_ADDRESS", "127.0.0.1").replacing("NEW_ADDRESS", address);
        reader.follow_through("bash compare.sh");
        let differences = reader.run(&format!("bash compare.sh 127.0.0.1 {address}")).stdout;
        assert_contains(&differences, &["/shop/cart: 000  became 200", "admin.example.com/: 000  became 500"]);

        let published = |it: &Value| it["status"]["loadBalancer"]["ingress"][0]["ip"] == address;
        assert!(!published(&cluster.get("ingress shop")));
        reader.follow_through("true}}");
        cluster.await_object("ingress shop", published);
        reader.follow_the_rest();
        assert_eq!(gate.metric("fleetgate_xds_nacks_total"), 0);
    });
}
