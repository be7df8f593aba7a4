//! This module writes the Markdown that the pages of the reference share.

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| format!("| {} |\n", row.map(|text| cell(&text)).join(" | ")));
    format!("| {} |\n{}|\n{}", headings.join(" | "), "|---".repeat(N), rows.collect::<String>())
}

/// Escapes `|`, which would end the cell, and `<` outside code spans, which would start an HTML tag.
fn cell(text: &str) -> String {
    let escape = |(index, part): (usize, &str)| part.replace('<', if index % 2 == 0 { "&lt;" } else { "<" });
    text.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`").replace('|', "\\|")
}

/// Returns a link to a heading on the same page, by the anchor that GitHub gives the heading.
pub fn link(text: &str, heading: &str) -> String {
    let anchor =
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "");
    format!("[{text}](#{anchor})")
}
