//! From one kernel's bitcode to its code object or PTX.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::NamedTempFile;

use crate::cache;
use crate::facts::Facts;
use crate::llvm::{self, Context, Machine, Module, Output};
use crate::{Arch, entry, metadata, settings, toolchain, warnings};

/// Moving a variable to a register takes time for each block of its function, so all that can go before inlining does.
const INLINE_PASSES: &str = "function(sroa<modify-cfg>,early-cse,simplifycfg),always-inline";

/// Once everything is inlined, alternates unrolling with moving variables to registers, each of which enables the other.
/// LLVM's own pipeline does that once, which leaves tiles in memory and takes twice as long.
fn flatten_passes() -> String {
    let tidy = "sroa<modify-cfg>,early-cse,simplifycfg";
    let combine = "infer-address-spaces,sroa<modify-cfg>,instcombine<no-verify-fixpoint>,simplifycfg";
    let unroll = "loop(loop-rotate,loop-unroll-full)";
    format!("function({tidy},{combine},{unroll},{tidy},{combine},{unroll},{tidy})")
}

const FINAL_PASSES: &str = "function(sroa<modify-cfg>),default<O2>";

/// LLVM's options for every kernel.
pub fn llvm_options() -> Vec<String> {
    let ours = [
        // Arrays would become byte vectors before their loops are unrolled.
        "-disable-promote-alloca-to-vector",
        // With everything inlined into one function, these scopes cost much time and tell nothing.
        "-enable-noalias-to-md-conversion=false",
        // It drops `readfirstlane` from values that are uniform, but that only the vector unit can compute.
        "-amdgpu-enable-uniform-intrinsic-combine=false",
        // Broken into scalars, gfx908's accumulators would go to VGPRs and back in every step.
        "-amdgpu-codegenprepare-break-large-phis=false",
        // A loop that stays rolled puts its register tile in memory.
        "-unroll-threshold=10000",
        "-pragma-unroll-threshold=10000000",
    ];
    let theirs = settings::get(settings::LLVM_ARGS).unwrap_or_default();
    ours.into_iter().chain(theirs.split_whitespace()).map(String::from).collect()
}

pub struct Job {
    pub arch: Arch,
    pub facts: Facts,
    pub bitcode: Vec<u8>,
    pub linker: PathBuf,
    /// Where the linker's files may lie for a moment.
    pub scratch: PathBuf,
    /// The folder in which to leave the optimised IR and the assembly.
    pub keep: Option<PathBuf>,
}

impl Job {
    /// The kernel's image and the warnings about it, or why there is none.
    pub fn run(self) -> Result<(Vec<u8>, Vec<String>), String> {
        let job = Arc::new(self);
        let worker = Arc::clone(&job);
        llvm::isolate(move || worker.generate()).map_err(|reason| job.explain(reason))
    }

    fn generate(&self) -> Result<(Vec<u8>, Vec<String>), String> {
        let (context, machine) = (Context::new(), self.machine()?);
        let (mut module, mut warnings) = self.optimize(&context, &machine)?;
        self.keep("ll", || Ok(module.text().into_bytes()))?;
        self.check_calls(&module)?;
        let (image, scratch) = if self.arch.is_amd() {
            self.keep("s", || {
                // The copy would lose the names of the arguments.
                context.name_values(true);
                module.clone().emit(&machine, Output::Assembly)
            })?;
            let multiplies = module.functions().any(|it| it.name().starts_with("llvm.amdgcn.mfma"));
            let object = module.emit(&machine, Output::Object)?;
            let usage = metadata::read(&object).ok_or("its object has no metadata")?;
            warnings.extend(warnings::of_agprs(&usage, &self.facts, multiplies && self.arch.needs_agprs()));
            (self.link(&object).map_err(|why| why.to_string())?, usage.scratch_bytes)
        } else {
            module.strip_lines();
            let ptx = spell_traps(&String::from_utf8_lossy(&module.emit(&machine, Output::Assembly)?));
            self.keep("s", || Ok(ptx.clone().into_bytes()))?;
            (format!("// {}\n{ptx}", self.facts.line).into_bytes(), local_depot_bytes(&ptx))
        };
        if scratch > 0 && !self.facts.allow_scratch {
            return Err(format!(
                "it needs {scratch} bytes of scratch memory per thread, for spilled registers or an array indexed at \
                 run time. Use smaller tiles or more waves, or accept it with #[kernel(allow_scratch)]"
            ));
        }
        Ok((image, warnings))
    }

