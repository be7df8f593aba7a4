//! The two webhook configurations.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::webhook_url::WebhookUrl;
use crate::{
    api::{GROUP, Kind},
    kube::{
        api::{ApiError, Collection, NAME, Reply},
        context::Context,
    },
};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The name that the API server expects in our certificate.
pub fn server_name(context: &Context) -> String {
    context
        .settings
        .webhook_url
        .as_ref()
        .map_or_else(|| format!("{NAME}.{}.svc", context.namespace), |url| url.host.clone())
}

struct Hook {
    kind: &'static str,
    plural: &'static str,
    name: &'static str,
    path: &'static str,
    resources: &'static [Kind],
}

const HOOKS: [Hook; 2] = [
    Hook {
        kind: "MutatingWebhookConfiguration",
        plural: "mutatingwebhookconfigurations",
        name: "fleet.fleetgate.dev",
        path: MUTATE,
        resources: &[Kind::Api, Kind::StaticRoute],
    },
    Hook {
        kind: "ValidatingWebhookConfiguration",
        plural: "validatingwebhookconfigurations",
        name: "check.fleetgate.dev",
        path: VALIDATE,
        resources: &[Kind::EnvoyFleet, Kind::CustomDomain, Kind::Api, Kind::StaticRoute],
    },
];

/// Makes the API server trust `bundle`. With a URL the configurations are ours; without, the chart's.
pub async fn register(context: &Context, bundle: &str) -> Reply<()> {
    let name = format!("{NAME}-{}", context.namespace);
    let bundle = json!(ByteString(bundle.into()));
    for hook in &HOOKS {
        let collection = Collection::new(&context.client, API_VERSION, hook.plural);
        match (&context.settings.webhook_url, collection.get(&name).await?) {
            (Some(url), stored) => {
                let webhooks = json!([hook.definition(context, url, &bundle)]);
                if !stored.is_some_and(|stored| is_part_of(&webhooks, &stored["webhooks"])) {
                    let wanted = json!({"apiVersion": API_VERSION, "kind": hook.kind, "metadata": {"name": name}, "webhooks": webhooks});
                    collection.apply(&name, &wanted, true).await?;
                }
            }
            (None, Some(stored)) => {
                let mut webhooks = stored["webhooks"].clone();
                webhooks
                    .as_array_mut()
                    .into_iter()
                    .flatten()
                    .for_each(|it| it["clientConfig"]["caBundle"] = bundle.clone());
                if webhooks != stored["webhooks"] {
                    let patch = json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "webhooks": webhooks});
                    collection.merge(&name, &patch).await?;
                }
            }
            (None, None) => {
                return Err(ApiError::unanswered(format!(
                    "{} {name} does not exist; install the chart, or pass --webhook-url",
                    hook.kind
                )));
            }
        }
    }
    Ok(())
}

impl Hook {
    /// The chart states the same, and a test compares the two.
    fn definition(&self, context: &Context, url: &WebhookUrl, bundle: &Value) -> Value {
        let resources: Vec<_> = self.resources.iter().map(|kind| kind.plural()).collect();
        let mut webhook = json!({
            "name": self.name,
            "clientConfig": {"url": format!("{}{}", url.base, self.path), "caBundle": bundle},
            "rules": [{"apiGroups": [GROUP], "apiVersions": ["v1alpha1"], "operations": ["CREATE", "UPDATE"], "resources": resources}],
            // Labels and finalizers can then be changed even while fleetgate is down.
            "matchConditions": [{"name": "spec-is-new", "expression": "oldObject == null || object.?spec != oldObject.?spec"}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 10,
        });
        let namespaces = &context.settings.watched_namespaces;
        if !namespaces.is_empty() {
            let expression = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
            webhook["namespaceSelector"] = json!({"matchExpressions": [expression]});
        } else {
            webhook["namespaceSelector"] = json!({});
        }
        webhook
    }
}

/// Whether `stored` has all of `wanted`. The API server adds defaults to what it stores.
fn is_part_of(wanted: &Value, stored: &Value) -> bool {
    match (wanted, stored) {
        (Value::Object(fields), _) if !fields.is_empty() => {
            fields.iter().all(|(key, value)| is_part_of(value, &stored[key]))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_part_of(a, b))
        }
        _ => wanted == stored,
    }
}

pub const MUTATE: &str = "/mutate";

pub const VALIDATE: &str = "/validate";
