//! Searches the rules for words, and returns one page of results at a time.

use super::{
    proto::{self, ExplainRequest, FoundRoute, Routing, Rule, SearchRoutesRequest, SearchRoutesResponse, Table, role},
    router::entrances_for,
    sample,
};

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;

enum Place<'a> {
    Table(&'a Table),
    Listener(&'a proto::Layer4Listener),
}

pub fn search(routing: &Routing, asked: &SearchRoutesRequest) -> SearchRoutesResponse {
    let words: Vec<_> = asked.query.split_whitespace().map(str::to_lowercase).collect();
    let fleets = routing.fleets.iter().filter(|it| asked.fleet.is_empty() || it.id == asked.fleet);
    let all = fleets.flat_map(|fleet| {
        let of_tables = fleet
            .tables
            .iter()
            .flat_map(|it| rules(it).map(move |(host, rule)| (Place::Table(it), host.as_str(), rule)));
        let of_ports =
            fleet.layer_4_listeners.iter().filter_map(|it| Some((Place::Listener(it), "*", it.rule.as_ref()?)));
        of_tables.chain(of_ports).map(|(place, host, rule)| (&fleet.id, place, host, rule))
    });
    let is_wanted = |fleet: &str, host: &str, rule: &Rule| {
        let resource = rule.resource.as_ref().map(ToString::to_string).unwrap_or_default();
        let text = format!("{fleet} {host}{} {resource} {}", rule.target(), rule.summary()).to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let found: Vec<_> = all.filter(|(fleet, _, host, rule)| words.is_empty() || is_wanted(fleet, host, rule)).collect();
    let limit = if asked.limit == 0 { DEFAULT_LIMIT } else { asked.limit.min(MAX_LIMIT) };
    let page = found.iter().skip(asked.offset as usize).take(limit as usize).map(|(fleet, place, host, rule)| {
        let (port, example) = match place {
            Place::Table(table) => (table.port, example(table, host, rule)),
            Place::Listener(listener) => (listener.port, sample::for_listener(listener)),
        };
        FoundRoute {
            fleet: (*fleet).clone(),
            port,
            host: (*host).to_owned(),
            rule: Some((*rule).clone()),
            example: Some(ExplainRequest { fleet: (*fleet).clone(), ..example }),
        }
    });
    SearchRoutesResponse { routes: page.collect(), total: proto::count(found.len()) }
}

fn rules(table: &Table) -> impl Iterator<Item = (&String, &Rule)> {
    let of_hosts = table.hosts.iter().flat_map(|host| host.rules.iter().map(|rule| (&host.name, rule)));
    let of_tls = table.entrances.iter().filter_map(|it| Some((&it.server_name, it.rule.as_ref()?)));
    of_hosts.filter(|(_, rule)| rule.role == role::ROUTE).chain(of_tls)
}

fn example(table: &Table, host: &str, rule: &Rule) -> ExplainRequest {
    let [_, secure] = entrances_for(table, &sample::name(host));
    let method = if rule.takes("GET") { "GET" } else { &rule.methods[0] };
    sample::request(&sample::origin(secure.is_some(), host, table.port), rule, method, 0)
}
