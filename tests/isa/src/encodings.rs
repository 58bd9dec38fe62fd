//! Machine code that sweeps every opcode of a chip, and its fields.

use crate::support::Random;
use wavetile_emulator::Chip;

/// An encoding's fixed bits, its opcode's first bit and width, and its other fields likewise.
pub struct Family(pub u128, pub (u32, u32), pub &'static [(u32, u32)]);

const VOP3: &[(u32, u32)] = &[(0, 8), (8, 3), (11, 4), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3)];
const VOP3P: &[(u32, u32)] = &[(0, 8), (8, 3), (11, 3), (14, 1), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3)];
const SCALED: &[(u32, u32)] =
    &[(11, 2), (32, 9), (41, 9), (59, 2), (64, 8), (72, 3), (79, 1), (96, 8), (123, 2), (125, 3)];
const SDWA: &[(u32, u32)] = &[
    (32, 8),
    (40, 3),
    (43, 2),
    (45, 1),
    (46, 2),
    (48, 3),
    (51, 1),
    (52, 2),
    (55, 1),
    (56, 3),
    (59, 1),
    (60, 2),
    (63, 1),
];
const DPP: &[(u32, u32)] = &[(32, 8), (40, 9), (51, 1), (52, 2), (54, 2), (56, 8)];
const FLAT: &[(u32, u32)] = &[(0, 13), (13, 1), (16, 2), (25, 1), (32, 8), (40, 8), (48, 7), (55, 1), (56, 8)];
const BUFFER: &[(u32, u32)] =
    &[(0, 12), (12, 2), (14, 1), (15, 1), (16, 1), (17, 1), (32, 8), (40, 8), (48, 5), (55, 1), (56, 8)];
/// The scalar address of a flat instruction, when there is none.
const OFF: u128 = 0x7f << 48;
/// Sources of a matrix instruction that are vector registers.
pub const VECTORS: u128 = 1 << 40 | 1 << 49 | 1 << 58;

const CDNA: &[Family] = &[
    Family(0x8000_0000, (23, 7), &[(0, 8), (8, 8), (16, 7), (32, 32)]),
    Family(0xb000_0000, (23, 5), &[(0, 16), (16, 7), (32, 32)]),
    // With `hwreg(HW_REG_MODE)`.
    Family(0xb000_f801, (23, 5), &[]),
    Family(0xbe80_0000, (8, 8), &[(0, 8), (16, 7), (32, 32)]),
    Family(0xbf00_0000, (16, 7), &[(0, 8), (8, 8), (32, 32)]),
    Family(0xbf80_0000, (16, 7), &[(0, 16)]),
    Family(0xc000_0000, (18, 8), &[(0, 6), (6, 7), (14, 1), (16, 1), (17, 1), (32, 21), (57, 7)]),
    Family(0x0000_0100, (25, 6), &[(0, 9), (9, 8), (17, 8), (32, 32)]),
    Family(0x7e00_0100, (9, 8), &[(0, 9), (17, 8), (32, 32)]),
    Family(0x7e00_0000, (9, 8), &[]),
    Family(0x7c00_0000, (17, 8), &[(0, 9), (9, 8), (32, 32)]),
    Family(0x0000_00f9, (25, 6), SDWA),
    Family(0x7e00_00f9, (9, 8), SDWA),
    Family(0x7c00_00f9, (17, 8), SDWA),
    Family(0x0000_00fa, (25, 6), DPP),
    Family(0x7e00_00fa, (9, 8), DPP),
    Family(0xd000_0000, (16, 10), VOP3),
    Family(0xd000_0000 | 1 << 40, (16, 10), VOP3),
    Family(0xd000_0000 | 1 << 40 | 1 << 49, (16, 10), VOP3),
    Family(0xd380_0000, (16, 7), VOP3P),
    Family(0xd380_0000 | 1 << 40, (16, 7), VOP3P),
    Family(0xd380_0000 | VECTORS, (16, 7), VOP3P),
    Family(0xd3ac_0000 | (0xd380_0000 | VECTORS) << 64, (80, 7), SCALED),
    Family(0xd800_0000, (17, 8), &[(0, 16), (16, 1), (25, 1), (32, 8), (40, 8), (48, 8), (56, 8)]),
    Family(0xd801_0000, (17, 8), &[]),
    Family(0xdc00_0000, (18, 7), &[(0, 12), (16, 2), (25, 1), (32, 8), (40, 8), (55, 1), (56, 8)]),
    Family(0xdc00_4000 | OFF, (18, 7), FLAT),
    Family(0xdc00_8000 | OFF, (18, 7), FLAT),
    Family(0xe000_0000, (18, 7), BUFFER),
    Family(0xe001_0000, (18, 7), &[]),
    Family(0xe800_0000, (15, 4), &[(0, 12), (12, 2), (14, 1), (19, 7), (32, 8), (40, 8), (48, 5), (56, 8)]),
];

