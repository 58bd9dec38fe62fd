//! gfx950's block-scaled products and scaled conversions, against the definitions of their formats in f64.

use crate::llvm::assemble;
use crate::object_file::{KERNEL, object_file};
use crate::support::{Random, assert_none};
use std::array::from_fn;
use wavetile_emulator::{Chip, CodeObject, Launch, Memory, Options, launch};

#[derive(Clone, Copy, PartialEq)]
struct Format {
    name: &'static str,
    bits: usize,
    mantissa: usize,
    /// The code of the largest number. Those above it are NaNs, but for the first if there is an infinity.
    largest: u32,
    has_infinity: bool,
}

const fn format(name: &'static str, bits: usize, mantissa: usize, largest: u32, has_infinity: bool) -> Format {
    Format { name, bits, mantissa, largest, has_infinity }
}

const FP8: Format = format("fp8", 8, 3, 0x7e, false);
const BF8: Format = format("bf8", 8, 2, 0x7b, true);
const FP6: Format = format("fp6", 6, 3, 0x1f, false);
const BF6: Format = format("bf6", 6, 2, 0x1f, false);
const FP4: Format = format("fp4", 4, 1, 7, false);
const F16: Format = format("f16", 16, 10, 0x7bff, true);
const BF16: Format = format("bf16", 16, 7, 0x7f7f, true);
const F32: Format = format("f32", 32, 23, 0x7f7f_ffff, true);
/// In the order that `cbsz` and `blgp` number them.
const SMALL: [Format; 5] = [FP8, BF8, FP6, BF6, FP4];

impl Format {
    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// What a code without a sign would mean if the format had no end.
    fn magnitude(self, code: u32) -> f64 {
        let (exponent, bias) = (code >> self.mantissa, (1 << (self.bits - self.mantissa - 2)) - 1);
        let significand = code % (1 << self.mantissa) + (exponent.min(1) << self.mantissa);
        f64::from(significand) * 2f64.powi(exponent.max(1) as i32 - bias - self.mantissa as i32)
    }

    fn value(self, code: u32) -> f64 {
        let size = match code % self.sign() {
            code if code <= self.largest => self.magnitude(code),
            code if code == self.largest + 1 && self.has_infinity => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & self.sign() == 0 { size } else { -size }
    }

    /// The nearest code, and the even one of two. fp6 and fp4 always saturate.
    fn nearest(self, value: f64, saturates: bool) -> u32 {
        let (size, mut below) = (value.abs(), 0);
        for bit in (0..self.bits - 1).rev() {
            below |= u32::from(self.magnitude(below | 1 << bit) <= size) << bit;
        }
        let middle = self.magnitude(below).midpoint(self.magnitude(below + 1));
        let code = below + u32::from(size > middle || size == middle && below % 2 == 1);
        let last = self.largest + u32::from(self.bits >= 8 && !(saturates && size.is_finite()));
        let code = if value.is_nan() { self.sign() - 1 } else { code.min(last) };
        if value.is_sign_negative() { code | self.sign() } else { code }
    }
}

fn scale(byte: u32) -> f64 {
    if byte == 255 { f64::NAN } else { 2f64.powi(byte as i32 - 127) }
}

fn same(ours: f64, expected: f64) -> bool {
    ours.to_bits() == expected.to_bits() || ours.is_nan() && expected.is_nan()
}

/// A lane's VGPRs. v0 is not loaded.
#[derive(Clone, Copy)]
struct Lane([u32; 128]);

/// The first VGPRs of the two sources, of their scales and of the result.
const SOURCES: [usize; 2] = [8, 40];
const SCALES: [usize; 2] = [2, 3];
const RESULT: usize = 64;

impl Lane {
    /// The value at a place among those of so many bits that start at a register.
    fn get(&self, register: usize, bits: usize, place: usize) -> u32 {
        let first = 32 * register + bits * place;
        (first..first + bits).rev().fold(0, |value, bit| value << 1 | self.0[bit / 32] >> (bit % 32) & 1)
    }

