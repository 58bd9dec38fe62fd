//! Turns a function of one lane's values into a loop over the wave.

use super::float::F16;
use crate::exec::Lanes;
use crate::simd;

/// The low and high dwords of a value in every lane. The high ones are stale unless the value has 64 bits.
pub(super) type Wide = [Lanes; 2];

/// The inputs and outputs of one vector instruction, with modifiers already applied to the inputs.
#[repr(C, align(64))]
pub(crate) struct Workspace {
    pub(super) src: [Wide; 3],
    pub(super) result: Wide,
    /// The lane mask that comes in, and later the one that goes out, as 0 or 1 in each lane.
    pub(super) flag: Lanes,
}

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace { src: [[[0; 64]; 2]; 3], result: [[0; 64]; 2], flag: [0; 64] }
    }
}

pub(super) type LaneOp = Box<dyn Fn(&mut Workspace) + Send + Sync>;

/// A type that a lane's one or two dwords can be read as.
pub(super) trait Value: Copy {
    const WIDE: bool = false;
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

/// An f16, held exactly as an f32 and rounded to nearest even when it is written.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Half(pub f32);

macro_rules! values {
    ($($type:ty: $wide:literal, $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            const WIDE: bool = $wide;
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn to_bits(self) -> u64 {
                $to(self)
            }
        }
    )*};
}

values! {
    (): false, |_| (), |()| 0;
    u16: false, |bits| bits as u16, u64::from;
    i16: false, |bits| bits as i16, |value| u64::from(value as u16);
    u32: false, |bits| bits as u32, u64::from;
    i32: false, |bits| bits as i32, |value| u64::from(value as u32);
    u64: true, u64::from, u64::from;
    i64: true, |bits| bits as i64, |value| value as u64;
    f32: false, |bits| f32::from_bits(bits as u32), |value| u64::from(f32::to_bits(value));
    f64: true, f64::from_bits, f64::to_bits;
    Half: false, |bits| Half(F16.widen(bits as u32 & 0xffff)), |value: Half| u64::from(F16.narrow(value.0));
}

/// The one loop behind every vector operation. `rule` takes the sources and the incoming flag.
#[inline(always)]
fn each_lane<const FLAGS: bool>(space: &mut Workspace, wide: bool, rule: impl Fn([u64; 3], bool) -> (u64, bool)) {
    for lane in 0..64 {
        let source = |slot: usize| u64::from(space.src[slot][0][lane]) | u64::from(space.src[slot][1][lane]) << 32;
        let (value, flag) = rule([source(0), source(1), source(2)], space.flag[lane] != 0);
        space.result[0][lane] = value as u32;
        if wide {
            space.result[1][lane] = (value >> 32) as u32;
        }
        if FLAGS {
            space.flag[lane] = flag.into();
        }
    }
}

/// One loop serves the rare operations, and all of them on a host with no wide vectors, which keeps the build quick.
#[inline(never)]
fn each_lane_slowly(space: &mut Workspace, rule: &dyn Fn([u64; 3], bool) -> (u64, bool)) {
    each_lane::<true>(space, true, rule);
}

fn lane_op<const FLAGS: bool, A: Value, B: Value, C: Value, D: Value>(
    rule: impl Fn(A, B, C, bool) -> (D, bool) + Copy + Send + Sync + 'static,
) -> LaneOp {
    Box::new(move |space| {
        let on_bits = identity(
            #[inline(always)]
            move |[a, b, c]: [u64; 3], flag| {
                let (value, flag) = rule(A::from_bits(a), B::from_bits(b), C::from_bits(c), flag);
                (value.to_bits(), flag)
            },
        );
        simd::choose(
            space,
            #[inline(always)]
            move |space| each_lane::<FLAGS>(space, D::WIDE, on_bits),
            move |space| each_lane_slowly(space, &on_bits),
        );
    })
}

// A closure can carry an attribute only as an argument.
use std::convert::identity;

/// What a rule must be: a closure that captures at most a few settings.
pub(super) trait Rule: Copy + Send + Sync + 'static {}
impl<T: Copy + Send + Sync + 'static> Rule for T {}

pub(super) fn unary<A: Value, D: Value>(rule: impl Fn(A) -> D + Rule) -> LaneOp {
    lane_op::<false, _, _, _, _>(move |a, _: u32, _: u32, _| (rule(a), false))
}

pub(super) fn binary<A: Value, B: Value, D: Value>(rule: impl Fn(A, B) -> D + Rule) -> LaneOp {
    lane_op::<false, _, _, _, _>(move |a, b, _: u32, _| (rule(a, b), false))
}

pub(super) fn ternary<A: Value, B: Value, C: Value, D: Value>(rule: impl Fn(A, B, C) -> D + Rule) -> LaneOp {
    lane_op::<false, _, _, _, _>(move |a, b, c, _| (rule(a, b, c), false))
}

/// An operation that reads or writes a lane mask.
pub(super) fn flagged<A: Value, B: Value, C: Value, D: Value>(
    rule: impl Fn(A, B, C, bool) -> (D, bool) + Rule,
) -> LaneOp {
    lane_op::<true, _, _, _, _>(rule)
}

/// An operation that is too seldom run to earn a loop of its own in the build. `()` stands for an absent source.
pub(super) fn rare<A: Value, B: Value, C: Value, D: Value>(rule: impl Fn(A, B, C) -> D + Rule) -> LaneOp {
    rare_flagged(move |[a, b, c], _| (rule(A::from_bits(a), B::from_bits(b), C::from_bits(c)).to_bits(), false))
}

pub(super) fn rare_flagged(rule: impl Fn([u64; 3], bool) -> (u64, bool) + Rule) -> LaneOp {
    Box::new(move |space| each_lane_slowly(space, &rule))
}

/// A comparison that holds for the outcomes in `accepted`: less (1), equal (2), greater (4) or unordered (8).
pub(super) fn compare<A: Value + PartialOrd>(accepted: u32) -> LaneOp {
    flagged(move |a: A, b: A, _: u32, _| {
        let ordered = u32::from(a < b) | u32::from(a == b) << 1 | u32::from(a > b) << 2;
        (0u32, (if ordered == 0 { 8 } else { ordered }) & accepted != 0)
    })
}
