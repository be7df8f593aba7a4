//! These tests give the same certificates, keys and CA bundles to fleetgate and to real Envoys, and compare what each
//! accepts.

mod backends;
mod bundles;
mod der;
mod envoys;
mod files;
mod isolation;
mod keys;
mod openssl;
mod relay;
mod structure;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use crate::harness::{manifest::*, *};

#[derive(Clone, Copy, Debug)]
enum Expected {
    /// Every Envoy accepts the files unchanged, and so does fleetgate.
    Accepted,
    /// Some Envoy cannot use the files, and fleetgate refuses them with a message that contains this text.
    Refused(&'static str),
    /// Some Envoy cannot use the files as they were saved, but every Envoy can use what fleetgate makes of them.
    Rewritten,
    /// The case is generated, and fleetgate must do whatever the Envoys do.
    AsEnvoy,
}
use Expected::*;

/// A case holds the entries of one Secret, and the verdict that is expected on them.
#[derive(Clone)]
struct Case {
    name: String,
    /// This field holds a certificate chain or a CA bundle.
    certificates: Vec<u8>,
    key: Vec<u8>,
    expected: Expected,
}

fn case(name: &str, certificates: impl AsRef<[u8]>, key: impl AsRef<[u8]>, expected: Expected) -> Case {
    Case { name: name.to_owned(), certificates: certificates.as_ref().into(), key: key.as_ref().into(), expected }
}

fn binary_secret(name: &str, entries: &[(&str, &[u8])]) -> String {
    let data: Map<_, _> =
        entries.iter().map(|(entry, bytes)| (entry.to_string(), BASE64_STANDARD.encode(bytes).into())).collect();
    document("Secret", name, "", &format!("data: {}", Value::from(data)))
}

fn key_pair_secrets(cases: &[Case]) -> String {
    let secret = |(index, case): (usize, &Case)| {
        binary_secret(&format!("case{index}"), &[("tls.crt", &case.certificates), ("tls.key", &case.key)])
    };
    cases.iter().enumerate().map(secret).collect()
}

/// Returns fleetgate's refusal, if any, of each Secret `case<index>`.
fn refusals(gate: &Gate, count: usize) -> Vec<Option<String>> {
    let status = gate.status();
    let of_resources = status["refusals"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap());
    // The refusals of one resource are joined in one message, and each starts with its file and line.
    let messages: Vec<_> = of_resources.flat_map(|joined| joined.split("all.yaml:")).collect();
    let find =
        |index| messages.iter().find(|it| it.contains(&format!("default/case{index} "))).map(|it| it.to_string());
    (0..count).map(find).collect()
}

/// Asserts that fleetgate and the Envoys agree. `directly` holds each Envoy's verdict on each case's unchanged files.
#[track_caller]
fn assert_agreement(cases: &[Case], refusals: &[Option<String>], directly: &[Vec<Result<(), String>>; 2]) {
    let mut disagreements = Vec::new();
    for (index, (case, refusal)) in cases.iter().zip(refusals).enumerate() {
        let verdicts = directly.each_ref().map(|of_one_envoy| &of_one_envoy[index]);
        let envoys_accept = verdicts.iter().all(|verdict| verdict.is_ok());
        let agrees = match case.expected {
            Accepted => envoys_accept && refusal.is_none(),
            Refused(cause) => !envoys_accept && refusal.as_ref().is_some_and(|message| message.contains(cause)),
            Rewritten => !envoys_accept && refusal.is_none(),
            AsEnvoy => envoys_accept == refusal.is_none(),
        };
        if !agrees {
            disagreements
                .push(format!("{}: {:?}, but fleetgate {refusal:?} and Envoys {verdicts:?}", case.name, case.expected));
        }
    }
    assert!(disagreements.is_empty(), "of {} cases:\n{}", cases.len(), disagreements.join("\n"));
    println!("{} cases, of which {} are refused", cases.len(), refusals.iter().flatten().count());
}

/// Asserts that fleetgate and Envoy agree on each case, and that every Envoy serves the cases that fleetgate accepts.
#[track_caller]
fn assert_served_as_by_envoy(cases: &[Case]) {
    let directly = EnvoyVersion::ALL.map(|version| envoys::serve_directly(version, cases));

    // The cases go on a Gateway, because a Gateway serves a certificate regardless of the names in it.
    let port = free_port();
    let listener = |index| {
        format!(
            "{{name: case{index}, port: {port}, protocol: HTTPS, hostname: case{index}.test, tls: {{certificateRefs: [{{name: case{index}}}]}}}}"
        )
    };
    let listeners: Vec<_> = (0..cases.len()).map(listener).collect();
    // One resource shows 50 refusals at most, so the listeners are spread over ListenerSets.
    let set = |(number, listeners): (usize, &[String])| {
        let spec = format!("parentRef: {{name: gw}}, listeners: [{}]", listeners.join(", "));
        of_kind("ListenerSet", &format!("set{number}"), &spec)
    };
    let sets = listeners.chunks(40).enumerate().map(set).collect();
    let own = format!("{{name: own, port: {}, protocol: HTTP}}", free_port());
    let parent = gateway("gw", &own, "allowedListeners: {namespaces: {from: Same}}");
    let manifests = [gateway_class(), parent, sets, key_pair_secrets(cases)];
    let gate = Gate::start(&[("all.yaml", &manifests.concat())]);
    let refusals = refusals(&gate, cases.len());
    assert_agreement(
        cases,
        &refusals,
        &directly.each_ref().map(|all| all.iter().map(|it| it.clone().map(drop)).collect()),
    );

    for (version, directly) in EnvoyVersion::ALL.into_iter().zip(directly) {
        let _envoy = gate.envoy("gw.default", port, Variant::default().with_envoy(version));
        for (index, case) in cases.iter().enumerate().filter(|(index, _)| refusals[*index].is_none()) {
            let chain = envoys::chain_at(port, &format!("case{index}.test"));
            let chain = chain.unwrap_or_else(|error| panic!("{} is not served by {version:?}: {error}", case.name));
            let is_comparable = directly[index].is_ok() && !matches!(case.expected, Rewritten);
            assert!(!is_comparable || directly[index] == Ok(chain), "{} has another chain", case.name);
        }
    }
}
