//! This module prints the result of `check` as text, as JSON or as annotations.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::Location,
    cli::review::{Annotation, Cause, Gap},
    common::text::counted,
    files::FileError,
    inspect::{
        diff::Severity,
        row::{Message, Row, State},
    },
};

pub struct Report<'a> {
    pub rows: Vec<Row<'a>>,
    pub gaps: Vec<Gap>,
    pub errors: Vec<FileError>,
}

impl Report<'_> {
    fn count(&self, state: State) -> usize {
        self.rows.iter().filter(|it| it.state == state).count()
    }

    fn count_gaps(&self, cause: Cause) -> usize {
        self.gaps.iter().filter(|it| it.cause == cause).count()
    }

    /// Tells whether the input routes traffic, but none of it through fleetgate.
    fn skips_everything(&self) -> bool {
        self.count_gaps(Cause::Skipped) > 0 && self.count(State::Skipped) == self.rows.len()
    }

    pub fn is_fine(&self) -> bool {
        self.errors.is_empty()
            && self.rows.iter().all(|it| it.verdict.is_accepted())
            && !self.gaps.iter().any(Gap::is_blocking)
            && !self.skips_everything()
    }

    /// Returns the gaps, except for the skipped Ingresses that have a row.
    fn gaps_without_a_row(&self) -> impl Iterator<Item = &Gap> {
        let skipped = self.rows.iter().filter(|it| it.state == State::Skipped);
        let skipped: BTreeSet<_> = skipped.map(|it| it.verdict.key.to_string()).collect();
        self.gaps.iter().filter(move |it| it.cause != Cause::Skipped || !skipped.contains(&it.subject))
    }

    pub fn summary(&self) -> String {
        let mut summary = format!("{} accepted, {} refused", self.count(State::Accepted), self.count(State::Refused));
        let others = [
            (self.count(State::ServedInPart), "served in part"),
            (self.count_gaps(Cause::Skipped), "skipped"),
            (self.count_gaps(Cause::Absent), "absent"),
            (self.count_gaps(Cause::Assumed), "assumed"),
        ];
        summary.extend(others.into_iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}")));
        if !self.errors.is_empty() {
            summary += &format!(", {}", counted(self.errors.len(), "unreadable file"));
        } else if self.skips_everything() {
            summary += "; nothing was judged";
        } else if self.rows.is_empty() && self.gaps.is_empty() {
            summary += "; no EnvoyFleet or route was found in these paths";
        }
        summary
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for Row { verdict, state, refusals, warnings } in &self.rows {
            let fleet = verdict.fleet.as_ref().filter(|_| !verdict.key.kind.is_fleet());
            let resource = fleet.map_or(verdict.key.to_string(), |fleet| format!("{} -> {fleet}", verdict.key));
            let reason = verdict.reason().map_or("", |it| it.as_str());
            lines.push(match state {
                State::Accepted => format!("accepted  {resource}"),
                State::Skipped => format!("skipped   {resource}"),
                State::ServedInPart => format!("PARTIAL   {resource} ({reason}; the rest of it is served)"),
                State::Refused => format!("REFUSED   {resource} ({reason})"),
            });
            lines.extend(refusals.iter().map(|it| format!("          {}", it.text)));
            lines.extend(warnings.iter().map(|it| format!("          warning: {}", it.text)));
        }
        lines.extend(self.gaps_without_a_row().map(Gap::line));
        lines.extend(self.errors.iter().map(|error| format!("ERROR     {error}")));
        lines.push(self.summary());
        lines.join("\n") + "\n"
    }

    pub fn annotations(&self) -> Vec<Annotation> {
        let annotation = |severity, title: &str, Message { text, place }: &Message| Annotation {
            severity,
            title: title.to_owned(),
            message: text.clone(),
            place: place.clone(),
        };
        let mut all: Vec<_> = self.errors.iter().map(Annotation::from).collect();
        for Row { verdict, state, refusals, warnings } in &self.rows {
            let extent = if *state == State::ServedInPart { "served only in part" } else { "refused" };
            all.extend(
                refusals.iter().map(|it| annotation(Severity::Error, &format!("{} is {extent}", verdict.key), it)),
            );
            all.extend(warnings.iter().map(|it| annotation(Severity::Warning, &verdict.key.to_string(), it)));
        }
        all.extend(self.gaps_without_a_row().map(Gap::annotation));
        all
    }

    pub fn json(&self) -> Value {
        let file = |place: &Location| place.file.to_string_lossy().into_owned();
        let resources = self.rows.iter().map(|Row { verdict, state, refusals, warnings }| {
            let place = refusals.first().map_or_else(|| verdict.origin.start(), |it| it.place.clone());
            let without_reason = if *state == State::Skipped { "Skipped" } else { "Accepted" };
            json!({
                "kind": verdict.key.kind.as_str(),
                "namespace": &*verdict.key.name.namespace,
                "name": &*verdict.key.name.name,
                "fleet": verdict.fleet.as_ref().map(ToString::to_string),
                "accepted": verdict.is_accepted(),
                "servedInPart": *state == State::ServedInPart,
                "reason": verdict.reason().map_or(without_reason, |reason| reason.as_str()),
                "message": verdict.message(),
                "file": place.as_ref().map(file),
                "line": place.and_then(|place| place.line),
                "warnings": Vec::from_iter(warnings.iter().map(|it| &it.text)),
            })
        });
        let errors =
            self.errors.iter().map(|it| json!({"file": file(&it.place), "line": it.place.line, "message": it.message}));
        json!({"resources": Vec::from_iter(resources), "unreadableFiles": Vec::from_iter(errors), "notJudged": self.gaps})
    }
}
