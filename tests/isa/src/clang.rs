//! Kernels that clang compiles for a GPU and for the host must record the same values.

use crate::compare::{Outputs, inputs, verify};
use crate::decoder::compare_code;
use crate::programs::{self, Language};
use crate::support::{CDNA, RDNA, assert_none, effort, run, scratch};
use libloading::Library;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use wavetile_emulator::{Chip, CodeObject};

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");

/// One way to compile a source.
#[derive(Clone, Copy, Debug)]
struct Variant {
    chip: Chip,
    level: usize,
    version: usize,
    language: &'static str,
    preloads: bool,
    /// Whether LLVM gives 16-bit values half a register, which is its default on gfx11 and Triton's choice on gfx12.
    has_halves: bool,
}

impl Variant {
    /// A run as long as `chips` has each of them, and twelve such runs have every chip, level and language together.
    fn number(chips: &[Chip], index: usize) -> Variant {
        let (chip, turn) = (chips[index % chips.len()], index % chips.len() + index / chips.len());
        Variant {
            chip,
            level: turn % 4,
            version: 4 + (index + index / 3) % 3,
            language: ["c", "cl", "hip"][turn % 3],
            preloads: index % 8 > 5 && CDNA.contains(&chip),
            // At -O0 LLVM 22 then copies only half of some 32-bit values.
            has_halves: turn % 4 != 0 && (index + index / 12) % 5 < 4,
        }
    }

    fn flags(self) -> String {
        let Variant { chip, level, version, .. } = self;
        let language = match self.language {
            "hip" => format!(
                "-x hip --offload-arch={chip} --offload-device-only --no-gpu-bundle-output \
                 -nogpuinc -munsafe-fp-atomics"
            ),
            "cl" => format!(
                "-x cl -cl-std=CL2.0 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt \
                 --target=amdgcn-amd-amdhsa -mcpu={chip}"
            ),
            _ => format!("--target=amdgcn-amd-amdhsa -mcpu={chip}"),
        };
        let preload = if self.preloads { "-mllvm -amdgpu-kernarg-preload-count=8" } else { "" };
        let halves = match self.has_halves {
            _ if CDNA.contains(&chip) => "",
            true => "-Xclang -target-feature -Xclang +real-true16",
            false => "-Xclang -target-feature -Xclang -real-true16",
        };
        format!("{language} -O{level} -mcode-object-version={version} -nogpulib {preload} {halves}")
    }
}

struct Clang(OsString);

impl Clang {
    fn find() -> Clang {
        Clang(std::env::var_os("WAVETILE_TEST_CLANG").expect("needs WAVETILE_TEST_CLANG: clang 22, with its ld.lld"))
    }

    fn compile(&self, source: &Path, chip: Chip, flags: &str, output: &Path) {
        let mut clang = Command::new(&self.0);
        clang.args([
            "-w",
            "-ffp-contract=off",
            "-fno-math-errno",
            "-I",
            KERNELS,
            &format!("-DCHIP=0x{}", chip.name()[3..].replace("-generic", "00")),
        ]);
        run(clang.args(flags.split_whitespace()).arg(source).arg("-o").arg(output));
    }

