//! The bitcode of a crate and its dependencies, and the part of it that one kernel reaches.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::cargo::Compiled;
use crate::facts::Facts;
use crate::llvm::{self, Context, Linkage, Module, Value};
use crate::{Arch, entry};

const LANGUAGE: &str = "wavetile_kernel";
/// The folders of the language whose code counts as part of the line that uses it.
const LANGUAGE_INTERNALS: [&str; 5] = ["arch", "element", "launch", "layout", "tile"];
/// The start of a function's symbol, and the hint for its loop.
const LOOP_HINTS: [(&str, &[&str]); 3] = [
    ("_ZN15wavetile_kernel4arch5loops6unroll17h", &["llvm.loop.unroll.full"]),
    ("_ZN15wavetile_kernel4arch5loops6rolled17h", &["llvm.loop.unroll.disable", "llvm.licm.disable"]),
    ("_ZN15wavetile_kernel4arch5loops6repeat17h", &["llvm.loop.unroll.disable", "llvm.licm.disable"]),
];

/// A kernel as `#[kernel]` recorded it.
#[derive(Clone)]
pub struct Record {
    pub facts: Facts,
    /// The symbol of its body.
    body: String,
}

struct Library {
    bitcode: Vec<u8>,
    exports: HashSet<String>,
}

pub struct Program {
    arch: Arch,
    /// The lines that start a module for this GPU.
    header: String,
    /// The crate of kernels comes first.
    libraries: Vec<Library>,
    sources: Sources,
    pub records: Vec<Record>,
}

impl Program {
    /// Reads the symbols of `bitcode` and of the language's `prelude`, and the first crate's kernels.
    pub fn open(arch: Arch, mut bitcode: Vec<Vec<u8>>, prelude: &str, sources: Sources) -> llvm::Result<Self> {
        let context = Context::new();
        let root = context.open(&bitcode[0])?;
        let header = format!("target datalayout = \"{}\" target triple = \"{}\" ", root.data_layout(), arch.triple());
        let records = root.variables().filter(|it| it.is_in_section(c".wavetile.kernel")).filter_map(record);
        let records = records.collect::<llvm::Result<_>>()?;
        drop(root);
        let prelude = context.parse((header.clone() + prelude).as_bytes(), arch.prelude())?;
        prelude.verify()?;
        bitcode.push(prelude.bitcode());
        let library = |bitcode: Vec<u8>| {
            let exports = context.open(&bitcode)?.symbols().filter(|it| it.is_exported()).map(Value::name).collect();
            Ok(Library { bitcode, exports })
        };
        let libraries = bitcode.into_iter().map(library).collect::<llvm::Result<_>>()?;
        Ok(Self { arch, header, libraries, sources, records })
    }

    /// The part of the crate that these kernels reach. Opening the whole for each kernel would take a time that grows
    /// with the square of their number.
    pub fn narrowed(&self, records: &[Record]) -> llvm::Result<Vec<u8>> {
        let context = Context::new();
        let bodies: HashSet<_> = records.iter().map(|record| &record.body).collect();
        let wanted: String = bodies.iter().map(|body| format!("declare void @\"{body}\"(ptr)\n")).collect();
        let mut module = context.parse((self.header.clone() + &wanted).as_bytes(), "kernels")?;
        let root = open_on_demand(&context, &self.libraries[0].bitcode)?;
        bodies.iter().filter_map(|body| root.function(body)).for_each(|body| body.set_linkage(Linkage::OnDemand));
        module.link(root)?;
        Ok(module.bitcode())
    }

    /// One kernel as a module of its own, ready to optimise. It depends neither on the crate's other kernels nor on
    /// where the crate lies, so its hash can name the result.
    pub fn extract(&self, record: &Record, narrowed: Option<&[u8]>) -> llvm::Result<Vec<u8>> {
        let (context, name) = (Context::new(), &record.facts.name);
        let entry = self.header.clone() + &entry::module(&record.facts, self.arch);
        let mut module = context.parse(entry.as_bytes(), "entry")?;

        let root = open_on_demand(&context, narrowed.unwrap_or(&self.libraries[0].bitcode))?;
        let body = root.function(&record.body).ok_or("its body is missing from the bitcode")?;
        body.rename(entry::BODY);
        body.set_linkage(Linkage::OnDemand);
        module.link(root)?;
        while let Some(library) = self.next_needed(&module) {
            module.link(open_on_demand(&context, &library.bitcode)?)?;
        }

        module.rewrite_lines(name, |file| self.sources.name(file));
        module.functions().for_each(|function| prepare(function, name));
        for symbol in module.symbols().filter(|it| it.is_defined() && it.name() != *name) {
            symbol.set_linkage(Linkage::Internal);
            symbol.rename("");
        }
        module.order_constants();
        Ok(module.bitcode())
    }

