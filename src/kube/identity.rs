//! The authority for xDS, in a Secret that the replicas share, and the review of tokens.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use k8s_openapi::ByteString;
use serde_json::json;
use tracing::warn;

use super::{
    api::{CONFLICT, Collection, FORBIDDEN},
    context::Context,
    decode::secret_entry,
};
use crate::{
    api::Kind,
    identity::{Material, Reviewed, Tokens},
};

const SECRET: &str = "fleetgate-xds-ca";
/// Short, since an Envoy waits meanwhile.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let identities = &context.control.identities;
    let reviews = Collection::new(&context.client, "authentication.k8s.io/v1", "tokenreviews");
    identities.tokens.get_or_init(|| {
        Tokens::new(Box::new(move |token, audience| Box::pin(review(reviews.clone(), token, audience))))
    });

    let secrets = context.of_kind(Kind::Secret).within(&context.namespace);
    let mut changes = identities.changes();
    let reissuing = async {
        while changes.changed().await.is_ok() {
            context.store.lock().mark_workloads();
            context.workloads_are_due.notify_one();
        }
    };
    tokio::join!(identities.keep_current(|may_make| read_or_make(&secrets, may_make)), reissuing);
    Ok(())
}

pub async fn read_authority(secrets: &Collection) -> anyhow::Result<Option<Material>> {
    let secret = secrets.get(SECRET).await.with_context(|| format!("cannot read Secret {SECRET}"))?;
    secret.map(|secret| Material::from_entries(|name| Ok(secret_entry(&secret, name)))).transpose()
}

/// Any replica may try. The first one's authority stays, and all read that.
async fn read_or_make(secrets: &Collection, may_make: bool) -> anyhow::Result<Material> {
    loop {
        match read_authority(secrets).await? {
            Some(material) => return Ok(material),
            None if may_make => {}
            None => bail!("Secret {SECRET} is gone; restore it, or restart fleetgate to make a new one"),
        }
        let mut secret = json!({"metadata": {"name": SECRET}, "type": "kubernetes.io/tls"});
        for (name, content) in Material::generate()?.entries() {
            secret["data"][name] = json!(ByteString(content.into()));
        }
        if let Err(error) = secrets.create(&secret).await
            && error.code != CONFLICT
        {
            return Err(error).with_context(|| format!("cannot create Secret {SECRET}"));
        }
    }
}

async fn review(reviews: Collection, token: String, audience: String) -> Reviewed {
    let question = json!({"spec": {"token": token, "audiences": [audience]}});
    let status = match tokio::time::timeout(REVIEW_TIMEOUT, reviews.create(&question)).await {
        Ok(Ok(mut answer)) => answer["status"].take(),
        Ok(Err(error)) if error.code == FORBIDDEN => {
            warn!("cannot check a token: {error}");
            return Reviewed::Unanswered;
        }
        _ => return Reviewed::Unanswered,
    };
    // An authenticator that knows nothing of audiences answers without ours.
    let is_for_us = status["authenticated"] == true && status["audiences"] == json!([audience]);
    let user = status["user"]["username"].as_str().filter(|_| is_for_us);
    user.and_then(Tokens::fleet_of_user).map_or(Reviewed::Refused, Reviewed::As)
}
