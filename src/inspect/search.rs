//! Searches the rules for words or for a request, and returns one page of results at a time.

use xxhash_rust::xxh3::xxh3_64;

use super::{
    patterns::Patterns,
    proto::{
        self, ExplainRequest, FleetRouting, FoundRoute, Routing, Rule, SearchRoutesRequest, SearchRoutesResponse,
        Table, role,
    },
    query::Query,
    request::Request,
    router::{Router, entrances_for},
    sample,
};
use crate::ir::Method;

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;

#[derive(Clone, Copy)]
enum Place<'a> {
    Table(&'a FleetRouting, &'a Table),
    Listener(&'a FleetRouting, &'a proto::Layer4Listener),
    Unserved,
}

struct Row<'a> {
    place: Place<'a>,
    host: &'a str,
    rule: &'a Rule,
}

pub fn search(routing: &Routing, patterns: &Patterns, asked: &SearchRoutesRequest) -> SearchRoutesResponse {
    let mut query = Query::new(&asked.query);
    let fleets = routing.fleets.iter().filter(|it| asked.fleet.is_empty() || it.id == asked.fleet);
    let unserved = routing.unserved.iter().filter(|_| asked.fleet.is_empty()).flat_map(|host| {
        let written = host.rules.iter().filter(|it| it.role == role::ROUTE);
        written.map(|rule| Row { place: Place::Unserved, host: &host.name, rule })
    });
    let all: Vec<_> = fleets.flat_map(rows).chain(unserved).collect();
    let find = |query: &Query| {
        Vec::from_iter(
            all.iter().filter_map(|row| Some((query.distance(row.fleet(), row.host, row.rule, patterns)?, row))),
        )
    };
    let mut found = find(&query);
    if found.is_empty() {
        query.counts_any_host = true;
        found = find(&query);
    }
    found.sort_by_key(|(distance, _)| *distance);

    let limit = if asked.limit == 0 { DEFAULT_LIMIT } else { asked.limit.min(MAX_LIMIT) } as usize;
    let around = (!asked.around_id.is_empty()).then(|| found.iter().position(|(_, it)| it.id() == asked.around_id));
    let offset = around.flatten().map_or(asked.offset as usize, |at| at - at % limit);
    let mut router = None;
    let page = found.iter().skip(offset).take(limit).map(|(_, row)| {
        let (port, example) = match row.place {
            Place::Table(fleet, table) => {
                router.take_if(|it: &mut Router| !std::ptr::eq(it.fleet, fleet));
                (table.port, example(router.get_or_insert_with(|| Router::new(fleet, patterns)), table, row))
            }
            Place::Listener(_, listener) => (listener.port, sample::for_listener(listener)),
            Place::Unserved => {
                (0, sample::request(&sample::origin(false, row.host, 0), row.rule, methods(row.rule)[0], 0))
            }
        };
        let is_refused = matches!(row.place, Place::Unserved) || row.rule.role == role::CONFLICT_LOSER;
        let placement = row.rule.resource.as_ref().filter(|_| is_refused).and_then(|it| routing.placement(it));
        let mut rule = row.rule.clone();
        rule.hide_secrets();
        FoundRoute {
            fleet: row.fleet().to_owned(),
            port,
            host: row.host.to_owned(),
            rule: Some(rule),
            example: Some(ExplainRequest { fleet: row.fleet().to_owned(), ..example }),
            id: row.id(),
            refusal: placement.map(|it| it.message.clone()).unwrap_or_default(),
        }
    });
    SearchRoutesResponse { routes: page.collect(), total: proto::count(found.len()), offset: proto::count(offset) }
}

fn rows(fleet: &FleetRouting) -> impl Iterator<Item = Row<'_>> {
    let of_tables = fleet.tables.iter().flat_map(move |table| {
        let of_hosts = table.hosts.iter().flat_map(|host| host.rules.iter().map(|rule| (&host.name, rule)));
        let of_hosts = of_hosts.filter(|(_, rule)| rule.role == role::ROUTE || rule.role == role::CONFLICT_LOSER);
        let of_tls = table.entrances.iter().filter_map(|it| Some((&it.server_name, it.rule.as_ref()?)));
        of_hosts.chain(of_tls).map(move |(host, rule)| Row { place: Place::Table(fleet, table), host, rule })
    });
    let of_ports = fleet.layer_4_listeners.iter();
    of_tables.chain(
        of_ports
            .filter_map(move |it| Some(Row { place: Place::Listener(fleet, it), host: "*", rule: it.rule.as_ref()? })),
    )
}

impl<'a> Row<'a> {
    fn fleet(&self) -> &'a str {
        match self.place {
            Place::Table(fleet, _) | Place::Listener(fleet, _) => &fleet.id,
            Place::Unserved => "",
        }
    }

    fn id(&self) -> String {
        let port = match self.place {
            Place::Table(_, table) => table.port,
            Place::Listener(_, listener) => listener.port,
            Place::Unserved => 0,
        };
        let resource = self.rule.resource.as_ref().map(ToString::to_string).unwrap_or_default();
        let text = format!("{} {port} {} {resource} {}", self.fleet(), self.host, self.rule);
        format!("{:016x}", xxh3_64(text.as_bytes()))
    }
}

/// Returns the methods that are worth trying for a rule, with GET first.
fn methods(rule: &Rule) -> Vec<&str> {
    let usual = ["GET", "POST"].into_iter().chain(Method::STANDARD).filter(|it| rule.takes(it));
    usual.chain(rule.methods.iter().map(String::as_str)).collect()
}

/// Returns a request that the rule gets. If other rules take every sample, it returns one that the rule only matches.
fn example(router: &Router, table: &Table, Row { host, rule, .. }: &Row) -> ExplainRequest {
    let [_, secure] = entrances_for(table, &sample::name(host));
    let (origin, methods) = (sample::origin(secure.is_some(), host, table.port), methods(rule));
    let request = |method, variant| sample::request(&origin, rule, method, variant);
    let mut samples = (0..sample::VARIANTS).flat_map(|variant| methods.iter().map(move |method| (*method, variant)));
    let gets = |asked: &ExplainRequest| {
        Request::parse(asked).is_ok_and(|it| router.trace(&it).rule.is_some_and(|winner| std::ptr::eq(winner, *rule)))
    };
    let reaching = samples.by_ref().map(|(method, variant)| request(method, variant)).find(gets);
    reaching.unwrap_or_else(|| request(methods[0], 0))
}