const DPP16: &[(u32, u32)] = &[(9, 8), (32, 8), (40, 9), (50, 1), (51, 1), (52, 2), (54, 2), (56, 8)];
const LONG: &[(u32, u32)] = &[(0, 8), (8, 3), (11, 4), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3), (64, 32)];
const LONG_DPP: &[(u32, u32)] =
    &[(0, 8), (8, 3), (11, 4), (15, 1), (41, 9), (50, 9), (59, 2), (61, 3), (64, 8), (72, 9), (82, 2), (88, 8)];
const DUAL: &[(u32, u32)] = &[(0, 9), (9, 8), (32, 9), (41, 8), (49, 7), (56, 8), (64, 32)];
/// A literal that no inline constant could stand for.
const LITERAL: u128 = 0x1234 << 64;

/// What gfx11 and gfx12 share.
const RDNA: &[Family] = &[
    Family(0x8000_0000 | LITERAL >> 32, (23, 7), &[(0, 8), (8, 8), (16, 7), (32, 32)]),
    Family(0xb000_0000, (23, 5), &[(0, 16), (16, 7), (32, 32)]),
    // With `hwreg(HW_REG_MODE)`, and with `null`.
    Family(0xb000_f801, (23, 5), &[]),
    Family(0xb07c_0000, (23, 5), &[(0, 16)]),
    Family(0xbe80_0000, (8, 8), &[(0, 8), (16, 7), (32, 32)]),
    // With the workgroup's barrier, and the message that asks for the time.
    Family(0xbe80_00c1, (8, 8), &[]),
    Family(0xbe80_0083, (8, 8), &[]),
    Family(0xbf00_0000, (16, 7), &[(0, 8), (8, 8), (32, 32)]),
    Family(0xbf80_0000, (16, 7), &[(0, 16), (0, 4), (4, 7)]),
    Family(0xbf80_ffff, (16, 7), &[(0, 5), (7, 9)]),
    Family(0xbf80_0003, (16, 7), &[]),
    Family(0x0000_0100, (25, 6), &[(0, 9), (9, 8), (17, 8), (32, 32)]),
    Family(0x7e00_0100, (9, 8), &[(0, 9), (17, 8), (32, 32)]),
    Family(0x7e00_0000, (9, 8), &[]),
    Family(0x7c00_0000, (17, 8), &[(0, 9), (9, 8), (32, 32)]),
    Family(0x0000_00fa, (25, 6), DPP16),
    Family(0x7e00_00fa, (9, 8), &[(17, 8), (32, 8), (40, 9), (50, 2), (52, 2), (56, 8)]),
    Family(0x7c00_00fa, (17, 8), DPP16),
    Family(0x0000_00e9, (25, 6), &[(9, 8), (32, 32)]),
    Family(0x7e00_00ea, (9, 8), &[(17, 8), (32, 32)]),
    Family(0x7c00_00e9, (17, 8), &[(9, 8), (32, 32)]),
    Family(0xd400_0000, (16, 10), LONG),
    Family(0xd400_0000 | 1 << 40 | 255 << 41 | LITERAL, (16, 10), LONG),
    Family(0xd400_0000 | 1 << 40, (16, 10), LONG),
    Family(0xd400_0000 | VECTORS, (16, 10), LONG),
    Family(0xd400_0000 | 0xfa << 32 | 1 << 49 | 1 << 58, (16, 10), LONG_DPP),
    Family(0xd400_0000 | 0xe9 << 32 | 1 << 49, (16, 10), LONG_DPP),
    Family(0xcc00_0000, (16, 7), VOP3P),
    Family(0xcc00_4000 | 3 << 59 | VECTORS, (16, 7), VOP3P),
    Family(0xcc00_4000 | 3 << 59 | 255 << 32 | LITERAL, (16, 7), VOP3P),
    Family(0xcc00_4000 | 3 << 59 | 0xfa << 32 | 1 << 49 | 1 << 58, (16, 7), LONG_DPP),
    Family(0xc800_0000 | LITERAL, (17, 9), DUAL),
    Family(0xd800_0000, (18, 8), &[(0, 16), (17, 1), (32, 8), (40, 8), (48, 8), (56, 8)]),
    Family(0xd802_0000, (18, 8), &[]),
];

