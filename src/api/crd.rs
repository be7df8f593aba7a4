//! This module generates the CustomResourceDefinitions from the types that decode the resources.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Value, json};

use super::{
    Kind, Lenient, Opaque,
    custom_domain::CustomDomainSpec,
    fleet::EnvoyFleetSpec,
    policy::{RoutePolicySpec, backend::BackendPolicySpec},
    route::{ApiSpec, StaticRouteSpec},
    status::{DomainStatus, FleetStatus, PolicyStatus, RouteStatus},
};

/// These fields hold Kubernetes' own types. The descriptions inside them are left out, because Kubernetes documents
/// those types and the text would make up most of the file.
pub const NATIVE_FIELDS: [&str; 7] =
    ["affinity", "tolerations", "resources", "ports", "routeSelector", "namespaceSelector", "conditions"];

pub fn definitions() -> [Value; 6] {
    let column = |name, kind, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let condition = |name| column(name, "string", &format!(".status.conditions[?(@.type==\"{name}\")].status"));
    let common = [condition("Accepted"), condition("Programmed"), column("Age", "date", ".metadata.creationTimestamp")];
    let of_route = [&[column("Fleet", "string", ".status.fleet")], &common[..]].concat();
    let of_fleet = [
        column("Size", "integer", ".spec.size"),
        column("Address", "string", ".status.addresses[0].value"),
        column("Routes", "integer", ".status.attachedRoutes"),
        column("Envoys", "integer", ".status.connectedEnvoys"),
    ];
    let of_domain = [column("Domain", "string", ".spec.domain"), column("Address", "string", ".status.address")];
    let accepted = ".status.ancestors[0].conditions[?(@.type==\"Accepted\")]";
    let of_policy = [
        column("Target", "string", ".spec.targetRefs[0].name"),
        column("Accepted", "string", &format!("{accepted}.status")),
        column("Reason", "string", &format!("{accepted}.reason")),
        column("Age", "date", ".metadata.creationTimestamp"),
    ];
    let mut fleets =
        definition::<EnvoyFleetSpec, FleetStatus>(Kind::EnvoyFleet, &[&of_fleet[..], &common[..]].concat());
    // Kusk's plural has no `s`, and a CRD's plural cannot be changed in place, so `envoyfleets` is a short name.
    fleets["spec"]["names"]["shortNames"] = json!(["envoyfleets"]);
    [
        fleets,
        definition::<ApiSpec, RouteStatus>(Kind::Api, &of_route),
        definition::<StaticRouteSpec, RouteStatus>(Kind::StaticRoute, &of_route),
        definition::<CustomDomainSpec, DomainStatus>(Kind::CustomDomain, &[&of_domain[..], &of_route[..]].concat()),
        definition::<RoutePolicySpec, PolicyStatus>(Kind::RoutePolicy, &of_policy),
        definition::<BackendPolicySpec, PolicyStatus>(Kind::BackendPolicy, &of_policy),
    ]
}

fn definition<Spec: JsonSchema, Status: JsonSchema>(kind: Kind, columns: &[Value]) -> Value {
    let spec = schema::<Spec>(true);
    let root = json!({
        "type": "object",
        "description": spec["description"],
        "required": ["spec"],
        "properties": {"spec": spec, "status": schema::<Status>(false)},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(), kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.as_str(),
                "listKind": format!("{}List", kind.as_str()),
                "plural": kind.plural(),
                "singular": kind.as_str().to_lowercase(),
                "categories": ["fleetgate"],
            },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": root},
            }],
        },
    })
}

/// Returns the structural schema of `T`. With `keeps_unknown_fields`, the API server stores a misspelt `auth` so that
/// fleetgate can refuse it. Otherwise the API server would drop the field, and the route would be served unprotected.
pub fn schema<T: JsonSchema>(keeps_unknown_fields: bool) -> Value {
    let settings = SchemaSettings::openapi3().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema, keeps_unknown_fields, Place::default());
    schema
}

#[derive(Clone, Copy, Default)]
struct Place {
    is_native: bool,
    is_in_list: bool,
}

/// Reduces a schema to the subset of OpenAPI that a CRD allows.
fn make_structural(schema: &mut Value, keeps_unknown_fields: bool, Place { is_native, is_in_list }: Place) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // A field of several types names them in its title, since a CRD cannot list them.
    let has_type = keywords.contains_key("type");
    keywords.retain(|keyword, value| match keyword.as_str() {
        "title" => !has_type,
        "default" | "nullable" => false,
        "format" => matches!(value.as_str(), Some("int32" | "int64" | "date-time")),
        _ => true,
    });
    // The API server would drop an empty guard, which fleetgate refuses, and the route would be served unprotected.
    if keywords.remove("x-refuses-null").is_some() {
        keywords.insert("nullable".to_owned(), true.into());
    }
    // The API server cannot tell which entry of a list is new, so only admission checks the rules of those.
    if is_in_list {
        keywords.remove("x-kubernetes-validations");
    }
    // A doc comment's line breaks come from the width of the source, and `kubectl explain` wraps the text itself.
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Array(allowed)) = keywords.get_mut("enum") {
        allowed.retain(|value| !value.is_null());
    }
    if keeps_unknown_fields && keywords.contains_key("properties") {
        keywords.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
    }
    if let Some(Value::Array(rules)) = keywords.get_mut("x-kubernetes-validations") {
        rules.iter_mut().for_each(limit_to_new_values);
    }
    for (keyword, value) in keywords.iter_mut() {
        let children: Vec<_> = match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.iter_mut().map(|(name, child)| (name.as_str(), child)).collect()
            }
            ("items" | "additionalProperties", child) => vec![("", child)],
            _ => continue,
        };
        for (name, child) in children {
            if let Some(child) = child.as_object_mut().filter(|_| is_native) {
                child.remove("description");
            }
            let place = Place {
                is_native: is_native || NATIVE_FIELDS.contains(&name),
                is_in_list: is_in_list || keyword == "items",
            };
            make_structural(child, keeps_unknown_fields, place);
        }
    }
}

/// Makes a CEL rule apply only to values that did not exist before. The API server runs a spec's rules on every write,
/// so a stored object that breaks one could neither get a status nor lose a finalizer. The API server's own validation
/// ratcheting does not cover a value with an unknown field. The admission webhook checks updates instead.
fn limit_to_new_values(validation: &mut Value) {
    validation["rule"] = format!("oldSelf.hasValue() || ({})", validation["rule"].as_str().unwrap_or_default()).into();
    validation["optionalOldSelf"] = true.into();
}

impl<T: JsonSchema> JsonSchema for Lenient<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl JsonSchema for Opaque {
    fn schema_name() -> Cow<'static, str> {
        "Opaque".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
