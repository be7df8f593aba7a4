//! This module recognises a manifest and decodes it into an [`Object`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    FieldPath, Findings, GATEWAY_GROUP, GROUP, Key, Kind, Lenient, Object, Origin, POLICY_GROUP, ROLLOUT_ANNOTATION,
    Rank, Reason, Spec,
    decode::{FieldValidation, decode},
    finding::Segment,
    ingress,
    policy::REQUIRES_POLICY,
};
use crate::common::{
    Labels, Name, is_dns_label,
    text::{closest, listed, printable, quoted},
};

const MAX_NAME_LEN: usize = 253;
const MAX_NAMESPACE_LEN: usize = 63;

/// This error means that a document's kind or name is unreadable, so there is no resource to attach a refusal to.
#[derive(Debug, PartialEq)]
pub struct DocumentError {
    pub field: FieldPath,
    pub message: String,
}

fn unidentified<T>(field: &str, message: impl Into<String>) -> Result<T, DocumentError> {
    Err(DocumentError { field: field.into(), message: message.into() })
}

/// Identifies the resource in a document. Returns `None` for a document that fleetgate ignores.
pub fn read_document(document: &Value, origin: Origin) -> Result<Option<Object>, DocumentError> {
    let Some(kind) = recognise(document)? else { return Ok(None) };
    let mut findings = Findings::default();
    let name = match read_name(kind, &document["metadata"], &mut findings) {
        Err(_) if kind.is_checked_only_in_use() => return Ok(None),
        // The fault of another controller's Ingress must not make its whole file unreadable.
        Err(DocumentError { field, message }) if is_ingress_kind(kind) => {
            findings.refuse(Reason::Invalid, field, message);
            Name::new(if kind.has_namespace() { "default" } else { "" }, "unnamed")
        }
        name => name?,
    };
    if is_ingress_kind(kind) && document["apiVersion"] != kind.api_version() {
        let message =
            format!("Kubernetes no longer has this version; convert the manifest to `{}`", kind.api_version());
        findings.refuse(Reason::Invalid, "apiVersion", message);
    }
    let annotations = annotations(kind, &document["metadata"]);
    let validation = if kind.is_ours() { FieldValidation::Refuse } else { FieldValidation::Warn };
    let metadata: Metadata =
        decode(&document["metadata"], "metadata".into(), validation, &mut findings).unwrap_or_default();
    let created = metadata.creation_timestamp.get().and_then(|text| {
        let remedy = "this is not a time; write it like 2026-01-31T12:00:00Z, or remove it";
        text.parse::<Timestamp>().ok().or_else(|| findings.invalid("metadata.creationTimestamp", remedy))
    });
    if kind.has_status() {
        decode::<Envelope>(document, FieldPath::default(), FieldValidation::Refuse, &mut findings);
        suggest_indenting(&mut findings);
    }
    let content: Box<str> = serde_json::to_string(&content(document)).unwrap_or_default().into();
    let labels = Labels::from_sorted_store_unchecked(
        metadata.labels.0.unwrap_or_default().into_iter().collect::<Box<_>>().into(),
    );
    let required_policies = required_policies(&document["metadata"], &mut findings).filter(|_| kind.is_route());
    let rollout = document["metadata"]["annotations"].get(ROLLOUT_ANNOTATION);
    let is_immediate = rollout.is_some_and(|it| it == "immediate");
    if rollout.is_some() && !is_immediate {
        findings.warn(
            FieldPath::from("metadata.annotations").key(ROLLOUT_ANNOTATION),
            "this value has no effect; write `immediate`, or remove the annotation",
        );
    }
    Ok(Some(Object {
        is_immediate,
        fingerprint: fingerprint(&content, &labels, required_policies.as_deref(), created, &findings)
            ^ u128::from(is_immediate)
            ^ if annotations.is_empty() { 0 } else { xxh3_128(format!("{annotations:?}").as_bytes()) },
        annotations,
        required_policies,
        rank: Rank::new(Key { kind, name }, created),
        labels,
        content,
        findings,
        origin,
        duplicates: Vec::new(),
    }))
}

