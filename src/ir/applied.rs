//! The tag that leads from a guard or a setting back to the resource that gave it.

use std::{fmt, sync::Arc};

use crate::common::Name;

/// This names a RoutePolicy, a BackendPolicy, or whatever else gives a setting, such as a Service by its own fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicySource {
    pub kind: &'static str,
    pub name: Name,
}

impl fmt::Display for PolicySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.name.namespace {
            "" => write!(f, "{} {}", self.kind, self.name.name),
            _ => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A setting, with the resource that it comes from.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Applied<T> {
    pub source: PolicySource,
    pub setting: Arc<T>,
}

impl<T> Clone for Applied<T> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), setting: self.setting.clone() }
    }
}
