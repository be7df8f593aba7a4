//! Keeps the settings of each Gateway in a Lease. A replica that starts after the Gateway's class or its
//! EnvoyFleet has vanished then serves that Gateway as the other replicas do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    api::NAME,
    context::Context,
    decode,
    records::{RecordStore, Records},
};
use crate::{api::Kind, common::Name};

const STORE: RecordStore = RecordStore {
    label: "fleetgate.dev/gateway",
    annotation: "fleetgate.dev/settings",
    subject: "the last settings of the Gateways",
};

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

/// Restores the stored settings into the engine. It must be called before the engine's first batch.
pub async fn restore(context: &Context) {
    for text in STORE.read(context).await.values() {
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

/// Runs on the leader until its future is dropped.
pub async fn run_writer(context: &Context) -> anyhow::Result<()> {
    STORE.run_writer(context, wanted).await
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