    fn set(&mut self, register: usize, bits: usize, place: usize, value: u32) {
        for (from, bit) in (32 * register + bits * place..).take(bits).enumerate() {
            self.0[bit / 32] = self.0[bit / 32] & !(1 << (bit % 32)) | (value >> from & 1) << (bit % 32);
        }
    }
}

fn noise(random: &mut Random, lanes: usize) -> Vec<Lane> {
    (0..lanes).map(|_| Lane(from_fn(|_| random.bits() as u32))).collect()
}

/// The VGPRs from `first` that hold so many bits.
fn vgprs(first: usize, bits: usize) -> String {
    format!("v[{first}:{}]", first + bits.div_ceil(32) - 1)
}

/// Runs machine code under the checker, on a wave for each 64 lanes, and returns their registers.
fn execute(code: &[u8], lanes: &[Lane]) -> Vec<Lane> {
    static AROUND: std::sync::LazyLock<[Vec<u8>; 2]> = std::sync::LazyLock::new(|| {
        let each = |line: fn(usize) -> String| (1..128).map(line).collect::<String>();
        let start = "s_load_dwordx2 s[4:5], s[0:1], 0; v_lshl_add_u32 v0, s2, 6, v0; v_lshlrev_b32 v0, 9, v0";
        let loads = each(|v| format!("global_load_dword v{v}, v0, s[4:5] offset:{};", 4 * v));
        let stores = each(|v| format!("global_store_dword v0, v{v}, s[4:5] offset:{};", 4 * v));
        [format!("{start}; s_waitcnt 0; {loads} s_waitcnt 0"), format!("s_nop 15; s_nop 3; {stores} s_endpgm")]
            .map(|lines| machine_code(&lines))
    });
    let object = CodeObject::parse(&object_file(Chip::Gfx950, &AROUND.join(code))).unwrap();
    let (memory, mut words) = (Memory::new(), Vec::from_iter(lanes.iter().map(|lane| lane.0)));
    let (address, mut options) = (memory.alloc(size_of_val(lanes) as u64).unwrap(), Options::default());
    memory.write(address, bytemuck::cast_slice(&words)).unwrap();
    (options.check, options.threads) = (true, 1);
    let (grid, args) = ([lanes.len() as u32 / 64, 1, 1], &address.to_le_bytes());
    let work = Launch { grid, block: [64, 1, 1], dynamic_lds: 0, args };
    launch(&memory, object.kernel(KERNEL).unwrap(), &work, &options).unwrap();
    memory.read(address, bytemuck::cast_slice_mut(&mut words)).unwrap();
    words.into_iter().map(Lane).collect()
}

fn machine_code(lines: &str) -> Vec<u8> {
    assemble(Chip::Gfx950, &lines.replace(';', "\n"))
}

/// One product instruction. `bytes` are those of the scales' registers, if it has scales.
#[derive(Clone, Copy)]
struct Product {
    size: usize,
    formats: [Format; 2],
    bytes: Option<[usize; 2]>,
}

impl Product {
    fn text(self) -> String {
        let Product { size, formats, bytes } = self;
        let [a, b] = [0, 1].map(|side| vgprs(SOURCES[side], 32 * formats[side].bits));
        let [cbsz, blgp] = formats.map(|format| SMALL.iter().position(|&it| it == format).unwrap());
        let (sums, [a_scale, b_scale]) = (vgprs(RESULT, size * size / 2), SCALES);
        let rest = format!("f32_{size}x{size}x{}_f8f6f4 {sums}, {a}, {b}, {sums}", 2048 / size);
        let Some([a, b]) = bytes else { return format!("v_mfma_{rest} cbsz:{cbsz} blgp:{blgp}") };
        let selects = format!("op_sel:[{},{},0] op_sel_hi:[{},{},0]", a % 2, b % 2, a / 2, b / 2);
        format!("v_mfma_scale_{rest}, v{a_scale}, v{b_scale} {selects} cbsz:{cbsz} blgp:{blgp}")
    }

    /// The lane and the place in it of a row of A or a column of B, at k.
    fn locate(self, side: usize, line: usize, k: usize) -> (usize, usize) {
        let half = 1024 / self.size;
        let (group, place) =
            if self.formats[side].bits == 8 { (k % half / 16, k / half * 16 + k % 16) } else { (k / 32, k % 32) };
        (line + self.size * group, place)
    }

