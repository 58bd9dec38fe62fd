//! Repeating a number, or a tile's one row or column.

use super::Tile;
use crate::Element;
use crate::arch::WAVE_SIZE;
use crate::layout::{Distribution, Map, Message, Owner};
use core::marker::PhantomData;

/// For each register of a tile, the register of another that has its value.
pub(super) type Sources = &'static [u8; Map::MAX_REGS];

pub(super) struct Broadcast<From, To>(PhantomData<(From, To)>);

impl<From: Distribution, To: Distribution> Broadcast<From, To> {
    pub const SOURCES: Sources = &sources(&From::MAP, &To::MAP);
}

/// Stops the build unless each thread already holds, in `from`, every value that it needs for `to`.
const fn sources(from: &Map, to: &Map) -> [u8; Map::MAX_REGS] {
    if (from.rows() != 1 && from.rows() != to.rows()) || (from.cols() != 1 && from.cols() != to.cols()) {
        refuse("broadcast", from, to, "each extent must be the same, or 1")
    }
    // A position is the sum of a register's, a lane's and a wave's, so each can be checked alone.
    let ([rows, cols], held, wanted) = (from.held(), from.register_offsets(), to.register_offsets());
    let (mut table, mut local, mut reg, regs) = ([0; Map::MAX_REGS], true, 0, to.count(Owner::Reg) as usize);
    while reg < regs && reg < Map::MAX_REGS {
        let [row, col] = [wanted[reg][0] % rows, wanted[reg][1] % cols];
        table[reg] = from.register_of([row, col]) as u8;
        let found = held[table[reg] as usize];
        (local, reg) = (local && found[0] == row && found[1] == col, reg + 1);
    }
    // Without padding, a lane's position is in turn the sum of its bits'. That spares the compiler's interpreter most lanes.
    let (mut lane, mut wave, is_padded) = (1, 1, from.is_padded() || to.is_padded());
    while lane < WAVE_SIZE {
        (local, lane) = (local && holds(from, to, lane, 0), if is_padded { lane + 1 } else { 2 * lane });
    }
    while wave < from.count(Owner::Wave) || wave < to.count(Owner::Wave) {
        (local, wave) = (local && holds(from, to, 0, wave), wave + 1);
    }
    if !local {
        refuse("broadcast", from, to, OTHER_THREADS)
    }
    table
}

/// Whether this thread's first register has, in `from`, the value that it needs for `to`.
const fn holds(from: &Map, to: &Map, lane: u32, wave: u32) -> bool {
    let ([rows, cols], held, wanted) = (from.held(), from.position(0, lane, wave), to.position(0, lane, wave));
    held[0] == wanted[0] % rows && held[1] == wanted[1] % cols
}

pub(super) const OTHER_THREADS: &str = "the two distributions keep elements in different threads, so go through LDS";

pub(super) const fn refuse(verb: &str, from: &Map, to: &Map, why: &str) -> ! {
    let message = Message::new("cannot ").text(verb).text(" ").number(from.rows()).text("x").number(from.cols());
    message.text(" to ").number(to.rows()).text("x").number(to.cols()).text(": ").text(why).fail()
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// This tile as an `E`. An extent of 1 is repeated to fill `E`'s, as in NumPy.
    ///
    /// It costs no instruction: the build stops unless each thread already holds the values that it needs. That is so
    /// for [`Rows<E>`](crate::layout::Rows), and for another name of the same map.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// /// Marks the largest elements of each row.
    /// fn is_largest<D: Distribution>(x: &Tile<f32, D>) -> Tile<bool, D> {
    ///     x.zip(&x.reduce_rows(f32::max).broadcast(), |x, largest| x == largest)
    /// }
    /// ```
    #[inline]
    pub fn broadcast<E: Distribution>(&self) -> Tile<T, E> {
        self.gather(Broadcast::<D, E>::SOURCES)
    }

    #[inline]
    pub(super) fn gather<E: Distribution>(&self, sources: Sources) -> Tile<T, E> {
        Tile::from_regs(|reg| self.get(sources[reg as usize] as u32))
    }
}

/// What stands for a `Tile<T, D>` as an argument: a number, or a tile that [broadcasts](Tile::broadcast) to it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a tile of `{T}`",
    note = "nothing is converted by itself: `cast` it first"
)]
pub trait Spread<T, D>: Sealed {
    /// Each function that takes one names this, so that an error shows its caller's line.
    #[doc(hidden)]
    const PROOF: ();

    /// The tile that it stands for.
    #[doc(hidden)]
    fn spread(&self) -> Tile<T, D>;
}

pub trait Sealed {}

impl<T: Element> Sealed for T {}
impl<T, D> Sealed for Tile<T, D> {}

impl<T: Element, D: Distribution> Spread<T, D> for T {
    const PROOF: () = ();

    #[inline]
    fn spread(&self) -> Tile<T, D> {
        Tile::splat(*self)
    }
}

impl<T: Copy, D: Distribution, E: Distribution> Spread<T, D> for Tile<T, E> {
    const PROOF: () = _ = Broadcast::<E, D>::SOURCES;

    #[inline]
    fn spread(&self) -> Tile<T, D> {
        self.broadcast()
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;
    use crate::layout::Axis;
    use std::vec::Vec;

    /// Tiles of 64x32 on four waves, spread in many ways, with the row and the column of each.
    fn maps() -> Vec<Map> {
        let mut tiles = Vec::new();
        for run in [1, 2, 8] {
            tiles.extend([Map::coalesced(64, 32, run, 4), Map::coalesced(32, 64, run, 4).transposed()]);
            for (owner, len) in [(Owner::Lane, 2), (Owner::Lane, 32), (Owner::Wave, 2), (Owner::Wave, 4)] {
                tiles.push(Map::ONE.then(Owner::Reg, Axis::Col, run).then(owner, Axis::Row, len).filling(64, 32, 4));
            }
        }
        // These differ in one bit of a thread's number.
        for owner in [Owner::Lane, Owner::Wave] {
            for [first, second] in [[owner, Owner::Reg], [Owner::Reg, owner]] {
                tiles.push(Map::ONE.then(first, Axis::Row, 2).then(second, Axis::Row, 2).filling(64, 32, 4));
            }
        }
        tiles.iter().flat_map(|map| [*map, map.per_row(), map.transposed().per_row().transposed()]).collect()
    }

    #[test]
    fn the_proof_agrees_with_a_look_at_every_register_of_every_thread() {
        let (maps, mut verdicts) = (maps(), [0; 2]);
        for (from, to) in maps.iter().flat_map(|from| maps.iter().step_by(3).map(move |to| (from, to))) {
            let wanted = |reg, thread: u32| {
                let [row, col] = to.position(reg, thread % WAVE_SIZE, thread / WAVE_SIZE);
                [row % from.rows(), col % from.cols()]
            };
            let serves = |source, reg| {
                (0..4 * WAVE_SIZE).all(|it| from.position(source, it % WAVE_SIZE, it / WAVE_SIZE) == wanted(reg, it))
            };
            let (proof, mut regs) = (std::panic::catch_unwind(|| sources(from, to)), 0..to.count(Owner::Reg));
            let is_right = match &proof {
                Ok(table) => regs.all(|reg| serves(table[reg as usize].into(), reg)),
                Err(_) => regs.any(|reg| !(0..from.count(Owner::Reg)).any(|source| serves(source, reg))),
            };
            assert!(is_right, "{from:?} to {to:?}");
            verdicts[usize::from(proof.is_ok())] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 50), "{verdicts:?}");
    }
}
