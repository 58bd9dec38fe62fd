//! The peer: Triton's GEMM with the same tile.

use std::path::PathBuf;
use std::process::Command;

use wavetile::Target;
use wavetile_kernel::chip::Model;

use crate::Result;

/// M, N and K of the large tile, and its waves.
fn tile(target: Target) -> [u32; 4] {
    if target.facts().has_wmma() { [128, 128, 32, 4] } else { [256, 256, 64, 8] }
}

pub fn name(target: Target) -> String {
    let [m, n, k, _] = tile(target);
    format!("triton_f16_rc_{m}x{n}x{k}")
}

/// Its code object, if `WAVETILE_SHARED` has its script and `python3` has Triton.
pub fn compile(target: Target) -> Result<Option<Vec<u8>>> {
    let Some(shared) = std::env::var_os("WAVETILE_SHARED").map(PathBuf::from) else { return Ok(None) };
    let script = shared.join("peers/triton_gemm.py");
    let has_triton =
        || Command::new("python3").args(["-c", "import triton"]).output().is_ok_and(|it| it.status.success());
    if !script.exists() || !has_triton() {
        return Ok(None);
    }
    let object = std::env::current_exe()?.with_file_name(name(target) + ".hsaco");
    let run = Command::new("python3")
        .arg(script)
        .arg(Model::of(target).name)
        .args(tile(target).map(|it| it.to_string()))
        .arg(&object)
        .output()?;
    if !run.status.success() {
        return Err(format!("Triton failed: {}", String::from_utf8_lossy(&run.stderr)).into());
    }
    Ok(Some(std::fs::read(object)?))
}
