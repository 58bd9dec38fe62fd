//! `wgmma`: four waves multiply 64 rows by up to 256 columns over 32 bytes of K, from LDS and in the background.

use crate::{DType, Element};
use core::mem::MaybeUninit;

/// The compile-time part of a product.
pub trait Wgmma {
    type A: Element;
    type B: Element;
    const COLS: u32;
    /// For each operand, whether K is not its contiguous axis.
    const TRANSPOSED: [bool; 2];
}

/// What `wgmma` takes for the operand at `address + offset`, in swizzled panels of 128-byte lines, `panel_bytes` apart.
#[inline]
pub fn describe_operand(address: u32, panel_bytes: u32, offset: u32) -> u64 {
    const EIGHT_LINES: u64 = 1024;
    const SWIZZLE_128: u64 = 1 << 62;
    // The address's high bits name the workgroup within its cluster.
    SWIZZLE_128
        | (EIGHT_LINES / 16) << 32
        | (address % (1 << 18) / 16 + ((panel_bytes / 16) << 16) + offset / 16) as u64
}

/// Comes before the first product, and after any other use of the sums.
#[inline]
pub fn open_products() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("wgmma.fence.sync.aligned;",) }
}

/// Makes a group of the products since the last one.
#[inline]
pub fn close_products() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("wgmma.commit_group.sync.aligned;",) }
}

/// Waits for all but the latest `PENDING` groups.
#[inline]
pub fn wait_for_products<const PENDING: u32>() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("wgmma.wait_group.sync.aligned {};", const PENDING,) }
}

/// The same value in another register. Where sums of different widths meet, `ptxas` otherwise serialises their
/// products. `WIDTH` keeps LLVM from merging the copies.
#[inline]
pub fn copied<const WIDTH: u32>(sum: f32) -> f32 {
    let copy;
    // SAFETY: arithmetic on registers.
    unsafe { ptx!("add.rn.f32 {}, {}, 0f80000000; // {}", out(reg32) copy, in(reg32) sum, const WIDTH,) };
    copy
}

/// The same value, which the optimiser cannot use ahead of a wait that comes before this.
#[inline]
pub fn settled(mut sum: f32) -> f32 {
    // SAFETY: no instruction.
    unsafe { ptx!("// {}", inout(reg32) sum,) };
    sum
}

/// Bits of exponent in an 8-bit float.
const fn exponent(dtype: DType) -> u32 {
    if dtype.is(DType::E5m2) { 5 } else { 4 }
}

macro_rules! issue {
    ($form:literal $a:literal $tail:literal [$($operands:tt)*] $d:ident $b:ident $add:ident $($reg:literal)*) => {
        ptx!(
            concat!("wgmma.mma_async.sync.aligned.m64n{cols}", $form, " {{{0}", $(", {", $reg, "}",)* "}}, ", $a, ", {b}, {add}", $tail, ";"),
            inout(reg32) *$d, $(inout(reg32) *$d.add($reg),)*
            b = in(reg64) $b, add = const $add as u32, cols = const W::COLS, $($operands)*
        )
    };
}

macro_rules! from_lds {
    ($a:ident $($rest:tt)*) => {
        if const { W::A::DTYPE.is_fp8() } {
            issue!(
                "k32.f32.e{ae}m{am}.e{be}m{bm}" "{a}" ", 1, 1" [
                    a = in(reg64) $a,
                    ae = const exponent(W::A::DTYPE), am = const 7 - exponent(W::A::DTYPE),
                    be = const exponent(W::B::DTYPE), bm = const 7 - exponent(W::B::DTYPE),
                ] $($rest)*
            )
        } else if const { W::A::DTYPE.is(DType::I8) } {
            issue!("k32.s32.s8.s8" "{a}" "" [a = in(reg64) $a,] $($rest)*)
        } else if const { W::A::DTYPE.is(DType::F16) } {
            issue!(
                "k16.f32.f16.f16" "{a}" ", 1, 1, {ta}, {tb}"
                [a = in(reg64) $a, ta = const W::TRANSPOSED[0] as u32, tb = const W::TRANSPOSED[1] as u32,] $($rest)*
            )
        } else {
            issue!(
                "k16.f32.bf16.bf16" "{a}" ", 1, 1, {ta}, {tb}"
                [a = in(reg64) $a, ta = const W::TRANSPOSED[0] as u32, tb = const W::TRANSPOSED[1] as u32,] $($rest)*
            )
        }
    };
}

