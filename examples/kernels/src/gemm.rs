//! A whole GEMM to learn from: C = A B in f16, summed in f32, for any sizes and strides.

use wavetile_kernel::prelude::*;

const M: u32 = 128;
const N: u32 = 64;
const K: u32 = 32;
const WAVES: u32 = 4;

/// The waves form a 2x2 grid over the tile of C.
const PLAN: MmaPlan = MmaPlan::new(DType::F16).waves(2, 2).tile(M, N);

// Each line makes a type, and `cargo check` proves that its map covers the shape.
distribution! {
    CopyA: [M, K] = Map::coalesced(M, K, 8, WAVES);
    CopyB: [N, K] = Map::coalesced(N, K, 8, WAVES);
    FragA: [M, K] = PLAN.a(K);
    FragB: [N, K] = PLAN.b(K);
    /// The tile of C that one workgroup computes.
    pub Acc: [M, N] = PLAN.c();
}

/// One K step of both operands; `S` says whether the workgroup may write or read it.
type Stage<S> = (Lds<f16, RowMajor<M, K>, S>, Lds<f16, RowMajor<N, K>, S>);

/// The grid is `[tile_count(Acc::SHAPE, [m, n]), matrices]`.
#[kernel(name = "plain_gemm_f16_128x64x32", waves = WAVES)]
pub fn gemm(wg: Workgroup, #[lds] mut stage: Stage<Writable>, a: Batch<f16>, b: Batch<f16>, c: BatchMut<f16>) {
    let matrix = wg.id()[1];
    let (a, b, mut c) = (a.matrix(matrix), b.matrix(matrix).transposed(), c.matrix(matrix));
    let [row, col] = wg.tile_origin(Acc::SHAPE, c.shape());

    // A window reads zeros and drops writes outside its view, so edges need no code here.
    let mut a_window = a.window::<CopyA>([row, 0]);
    let mut b_window = b.window::<CopyB>([col, 0]);
    let (mut a_next, mut b_next) = (a_window.load(), b_window.load());
    let mut acc = Tile::<f32, Acc>::zero();

    for _ in 0..a.cols().div_ceil(K) {
        stage.0.store(&a_next); // (M, K)
        stage.1.store(&b_next); // (N, K)
        let ready: Stage<Readable> = wg.barrier(stage);

        // Start the next global loads now, so that the products hide their latency.
        a_window.advance([0, K]);
        b_window.advance([0, K]);
        (a_next, b_next) = (a_window.load(), b_window.load());

        acc.mma(&ready.0.load::<FragA>([0, 0]), &ready.1.load::<FragB>([0, 0]));
        stage = wg.barrier(ready);
    }

    c.window::<Acc>([row, col]).store(&acc.cast());
}
