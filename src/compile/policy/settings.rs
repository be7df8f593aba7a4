//! Compiles the settings of a RoutePolicy.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::pages::{ConfigMapPage, Pages};
use crate::{
    api::{
        FieldPath, Findings, Key,
        gateway::recast,
        policy::{RoutePolicySpec, settings as written},
    },
    common::text::quoted,
    compile::{
        fields::{all, at_most, bytes, duration, duration_within, header_name, number_within, optional},
        gateway::cors,
    },
    ir::{Encoding, Failures, Fault, HeaderChange, Setting, Token},
};

const MAX_ENTRIES: usize = 64;
const MAX_HEADER_VALUE_LEN: usize = 4096;

/// Returns the settings that can be built, and the pages that are in ConfigMaps.
pub fn compile(policy: &Key, spec: &RoutePolicySpec, findings: &mut Findings) -> (Vec<Setting>, Vec<ConfigMapPage>) {
    let (at, mut settings) = (|field| FieldPath::from("spec").key(field), Vec::new());
    if let Some(written::Timeouts { request, idle }) = spec.timeouts.get() {
        let mut timeout =
            |text: &Option<_>, field| duration(text.as_deref(), at("timeouts").key(field), findings).flatten();
        settings.extend(timeout(request, "request").map(Setting::RequestTimeout));
        settings.extend(timeout(idle, "idle").map(Setting::IdleTimeout));
    }
    settings.extend(spec.retry.get().into_iter().flat_map(|it| retry(it, &at("retry"), findings)).flatten());
    if let Some(size) = spec.max_request_body.get() {
        let message = || format!("{} is not a size; write one such as `512Ki` or `100Mi`", quoted(&size.0));
        let limit = bytes(size).or_else(|| findings.invalid(at("maxRequestBody"), message()));
        settings.extend(limit.map(Setting::MaxRequestBody));
    }
    settings.extend(spec.compression.get().map(|it| Setting::Compression(encodings(it))));
    settings.extend(spec.cors.get().and_then(|it| cors_setting(it, &at("cors"), findings)));
    let sides = [
        (&spec.request_headers, "requestHeaders", Setting::RequestHeader as fn(_, _) -> _),
        (&spec.response_headers, "responseHeaders", Setting::ResponseHeader),
    ];
    for (written, field, setting) in sides {
        let changes = written.get().and_then(|it| header_changes(it, &at(field), findings));
        settings.extend(changes.into_iter().flatten().map(|(name, change)| setting(name, change)));
    }
    let pages = Pages::compile(policy, spec, findings);
    settings.extend(pages.settings);
    settings.extend(spec.fault.get().and_then(|it| fault(it, &at("fault"), findings)).map(Setting::Fault));
    (settings, pages.from_config_maps)
}

fn retry(written: &written::Retry, at: &FieldPath, findings: &mut Findings) -> [Option<Setting>; 5] {
    let mut positive = |text: &Option<String>, field| {
        let range = (Duration::from_millis(1)..=Duration::from_secs(3600), "`1ms` to `1h`");
        duration_within(text.as_deref(), range, at.key(field), findings).flatten()
    };
    let (per_try, backoff) = (positive(&written.per_try, "perTry"), positive(&written.backoff, "backoff"));
    [
        written
            .attempts
            .and_then(|it| number_within(it, 0..=10, at.key("attempts"), findings))
            .map(Setting::RetryAttempts),
        written.when.as_ref().and_then(|it| failures(it, &at.key("when"), findings)).map(Setting::RetryWhen),
        per_try.map(Setting::RetryPerTry),
        backoff.map(Setting::RetryBackoff),
        written.non_idempotent.map(Setting::RetryNonIdempotent),
    ]
}

