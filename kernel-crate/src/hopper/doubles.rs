//! Products of a stage of f32 or f64, which warpgroups have no instruction for. Each wave multiplies its own rows in f64.

use super::{GROUP_ROWS, LINE_BYTES, Ring, Stage, Staging, Sums, lane};
use crate::arch::hopper::{multiply_f64, read_as_f64};
use crate::arch::loops::unroll;
use crate::tile::{Operand, Tile};
use crate::{DType, Element};

/// An f64 as a [`Staging`] takes it. Only the persistent pipeline writes its sums.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct Double(f64);

// SAFETY: it is an f64.
unsafe impl bytemuck::Zeroable for Double {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Double {}

impl Element for Double {
    const DTYPE: DType = DType::F64;

    #[inline]
    fn to_f32(self) -> f32 {
        self.0 as f32
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        Self(value.into())
    }
}

impl Operand for Double {
    type Acc = f32;
}

/// Whether the operands are multiplied here.
pub(crate) const fn sums_in_f64<S: Staging>() -> bool {
    size_of::<S::A>() >= 4
}

/// The element of a stage's K that a lane takes as its number `index`. Four lanes share a row, and this order lets them
/// read it without bank conflicts, whichever axis is contiguous.
#[inline]
const fn k_of(depth: u32, lane: u32, index: u32) -> u32 {
    let (each, place) = (depth / 4, lane % 4);
    (each * place + place * each / 8 * 2) ^ index
}

/// Where the copy engine puts element `k` of `row`, from the start of the operand.
#[inline]
const fn offset(depth: u32, k_is_contiguous: bool, row: u32, k: u32) -> u32 {
    let (line, along) = if k_is_contiguous { (row, k) } else { (row / depth * depth + k, row % depth) };
    (line * LINE_BYTES + along * (LINE_BYTES / depth)) ^ (line % 8 * 16)
}

impl<S: Staging> Stage<S> {
    /// Adds to `sums` the products of the wave's 16 rows, which start at `row`.
    #[inline]
    pub(crate) fn add_in_f64(&self, row: u32, sums: &mut Tile<f64, Sums<S>>) {
        let (depth, is_wide) = (Ring::<S>::DEPTH, size_of::<S::A>() == 8);
        let first = |side: usize, row: u32| {
            self.addresses[side] + offset(depth, S::K_CONTIGUOUS[side], row + lane() / 4, k_of(depth, lane(), 0))
        };
        let firsts = [first(0, row % GROUP_ROWS), first(1, 0)];
        let read = |side: usize, block: u32, pair: u32| {
            // Within 1024 bytes, where the swizzle lies, offsets combine by exclusive or.
            let at = |index: u32| {
                let step = offset(depth, S::K_CONTIGUOUS[side], 8 * block, index);
                (firsts[side] ^ (step % 1024)) + step / 1024 * 1024
            };
            // SAFETY: the rows are the operand's, and neighbours along K start on an even element.
            unsafe {
                match S::K_CONTIGUOUS[side] {
                    true => read_as_f64(at(2 * pair), is_wide),
                    false => {
                        [read_as_f64::<1>(at(2 * pair), is_wide)[0], read_as_f64::<1>(at(2 * pair + 1), is_wide)[0]]
                    }
                }
            }
        };
        unroll(depth / 8, |pair| {
            let rows = [read(0, 0, pair), read(0, 1, pair)];
            unroll(S::ROWS[1] / 8, |block| {
                let old = [0, 1, 2, 3].map(|i| sums.get(4 * block + i));
                let new = multiply_f64(old, rows, read(1, block, pair));
                unroll(4, |i| sums.set(4 * block + i, new[i as usize]));
            })
        });
    }
}

#[test]
fn lanes_read_all_of_k_without_conflicts() {
    for (depth, contiguous) in [(32, true), (32, false), (16, true), (16, false)] {
        let bytes = LINE_BYTES / depth * if contiguous { 2 } else { 1 };
        let all = (0..depth).fold(0u64, |seen, it| seen | 1 << k_of(depth, it % 4, it / 4));
        assert_eq!(all, (1 << depth) - 1);
        for (block, index) in (0..8).flat_map(|block| (0..depth / 4).map(move |index| (block, index))) {
            let at = |lane| offset(depth, contiguous, 8 * block + lane / 4, k_of(depth, lane, index));
            let step = offset(depth, contiguous, 8 * block, index);
            let first = |lane| offset(depth, contiguous, lane / 4, k_of(depth, lane, 0));
            assert!((0..32).all(|lane| at(lane) == (first(lane) ^ (step % 1024)) + step / 1024 * 1024));
            // The lanes that are served together fill each bank once.
            for start in (0..32).step_by((LINE_BYTES / bytes) as usize) {
                let lanes = start..start + LINE_BYTES / bytes;
                let banks = lanes.fold(0u64, |seen, lane| seen | 1 << (at(lane) % LINE_BYTES / bytes));
                assert_eq!(banks.count_ones(), LINE_BYTES / bytes);
            }
        }
    }
}
