//! Compiles the references of a policy: its `targetRefs`, and the objects that it names in its own namespace.

use serde_json::Value;

use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Lenient, ObjectRef,
        policy::common::{LocalRef, TargetRef},
    },
    common::{
        Name,
        text::{closest, listed, printable, quoted},
    },
    compile::fields::{at_most, reference},
    ir::PolicySource,
};

const MAX_TARGETS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub key: Key,
    pub section: Option<Box<str>>,
    pub at: FieldPath,
}

impl Target {
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.key, &self.section) == (&other.key, &other.section)
    }
}

pub fn source_of(key: &Key) -> PolicySource {
    PolicySource { kind: key.kind.as_str(), name: key.name.clone() }
}

fn may_target(policy: Kind, target: Kind) -> bool {
    match policy {
        Kind::RoutePolicy => target.is_route() || target.is_fleet() || target == Kind::ListenerSet,
        _ => target == Kind::Service || (target.is_route() && target.is_ours()),
    }
}

/// Returns every target whose meaning is clear, even if it is refused, so that a mistake leaves no target unguarded.
pub fn compile(policy: &Key, written: &Lenient<Vec<Lenient<TargetRef>>>, findings: &mut Findings) -> Vec<Target> {
    let (at, written) = (FieldPath::from("spec.targetRefs"), written.get().map_or(&[][..], Vec::as_slice));
    at_most(written.len(), MAX_TARGETS, &at, findings);
    let mut targets = Vec::<Target>::new();
    for (index, written) in written.iter().enumerate().take(16 * MAX_TARGETS) {
        let target = written.get().and_then(|it| target(policy, it, at.index(index), findings));
        targets.extend(target.filter(|new| !targets.iter().any(|it| it.is_same_as(new))));
    }
    targets
}

/// Returns the resources that the spec names in a form that cannot be decoded, such as a single `targetRef`.
pub fn malformed(policy: &Key, spec: &Value, decoded: &[Target]) -> Vec<Target> {
    let fields = spec.as_object().into_iter().flatten().filter(|(name, _)| closest(name, ["targetRefs"]).is_some());
    let entries = fields.flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let whole_target = |entry: &Value| {
        let [kind, name] = ["kind", "name"].map(|field| entry[field].as_str().map(String::from));
        let written = TargetRef { group: None, kind: kind?, name: name?, section_name: None };
        target(policy, &written, "spec.targetRefs".into(), &mut Findings::default())
    };
    let mut targets: Vec<_> = entries
        .take(16 * MAX_TARGETS)
        .filter_map(whole_target)
        .filter(|new| decoded.iter().all(|it| it.key != new.key))
        .collect();
    targets.dedup();
    targets
}

fn target(policy: &Key, written: &TargetRef, at: FieldPath, findings: &mut Findings) -> Option<Target> {
    let kinds = Kind::all().filter(|it| may_target(policy.kind, *it)).map(Kind::as_str);
    let meant = closest(&written.kind, kinds.clone());
    if meant != Some(&written.kind) {
        let remedy = meant.map_or_else(|| format!("use {}", listed(kinds, "or")), |it| format!("did you mean `{it}`?"));
        let message = format!("a {} cannot target the kind {}; {remedy}", policy.kind.as_str(), quoted(&written.kind));
        findings.invalid::<()>(at.key("kind"), message);
    }
    let kind: Kind = meant?.parse().ok()?;
    if written.group.as_ref().is_some_and(|it| it != kind.group()) {
        let message = format!("the group of {} is `{}`; write that, or remove this field", kind.as_str(), kind.group());
        findings.invalid::<()>(at.key("group"), message);
    }
    let name = local(policy, &LocalRef { name: written.name.clone() }, kind, &at, findings)?;
    let section = written.section_name.as_ref().filter(|it| !it.is_empty());
    if section.is_some() && kind == Kind::EnvoyFleet {
        findings.invalid::<()>(at.key("sectionName"), "an EnvoyFleet has no sections; remove this field");
    }
    let section = section.filter(|_| kind != Kind::EnvoyFleet).map(|it| match kind.is_ours() {
        true => it.as_str().into(),
        false => printable(it, 253).into(),
    });
    Some(Target { key: Key { kind, name }, section, at })
}

pub fn in_own_namespace(policy: &Key, written: &LocalRef) -> ObjectRef {
    ObjectRef { name: written.name.clone(), namespace: policy.name.namespace.to_string() }
}

pub fn local(policy: &Key, written: &LocalRef, kind: Kind, at: &FieldPath, findings: &mut Findings) -> Option<Name> {
    reference(&in_own_namespace(policy, written), kind.as_str(), at, findings)
}