fn failures(written: &[IntOrString], at: &FieldPath, findings: &mut Findings) -> Option<Failures> {
    if written.is_empty() {
        return findings.invalid(at.clone(), "this list is empty; name a failure, or write `attempts: 0`");
    }
    at_most(written.len(), MAX_ENTRIES, at, findings)?;
    let mut failures = Failures::default();
    all(written.iter().enumerate().map(|(index, it)| {
        let text = match it {
            IntOrString::Int(status) => status.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        match (text.as_str(), text.parse()) {
            ("ConnectFailure", _) => failures.connect = true,
            ("Reset", _) => failures.reset = true,
            ("5xx", _) => failures.any_5xx = true,
            (_, Ok(status @ 400..=599)) => failures.statuses.push(status),
            _ => {
                let message = format!(
                    "{} is not a failure; use `ConnectFailure`, `Reset`, `5xx`, or a status from 400 to 599",
                    quoted(&text)
                );
                return findings.invalid(at.index(index), message);
            }
        }
        Some(())
    }))?;
    Some(failures)
}

fn encodings(written: &[written::Encoding]) -> Vec<Encoding> {
    let mut encodings = Vec::new();
    for it in written {
        let encoding = match it {
            written::Encoding::Zstd => Encoding::Zstd,
            written::Encoding::Br => Encoding::Brotli,
            written::Encoding::Gzip => Encoding::Gzip,
        };
        encodings.extend((!encodings.contains(&encoding)).then_some(encoding));
    }
    encodings
}

fn cors_setting(written: &written::Cors, at: &FieldPath, findings: &mut Findings) -> Option<Setting> {
    let lists = [
        (&written.allow_origins, "allowOrigins"),
        (&written.allow_methods, "allowMethods"),
        (&written.allow_headers, "allowHeaders"),
        (&written.expose_headers, "exposeHeaders"),
    ];
    for (list, field) in lists {
        at_most(list.as_ref().map_or(0, Vec::len), MAX_ENTRIES, &at.key(field), findings)?;
    }
    for (index, origin) in written.allow_origins.iter().flatten().enumerate() {
        let is_origin =
            origin.split_once("://").is_some_and(|(_, rest)| !rest.contains('/')) || ["*", "null"].contains(&&**origin);
        if !is_origin {
            let message =
                format!("{} is not an origin; write a scheme and a host, as in `https://a.example`", quoted(origin));
            return findings.invalid(at.key("allowOrigins").index(index), message);
        }
    }
    Some(Setting::Cors(Arc::new(cors(&recast(written)?, at, findings)?)))
}

fn header_changes(
    written: &written::HeaderChanges,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Vec<(Token, HeaderChange)>> {
    at_most(written.set.len() + written.add.len() + written.remove.len(), MAX_ENTRIES, at, findings)?;
    let set = written.set.iter().map(|(name, it)| (name, HeaderChange::Set(it.clone()), at.key("set").key(name)));
    let add = written.add.iter().map(|(name, it)| (name, HeaderChange::Add(it.clone()), at.key("add").key(name)));
    let removed = written.remove.iter().enumerate();
    let remove = removed.map(|(index, name)| (name, HeaderChange::Remove, at.key("remove").index(index)));
    let mut names = BTreeSet::new();
    all(set.chain(add).chain(remove).map(|(name, mut change, at)| {
        let name = findings.check(at.clone(), header_name(name))?;
        if let HeaderChange::Set(value) | HeaderChange::Add(value) = &mut change {
            // A folded YAML block ends in a newline, and HTTP ignores the white space around a value.
            *value = value.trim().to_owned();
            if value.len() > MAX_HEADER_VALUE_LEN || value.contains(|c: char| c.is_control() && c != '\t') {
                let message = "this value is too long or holds a control character; write one line of up to 4096 bytes";
                return findings.invalid(at, message);
            }
        }
        if !names.insert(name.clone()) {
            return findings.invalid(at, "this header is changed twice; keep one of the two changes");
        }
        Some((name, change))
    }))
}

fn fault(written: &written::Fault, at: &FieldPath, findings: &mut Findings) -> Option<Fault> {
    let range = (Duration::from_millis(1)..=Duration::from_secs(300), "`1ms` to `5m`");
    let delay = duration_within(written.delay.as_deref(), range, at.key("delay"), findings);
    let status = optional(written.abort, |it| number_within(it, 200..=599, at.key("abort"), findings));
    let percent = written.percent.unwrap_or(100.0);
    if !(0.0..=100.0).contains(&percent) {
        return findings.invalid(at.key("percent"), "this is out of range; use 0 to 100");
    }
    match (delay?, status?) {
        (None, None) => findings.invalid(at.clone(), "this fault does nothing; add `delay` or `abort`"),
        (delay, status) => Some(Fault { delay, status, per_million: (percent * 10_000.0).round() as u32 }),
    }
}
