//! The request headers that a backend may believe, because a client cannot supply them.

/// CGI, WSGI and PHP servers turn some or all of these marks into `_`, and so confuse the spellings of a name.
const ANY_MARK: &str = "[!-/^-`|~]";
const MARK_BUT_DASH: &str = "[!-,./^-`|~]";

/// Which of those headers come from something in front of the fleet that is trusted.
#[derive(Clone, Copy)]
pub struct TrustedHeaders {
    /// This stands for `Forwarded`, `X-Forwarded-*` and `X-Real-IP`.
    pub of_proxies: bool,
    pub current_user: bool,
}

impl TrustedHeaders {
    /// The lower-case name that is removed from each request, besides those of [`Self::removed_patterns`].
    pub fn removed_name(self) -> Option<&'static str> {
        (!self.of_proxies).then_some("forwarded")
    }

    /// Regexes for the lower-case names that are removed from each request. A trusted header passes only with dashes.
    ///
    /// Each regex costs every request, so there is one unless something is trusted. Each stays below Envoy's default
    /// limit of size, and is anchored so that RE2 rejects most names at their first letter.
    pub fn removed_patterns(self) -> Vec<String> {
        let (any, other) = (ANY_MARK, MARK_BUT_DASH);
        let (mut prefixes, mut names) = (vec!["envoy", "fleetgate"], vec![format!("request{any}id")]);
        let mut misspelt = Vec::new();
        if self.of_proxies {
            misspelt.push(format!("^x{other}(?:forwarded{any}.*|real{any}ip)"));
            misspelt.push(format!("^x-(?:forwarded(?:-.*)?{other}.*|real{other}ip)"));
        } else {
            prefixes.push("forwarded");
            names.push(format!("real{any}ip"));
        }
        if self.current_user {
            misspelt.push(format!("^x(?:{other}current{any}|-current{other})user"));
        } else {
            names.push(format!("current{any}user"));
        }
        let untrusted = format!("^x{any}(?:(?:{}){any}.*|{})", prefixes.join("|"), names.join("|"));
        [untrusted].into_iter().chain(misspelt).collect()
    }
}