    /// Runs `code` on halves up to 3, of which all sums are exact, with the scale that each side has in each lane.
    fn faults(self, code: &[u8], scales: [[u32; 64]; 2], addend: f32, random: &mut Random) -> Option<String> {
        let (size, depth, mut lanes) = (self.size, 2048 / self.size, noise(random, 64));
        let mut matrices = [[0.0; 2048]; 2];
        for (side, format) in self.formats.into_iter().enumerate() {
            let codes: [u32; 13] = from_fn(|index| format.nearest(index as f64 / 2.0 - 3.0, false));
            for (at, value) in matrices[side].iter_mut().enumerate() {
                let ((lane, place), code) = (self.locate(side, at / depth, at % depth), *random.pick(&codes));
                lanes[lane].set(SOURCES[side], format.bits, place, code);
                *value = format.value(code) * scale(scales[side][at / depth + size * (at % depth / 32)]);
            }
            if let Some(bytes) = self.bytes {
                lanes
                    .iter_mut()
                    .zip(scales[side])
                    .for_each(|(lane, byte)| lane.set(SCALES[side], 8, bytes[side], byte));
            }
        }
        lanes.iter_mut().for_each(|lane| lane.0[RESULT..].fill(addend.to_bits()));
        let after = execute(code, &lanes);
        (0..size * size).find_map(|at| {
            let (lane, place) = (at % 64, at / 64);
            let (row, column) = (4 * (lane / size) + place % 4 + 8 * (place / 4), lane % size);
            let products = (0..depth).map(|k| matrices[0][row * depth + k] * matrices[1][column * depth + k]);
            let expected = f64::from((f64::from(addend) + products.sum::<f64>()) as f32);
            let ours = F32.value(after[lane].0[RESULT + place]);
            (!same(ours, expected)).then(|| format!("{}: ({row}, {column}) is {ours:e}, not {expected:e}", self.text()))
        })
    }
}

fn near(random: &mut Random, least: [u32; 2]) -> [[u32; 64]; 2] {
    least.map(|least| from_fn(|_| least + random.below(3) as u32))
}

#[test]
fn products_take_every_pair_of_formats_and_every_byte_of_the_scales() {
    let (random, mut faults) = (&mut Random(1), Vec::new());
    for (size, pair) in [16, 32].into_iter().flat_map(|size| (0..25).map(move |pair| (size, pair))) {
        let formats = [SMALL[pair / 5], SMALL[pair % 5]];
        for (bytes, scales) in [(None, [[127; 64]; 2]), (Some([pair % 4, pair / 4 % 4]), near(random, [125, 127]))] {
            let product = Product { size, formats, bytes };
            faults.extend(product.faults(&machine_code(&product.text()), scales, 5.0, random));
        }
    }
    assert_none(&faults);
}

#[test]
fn scales_at_their_ends_leave_the_range_only_with_the_result() {
    let (random, mut faults) = (&mut Random(2), Vec::new());
    for (size, formats) in [(16, [FP4, FP4]), (16, [FP8, FP8]), (32, [BF8, FP6])] {
        let product = Product { size, formats, bytes: Some([0, 0]) };
        let mut with_nans = near(random, [126, 126]);
        (with_nans[0][7], with_nans[1][45]) = (255, 255);
        // The last gives subnormals.
        let ends = [[227, 0], [0, 227], [252, 0], [0, 252], [252, 100], [120, 0]].map(|it| (near(random, it), 0.0));
        for (scales, addend) in ends.into_iter().chain([(near(random, [0, 0]), 1.0), (with_nans, 1.0)]) {
            faults.extend(product.faults(&machine_code(&product.text()), scales, addend, random));
        }
    }
    assert_none(&faults);
}

/// LLVM 22 assembles only VGPRs there, so this patches the operand.
#[test]
fn a_scale_in_an_sgpr_or_a_constant_is_an_exponent() {
    const S6: u32 = 6;
    const CONSTANTS: [(u32, f32); 4] = [(240, 0.5), (242, 1.0), (247, -4.0), (128, 0.0)];
    let (random, mut faults) = (&mut Random(3), Vec::new());
    let product = Product { size: 16, formats: [FP4, FP8], bytes: Some([1, 3]) };
    for (operand, value) in CONSTANTS.into_iter().chain([(S6, -24.7)]) {
        for side in 0..2 {
            let mut code = machine_code(&product.text());
            let sources = &mut code.as_chunks_mut().0[1];
            *sources = (u32::from_le_bytes(*sources) & !(511 << (9 * side)) | operand << (9 * side)).to_le_bytes();
            let mut scales = near(random, [140, 140]);
            scales[side] = [value.to_bits() >> 23 & 255; 64];
            let code = [machine_code(&format!("s_mov_b32 s6, {}", value.to_bits())), code].concat();
            faults.extend(product.faults(&code, scales, 0.0, random));
        }
    }
    assert_none(&faults);
}

/// A conversion of `count` values, which `op_sel` finds in or sends to `part` of a register.
#[derive(Clone, Copy)]
struct Conversion {
    from: Format,
    to: Format,
    count: usize,
    part: usize,
}

impl Conversion {
    fn narrows(self) -> bool {
        self.to.bits < self.from.bits
    }

    /// Whether the values come from the two sources in turn.
    fn alternates(self) -> bool {
        self.from == F32
    }