    fn for_host(&self, source: &Path, chip: Chip, stem: &Path) -> Library {
        let (object, library) = (stem.with_extension("o"), stem.with_extension("so"));
        self.compile(source, chip, "-c -fPIC -Xclang -ffloat16-excess-precision=none", &object);
        run(Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &object, &Path::new(KERNELS).join("host.c")])
            .arg("-lm"));
        // SAFETY: the library has no initialisers.
        unsafe { Library::new(library) }.unwrap()
    }

    /// Runs every kernel of `source` in each variant, which comes with its number.
    fn check(&self, source: &Path, variants: impl Iterator<Item = (usize, Variant)>) -> Vec<String> {
        let name = source.file_stem().unwrap().to_string_lossy();
        let text = std::fs::read_to_string(source).unwrap();
        let depends_on_chip = text.contains("CHIP") || text.contains("LANE");
        let (mut faults, mut hosts, mut values) = (Vec::new(), [const { None }; Chip::all().len()], 0);
        for (index, variant) in variants {
            let stem = scratch("clang").join(format!("{name}-{}-{index}", variant.chip));
            let host = &mut hosts[if depends_on_chip { variant.chip as usize } else { 0 }];
            let host = host.get_or_insert_with(|| self.for_host(source, variant.chip, &stem));
            self.compile(source, variant.chip, &variant.flags(), &stem.with_extension("hsaco"));
            let image = std::fs::read(stem.with_extension("hsaco")).unwrap();
            compare_code(&image, &mut faults);
            let inputs = inputs(index as u64);
            let object = CodeObject::parse(&image).unwrap();
            assert_eq!(object.chip(), variant.chip);
            for kernel in object.kernels() {
                match verify(kernel, &inputs, &run_on_host(host, kernel.name(), &inputs)) {
                    Ok(count) => values += count,
                    Err(fault) => faults.push(format!("{name}-{index} {}, {variant:?}: {fault}", kernel.name())),
                }
            }
        }
        println!("{name}: {values} values agree");
        assert!(values > 0 || !faults.is_empty());
        faults
    }
}

fn run_on_host(library: &Library, kernel: &str, inputs: &[u64]) -> Outputs {
    type Kernel = unsafe extern "C" fn();
    let mut outputs = Outputs::default();
    // SAFETY: the types are those of host.c, the buffers have the sizes in kernel.h, and one thread has the library.
    unsafe {
        let launch =
            library.get::<unsafe extern "C" fn(Kernel, *const u64, *mut u64, *mut u64)>(b"host_launch").unwrap();
        let kernel = *library.get(kernel.as_bytes()).unwrap();
        launch(kernel, inputs.as_ptr(), outputs.records.as_mut_ptr(), outputs.shared.as_mut_ptr());
    }
    outputs
}

/// Variants for these chips, from number `first`.
fn variants(chips: &[Chip], first: usize, count: usize) -> impl Iterator<Item = (usize, Variant)> {
    (first..first + count).map(|index| (index, Variant::number(chips, index)))
}

macro_rules! sources {
    ($($name:ident: $first:literal,)*) => {$(
        #[test]
        #[ignore = "needs clang"]
        fn $name() {
            let clang = Clang::find();
            let source = PathBuf::from(format!("{KERNELS}/{}.c", stringify!($name)));
            let of = |chips: &'static [Chip]| variants(chips, $first, chips.len() * effort().min(12));
            assert_none(&clang.check(&source, of(&CDNA).chain(of(&RDNA))));
        }
    )*};
}

sources! {
    integers: 0,
    floats: 4,
    control: 8,
    memory: 12,
    lanes: 16,
    builtins: 20,
}

#[test]
#[ignore = "needs clang"]
fn rdna() {
    let all = variants(&RDNA, 1, 2 * RDNA.len() * effort().min(6));
    assert_none(&Clang::find().check(&Path::new(KERNELS).join("rdna.c"), all));
}

/// On every chip of RDNA, which also shows that each is told from its code object.
#[test]
#[ignore = "needs clang"]
fn products() {
    let chips: Vec<_> = Chip::all().iter().copied().filter(|chip| !CDNA.contains(chip)).collect();
    // Generic targets need version 6.
    let all =
        variants(&chips, 0, chips.len() * effort().min(12)).map(|(index, it)| (index, Variant { version: 6, ..it }));
    assert_none(&Clang::find().check(&Path::new(KERNELS).join("products.c"), all));
}

#[test]
#[ignore = "needs clang"]
fn random_programs() {
    let clang = Clang::find();
    let check = |seed: usize| {
        let source = scratch("clang").join(format!("random{seed}.c"));
        std::fs::write(&source, programs::source(Language::C, seed as u64)).unwrap();
        clang.check(&source, variants(&CDNA, seed, 1).chain(variants(&RDNA, seed, 1)))
    };
    assert_none(&(0..8 * effort()).flat_map(check).collect::<Vec<_>>());
}
