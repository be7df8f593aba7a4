//! Whoever names a Secret must be allowed to read it, since a route can send it to a server of their choice.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Key, Kind, Object, Reason},
    common::{Name, text::quoted},
    compile::secrets_used_by,
    kube::{
        api::{Collection, FORBIDDEN},
        context::Context,
        decode, secrets,
    },
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    username: String,
    uid: String,
    groups: Value,
    extra: Value,
}

/// Those that exist, of the Secrets that the object names. The error is a denial.
pub async fn fetch_secrets(context: &Context, user: &User, object: &Object) -> Result<Vec<Object>, String> {
    let used = tokio::task::block_in_place(|| secrets_used_by(object));
    let names: BTreeSet<_> = used.iter().filter_map(|usage| usage.stored_in()).collect();
    let found = try_join_all(names.into_iter().map(|name| fetch(context, user, name))).await?;
    Ok(found.into_iter().flatten().collect())
}

async fn fetch(context: &Context, user: &User, name: &Name) -> Result<Option<Object>, String> {
    let failed = |error| format!("cannot check Secret {name} ({error}); try again");
    let access = json!({"verb": "get", "resource": "secrets", "namespace": &*name.namespace, "name": &*name.name});
    let review = json!({"spec": {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": access}});
    let reviews = Collection::new(&context.client, "authorization.k8s.io/v1", "subjectaccessreviews");
    if reviews.create(&review).await.map_err(failed)?["status"]["allowed"] != true {
        return Err(format!(
            "{}: {} may not read Secret {name}, and so may not name it; get the right to `get` it, or name another",
            Reason::RefNotPermitted.as_str(),
            quoted(&user.username)
        ));
    }
    let Some(secrets) = secrets::beside(context, &Key { kind: Kind::Secret, name: name.clone() }) else {
        return Ok(None);
    };
    match secrets.get(&name.name).await {
        Err(error) if error.code == FORBIDDEN => Ok(None),
        found => Ok(found.map_err(failed)?.and_then(|secret| decode::object(Kind::Secret, secret))),
    }
}
