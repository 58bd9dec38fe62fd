//! Flash attention, forward: `softmax(Q K^T / sqrt(D)) V` for each head, without ever storing the scores.

use core::f32::consts::LOG2_E;
use wavetile_kernel::launch::Argument;
use wavetile_kernel::prelude::*;

/// The queries that one workgroup takes.
pub const M: u32 = 128;
/// The keys in one step.
const N: u32 = 64;
const WAVES: u32 = 8;

/// Each wave has whole rows, so the softmax needs no LDS. The layouts depend only on the size of an element.
const PLAN: MmaPlan = MmaPlan::new(DType::F16).waves(WAVES, 1);

distribution! {
    Queries<const D: u32>: [M, D] = PLAN.tile(M, N).a(D);
    Scores: [M, N] = PLAN.tile(M, N).c();
    Sums<const D: u32>: [M, D] = PLAN.tile(M, D).c();
    Fetch<const D: u32>: [N, D] = Map::coalesced(N, D, 8, WAVES);
}

/// One step's keys, and its values transposed: a product takes its right side as columns by depth.
type Stage<T, const D: u32> = (Lds<T, RowMajor<N, D>>, Lds<T, ColMajor<D, N>>);

/// A matrix of tokens by head size for each head. The grid is `[queries.div_ceil(M), q.count()]`.
#[derive(Argument)]
pub struct Heads<'a, T: Element> {
    /// The queries.
    pub q: Batch<'a, T>,
    /// The keys. With fewer heads than `q`, each serves an equal group of neighbouring ones.
    pub k: Batch<'a, T>,
    /// The values, shaped as `k`.
    pub v: Batch<'a, T>,
    /// The result, shaped as `q`. A query that sees no key gets zeros.
    pub out: BatchMut<'a, T>,
    /// Whether a query sees only the keys up to its own position, the last query being level with the last key.
    pub causal: bool,
}

fn attend<T: Operand<Acc = f32>, const D: u32>(wg: Workgroup, (mut k_lds, mut v_lds): Stage<T, D>, heads: Heads<T>) {
    let Heads { q, k, v, out, causal } = heads;
    assert!(q.count().is_multiple_of(k.count()) && v.count() == k.count());
    let head = wg.id()[1];
    let shared_head = head / (q.count() / k.count());
    let (q, k, v) = (q.matrix(head), k.matrix(shared_head), v.matrix(shared_head));
    assert!(q.cols() == D && k.cols() == D && v.shape() == k.shape());

    // The last queries see the most keys, so they start first.
    let first = (wg.count()[0] - 1 - wg.index()) * M;
    let keys_seen_by = |row: u32| {
        let later_queries = q.rows().saturating_sub(first + row + 1);
        k.rows().saturating_sub(if causal { later_queries } else { 0 })
    };

    let queries = q.window::<Queries<D>>([first, 0]).load();
    let (mut k_window, mut v_window) = (k.window::<Fetch<D>>([0, 0]), v.window::<Fetch<D>>([0, 0]));
    k_lds.store(&k_window.load());
    let mut k_ready = wg.barrier(k_lds);

    // For each query: its largest score so far, and the sums of its weights and of its weighted values.
    let mut max = Tile::<f32, Rows<Scores>>::splat(f32::MIN);
    let mut total = Tile::<f32, Rows<Scores>>::zero();
    let mut sums = Tile::<f32, Sums<D>>::zero();
    let scale = LOG2_E * math::rsqrt(D as f32);

    for step in 0..keys_seen_by(M - 1).div_ceil(N) {
        // The values arrive while the keys are multiplied.
        let values = v_window.load();
        v_window.advance([N, 0]);
        let mut scores = Tile::<f32, Scores>::zero();
        scores.mma_lds(&queries, &k_ready); // (M, N)
        v_lds.store(&values.transposed());
        let v_ready;
        (k_lds, v_ready) = wg.barrier((k_ready, v_lds));

        // The next keys arrive while the values are.
        k_window.advance([N, 0]);
        let keys = k_window.load();

        if (step + 1) * N > keys_seen_by(0) {
            let is_seen = |[row, col]: [u32; 2]| step * N + col < keys_seen_by(row);
            scores = scores.map_indexed(|score, at| if is_seen(at) { score } else { f32::NEG_INFINITY });
        }
        let new_max = max.zip(&scores.reduce_rows(f32::max), f32::max);
        // A factor of 2^15, which cancels at the end, keeps small weights out of f16's subnormals.
        let weights = (scores - new_max).map(|below| math::exp2(math::fma(below, scale, 15.0)));
        let shrink = ((max - new_max) * scale).map(math::exp2);
        (max, total, sums) = (new_max, total * shrink + weights.reduce_rows(|a, b| a + b), sums * shrink);
        sums.mma_lds(&weights.cast::<T>(), &v_ready); // (M, D)

        k_lds.store(&keys);
        (k_ready, v_lds) = wg.barrier((k_lds, v_ready));
    }

    let share = total.map(|total| if total == 0.0 { 0.0 } else { math::recip(total) });
    out.matrix(head).window([first, 0]).store(&(sums * share).cast());
}

macro_rules! kernels {
    ($($name:ident: $element:ty, $head_size:literal;)*) => {$(
        #[doc = concat!("Attention in `", stringify!($element), "`, for heads of ", $head_size, ".")]
        #[kernel(waves = WAVES)]
        pub fn $name(wg: Workgroup, #[lds] stage: Stage<$element, $head_size>, heads: Heads<$element>) {
            attend(wg, stage, heads);
        }
    )*};
}

kernels! {
    attention_f16_64: f16, 64;
    attention_f16_128: f16, 128;
    attention_bf16_64: bf16, 64;
    attention_bf16_128: bf16, 128;
}
