//! Compiles the filters of a route rule or of one of its backends.

use gateway_api::experimental::httproutes::{
    HttpRouteRulesFiltersCors, HttpRouteRulesFiltersRequestHeaderModifier, HttpRouteRulesFiltersRequestMirror,
    HttpRouteRulesFiltersRequestRedirect, HttpRouteRulesFiltersRequestRedirectScheme,
    HttpRouteRulesFiltersType as Type,
};

use super::{
    exact_hostname, external_auth,
    reference::{WrittenRef, upstream},
};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Reason,
        gateway::{HttpRouteRulesFilters, recast},
    },
    common::{Invalid, invalid, text::quoted},
    compile::fields::{all, is_plain_text, optional},
    ir::{
        Cors, ExternalAuth, HeaderModifier, HeaderModifiers, Host, Mirror, PathMatch, Port, Redirect, RedirectStatus,
        Rewrite, Scheme, Token, escapes,
    },
};

#[derive(Default)]
pub struct Filters {
    pub edits: HeaderModifiers,
    /// The redirect's path is left unset here, and is held in `path`.
    pub redirect: Option<Redirect>,
    /// This edit applies to the redirect if there is one, and otherwise to the request that goes upstream.
    pub path: Option<PathEdit>,
    pub mirrors: Vec<Mirror>,
    pub cors: Option<Cors>,
    pub external_auth: Option<ExternalAuth>,
    /// Each entry is a RoutePolicy that an `ExtensionRef` filter names, with the path of that filter.
    pub policies: Vec<(Key, FieldPath)>,
}

pub struct PathEdit {
    is_whole: bool,
    text: String,
    pub at: FieldPath,
}

impl PathEdit {
    fn new(whole: &Option<String>, prefix: &Option<String>, at: FieldPath, findings: &mut Findings) -> Option<Self> {
        match (whole, prefix) {
            (Some(text), None) | (None, Some(text)) if text.is_empty() || PathMatch::literal(text).is_ok() => {
                Some(Self { is_whole: whole.is_some(), text: text.clone(), at })
            }
            _ => findings.invalid(
                at,
                "the path modifier needs exactly one path that starts with `/`; set either `replaceFullPath` or \
                 `replacePrefixMatch`",
            ),
        }
    }

    /// Builds the regex rewrite for a rule that matches `matched`. A prefix is replaced by whole segments, so that no
    /// slash is doubled or lost.
    pub fn rewrite(&self, matched: &PathMatch) -> Result<Rewrite, Invalid> {
        let text = self.text.replace('\\', r"\\");
        let (pattern, substitution) = match (matched, text.trim_end_matches('/')) {
            _ if self.is_whole => ("^/.*$".to_owned(), if text.is_empty() { "/".to_owned() } else { text.clone() }),
            (PathMatch::Prefix(_), start) => ("^/".to_owned(), format!("{start}/")),
            (PathMatch::Segments(prefix), "") => (format!("^{}/?", escapes::path_pattern(prefix)), "/".to_owned()),
            (PathMatch::Segments(prefix), start) => (format!("^{}", escapes::path_pattern(prefix)), start.to_owned()),
            _ => return invalid!("only a `PathPrefix` match has a prefix to replace; use one, or `ReplaceFullPath`"),
        };
        Rewrite::new(pattern.parse()?, &substitution)
    }
}

