//! Gets what `fleetgate bootstrap` needs from a cluster, with the permissions of the user who runs it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::Api;
use tracing::info;

use super::{
    api::Collection,
    client::{DEFAULT_INSTALL_NAMESPACE, connect},
    decode,
    identity::read_authority,
};
use crate::{
    api::{Event, Key, Kind, Object},
    common::{FleetId, Name},
    compile::{Compiled, Platform, compile, gateway::owner_of},
    identity::Material,
    ir::{SecretBytes, Subject},
    kube::api::{post_params, with_default_timeout},
};

/// The API server issues no token with a shorter lifetime than this.
const MIN_TOKEN_SECONDS: u64 = 600;

pub struct ClusterAccess {
    client: kube::Client,
    /// These events hold the fleet and, for a Gateway, the objects that its settings come from.
    pub sources: Vec<Event>,
    pub uid: String,
}

impl ClusterAccess {
    pub async fn to(id: &FleetId) -> anyhow::Result<Self> {
        let client = connect().await?;
        for kind in [Kind::EnvoyFleet, Kind::Gateway] {
            let Some((uid, fleet)) = read(&client, kind, &id.0).await? else { continue };
            let class = owner_of(&fleet).filter(|_| kind == Kind::Gateway);
            let mut objects = vec![fleet];
            if let Some(class) = class {
                objects.extend(read(&client, class.kind, &class.name).await?.map(|(_, it)| it));
            }
            for settings in objects.iter().filter_map(settings_named_by).collect::<Vec<_>>() {
                objects.extend(read(&client, settings.kind, &settings.name).await?.map(|(_, it)| it));
            }
            return Ok(Self { client, sources: objects.into_iter().map(|it| Event::Put(Arc::new(it))).collect(), uid });
        }
        bail!("the cluster has no EnvoyFleet {}, and no such Gateway; create it, or correct --fleet", id.0)
    }

    pub async fn authority(&self, namespace: Option<&str>) -> anyhow::Result<Option<Material>> {
        for namespace in
            namespace.map_or(vec![self.client.default_namespace(), DEFAULT_INSTALL_NAMESPACE], |given| vec![given])
        {
            if let Some(material) = read_authority(&Api::namespaced(self.client.clone(), namespace)).await? {
                return Ok(Some(material));
            }
        }
        Ok(None)
    }

    pub async fn token(&self, subject: &Subject, lifetime: Duration) -> anyhow::Result<SecretBytes> {
        let name = &subject.fleet.0;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &name.namespace);
        let expiration_seconds = lifetime.as_secs().max(MIN_TOKEN_SECONDS).try_into().ok();
        let spec =
            TokenRequestSpec { audiences: vec![subject.audience()].into(), expiration_seconds, ..Default::default() };
        let request = TokenRequest { spec: spec.into(), ..Default::default() };
        let answer = with_default_timeout(accounts.create_token_request(&name.name, &post_params(), &request)).await;
        let answer =
            answer.with_context(|| format!("cannot make a token; the fleet needs the ServiceAccount {name}"))?;
        let status = answer.status.unwrap_or_default();
        info!(expires = status.expiration_timestamp.map(|it| it.0.to_string()), "created a ServiceAccount token");
        Ok(status.token.context("the API server returned no token")?.as_bytes().into())
    }
}

/// Reads an object, and returns it with its UID.
async fn read(client: &kube::Client, kind: Kind, name: &Name) -> anyhow::Result<Option<(String, Object)>> {
    let all = Collection::new(client, kind.api_version(), kind.plural());
    let found = if kind.has_namespace() { all.within(&name.namespace) } else { all }.get(&name.name).await;
    let found = found.with_context(|| format!("cannot read {} {name}", kind.as_str()))?;
    Ok(found.and_then(|it| Some((it["metadata"]["uid"].as_str()?.to_owned(), decode::object(kind, it)?))))
}

fn settings_named_by(object: &Object) -> Option<Key> {
    let reference = match compile(object, Platform::Kubernetes) {
        Compiled::Gateway(gateway) => gateway.value?.parameters,
        Compiled::GatewayClass(class) => class.value?.parameters,
        _ => None,
    };
    reference?.target.ok()
}