    fn machine(&self) -> Result<Machine, String> {
        Machine::new(self.arch.triple(), self.arch.cpu, self.arch.features())
    }

    fn optimize<'c>(&self, context: &'c Context, machine: &Machine) -> Result<(Module<'c>, Vec<String>), String> {
        let mut module = context.parse(&self.bitcode, &self.facts.name)?;
        module.verify()?;
        context.name_values(false);
        module.run_passes(INLINE_PASSES, machine)?;
        let warnings = warnings::of_copies(&mut module);
        module.run_passes(&flatten_passes(), machine)?;
        module.fold_null_checks();
        module.run_passes(FINAL_PASSES, machine)?;
        // Optimising can uncover more such tests.
        while module.fold_null_checks() {
            module.run_passes(FINAL_PASSES, machine)?;
        }
        if self.arch.is_amd() {
            module.narrow_flat_accesses();
            module.load_arguments_early(&self.facts);
            module.keep_lanes_on_at_barriers();
            module.list_wave_barriers(&self.facts.name, self.facts.waves == 1);
        }
        Ok((module, warnings))
    }

    fn keep(&self, extension: &str, contents: impl FnOnce() -> Result<Vec<u8>, String>) -> Result<(), String> {
        let Some(folder) = &self.keep else { return Ok(()) };
        let path = folder.join(&self.facts.name).with_extension(extension);
        cache::write_whole(&path, &contents()?).map_err(|error| error.to_string())
    }

    /// Refuses any call that optimisation left, other than to an intrinsic.
    fn check_calls(&self, module: &Module<'_>) -> Result<(), String> {
        for function in module.functions() {
            let name = function.name();
            let Some(call) = function.users().next().filter(|_| !name.starts_with("llvm.")) else { continue };
            let problem = if name == entry::WRONG_THREADS {
                let expected = call.operands().next().and_then(|threads| threads.as_integer());
                let expected = expected.map_or("another number of".into(), |threads| threads.to_string());
                let Facts { threads, waves, .. } = self.facts;
                format!("a tile is spread over {expected} threads, but `waves = {waves}` gives the kernel {threads}")
            } else if !function.is_defined() {
                format!("it calls `{name}`, which does not exist on a GPU")
            } else {
                "a function is recursive or is called through a pointer, and a kernel has no call stack".into()
            };
            return Err(at(call.location(), problem));
        }
        Ok(())
    }

    fn link(&self, object: &[u8]) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let (input, output) = (NamedTempFile::new_in(&self.scratch)?, NamedTempFile::new_in(&self.scratch)?);
        cache::write_whole(input.path(), object)?;
        let mut linker = Command::new(&self.linker);
        linker.args(["-flavor", "gnu", "-shared", "--no-undefined", "--threads=1", "-o"]);
        toolchain::run(linker.args([output.path(), input.path()]))?;
        Ok(cache::read(output.path())?)
    }

    /// Rewords LLVM's failure to select an intrinsic, and finds the line that uses it.
    fn explain(self: Arc<Self>, reason: String) -> String {
        let words = reason.strip_prefix("Cannot select").unwrap_or_default();
        let Some(intrinsic) = words.split(['%', '\n', ' ', '<', '>', ',']).find(|word| word.starts_with("llvm."))
        else {
            return reason;
        };
        let problem = format!("{} has no instruction for `{intrinsic}`", self.arch.name());
        let intrinsic = intrinsic.to_owned();
        let location = llvm::isolate(move || {
            let context = Context::new();
            let (module, _) = self.optimize(&context, &self.machine()?)?;
            let mut calls = module.functions().filter(|it| it.name().starts_with(&intrinsic)).flat_map(|it| it.users());
            Ok(calls.find_map(|call| call.location()))
        });
        at(location.ok().flatten(), problem)
    }
}

pub fn at(location: Option<String>, problem: String) -> String {
    location.map_or_else(String::new, |location| location + ": ") + &problem
}

/// Beside `trap`, `ptxas` may ignore the registers that `setmaxnreg` grants, and spill. `brkpt` becomes the same
/// instruction.
fn spell_traps(ptx: &str) -> String {
    if ptx.contains("setmaxnreg") { ptx.replace("\ttrap;", "\tbrkpt; exit;") } else { ptx.into() }
}

/// The stack frame in PTX. Spills come later, when the driver assembles it.
fn local_depot_bytes(ptx: &str) -> u64 {
    let depots = ptx.lines().filter(|line| line.trim_start().starts_with(".local"));
    depots.filter_map(|line| line.split(['[', ']']).nth(1)?.parse::<u64>().ok()).sum()
}