/// Returns `None` if any filter cannot be built, since that filter may be the one that protects the backend.
pub fn compile(
    written: &[HttpRouteRulesFilters],
    namespace: &str,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Filters> {
    let mut filters = Filters::default();
    all(written.iter().enumerate().map(|(index, filter)| {
        let is_repeat = written[..index].iter().any(|earlier| earlier.r#type == filter.r#type);
        if is_repeat && !matches!(filter.r#type, Type::RequestMirror | Type::ExtensionRef) {
            return findings.invalid(at.index(index), "this type of filter is given twice; merge the two filters");
        }
        filters.add(filter, namespace, &at.index(index), findings)
    }))?;
    let has = |kind| written.iter().any(|filter| filter.r#type == kind);
    if has(Type::RequestRedirect) && has(Type::UrlRewrite) {
        return findings.invalid(at.clone(), "`RequestRedirect` and `URLRewrite` exclude each other; keep one");
    }
    Some(filters)
}

impl Filters {
    fn add(
        &mut self,
        filter: &HttpRouteRulesFilters,
        namespace: &str,
        at: &FieldPath,
        findings: &mut Findings,
    ) -> Option<()> {
        match (&filter.r#type, filter) {
            (Type::RequestHeaderModifier, HttpRouteRulesFilters { request_header_modifier: Some(written), .. }) => {
                self.edits.request =
                    edits(written, Some(&mut self.edits.host), &at.key("requestHeaderModifier"), findings)?;
            }
            (Type::ResponseHeaderModifier, HttpRouteRulesFilters { response_header_modifier: Some(written), .. }) => {
                self.edits.response = edits(&recast(written)?, None, &at.key("responseHeaderModifier"), findings)?;
            }
            (Type::RequestRedirect, HttpRouteRulesFilters { request_redirect: Some(written), .. }) => {
                let at = at.key("requestRedirect");
                self.redirect = Some(redirect(written, &at, findings)?);
                self.path = optional(written.path.as_ref(), |it| {
                    PathEdit::new(&it.replace_full_path, &it.replace_prefix_match, at.key("path"), findings)
                })?;
            }
            (Type::UrlRewrite, HttpRouteRulesFilters { url_rewrite: Some(written), .. }) => {
                let at = at.key("urlRewrite");
                let host =
                    optional(written.hostname.as_deref(), |it| findings.check(at.key("hostname"), exact_hostname(it)))?;
                self.edits.host = host.or(self.edits.host.take());
                self.path = optional(written.path.as_ref(), |it| {
                    PathEdit::new(&it.replace_full_path, &it.replace_prefix_match, at.key("path"), findings)
                })?;
            }
            (Type::RequestMirror, HttpRouteRulesFilters { request_mirror: Some(written), .. }) => {
                self.mirrors.extend(mirror(written, namespace, &at.key("requestMirror"), findings)?);
            }
            (Type::Cors, HttpRouteRulesFilters { cors: Some(written), .. }) => {
                self.cors = Some(cors(written, &at.key("cors"), findings)?)
            }
            (Type::ExternalAuth, HttpRouteRulesFilters { external_auth: Some(written), .. }) => {
                self.external_auth =
                    Some(external_auth::compile(written, namespace, &at.key("externalAuth"), findings)?);
            }
            (Type::ExtensionRef, HttpRouteRulesFilters { extension_ref: Some(it), .. }) => {
                let at = at.key("extensionRef");
                let written = WrittenRef { group: Some(&it.group), kind: Some(&it.kind), namespace, name: &it.name };
                let policy = written.to_one_of(&[Kind::RoutePolicy], at.clone()).target;
                let policy =
                    policy.map_err(|message| findings.refuse(Reason::InvalidKind, at.clone(), message)).ok()?;
                self.policies.push((policy, at));
            }
            _ => return findings.invalid(at.clone(), "the settings of this type of filter are missing; add them"),
        }
        Some(())
    }
}

/// Compiles a header modifier. Envoy rejects a whole route configuration that modifies `Host`, so setting a request's
/// `Host` becomes a host rewrite.
fn edits(
    written: &HttpRouteRulesFiltersRequestHeaderModifier,
    mut host: Option<&mut Option<Host>>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<HeaderModifier> {
    const MAX_VALUE_LEN: usize = 4096;
    const MAX_EDITS: usize = 256;
    let mut edits = HeaderModifier::default();
    let set = written.set.iter().flatten().map(|it| ("set", &it.name, it.value.as_str())).enumerate();
    let add = written.add.iter().flatten().map(|it| ("add", &it.name, it.value.as_str())).enumerate();
    let remove = written.remove.iter().flatten().map(|name| ("remove", name, "")).enumerate();
    for (index, (list, name, value)) in set.chain(add).chain(remove) {
        let at = at.key(list).index(index);
        let name: Token = findings.check(at.clone(), name.parse())?;
        if index >= MAX_EDITS || value.len() > MAX_VALUE_LEN || value.contains(|c: char| c.is_control() && c != '\t') {
            return findings.invalid(
                at,
                format!(
                    "the header's value is too long or holds a control character, or the list has more than \
                     {MAX_EDITS} entries; write each value as one line of up to 4096 characters, or shorten the list"
                ),
            );
        }
        match (list, name.as_str().eq_ignore_ascii_case("host"), &mut host) {
            ("set", true, Some(host)) => **host = Some(findings.check(at, exact_hostname(value))?),
            (_, true, _) => {
                return findings
                    .invalid(at, "the `Host` header can only be set, and only on a request; use `URLRewrite`");
            }
            ("set", ..) => edits.set.push((name, value.to_owned())),
            ("add", ..) => edits.add.push((name, value.to_owned())),
            _ => edits.remove.push(name),
        }
    }
    Some(edits)
}

fn redirect(
    written: &HttpRouteRulesFiltersRequestRedirect,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Redirect> {
    let status = findings.check(at.key("statusCode"), RedirectStatus::from_code(written.status_code.unwrap_or(302)))?;
    Some(Redirect {
        scheme: written.scheme.as_ref().map(|it| {
            if *it == HttpRouteRulesFiltersRequestRedirectScheme::Https { Scheme::Https } else { Scheme::Http }
        }),
        host: optional(written.hostname.as_deref(), |it| findings.check(at.key("hostname"), exact_hostname(it)))?,
        port: optional(written.port, |port| findings.check(at.key("port"), Port::new(port)))?,
        path: None,
        status,
        strip_query: false,
        inherits_listener_port: true,
        location: None,
    })
}

/// Compiles a request mirror. Returns `Some(None)` if its backend cannot be used, and the rule then serves without it.
fn mirror(
    written: &HttpRouteRulesFiltersRequestMirror,
    namespace: &str,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Option<Mirror>> {
    let fraction = written.fraction.as_ref().map(|it| (it.numerator, it.denominator.unwrap_or(100)));
    let (numerator, denominator) = fraction.unwrap_or((written.percent.unwrap_or(100), 100));
    if denominator < 1 || !(0..=denominator).contains(&numerator) {
        return findings
            .invalid(at.clone(), "the fraction of requests to mirror is out of range; use 0 to 100 percent");
    }
    let per_million = u32::try_from(i64::from(numerator) * 1_000_000 / i64::from(denominator)).ok()?;
    let it = &written.backend_ref;
    let backend = WrittenRef {
        group: it.group.as_deref(),
        kind: it.kind.as_deref(),
        namespace: it.namespace.as_deref().unwrap_or(namespace),
        name: &it.name,
    };
    Some(upstream(&backend, it.port, at.key("backendRef"), findings).map(|upstream| Mirror {
        upstream,
        per_million,
        request: None,
    }))
}

pub fn cors(written: &HttpRouteRulesFiltersCors, at: &FieldPath, findings: &mut Findings) -> Option<Cors> {
    let (mut origins, mut origin_patterns) = (Vec::new(), Vec::new());
    for (index, origin) in written.allow_origins.iter().flatten().enumerate() {
        let at = at.key("allowOrigins").index(index);
        if !is_plain_text(origin) {
            return findings.invalid(
                at,
                format!("{} is not an origin; write one such as `https://*.a.example`, or `*`", quoted(origin)),
            );
        }
        // Browsers omit the default port from `Origin`.
        let origin = origin.strip_suffix(if origin.starts_with("https:") { ":443" } else { ":80" }).unwrap_or(origin);
        match origin.split_once('*').filter(|_| origin != "*") {
            Some((start, end)) => {
                let pattern = format!("{}[^/:]+{}", regex_syntax::escape(start), regex_syntax::escape(end));
                origin_patterns.push(findings.check(at, pattern.parse())?);
            }
            None => origins.push(origin.to_owned()),
        }
    }
    let mut names = |list: &Option<Vec<String>>, field| {
        all(list
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, name)| findings.check(at.key(field).index(index), name.parse())))
    };
    Some(Cors {
        origins,
        origin_patterns,
        methods: names(&written.allow_methods, "allowMethods")?,
        headers: names(&written.allow_headers, "allowHeaders")?,
        expose_headers: names(&written.expose_headers, "exposeHeaders")?,
        credentials: written.allow_credentials.filter(|allows| *allows),
        max_age_seconds: written.max_age.unwrap_or(5).max(0).unsigned_abs(),
        matches_options: false,
    })
}
