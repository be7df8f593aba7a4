//! The messages of the admin API. The offline commands work on them too, so that they answer as a server would.

use std::fmt;

tonic::include_proto!("fleetgate.admin.v1");

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/admin_descriptors.bin"));

/// The values of [`Rule::role`].
pub mod role {
    pub const ROUTE: &str = "Route";
    pub const INHERITED: &str = "Inherited";
    pub const PREFLIGHT: &str = "Preflight";
    pub const OPTIONS: &str = "Options";
    pub const PRE_ROUTE: &str = "Guard";
    pub const CONFLICT_LOSER: &str = "Beaten";
}

/// The values of [`Action::kind`].
pub mod action {
    pub const FORWARD: &str = "Forward";
    pub const REDIRECT: &str = "Redirect";
    pub const MOCK: &str = "Mock";
    pub const RESPOND: &str = "Respond";
    pub const OAUTH2_ENDPOINT: &str = "Login";
    pub const PREFLIGHT: &str = "Preflight";
    pub const REFUSE: &str = "Refuse";
    pub const CLOSED: &str = "Closed";
}

/// The values of [`PathMatch::kind`] and [`Condition::kind`].
pub mod matching {
    pub const EXACT: &str = "Exact";
    pub const TEMPLATE: &str = "Template";
    pub const REGEX: &str = "Regex";
    pub const PREFIX: &str = "Prefix";
    pub const SEGMENTS: &str = "Segments";
    pub const PRESENT: &str = "Present";
}

/// The values of [`Policy::kind`] that the code tests for.
pub mod policy {
    pub const CLIENT_CERTIFICATE: &str = "client-certificate";
    pub const CLIENT_SUBJECT: &str = "client-subject";
    pub const OAUTH2: &str = "oauth2";
    pub const AUTHORIZER: &str = "authorizer";
    pub const JWT: &str = "jwt";
    pub const OIDC: &str = "oidc";
    pub const EXTERNAL_AUTH: &str = "external-auth";
    pub const FORWARD_AUTH: &str = "forward-auth";
    pub const BASIC_AUTH: &str = "basic-auth";
    pub const API_KEY: &str = "api-key";
    pub const IP_FILTER: &str = "ip-filter";
    pub const RATE_LIMIT: &str = "rate-limit";
    /// This kind replaces that of a guard which a request is exempt from.
    pub const OPEN: &str = "open";
    pub const CORS: &str = "cors";
    pub const AUTH: [&str; 10] = [
        CLIENT_CERTIFICATE,
        CLIENT_SUBJECT,
        OAUTH2,
        OIDC,
        AUTHORIZER,
        EXTERNAL_AUTH,
        FORWARD_AUTH,
        BASIC_AUTH,
        API_KEY,
        JWT,
    ];
    pub const OTHER_GUARDS: [&str; 2] = [IP_FILTER, RATE_LIMIT];
}

pub fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl Policy {
    pub fn is_auth(&self) -> bool {
        policy::AUTH.contains(&self.kind.as_str())
    }

    pub fn is_guard(&self) -> bool {
        self.is_auth() || policy::OTHER_GUARDS.contains(&self.kind.as_str())
    }
}

impl Routing {
    pub fn fleet(&self, id: &str) -> Option<&FleetRouting> {
        self.fleets.iter().find(|fleet| fleet.id == id)
    }

    pub fn placement(&self, resource: &Resource) -> Option<&Placement> {
        self.placements.iter().find(|it| it.resource.as_ref() == Some(resource))
    }
}

impl FleetRouting {
    /// Returns every virtual host, with the port of its route table.
    pub fn hosts(&self) -> impl Iterator<Item = (u32, &VirtualHost)> {
        self.tables.iter().flat_map(|table| table.hosts.iter().map(|host| (table.port, host)))
    }
}

impl Rule {
    /// Tells whether the rule only answers 404 to keep its requests from a broader rule.
    pub fn is_hidden(&self) -> bool {
        self.action.as_ref().is_some_and(|it| it.status == 404 && it.kind == action::REFUSE)
    }

    /// Tells whether Envoy has the rule and a user wrote it, for this host or for a broader one.
    pub fn is_written(&self) -> bool {
        self.role == role::ROUTE || self.role == role::INHERITED
    }

    pub fn takes(&self, method: &str) -> bool {
        self.methods.is_empty() || self.methods.iter().any(|it| it == method)
    }

    pub fn summary(&self) -> &str {
        self.action.as_ref().map_or("", |action| &action.summary)
    }

    /// Returns the rule's resource, with its file and line if they are known.
    pub fn author(&self) -> String {
        let resource = self.resource.as_ref().map_or("the fleet's own settings".to_owned(), ToString::to_string);
        match self.source.as_ref().filter(|it| !it.file.is_empty()) {
            Some(Source { file, line: 0, .. }) => format!("{resource} ({file})"),
            Some(Source { file, line, .. }) => format!("{resource} ({file}:{line})"),
            None => resource,
        }
    }

    /// Returns the path and the conditions that the rule matches.
    pub fn target(&self) -> String {
        let headers = self.headers.iter().map(|it| format!(" [{it}]"));
        let queries = self.queries.iter().map(|it| format!(" [?{it}]"));
        self.path.iter().map(ToString::to_string).chain(headers).chain(queries).collect()
    }
}

/// Formats a list of methods, or returns `ANY` if it is empty. HEAD usually accompanies GET, so the two together are
/// shown as `GET`.
pub fn methods(names: &[String]) -> String {
    let standard = crate::ir::Method::STANDARD;
    match names.len() {
        0 => "ANY".to_owned(),
        _ if names == ["GET", "HEAD"] => "GET".to_owned(),
        count if count == standard.len() && names.iter().all(|it| standard.contains(&it.as_str())) => "ALL".to_owned(),
        _ => names.join(","),
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", methods(&self.methods), self.target())
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Display for PathMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.as_str() {
            matching::PREFIX => write!(f, "{}*", self.text),
            matching::SEGMENTS => write!(f, "{}(/*)", self.text),
            matching::REGEX => write!(f, "~{}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = if self.is_negated { "!" } else { "" };
        match self.kind.as_str() {
            matching::PRESENT => write!(f, "{not}{}", self.name),
            matching::REGEX => write!(f, "{}{not}~{}", self.name, self.value),
            _ => write!(f, "{}{not}={}", self.name, self.value),
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.address.is_empty() { "an unusable backend" } else { &self.address })?;
        if !self.external_name.is_empty() {
            write!(f, " at {}", self.external_name)?;
        }
        if !self.via.is_empty() {
            write!(f, " via {}", self.via)?;
        }
        if self.weight > 0 { write!(f, " (weight {})", self.weight) } else { Ok(()) }
    }
}
