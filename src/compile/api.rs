//! The `API` kind. It is not served in this release; its matches are read so that they answer 500
//! and do not fall to a broader route.

use std::collections::BTreeSet;

use serde_json::Value;

use super::route::{Draft, FleetChoice, Layout, Route};
use crate::{
    model::{Action, Host, Method, PathMatch, Rule},
    resources::{
        Object, Reason,
        route::ApiSpec,
        yaml::{self, Dialect, Document},
    },
};

const OPTIONS: &str = "x-kusk";

pub fn compile(object: &Object, spec: &ApiSpec) -> Route {
    let mut findings = object.findings.clone();
    let fleet = FleetChoice::read(&spec.fleet, &mut findings);
    let message = "this release does not serve the API kind, so its operations answer 500; use a StaticRoute";
    findings.refuse(Reason::Unsupported, "spec.spec", message);

    let parsed = spec.spec.get().and_then(|text| yaml::parse::<Document>(text, Dialect::OpenApi).ok()?.pop());
    let root = parsed.map_or(Value::Null, |document| document.value);
    let draft = Draft { fleet, hosts: hosts(&root), rules: rules(&root), lacks_auth: true, layout: Layout::OpenApi };
    Route::new(object, draft, findings)
}

fn hosts(root: &Value) -> BTreeSet<Host> {
    match &root[OPTIONS]["hosts"] {
        Value::Array(hosts) if !hosts.is_empty() => {
            hosts.iter().filter_map(|host| host.as_str()?.parse().ok()).collect()
        }
        Value::Array(_) | Value::Null => BTreeSet::from([Host::any()]),
        _ => BTreeSet::new(),
    }
}

fn rules(root: &Value) -> Vec<Rule> {
    let items = root["paths"].as_object().into_iter().flatten();
    let operations = items.flat_map(|(path, item)| Method::standard().map(move |method| (path, item, method)));
    operations
        .filter_map(|(path, item, method)| {
            let operation = item.get(method.as_str().to_lowercase())?;
            let mut levels = [operation, item, root].into_iter().map(|level| &level[OPTIONS]);
            if levels.clone().find_map(|level| level["disabled"].as_bool()) == Some(true) {
                return None;
            }
            let prefix = levels.find_map(|level| level["path"]["prefix"].as_str().filter(|prefix| !prefix.is_empty()));
            let path = path_match(&format!("{}{path}", prefix.unwrap_or_default().trim_end_matches('/')))?;
            Some(Rule { path, method, action: Action::Closed })
        })
        .collect()
}

fn path_match(template: &str) -> Option<PathMatch> {
    let Some((start, rest)) = template.split_once('{') else { return PathMatch::literal(template).ok() };
    let literals = [start].into_iter().chain(rest.split('{').map(|part| part.split_once('}').map_or(part, |it| it.1)));
    literals.map(regex_syntax::escape).collect::<Vec<_>>().join("[^/]+").parse().ok().map(PathMatch::Regex)
}
