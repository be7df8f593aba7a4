//! The platform that fleetgate runs on: plain files or Kubernetes.

/// The source of the resources, which decides what some of their fields mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Files,
    Kubernetes,
}
