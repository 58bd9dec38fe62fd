//! The matrix instructions that no fast path serves: f64, and sparse A.

use super::Wave;
use crate::decode::Instruction;
use std::array::from_fn;

/// 16x16x4, whose result has row `4 * pair + lane / 16` in each pair of registers, or four blocks of 4x4x4.
pub(super) fn multiply_f64(instruction: &Instruction, wave: &mut Wave) {
    let read = |slot: usize, pair: usize| -> [f64; 64] {
        let source = &instruction.src[slot];
        // Here `blgp` negates the sources.
        let sign = if instruction.modifiers.blgp >> slot & 1 == 1 { -1.0 } else { 1.0 };
        let [low, high] = [0, 1].map(|dword| wave.lanes(source, 2 * pair + dword));
        let value = |lane: usize| f64::from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32);
        from_fn(|lane| sign * source.float_constant().unwrap_or_else(|| value(lane)))
    };
    let Some(dst) = instruction.dst.vector_index() else { return };
    let pairs = usize::from(instruction.dst.ty.dwords / 2);
    let (a, b, c): (_, _, Vec<_>) = (read(0, 0), read(1, 0), (0..pairs).map(|pair| read(2, pair)).collect());
    for (pair, c) in c.iter().enumerate() {
        for (lane, &c) in c.iter().enumerate() {
            let row = lane / 16 + if pairs == 1 { lane & 12 } else { 4 * pair };
            let sum = (0..4).fold(c, |sum, k| a[16 * k + row].mul_add(b[16 * k + lane % 16], sum));
            wave.vgprs[dst + 2 * pair][lane] = sum.to_bits() as u32;
            wave.vgprs[dst + 2 * pair + 1][lane] = (sum.to_bits() >> 32) as u32;
        }
    }
}

/// A holds two of every four values of k, and the third source says which, in two bits each.
///
/// `a` and `b` have a row for each place in a lane's run.
pub(super) fn multiply_sparse(
    instruction: &Instruction,
    wave: &mut Wave,
    [a, b]: [&[[f32; 64]]; 2],
    size: usize,
    is_integer: bool,
) {
    let Some(dst) = instruction.dst.vector_index() else { return };
    let modifiers = instruction.modifiers;
    let set = if modifiers.cbsz == 0 { usize::from(modifiers.abid) * b.len() % 32 } else { 0 };
    let indices = wave.lanes(&instruction.src[2], 0).map(|bits| bits as usize >> set);
    for (register, sums) in wave.vgprs[dst..][..instruction.dst.ty.dwords.into()].iter_mut().enumerate() {
        for (lane, sum) in sums.iter_mut().enumerate() {
            let (row, column) = (8 * (register / 4) + 4 * (lane / size) + register % 4, lane % size);
            for group in (0..64).step_by(size) {
                for (place, a) in a.iter().enumerate() {
                    let k = 4 * (place / 2) + (indices[group + row] >> (2 * place) & 3);
                    let (a, b) = (a[group + row], b[k][group + column]);
                    *sum = match is_integer {
                        true => sum.wrapping_add_signed((a * b) as i32),
                        false => a.mul_add(b, f32::from_bits(*sum)).to_bits(),
                    };
                }
            }
        }
    }
}
