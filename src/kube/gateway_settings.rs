//! Keeps the settings of each Gateway in a Lease. A replica that starts after the Gateway's class or its
//! EnvoyFleet has vanished then serves that Gateway as the other replicas do.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    api::{FORBIDDEN, NAME, Reply, record_metadata},
    backoff::Backoff,
    context::Context,
    decode,
};
use crate::{api::Kind, common::Name, kube::api::force_apply};

const LABEL: &str = "fleetgate.dev/gateway";
const ANNOTATION: &str = "fleetgate.dev/settings";
const BATCH_WINDOW: Duration = Duration::from_millis(100);

/// The stored settings of one Gateway. Replicas of different releases exchange this record as JSON, so its format must
/// stay compatible.
#[derive(Deserialize, Serialize)]
struct Record {
    namespace: String,
    name: String,
    /// This field is the Gateway's creation time, in Unix seconds.
    created: i64,
    /// This field is the manifest of the EnvoyFleet that the settings come from.
    source: Option<Value>,
}

/// Maps the name of each Lease to the text of its record.
type Records = BTreeMap<String, String>;

/// Restores the stored settings into the engine. It must be called before the engine's first batch.
pub async fn restore(context: &Context) {
    for text in read_with_retries(context).await.values() {
        let Ok(Record { namespace, name, created, source }) = serde_json::from_str(text) else { continue };
        let Ok(created) = Timestamp::from_second(created) else { continue };
        let source = match source.map(|manifest| decode::object(Kind::EnvoyFleet, manifest)) {
            Some(None) => continue,
            source => source.flatten(),
        };
        let gateway = Name::new(&namespace, &name);
        context.control.prepare(|engine| engine.restore_gateway_settings(gateway, created, source.as_ref()));
    }
}

/// Keeps the Leases in step with the engine's Gateway settings. It runs on the leader until its future is dropped.
pub async fn run_writer(context: &Context) -> anyhow::Result<()> {
    let (mut stored, mut batches) = (read_with_retries(context).await, context.control.batches());
    let mut backoff = Backoff::default();
    loop {
        let revision = context.control.revision();
        if let Err(error) = store(context, &mut stored).await {
            let wait = backoff.next();
            if backoff.is_new() {
                warn!("cannot store the settings of a Gateway, and will try again: {error}");
            }
            sleep(wait).await;
            continue;
        }
        backoff = Backoff::default();
        while context.control.revision() == revision {
            batches.changed().await?;
        }
        sleep(BATCH_WINDOW).await;
    }
}

async fn read_with_retries(context: &Context) -> Records {
    let mut backoff = Backoff::default();
    loop {
        let error = match read(context).await {
            Ok(records) => return records,
            Err(error) => error,
        };
        let wait = backoff.next();
        if backoff.is_new() {
            warn!("cannot read from the API server which settings the Gateways last had: {error}");
        }
        // A replica that may not read Leases can still serve.
        if error.code == FORBIDDEN {
            return Records::new();
        }
        sleep(wait).await;
    }
}

async fn read(context: &Context) -> Reply<Records> {
    let (leases, mut records, mut token) = (context.leases().labelled(LABEL), Records::new(), String::new());
    loop {
        let page = leases.page(&token).await?;
        records.extend(page.items.iter().flatten().filter_map(|lease| {
            let metadata = serde_json::from_str::<Lease>(lease.get()).ok()?.metadata;
            Some((metadata.name?, metadata.annotations?.remove(ANNOTATION)?))
        }));
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(records);
        }
    }
}

/// Writes and deletes Leases to match the engine. A Lease that cannot be written does not block the others.
async fn store(context: &Context, stored: &mut Records) -> Reply<()> {
    let (wanted, leases, mut outcome) = (wanted(context), context.leases(), Ok(()));
    for name in stored.keys().filter(|name| !wanted.contains_key(*name)).cloned().collect::<Vec<_>>() {
        outcome = outcome.and(leases.delete(&name, None).await.map(|()| _ = stored.remove(&name)));
    }
    for (name, text) in wanted {
        if stored.get(&name) != Some(&text) {
            let lease = Lease { metadata: record_metadata(&name, LABEL, ANNOTATION, text.clone()), spec: None };
            outcome = outcome.and(
                force_apply(&context.own_namespace_api(), &name, &lease).await.map(|_| _ = stored.insert(name, text)),
            );
        }
    }
    outcome
}

fn wanted(context: &Context) -> Records {
    let settings = context.control.engine().gateway_settings().clone();
    let records = settings.into_iter().map(|(gateway, settings)| {
        let source = settings.source.map(|fleet| {
            let (content, Name { namespace, name }) =
                (serde_json::from_str::<Value>(&fleet.content), &fleet.rank.key.name);
            json!({"metadata": {"namespace": **namespace, "name": **name}, "spec": content.unwrap_or_default()["spec"]})
        });
        let (namespace, name) = (gateway.namespace.to_string(), gateway.name.to_string());
        let record = Record { namespace, name, created: settings.created.as_second(), source };
        (format!("{NAME}-gateway-{:032x}", xxh3_128(gateway.to_string().as_bytes())), json!(record).to_string())
    });
    records.collect()
}
