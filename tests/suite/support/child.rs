//! Tests that need a process of their own: drivers and the environment are process-wide.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::built_chips;

const IN_CHILD: &str = "WAVETILE_TEST_CHILD";

pub fn fake_hip() -> PathBuf {
    let library = std::env::current_exe().unwrap().with_file_name("libwavetile_fake_hip.so");
    assert!(library.exists(), "needs {}, which Cargo builds beside this binary", library.display());
    library
}

/// This binary again.
pub struct Child {
    pub command: Command,
    pub scratch: TempDir,
}

impl Child {
    pub fn new() -> Child {
        Child::of(Command::new(std::env::current_exe().unwrap()))
    }

    #[cfg(not(feature = "link-hip"))]
    pub fn with_no_variables() -> Child {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env_clear();
        Child::of(command)
    }

    fn of(mut command: Command) -> Child {
        command.env(IN_CHILD, "1").arg("--nocapture");
        Child { command, scratch: TempDir::new().unwrap() }
    }

    /// With the fake HIP in place of any other, and these chips as its devices.
    pub fn on_fake_hip(chips: &str) -> Child {
        let mut child = Child::new();
        let folder = child.scratch.path().join("lib");
        std::fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(fake_hip(), folder.join("libamdhip64.so.7")).unwrap();
        child.command.env("LD_LIBRARY_PATH", folder).env("FAKE_HIP_CHIPS", chips).env("CUDA_VISIBLE_DEVICES", "");
        child.command.env_remove("WAVETILE_DEVICE").env_remove("ROCM_PATH");
        child
    }

    /// With two fake GPUs of a chip that has kernels.
    pub fn on_two_fake_gpus() -> Child {
        let chip = *built_chips().first().expect("needs an AMD chip in WAVETILE_ARCH");
        Child::on_fake_hip(&format!("{chip},{chip}"))
    }

    /// On the GPU under test, or on fake ones in place of the emulator.
    pub fn on_a_gpu() -> Child {
        let info = super::device().info().clone();
        if info.is_emulated() { Child::on_fake_hip(&format!("{0},{0}", info.target)) } else { Child::new() }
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
    }
}

/// Runs the calling test again in `child`, where this runs `body`.
pub fn in_child<F: FnOnce()>(child: impl FnOnce() -> Child, body: F) {
    if std::env::var_os(IN_CHILD).is_some() {
        return body();
    }
    // A closure's type is named for the function that it is in.
    let test = std::any::type_name::<F>().trim_end_matches("::{{closure}}").split_once("::").unwrap().1;
    child().run(&["--exact", test]);
}
