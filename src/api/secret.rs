//! This module defines the fields that fleetgate reads from a Secret and from a ReferenceGrant.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use super::Lenient;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Secret {
    /// The values of `data` are encoded in base64.
    pub data: BTreeMap<String, Lenient<String>>,
    pub string_data: BTreeMap<String, Lenient<String>>,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ReferenceGrantSpec {
    pub from: Vec<GrantFrom>,
    pub to: Vec<GrantTo>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct GrantFrom {
    pub group: String,
    pub kind: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct GrantTo {
    pub group: String,
    pub kind: String,
    /// A grant without a name covers every object of the kind.
    pub name: Option<String>,
}
