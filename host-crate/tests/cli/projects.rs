//! `new` and `doctor`. The script `.ci/steps/30-new-project` builds and tests a new project.

use std::fs;
use std::process::Command;

use crate::Folder;

impl Folder {
    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The dependencies of a project's program on wavetile's crates, as Cargo reads them.
    fn dependencies(&self, project: &str) -> Vec<serde_json::Value> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(self.0.join(project));
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let all = metadata["packages"].as_array().unwrap().iter().flat_map(|it| it["dependencies"].as_array().unwrap());
        let ours: Vec<_> = all.filter(|it| it["name"].as_str().unwrap().starts_with("wavetile")).cloned().collect();
        assert_eq!(ours.len(), 3);
        ours
    }
}

#[test]
fn a_project_takes_wavetile_from_where_it_was_built_with_the_tested_versions() {
    let folder = Folder::new();
    fs::create_dir(folder.0.join("below")).unwrap();
    folder.succeeds("new below/my_gpu-2/");
    let dependencies = folder.dependencies("below/my_gpu-2");
    let host = dependencies.iter().find(|it| it["name"] == "wavetile").unwrap();
    assert_eq!(host["path"], env!("CARGO_MANIFEST_DIR"));
    assert_eq!(host["uses_default_features"], false);
    assert!(folder.text("below/my_gpu-2/build.rs").contains("\"my_gpu-2-kernels\""));
    let lock = folder.text("below/my_gpu-2/Cargo.lock");
    assert!(lock.contains("name = \"half\"") && !lock.contains("name = \"wavetile"), "{lock}");
}

#[test]
fn flags_choose_another_source_and_stay_text() {
    let folder = Folder::new();
    folder.succeeds("new pinned --git file:///srv/PROJECT.git --rev v1\"}#\\");
    for dependency in folder.dependencies("pinned") {
        let source = dependency["source"].as_str().unwrap();
        assert!(source.starts_with("git+file:///srv/PROJECT.git?rev=v1"), "{source}");
    }

    let crates = "odd\"'\\\x7f";
    for name in ["", "-build", "-emulator", "-kernel", "-macros"] {
        let unpacked = format!("{crates}/wavetile{name}-{}", env!("CARGO_PKG_VERSION"));
        fs::create_dir_all(folder.0.join(&unpacked)).unwrap();
        folder.write(&format!("{unpacked}/Cargo.toml"), "");
    }
    folder.succeeds(&format!("new patched --path {crates}"));
    assert!(folder.dependencies("patched").iter().all(|it| it["source"].as_str().unwrap().starts_with("registry+")));
    assert!(folder.text("patched/Cargo.toml").contains("[patch.crates-io]\nwavetile = { path = "));
}

#[test]
fn a_bad_request_creates_nothing_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.write("taken", "mine");
    for (line, cause) in [
        ("new taken", "already exists"),
        ("new .", "cannot name a project"),
        ("new 3d", "start with a letter"),
        ("new Capital", "a to z"),
        ("new a--b", "joined by"),
        ("new quote\"", "a to z"),
        ("new wavetile_kernel", "already uses it"),
        ("new deps", "already uses it"),
        (&format!("new {}", "a".repeat(57)), "the limit is 56"),
        ("new absent/fine", "cannot create absent/fine"),
        ("new fine --path .", "neither a checkout"),
        ("new fine --path absent", "absent: No such file"),
        ("new fine --git host:repository", "takes a URL"),
        ("new fine --rev abc", "--git"),
        ("new fine --git file:///a --path .", "cannot be used with"),
    ] {
        folder.fails(line, 2, cause);
    }
    assert_eq!((fs::read_dir(&folder.0).unwrap().count(), folder.text("taken")), (1, "mine".into()));
}

#[test]
fn doctor_finds_what_this_build_used() {
    // A machine may have a GPU with no driver, so the exit code follows the report.
    let ran = Folder::new().run("doctor");
    for name in ["rustc", "LLVM", "rust-lld", "rust-src", "cargo", "C linker", "cache", "device", "kernels"] {
        assert!(ran.stdout.contains(&format!("ok       {name} ")), "{name}: {ran:#?}");
    }
    assert_eq!(ran.code, Some(ran.stdout.contains("MISSING").into()));
}

#[test]
fn doctor_names_each_thing_that_is_missing_and_its_remedy() {
    let folder = Folder::new();
    folder.write("file", "");
    let doctor = |settings: &[(&str, &str)], phrases: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetile"));
        let output = command.arg("doctor").current_dir(&folder.0).envs(settings.iter().copied()).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(1) && phrases.iter().all(|phrase| said.contains(phrase)), "{said}");
    };
    doctor(
        &[("PATH", "/absent"), ("RUSTC", "rustc")],
        &["missing: rustc, cargo, C linker", "rustup.rs", "install gcc"],
    );
    doctor(&[("WAVETILE_ARCH", "gfx1030")], &["missing: builds for", "choose from gfx908"]);
    doctor(&[("WAVETILE_DEVICE", "hip:999")], &["MISSING  device", "unset WAVETILE_DEVICE"]);
    doctor(&[("WAVETILE_CACHE", "file/cache")], &["MISSING  cache", "WAVETILE_CACHE"]);

    // A compiler that says what it is, and has nothing else.
    folder.write(
        "rustc",
        "#!/bin/sh\ncase $1 in -vV) echo 'release: 1.99.0' ;; *) echo /absent/toolchains/mine ;; esac\n",
    );
    assert!(Command::new("chmod").arg("+x").arg(folder.0.join("rustc")).status().unwrap().success());
    let remedies =
        ["rustup toolchain install 1.99.0", "rustup component add rust-src --toolchain mine", "rust-src=1.99.0"];
    doctor(
        &[("RUSTC", "./rustc"), ("WAVETILE_RUST_SRC", "")],
        &[&["missing: LLVM, rust-lld, rust-src"], &remedies[..]].concat(),
    );
}
