//! The `wavetile` binary, run as a user runs it, on the default device.

mod bench;
mod composable_kernel;
mod draw;
mod experts;
mod matmul;
mod outputs;
mod plan;
mod projects;
mod quantized;
mod released;
mod run;
mod selftest;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// An empty working directory, which is removed with this.
struct Folder(PathBuf, #[expect(dead_code, reason = "kept for its drop")] TempDir);

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Folder {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Folder(folder.path().into(), folder)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.join(name)).unwrap()
    }

    fn run(&self, line: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetile"));
        command.args(line.split_whitespace()).current_dir(&self.0).env("WAVETILE_TUNING", "off");
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// What a command that must succeed prints.
    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(0), "{line}: {ran:#?}");
        ran.stdout
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, cause: &str) -> Ran {
        let ran = self.run(line);
        assert!(
            ran.code == Some(code) && ran.stderr.contains(cause),
            "{line}: expected {code} and {cause:?}: {ran:#?}"
        );
        ran
    }
}

fn default_device() -> wavetile::DeviceInfo {
    wavetile::Device::from_env().unwrap().info().clone()
}

#[test]
fn devices_lists_the_emulated_chips_and_marks_the_default() {
    let folder = Folder::new();
    assert!(folder.succeeds("devices").contains("emu:gfx950"));
    let devices: Vec<serde_json::Value> = serde_json::from_str(&folder.succeeds("devices --json")).unwrap();
    let default: Vec<_> = devices.iter().filter(|device| device["default"] == true).collect();
    assert_eq!((default.len(), &default[0]["id"]), (1, &default_device().id.into()));
    assert!(folder.succeeds("devices --kernels").contains("256x"));
}

#[test]
fn a_device_that_is_missing_is_an_error() {
    let folder = Folder::new();
    folder.fails("batched-gemm --device hip:999", 1, "cannot open hip:999");
    folder.fails("batched-gemm --device tpu", 2, "unknown device");
    folder.fails("", 2, "Usage");
    folder.fails("benchmark", 2, "bench");
}
