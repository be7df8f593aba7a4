//! The subject of an identity is the fleet that it belongs to. A certificate names the subject in a URI, and a token in
//! its audience.

use std::{collections::BTreeMap, sync::Arc};

use x509_parser::{certificate::X509Certificate, extensions::GeneralName};

use crate::common::{FleetId, Name};

/// The certificate of every replica has this name, so that a replica can be reached under any address.
pub const SERVER_NAME: &str = "xds.fleetgate";
const URI_START: &str = "spiffe://fleetgate/fleet/";

/// The current incarnation of each fleet. An incarnation distinguishes a fleet from an earlier one of the same name.
pub type Incarnations = BTreeMap<FleetId, Arc<str>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub fleet: FleetId,
    pub incarnation: Arc<str>,
}

impl Subject {
    pub fn uri(&self) -> String {
        format!("{URI_START}{}/{}", self.fleet.0, self.incarnation)
    }

    pub fn audience(&self) -> String {
        format!("fleetgate/{}", self.incarnation)
    }

    /// Returns `None` unless the certificate names exactly one fleet.
    pub fn of_certificate(certificate: &X509Certificate) -> Option<Self> {
        let names = &certificate.subject_alternative_name().ok()??.value.general_names;
        let mut fleet_uris = names.iter().filter_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(URI_START),
            _ => None,
        });
        let (Some(path), None) = (fleet_uris.next(), fleet_uris.next()) else { return None };
        let [namespace, name, incarnation] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        Some(Self { fleet: FleetId(Name::new(namespace, name)), incarnation: incarnation.into() })
    }
}
