//! What `fleetgate bootstrap` needs of a cluster, with the rights of whoever runs it.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use serde_json::json;
use tracing::info;

use super::{api::Collection, connect, decode, identity::read_authority};
use crate::{
    identity::{Material, Subject},
    model::{FleetId, SecretBytes},
    resources::{Event, Kind},
};

/// Where the manifest and the guide install fleetgate.
const USUAL_NAMESPACE: &str = "fleetgate-system";
/// The API server makes none that is shorter.
const MIN_TOKEN_SECONDS: u64 = 600;

pub struct Visit {
    client: kube::Client,
    pub fleet: Event,
    pub uid: String,
}

impl Visit {
    pub async fn to(id: &FleetId) -> anyhow::Result<Self> {
        let (client, kind) = (connect().await?, Kind::EnvoyFleet);
        let fleets = Collection::new(&client, kind.api_version(), kind.plural()).within(&id.0.namespace);
        let found = fleets.get(&id.0.name).await.with_context(|| format!("cannot read EnvoyFleet {}", id.0))?;
        let found = found.and_then(|it| Some((it["metadata"]["uid"].as_str()?.to_owned(), decode::object(kind, it)?)));
        let (uid, fleet) =
            found.with_context(|| format!("the cluster has no EnvoyFleet {}; create it, or correct --fleet", id.0))?;
        Ok(Self { client, fleet: Event::Put(Arc::new(fleet)), uid })
    }

    pub async fn authority(&self, namespace: Option<&str>) -> anyhow::Result<Option<Material>> {
        for namespace in namespace.map_or(vec![self.client.default_namespace(), USUAL_NAMESPACE], |given| vec![given]) {
            if let Some(material) =
                read_authority(&Collection::new(&self.client, "v1", "secrets").within(namespace)).await?
            {
                return Ok(Some(material));
            }
        }
        Ok(None)
    }

    pub async fn token(&self, subject: &Subject, lifetime: Duration) -> anyhow::Result<SecretBytes> {
        let name = &subject.fleet.0;
        let accounts = Collection::new(&self.client, "v1", "serviceaccounts").within(&name.namespace);
        let spec =
            json!({"audiences": [subject.audience()], "expirationSeconds": lifetime.as_secs().max(MIN_TOKEN_SECONDS)});
        let answer = accounts.create_under(&name.name, "token", &json!({"spec": spec})).await;
        let answer =
            answer.with_context(|| format!("cannot make a token; the fleet needs the ServiceAccount {name}"))?;
        info!(expires = answer["status"]["expirationTimestamp"].as_str(), "made a token");
        Ok(answer["status"]["token"].as_str().context("the API server gave no token")?.as_bytes().into())
    }
}
