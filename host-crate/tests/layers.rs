//! Holds the crate's layers apart: a file may use its own layer and those before it, and no other.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

const LAYERS: [&str; 27] = [
    "error",
    "links",
    "device",
    "views",
    "bundle",
    "tuning",
    "tuner",
    "draw",
    "operator",
    "harness",
    "gemm::problem",
    "gemm::planner",
    "gemm::launch",
    "gemm::plan",
    "gemm::cache",
    "gemm::trial",
    "gemm::tune",
    "gemm::reference",
    "gemm::exact",
    "gemm::lent",
    "gemm",
    "quantized",
    "grouped",
    "moe",
    "reference",
    "cli",
    "fuzz",
];

/// A module's path from the crate's root, with its code: no comments, and no tests at its end.
type Module = (Vec<String>, String);

fn modules(folder: &Path, parent: &[String], found: &mut Vec<Module>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own = [parent, &[name.to_owned()]].concat();
        match name {
            "tests" | "template" | "main" => {}
            _ if path.is_dir() => modules(&path, &own, found),
            _ => {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code = code.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join(" ");
                found.push((if ["mod", "lib"].contains(&name) { parent.to_vec() } else { own }, code));
            }
        }
    }
}

/// Each whole path of the tree that starts `text`, such as `a::{b, c::d}`, and what follows the tree.
fn tree<'a>(mut path: Vec<String>, text: &'a str, found: &mut Vec<Vec<String>>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.starts_with('}') {
            rest = tree(path.clone(), rest.trim_start(), found);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches([',', ' ']);
        }
        return &rest[1..];
    }
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    match word {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "" => {}
        _ => path.push(word.into()),
    }
    rest.strip_prefix("::").map(|rest| tree(path.clone(), rest, found)).unwrap_or_else(|| {
        found.push(path);
        rest
    })
}

/// The paths in a module's code that start with `start`, less its first `skipped` bytes.
fn paths((module, code): &Module, start: &str, skipped: usize) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for (at, _) in
        code.match_indices(start).filter(|&(at, _)| !["::", "pub(in "].iter().any(|it| code[..at].ends_with(it)))
    {
        tree(module.clone(), &code[at + skipped..], &mut found);
    }
    found
}

fn layer(path: &[String]) -> Option<usize> {
    let prefix = |length: usize| LAYERS.iter().position(|layer| *layer == path[..length.min(path.len())].join("::"));
    prefix(2).or_else(|| prefix(1))
}

fn upward_imports(modules: &[Module]) -> Vec<String> {
    // Where each name that the root and `gemm` re-export is defined.
    let facades = modules.iter().filter(|(module, _)| module.is_empty() || *module == ["gemm"]);
    let exports = facades.flat_map(|it| paths(it, "pub use ", 8).into_iter().map(|home| (it.0.clone(), home)));
    let homes: HashMap<_, _> = exports.map(|(at, home)| ([&at, &home[home.len() - 1..]].concat(), home)).collect();
    let mut wrong = Vec::new();
    for module in modules.iter().filter(|(module, _)| !module.is_empty()) {
        let own = layer(&module.0).filter(|&own| LAYERS[own] != "gemm" || module.0.len() == 1);
        let own = own.unwrap_or_else(|| panic!("{} is in no layer", module.0.join("::")));
        for path in [paths(module, "crate::", 0), paths(module, "super::", 0)].concat() {
            let home = (1..=path.len()).find_map(|length| homes.get(&path[..length])).unwrap_or(&path);
            if layer(home).is_some_and(|used| used > own) && !home.iter().any(|part| part.starts_with("wavetile_")) {
                wrong.push(format!("{} uses {}", module.0.join("::"), home.join("::")));
            }
        }
    }
    wrong
}

#[test]
fn imports_point_one_way() {
    let mut all = Vec::new();
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut all);
    assert_eq!(upward_imports(&all), [""; 0]);

    let planted = |path: &str, code: &str| (path.split("::").map(String::from).collect(), code.to_owned());
    all.push(planted("device::new", "use crate::{Error, Kernel};"));
    all.push(planted("gemm::planner::new", "fn f() { super::super::Plan::new() }"));
    assert_eq!(upward_imports(&all), ["device::new uses bundle::Kernel", "gemm::planner::new uses gemm::plan::Plan"]);
}
