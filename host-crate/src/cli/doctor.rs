//! `wavetile doctor`.

use std::fmt::Display;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use wavetile_build::{Arch, Toolchain};

use super::{Failure, Outcome, say, text};
use crate::device::{Survey, surveys};
use crate::{Device, Kernels};

/// Check what building and running kernels needs, and say how to get what is missing
#[derive(clap::Args)]
pub struct Args {}

/// What was found, or what is wrong and how to mend it.
type Finding = Result<String, String>;

pub fn run(Args {}: Args) -> Outcome {
    let findings: Vec<_> = for_building().into_iter().chain(for_running()).collect();
    for (name, finding) in &findings {
        let (verdict, words) = finding.as_ref().map_or_else(|why| ("MISSING", why), |what| ("ok", what));
        let lines: Vec<_> = words.lines().map(text::printable).collect();
        say!("{verdict:<9}{name:<12}{}", lines.join(&format!("\n{:21}", "")))?;
    }
    let missing: Vec<_> = findings.iter().filter(|(_, finding)| finding.is_err()).map(|(name, _)| *name).collect();
    if missing.is_empty() { Ok(()) } else { Err(Failure::run(format!("missing: {}", missing.join(", ")))) }
}

fn for_building() -> Vec<(&'static str, Finding)> {
    let shown = |path: wavetile_build::Result<PathBuf>| finding(path.map(|path| path.display().to_string()));
    let toolchain = Toolchain::find();
    let mut findings = vec![("rustc", finding(toolchain.as_ref().map(|found| found.version().to_owned())))];
    if let Ok(toolchain) = toolchain {
        findings.push(("LLVM", shown(toolchain.llvm())));
        findings.push(("rust-lld", shown(toolchain.linker())));
        findings.push(("rust-src", shown(toolchain.sources())));
    }
    let cache = wavetile_build::cache_folder().map(|shared| match shared {
        Some(folder) => folder.display().to_string(),
        None => "one in each project's target folder, since there is no home folder to write in".into(),
    });
    let chips = Arch::parse_list(&std::env::var("WAVETILE_ARCH").unwrap_or_default());
    let chips = chips.map(|chips| chips.iter().map(|chip| chip.name()).collect::<Vec<_>>().join(", "));
    findings.extend([
        ("cargo", version_of("cargo").ok_or_else(|| "it comes with Rust: https://rustup.rs".into())),
        (
            "C linker",
            version_of("cc").ok_or_else(|| "Rust links programs with cc. Run:\n    sudo apt install gcc".into()),
        ),
        ("cache", finding(cache)),
        ("builds for", chips.map_err(|why| format!("WAVETILE_ARCH: {why}"))),
    ]);
    findings
}

fn for_running() -> Vec<(&'static str, Finding)> {
    let vendors = [["AMD GPU", "HIP"], ["NVIDIA GPU", "CUDA"]];
    let mut findings: Vec<_> =
        vendors.into_iter().zip(surveys()).flat_map(|(names, survey)| gpus(names, survey)).collect();
    match Device::from_env() {
        Ok(device) => {
            let target = device.info().target;
            let kernels =
                Kernels::prebuilt().symbols(target).map(|all| format!("{} prebuilt for {target}", all.count()));
            findings.extend([("device", Ok(device.info().to_string())), ("kernels", finding(kernels))]);
        }
        Err(why) => findings.push((
            "device",
            Err(format!("{why}\nChoose one that `wavetile devices` lists, or unset WAVETILE_DEVICE")),
        )),
    }
    findings
}

/// A vendor's GPUs, and its library if one works.
fn gpus([gpu, library]: [&'static str; 2], survey: Survey) -> Vec<(&'static str, Finding)> {
    let mut lines: Vec<_> = survey.usable.iter().map(|info| info.to_string()).chain(survey.causes()).collect();
    lines.extend(survey.requirement());
    if survey.usable.is_empty() && survey.faults.is_empty() {
        lines.insert(
            0,
            if lines.is_empty() { "none, and the emulator needs none" } else { "none that is supported:" }.into(),
        );
    }
    let mut findings = vec![(gpu, if survey.faults.is_empty() { Ok(lines.join("\n")) } else { Err(lines.join("\n")) })];
    if let Some(origin) = survey.library {
        let passed_over: String = origin.passed_over.iter().map(|why| format!("\npassed over: {why}")).collect();
        findings.push((library, Ok(format!("{}{passed_over}", origin.path.display()))));
    }
    findings
}

fn finding(result: Result<String, impl Display>) -> Finding {
    result.map_err(|why| why.to_string())
}

/// The first line of `program --version`.
fn version_of(program: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned();
    output.status.success().then_some(line)
}
