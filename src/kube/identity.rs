//! Keeps the xDS certificate authority in a Secret that the replicas share, and checks Envoys' tokens with
//! TokenReviews.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use k8s_openapi::{
    ByteString,
    api::{
        authentication::v1::{TokenReview, TokenReviewSpec},
        core::v1::Secret,
    },
};
use kube::Api;
use tracing::warn;

use super::{
    api::{CONFLICT, FORBIDDEN},
    context::Context,
    decode::secret_entry,
};
use crate::{
    identity::{Material, Reviewed, Tokens},
    kube::api::{named, post_params, with_default_timeout, with_timeout},
};

const SECRET: &str = "fleetgate-xds-ca";
/// The timeout of a TokenReview is short, because an Envoy is waiting for the result.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let identities = &context.control.identities;
    let reviews = Api::all(context.client.clone());
    identities.tokens.get_or_init(|| {
        Tokens::new(Box::new(move |token, audience| Box::pin(review(reviews.clone(), token, audience))))
    });

    let secrets = context.own_namespace_api();
    let mut changes = identities.changes();
    let reissuing = async {
        while changes.changed().await.is_ok() {
            context.store.lock().mark_workloads();
            context.workloads_are_due.notify_one();
        }
    };
    tokio::join!(identities.keep_current(|may_create| read_or_create(&secrets, may_create)), reissuing);
    Ok(())
}

pub async fn read_authority(secrets: &Api<Secret>) -> anyhow::Result<Option<Material>> {
    let secret =
        with_default_timeout(secrets.get_opt(SECRET)).await.with_context(|| format!("cannot read Secret {SECRET}"))?;
    secret.map(|secret| Material::from_entries(|name| Ok(secret_entry(&secret, name)))).transpose()
}

/// Reads the certificate authority, or creates it if `may_create` allows that. Any replica may try to create the
/// Secret. The first one succeeds, and all replicas then read its authority.
async fn read_or_create(secrets: &Api<Secret>, may_create: bool) -> anyhow::Result<Material> {
    loop {
        match read_authority(secrets).await? {
            Some(material) => return Ok(material),
            None if may_create => {}
            None => bail!("Secret {SECRET} is gone; restore it, or restart fleetgate to make a new one"),
        }
        let material = Material::generate()?;
        let data = material.entries().into_iter().map(|(name, content)| (name.to_owned(), ByteString(content.into())));
        let secret = Secret {
            metadata: named(SECRET),
            type_: Some("kubernetes.io/tls".to_owned()),
            data: Some(data.collect()),
            ..Secret::default()
        };
        if let Err(error) = with_default_timeout(secrets.create(&post_params(), &secret)).await
            && error.code != CONFLICT
        {
            return Err(error).with_context(|| format!("cannot create Secret {SECRET}"));
        }
    }
}

async fn review(reviews: Api<TokenReview>, token: String, audience: String) -> Reviewed {
    let audiences = Some(vec![audience]);
    let review = TokenReview { spec: TokenReviewSpec { token, audiences: audiences.clone() }, ..Default::default() };
    let status = match with_timeout(REVIEW_TIMEOUT, reviews.create(&post_params(), &review)).await {
        Ok(answer) => answer.status.unwrap_or_default(),
        Err(error) => {
            if error.code == FORBIDDEN {
                warn!("cannot check an Envoy's token: {error}; allow fleetgate to `create` `tokenreviews`");
            }
            return Reviewed::Unavailable;
        }
    };
    // The audiences are compared because an authenticator that ignores audiences answers without fleetgate's audience.
    let is_for_us = status.authenticated == Some(true) && status.audiences == audiences;
    let user = status.user.and_then(|it| it.username).filter(|_| is_for_us);
    user.as_deref().and_then(Tokens::fleet_of_user).map_or(Reviewed::Refused, Reviewed::Authenticated)
}