    fn text(self) -> String {
        let Conversion { from, to, count, part } = self;
        let sources = &SOURCES[..1 + usize::from(self.alternates())];
        let each = |&first| vgprs(first, count * from.bits / sources.len()) + ",";
        let kind = match count {
            1 => "",
            2 => "pk_",
            _ if self.alternates() => "2xpk16_",
            _ => "pk32_",
        };
        let (low, high) = (part % 2, part / 2);
        let select = match (self.narrows(), to.bits) {
            _ if part == 0 => String::new(),
            (false, _) => format!("op_sel:[{low},{high},0]"),
            (true, 4) => format!("op_sel:[0,0,{low},{high}]"),
            (true, _) => format!("op_sel:[{}1]", "0,".repeat(sources.len() + 1)),
        };
        let (result, sources) = (vgprs(RESULT, count * to.bits), String::from_iter(sources.iter().map(each)));
        format!("v_cvt_scalef32_{kind}{}_{} {result}, {sources} v{} {select}", to.name, from.name, SCALES[0])
    }

    /// The register that a value is read from and its place there, and then its place in the result.
    fn locate(self, index: usize) -> (usize, usize, usize) {
        let in_part = self.part * self.count + index;
        match (self.narrows(), self.alternates()) {
            (false, _) => (SOURCES[0], in_part, index),
            (true, false) => (SOURCES[0], index, in_part),
            (true, true) => (SOURCES[index % 2], index / 2, in_part),
        }
    }

    /// Widens every code. Narrows the numbers of the format, the ties between them, and the neighbours of both.
    fn inputs(self, random: &mut Random) -> Vec<Lane> {
        let Conversion { from, to, count, .. } = self;
        let mut lanes = noise(random, if count == 32 { 64 } else { 512 });
        for (number, lane) in lanes.iter_mut().enumerate() {
            let (usual, any) = (119 + random.below(16) as u32, random.below(255) as u32);
            // What fp6 and fp4 make of a NaN is not known.
            let byte = *random.pick(&[usual, usual, usual, usual, any, 0, 254, if to.bits < 8 { 1 } else { 255 }]);
            lane.0[SCALES[0]] = lane.0[SCALES[0]] & !(255 << 23) | byte << 23;
            for index in 0..count {
                let mut code = (number * count + index) as u32;
                if self.narrows() {
                    let [low, high] = [0, random.below(2) as u32].map(|up| to.magnitude(code % to.sign() + up));
                    let size = low.midpoint(high) * scale(byte.min(254)) * random.pick(&[1.0, 1.0, 1.0, 64.0]);
                    code = (from.nearest(size, false) + random.below(3) as u32).saturating_sub(1).min(from.largest + 1);
                    code |= random.below(2) as u32 * from.sign();
                }
                let (register, place, _) = self.locate(index);
                lane.set(register, from.bits, place, code);
            }
        }
        lanes
    }

    fn faults(self, saturates: bool, random: &mut Random) -> Option<String> {
        let (Conversion { from, to, count, .. }, lanes) = (self, self.inputs(random));
        let lines = format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), {}; {}", u8::from(saturates), self.text());
        lanes.iter().zip(execute(&machine_code(&lines), &lanes)).find_map(|(before, after)| {
            let (mut kept, scale) = (after, scale(before.0[SCALES[0]] >> 23 & 255));
            for index in 0..count {
                let (register, place, written) = self.locate(index);
                let value = from.value(before.get(register, from.bits, place));
                let exact = if self.narrows() { value / scale } else { value * scale };
                let expected = to.value(to.nearest(exact, saturates && to != F32 && to != BF16));
                let ours = to.value(after.get(RESULT, to.bits, written));
                if !same(ours, expected) {
                    return Some(format!("{lines}: {value:e} with {scale:e} is {ours:e}, not {expected:e}"));
                }
                kept.set(RESULT, to.bits, written, before.get(RESULT, to.bits, written));
            }
            (kept.0 != before.0).then(|| format!("{lines}: it changes other bits"))
        })
    }
}

#[test]
fn conversions_scale_round_and_keep_to_their_part_of_a_register() {
    let (random, mut faults) = (&mut Random(4), Vec::new());
    for (small, wide) in SMALL.into_iter().flat_map(|small| [F32, F16, BF16].map(|wide| (small, wide))) {
        let count = if small.bits == 6 { 32 } else { 2 };
        let mut kinds = vec![(small, wide, count), (wide, small, count)];
        kinds.extend((small.bits == 8 && wide != BF16).then_some((small, wide, 1)));
        for (from, to, count) in kinds {
            for part in 0..32usize.div_ceil(count * small.bits) {
                let conversion = Conversion { from, to, count, part };
                faults.extend([false, true].into_iter().flat_map(|saturates| conversion.faults(saturates, random)));
            }
        }
    }
    assert_none(&faults);
}
