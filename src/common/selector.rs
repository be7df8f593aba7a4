//! Label selectors, with Kubernetes' meaning.

use std::collections::BTreeSet;

use litemap::LiteMap;

pub type Labels = LiteMap<String, String>;

/// A selector matches when every requirement holds, so an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub Vec<(String, Requirement)>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requirement {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, requirement)| requirement.holds(labels.get(key)))
    }

    /// Returns the first requirement that `labels` do not meet, in kubectl's selector syntax.
    pub fn first_unmet(&self, labels: &Labels) -> Option<String> {
        let (key, requirement) = self.0.iter().find(|(key, requirement)| !requirement.holds(labels.get(key)))?;
        let list = |values: &BTreeSet<String>| values.iter().cloned().collect::<Vec<_>>().join(",");
        Some(match requirement {
            Requirement::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
            Requirement::In(values) => format!("{key} in ({})", list(values)),
            Requirement::NotIn(values) => format!("{key} notin ({})", list(values)),
            Requirement::Exists => key.clone(),
            Requirement::DoesNotExist => format!("!{key}"),
        })
    }
}

impl Requirement {
    fn holds(&self, value: Option<&String>) -> bool {
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
        }
    }
}
