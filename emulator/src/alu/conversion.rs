//! Conversions between integers and floats, other than those to the small formats.

use super::float::{F16, Format, narrow_to_bf16};
use super::lane_op::{Half, LaneOp, binary, rare, unary};
use super::rounding::{Precision, Rounding};
use crate::Chip;

/// `name` is the mnemonic without `v_cvt_`.
pub(super) fn bind(name: &str, op_sel: u32, chip: Chip) -> Option<LaneOp> {
    let fp8 = Format::named(if name.ends_with("bf8") { "bf8" } else { "fp8" }, chip)?;
    Some(match name {
        "f32_i32" => unary(|a: i32| a as f32),
        "f32_u32" => unary(|a: u32| a as f32),
        "i32_f32" => unary(|a: f32| a as i32),
        "u32_f32" => unary(|a: f32| a as u32),
        "f32_f64" => unary(|a: f64| a as f32),
        "f64_f32" => unary(|a: f32| f64::from(a)),
        "f16_f32" => unary(Half),
        "f32_f16" => unary(|Half(a)| a.to_bits() | u32::from(a.is_nan()) << 22),
        "f32_bf16" => unary(|a: u32| a << 16),
        "pk_f16_f32" => binary(|a, b| F16.narrow(a) | F16.narrow(b) << 16),
        "pk_bf16_f32" => binary(|a, b| narrow_to_bf16(a) | narrow_to_bf16(b) << 16),
        "f32_fp8" | "f32_bf8" => unary(move |a: u32| fp8.widen(a >> (8 * (op_sel & 3)) & 255)),
        "pk_f32_fp8" | "pk_f32_bf8" => unary(move |a: u32| {
            let widen = |shift: u32| u64::from(fp8.widen(a >> (16 * (op_sel & 1) + shift) & 255).to_bits());
            widen(0) | widen(8) << 32
        }),
        "f64_i32" => rare(|a: i32, (), ()| f64::from(a)),
        "f64_u32" => rare(|a: u32, (), ()| f64::from(a)),
        "i32_f64" => rare(|a: f64, (), ()| a as i32),
        "u32_f64" => rare(|a: f64, (), ()| a as u32),
        "f16_u16" => rare(|a: u16, (), ()| Half(a.into())),
        "f16_i16" => rare(|a: i16, (), ()| Half(a.into())),
        "u16_f16" => rare(|Half(a), (), ()| a as u16),
        "i16_f16" => rare(|Half(a), (), ()| a as i16),
        "rpi_i32_f32" => rare(|a: f32, (), ()| (f64::from(a) + 0.5).floor() as i32),
        "flr_i32_f32" => rare(|a: f32, (), ()| a.floor() as i32),
        "off_f32_i4" => rare(|a: i32, (), ()| (a << 28 >> 28) as f32 / 16.0),
        "pk_u8_f32" | "pkaccum_u8_f32" => rare(|a: f32, byte: u32, old: u32| {
            let shift = 8 * (byte & 3);
            old & !(255 << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        "i32_i16" => unary(|a: i16| i32::from(a)),
        "u32_u16" => unary(|a: u16| u32::from(a)),
        "pk_u16_f32" => rare(|a: f32, b: f32, ()| u32::from(a as u16) | u32::from(b as u16) << 16),
        "pk_i16_f32" => rare(|a: f32, b: f32, ()| i32::from(a as i16) & 0xffff | i32::from(b as i16) << 16),
        "pk_u16_u32" => rare(|a: u32, b: u32, ()| a.min(0xffff) | b.min(0xffff) << 16),
        "pk_i16_i32" => rare(|a: i32, b: i32, ()| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        "pkrtz_f16_f32" => rare(|a, b, ()| truncate_to_f16(a) | truncate_to_f16(b) << 16),
        "norm_i16_f16" => rare(|Half(a), (), ()| signed_norm(a)),
        "norm_u16_f16" => rare(|Half(a), (), ()| unsigned_norm(a)),
        "pknorm_i16_f32" => rare(|a, b, ()| signed_norm(a) | signed_norm(b) << 16),
        "pknorm_u16_f32" => rare(|a, b, ()| unsigned_norm(a) | unsigned_norm(b) << 16),
        "pknorm_i16_f16" => rare(|Half(a), Half(b), ()| signed_norm(a) | signed_norm(b) << 16),
        "pknorm_u16_f16" => rare(|Half(a), Half(b), ()| unsigned_norm(a) | unsigned_norm(b) << 16),
        _ => {
            let byte: u32 = name.strip_prefix("f32_ubyte")?.parse().ok()?;
            unary(move |a: u32| f32::from((a >> (8 * byte)) as u8))
        }
    })
}

fn truncate_to_f16(value: f32) -> u32 {
    F16.narrow(Precision::Half.scaled(value.into(), 0, Rounding::TowardZero) as f32)
}

fn signed_norm(value: f32) -> u32 {
    ((f64::from(value).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16).into()
}

fn unsigned_norm(value: f32) -> u32 {
    ((f64::from(value) * 65535.0).round_ties_even() as u16).into()
}
