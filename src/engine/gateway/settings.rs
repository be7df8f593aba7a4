//! The settings that a Gateway takes from an EnvoyFleet, and keeps when that fleet or its class vanishes.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::{Reason, Refusal},
    common::{FleetId, text::quoted},
    compile::{
        Fleet,
        gateway::{Gateway, GatewayClass, Reference},
    },
    engine::inputs::Inputs,
};

/// The settings that a Gateway is served with.
#[derive(Clone)]
pub struct GatewaySettings {
    /// The Gateway's creation time is kept so that a new Gateway of the same name inherits nothing.
    pub created: Timestamp,
    /// This is the EnvoyFleet that the Gateway or its class names, if either names one.
    pub source: Option<Arc<Fleet>>,
}

impl Inputs<'_> {
    /// Returns a Gateway's settings, with a refusal if the Gateway goes on serving although its class or its parameters
    /// are missing. `last` holds the settings that it was served with until now, and must be given if `class` is
    /// `None`.
    pub(super) fn settings_of(
        &self,
        gateway: &Gateway,
        class: Option<&GatewayClass>,
        last: Option<&GatewaySettings>,
    ) -> Result<(GatewaySettings, Option<Refusal>), Refusal> {
        let missing_class = class.is_none().then(|| {
            let message = format!(
                "GatewayClass {} does not exist, or is refused; restore it, or correct this name",
                quoted(&gateway.class)
            );
            Refusal::for_gateway_api("GatewayClassNotFound", Reason::FleetNotFound, "spec.gatewayClassName", message)
        });
        let reference = gateway.parameters.as_ref().or(class.and_then(|it| it.parameters.as_ref()));
        let (source, refusal) = match (reference.map(|it| (it, self.find_settings(it))), last) {
            (Some((reference, Ok(fleet))), _) => (Some(usable(reference, fleet)?.clone()), missing_class),
            (Some((_, Err(refusal))), Some(last)) => (last.source.clone(), missing_class.or(Some(refusal))),
            (Some((_, Err(refusal))), None) => return Err(refusal),
            (None, Some(last)) if class.is_none() => (last.source.clone(), missing_class),
            (None, _) => (None, missing_class),
        };
        let refusal = refusal.map(|mut refusal| {
            refusal.message += ". The Gateway is still served with its last settings";
            refusal
        });
        Ok((GatewaySettings { created: gateway.rank().created, source }, refusal))
    }

    pub(super) fn check_settings(&self, reference: &Reference) -> Result<(), Refusal> {
        usable(reference, self.find_settings(reference)?).map(drop)
    }

    fn find_settings(&self, reference: &Reference) -> Result<&Arc<Fleet>, Refusal> {
        let key = reference.target.as_ref().map_err(|message| invalid(reference, message.clone()))?;
        let fleet = self.fleets.sound_form(&FleetId(key.name.clone()));
        fleet.ok_or_else(|| invalid(reference, format!("{key} does not exist, or is refused; create or correct it")))
    }
}

/// Refuses an EnvoyFleet that checks client certificates, since that check cannot apply to a Gateway. The Gateway must
/// not fall back to its earlier settings, because the author wants clients to be checked.
fn usable<'a>(reference: &Reference, fleet: &'a Arc<Fleet>) -> Result<&'a Arc<Fleet>, Refusal> {
    if fleet.tls.check.is_none() {
        return Ok(fleet);
    }
    let key = &fleet.rank.key;
    let message = format!(
        "the client certificate validation of {key} cannot apply to a Gateway; move it to the Gateway's `tls.frontend`"
    );
    Err(invalid(reference, message))
}

fn invalid(reference: &Reference, message: String) -> Refusal {
    Refusal::for_gateway_api("InvalidParameters", Reason::FleetNotFound, reference.at.clone(), message)
}
