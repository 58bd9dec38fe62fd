//! Tests that need a process of their own: drivers and the environment are process-wide.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{built_chips, skip};

const IN_CHILD: &str = "WAVETILE_TEST_CHILD";

/// A folder that goes when this does.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Scratch {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("wavetile-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = std::env::temp_dir().join(name);
        std::fs::create_dir(&path).unwrap();
        Scratch(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// This binary again.
pub struct Child {
    pub command: Command,
    pub scratch: Scratch,
}

impl Child {
    pub fn new() -> Child {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(IN_CHILD, "1").arg("--nocapture");
        Child { command, scratch: Scratch::new() }
    }

    /// With the fake HIP in place of any other, and these chips as its devices.
    pub fn on_fake_hip(chips: &str) -> Option<Child> {
        let library = std::env::current_exe().unwrap().with_file_name("libwavetile_fake_hip.so");
        if !library.exists() || cfg!(feature = "link-hip") {
            skip("the fake HIP is not beside the test binary, or the real one is linked");
            return None;
        }
        let mut child = Child::new();
        let folder = child.scratch.path().join("lib");
        std::fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(library, folder.join("libamdhip64.so.7")).unwrap();
        child.command.env("LD_LIBRARY_PATH", folder).env("FAKE_HIP_CHIPS", chips).env("CUDA_VISIBLE_DEVICES", "");
        child.command.env_remove("WAVETILE_DEVICE");
        Some(child)
    }

    /// With two fake GPUs of a chip that has kernels.
    pub fn on_two_fake_gpus() -> Option<Child> {
        let Some(chip) = built_chips().first().copied() else {
            skip("no AMD kernels were built");
            return None;
        };
        Child::on_fake_hip(&format!("{chip},{chip}"))
    }

    /// On the GPU under test, or on fake ones in place of the emulator.
    pub fn on_a_gpu() -> Option<Child> {
        if super::device().info().is_emulated() { Child::on_two_fake_gpus() } else { Some(Child::new()) }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Child {
        self.command.env(name, value);
        self
    }

    /// Runs the tests that the arguments select, and asserts that there are some and that they pass.
    pub fn run(mut self, arguments: &[&str]) {
        let output = self.command.args(arguments).output().unwrap();
        let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success() && !out.contains("running 0 tests"), "{}\n{out}\n{err}", output.status);
        err.lines().filter_map(|line| line.strip_prefix("skipped ")).for_each(skip);
    }
}

/// Runs the calling test again in `child`, where this runs `body`.
pub fn in_child<F: FnOnce()>(child: impl FnOnce() -> Option<Child>, body: F) {
    if std::env::var_os(IN_CHILD).is_some() {
        return body();
    }
    // A closure's type is named for the function that it is in.
    let test = std::any::type_name::<F>().trim_end_matches("::{{closure}}").split_once("::").unwrap().1;
    if let Some(child) = child() {
        child.run(&["--exact", test]);
    }
}
