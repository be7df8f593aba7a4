//! Gives the keys of ingress-nginx's ConfigMap their verdicts, from `config_map.tsv`. A key that is not in that table
//! only tunes nginx.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{
    table::{Row, Verdict, is_off, rows},
    values,
};
use crate::{
    api::{Findings, Key, Kind, Reason, Refusal},
    compile::ingress::snippets,
    ir::{Host, Transport},
};

pub static KEYS: LazyLock<Vec<Row>> = LazyLock::new(|| rows(include_str!("config_map.tsv")));

pub fn find(key: &str) -> Option<&'static Row> {
    KEYS.iter().find(|it| it.name == key)
}

pub struct ControllerConfig {
    pub key: Key,
    pub entries: BTreeMap<String, String>,
}

impl ControllerConfig {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|it| it.trim()).filter(|it| !it.is_empty())
    }

    /// Returns the keys that matter, each with its row.
    pub fn known_keys(&self) -> impl Iterator<Item = &'static Row> {
        let rows = self.entries.keys().filter_map(|key| find(key));
        rows.filter(|row| self.get(row.name).is_some_and(|it| row.verdict != Verdict::Refused || !is_off(it)))
    }

    /// Returns why a key may guard the Ingresses and cannot be honoured.
    pub fn fault_of(&self, row: &Row) -> Option<String> {
        let value = self.get(row.name)?;
        let parsed = match row.verdict {
            Verdict::Refused => return Some(row.note.to_owned()),
            Verdict::Guard if row.name.ends_with("-snippet") => snippets::parse(value).map(drop),
            Verdict::Guard if row.name.ends_with("-range") || row.name == "block-cidrs" => {
                values::cidrs(value).map(drop)
            }
            Verdict::Guard if row.name == "global-auth-url" => {
                values::called_url(value, &"example.com".parse::<Host>().ok()?, Transport::ToForwardAuth).map(drop)
            }
            _ => Ok(()),
        };
        parsed.err().map(|it| it.0)
    }

    /// Returns a refusal for each key that makes the fleet's Ingresses answer 500.
    pub fn refusals(&self) -> impl Iterator<Item = Refusal> {
        self.known_keys().filter_map(|row| {
            let message = format!(
                "`{}` of {} cannot be honoured: {}. The fleet's Ingresses answer 500 until `ingressNginxConfigMap` names a ConfigMap without it",
                row.name, self.key, self.fault_of(row)?
            );
            Some(Refusal::without_field(Reason::Unsupported, message))
        })
    }

    /// Returns what the fleet's verdict says about its ConfigMap.
    pub fn findings(&self) -> Findings {
        const FIELD: &str = "spec.ingressNginxConfigMap";
        let mut findings =
            Findings { refusals: self.refusals().map(|it| it.at(FIELD)).collect(), ..Findings::default() };
        for row in self.known_keys().filter(|it| it.verdict == Verdict::NoEffect) {
            findings.warn(FIELD, format!("`{}` of {} has no effect, since {}", row.name, self.key, row.note));
        }
        findings
    }

    /// Returns the ConfigMaps of headers that this one names.
    pub fn references(&self) -> impl Iterator<Item = Key> {
        let names = ["add-headers", "proxy-set-headers"].into_iter().filter_map(|it| self.get(it));
        let names = names.filter_map(|it| values::object_name(it, &self.key.name.namespace).ok());
        names.map(|name| Key { kind: Kind::ConfigMap, name })
    }
}
