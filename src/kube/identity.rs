//! The authority for xDS, in a Secret that the replicas share, and the review of tokens.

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
    kube::api::{in_time, named, post_params, within},
};

const SECRET: &str = "fleetgate-xds-ca";
/// Short, since an Envoy waits meanwhile.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let identities = &context.control.identities;
    let reviews = Api::all(context.client.clone());
    identities.tokens.get_or_init(|| {
        Tokens::new(Box::new(move |token, audience| Box::pin(review(reviews.clone(), token, audience))))
    });

    let secrets = context.own();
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

pub async fn read_authority(secrets: &Api<Secret>) -> anyhow::Result<Option<Material>> {
    let secret = in_time(secrets.get_opt(SECRET)).await.with_context(|| format!("cannot read Secret {SECRET}"))?;
    secret.map(|secret| Material::from_entries(|name| Ok(secret_entry(&secret, name)))).transpose()
}

/// Any replica may try. The first one's authority stays, and all read that.
async fn read_or_make(secrets: &Api<Secret>, may_make: bool) -> anyhow::Result<Material> {
    loop {
        match read_authority(secrets).await? {
            Some(material) => return Ok(material),
            None if may_make => {}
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
        if let Err(error) = in_time(secrets.create(&post_params(), &secret)).await
            && error.code != CONFLICT
        {
            return Err(error).with_context(|| format!("cannot create Secret {SECRET}"));
        }
    }
}

async fn review(reviews: Api<TokenReview>, token: String, audience: String) -> Reviewed {
    let audiences = Some(vec![audience]);
    let review = TokenReview {
        spec: TokenReviewSpec { token: token.into(), audiences: audiences.clone() },
        ..Default::default()
    };
    let status = match within(REVIEW_TIMEOUT, reviews.create(&post_params(), &review)).await {
        Ok(answer) => answer.status.unwrap_or_default(),
        Err(error) => {
            if error.code == FORBIDDEN {
                warn!("cannot check a token: {error}");
            }
            return Reviewed::Unanswered;
        }
    };
    // An authenticator that knows nothing of audiences answers without fleetgate's.
    let is_for_us = status.authenticated == Some(true) && status.audiences == audiences;
    let user = status.user.and_then(|it| it.username).filter(|_| is_for_us);
    user.as_deref().and_then(Tokens::fleet_of_user).map_or(Reviewed::Refused, Reviewed::As)
}
