//! What the integer and bitwise vector instructions compute in one lane.

use super::lane_op::{LaneOp, Value, binary, compare, flagged, rare, ternary, unary};
use crate::decode::Instruction;

/// `name` is the mnemonic without `v_` or `v_pk_`.
pub(super) fn bind(name: &str, instruction: &Instruction) -> Option<LaneOp> {
    let saturate = instruction.modifiers.clamp;
    bitwise(name, instruction.immediate as u32)
        .or_else(|| arithmetic(name, saturate))
        .or_else(|| arithmetic_16(name, saturate))
        .or_else(|| comparison(name))
        .or_else(|| super::vector_sums::bind(name, saturate, instruction.modifiers.neg))
}

#[inline(always)]
fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn low_bits(count: u32) -> u32 {
    (1 << (count & 31)) - 1
}

#[inline(always)]
fn found(count: u32) -> u32 {
    if count == 32 { u32::MAX } else { count }
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
fn truth_table(table: u32, a: u32, b: u32, c: u32) -> u32 {
    let row = |index: u32| 0u32.wrapping_sub(table >> index & 1);
    let by_c = |first: u32| c & row(first + 1) | !c & row(first);
    a & (b & by_c(6) | !b & by_c(4)) | !a & (b & by_c(2) | !b & by_c(0))
}

#[inline(always)]
fn permute_byte(bytes: u64, selector: u32) -> u32 {
    match selector & 255 {
        index @ 0..8 => (bytes >> (8 * index)) as u32 & 255,
        index @ 8..12 => (bytes >> (16 * (index - 8) + 15)) as u32 % 2 * 255,
        12 => 0,
        _ => 255,
    }
}

fn bitwise(name: &str, table: u32) -> Option<LaneOp> {
    Some(match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => unary(|a: u32| a),
        "mov_b64" => unary(|a: u64| a),
        "cndmask_b32" => flagged(|a: u32, b: u32, _: u32, set| (if set { b } else { a }, false)),
        "not_b32" => unary(|a: u32| !a),
        "and_b32" => binary(|a: u32, b: u32| a & b),
        "or_b32" => binary(|a: u32, b: u32| a | b),
        "xor_b32" => binary(|a: u32, b: u32| a ^ b),
        "xnor_b32" => binary(|a: u32, b: u32| !(a ^ b)),
        "xor3_b32" => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "or3_b32" => ternary(|a: u32, b: u32, c: u32| a | b | c),
        "and_or_b32" => ternary(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        "bfi_b32" => ternary(|a: u32, b: u32, c: u32| a & b | !a & c),
        "bitop3_b32" | "bitop3_b16" => ternary(move |a, b, c| truth_table(table, a, b, c)),
        "lshlrev_b32" => binary(|a: u32, b: u32| b.wrapping_shl(a)),
        "lshrrev_b32" => binary(|a: u32, b: u32| b.wrapping_shr(a)),
        "ashrrev_i32" => binary(|a: u32, b: i32| b.wrapping_shr(a)),
        "lshlrev_b64" => binary(|a: u32, b: u64| b.wrapping_shl(a)),
        "lshrrev_b64" => binary(|a: u32, b: u64| b.wrapping_shr(a)),
        "ashrrev_i64" => binary(|a: u32, b: i64| b.wrapping_shr(a)),
        "lshlrev_b16" => binary(|a: u32, b: u16| b.wrapping_shl(a)),
        "lshrrev_b16" => binary(|a: u32, b: u16| b.wrapping_shr(a)),
        "ashrrev_i16" => binary(|a: u32, b: i16| b.wrapping_shr(a)),
        "bfe_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_shr(b) & low_bits(c)),
        "bfe_i32" => ternary(|a: i32, b: u32, c: u32| match c & 31 {
            0 => 0,
            width => a.wrapping_shr(b) << (32 - width) >> (32 - width),
        }),
        "bfm_b32" => binary(|a: u32, b: u32| low_bits(a).wrapping_shl(b)),
        "bfrev_b32" => unary(u32::reverse_bits),
        "bcnt_u32_b32" => binary(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "ffbh_u32" => unary(|a: u32| found(a.leading_zeros())),
        "ffbh_i32" => unary(|a: i32| found((a ^ a >> 31).leading_zeros())),
        "ffbl_b32" => unary(|a: u32| found(a.trailing_zeros())),
        "alignbit_b32" => ternary(|a, b, c: u32| (join(a, b) >> (c & 31)) as u32),
        "alignbyte_b32" => ternary(|a, b, c: u32| (join(a, b) >> (8 * (c & 3))) as u32),
        "perm_b32" => ternary(|a, b, c: u32| {
            let byte = |shift: u32| permute_byte(join(a, b), c >> shift) << shift;
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        "pack_b32_f16" => binary(|a: u32, b: u32| a & 0xffff | b << 16),
        "mbcnt_lo_u32_b32" => ternary(|a: u32, b: u32, lane: u32| {
            (a & if lane < 32 { low_bits(lane) } else { !0 }).count_ones().wrapping_add(b)
        }),
        "mbcnt_hi_u32_b32" => ternary(|a: u32, b: u32, lane: u32| {
            (a & if lane < 32 { 0 } else { low_bits(lane) }).count_ones().wrapping_add(b)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool, saturate: bool) -> (u32, bool) {
    let (sum, carry) = a.carrying_add(b, carry);
    (if carry && saturate { u32::MAX } else { sum }, carry)
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool, saturate: bool) -> (u32, bool) {
    let (difference, borrow) = a.borrowing_sub(b, borrow);
    (if borrow && saturate { 0 } else { difference }, borrow)
}

/// `min`, `max`, `min3`, `max3`, `med3`, `minmax` or `maxmin` of one type.
fn extremum<T: Value + Ord>(stem: &str) -> Option<LaneOp> {
    Some(match stem {
        "min" => binary(|a: T, b: T| a.min(b)),
        "max" => binary(|a: T, b: T| a.max(b)),
        "min3" => rare(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => rare(|a: T, b: T, c: T| a.max(b).max(c)),
        "minmax" => ternary(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => ternary(|a: T, b: T, c: T| a.max(b).min(c)),
        "med3" => rare(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        _ => return None,
    })
}

fn arithmetic(name: &str, saturate: bool) -> Option<LaneOp> {
    Some(match name {
        "add_u32" if saturate => binary(u32::saturating_add),
        "add_i32" if saturate => binary(i32::saturating_add),
        "sub_u32" if saturate => binary(u32::saturating_sub),
        "sub_i32" if saturate => binary(i32::saturating_sub),
        "subrev_u32" if saturate => binary(|a: u32, b: u32| b.saturating_sub(a)),
        "add_u32" | "add_i32" => binary(u32::wrapping_add),
        "sub_u32" | "sub_i32" => binary(u32::wrapping_sub),
        "subrev_u32" => binary(|a: u32, b: u32| b.wrapping_sub(a)),
        "add_co_u32" => flagged(move |a, b, _: u32, _| add_with_carry(a, b, false, saturate)),
        "addc_co_u32" => flagged(move |a, b, _: u32, carry| add_with_carry(a, b, carry, saturate)),
        "sub_co_u32" => flagged(move |a, b, _: u32, _| subtract_with_borrow(a, b, false, saturate)),
        "subb_co_u32" => flagged(move |a, b, _: u32, borrow| subtract_with_borrow(a, b, borrow, saturate)),
        "subrev_co_u32" => flagged(move |a, b, _: u32, _| subtract_with_borrow(b, a, false, saturate)),
        "subbrev_co_u32" => flagged(move |a, b, _: u32, borrow| subtract_with_borrow(b, a, borrow, saturate)),
        _ if saturate => return None,
        "add3_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => ternary(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "lshl_add_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "add_lshl_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u64" => ternary(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        "mul_lo_u32" => binary(u32::wrapping_mul),
        "mul_hi_u32" => binary(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => binary(|a, b| u24(a).wrapping_mul(u24(b))),
        "mul_i32_i24" => binary(|a, b| i24(a).wrapping_mul(i24(b))),
        "mul_hi_u32_u24" => binary(|a, b| ((u64::from(u24(a)) * u64::from(u24(b))) >> 32) as u32),
        "mul_hi_i32_i24" => binary(|a, b| ((i64::from(i24(a)) * i64::from(i24(b))) >> 32) as i32),
        "mad_u32_u24" => ternary(|a, b, c: u32| u24(a).wrapping_mul(u24(b)).wrapping_add(c)),
        "mad_i32_i24" => ternary(|a, b, c: i32| i24(a).wrapping_mul(i24(b)).wrapping_add(c)),
        "mad_u64_u32" => flagged(|a: u32, b: u32, c: u64, _| (u64::from(a) * u64::from(b)).overflowing_add(c)),
        "mad_i64_i32" => flagged(|a: i32, b: i32, c: i64, _| {
            let (sum, overflowed) = (i64::from(a) * i64::from(b)).overflowing_add(c);
            (sum, (sum < 0) != overflowed)
        }),
        _ => match name.split_once('_')? {
            (stem, "u32") => extremum::<u32>(stem)?,
            (stem, "i32") => extremum::<i32>(stem)?,
            _ => return None,
        },
    })
}

fn arithmetic_16(name: &str, saturate: bool) -> Option<LaneOp> {
    Some(match name {
        "add_u16" if saturate => binary(u16::saturating_add),
        "add_i16" if saturate => binary(i16::saturating_add),
        "sub_u16" if saturate => binary(u16::saturating_sub),
        "sub_i16" if saturate => binary(i16::saturating_sub),
        _ if saturate => return None,
        "add_u16" | "add_i16" => binary(u16::wrapping_add),
        "sub_u16" | "sub_i16" => binary(u16::wrapping_sub),
        "mul_lo_u16" => binary(u16::wrapping_mul),
        "mad_u16" | "mad_i16" | "mad_legacy_u16" | "mad_legacy_i16" => {
            ternary(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c))
        }
        _ => match name.split_once('_')? {
            (stem, "u16") => extremum::<u16>(stem)?,
            (stem, "i16") => extremum::<i16>(stem)?,
            _ => return None,
        },
    })
}

fn comparison(name: &str) -> Option<LaneOp> {
    let (relation, ty) = name.strip_prefix("cmp_").or(name.strip_prefix("cmpx_"))?.split_once('_')?;
    let accepted = ["f", "lt", "eq", "le", "gt", "ne", "ge", "t"].iter().position(|&known| known == relation)? as u32;
    Some(match ty {
        "u16" => compare::<u16>(accepted),
        "i16" => compare::<i16>(accepted),
        "u32" => compare::<u32>(accepted),
        "i32" => compare::<i32>(accepted),
        "u64" => compare::<u64>(accepted),
        "i64" => compare::<i64>(accepted),
        _ => return None,
    })
}
