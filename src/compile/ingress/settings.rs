//! Reads the annotations that a RoutePolicy has fields for too: timeouts, retries, limits, CORS and compression.

use std::{sync::Arc, time::Duration};

use super::{annotations::Annotations, values};
use crate::{
    common::{Invalid, invalid, text::quoted},
    ir::{Applied, Cors, Encoding, Failures, Host, ResponsePart, Setting, UpstreamConnections},
};

const DEFAULT_SILENCE: Duration = Duration::from_secs(60);
const DEFAULT_BODY_BYTES: u64 = 1 << 20;
const MAX_RETRIES: u32 = 10;

/// Each setting is paired with the annotation that gives it, or would give it.
type Named = Vec<(&'static str, Setting)>;

pub fn read(annotations: &mut Annotations, host: &Host) -> Vec<Applied<Setting>> {
    if !annotations.is_of_nginx {
        return Vec::new();
    }
    let reading = annotations.get("proxy-read-timeout", values::seconds).unwrap_or(DEFAULT_SILENCE);
    let sending =
        annotations.get("proxy-send-timeout", values::seconds).filter(|it| *it > reading && !reading.is_zero());
    let body_bytes = annotations.get("proxy-body-size", values::size).unwrap_or(DEFAULT_BODY_BYTES);
    let mut settings = vec![
        // nginx limits only silence.
        ("", Setting::RequestTimeout(Duration::ZERO)),
        (
            if sending.is_some() { "proxy-send-timeout" } else { "proxy-read-timeout" },
            Setting::IdleTimeout(sending.unwrap_or(reading)),
        ),
        ("proxy-body-size", Setting::MaxRequestBody(body_bytes)),
    ];
    settings.extend(retries(annotations).into_iter().chain(response_rewrites(annotations, host)));
    let rate = annotations.get("limit-rate", values::number(0..=u32::MAX)).filter(|it| *it > 0);
    settings.extend(rate.map(|it| ("limit-rate", Setting::ResponseRate(it.into()))));
    settings.extend(cors(annotations).map(|it| ("enable-cors", Setting::Cors(it.into()))));
    let encodings = [("enable-brotli", Encoding::Brotli), ("use-gzip", Encoding::Gzip)];
    let (keys, encodings): (Vec<_>, _) = encodings.into_iter().filter(|(key, _)| annotations.is_on(key)).unzip();
    settings.extend(keys.first().map(|key| (*key, Setting::Compression(encodings))));
    settings
        .into_iter()
        .map(|(name, setting)| Applied { source: annotations.source(name), setting: Arc::new(setting) })
        .collect()
}

fn retries(annotations: &mut Annotations) -> Named {
    const CONDITIONS: &str = "proxy-next-upstream";
    let mut settings = Named::new();
    match annotations.get(CONDITIONS, failures) {
        Some((failures, _)) if failures == Failures::default() => return vec![(CONDITIONS, Setting::RetryAttempts(0))],
        Some((failures, is_for_every_method)) => {
            settings.push((CONDITIONS, Setting::RetryWhen(failures)));
            settings.extend(is_for_every_method.then_some((CONDITIONS, Setting::RetryNonIdempotent(true))));
        }
        None => {}
    }
    settings.extend(
        annotations
            .is_on("retry-non-idempotent")
            .then_some(("retry-non-idempotent", Setting::RetryNonIdempotent(true))),
    );
    // nginx reads 0 as no limit, in both annotations.
    let written = annotations
        .get("proxy-next-upstream-tries", values::number(0..=u32::MAX))
        .map(|it| it.wrapping_sub(1).min(MAX_RETRIES));
    let defaults = UpstreamConnections::default();
    let per_try = annotations
        .get("proxy-connect-timeout", values::seconds)
        .filter(|it| !it.is_zero())
        .unwrap_or(defaults.connect_timeout);
    let time = annotations.get("proxy-next-upstream-timeout", values::seconds).filter(|it| !it.is_zero());
    let in_time = time.and_then(|it| u32::try_from((it.as_secs() - 1) / per_try.as_secs()).ok()).map(|it| it.max(1));
    let attempts = match in_time.filter(|it| *it < written.unwrap_or(defaults.retries)) {
        Some(fewer) => Some(("proxy-next-upstream-timeout", fewer)),
        None => written.map(|it| ("proxy-next-upstream-tries", it)),
    };
    settings.extend(attempts.and_then(|(name, count)| Some((name, Setting::RetryAttempts(count.try_into().ok()?)))));
    settings
}

/// Also tells whether the text has `non_idempotent`.
fn failures(text: &str) -> Result<(Failures, bool), Invalid> {
    let (mut failures, mut is_for_every_method) = (Failures::default(), false);
    for word in values::list(text, values::MAX_ENTRIES, |it| Ok(it.to_owned()))? {
        match (word.as_str(), word.strip_prefix("http_").and_then(|it| it.parse().ok())) {
            ("off", _) => return Ok(Default::default()),
            ("error", _) => (failures.connect, failures.reset) = (true, true),
            ("timeout", _) => failures.connect = true,
            ("invalid_header", _) => failures.reset = true,
            ("non_idempotent", _) => is_for_every_method = true,
            (_, Some(status @ 400..=599)) => failures.statuses.push(status),
            _ => {
                return invalid!(
                    "{} is not a failure; use `error`, `timeout`, `invalid_header`, `http_502` or the like, `non_idempotent` or `off`",
                    quoted(&word)
                );
            }
        }
    }
    Ok((failures, is_for_every_method))
}

fn response_rewrites(annotations: &mut Annotations, host: &Host) -> Named {
    let literal = |text: &str| match values::interpolation(text)?.on(host).as_literal() {
        Some(literal) if !text.starts_with('~') => Ok(literal),
        _ => {
            invalid!("only plain text and `$host` can be replaced; write the text without a regex or another variable")
        }
    };
    let is_off = |text: &str| ["off", "default"].contains(&text);
    let mut settings = Named::new();
    let from = annotations.get("proxy-redirect-from", literal).filter(|it| !is_off(it));
    let to = annotations.get("proxy-redirect-to", literal).filter(|it| !is_off(it));
    settings.extend(
        from.zip(to)
            .map(|(from, to)| ("proxy-redirect-from", Setting::ResponseRewrite(ResponsePart::Location, from, to))),
    );
    for (name, part) in
        [("proxy-cookie-domain", ResponsePart::CookieDomain), ("proxy-cookie-path", ResponsePart::CookiePath)]
    {
        let setting = annotations.get(name, |text| {
            let Some((from, to)) = text.split_once(char::is_whitespace) else {
                return if is_off(text) {
                    Ok(None)
                } else {
                    invalid!("this is not a pair; write the old text and the new, with a space between")
                };
            };
            let [from, to] = [from, to].map(|it| literal(it.trim().trim_matches(['"', '\''])));
            let from = if part == ResponsePart::CookieDomain {
                from?.trim_start_matches('.').to_ascii_lowercase()
            } else {
                from?
            };
            Ok(Some(Setting::ResponseRewrite(part, from, to?)))
        });
        settings.extend(setting.flatten().map(|it| (name, it)));
    }
    settings
}

fn cors(annotations: &mut Annotations) -> Option<Cors> {
    const METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
    const HEADERS: &str = "DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, Cache-Control, Content-Type, Range, Authorization";
    const TWENTY_DAYS: u32 = 20 * 86_400;
    annotations.is_on("enable-cors").then_some(())?;
    let mut tokens = |name, default| {
        annotations.get(name, values::tokens).unwrap_or_else(|| values::tokens(default).unwrap_or_default())
    };
    let (methods, headers, expose_headers) = (
        tokens("cors-allow-methods", METHODS),
        tokens("cors-allow-headers", HEADERS),
        tokens("cors-expose-headers", ""),
    );
    let written = annotations
        .get("cors-allow-origin", |it| values::list(it, values::MAX_ENTRIES, origin))
        .unwrap_or_else(|| vec!["*".to_owned()]);
    let (patterns, origins): (Vec<_>, Vec<_>) = written.into_iter().partition(|it| it.contains("://*."));
    let pattern = |it: &String| regex_syntax::escape(it).replace(r"\*", "[a-z0-9-]+").parse().ok();
    // nginx answers `*`, with which a browser sends no credentials. Envoy echoes the origin, with which it would.
    let credentials = annotations.flag("cors-allow-credentials") != Some(false) && !origins.iter().any(|it| it == "*");
    Some(Cors {
        origins,
        origin_patterns: patterns.iter().filter_map(pattern).collect(),
        methods,
        headers,
        expose_headers,
        credentials: credentials.then_some(true),
        max_age_seconds: annotations.get("cors-max-age", values::number(0..=u32::MAX)).unwrap_or(TWENTY_DAYS),
        matches_options: false,
    })
}

fn origin(text: &str) -> Result<String, Invalid> {
    let is_name = |it: &str| {
        !it.is_empty() && it.len() < 260 && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._:+".contains(&it))
    };
    match text.trim_end_matches('/').split_once("://") {
        None if ["*", "null"].contains(&text) => Ok(text.to_owned()),
        Some((scheme, host)) if is_name(scheme) && is_name(host.strip_prefix("*.").unwrap_or(host)) => {
            Ok(format!("{scheme}://{host}").to_ascii_lowercase())
        }
        _ => invalid!(
            "{} is not an origin; write one such as `https://a.example` or `https://*.a.example`, or `*`",
            quoted(text)
        ),
    }
}
