//! This module formats the requests of the last minutes, and the health of backends.

use std::collections::BTreeMap;

use crate::{
    cli::output,
    common::text::counted,
    inspect::proto::{BackendHealth, RouteTraffic, Traffic},
};

const MAX_ROUTES: usize = 20;
const MAX_CAUSES: usize = 3;

pub fn millis(time: f64) -> String {
    match time {
        ..10.0 => format!("{time:.1}ms"),
        ..1000.0 => format!("{time:.0}ms"),
        _ => format!("{:.1}s", time / 1000.0),
    }
}

/// A few errors among many requests must not be rounded to none.
fn percent(some: u64, all: u64) -> String {
    match 100.0 * some as f64 / all.max(1) as f64 {
        _ if some == 0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

fn rate(route: &RouteTraffic) -> String {
    let decimals = if route.requests_per_second < 10.0 { 2 } else { 0 };
    format!("{:.decimals$}", route.requests_per_second.max(if route.requests > 0 { 0.01 } else { 0.0 }))
}

/// Returns the tables of the routes and of their backends.
pub fn tables(traffic: &Traffic) -> anyhow::Result<String> {
    let shown = &traffic.routes[..traffic.routes.len().min(MAX_ROUTES)];
    if shown.is_empty() {
        return Ok(String::new());
    }
    let routes = shown.iter().map(|it| {
        let [p50, p99] =
            [it.p50_millis, it.p99_millis].map(|time| if it.requests > 0 { millis(time) } else { "-".to_owned() });
        format!("{}\t{}\t{}\t{}\t{p50}\t{p99}", it.name(), it.fleet, rate(it), percent(it.errors, it.requests))
    });
    let heading = format!("ROUTE (LAST {} MIN)\tFLEET\tREQ/S\t5XX\tP50\tP99", traffic.window_seconds / 60);
    let mut text = output::table([heading].into_iter().chain(routes))?;
    if let more @ 1.. = traffic.routes.len() - shown.len() {
        text += &format!("The table leaves out {}; narrow it with --fleet or --only.\n", counted(more, "more route"));
    }

    let mut backends = BTreeMap::<_, BackendHealth>::new();
    for (fleet, backend) in shown.iter().flat_map(|route| route.backends.iter().map(|it| (&route.fleet, it))) {
        backends.entry((&backend.address, fleet)).or_default().add(backend);
    }
    let rows = backends.iter().map(|((address, fleet), it)| {
        let [ready, unhealthy, ejected] =
            [it.ready, it.unhealthy, it.ejected].map(|it| it.map_or("-".to_owned(), |it| it.to_string()));
        format!(
            "{address}\t{fleet}\t{ready}\t{unhealthy}\t{ejected}\t{}\t{}",
            it.requests,
            percent(it.errors, it.requests)
        )
    });
    if !backends.is_empty() {
        let heading = "BACKEND\tFLEET\tREADY\tUNHEALTHY\tEJECTED\tREQUESTS\t5XX".to_owned();
        text += &format!("\n{}", output::table([heading].into_iter().chain(rows))?);
    }
    Ok(text)
}

/// Returns the causes of each route that is failing or would fail, and what the figures lack.
pub fn troubles(traffic: &Traffic) -> String {
    let routes = traffic.routes.iter().filter(|it| it.is_troubled()).take(MAX_ROUTES).map(|route| {
        let (name, fleet) = (route.name(), &route.fleet);
        let heading = match route.is_failing {
            true => format!("FAILING {name} on {fleet} ({})\n", route.failures()),
            false if route.backends.iter().all(|it| it.ready != Some(0)) => {
                format!("UNHEALTHY backend of {name} on {fleet}\n")
            }
            false => format!("NO ENDPOINT for {name} on {fleet}\n"),
        };
        let lines = route.problems.iter().cloned().chain(causes(route, traffic.now).filter(|_| route.is_failing));
        lines.fold(heading, |text, line| format!("{text}  {line}\n"))
    });
    routes.chain(traffic.gaps.iter().map(|it| format!("NOT REPORTED\n  {it}\n"))).collect()
}

pub fn causes(route: &RouteTraffic, now: i64) -> impl Iterator<Item = String> {
    let mut causes: Vec<_> = route.causes.iter().collect();
    // A cause that has ended must not hide one that has just begun.
    causes.sort_by_key(|it| now - it.last_seen > crate::inspect::traffic::RECENT_SECONDS);
    causes.into_iter().take(MAX_CAUSES).map(move |it| it.describe(now))
}

/// Sums up one route in a line.
pub fn summary(route: &RouteTraffic, window_seconds: u32) -> String {
    let minutes = window_seconds / 60;
    if route.requests == 0 {
        return format!("no HTTP request for this resource was reported in the last {minutes} min");
    }
    format!(
        "{} req/s, {} 5xx, p50 {}, p99 {}, for the whole resource in the last {minutes} min",
        rate(route),
        percent(route.errors, route.requests),
        millis(route.p50_millis),
        millis(route.p99_millis)
    )
}

/// Sums up one backend in a line, unless nothing is known of it.
pub fn backend_summary(backend: &BackendHealth) -> Option<String> {
    let counts = [(backend.ready, "ready"), (backend.unhealthy, "unhealthy"), (backend.ejected, "ejected")];
    let mut parts: Vec<_> = counts.iter().filter_map(|(count, state)| Some(format!("{} {state}", (*count)?))).collect();
    let requests = format!(
        "{} 5xx of {}",
        percent(backend.errors, backend.requests),
        counted(backend.requests as usize, "request")
    );
    parts.extend((backend.requests > 0).then_some(requests));
    (!parts.is_empty()).then(|| format!("{}: {}", backend.address, parts.join(", ")))
}