fn is_ingress_kind(kind: Kind) -> bool {
    matches!(kind, Kind::Ingress | Kind::IngressClass)
}

/// A file may leave `true` or a number unquoted, which means the same as the text.
fn annotations(kind: Kind, metadata: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let read = metadata["annotations"].as_object().into_iter().flatten().filter(|(key, _)| ingress::is_read(kind, key));
    read.map(|(key, value)| (key.clone(), text(value))).collect()
}

/// Returns the annotation that lists the policies that a route needs. A misspelt or misplaced one counts too, since
/// ignoring it would leave the route open.
fn required_policies(metadata: &Value, findings: &mut Findings) -> Option<Box<str>> {
    let mut entries = ["annotations", "labels"].into_iter().flat_map(|field| {
        metadata[field].as_object().into_iter().flatten().map(move |(key, value)| (field, key, value))
    });
    let (field, key, value) = entries.find(|(_, key, _)| closest(key, [REQUIRES_POLICY]).is_some())?;
    if (field, key.as_str()) != ("annotations", REQUIRES_POLICY) {
        let message = format!("this is read as the annotation `{REQUIRES_POLICY}`; write it in that way");
        findings.warn(FieldPath::from("metadata").key(field).key(key), message);
    }
    Some(value.as_str().map_or_else(|| value.to_string().into(), Box::from))
}

/// Suggests indenting each unknown field beside `spec` or in `metadata`, since it was most likely meant for `spec`.
fn suggest_indenting(findings: &mut Findings) {
    for refusal in findings.refusals.iter_mut().filter(|refusal| refusal.is_unknown_field) {
        if let Some(Segment::Key(name)) = refusal.field.segments().last() {
            refusal.meant = Some(FieldPath::from("spec").key(name));
            refusal.message = format!("unknown field {}; indent it under `spec`, or remove it", quoted(name));
        }
    }
}

fn recognise(document: &Value) -> Result<Option<Kind>, DocumentError> {
    let (api_version, written) = (document["apiVersion"].as_str(), document["kind"].as_str());
    let kind = Kind::all().find(|kind| written == Some(kind.as_str()));
    let group = api_version.map(|version| version.split_once('/').map_or(version, |(group, _)| group));
    let is_our_kind = kind.is_some_and(Kind::is_ours);
    // A RouteTest has the group of the policies too, but is no resource.
    let is_like_a_policy = !document["spec"].is_null() && document.get("tests").is_none();
    let in_our_group = group.is_some_and(|group| {
        group == GROUP
            || (group == POLICY_GROUP && is_like_a_policy)
            || (is_our_kind && closest(group, [GROUP, POLICY_GROUP]).is_some())
    })
        // No kind of Gateway API's group has the name of one of fleetgate's policies.
        || (kind.is_some_and(Kind::is_policy) && group == Some(GATEWAY_GROUP));
    let is_gateway_api = |group: &str| closest(group, [GATEWAY_GROUP]).is_some();
    let meant = Kind::all()
        .find(|it| it.is_gateway_api() && written.is_some_and(|written| it.as_str().eq_ignore_ascii_case(written)));
    if let Some(meant) =
        meant.filter(|_| group.is_some_and(is_gateway_api) && (kind.is_none() || group != Some(GATEWAY_GROUP)))
    {
        let field = if kind.is_none() { "kind" } else { "apiVersion" };
        return unidentified(
            field,
            format!(
                "the API version or the kind is misspelt; write `apiVersion: {}` and `kind: {}`",
                meant.api_version(),
                meant.as_str()
            ),
        );
    }
    match (kind, written) {
        (Some(kind), _) if api_version == Some(kind.api_version()) => Ok(Some(kind)),
        (Some(kind), _) if kind.group() == GATEWAY_GROUP && group == Some(GATEWAY_GROUP) => Ok(Some(kind)),
        (Some(kind), _) if is_ingress_kind(kind) && !in_our_group => {
            Ok(group.is_none_or(|it| closest(it, [kind.group(), "extensions", "v1"]).is_some()).then_some(kind))
        }
        (Some(kind), _) if kind.is_checked_only_in_use() && !in_our_group => Ok(None),
        // Other projects have kinds of the same names, under groups of their own.
        (Some(kind), _)
            if in_our_group || !group.is_some_and(|group| group.contains('.') && group != "discovery.k8s.io") =>
        {
            let expected = kind.api_version();
            unidentified(
                "apiVersion",
                format!("the API version is missing or wrong for {}; write `{expected}`", kind.as_str()),
            )
        }
        (None, Some(written)) if in_our_group => {
            let group = group.unwrap_or(GROUP);
            let ours = Kind::all().filter(|kind| kind.group() == group).map(Kind::as_str);
            let remedy = match closest(written, ours.clone()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("use {}", listed(ours, "or")),
            };
            unidentified("kind", format!("{group} has no kind {}; {remedy}", quoted(written)))
        }
        (None, None) if in_our_group || (document.get("metadata").is_some() && document.get("spec").is_some()) => {
            unidentified("kind", "this manifest has no kind; add one, such as `kind: StaticRoute`")
        }
        _ => Ok(None),
    }
}

