//! The assembler and the disassembler in the Rust toolchain's LLVM.

use libloading::Library;
use object::{Object, ObjectSection};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use wavetile_emulator::Chip;

type Context = *mut c_void;
type Text = *const c_char;
type Create = unsafe extern "C" fn(Text, Text, Text, Context, c_int, Context, Context) -> Context;
type Read = unsafe extern "C" fn(Context, *const u8, u64, u64, *mut c_char, usize) -> usize;

static LLVM: LazyLock<Library> = LazyLock::new(|| {
    let path = wavetile_build::Toolchain::find().unwrap().llvm().unwrap();
    // SAFETY: the library is the compiler's own, and these functions take nothing and may be called again.
    unsafe {
        let library = Library::new(path).unwrap();
        for part in ["TargetInfo", "Target", "TargetMC", "AsmParser", "AsmPrinter", "Disassembler"] {
            library.get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_bytes()).unwrap()();
        }
        library
    }
});

/// Only with this feature does LLVM name the halves of gfx12's registers.
fn features(chip: Chip) -> &'static CStr {
    if chip.wave_size() == 32 { c"+real-true16" } else { c"" }
}

/// The machine code of `text`. A mistake in it ends the process, with LLVM's message.
pub fn assemble(chip: Chip, text: &str) -> Vec<u8> {
    const OBJECT_FILE: usize = 1;
    let (triple, name) = (c"amdgcn-amd-amdhsa".as_ptr() as usize, CString::new(chip.name()).unwrap());
    let call = |function: &str, arguments: &[usize]| {
        let [a, b, c, d, e, f, g] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
        // SAFETY: each call below has the arguments of llvm-c's headers, all integers or pointers. Spare ones do no harm.
        unsafe { LLVM.get::<Function>(format!("LLVM{function}").as_bytes()).unwrap()(a, b, c, d, e, f, g) }
    };
    let (empty, mut target, mut message, mut buffer) = (c"".as_ptr() as usize, 0usize, 0usize, 0usize);
    call("GetTargetFromTriple", &[triple, &raw mut target as usize, &raw mut message as usize]);
    let machine =
        call("CreateTargetMachine", &[target, triple, name.as_ptr() as usize, features(chip).as_ptr() as usize]);
    let context = call("ContextCreate", &[]);
    let module = call("ModuleCreateWithNameInContext", &[empty, context]);
    call("SetTarget", &[module, triple]);
    call("SetModuleInlineAsm2", &[module, text.as_ptr() as usize, text.len()]);
    let outputs = [&raw mut message as usize, &raw mut buffer as usize];
    call("TargetMachineEmitToMemoryBuffer", &[machine, module, OBJECT_FILE, outputs[0], outputs[1]]);
    assert_ne!(buffer, 0, "{text}");
    let [start, size] = ["GetBufferStart", "GetBufferSize"].map(|function| call(function, &[buffer]));
    // SAFETY: the buffer lives until it is disposed of, below.
    let file = object::File::parse(unsafe { std::slice::from_raw_parts(start as *const u8, size) }).unwrap();
    let code = file.section_by_name(".text").unwrap().data().unwrap().to_vec();
    call("DisposeMemoryBuffer", &[buffer]);
    call("ContextDispose", &[context]);
    call("DisposeTargetMachine", &[machine]);
    code
}

pub struct Disassembler {
    context: Context,
    read: Read,
    is_fatal: fn(&Fields) -> bool,
}

impl Disassembler {
    pub fn new(chip: Chip) -> Disassembler {
        let name = CString::new(chip.name()).unwrap();
        // SAFETY: the types are those of llvm-c/Disassembler.h, and the callbacks may be null.
        unsafe {
            let create = LLVM.get::<Create>(b"LLVMCreateDisasmCPUFeatures").unwrap();
            let context = create(
                c"amdgcn-amd-amdhsa".as_ptr(),
                name.as_ptr(),
                features(chip).as_ptr(),
                null_mut(),
                0,
                null_mut(),
                null_mut(),
            );
            assert!(!context.is_null(), "LLVM has no disassembler for {chip}");
            let is_fatal = if chip.wave_size() == 32 { is_fatal_on_rdna } else { is_fatal };
            Disassembler { context, read: *LLVM.get(b"LLVMDisasmInstruction").unwrap(), is_fatal }
        }
    }

    /// The text and the length of the instruction at the start of `code`.
    pub fn read(&self, code: &[u8]) -> Option<(String, usize)> {
        let bit = |at: usize| u32::from(code.get(at / 8).unwrap_or(&0) >> (at % 8) & 1);
        if (self.is_fatal)(&|first, len| (0..len).map(|offset| bit(first + offset) << offset).sum()) {
            return None;
        }
        let mut text = [0u8; 512];
        // SAFETY: the context is alive, and both lengths are those of their buffers.
        let bytes =
            unsafe { (self.read)(self.context, code.as_ptr(), code.len() as u64, 0, text.as_mut_ptr().cast(), 512) };
        let text = CStr::from_bytes_until_nul(&text).unwrap().to_string_lossy();
        (bytes != 0).then(|| (text.trim().to_owned(), bytes))
    }
}

/// Gives some bits of an instruction, by the first and their number.
type Fields<'a> = dyn Fn(usize, usize) -> u32 + 'a;

const LITERAL: u32 = 255;

fn is_fatal_on_rdna(field: &Fields) -> bool {
    let barrier_of_a_literal = field(23, 9) == 0x17d && (0x4e..0x58).contains(&field(8, 8)) && field(0, 8) == LITERAL;
    let three_trap_registers = field(26, 6) == 0x3d && field(13, 4) == 5 && field(6, 7) >= 108;
    // `v_fmamk_f16` and `v_fmaak_f16`.
    let constant_like_a_code = matches!(field(25, 7), 0x37 | 0x38) && field(32, 32) == LITERAL;
    barrier_of_a_literal || three_trap_registers || constant_like_a_code
}

/// Whether these bytes, which no assembler would make, are among those on which LLVM ends the process.
fn is_fatal(field: &Fields) -> bool {
    const SDWA: u32 = 249;
    if field(31, 1) == 0 {
        let reserved_result = field(25, 6) != 0x3e && (field(40, 3) == 7 || field(43, 2) == 3);
        let reserved_select = field(0, 9) == SDWA && (field(48, 3) == 7 || field(56, 3) == 7 || reserved_result);
        // The second is `v_readfirstlane_b32` into the literal.
        return reserved_select || field(9, 22) == 0x3fff02;
    }
    if field(26, 6) != 0x34 {
        // The scalar offset of a buffer instruction.
        return matches!(field(26, 6), 0x38 | 0x3a) && field(56, 8) == LITERAL;
    }
    let (opcode, [a, b, c]) = (field(16, 10), [32, 41, 50].map(|first| field(first, 9)));
    match opcode {
        _ if [a, b, c].contains(&LITERAL) => true,
        // Comparisons and `v_readlane_b32`.
        ..0x100 | 0x289 => field(0, 8) == LITERAL,
        // Conversions of 32 values.
        0x252..=0x263 => a < 256 || opcode < 0x254 && b < 256,
        // The prefix of a scaled MFMA, and then MFMAs.
        0x3ac => is_fatal(&|first, len| field(64 + first, len)),
        0x3ad..0x3b0 | 0x3b4..0x3d8 | 0x3da.. => a < 256 || b < 256 || !matches!(c, 128..=208 | 240..=248 | 256..),
        _ => false,
    }
}