const GFX11_FLAT: &[(u32, u32)] = &[(0, 13), (13, 3), (32, 8), (40, 8), (48, 7), (55, 1), (56, 8)];
const GFX11_BUFFER: &[(u32, u32)] = &[(0, 12), (12, 3), (32, 8), (40, 8), (48, 5), (54, 2), (56, 8)];
const GFX11: &[Family] = &[
    Family(0xf400_0000, (18, 8), &[(0, 6), (6, 7), (13, 2), (32, 21), (57, 7)]),
    Family(0xf400_0000 | 0x7c << 57, (18, 8), &[(0, 6), (6, 7), (13, 2), (32, 21)]),
    Family(0xdc00_0000 | 0x7c << 48, (18, 7), &[(0, 12), (13, 3), (32, 8), (40, 8), (56, 8)]),
    Family(0xdc01_0000 | 0x7c << 48, (18, 7), GFX11_FLAT),
    Family(0xdc02_0000 | 0x7c << 48, (18, 7), GFX11_FLAT),
    Family(0xdc02_4000, (18, 7), GFX11_FLAT),
    Family(0xe000_0000, (18, 8), GFX11_BUFFER),
    Family(0xe000_4000, (18, 8), GFX11_BUFFER),
];

const GFX12_FLAT: &[(u32, u32)] = &[(0, 7), (32, 8), (49, 1), (50, 2), (52, 3), (55, 8), (64, 8), (72, 24)];
const GFX12: &[Family] = &[
    Family(0xf400_0000, (13, 6), &[(0, 6), (6, 7), (21, 2), (23, 2), (32, 24), (57, 7)]),
    Family(0xf400_0000 | 0x7c << 57, (13, 6), &[(0, 6), (6, 7), (21, 2), (23, 2), (32, 24)]),
    Family(0xec00_007c, (14, 8), &[(32, 8), (50, 2), (52, 3), (55, 8), (64, 8), (72, 24)]),
    Family(0xed00_007c, (14, 8), GFX12_FLAT),
    Family(0xee00_007c, (14, 8), GFX12_FLAT),
    Family(0xee00_0000 | 1 << 52, (14, 8), GFX12_FLAT),
    Family(0xc400_007c | 1 << 55, (14, 8), &[(0, 7), (32, 8), (43, 5), (50, 2), (52, 3), (62, 2), (64, 8), (72, 23)]),
];

pub fn families(chip: Chip) -> impl Iterator<Item = &'static Family> {
    let parts = match chip {
        _ if chip.runs(Chip::Gfx11Generic) => [RDNA, GFX11],
        _ if chip.runs(Chip::Gfx12Generic) => [RDNA, GFX12],
        _ => [CDNA, &[]],
    };
    parts.into_iter().flatten()
}

/// Every opcode of a family: first with its other fields zero, and then with a few of them random.
pub fn encodings(&Family(fixed, (first, width), fields): &Family, tries: usize, random: &mut Random) -> Vec<u128> {
    let mut vary = |mut bits: u128, changes: usize| {
        for _ in 0..changes.min(fields.len()) {
            let &(first, width) = random.pick(fields);
            let mask = ((1 << width) - 1) << first;
            bits = bits & !mask | u128::from(random.bits()) << first & mask;
        }
        bits
    };
    let numbers = (0..1 << width).flat_map(|number| (0..tries).map(move |attempt| (number, attempt)));
    numbers
        .map(|(number, attempt)| vary(fixed | number << first, if attempt == 0 { 0 } else { 1 + attempt % 4 }))
        .collect()
}
