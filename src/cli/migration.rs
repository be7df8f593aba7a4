//! The report that `fleetgate check` gives on Ingresses for which there is no fleet yet.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    api::{Event, GROUP, Key, Kind, Object, Origin, ingress::DEFAULT_CLASS_ANNOTATION, read_document},
    common::{
        is_dns_label,
        text::{counted, listed, on_one_line},
    },
    compile::{
        Compiled, Platform, compile,
        ingress::{
            config_map::{self, ControllerConfig},
            table::{OF_ANOTHER_CONTROLLER, Row, Verdict as Support},
        },
    },
    engine::{OperatorNamespaces, Options, Verdict},
};

/// The assumed fleets are in this namespace, and it is the only operator's.
const NAMESPACE: &str = "assumed";
/// An Ingress without a class is assumed to get this one.
const DEFAULT_CLASS: &str = "default";

pub struct Migration {
    /// Each class has a fleet of its own, since a public and an internal class often share hosts.
    classes: BTreeSet<Arc<str>>,
    config_maps: Vec<ControllerConfig>,
}

fn objects(events: &[Event], kind: Kind) -> impl Iterator<Item = &Object> {
    events.iter().filter_map(move |it| {
        if let Event::Put(object) = it
            && object.key().kind == kind
        {
            Some(&**object)
        } else {
            None
        }
    })
}

fn is_of_controller(config_map: &Object) -> bool {
    let name = &*config_map.key().name.name;
    let has_name = (name.contains("nginx") && name.ends_with("controller")) || name == "nginx-configuration";
    has_name
        || (name.ends_with("controller")
            && config_map.labels.get("app.kubernetes.io/name").is_some_and(|it| it.contains("ingress-nginx")))
}

impl Migration {
    /// Returns `None` if the manifests have a fleet, or have neither an Ingress nor ingress-nginx's ConfigMap.
    pub fn of(events: &[Event]) -> Option<Self> {
        let compiled = |kind| objects(events, kind).map(|it| (it, compile(it, Platform::Files)));
        let classes = compiled(Kind::Ingress)
            .filter_map(|(_, it)| if let Compiled::Route(route) = it { route.ingress } else { None });
        let config_maps =
            compiled(Kind::ConfigMap).filter(|(it, _)| is_of_controller(it)).filter_map(|(object, it)| {
                let Compiled::ConfigMap(content) = it else { return None };
                Some(ControllerConfig { key: object.key().clone(), entries: content.texts().ok()? })
            });
        let has_fleet = events.iter().any(|it| it.key().kind == Kind::EnvoyFleet);
        let migration = (!has_fleet).then(|| Self {
            classes: classes.map(|it| it.class.clone().unwrap_or_else(|| DEFAULT_CLASS.into())).collect(),
            config_maps: config_maps.collect(),
        });
        migration.filter(|it| !it.classes.is_empty() || !it.config_maps.is_empty())
    }

    /// Replaces the IngressClasses among the events by the assumed fleets.
    pub fn assume(&self, events: &mut Vec<Event>, options: &mut Options) {
        options.assumes_references = true;
        options.trust = OperatorNamespaces(Some(
            options.trust.0.take().into_iter().flatten().chain([NAMESPACE.to_owned()]).collect(),
        ));
        events.retain(|it| it.key().kind != Kind::IngressClass);
        let fleets = self.classes.iter().enumerate().map(|(index, class)| {
            let is_name = class.len() < 64 && class.split('.').all(is_dns_label);
            let name = if is_name { class.to_string() } else { format!("class-{index}") };
            let config_map = self.config_map_in_force().map_or(json!({}), |it| json!({"name": *it.key.name.name, "namespace": *it.key.name.namespace}));
            json!({
                "apiVersion": format!("{GROUP}/v1alpha1"), "kind": "EnvoyFleet", "metadata": {"name": name, "namespace": NAMESPACE},
                "spec": {"managed": false, "ingressClasses": [**class], "ingressNginxConfigMap": config_map},
            })
        });
        let default_class = json!({
            "apiVersion": Kind::IngressClass.api_version(), "kind": "IngressClass", "spec": {},
            "metadata": {"name": DEFAULT_CLASS, "annotations": {DEFAULT_CLASS_ANNOTATION: "true"}},
        });
        let assumed =
            fleets.chain([default_class]).filter_map(|it| read_document(&it, Origin::default()).ok().flatten());
        events.extend(assumed.map(|it| Event::Put(Arc::new(it))));
    }

