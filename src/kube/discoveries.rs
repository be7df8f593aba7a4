//! Keeps the discovery document of each OpenID Connect provider in a Lease. A replica that starts during the provider's
//! outage then serves its logins as the other replicas do.

use xxhash_rust::xxh3::xxh3_128;

use super::{
    api::NAME,
    context::Context,
    records::{RecordStore, Records},
};

/// Each record is a JSON array of a document's id and the document.
const STORE: RecordStore = RecordStore {
    label: "fleetgate.dev/oidc",
    annotation: "fleetgate.dev/discovery",
    subject: "the endpoints of the `oidc` providers",
};

/// Call this before the engine's first batch.
pub async fn restore(context: &Context) {
    let records = STORE.read(context).await;
    context.control.restore_documents(records.values().filter_map(|text| serde_json::from_str(text).ok()).collect());
}

/// Runs on the leader until its future is dropped.
pub async fn run_writer(context: &Context) -> anyhow::Result<()> {
    STORE.run_writer(context, wanted).await
}

fn wanted(context: &Context) -> Records {
    let record = |entry: (String, _)| {
        Some((format!("{NAME}-oidc-{:032x}", xxh3_128(entry.0.as_bytes())), serde_json::to_string(&entry).ok()?))
    };
    context.control.documents().into_iter().filter_map(record).collect()
}
