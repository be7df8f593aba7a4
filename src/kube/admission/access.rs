//! Checks that a user who refers to a Secret may read it, because a route can send the Secret to any server that the
//! user chooses.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::UserInfo,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::Api;

use crate::{
    api::{Key, Kind, Object, Reason},
    common::{Name, text::quoted},
    compile::secrets_used_by,
    kube::{
        api::{FORBIDDEN, post_params, with_default_timeout},
        context::Context,
        decode, secrets,
    },
};

/// Fetches the Secrets that the object refers to, and skips those that do not exist. The error is the message of a
/// denial.
pub async fn fetch_secrets(context: &Context, user: &UserInfo, object: &Object) -> Result<Vec<Object>, String> {
    let used = tokio::task::block_in_place(|| secrets_used_by(object));
    let names: BTreeSet<_> = used.iter().filter_map(|secret_ref| secret_ref.stored_in()).collect();
    let found = try_join_all(names.into_iter().map(|name| fetch(context, user, name))).await?;
    Ok(found.into_iter().flatten().collect())
}

async fn fetch(context: &Context, user: &UserInfo, name: &Name) -> Result<Option<Object>, String> {
    let failed = |error| format!("cannot check Secret {name} ({error}); try again");
    let access = ResourceAttributes {
        verb: Some("get".to_owned()),
        resource: Some("secrets".to_owned()),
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
        .map_err(failed)?
        .status
        .is_some_and(|it| it.allowed)
    {
        return Err(format!(
            "{}: {} may not read Secret {name}, and so may not name it; get the right to `get` it, or name another",
            Reason::RefNotPermitted.as_str(),
            quoted(user.username.as_deref().unwrap_or_default())
        ));
    }
    let Some(secrets) = secrets::watched_collection(context, &Key { kind: Kind::Secret, name: name.clone() }) else {
        return Ok(None);
    };
    match secrets.get(&name.name).await {
        Err(error) if error.code == FORBIDDEN => Ok(None),
        found => Ok(found.map_err(failed)?.and_then(|secret| decode::object(Kind::Secret, secret))),
    }
}