macro_rules! from_registers {
    (@ $form:literal $a:ident $($rest:tt)*) => {
        issue!(
            $form "{{{a0}, {a1}, {a2}, {a3}}}" ", 1, 1, 0"
            [a0 = in(reg32) $a[0], a1 = in(reg32) $a[1], a2 = in(reg32) $a[2], a3 = in(reg32) $a[3],] $($rest)*
        )
    };
    ($($all:tt)*) => {
        if const { W::A::DTYPE.is(DType::F16) } {
            from_registers!(@ "k16.f32.f16.f16" $($all)*)
        } else {
            from_registers!(@ "k16.f32.bf16.bf16" $($all)*)
        }
    };
}

/// Calls `$from` with the registers of `W`'s width. Each width adds its own to those of the one before.
macro_rules! widths {
    ($from:ident [$($given:tt)*]) => {
        const { assert!(W::COLS.is_multiple_of(8) && W::COLS <= 256, "a warpgroup multiplies a multiple of 8 columns, up to 256") }
    };
    ($from:ident [$($given:tt)*] $cols:literal: $($more:literal)*; $($rest:tt)*) => {
        if const { W::COLS == $cols } { $from!($($given)* $($more)*) } else { widths!($from [$($given)* $($more)*] $($rest)*) }
    };
    ($from:ident($($given:tt)*)) => {
        widths!($from [$($given)*]
            8: 1 2 3; 16: 4 5 6 7; 24: 8 9 10 11; 32: 12 13 14 15;
            40: 16 17 18 19; 48: 20 21 22 23; 56: 24 25 26 27; 64: 28 29 30 31;
            72: 32 33 34 35; 80: 36 37 38 39; 88: 40 41 42 43; 96: 44 45 46 47;
            104: 48 49 50 51; 112: 52 53 54 55; 120: 56 57 58 59; 128: 60 61 62 63;
            136: 64 65 66 67; 144: 68 69 70 71; 152: 72 73 74 75; 160: 76 77 78 79;
            168: 80 81 82 83; 176: 84 85 86 87; 184: 88 89 90 91; 192: 92 93 94 95;
            200: 96 97 98 99; 208: 100 101 102 103; 216: 104 105 106 107; 224: 108 109 110 111;
            232: 112 113 114 115; 240: 116 117 118 119; 248: 120 121 122 123; 256: 124 125 126 127;
        )
    };
}

/// Starts setting `sums` to the product of the operands that `a` and `b` describe, or with `ADD` adding it to them.
///
/// # Safety
/// `sums` is `W::COLS / 2` values that nothing else touches until they are waited for. The operands lie in LDS, and
/// all four waves of a warpgroup make the call.
#[inline]
pub unsafe fn wgmma<W: Wgmma, const ADD: bool>(sums: *mut MaybeUninit<f32>, a: u64, b: u64) {
    // SAFETY: the caller's contract.
    unsafe { widths!(from_lds(a sums b ADD)) }
}

/// As [`wgmma`] of 16-bit types, where each wave has its 16x16 of A in registers, and B has K contiguous.
///
/// # Safety
/// As that.
#[inline]
pub unsafe fn wgmma_from_registers<W: Wgmma, const ADD: bool>(sums: *mut MaybeUninit<f32>, a: [u32; 4], b: u64) {
    // SAFETY: the caller's contract.
    unsafe { widths!(from_registers(a sums b ADD)) }
}
