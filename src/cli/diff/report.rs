//! This module compares two sides, and prints the result in each format.

use std::{collections::BTreeSet, path::Path};

use serde::Serialize;

use super::side::{Pin, Side};
use crate::{
    api::Location,
    cli::review::{self, Annotation, Cause, Gap},
    common::text::counted,
    inspect::diff::{Diff, Entry, Severity},
};

/// A comment on a pull request may hold 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    diff: Diff,
    not_judged: Vec<Gap>,
    pinned: Vec<Pin>,
    #[serde(skip)]
    new: Side,
}

impl Report {
    pub fn new(old: Side, mut new: Side, is_in_cluster: bool) -> Self {
        let pinned = match &mut new {
            Side::Files(files) if is_in_cluster => files.apply_in(&old.memory()),
            _ => Vec::new(),
        };
        let diff = Diff::new(old.routing(), new.routing());
        Self { not_judged: gaps_of_change(&old, &new, &diff), diff, pinned, new }
    }

    pub fn is_fine(&self) -> bool {
        self.diff.is_empty() && !self.not_judged.iter().any(Gap::is_blocking)
    }

    fn summary(&self) -> String {
        match review::incomplete_summary(&self.not_judged) {
            Some(rest) if self.diff.is_empty() && !self.is_fine() => format!("{rest} The rest shows no difference."),
            Some(rest) => format!("{} {rest}", self.diff.summary()),
            None => self.diff.summary(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = review::section(&self.not_judged);
        if !self.pinned.is_empty() {
            let pins = self.pinned.iter().map(|it| format!("= {}", pin_message(it)));
            lines.extend(["Pinned fleets".to_owned()].into_iter().chain(pins).chain([String::new()]));
        }
        lines.extend(self.diff.lines());
        lines
    }

    pub fn text(&self) -> String {
        self.lines().into_iter().chain([self.summary()]).map(|it| it + "\n").collect()
    }

    pub fn annotations(&self) -> String {
        let mut all: Vec<_> = self.not_judged.iter().map(Gap::annotation).collect();
        all.extend(self.pinned.iter().map(|it| Annotation {
            severity: Severity::Notice,
            title: "Pinned fleet".to_owned(),
            message: pin_message(it),
            place: it.place.clone(),
        }));
        for (title, entries) in self.diff.sections() {
            if entries.is_empty() {
                all.push(Annotation {
                    severity: Severity::Notice,
                    title: title.clone(),
                    message: title.clone(),
                    place: None,
                });
            }
            all.extend(entries.into_iter().map(|Entry { severity, lines, resource, source }| {
                let of_rule = source.filter(|it| it.line > 0 && self.new.files().is_some());
                let of_rule = of_rule.map(|it| Location { file: Path::new(&it.file).into(), line: Some(it.line) });
                let place = of_rule.or_else(|| self.new.place_of(resource?));
                Annotation { severity, title: title.clone(), message: lines.join("\n"), place }
            }));
        }
        Annotation::report(all, &self.summary())
    }

    /// Formats the diff for a pull request. Text from manifests appears only inside the code fence, and never at the start
    /// of a line, where it could close the fence.
    pub fn markdown(&self) -> String {
        let (lines, mut bytes) = (self.lines(), 0);
        let shown: Vec<_> = lines
            .iter()
            .take_while(|line| {
                bytes += line.len() + 1;
                bytes <= MAX_MARKDOWN_BYTES
            })
            .map(String::as_str)
            .collect();
        let rest = match lines.len() - shown.len() {
            0 => String::new(),
            more => format!("\n{} left out; `fleetgate diff` prints them all.\n", counted(more, "more line")),
        };
        let details = if lines.is_empty() {
            String::new()
        } else {
            format!("\n```diff\n{}\n```\n{rest}", shown.join("\n").trim_end())
        };
        format!("**{}**\n{details}", self.summary())
    }
}

fn pin_message(Pin { resource, fleet, .. }: &Pin) -> String {
    format!("{resource} stays on {fleet}, since the cluster has pinned it there; set `spec.fleet` to move it")
}

/// Returns what the comparison of two sides cannot show. Each resource is listed once, with its most serious gap.
fn gaps_of_change(old: &Side, new: &Side, diff: &Diff) -> Vec<Gap> {
    let (old_gaps, new_gaps) = (old.gaps(), new.gaps());
    let mut all = Vec::new();
    let both = old.files().zip(new.files());
    if let Some((old, new)) = both {
        all.extend(review::changes_of_skipped([&old_gaps, &new_gaps]));
        let inputs = [old, new].map(|it| (&it.input, &it.engine));
        all.extend(review::changes_of_content(inputs));
        all.extend(review::changes_of_certificates(&old.input, &new.input, &new.engine));
        all.extend(review::unfollowed_edits(inputs, diff));
    } else if let Some(files) = old.files().or(new.files()) {
        all.extend(review::unchecked_content(&files.input));
    }
    // The diff itself shows a refusal that comes or goes, so only one that hides a resource on both sides is a gap.
    for (side, gaps, other) in [(new, &new_gaps, old), (old, &old_gaps, new)] {
        let placements = other.routing().placements.iter().filter(|it| it.reason.is_empty());
        let mut accepted: BTreeSet<_> = placements.filter_map(|it| Some(it.resource.as_ref()?.to_string())).collect();
        let verdicts = other.files().into_iter().flat_map(|it| it.engine.verdicts());
        accepted.extend(verdicts.filter(|it| it.is_accepted()).map(|it| it.key.to_string()));
        let unresolved = side.files().into_iter().flat_map(|it| review::unresolved_references(&it.engine, gaps));
        all.extend(unresolved.filter(|it| !accepted.contains(&it.subject)));
    }
    all.extend(new_gaps.into_iter().chain(old_gaps));
    if both.is_some_and(|(old, new)| old.has_resources_of(new)) {
        all.retain(|it| it.cause != Cause::Absent);
    }
    all.sort_by_key(|it| it.cause);
    let mut listed = BTreeSet::new();
    all.retain(|it| listed.insert(it.subject.clone()));
    all
}
