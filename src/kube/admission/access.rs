//! Checks that a user who refers to a Secret or a ConfigMap may read it. A route can send a Secret to any server that
//! the user chooses, and a policy can serve a ConfigMap as a page.

use futures_util::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::UserInfo,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::Api;

use crate::{
    api::{Key, Kind, Object, Reason},
    common::text::quoted,
    compile::{keys_named_by, secrets_used_by},
    kube::{
        api::{ApiError, FORBIDDEN, post_params, with_default_timeout},
        context::Context,
        decode, secrets,
    },
};

/// Fetches the Secrets and ConfigMaps that the object refers to, and skips those that do not exist. The error is the
/// message of a denial.
pub async fn fetch_secrets(context: &Context, user: &UserInfo, object: &Object) -> Result<Vec<Object>, String> {
    let (used, mut keys) = tokio::task::block_in_place(|| (secrets_used_by(object), keys_named_by(object)));
    keys.extend(used.iter().filter_map(|it| Some(Key { kind: Kind::Secret, name: it.stored_in()?.clone() })));
    let found = try_join_all(keys.iter().map(|key| async move {
        // The tools that write these kinds expect to name a Secret of their own namespace without the right to read it.
        let is_usual = object.key().kind.is_shared() && key.name.namespace == object.key().name.namespace;
        if !is_usual {
            authorize(context, user, key).await?;
        }
        fetch(context, key).await
    }))
    .await?;
    Ok(found.into_iter().flatten().collect())
}

fn cannot_check(key: &Key, error: &ApiError) -> String {
    format!("cannot check {key} ({error}); try again")
}

async fn authorize(context: &Context, user: &UserInfo, key @ Key { kind, name }: &Key) -> Result<(), String> {
    let access = ResourceAttributes {
        verb: Some("get".to_owned()),
        resource: Some(kind.plural().to_owned()),
        namespace: Some(name.namespace.to_string()),
        name: Some(name.name.to_string()),
        ..Default::default()
    };
    let UserInfo { username, uid, groups, extra } = user.clone();
    let spec = SubjectAccessReviewSpec {
        user: username,
        uid,
        groups,
        extra,
        resource_attributes: Some(access),
        ..Default::default()
    };
    let (reviews, review) = (Api::all(context.client.clone()), SubjectAccessReview { spec, ..Default::default() });
    if !with_default_timeout(reviews.create(&post_params(), &review))
        .await
        .map_err(|error| cannot_check(key, &error))?
        .status
        .is_some_and(|it| it.allowed)
    {
        return Err(format!(
            "{}: {} may not read {key}, and so may not name it; get the right to `get` it, or name another",
            Reason::RefNotPermitted.as_str(),
            quoted(user.username.as_deref().unwrap_or_default())
        ));
    }
    Ok(())
}

async fn fetch(context: &Context, key @ Key { kind, name }: &Key) -> Result<Option<Object>, String> {
    let Some(secrets) = secrets::watched_collection(context, key) else {
        return Ok(None);
    };
    match secrets.get(&name.name).await {
        Err(error) if error.code == FORBIDDEN => Ok(None),
        found => Ok(found.map_err(|error| cannot_check(key, &error))?.and_then(|secret| decode::object(*kind, secret))),
    }
}
