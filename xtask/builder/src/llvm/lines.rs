//! Line tables.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use super::{Module, Ref, Value, api, copy_string};

/// A line and column in one of the files being kept.
#[derive(Clone, Copy)]
struct Place {
    file: Ref,
    line: u32,
    column: u32,
}

impl Module<'_> {
    pub fn strip_lines(&mut self) {
        // SAFETY: no value is borrowed.
        unsafe { (api().StripModuleDebugInfo)(self.raw) };
    }

    /// Replaces the debug information with bare lines, in the files to which `rename` gives a name.
    ///
    /// Functions of other files are left with none, so once inlined they take their caller's line. Nothing of rustc's
    /// stays, and with it go the paths and checksums that would tie the bitcode to one checkout.
    pub fn rewrite_lines(&mut self, kernel: &str, rename: impl Fn(&Path) -> Option<String>) {
        const RUST: i32 = 27;
        const LINE_TABLES_ONLY: i32 = 2;
        let (api, none) = (api(), c"".as_ptr());
        // SAFETY: metadata lives as long as the context. Stripping deletes no instruction, since bitcode of this
        // version holds no debug intrinsics.
        unsafe {
            let builder = (api.CreateDIBuilder)(self.raw);
            let new_file = |name: &str| (api.DIBuilderCreateFile)(builder, name.as_ptr().cast(), name.len(), none, 0);
            let mut files = HashMap::new();
            let mut kept_file = |scope: Ref| {
                let file = (api.DIScopeGetFile)(scope);
                *files.entry(file).or_insert_with(|| rename(&path_of(file)?).map(|name| new_file(&name)))
            };

            let mut functions = Vec::new();
            for function in self.functions() {
                let old = (api.GetSubprogram)(function.raw);
                let Some(file) = (!old.is_null()).then(|| kept_file(old)).flatten() else { continue };
                let start = Place { file, line: (api.DISubprogramGetLine)(old), column: 0 };
                let (mut place, mut places) = (start, Vec::new());
                for instruction in function.instructions() {
                    let at = (api.InstructionGetDebugLoc)(instruction.raw);
                    if !at.is_null()
                        && (api.DILocationGetLine)(at) != 0
                        && let Some(file) = kept_file((api.DILocationGetScope)(at))
                    {
                        place =
                            Place { file, line: (api.DILocationGetLine)(at), column: (api.DILocationGetColumn)(at) };
                    }
                    places.push((instruction.raw, place));
                }
                functions.push((function.raw, start, places));
            }
            self.strip_lines();

            let (name, len) = (kernel.as_ptr().cast(), kernel.len());
            let unit_file = functions.first().map_or_else(|| new_file(kernel), |(_, start, _)| start.file);
            let unit = (api.DIBuilderCreateCompileUnit)(
                builder,
                RUST,
                unit_file,
                none,
                0,
                1,
                none,
                0,
                0,
                none,
                0,
                LINE_TABLES_ONLY,
                0,
                0,
                0,
                none,
                0,
                none,
                0,
            );
            let ty = (api.DIBuilderCreateSubroutineType)(builder, unit_file, null(), 0, 0);
            let new_function = |function, Place { file, line, .. }| {
                let new =
                    (api.DIBuilderCreateFunction)(builder, unit, name, len, none, 0, file, line, ty, 1, 1, line, 0, 1);
                (api.SetSubprogram)(function, new);
                new
            };
            // The entry point has no source of its own. It stands where the function that it calls begins.
            if let Some(entry) = self.function(kernel)
                && let Some(&(_, start, _)) = functions.first()
            {
                functions.push((entry.raw, start, entry.instructions().map(|it| (it.raw, start)).collect()));
            }
            for (function, start, places) in functions {
                let subprogram = new_function(function, start);
                for (instruction, Place { file, line, column }) in places {
                    let scope = match file == start.file {
                        true => subprogram,
                        false => (api.DIBuilderCreateLexicalBlockFile)(builder, subprogram, file, 0),
                    };
                    let at = (api.DIBuilderCreateDebugLocation)(self.context.raw, line, column, scope, null_mut());
                    (api.InstructionSetDebugLoc)(instruction, at);
                }
            }
            (api.DIBuilderFinalize)(builder);
            (api.DisposeDIBuilder)(builder);
        }
    }
}

impl Value<'_> {
    /// An instruction's `file:line`.
    pub fn location(self) -> Option<String> {
        let api = api();
        // SAFETY: it is an instruction, and its location is not null.
        unsafe {
            let at = self.is(api.IsAInstruction).then(|| (api.InstructionGetDebugLoc)(self.raw))?;
            let line = (!at.is_null()).then(|| (api.DILocationGetLine)(at)).filter(|&line| line != 0)?;
            Some(format!("{}:{line}", path_of((api.DIScopeGetFile)((api.DILocationGetScope)(at)))?.display()))
        }
    }
}

/// # Safety
///
/// `file` is null or a `DIFile`.
unsafe fn path_of(file: Ref) -> Option<PathBuf> {
    let part = |get: unsafe extern "C" fn(Ref, *mut u32) -> *const std::ffi::c_char| {
        let mut len = 0;
        // SAFETY: the caller's promise.
        unsafe { copy_string(get(file, &mut len), len as usize) }
    };
    (!file.is_null()).then(|| Path::new(&part(api().DIFileGetDirectory)).join(part(api().DIFileGetFilename)))
}