    /// A ConfigMap that closes every Ingress would hide their own faults, and of several it is unknown which applies.
    fn config_map_in_force(&self) -> Option<&ControllerConfig> {
        if let [only] = &self.config_maps[..]
            && only.refusals().next().is_none()
        {
            Some(only)
        } else {
            None
        }
    }

    pub fn is_assumed(key: &Key) -> bool {
        key.kind == Kind::EnvoyFleet && *key.name.namespace == *NAMESPACE
    }

    pub fn has_refused_setting(&self) -> bool {
        self.config_maps.iter().any(|it| it.refusals().next().is_some())
    }

    pub fn text(&self, verdicts: &[&Verdict]) -> String {
        let mut lines = Vec::new();
        for config in &self.config_maps {
            lines.push(format!("\n{}", config.key));
            lines.extend(config.known_keys().map(|row| {
                let (verdict, note) = setting(config, row);
                format!("{verdict:<9} {}: {}", row.name, on_one_line(&note))
            }));
            let others = other_keys(config);
            lines.extend(
                (!others.is_empty()).then(|| {
                    format!("{:<9} {}: only nginx itself needs such tuning", "unneeded", listed(others, "and"))
                }),
            );
        }
        let [total, unchanged, with_warnings] = counts(verdicts);
        if total > 0 {
            lines.push(format!(
                "\nThis assumes a fleet that adopts {}, and that every Secret, ConfigMap and Service exists.",
                if self.classes.len() == 1 {
                    format!("the class {}", listed(&self.classes, "and"))
                } else {
                    format!("each of the classes {}", listed(&self.classes, "and"))
                }
            ));
            lines.extend(self.config_maps.is_empty().then(|| {
                "The ConfigMap of ingress-nginx is not in the input, and may guard every Ingress.".to_owned()
            }));
            lines.push(format!("Ingresses that serve unchanged: {unchanged} of {total}, of which {with_warnings} with a warning. Those that need a change: {}.", total - unchanged));
        }
        let refused = self.config_maps.iter().flat_map(ControllerConfig::refusals).count();
        lines.extend((refused > 0).then(|| {
            format!(
                "A fleet that names the ConfigMap answers 500 until it is rid of {}.",
                counted(refused, "refused setting")
            )
        }));
        lines.join("\n") + "\n"
    }

    pub fn json(&self, verdicts: &[&Verdict]) -> Value {
        let [total, unchanged, with_warnings] = counts(verdicts);
        let config_maps = self.config_maps.iter().map(|config| {
            let settings = config.known_keys().map(|row| {
                let (verdict, note) = setting(config, row);
                json!({"key": row.name, "verdict": verdict.to_lowercase(), "note": note})
            });
            json!({"name": config.key.name.to_string(), "settings": settings.collect::<Vec<_>>(), "otherKeys": other_keys(config)})
        });
        json!({
            "assumedClasses": self.classes.iter().map(|it| &**it).collect::<Vec<_>>(),
            "ingresses": total, "unchanged": unchanged, "unchangedWithWarnings": with_warnings,
            "configMaps": config_maps.collect::<Vec<_>>(),
        })
    }
}

/// Counts all Ingresses, those that serve unchanged, and those of them that have a warning.
fn counts(verdicts: &[&Verdict]) -> [usize; 3] {
    let all = || verdicts.iter().filter(|it| it.key.kind == Kind::Ingress);
    let accepted = || {
        all().filter(|it| it.is_accepted() && it.findings.warnings.iter().all(|it| it.message != OF_ANOTHER_CONTROLLER))
    };
    [all().count(), accepted().count(), accepted().filter(|it| !it.findings.warnings.is_empty()).count()]
}

fn setting(config: &ControllerConfig, row: &Row) -> (&'static str, String) {
    match (config.fault_of(row), row.verdict) {
        (Some(fault), _) => ("REFUSED", fault),
        (None, Support::NoEffect) if config.get(row.name) == Some("false") => ("unneeded", "it is off".to_owned()),
        (None, Support::NoEffect) => ("replace", row.note.to_owned()),
        (None, _) => ("honoured", row.note.to_owned()),
    }
}

fn other_keys(config: &ControllerConfig) -> Vec<&str> {
    config.entries.keys().map(String::as_str).filter(|it| config_map::find(it).is_none()).collect()
}
