//! The steps of a build for one GPU, each skipped where its result is already known.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::cache::{self, Cache};
use crate::codegen::{self, Job};
use crate::program::{self, Program, Record, Sources};
use crate::{Arch, Builder, Built, Error, Kernel, Result, Toolchain, cargo, llvm};

/// Runs of rustc for a large crate. Each parses and checks all of it, so more would gain little.
const MOST_SHARES: usize = 4;

/// The code that shapes a kernel after its extraction. A change to it must not find the old results.
const BACK_END: [&str; 7] = [
    include_str!("codegen.rs"),
    include_str!("llvm/barriers.rs"),
    include_str!("llvm/early_arguments.rs"),
    include_str!("llvm/flat_accesses.rs"),
    include_str!("llvm/module.rs"),
    include_str!("llvm/null_checks.rs"),
    include_str!("warnings.rs"),
];
/// The same, for the extraction.
const EXTRACTION: [&str; 6] = [
    include_str!("arch.rs"),
    include_str!("entry.rs"),
    include_str!("facts.rs"),
    include_str!("llvm/constants.rs"),
    include_str!("llvm/lines.rs"),
    include_str!("program.rs"),
];

pub struct Pipeline<'a> {
    builder: &'a Builder,
    target: &'a Path,
    toolchain: Toolchain,
    cache: Cache,
    /// A hash of all but its bitcode that decides what a kernel becomes.
    back_end: String,
}

impl<'a> Pipeline<'a> {
    pub fn new(builder: &'a Builder, target: &'a Path) -> Result<Self> {
        let (toolchain, cache) = (Toolchain::find()?, Cache::open(target)?);
        let back_end = cache::digest((&toolchain.identity, codegen::llvm_options(), BACK_END));
        Ok(Self { builder, target, toolchain, cache, back_end })
    }

    pub fn build(&self, arch: Arch, built: &mut Built) -> Result<()> {
        let progress = &*self.builder.progress;
        let sysroot = self.toolchain.gpu_sysroot(arch, &self.cache, progress)?;
        // Another build, with another filter, would overwrite the bitcode before it is read.
        let lock = cache::lock(self.target)?;
        let is_large = self.builder.is_large && self.builder.patterns().is_none();
        let count = if is_large { jobs().min(MOST_SHARES) } else { 1 };
        let compiled = cargo::compile(self.builder, arch, &sysroot, self.target, count)?;
        let (prelude, sources) = (program::prelude(&compiled, arch), Sources::of(&compiled, self.builder.line_tables));
        let libraries = || compiled.crates[1..].iter().map(|krate| &krate.bitcode).chain([&sysroot.core]);
        let files: Vec<Vec<_>> =
            compiled.shares.iter().map(|it| [it].into_iter().chain(libraries()).collect()).collect();
        built.inputs.extend(compiled.inputs.iter().cloned());
        built.warnings.extend(compiled.warnings.iter().cloned());

        let stamp = |file: &&PathBuf| file.metadata().and_then(|it| Ok((it.len(), it.modified()?))).ok();
        let stamps: Vec<_> = files.iter().flatten().map(stamp).collect();
        let index = cache::digest((&self.back_end, EXTRACTION, &files, stamps, &prelude, &sources));
        if let Some(kernels) = self.recall(arch, &index).filter(|_| self.builder.keep.is_none()) {
            built.kernels.extend(kernels);
            return Ok(());
        }
        let read = |files: &Vec<&PathBuf>| files.iter().map(|file| cache::read(file)).collect();
        let bitcode: Vec<_> = files.iter().map(read).collect::<Result<_>>()?;
        drop(lock);

        self.toolchain.llvm()?;
        llvm::keep_freed_memory();
        let open = |bitcode| {
            let (prelude, sources) = (prelude.clone(), sources.clone());
            llvm::isolate(move || Program::open(arch, bitcode, &prelude, sources).map(Arc::new))
                .map_err(|messages| Error::Rust { arch: arch.name(), messages })
        };
        let programs: Vec<_> = bitcode.into_iter().map(open).collect::<Result<_>>()?;
        let mut kernels = self.compile_all(arch, &programs)?;
        kernels.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let lines: String = kernels.iter().map(|(kernel, key)| format!("{} {key}\n", kernel.name)).collect();
        self.cache.put(&index, lines.as_bytes())?;
        self.cache.remove_unused();
        built.kernels.extend(kernels.into_iter().map(|(kernel, _)| kernel));
        Ok(())
    }

