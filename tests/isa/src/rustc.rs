//! Random programs that rustc compiles for a GPU and for the host must record the same values.

use crate::compare::{GROUPS, Outputs, THREADS, inputs, verify};
use crate::decoder::compare_code;
use crate::programs::{self, KERNELS, Language};
use crate::support::{assert_none, checkout, effort, kernel_target, run, scratch};
use libloading::Library;
use std::fs;
use std::process::Command;
use wavetile_emulator::CodeObject;

fn run_on_host(library: &Library, kernel: &str, inputs: &[u64]) -> Outputs {
    let mut outputs = Outputs::default();
    // SAFETY: the type is that in kernels/prelude.rs, and the buffers have the sizes that it expects.
    unsafe {
        let kernel = library.get::<unsafe extern "C" fn(*const u64, *mut u64, u32, u32)>(kernel.as_bytes()).unwrap();
        (0..GROUPS * THREADS)
            .for_each(|id| kernel(inputs.as_ptr(), outputs.records.as_mut_ptr(), id / THREADS, id % THREADS));
    }
    outputs
}

#[test]
fn random_programs() {
    let (folder, mut faults) = (scratch("rustc"), Vec::new());
    let manifest = format!(
        "[package]\nname = 'programs'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n\
         [dependencies]\nwavetile-kernel.path = {:?}\n",
        checkout().join("kernel-crate")
    );
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    // With the workspace's versions, nothing is fetched.
    fs::copy(checkout().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    for seed in 0..effort() as u64 {
        let (source, library) = (folder.join("lib.rs"), folder.join(format!("{seed}.so")));
        fs::write(&source, programs::source(Language::Rust, seed)).unwrap();
        run(Command::new("rustc")
            .args(["--edition=2024", "--crate-type=cdylib", "--cfg=host", "-o"])
            .args([&library, &source]));
        // SAFETY: the library has no initialisers of its own.
        let (host, inputs) = (unsafe { Library::new(library) }.unwrap(), inputs(seed));
        let builder = wavetile_build::Builder::new("programs").manifest(folder.join("Cargo.toml")).kernels("");
        let built = builder.target_dir(kernel_target()).compile().unwrap();
        assert_eq!(built.kernels.len(), KERNELS * built.archs.len());
        for built in built.kernels.iter().filter(|kernel| kernel.image.starts_with(b"\x7fELF")) {
            compare_code(&built.image, &mut faults);
            let object = CodeObject::parse(&built.image).unwrap();
            match verify(&object.kernels()[0], &inputs, &run_on_host(&host, &built.name, &inputs)) {
                Ok(values) => assert!(values > 0),
                Err(fault) => faults.push(format!("seed {seed}, {} on {:?}: {fault}", built.name, built.arch)),
            }
        }
    }
    assert_none(&faults);
}
