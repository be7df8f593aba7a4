//! Reads the annotations of one Ingress, with the fleet's ConfigMap as their defaults. It records what it cannot use, and
//! which annotations were never asked for.

use std::collections::BTreeSet;

use super::{
    Ingress, Surroundings,
    config_map::{self, ControllerConfig},
    table::{self, Verdict, field},
    values,
};
use crate::{
    api::{FieldPath, Findings, Kind, Refusal},
    common::{Invalid, Name},
    ir::PolicySource,
};

pub struct Annotations<'a> {
    pub ingress: &'a Ingress,
    pub surroundings: &'a mut dyn Surroundings,
    /// The Ingress is served as ingress-nginx would serve it. Otherwise only the guards of the ConfigMap apply to it.
    pub is_of_nginx: bool,
    /// A refusal here closes every rule of the Ingress.
    pub findings: Findings,
    config_map: Option<&'a ControllerConfig>,
    asked_for: BTreeSet<&'static str>,
}

impl<'a> Annotations<'a> {
    pub fn new(
        ingress: &'a Ingress,
        config_map: Option<&'a ControllerConfig>,
        is_of_nginx: bool,
        surroundings: &'a mut dyn Surroundings,
    ) -> Self {
        Self {
            ingress,
            surroundings,
            is_of_nginx,
            findings: Findings::default(),
            config_map,
            asked_for: BTreeSet::new(),
        }
    }

    /// Tells whether the Ingress itself has the annotation.
    pub fn has(&self, name: &str) -> bool {
        self.ingress.annotations.contains_key(name)
    }

    pub fn get<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Option<T> {
        self.look_up(name, |_, text| Ok(parse(text)?))
    }

    pub fn flag(&mut self, name: &str) -> Option<bool> {
        self.get(name, values::flag)
    }

    pub fn is_on(&mut self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    /// Reads a value that names another resource. The result is `None` if the value is absent or cannot be used.
    pub fn look_up<T>(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut dyn Surroundings, &str) -> Result<T, Refusal>,
    ) -> Option<T> {
        match self.ingress.annotations.get_key_value(name) {
            Some((name, text)) => {
                self.asked_for.insert(name);
                build(self.surroundings, text).map_err(|refusal| self.add(refusal.at(field(name)))).ok()
            }
            // The ConfigMap's snippet applies beside that of the Ingress, and is no default for it.
            None if name == "server-snippet" => None,
            None => self.of_config_map(name, build),
        }
    }

    pub fn of_config_map<T>(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut dyn Surroundings, &str) -> Result<T, Refusal>,
    ) -> Option<T> {
        let (config, verdict) = self.config_map.zip(config_map::find(name).map(|it| it.verdict))?;
        let applies = verdict == Verdict::Guard || (verdict == Verdict::Honoured && self.is_of_nginx);
        let refusal = match build(self.surroundings, config.get(name).filter(|_| applies)?) {
            Ok(value) => return Some(value),
            Err(refusal) => refusal,
        };
        let message = format!("`{name}` of the fleet's {} cannot be used: {}", config.key, refusal.message);
        // A typo in a default must not close every Ingress, and ingress-nginx ignores it too.
        if verdict == Verdict::Guard {
            self.add(Refusal { message, ..refusal })
        } else {
            self.warn(FieldPath::default(), message)
        }
        None
    }

    pub fn refuse(&mut self, name: &str, message: impl Into<String>) {
        self.add(Refusal::from(Invalid(message.into())).at(field(name)));
    }

    /// The annotations are read again for each host and path, so a finding is kept only once.
    pub fn add(&mut self, refusal: Refusal) {
        if !self.findings.refusals.contains(&refusal) {
            self.findings.refusals.push(refusal);
        }
    }

    pub fn warn(&mut self, at: FieldPath, message: String) {
        if !self.findings.warnings.iter().any(|it| it.field == at && it.message == message) {
            self.findings.warn(at, message);
        }
    }

    /// Returns where the value of an annotation comes from. Only the Ingress's own takes precedence over a policy.
    pub fn source(&self, name: &str) -> PolicySource {
        match self.config_map.filter(|it| it.get(name).is_some()) {
            _ if self.has(name) => {
                PolicySource { kind: Kind::Ingress.as_str(), name: self.ingress.rank.key.name.clone() }
            }
            Some(config) => PolicySource { kind: Kind::ConfigMap.as_str(), name: config.key.name.clone() },
            None => PolicySource { kind: "the defaults of", name: Name::new("", "ingress-nginx") },
        }
    }

    pub fn config_map_namespace(&self) -> &'a str {
        self.config_map.map_or("", |it| &it.key.name.namespace)
    }

    /// Warns of each annotation that was not asked for, so that none is ignored in silence.
    pub fn warn_of_the_rest(&mut self, cause: &str) {
        for name in self.ingress.annotations.keys().filter(|it| !self.asked_for.contains(*it)) {
            let needs = table::needed_by(name).filter(|it| !self.ingress.is_canary() && !self.has(it));
            let cause = needs.map_or(cause.to_owned(), |it| format!("without `{it}`"));
            self.findings.warn(field(name), format!("this annotation has no effect {cause}"));
        }
    }
}
