//! Eight waves in two groups that take turns, for gfx90a and gfx942.
//!
//! Each SIMD holds one wave of each group, and the groups run one barrier apart: while one issues a run of matrix
//! instructions the other moves data. A step is four such turns, over the four quadrants of C:
//!
//! | Turn | Memory region | Then multiplies |
//! |---|---|---|
//! | 1 | read the top of A and the left of B | top x left |
//! | 2 | read the right of B | top x right |
//! | 3 | store the next B, and load the one after; read the bottom of A | bottom x right |
//! | 4 | store the next A, and load the one after | bottom x left |
//!
//! One step of a 256x256 tile fills the LDS, so the next waits in registers, and each side is replaced in the turn
//! after its last read. A load has a whole step to arrive.

use super::{Step, loads_in_a_step};
use crate::arch::{schedule_fence, wait_for_loads};
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, Half, SideA, SideB, Source, tiling::read};
use crate::tile::{Staggered, Team, Tile};
use core::marker::PhantomData;

/// The pipeline for large tiles on gfx90a and gfx942. It takes 2 x 4 waves, and a K of 128 bytes.
pub struct EightWaves<G>(PhantomData<G>);

pipeline!(EightWaves, Step<G>);

impl<G: Gemm> Scalable for EightWaves<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        (mut a_free, mut b_free): Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        const { assert!(G::TILING.tile[2] as usize * size_of::<G::A>() == 128, "this pipeline needs a K of 128 bytes") };
        let [m, n, _] = G::TILING.tile;
        let [a_loads, b_loads] = loads_in_a_step::<G, _, _>(a, b);
        let mut sums = Tile::zero();

        let mut next = scaling.fetch_first();
        let (mut b_next, mut a_next) = (b.fetch_first(), a.fetch_first());
        b.started();
        b.stage(0, &b_next, &mut b_free);
        b_next = b.fetch_after(0);
        a.stage(0, &a_next, &mut a_free);
        a_next = a.fetch_after(0);
        let (mut a_ready, mut b_ready) = team.barrier((a_free, b_free));

        let turns = Staggered::begin(team);
        for step in 0..steps {
            let scales = C::arrived(&next);
            next = scaling.fetch_after(step);
            let top = a_ready.load::<Half<SideA<G>>>([0, 0]); // (M / 2, K)
            let left = read::<_, Half<SideB<G>>>(&b_ready, [0, 0]); // (N / 2, K)
            turns.compute((), || C::add(&mut sums, [0, 0], (&top, &left), (&scales, 0)));

            let right = read::<_, Half<SideB<G>>>(&b_ready, [n / 2, 0]);
            let mut b_free = turns.compute(b_ready, || C::add(&mut sums, [0, 1], (&top, &right), (&scales, 0)));

            wait_for_loads(a_loads + C::LOADS); // One wait for all of B, in place of one for each store.
            b.stage(step + 1, &b_next, &mut b_free);
            b_next = b.fetch_after(step + 1);
            schedule_fence(); // Until here, the registers of A's half are free for transposing B.
            let bottom = a_ready.load::<Half<SideA<G>>>([m / 2, 0]);
            let mut a_free;
            (a_free, b_ready) =
                turns.compute((a_ready, b_free), || C::add(&mut sums, [1, 1], (&bottom, &right), (&scales, 0)));

            wait_for_loads(C::LOADS + b_loads);
            a.stage(step + 1, &a_next, &mut a_free);
            a_next = a.fetch_after(step + 1);
            a_ready = turns.compute(a_free, || C::add(&mut sums, [1, 0], (&bottom, &left), (&scales, 0)));
        }
        turns.end();
        (sums, team.barrier((a_ready, b_ready)))
    }
}
