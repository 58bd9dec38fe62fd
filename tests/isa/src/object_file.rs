//! The least code object that holds some machine code, for kernels that no compiler would make.

use wavetile_emulator::Chip;

/// The kernel's name. It takes one pointer, whose address is in s[0:1], and has 1 KiB of LDS and 64 bytes of scratch.
pub const KERNEL: &str = "k";
/// Where its descriptor starts in the file.
pub const DESCRIPTOR: usize = 960;

/// The number that ELF files have for each chip.
const MACHINES: [usize; Chip::all().len()] =
    [0x30, 0x3f, 0x4c, 0x4f, 0x54, 0x41, 0x46, 0x47, 0x44, 0x43, 0x4a, 0x55, 0x58, 0x59, 0x48, 0x4e];

/// Fields of a structure, each with its size.
fn fields(fields: &[(usize, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(size, value)| (value as u64).to_le_bytes().into_iter().take(size)).collect()
}

/// The metadata, in MessagePack.
fn metadata() -> Vec<u8> {
    let text = |text: &str| [&[0xa0 + text.len() as u8], text.as_bytes()].concat();
    let (map, one_item) = (|entries: u8| vec![0x80 + entries], || vec![0x91]);
    let argument =
        [map(3), text(".offset"), vec![0], text(".size"), vec![8], text(".value_kind"), text("global_buffer")];
    let kernel = [map(3), text(".symbol"), text("k.kd"), text(".kernarg_segment_size"), vec![8], text(".args")];
    [map(1), text("amdhsa.kernels"), one_item(), kernel.concat(), one_item(), argument.concat()].concat()
}

pub fn object_file(chip: Chip, code: &[u8]) -> Vec<u8> {
    // Where each part starts, in the file and in memory.
    const SECTIONS: usize = 192;
    const NAMES: usize = 512;
    const SYMBOLS: usize = 544;
    const NOTE: usize = 640;
    const CODE: usize = 1024;
    let machine = MACHINES[chip as usize];
    let header = [
        (2, 3),
        (2, 224),
        (4, 1),
        (8, 0),
        (8, 64),
        (8, SECTIONS),
        (4, machine),
        (2, 64),
        (2, 56),
        (2, 2),
        (2, 64),
        (2, 4),
        (2, 2),
    ];
    let segment = |kind, at, len| fields(&[(4, kind), (4, 5), (8, at), (8, at), (8, at), (8, len), (8, len), (8, 4)]);
    let section = |name, kind, at, len, link, entry| {
        fields(&[(4, name), (4, kind), (8, 0), (8, at), (8, at), (8, len), (4, link), (4, 0), (8, 8), (8, entry)])
    };
    let (metadata, names) = (metadata(), b"\0.text\0k.kd\0".to_vec());
    let note = [fields(&[(4, 7), (4, metadata.len()), (4, 32)]), b"AMDGPU\0\0".to_vec(), metadata].concat();
    let sections = [
        section(1, 1, CODE, code.len(), 0, 0),
        section(0, 3, NAMES, names.len(), 0, 0),
        section(0, 2, SYMBOLS, 48, 2, 24),
    ];
    // Subnormals are kept, and there are two user SGPRs, which point to the arguments. The workgroup's number follows.
    // RDNA has waves of 32, and a workgroup is on a pair of compute units.
    let is_rdna = usize::from(chip.wave_size() == 32);
    let registers = fields(&[(4, 0xf << 16 | is_rdna << 29), (4, 2 << 1 | 1 << 7), (4, 1 << 3 | is_rdna << 10)]);
    let parts = [
        (0, b"\x7fELF\x02\x01\x01\x40\x03".to_vec()),
        (16, fields(&header)),
        (64, [segment(1, 0, CODE + code.len()), segment(4, NOTE, note.len().next_multiple_of(4))].concat()),
        (SECTIONS + 64, sections.concat()),
        (NAMES, names),
        (SYMBOLS + 24, fields(&[(4, 7), (2, 0x11), (2, 1), (8, DESCRIPTOR), (8, 64)])),
        (NOTE, note),
        (DESCRIPTOR, fields(&[(4, 1024), (4, 64), (8, 8), (8, CODE - DESCRIPTOR)])),
        (DESCRIPTOR + 48, registers),
        (CODE, code.to_vec()),
    ];
    parts.into_iter().fold(Vec::new(), |mut file, (at, bytes)| {
        file.resize(at, 0);
        file.extend(bytes);
        file
    })
}