fn read_name(kind: Kind, metadata: &Value, findings: &mut Findings) -> Result<Name, DocumentError> {
    let Some(name) = metadata["name"].as_str().filter(|name| !name.is_empty()) else {
        let message = format!("this {} has no name, or one that is not text; add one, in quotes", kind.as_str());
        return unidentified("metadata.name", message);
    };
    let namespace = match (kind, &metadata["namespace"]) {
        _ if !kind.has_namespace() => "",
        (_, Value::String(namespace)) if !namespace.is_empty() => namespace,
        (_, Value::Null | Value::String(_)) => "default",
        _ => return unidentified("metadata.namespace", "this is not text; put it in quotes"),
    };
    if name.len() > MAX_NAME_LEN || !name.split('.').all(is_dns_label) {
        let message =
            format!("{} is not a valid name; use up to 253 lower-case letters, digits, `-` and `.`", quoted(name));
        findings.refuse(Reason::Invalid, "metadata.name", message);
    }
    if kind.has_namespace() && (namespace.len() > MAX_NAMESPACE_LEN || !is_dns_label(namespace)) {
        let message =
            format!("{} is not a valid namespace; use up to 63 lower-case letters, digits and `-`", quoted(namespace));
        findings.refuse(Reason::Invalid, "metadata.namespace", message);
    }
    Ok(Name::new(&printable(namespace, MAX_NAME_LEN), &printable(name, MAX_NAME_LEN)))
}

impl Object {
    /// Returns as much of the spec as can be decoded, and all findings about the resource's structure.
    pub fn decode(&self) -> (Spec, Findings) {
        let (kind, mut findings) = (self.key().kind, self.findings.clone());
        let Ok(content) = serde_json::from_str(&self.content) else {
            findings.refuse(Reason::Invalid, "spec", "the spec is nested too deeply to be read; rewrite it");
            return (read_spec(kind, &Value::Null, &mut Findings::default()), findings);
        };
        (read_spec(kind, &content, &mut findings), findings)
    }
}

