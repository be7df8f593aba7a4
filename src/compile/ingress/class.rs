//! Compiles an IngressClass, and the fields by which a fleet adopts classes.

use std::{collections::BTreeSet, sync::Arc};

use super::values;
use crate::{
    api::{
        FieldPath, Findings, GROUP, Key, Kind, Object, ObjectRef,
        fleet::EnvoyFleetSpec,
        ingress::{CONTROLLER, DEFAULT_CLASS_ANNOTATION, IngressClassSpec},
    },
    common::{FleetId, text::closest},
    compile::{FleetChoice, fields::reference},
};

#[derive(Clone, Debug, PartialEq)]
pub struct IngressClass {
    /// The fleet is `None` if the class is another controller's.
    pub fleet: Option<FleetChoice>,
    pub is_default: bool,
    pub is_of_ingress_nginx: bool,
}

impl IngressClass {
    pub fn compile(object: &Object, spec: Option<&IngressClassSpec>, findings: &mut Findings) -> Option<Self> {
        let controller = spec.and_then(|it| it.controller.as_deref()).unwrap_or_default();
        let fleet = match spec.and_then(|it| it.parameters.as_ref()) {
            _ if controller != CONTROLLER
                && closest(controller, [CONTROLLER, crate::api::gateway::CONTROLLER]).is_some() =>
            {
                return findings.invalid(
                    "spec.controller",
                    format!("this is not fleetgate's name for Ingresses; write `{CONTROLLER}`"),
                );
            }
            _ if controller != CONTROLLER => None,
            None => Some(FleetChoice::Unnamed),
            Some(it) if (it.api_group.as_deref(), &*it.kind) != (Some(GROUP), Kind::EnvoyFleet.as_str()) => {
                return findings.invalid(
                    "spec.parameters",
                    format!("this must name a fleet; write `apiGroup: {GROUP}` and `kind: EnvoyFleet`"),
                );
            }
            Some(it) => {
                let Some(namespace) = it.namespace.clone() else {
                    return findings.invalid(
                        "spec.parameters",
                        "an EnvoyFleet has a namespace; add `namespace` and `scope: Namespace`",
                    );
                };
                let named = ObjectRef { name: it.name.clone(), namespace };
                Some(FleetChoice::Named(FleetId(reference(&named, "EnvoyFleet", &"spec.parameters".into(), findings)?)))
            }
        };
        let is_default = object.annotations.get(DEFAULT_CLASS_ANNOTATION).is_some_and(|it| it == "true");
        Some(Self { fleet, is_default, is_of_ingress_nginx: controller.contains("ingress-nginx") })
    }

    /// Returns the stand-in for a class that is refused. If it may be ours, its Ingresses are refused with it.
    pub fn refused(object: &Object) -> Self {
        let is_default = object.annotations.get(DEFAULT_CLASS_ANNOTATION).is_some_and(|it| it == "true");
        let fleet = object.content.contains("fleetgate").then_some(FleetChoice::Unreadable);
        Self { fleet, is_default, is_of_ingress_nginx: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adoption {
    pub classes: BTreeSet<Arc<str>>,
    pub publishes_status: bool,
    /// This is the ConfigMap of ingress-nginx.
    pub config_map: Option<Key>,
}

impl Adoption {
    pub fn compile(fleet: &Key, spec: &EnvoyFleetSpec, findings: &mut Findings) -> Self {
        let mut classes: BTreeSet<_> =
            spec.ingress_classes.get().into_iter().flatten().map(|it| it.trim().into()).collect();
        if spec.template.0 == Some(true) && !classes.is_empty() {
            findings.invalid::<()>(
                "spec.ingressClasses",
                "a template serves no Ingress; adopt the classes in another EnvoyFleet",
            );
            classes.clear();
        }
        let at = FieldPath::from("spec.ingressNginxConfigMap");
        let config_map = spec.ingress_nginx_config_map.get().and_then(|it| match (&it.name, &it.namespace) {
            (None, None) => None,
            (None, Some(_)) => {
                findings.invalid(at.key("name"), "this field is required; add it, or write `{}` for no ConfigMap")
            }
            (Some(name), namespace) => {
                findings.check(at, values::object_name(name, namespace.as_deref().unwrap_or(&fleet.name.namespace)))
            }
        });
        Self {
            classes,
            publishes_status: spec.publish_ingress_status.0 == Some(true),
            config_map: config_map.map(|name| Key { kind: Kind::ConfigMap, name }),
        }
    }
}
