//! Manages the dedicated EnvoyFleet of a CustomDomain.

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

/// The message in a CustomDomain's status starts with these words if its EnvoyFleet cannot be applied.
pub const REFUSED_DEDICATED_FLEET: &str = "the API server refused EnvoyFleet";

/// Creates, updates or deletes a dedicated EnvoyFleet. Does nothing for any other fleet.
pub async fn reconcile(context: &Context, id: &FleetId) -> Reply<()> {
    let (wanted, is_left_over) = {
        let (store, engine) = (context.store.lock(), context.control.engine());
        // An invalid CustomDomain keeps its fleet, so that it does not lose its load balancer and its address.
        let is_claimed = engine.domains().iter().any(|domain| domain.form.own_fleet().as_ref() == Some(id));
        (
            store.dedicated_fleets.get(id).cloned(),
            !is_claimed && engine.fleet(id).is_some_and(|it| it.fleet.scope.is_dedicated),
        )
    };
    match wanted {
        Some(dedicated_fleet) => {
            let outcome = apply(context, id, &dedicated_fleet).await;
            let fault = outcome.as_ref().err().filter(|error| ![0, CONFLICT].contains(&error.code));
            let mut store = context.store.lock();
            match fault {
                Some(error) => store
                    .dedicated_fleet_errors
                    .insert(id.clone(), format!("{REFUSED_DEDICATED_FLEET} {}: {error}", id.0)),
                None => store.dedicated_fleet_errors.remove(id),
            };
            store.stale_statuses.insert(dedicated_fleet.domain);
            context.status_is_due.notify_one();
            outcome
        }
        None if is_left_over => delete(context, id).await,
        None => Ok(()),
    }
}

/// Applies the EnvoyFleet. Fields that the CustomDomain does not set, such as `size`, are left to other field managers.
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
    // Someone else has just created a fleet of this name, and the watch is about to deliver it.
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