fn read_spec(kind: Kind, document: &Value, findings: &mut Findings) -> Spec {
    fn ours<T: DeserializeOwned + Default>(document: &Value, findings: &mut Findings) -> T {
        decode(&document["spec"], "spec".into(), FieldValidation::Refuse, findings).unwrap_or_default()
    }
    fn native<T: DeserializeOwned + Default>(document: &Value, findings: &mut Findings) -> T {
        decode(document, FieldPath::default(), FieldValidation::Warn, findings).unwrap_or_default()
    }
    // Unknown fields only cause warnings, because newer releases of Gateway API add fields.
    fn standard<T: DeserializeOwned>(document: &Value, findings: &mut Findings) -> Option<T> {
        decode(&document["spec"], "spec".into(), FieldValidation::Warn, findings)
    }
    match kind {
        Kind::EnvoyFleet if document["spec"].is_null() && !findings.is_refused() => Spec::EnvoyFleet(Box::default()),
        Kind::EnvoyFleet => Spec::EnvoyFleet(ours(document, findings)),
        Kind::CustomDomain => Spec::CustomDomain(ours(document, findings)),
        Kind::Api => Spec::Api(ours(document, findings)),
        Kind::StaticRoute => Spec::StaticRoute(ours(document, findings)),
        Kind::RoutePolicy => Spec::RoutePolicy(ours(document, findings)),
        Kind::BackendPolicy => Spec::BackendPolicy(ours(document, findings)),
        Kind::Namespace => Spec::Namespace,
        Kind::Service => Spec::Service(native(document, findings)),
        Kind::EndpointSlice => Spec::EndpointSlice(native(document, findings)),
        Kind::Secret => Spec::Secret(native(document, findings)),
        Kind::ConfigMap => Spec::ConfigMap(native(document, findings)),
        Kind::ReferenceGrant => Spec::ReferenceGrant(ours(document, findings)),
        Kind::Ingress => Spec::Ingress(standard(document, findings).unwrap_or_default()),
        Kind::IngressClass => Spec::IngressClass(standard(document, findings)),
        Kind::GatewayClass => Spec::GatewayClass(standard(document, findings)),
        Kind::Gateway => Spec::Gateway(standard(document, findings)),
        Kind::ListenerSet => Spec::ListenerSet(standard(document, findings)),
        Kind::BackendTlsPolicy => Spec::BackendTlsPolicy(standard(document, findings)),
        Kind::HttpRoute => Spec::HttpRoute(standard(document, findings).unwrap_or_default()),
        Kind::GrpcRoute => Spec::GrpcRoute(standard(document, findings).unwrap_or_default()),
        Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute => {
            Spec::Layer4Route(standard(document, findings).unwrap_or_default())
        }
    }
}

/// Returns the top-level fields other than the resource's identity and status.
fn content(document: &Value) -> BTreeMap<&String, &Value> {
    let fields = document.as_object().into_iter().flatten();
    fields.filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status")).collect()
}

fn fingerprint(
    content: &str,
    labels: &Labels,
    required_policies: Option<&str>,
    created: Option<Timestamp>,
    findings: &Findings,
) -> u128 {
    let relevant =
        (content, labels.as_slice(), required_policies, created.map(Timestamp::as_nanosecond), format!("{findings:?}"));
    xxh3_128(&serde_json::to_vec(&relevant).unwrap_or_default())
}

/// The envelope is decoded only to find unknown top-level fields, which usually belong under `spec`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope {
    api_version: IgnoredAny,
    kind: IgnoredAny,
    metadata: IgnoredAny,
    spec: IgnoredAny,
    status: IgnoredAny,
}

/// The metadata lists every field that Kubernetes adds, so that none of them is reported as unknown.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Lenient<BTreeMap<String, String>>,
    creation_timestamp: Lenient<String>,
    name: IgnoredAny,
    namespace: IgnoredAny,
    annotations: IgnoredAny,
    cluster_name: IgnoredAny,
    deletion_grace_period_seconds: IgnoredAny,
    deletion_timestamp: IgnoredAny,
    finalizers: IgnoredAny,
    generate_name: IgnoredAny,
    generation: IgnoredAny,
    managed_fields: IgnoredAny,
    owner_references: IgnoredAny,
    resource_version: IgnoredAny,
    self_link: IgnoredAny,
    uid: IgnoredAny,
}
