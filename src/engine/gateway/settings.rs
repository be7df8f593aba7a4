//! The settings that a Gateway takes from an EnvoyFleet, and keeps when that fleet or its class vanishes.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    compile::{
        Compiled, Fleet,
        gateway::{Class, Fault, Gateway, Reference},
    },
    engine::{Engine, plan::Planner},
    model::{FleetId, Name},
    resources::{Object, Reason},
    text::quoted,
};

/// The settings that a Gateway is served with.
#[derive(Clone)]
pub struct GatewaySettings {
    /// The Gateway's creation time, so that a new Gateway of the same name inherits nothing.
    pub created: Timestamp,
    /// The EnvoyFleet that the Gateway or its class names, if either names one.
    pub source: Option<Arc<Fleet>>,
}

impl Planner<'_> {
    /// Gives a Gateway's settings, and the reference that is broken if the Gateway serves in spite of one.
    /// `last` is what it was served with until now. Without a class, it must have those.
    pub(super) fn settings_of(
        &self,
        gateway: &Gateway,
        class: Option<&Class>,
        last: Option<&GatewaySettings>,
    ) -> Result<(GatewaySettings, Option<Fault>), Fault> {
        let missing_class = class.is_none().then(|| {
            let message = format!(
                "GatewayClass {} does not exist, or is refused; restore it, or correct this name",
                quoted(&gateway.class)
            );
            Fault::new("GatewayClassNotFound", Reason::FleetNotFound, "spec.gatewayClassName", message)
        });
        let reference = gateway.parameters.as_ref().or(class.and_then(|it| it.parameters.as_ref()));
        let (source, fault) = match (reference.map(|it| (it, self.find_settings(it))), last) {
            (Some((reference, Ok(fleet))), _) => (Some(usable(reference, fleet)?.clone()), missing_class),
            (Some((_, Err(fault))), Some(last)) => (last.source.clone(), missing_class.or(Some(fault))),
            (Some((_, Err(fault))), None) => return Err(fault),
            (None, Some(last)) if class.is_none() => (last.source.clone(), missing_class),
            (None, _) => (None, missing_class),
        };
        let fault = fault.map(|mut fault| {
            fault.refusal.message += ". The Gateway goes on serving with the settings that it last had";
            fault
        });
        Ok((GatewaySettings { created: gateway.rank().created, source }, fault))
    }

    pub(super) fn check_settings(&self, reference: &Reference) -> Result<(), Fault> {
        usable(reference, self.find_settings(reference)?).map(drop)
    }

    fn find_settings(&self, reference: &Reference) -> Result<&Arc<Fleet>, Fault> {
        let key = reference.target.as_ref().map_err(|message| invalid(reference, message.clone()))?;
        let fleet = self.fleets.sound_form(&FleetId(key.name.clone()));
        fleet.ok_or_else(|| invalid(reference, format!("{key} does not exist, or is refused; create or correct it")))
    }
}

/// Earlier settings do not stand in for these, since their author wants clients to be checked.
fn usable<'a>(reference: &Reference, fleet: &'a Arc<Fleet>) -> Result<&'a Arc<Fleet>, Fault> {
    if fleet.tls.check.is_none() {
        return Ok(fleet);
    }
    let key = &fleet.rank.key;
    let message =
        format!("the client check of {key} cannot apply to a Gateway; move it to the Gateway's `tls.frontend`");
    Err(invalid(reference, message))
}

fn invalid(reference: &Reference, message: String) -> Fault {
    Fault::new("InvalidParameters", Reason::FleetNotFound, reference.at.clone(), message)
}

impl Engine {
    /// The settings of each Gateway that is served.
    pub fn gateway_settings(&self) -> &BTreeMap<Name, GatewaySettings> {
        &self.gateways.settings
    }

    /// Takes up the settings that another process served a Gateway with. Call it before the first batch.
    pub fn restore_gateway_settings(&mut self, gateway: Name, created: Timestamp, source: Option<&Object>) {
        let source = match source.map(|object| self.options.compile(object)) {
            Some(Compiled::Fleet(fleet)) => Some(Arc::from(fleet)),
            _ => None,
        };
        self.gateways.settings.insert(gateway, GatewaySettings { created, source });
        self.are_fleets_stale = true;
    }
}
