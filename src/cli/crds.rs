//! `fleetgate crds` prints the CustomResourceDefinitions.

use super::{outcome::Outcome, output};
use crate::api::{crd, yaml};

pub fn run() -> anyhow::Result<Outcome> {
    let documents: Result<Vec<_>, _> = crd::definitions().iter().map(yaml::write).collect();
    output::print(&documents?.join("---\n")).map(|()| Outcome::Fine)
}
