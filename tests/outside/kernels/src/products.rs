//! GEMMs that each replace other parts of wavetile's.

use core::marker::PhantomData;

use wavetile_kernel::gemm::{self, Accumulator, FourWaves, Gemm, Input, Pipeline, SideA, SideB, Slice, Source, Stage};
use wavetile_kernel::gemm::{StaticShape, Store, Tiling, Work};
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::Flip;

/// A tile that wavetile does not ship, for any type.
pub struct Odd<T>(PhantomData<T>);

/// The tiling of [`Odd`].
pub const TILING: Tiling = Tiling::new(96, 32, 32).waves(2, 1);

impl<T: Operand> Gemm for Odd<T> {
    type A = T;
    type B = T;
    const TILING: Tiling = TILING;
}

type Theirs<T> = FourWaves<Odd<T>>;

/// A pipeline that fetches nothing ahead.
struct Patient<G>(PhantomData<G>);

impl<G: Gemm> Pipeline for Patient<G> {
    type Gemm = G;
    type Lds = (Stage<SideA<G>>, Stage<SideB<G>>);

    fn multiply(
        team: &impl Team,
        mut stage: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
    ) -> (Accumulator<G>, Self::Lds) {
        let (mut sums, depth) = (Tile::zero(), const { Slice::<SideA<G>>::MAP.cols() });
        for step in 0..steps {
            let (a_step, b_step) = match step.checked_sub(1) {
                None => (a.fetch_first(), b.fetch_first()),
                Some(last) => (a.fetch_after(last), b.fetch_after(last)),
            };
            a.stage(step, &a_step, &mut stage.0);
            b.stage(step, &b_step, &mut stage.1);
            let ready = team.barrier(stage);
            unroll(G::TILING.tile[2] / depth, |slice| {
                let at = [0, slice * depth];
                sums.mma(&ready.0.load::<Slice<SideA<G>>>(at), &ready.1.load::<Slice<SideB<G>>>(at));
            });
            stage = team.barrier(ready);
        }
        (sums, stage)
    }
}

/// `C = A B` by its own pipeline, in wavetile's tile order and through wavetile's epilogue.
#[kernel(waves = TILING.wave_count())]
pub fn own_pipeline(
    wg: Workgroup,
    #[lds] lds: <Patient<Odd<f16>> as Pipeline>::Lds,
    a: View<f16>,
    b: View<f16>,
    c: ViewMut<f32>,
    work: Work,
) {
    gemm::run::<Patient<Odd<f16>>>(&wg, lds, Input::new(a), Input::new(b), Store::new(c, |sum: f32, _| sum), work);
}

/// A workgroup that takes the schedule's items from the last to the first.
struct Backwards(Workgroup);

impl Team for Backwards {
    fn index(&self) -> u32 {
        self.0.count()[0] - 1 - self.0.index()
    }

    fn waves(&self) -> u32 {
        self.0.waves()
    }

    fn wave(&self) -> u32 {
        self.0.wave()
    }

    fn barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        self.0.barrier(tiles)
    }
}

/// `C = (A + 1) |B|` on and under the diagonal and zero above it, by wavetile's pipeline in its own tile order.
#[kernel(waves = TILING.wave_count())]
pub fn own_operations(
    wg: Workgroup,
    #[lds] lds: <Theirs<bf16> as Pipeline>::Lds,
    a: View<f16>,
    b: View<f16>,
    c: ViewMut<f32>,
    work: Work,
) {
    let a = Input::new(a).map(|x: f16| (x.cast::<f32>() + 1.0).cast::<bf16>());
    let b = Input::new(b).map(|x: f16| x.cast::<f32>().abs().cast::<bf16>());
    let c = Store::new(c, |sum: f32, at| if at.col <= at.row { sum } else { 0.0 });
    gemm::run::<Theirs<bf16>>(&Backwards(wg), lds, a, b, c, work);
}

/// M, N and K of [`static_sizes`].
pub const SIZES: [u32; 3] = [100, 40, 72];

/// `C = A B` for [`SIZES`] alone, with A row-major and B column-major.
#[kernel(waves = TILING.wave_count())]
pub fn static_sizes(
    wg: Workgroup,
    #[lds] lds: <Theirs<f16> as Pipeline>::Lds,
    a: Batch<f16>,
    b: Batch<f16>,
    c: BatchMut<f32>,
) {
    const SHAPE: StaticShape = StaticShape::new(&TILING, SIZES, 1);
    let (a, b) = (Input::new(a.fixed(SHAPE.a, 1, 0)), Input::new(b.fixed(SHAPE.b, 1, 0)));
    let c = Store::new(c.fixed(SHAPE.c, 1, 0), |sum: f32, _| sum);
    gemm::run::<Theirs<f16>>(&wg, lds, a, b, c, Work::new(SHAPE.schedule));
}