    /// The first library that defines something which `module` lacks.
    fn next_needed(&self, module: &Module<'_>) -> Option<&Library> {
        let missing: Vec<_> = module.symbols().filter(|it| !it.is_defined()).map(Value::name).collect();
        self.libraries
            .iter()
            .find(|it| missing.iter().any(|name| !name.starts_with("llvm.") && it.exports.contains(name)))
    }
}

/// Reads a record: a pointer to the body and one to the facts, or nothing for a kernel that is left out.
fn record(variable: Value<'_>) -> Option<llvm::Result<Record>> {
    fn find<'m, T>(value: Value<'m>, read: fn(Value<'m>) -> Option<T>) -> Option<T> {
        read(value).or_else(|| value.operands().filter(|_| !value.is_function()).find_map(|part| find(part, read)))
    }
    let fields = variable.initializer()?;
    let body = find(fields, |value| value.is_function().then(|| value.name()))?;
    let facts = find(fields, Value::as_text).and_then(|text| Facts::parse(text.split('\0').next()?));
    let mismatch = "its facts are in another format: use the same version of wavetile-kernel and wavetile-build";
    Some(facts.map(|facts| Record { facts, body }).ok_or_else(|| mismatch.into()))
}

/// Opens a library so that linking it reads only what is referred to.
fn open_on_demand<'c>(context: &'c Context, bitcode: &'c [u8]) -> llvm::Result<Module<'c>> {
    let module = context.open(bitcode)?;
    for symbol in module.symbols().filter(|symbol| symbol.is_exported()) {
        // `llvm.used` and its like would pull in every kernel.
        if symbol.name().starts_with("llvm.") {
            symbol.rename("");
            symbol.set_linkage(Linkage::Internal);
        } else {
            symbol.set_linkage(Linkage::OnDemand);
        }
    }
    Ok(module)
}

/// Sets the attributes that a function needs on a GPU, and which rustc does not give it.
fn prepare(function: Value<'_>, kernel: &str) {
    let name = function.name();
    if name == "llvm.trap" {
        // Each trap keeps its own line.
        function.users().for_each(|call| call.set_attribute("nomerge", true));
    }
    if !function.is_defined() {
        return;
    }
    // Any function may hold a barrier, which must not be copied into the arms of a branch.
    function.set_attribute("convergent", true);
    // A call would put its tiles in memory.
    function.set_attribute("noinline", false);
    function.set_attribute("alwaysinline", name != kernel);
    for (call, callee) in function.instructions().filter_map(|it| Some((it, it.callee()?))) {
        call.set_attribute("noinline", false);
        // That one is no instruction, and must be free to leave a loop.
        if callee.is_inline_assembly() && name != "__wavetile_hide_value" {
            call.set_attribute("convergent", true);
        }
    }
    if let Some((_, hints)) = LOOP_HINTS.iter().find(|(start, _)| name.starts_with(start)) {
        function.hint_loops(hints);
    }
}

/// Which source files line tables refer to, and by what names.
#[derive(Clone, Hash)]
pub struct Sources {
    /// Folders, the innermost first, each with what stands for it in a name, or `None` to leave its files out.
    folders: Vec<(PathBuf, Option<PathBuf>)>,
}

impl Sources {
    /// The user's own crates. Files in the workspace are named from its root, and others from their crate.
    pub fn of(compiled: &Compiled, line_tables: bool) -> Self {
        let mut folders = Vec::new();
        for (index, krate) in compiled.crates.iter().enumerate().filter(|_| line_tables) {
            let is_kept = index == 0 || !krate.from_registry || krate.name == LANGUAGE;
            let name = krate.folder.strip_prefix(&compiled.workspace).unwrap_or(krate.name.as_ref());
            folders.push((krate.folder.clone(), is_kept.then(|| name.to_owned())));
            if krate.name == LANGUAGE {
                folders.extend(LANGUAGE_INTERNALS.map(|part| (krate.folder.join("src").join(part), None)));
            }
        }
        folders.sort_by(|a, b| b.cmp(a));
        Self { folders }
    }

    fn name(&self, file: &Path) -> Option<String> {
        let (rest, name) =
            self.folders.iter().find_map(|(folder, name)| Some((file.strip_prefix(folder).ok()?, name)))?;
        Some(name.as_ref()?.join(rest).to_string_lossy().into_owned())
    }
}

/// The text of the language's LLVM IR for `arch`, which is empty if there is none.
pub fn prelude(compiled: &Compiled, arch: Arch) -> String {
    let language = compiled.crates.iter().find(|krate| krate.name == LANGUAGE);
    language.and_then(|krate| std::fs::read_to_string(krate.folder.join(arch.prelude())).ok()).unwrap_or_default()
}
