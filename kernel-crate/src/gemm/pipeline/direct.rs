//! Loads straight into two LDS stages, for gfx950.
//!
//! The eight waves take turns as in [`EightWaves`](super::EightWaves), but no register holds a step on its way in:
//!
//! | Turn | Memory region | Then multiplies |
//! |---|---|---|
//! | 1 | read the top of A and the left of B | top x left |
//! | 2 | read the right of B | top x right |
//! | 3 | read the bottom of A; start filling this stage's B for the step after next | bottom x right |
//! | 4 | start filling its A; wait for the other stage | bottom x left |
//!
//! The hardware writes lane after lane, so nothing can be transposed on the way in. A 16-bit side whose K is not
//! contiguous is transposed by its LDS reads instead.

use super::{Step, loads_in_a_step};
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, Half, SideA, SideB, Source, tiling::read};
use crate::tile::{Filling, Readable, Staggered, Team, Tile, Writable};
use core::marker::PhantomData;

/// The pipeline for large tiles on gfx950. It takes 2 x 4 waves, a K of 128 bytes, an aligned tiling, and no
/// operation on A or B.
pub struct Direct<G>(PhantomData<G>);

pipeline!(Direct, (Step<G, Writable>, Step<G, Writable>));

impl<G: Gemm> Scalable for Direct<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        (even, odd): Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        const { assert!(G::TILING.tile[2] as usize * size_of::<G::A>() == 128, "this pipeline needs a K of 128 bytes") };
        let [m, n, _] = G::TILING.tile;
        let [a_loads, b_loads] = loads_in_a_step::<G, _, _>(a, b);
        let loads = a_loads + b_loads + C::LOADS;
        let wait = |(a, b): Step<G, Filling>, later_loads: u32| (a.wait(later_loads), b.wait(later_loads));
        let mut sums = Tile::zero();

        let (even, mut fetched) = ((a.fill_first(even.0), b.fill_first(even.1)), scaling.fetch_first());
        let (mut odd, mut coming) = ((a.fill_after(0, odd.0), b.fill_after(0, odd.1)), scaling.fetch_after(0));
        b.started();
        let mut even = team.barrier(wait(even, loads));

        let turns = Staggered::begin(team);
        // Multiplies `ready` and starts refilling it. Returns the other stage, now readable, and then this one.
        let mut multiply = |step: u32, (a_ready, b_ready): Step<G, Readable>, other: Step<G, Filling>| {
            let top = a_ready.load::<Half<SideA<G>>>([0, 0]); // (M / 2, K)
            let left = read::<_, Half<SideB<G>>>(&b_ready, [0, 0]); // (N / 2, K)
            let scales = C::arrived(&fetched);
            turns.compute((), || C::add(&mut sums, [0, 0], (&top, &left), (&scales, 0)));

            let right = read::<_, Half<SideB<G>>>(&b_ready, [n / 2, 0]);
            (fetched, coming) = (coming, scaling.fetch_after(step + 1));
            let b_free = turns.compute(b_ready, || C::add(&mut sums, [0, 1], (&top, &right), (&scales, 0)));

            let bottom = a_ready.load::<Half<SideA<G>>>([m / 2, 0]);
            let b_filling = b.fill_after(step + 1, b_free);
            let a_free = turns.compute(a_ready, || C::add(&mut sums, [1, 1], (&bottom, &right), (&scales, 0)));

            let a_filling = a.fill_after(step + 1, a_free);
            let other = turns.compute(wait(other, loads), || C::add(&mut sums, [1, 0], (&bottom, &left), (&scales, 0)));
            (other, (a_filling, b_filling))
        };
        // Two steps a round make every LDS address a constant. After an odd count, the last step multiplies zeros.
        let mut step = 0;
        while step < steps {
            let (odd_ready, even_filling) = multiply(step, even, odd);
            (even, odd) = multiply(step + 1, odd_ready, even_filling);
            step += 2;
        }
        turns.end();

        // The last loads only write zeros, but they must land before the epilogue takes the LDS.
        let odd = wait(odd, 0);
        (sums, (team.barrier(even), odd))
    }
}
