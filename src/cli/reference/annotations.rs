//! This module writes the page about ingress-nginx's annotations and ConfigMap, from the tables that decide about them.

use super::markdown;
use crate::compile::ingress::{
    config_map::KEYS,
    table::{ANNOTATIONS, Row, Verdict},
};

fn table(heading: &str, rows: &[Row]) -> String {
    let row = |row: &Row| {
        let (verdict, note) = match row.verdict {
            Verdict::Honoured | Verdict::Guard => ("honoured", row.note.to_owned()),
            Verdict::NoEffect => ("no effect", format!("It has no effect, since {}.", row.note)),
            Verdict::Refused => ("refused", format!("{}.", row.note)),
        };
        [format!("`{}`", row.name), verdict.to_owned(), note]
    };
    markdown::table([heading, "Verdict", "Notes"], rows.iter().map(row))
}

pub fn page() -> String {
    let count = |verdicts: &[Verdict]| ANNOTATIONS.iter().filter(|it| verdicts.contains(&it.verdict)).count();
    format!(
        "# ingress-nginx\n\n[Ingress](../ingress.md#annotations) explains the verdicts, and lists the known differences.\n\n\
         ## Annotations\n\nEach name has the prefix `nginx.ingress.kubernetes.io/`. Of these {} annotations, {} are honoured, {} have no \
         effect and {} are refused. Any other is refused too.\n\n{}\n\
         ## The ConfigMap\n\nA fleet reads these keys of the ConfigMap that its `ingressNginxConfigMap` names. Any other key only tunes \
         nginx, and has no effect.\n\n{}",
        ANNOTATIONS.len(),
        count(&[Verdict::Honoured, Verdict::Guard]),
        count(&[Verdict::NoEffect]),
        count(&[Verdict::Refused]),
        table("Annotation", &ANNOTATIONS),
        table("Key", &KEYS),
    )
}

#[test]
fn every_line_of_the_tables_is_a_row_and_the_rows_are_sorted() {
    let texts =
        [include_str!("../../compile/ingress/annotations.tsv"), include_str!("../../compile/ingress/config_map.tsv")];
    for (text, rows) in texts.into_iter().zip([&*ANNOTATIONS, &*KEYS]) {
        assert_eq!(text.lines().count(), rows.len());
        assert!(rows.is_sorted_by(|a, b| a.name < b.name));
    }
}
