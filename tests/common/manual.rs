//! Reads the pages of the manual.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

use super::in_repository;

/// Returns the Markdown files at the top of the repository and anywhere under `docs/`.
pub fn pages() -> Vec<String> {
    let (mut pages, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(in_repository(&folder)).unwrap() {
            let path = format!("{folder}{}", entry.unwrap().file_name().to_str().unwrap());
            if path.ends_with(".md") {
                pages.push(path);
            } else if Path::new(&path).starts_with("docs") && in_repository(&path).is_dir() {
                folders.push(format!("{path}/"));
            }
        }
    }
    pages.sort();
    pages
}

/// Returns the language and the text of each fenced block.
pub fn blocks_of(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let opening = Regex::new("^( *)(```+)(.*)$").unwrap();
    let (mut lines, mut blocks) = (text.lines(), Vec::new());
    while let Some(found) = lines.find_map(|line| opening.captures(line)) {
        // Inside a list, the whole block is indented. A block with a longer fence may show a shorter one.
        let (_, [indent, fence, language]) = found.extract();
        let body = lines.by_ref().take_while(|line| line.trim() != fence);
        let body = body.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line)));
        blocks.push((language.to_owned(), body.collect()));
    }
    blocks
}

/// Returns the page and the text of each YAML block.
pub fn yaml_blocks() -> impl Iterator<Item = (String, String)> {
    pages().into_iter().flat_map(|page| {
        let blocks = blocks_of(&page).into_iter().filter(|(language, _)| language == "yaml");
        blocks.map(move |(_, text)| (page.clone(), text))
    })
}

/// Returns the file that a block is to be saved as, if its first line names one.
pub fn file_name_in(block: &str) -> Option<String> {
    Some(Regex::new(r"^# (\S+\.(?:yaml|sh))\n").unwrap().captures(block)?[1].to_owned())
}

/// Returns the metric names, without their prefix, from the rows of docs/monitoring.md that satisfy `is_wanted`.
pub fn documented_metrics(is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let page = fs::read_to_string(in_repository("docs/monitoring.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| `fleetgate_")).take_while(|line| !line.is_empty());
    let cells = table.skip(2).filter(|row| is_wanted(row)).map(|row| row.split('|').nth(1).unwrap());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}
