//! Compiles the `errorPages` and the `respond` of a RoutePolicy, whose bodies may come from ConfigMaps.

use std::sync::Arc;

use super::targets::local;
use crate::{
    api::{
        FieldPath, Findings, Key, Kind,
        policy::{
            RoutePolicySpec,
            common::LocalRef,
            settings::{ConfigMapRef, ErrorPage, Respond},
        },
    },
    common::{Invalid, invalid, text::quoted},
    compile::fields::{all, at_most, number_within},
    ir::{Page, Setting},
};

/// A page is repeated for each host that its policy applies to.
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_PAGES: usize = 16;

/// The responses that get one body.
#[derive(Clone)]
struct Use {
    statuses: Vec<u16>,
    setting: fn(u16, Arc<Page>) -> Setting,
    content_type: String,
}

impl Use {
    fn settings(&self, body: String) -> Result<Vec<Setting>, Invalid> {
        if body.len() > MAX_BODY_BYTES {
            return invalid!(
                "the body has {} bytes, and the limit is 64 KiB; shorten it, or link to its images and styles",
                body.len()
            );
        }
        let page = Arc::new(Page { content_type: self.content_type.clone(), body });
        Ok(self.statuses.iter().map(|status| (self.setting)(*status, page.clone())).collect())
    }
}

#[derive(Clone)]
pub struct ConfigMapPage {
    pub config_map: Key,
    pub entry: Option<String>,
    pub at: FieldPath,
    usage: Use,
}

impl ConfigMapPage {
    pub fn settings(&self, body: String) -> Result<Vec<Setting>, Invalid> {
        self.usage.settings(body)
    }

    /// A route that is meant to `respond` must not forward just because its body is missing. An error page can wait.
    pub fn without_body(&self) -> Option<Vec<Setting>> {
        self.settings(String::new()).ok().filter(|it| matches!(it[..], [Setting::Respond(..)]))
    }
}

pub struct Pages<'a> {
    policy: &'a Key,
    pub settings: Vec<Setting>,
    pub from_config_maps: Vec<ConfigMapPage>,
}

impl<'a> Pages<'a> {
    pub fn compile(policy: &'a Key, spec: &RoutePolicySpec, findings: &mut Findings) -> Self {
        let mut pages = Self { policy, settings: Vec::new(), from_config_maps: Vec::new() };
        let (at, written) = (FieldPath::from("spec.errorPages"), spec.error_pages.get().map_or(&[][..], Vec::as_slice));
        at_most(written.len(), MAX_PAGES, &at, findings);
        let mut taken = Vec::new();
        for (index, page) in written.iter().enumerate().take(MAX_PAGES) {
            pages.add_error_page(page, &mut taken, &at.index(index), findings);
        }
        if let Some(respond) = spec.respond.get() {
            pages.add_respond(respond, &"spec.respond".into(), findings);
        }
        pages
    }

    /// `taken` holds the statuses of the earlier pages.
    fn add_error_page(
        &mut self,
        page: &ErrorPage,
        taken: &mut Vec<u16>,
        at: &FieldPath,
        findings: &mut Findings,
    ) -> Option<()> {
        let status_at = at.key("status");
        if page.status.is_empty() {
            return findings.invalid(status_at, "this list is empty; add the statuses that get the page");
        }
        at_most(page.status.len(), 200, &status_at, findings)?;
        let statuses = all(page.status.iter().enumerate().map(|(index, status)| {
            let status = number_within(*status, 400..=599, status_at.index(index), findings)?;
            if taken.contains(&status) {
                return findings.invalid(status_at.index(index), format!("{status} is listed twice; keep one"));
            }
            taken.push(status);
            Some(status)
        }));
        if page.body.is_none() && page.config_map_ref.is_none() {
            return findings.invalid(at.clone(), "this page has no content; add `body` or `configMapRef`");
        }
        let content_type = content_type(&page.content_type, at, findings)?;
        let usage = Use { statuses: statuses?, setting: Setting::ErrorPage, content_type };
        self.add(usage, &page.body, &page.config_map_ref, at, findings)
    }

    fn add_respond(&mut self, respond: &Respond, at: &FieldPath, findings: &mut Findings) -> Option<()> {
        let status = number_within(respond.status, 200..=599, at.key("status"), findings)?;
        if [204, 205, 304].contains(&status) && (respond.body.is_some() || respond.config_map_ref.is_some()) {
            return findings.invalid(at.key("status"), format!("a {status} has no body; remove the body, or use 200"));
        }
        let content_type = content_type(&respond.content_type, at, findings)?;
        let usage = Use { statuses: vec![status], setting: Setting::Respond, content_type };
        self.add(usage, &respond.body, &respond.config_map_ref, at, findings)
    }

    fn add(
        &mut self,
        usage: Use,
        body: &Option<String>,
        reference: &Option<ConfigMapRef>,
        at: &FieldPath,
        findings: &mut Findings,
    ) -> Option<()> {
        match (body, reference) {
            (Some(_), Some(_)) => {
                return findings.invalid(at.clone(), "`body` and `configMapRef` exclude each other; keep one");
            }
            (body, None) => {
                self.settings.extend(findings.check(at.key("body"), usage.settings(body.clone().unwrap_or_default()))?)
            }
            (None, Some(ConfigMapRef { name, key })) => {
                let (kind, at) = (Kind::ConfigMap, at.key("configMapRef"));
                let name = local(self.policy, &LocalRef { name: name.clone() }, kind, &at, findings)?;
                self.from_config_maps.push(ConfigMapPage {
                    config_map: Key { kind, name },
                    entry: key.clone(),
                    at,
                    usage,
                });
            }
        }
        Some(())
    }
}

fn content_type(written: &Option<String>, at: &FieldPath, findings: &mut Findings) -> Option<String> {
    let text = written.as_deref().unwrap_or("text/plain; charset=utf-8");
    if text.len() > 256 || !text.bytes().all(|it| (b' '..=b'~').contains(&it)) || text.parse::<mime::Mime>().is_err() {
        let message = format!("{} is not a media type; write one such as `text/html; charset=utf-8`", quoted(text));
        return findings.invalid(at.key("contentType"), message);
    }
    Some(text.to_owned())
}
