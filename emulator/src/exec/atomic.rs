//! What atomic instructions do to a value in memory.

use crate::alu::float::{F16, narrow_to_bf16};

/// The new value, from the old one and the instruction's two operands. All are zero-extended.
pub(crate) type AtomicOp = fn(u64, u64, u64) -> u64;

fn single(old: u64, operand: u64, combine: fn(f32, f32) -> f32) -> u64 {
    combine(f32::from_bits(old as u32), f32::from_bits(operand as u32)).to_bits().into()
}

fn double(old: u64, operand: u64, combine: fn(f64, f64) -> f64) -> u64 {
    combine(f64::from_bits(old), f64::from_bits(operand)).to_bits()
}

fn add_halves(old: u64, operand: u64, widen: fn(u32) -> f32, narrow: fn(f32) -> u32) -> u64 {
    let half = |shift: u32| narrow(widen(old as u32 >> shift & 0xffff) + widen(operand as u32 >> shift & 0xffff));
    (half(0) | half(16) << 16).into()
}

/// `name` is the mnemonic without its family and without `rtn_` or `_x2`.
pub(super) fn bind(name: &str, bytes: u8) -> Option<AtomicOp> {
    let stem = ["_u32", "_u64", "_b32", "_b64"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    Some(match (stem, bytes) {
        ("swap" | "wrxchg", _) => |_, a, _| a,
        ("cmpswap", _) => |old, new, expected| if old == expected { new } else { old },
        ("cmpst", _) => |old, expected, new| if old == expected { new } else { old },
        ("cmpst_f32", _) => |old, expected, new| {
            if f32::from_bits(old as u32) == f32::from_bits(expected as u32) { new } else { old }
        },
        ("cmpst_f64", _) => {
            |old, expected, new| if f64::from_bits(old) == f64::from_bits(expected) { new } else { old }
        }
        ("cmpswap_f32", _) => |old, new, expected| {
            if f32::from_bits(old as u32) == f32::from_bits(expected as u32) { new } else { old }
        },
        ("cmpswap_f64", _) => {
            |old, new, expected| if f64::from_bits(old) == f64::from_bits(expected) { new } else { old }
        }
        ("sub_clamp", _) => |old, a, _| old.saturating_sub(a),
        ("cond_sub", _) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        ("wrap", _) => |old, a, b| if old >= a { old - a } else { old + b },
        ("add" | "append", _) => |old, a, _| old.wrapping_add(a),
        ("sub" | "consume", _) => |old, a, _| old.wrapping_sub(a),
        ("rsub", _) => |old, a, _| a.wrapping_sub(old),
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("and", _) => |old, a, _| old & a,
        ("or", _) => |old, a, _| old | a,
        ("xor", _) => |old, a, _| old ^ a,
        ("mskor", _) => |old, mask, bits| old & !mask | bits,
        ("umin" | "min", _) => |old, a, _| old.min(a),
        ("umax" | "max", _) => |old, a, _| old.max(a),
        ("smin" | "min_i32", 4) => |old, a, _| (old as i32).min(a as i32) as u64,
        ("smax" | "max_i32", 4) => |old, a, _| (old as i32).max(a as i32) as u64,
        ("smin" | "min_i64", _) => |old, a, _| (old as i64).min(a as i64) as u64,
        ("smax" | "max_i64", _) => |old, a, _| (old as i64).max(a as i64) as u64,
        ("add_f32", _) => |old, a, _| single(old, a, |old, a| old + a),
        ("min_f32", _) => |old, a, _| single(old, a, f32::min),
        ("max_f32", _) => |old, a, _| single(old, a, f32::max),
        ("add_f64", _) => |old, a, _| double(old, a, |old, a| old + a),
        ("min_f64", _) => |old, a, _| double(old, a, f64::min),
        ("max_f64", _) => |old, a, _| double(old, a, f64::max),
        ("pk_add_f16", _) => |old, a, _| add_halves(old, a, |bits| F16.widen(bits), |value| F16.narrow(value)),
        ("pk_add_bf16", _) => |old, a, _| add_halves(old, a, |bits| f32::from_bits(bits << 16), narrow_to_bf16),
        _ => return None,
    })
}
