//! The code on the manual's pages is the code that is compiled.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn unindented(code: &str) -> String {
    code.lines().map(str::trim_start).collect::<Vec<_>>().join("\n")
}

/// Each block of Rust, with the file that the comment before it names.
fn quotations() -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for page in files_in("docs/examples").chain([root().join("docs/debugging.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let parts: Vec<_> = text.split("```rust\n").collect();
        for pair in parts.windows(2) {
            let named = pair[0].strip_suffix(" -->\n").and_then(|before| before.rsplit_once("<!-- "));
            let (_, file) = named.unwrap_or_else(|| panic!("a block in {} names no file", page.display()));
            found.push((root().join(file), pair[1].split("```").next().unwrap().to_owned()));
        }
    }
    found
}

#[test]
fn each_block_of_rust_is_in_the_file_that_it_names() {
    for (file, code) in quotations() {
        let source = fs::read_to_string(&file).unwrap();
        assert!(unindented(&source).contains(&unindented(&code)), "{} no longer has:\n{code}", file.display());
    }
}

#[test]
fn each_example_is_shown_whole() {
    let quotations = quotations();
    for file in files_in("examples/kernels/src").filter(|it| !it.ends_with("lib.rs") && !it.ends_with("corners.rs")) {
        let source = fs::read_to_string(&file).unwrap();
        assert!(quotations.iter().any(|(_, code)| *code == source), "no page has all of {}", file.display());
    }
}
