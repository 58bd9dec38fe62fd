//! Hands any bytes to the loader, the decoder and the emulator, which may refuse them but must not panic or hang.
//!
//! The targets in `tests/fuzz` call these too.

use crate::object_file::{KERNEL, object_file};
use wavetile_emulator::{Chip, CodeObject, Kernel, Launch, Memory, Options, disassemble, launch};

/// Runs a kernel whose every argument points to one buffer of pointers. Returns whether it ended without a fault.
fn run(kernel: &Kernel, settings: u8) -> bool {
    const BYTES: usize = 4096;
    let memory = Memory::new();
    let given = memory.alloc(BYTES as u64).unwrap();
    memory.write(given, bytemuck::cast_slice(&[given; BYTES / 8])).unwrap();
    let mut options = Options::default();
    (options.check, options.profile) = (settings & 4 != 0, settings & 8 != 0);
    (options.instruction_limit, options.threads) = (500, 1);
    let args: Vec<_> = given.to_le_bytes().into_iter().cycle().take(kernel.metadata().args_bytes()).collect();
    let block = kernel.metadata().required_block.unwrap_or([if settings & 16 == 0 { 64 } else { 70 }, 1, 1]);
    let work = Launch { grid: [1 + u32::from(settings >> 7), 1, 1], block, dynamic_lds: 0, args: &args };
    // An estimate neither checks nor profiles, and takes longer than a run.
    options.estimate = (settings & 0x6c == 0x60).then_some(1);
    launch(&memory, kernel, &work, &options).map_err(|error| error.to_string()).is_ok()
}

/// Returns whether the bytes are a code object.
pub fn load(bytes: &[u8]) -> bool {
    let Ok(object) = CodeObject::parse(bytes) else { return false };
    for kernel in object.kernels().iter().take(2) {
        let _ = kernel.inspect();
        run(kernel, bytes[bytes.len() - 1]);
    }
    true
}

pub fn decode(bytes: &[u8]) {
    for instruction in Chip::all().iter().copied().filter_map(|chip| disassemble(chip, bytes)) {
        assert!(instruction.bytes <= bytes.len() && !instruction.text.is_empty());
    }
}

/// The first byte chooses the chip, and the second the options. The rest is code, which starts with a pointer in s[2:3] and
/// v[2:3], and a buffer descriptor in s[4:7]. Returns whether it ended without a fault.
pub fn execute(bytes: &[u8]) -> bool {
    #[rustfmt::skip]
    const START: [u32; 10] = [
        0xc006_0080, 0, // s_load_dwordx2 s[2:3], s[0:1], 0
        0xbf8c_0000, // s_waitcnt
        0x7e04_0202, // v_mov_b32 v2, s2
        0x7e06_0203, // v_mov_b32 v3, s3
        0xbe84_0102, // s_mov_b64 s[4:5], s[2:3]
        0xb006_0400, // s_movk_i32 s6, 1024
        0xbe87_0080, // s_mov_b32 s7, 0
        0xbefc_0080, // s_mov_b32 m0, 0
        0x7e02_0280, // v_mov_b32 v1, 0
    ];
    #[rustfmt::skip]
    const RDNA_START: [u32; 9] = [
        0xbf8a_0000, // s_wait_idle
        0x7e04_0202, // v_mov_b32 v2, s2
        0x7e06_0203, // v_mov_b32 v3, s3
        0xbe84_0102, // s_mov_b64 s[4:5], s[2:3]
        0xb006_0400, // s_movk_i32 s6, 1024
        0xbe87_00ff, 0x3100_4000, // s_mov_b32 s7, 0x31004000
        0xbefd_0080, // s_mov_b32 m0, 0
        0x7e02_0280, // v_mov_b32 v1, 0
    ];
    let Some((&[chip, settings], code)) = bytes.split_first_chunk() else { return false };
    let chip = Chip::all()[usize::from(chip) % Chip::all().len()];
    // RDNA's two families encode `s_load_b64 s[2:3], s[0:1], 0` differently. `s_endpgm` comes last.
    let (start, end): (_, u32) = match chip {
        _ if chip.runs(Chip::Gfx11Generic) => ([&[0xf404_0080, 0xf800_0000], &RDNA_START[..]].concat(), 0xbfb0_0000),
        _ if chip.runs(Chip::Gfx12Generic) => ([&[0xf400_2080, 0xf800_0000], &RDNA_START[..]].concat(), 0xbfb0_0000),
        _ => (START.to_vec(), 0xbf81_0000),
    };
    let code = [bytemuck::cast_slice(&start), &code[..code.len() & !3], &end.to_le_bytes()].concat();
    let object = CodeObject::parse(&object_file(chip, &code)).unwrap();
    let kernel = object.kernel(KERNEL).unwrap();
    let _ = kernel.inspect();
    run(kernel, settings)
}
