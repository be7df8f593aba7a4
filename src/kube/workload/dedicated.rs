//! The EnvoyFleet that a CustomDomain has for itself.

use serde_json::{Value, json};

use super::{adopt::items, objects::owner_reference, outcome::DedicatedFleet};
use crate::{
    api::Kind,
    common::FleetId,
    compile::DEDICATED_LABEL,
    kube::{
        api::{CONFLICT, Reply},
        context::Context,
    },
};

/// Makes, mends or deletes it. Does nothing for any other fleet.
pub async fn reconcile(context: &Context, id: &FleetId) -> Reply<()> {
    let (wanted, is_left_over) = {
        let (store, engine) = (context.store.lock(), context.control.engine());
        // A domain with a mistake in it keeps its load balancer, and so its address.
        let is_claimed = engine.domains().iter().any(|domain| domain.form.own_fleet().as_ref() == Some(id));
        (
            store.dedications.get(id).cloned(),
            !is_claimed && engine.fleet(id).is_some_and(|it| it.fleet.scope.is_dedicated),
        )
    };
    match wanted {
        Some(dedication) => {
            let outcome = apply(context, id, &dedication).await;
            let fault = outcome.as_ref().err().filter(|error| ![0, CONFLICT].contains(&error.code));
            let mut store = context.store.lock();
            match fault {
                Some(error) => store
                    .dedication_faults
                    .insert(id.clone(), format!("the API server refused EnvoyFleet {}: {error}", id.0)),
                None => store.dedication_faults.remove(id),
            };
            store.stale_statuses.insert(dedication.domain);
            context.status_is_due.notify_one();
            outcome
        }
        None if is_left_over => delete(context, id).await,
        None => Ok(()),
    }
}

/// Fields that the domain does not set, such as `size`, are left to whoever does.
async fn apply(
    context: &Context,
    id: &FleetId,
    DedicatedFleet { domain, uid, manifest }: &DedicatedFleet,
) -> Reply<()> {
    let fleets = context.of_kind(Kind::EnvoyFleet).within(&id.0.namespace);
    let mut wanted = Value::clone(manifest);
    wanted["metadata"]["ownerReferences"] = json!([owner_reference(domain, uid)]);
    let Some(stored) = fleets.get(&id.0.name).await? else {
        return fleets.apply(&id.0.name, &wanted, false).await.map(drop);
    };
    // Someone has just made a fleet of this name, and the watch is about to bring it.
    if stored["metadata"]["labels"][DEDICATED_LABEL].is_null() {
        return Ok(());
    }
    wanted["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
    fleets.apply(&id.0.name, &wanted, true).await.map(drop)
}

async fn delete(context: &Context, id: &FleetId) -> Reply<()> {
    let fleets = context.of_kind(Kind::EnvoyFleet).within(&id.0.namespace);
    let Some(stored) = fleets.get(&id.0.name).await? else { return Ok(()) };
    if items(&stored["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == Kind::CustomDomain.as_str()) {
        fleets.delete(&id.0.name, stored["metadata"]["resourceVersion"].as_str()).await?;
    }
    Ok(())
}
