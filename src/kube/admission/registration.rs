//! Maintains the MutatingWebhookConfiguration and the ValidatingWebhookConfiguration.

use std::collections::BTreeSet;

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MatchCondition, RuleWithOperations, ValidatingWebhook, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use serde_json::{Value, json};

use super::webhook_url::WebhookUrl;
use crate::{
    api::Kind,
    kube::{
        api::{ApiError, Collection, NAME, Reply},
        context::Context,
    },
};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// Returns the name that the API server expects in the webhook's certificate.
pub fn server_name(context: &Context) -> String {
    context
        .settings
        .webhook_url
        .as_ref()
        .map_or_else(|| format!("{NAME}.{}.svc", context.namespace), |url| url.host.clone())
}

struct WebhookConfiguration {
    kind: &'static str,
    plural: &'static str,
    name: &'static str,
    path: &'static str,
    /// The webhook reviews those of fleetgate's own kinds for which this is true.
    reviews: fn(Kind) -> bool,
}

const CONFIGURATIONS: [WebhookConfiguration; 2] = [
    WebhookConfiguration {
        kind: "MutatingWebhookConfiguration",
        plural: "mutatingwebhookconfigurations",
        name: "fleet.fleetgate.dev",
        path: MUTATE,
        reviews: Kind::is_route,
    },
    WebhookConfiguration {
        kind: "ValidatingWebhookConfiguration",
        plural: "validatingwebhookconfigurations",
        name: "check.fleetgate.dev",
        path: VALIDATE,
        reviews: |_| true,
    },
];

/// Sets `bundle` as the webhooks' `caBundle`. With `--webhook-url`, fleetgate owns the whole configurations. Without
/// it, the Helm chart owns them.
pub async fn register(context: &Context, bundle: &str) -> Reply<()> {
    let name = format!("{NAME}-{}", context.namespace);
    let bundle = ByteString(bundle.into());
    for configuration in &CONFIGURATIONS {
        let collection = Collection::new(&context.client, API_VERSION, configuration.plural);
        match (&context.settings.webhook_url, collection.get(&name).await?) {
            (Some(url), stored) => {
                let own = configuration.definition(context, url, &bundle);
                let of_shared_kinds = (configuration.path == VALIDATE).then(|| for_shared_kinds(&own));
                let webhooks = json!([own].into_iter().chain(of_shared_kinds).collect::<Vec<_>>());
                if !stored.is_some_and(|stored| is_part_of(&webhooks, &stored["webhooks"])) {
                    let wanted = json!({
                        "apiVersion": API_VERSION,
                        "kind": configuration.kind,
                        "metadata": {"name": name},
                        "webhooks": webhooks,
                    });
                    collection.apply(&name, &wanted, true).await?;
                }
            }
            (None, Some(stored)) => {
                let mut webhooks = stored["webhooks"].clone();
                webhooks
                    .as_array_mut()
                    .into_iter()
                    .flatten()
                    .for_each(|it| it["clientConfig"]["caBundle"] = json!(bundle));
                if webhooks != stored["webhooks"] {
                    let patch = json!({
                        "metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]},
                        "webhooks": webhooks,
                    });
                    collection.merge(&name, &patch).await?;
                }
            }
            (None, None) => {
                return Err(ApiError::unanswered(format!(
                    "{} {name} does not exist; install the chart, or pass --webhook-url",
                    configuration.kind
                )));
            }
        }
    }
    Ok(())
}

impl WebhookConfiguration {
    /// Builds the webhook. The validating type serves for both, because a mutating webhook has all of these fields too.
    /// The Helm chart defines the same webhooks, and a test compares the two.
    fn definition(&self, context: &Context, url: &WebhookUrl, bundle: &ByteString) -> ValidatingWebhook {
        let list = |items: &[&str]| Some(items.iter().map(ToString::to_string).collect());
        let kinds = Kind::all().filter(|kind| kind.is_ours() && (self.reviews)(*kind));
        let groups: BTreeSet<_> = kinds.clone().map(Kind::group).collect();
        let rule = RuleWithOperations {
            api_groups: list(&Vec::from_iter(groups)),
            api_versions: list(&["v1alpha1"]),
            operations: list(&["CREATE", "UPDATE"]),
            resources: Some(kinds.map(|kind| kind.plural().to_owned()).collect()),
            scope: None,
        };
        // The webhooks skip updates that leave the spec unchanged, so labels and finalizers can be edited while
        // fleetgate is down.
        let spec_is_new = MatchCondition {
            name: "spec-is-new".to_owned(),
            expression: "oldObject == null || object.?spec != oldObject.?spec".to_owned(),
        };
        let namespaces = &context.settings.watched_namespaces;
        let is_watched = LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".to_owned(),
            operator: "In".to_owned(),
            values: Some(namespaces.clone()),
        };
        ValidatingWebhook {
            name: self.name.to_owned(),
            client_config: WebhookClientConfig {
                url: Some(format!("{}{}", url.base, self.path)),
                ca_bundle: Some(bundle.clone()),
                service: None,
            },
            rules: Some(vec![rule]),
            match_conditions: Some(vec![spec_is_new]),
            namespace_selector: Some(LabelSelector {
                match_expressions: (!namespaces.is_empty()).then(|| vec![is_watched]),
                match_labels: None,
            }),
            admission_review_versions: vec!["v1".to_owned()],
            side_effects: "None".to_owned(),
            failure_policy: Some("Fail".to_owned()),
            timeout_seconds: Some(10),
            ..Default::default()
        }
    }
}

/// Returns the webhook for the kinds that other controllers use too. It ignores its own failure, so that it cannot block
/// their objects while fleetgate is down.
fn for_shared_kinds(own: &ValidatingWebhook) -> ValidatingWebhook {
    let kinds = Kind::all().filter(|kind| kind.is_shared() && *kind != Kind::GatewayClass);
    let groups: BTreeSet<_> = kinds.clone().map(|kind| kind.group().to_owned()).collect();
    let rule = RuleWithOperations {
        api_groups: Some(Vec::from_iter(groups)),
        api_versions: Some(vec!["v1".to_owned()]),
        resources: Some(kinds.map(|kind| kind.plural().to_owned()).collect()),
        ..own.rules.iter().flatten().next().cloned().unwrap_or_default()
    };
    let is_new = MatchCondition {
        name: "spec-or-annotations-are-new".to_owned(),
        expression: "oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations".to_owned(),
    };
    ValidatingWebhook {
        name: "shared.fleetgate.dev".to_owned(),
        rules: Some(vec![rule]),
        match_conditions: Some(vec![is_new]),
        failure_policy: Some("Ignore".to_owned()),
        timeout_seconds: Some(3),
        ..own.clone()
    }
}

/// Tells whether `stored` contains all of `wanted`. The two need not be equal, because the API server adds defaults.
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
