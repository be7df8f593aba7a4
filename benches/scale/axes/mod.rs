//! Measures each axis along which a fleet can grow, at one size and at ten times that size.

mod apis;
mod certificates;
mod cost;
mod routes;

use crate::{churn, fan_out, harness::scale::HttpsKind, start};

/// Set this variable to a part of an axis's name in order to measure only that axis.
const FILTER: &str = "AXIS";

pub fn short() {
    run(&[100, 1_000]);
}

pub fn full() {
    run(&[100, 300, 1_000, 3_000, 10_000]);
}

fn run(https_hosts: &[usize]) {
    let kinds = [HttpsKind::CustomDomain, HttpsKind::ListenerSet, HttpsKind::Ingress];
    let each_kind = |count| kinds.into_iter().for_each(|kind| certificates::one_more(kind, count));
    axis("certificate-memory", &[1, 8], certificates::memory);
    axis("https-hosts", https_hosts, each_kind);
    axis("unrelated-events", &[300, 3_000], certificates::unrelated_events);
    axis("secret-connections", &[100, 1_000], certificates::connections);
    axis("hostless-routes", &[100, 1_000], routes::hostless);
    axis("validated-api", &[100, 1_000], apis::validated);
    axis("large-file", &[1_000, 10_000], routes::edit_in_one_file);
    axis("default-fleet", &[500, 5_000], routes::on_default_fleet);
    axis("streams", &[100, 1_000], fan_out::memory);
    axis("churn", &[10_000, 100_000], churn::routes_come_and_go);
    axis("start", &[2_000, 20_000], |count| {
        println!("{count} routes: ready after {:.0} ms", start::until_ready(count, 1))
    });
}

fn axis(name: &str, sizes: &[usize], measure: impl Fn(usize)) {
    if std::env::var(FILTER).ok().is_none_or(|filter| filter.split(',').any(|it| name.contains(it))) {
        println!("### {name}");
        sizes.iter().copied().for_each(measure);
    }
}
