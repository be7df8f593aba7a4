//! Prometheus metrics, which are computed from the live state at each scrape. No label value comes from a client.

use std::{collections::HashSet, fmt};

use crate::{
    common::{Name, metrics::Scrape},
    control::Control,
    identity::Denial,
    snapshot::ResourceType,
    xds::Connection,
};

pub fn encode(control: &Control) -> Result<String, fmt::Error> {
    let mut scrape = Scrape::new();
    add_engine(&mut scrape, control);
    let connections = control.registry.connections();
    add_xds(&mut scrape, control, &connections);
    add_identities(&mut scrape, control, &connections);
    match control.source() {
        Some(source) => source.add_metrics(&mut scrape),
        None => {
            scrape.gauge("unreadable_files", "Files that cannot be read now", control.unreadable_files().len());
            scrape.gauge(
                "missing_fleets",
                "Fleets that no file defines any more, and that are kept until their grace period ends",
                control.missing_fleets().len(),
            );
            scrape.counter("file_reads", "Files read", control.files_read());
        }
    }
    scrape.encode()
}

fn add_engine(scrape: &mut Scrape, control: &Control) {
    let engine = control.engine();
    scrape.gauge("fleets", "Fleets that are served", engine.fleets().count());
    let kinds = engine.verdicts().map(|verdict| vec![("kind", verdict.key.kind.as_str().to_owned())]);
    scrape.tally("resources", "Resources known, accepted or not", kinds);
    let refusals = engine.verdicts().filter_map(|verdict| {
        Some(vec![("reason", verdict.reason()?.as_str().to_owned()), ("kind", verdict.key.kind.as_str().to_owned())])
    });
    scrape.tally("refused_resources", "Resources refused wholly or in part", refusals);
    let held = engine.verdicts().filter(|verdict| verdict.serves_older_form).count();
    scrape.gauge(
        "resources_serving_older_form",
        "Resources whose latest edit is refused, and whose last accepted form is still served",
        held,
    );

    let staging = control.staging();
    let holds =
        staging.holds.iter().map(|(_, it)| vec![("fleet", it.fleet.to_string()), ("state", it.reason().to_owned())]);
    scrape.tally("rollouts", "Edits that are being rolled out, or were rolled back", holds);
    scrape.gauge("revision_store_bytes", "Size of the store of revisions", control.recorder.store().bytes());
    scrape.gauge(
        "revision_store_faults",
        "Faults in reading or writing the store of revisions",
        control.recorder.faults().len(),
    );

    let certificates = engine.fleets().flat_map(|view| {
        let labels = move |secret: &Name| vec![("fleet", view.id.to_string()), ("secret", secret.to_string())];
        view.all_expiries().map(move |(secret, expires)| (labels(secret), expires.as_second()))
    });
    scrape.levels(
        "certificate_expiry_timestamp_seconds",
        "Expiry time of each certificate that a fleet serves",
        certificates,
    );
    let rendered = control.renderer().work();
    let work = engine.work();
    let steps = [
        ("compile", work.compiled),
        ("place", work.placed),
        ("render_path", rendered.paths),
        ("render_table", rendered.tables),
        ("render_backend", rendered.clusters),
    ];
    scrape.counters("engine_steps", "Units of work that the engine has done", "step", steps);
}

fn add_xds(scrape: &mut Scrape, control: &Control, connections: &[Connection]) {
    let registry = &control.registry;
    let known: HashSet<_> = control.engine().fleets().map(|view| view.id.to_string()).collect();
    let streams = connections.iter().map(|connection| {
        let fleet = known.get(&connection.fleet).cloned().unwrap_or_default();
        vec![("fleet", fleet), ("state", connection.report.state.as_str().to_owned())]
    });
    scrape.tally("xds_streams", "Connected Envoys", streams);
    let tunnels = super::tunnels::all(&control.engine(), connections);
    let open = tunnels.into_iter().map(|it| (vec![("site", it.site)], it.open_envoys.into()));
    scrape.levels("tunnel_open_envoys", "Envoys of a site that report a connection to its hub", open);
    let responses = ResourceType::ALL.map(|kind| (kind.service(), registry.responses(kind)));
    scrape.counters("xds_responses", "Responses sent to Envoys", "type", responses);
    let nacks = ResourceType::ALL.map(|kind| (kind.service(), registry.nacks(kind)));
    scrape.counters("xds_nacks", "Responses that an Envoy rejected", "type", nacks);
    scrape.timings(
        "change_to_ack_seconds",
        "Time from reading a change until an Envoy has acknowledged it",
        &registry.ack_times,
    );
}

fn add_identities(scrape: &mut Scrape, control: &Control, connections: &[Connection]) {
    let identities = &control.identities;
    let refusals = Denial::ALL.map(|it| (format!("{it:?}"), identities.denials.count(it)));
    scrape.counters(
        "xds_refusals",
        "xDS clients that were refused",
        "reason",
        refusals.iter().map(|(name, count)| (&**name, *count)),
    );
    let in_plaintext = connections.iter().filter(|it| it.authentication == "none").count();
    scrape.gauge(
        "xds_plaintext_streams",
        "Envoys that are connected in plaintext, without authentication",
        in_plaintext,
    );
    if let Some(server) = identities.server() {
        scrape.gauge(
            "xds_certificate_expiry_timestamp_seconds",
            "Expiry time of the xDS server's certificate",
            server.expires.as_second(),
        );
        scrape.gauge(
            "xds_authority_expiry_timestamp_seconds",
            "Expiry time of the certificate authority for xDS",
            server.authority.expires.as_second(),
        );
    }
}
