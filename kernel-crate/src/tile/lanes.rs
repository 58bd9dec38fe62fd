//! Values that pass between the lanes of a wave, and between waves.

use super::coords::lane;
use crate::arch::{self, MEETING_WORDS, Move, WAVE_SIZE, loops::unroll};
use crate::element::{bits_of, with_bits};
use crate::layout::Message;
use crate::{Element, Target};

/// What can pass between threads: an [`Element`], a `bool`, or a tuple of two or three of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass between lanes",
    note = "numbers, `bool` and tuples of two or three of them can"
)]
pub trait Value: Copy + Words {}

impl<T: Copy + Words> Value for T {}

pub trait Words {
    const WORDS: u32;

    /// Replaces each of its 32-bit words, in order.
    fn map_words(self, op: &mut impl FnMut(u32) -> u32) -> Self;
}

impl<T: Element> Words for T {
    const WORDS: u32 = size_of::<T>().div_ceil(4) as u32;

    #[inline]
    fn map_words(self, op: &mut impl FnMut(u32) -> u32) -> Self {
        let low = op(bits_of(self) as u32) as u64;
        with_bits(if Self::WORDS == 1 { low } else { low | (op((bits_of(self) >> 32) as u32) as u64) << 32 })
    }
}

impl Words for bool {
    const WORDS: u32 = 1;

    #[inline]
    fn map_words(self, op: &mut impl FnMut(u32) -> u32) -> Self {
        op(self as u32) != 0
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Words),*> Words for ($($part,)*) {
            const WORDS: u32 = 0 $(+ $part::WORDS)*;

            #[inline]
            fn map_words(self, op: &mut impl FnMut(u32) -> u32) -> Self {
                ($(self.$index.map_words(op),)*)
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2));

pub(super) const HAS_DPP: bool = Target::CURRENT.facts().has_dpp;
pub(super) const ALL_LANES: u32 = WAVE_SIZE - 1;

#[inline]
pub(super) fn shuffle<T: Value>(value: T, from: u32) -> T {
    value.map_words(&mut |word| arch::shuffle(word, from))
}

#[inline]
pub(super) fn shuffle_xor<T: Value>(value: T, mask: u32) -> T {
    value.map_words(&mut |word| arch::shuffle_xor(word, mask))
}

#[inline]
pub(super) fn moved<T: Value>(value: T, how: Move) -> T {
    value.map_words(&mut |word| arch::move_lanes(word, how))
}

#[inline]
pub(super) fn read_lane<T: Value>(value: T, from: u32) -> T {
    value.map_words(&mut |word| arch::read_lane(word, from))
}

/// Combines the lanes whose numbers differ only in `bits`, a constant, and gives each the result.
#[inline]
pub(super) fn reduce_lanes<T: Value>(mut value: T, bits: u32, op: impl Fn(T, T) -> T) -> T {
    // In waves of 64, DPP exchanges nothing between rows of 16 lanes, but it can pass one row's result on to the next.
    let passes_on = HAS_DPP && WAVE_SIZE == 64 && bits & 31 == 31;
    unroll(WAVE_SIZE.ilog2(), |bit| {
        value = match bit {
            _ if bits >> bit & 1 == 0 => value,
            2 if HAS_DPP && bits & 3 == 3 => op(value, moved(value, Move::MirrorEight)),
            4 | 5 if passes_on => {
                let earlier = moved(value, if bit == 4 { Move::EndOfRow } else { Move::EndOfHalf });
                // The other lanes' results are never read, and what they have may make `op` panic. Seeing that part of
                // a wave has no lane that counts, the optimiser would delete what shows that mistake to the checker.
                let counts = arch::hide_value(lane()) & ((2 << bit) - 16) == (2 << bit) - 16;
                if counts { op(value, earlier) } else { value.map_words(&mut |_| arch::any_word()) }
            }
            _ => op(value, shuffle_xor(value, 1 << bit)),
        };
    });
    if !passes_on {
        return value;
    }
    let last = read_lane(value, ALL_LANES);
    if bits == ALL_LANES {
        return last;
    }
    let middle = read_lane(value, 31);
    if lane() < 32 { middle } else { last }
}

/// Each wave's value, between the two barriers of [`meet`].
pub(super) struct Met<T>(T);

impl<T: Value> Met<T> {
    #[inline]
    pub fn of_wave(&self, wave: u32) -> T {
        let mut word = wave * MEETING_WORDS;
        self.0.map_words(&mut |_| {
            word += 1;
            // SAFETY: `meet` proved that a value fits a wave's words, and callers name waves of this workgroup.
            unsafe { arch::meeting().add(word as usize - 1).read() }
        })
    }
}

/// Stops the build unless waves can pass one another a `T`.
pub(super) const fn expect_meets<T: Value>() {
    if T::WORDS > MEETING_WORDS {
        let size = Message::new("a value of ").number(T::WORDS).text(" words cannot pass between waves: at most ");
        size.number(MEETING_WORDS).text(" can").fail()
    }
}

/// Shows every wave the `value` of each one's first lane. The whole workgroup must make the call.
#[inline]
pub(super) fn meet<T: Value, U>(value: T, read: impl FnOnce(Met<T>) -> U) -> U {
    assert!(T::WORDS <= MEETING_WORDS);
    if lane() == 0 {
        let mut word = arch::thread_id() / WAVE_SIZE * MEETING_WORDS;
        value.map_words(&mut |bits| {
            // SAFETY: these are this wave's own words.
            unsafe { arch::meeting().add(word as usize).write(bits) };
            word += 1;
            bits
        });
    }
    arch::sync_workgroup();
    let result = read(Met(value));
    arch::sync_workgroup();
    result
}

/// Combines the `value`, which all its lanes share, of each wave that `counts`. The first one does.
#[inline]
pub(super) fn reduce_waves<T: Value>(value: T, waves: u32, counts: u32, op: impl Fn(T, T) -> T) -> T {
    if counts == 1 {
        return value;
    }
    meet(value, |met| {
        if waves > 4 && waves.is_power_of_two() && counts.count_ones() == waves {
            return reduce_lanes(met.of_wave(lane() % waves), waves - 1, op);
        }
        let mut all = met.of_wave(0);
        unroll(waves, |wave| {
            if wave > 0 && counts >> wave & 1 == 1 {
                all = op(all, met.of_wave(wave));
            }
        });
        all
    })
}