    /// The kernels that the same bitcode gave before.
    fn recall(&self, arch: Arch, index: &str) -> Option<Vec<Kernel>> {
        let kernel = |line: &str| {
            let (name, key) = line.split_once(' ')?;
            self.cached(arch, name, key)
        };
        String::from_utf8(self.cache.get(index)?).ok()?.lines().map(kernel).collect()
    }

    /// An entry holds the warnings, a zero byte and the image.
    fn cached(&self, arch: Arch, name: &str, key: &str) -> Option<Kernel> {
        let entry = self.cache.get(key)?;
        let mut parts = entry.splitn(2, |&byte| byte == 0);
        let (warnings, image) = (String::from_utf8_lossy(parts.next()?).into(), parts.next()?.into());
        Some(Kernel { arch, name: name.into(), image, was_cached: true, warnings })
    }

    /// Every kernel with its key in the cache, on all cores.
    fn compile_all(&self, arch: Arch, programs: &[Arc<Program>]) -> Result<Vec<(Kernel, String)>> {
        let linker = self.toolchain.linker()?;
        let (next, kernels, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let groups: Vec<_> = programs.iter().flat_map(Group::all_of).collect();
        // The groups take turns, so that no thread waits while another narrows.
        let turn = |index| groups.iter().filter_map(move |group| Some((group, group.records.get(index)?)));
        let queue: Vec<_> = (0..Group::SIZE).flat_map(turn).collect();
        let work = || {
            while let Some(&(group, record)) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
                match group.bitcode().and_then(|it| self.compile(arch, group.program, record, it, &linker)) {
                    Ok(kernel) => kernels.lock().unwrap().push(kernel),
                    Err(why) => failures.lock().unwrap().push((record.facts.name.clone(), why)),
                }
            }
        };
        std::thread::scope(|scope| (0..jobs().min(queue.len())).for_each(|_| drop(scope.spawn(work))));

        let mut failures = failures.into_inner().unwrap();
        failures.sort();
        failures.dedup();
        if failures.is_empty() {
            Ok(kernels.into_inner().unwrap())
        } else {
            Err(Error::Kernels { arch: arch.name(), failures })
        }
    }

    fn compile(
        &self,
        arch: Arch,
        program: &Arc<Program>,
        record: &Record,
        narrowed: Option<Arc<[u8]>>,
        linker: &Path,
    ) -> Result<(Kernel, String), String> {
        let (facts, name) = (record.facts.clone(), record.facts.name.clone());
        facts.check(arch)?;
        if program.records.iter().filter(|other| other.facts.name == name).count() > 1 {
            return Err("two kernels have this name; give one another with #[kernel(name = \"..\")]".into());
        }
        let (program, record) = (Arc::clone(program), record.clone());
        let bitcode = llvm::isolate(move || program.extract(&record, narrowed.as_deref()))?;
        let key = cache::digest((&self.back_end, arch.triple(), arch.cpu, arch.features(), &bitcode));
        let keep = self.builder.keep.as_ref().map(|folder| folder.join(arch.name()));
        if let Some(kernel) = self.cached(arch, &name, &key).filter(|_| keep.is_none()) {
            return Ok((kernel, key));
        }
        (self.builder.progress)(&format!("compiling {name} for {}", arch.name()));
        let job = Job { arch, facts, bitcode, linker: linker.into(), scratch: self.cache.entries(), keep };
        let (image, warnings) = job.run().map(|(image, warnings)| (image, warnings.join("\n")))?;
        self.cache.put(&key, &[warnings.as_bytes(), &[0], &image].concat()).map_err(|error| error.to_string())?;
        Ok((Kernel { arch, name, image, was_cached: false, warnings }, key))
    }
}

/// Kernels that are [narrowed](Program::narrowed) down to together.
struct Group<'p> {
    program: &'p Arc<Program>,
    records: &'p [Record],
    narrowed: OnceLock<llvm::Result<Arc<[u8]>>>,
}

impl<'p> Group<'p> {
    const SIZE: usize = 16;

    fn all_of(program: &'p Arc<Program>) -> impl Iterator<Item = Self> {
        program.records.chunks(Self::SIZE).map(move |records| Self { program, records, narrowed: OnceLock::new() })
    }

    /// Their part of the crate, unless that is so small that it may as well be opened whole.
    fn bitcode(&self) -> llvm::Result<Option<Arc<[u8]>>> {
        let narrow = || {
            let (program, records) = (Arc::clone(self.program), self.records.to_vec());
            llvm::isolate(move || program.narrowed(&records)).map(Arc::from)
        };
        (self.program.records.len() > 2 * Self::SIZE).then(|| self.narrowed.get_or_init(narrow).clone()).transpose()
    }
}

/// The cores that the build may use.
fn jobs() -> usize {
    let jobs = std::env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
    jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
}
