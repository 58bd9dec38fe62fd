//! How a kernel's workgroups take their tiles and use L2, once the planner has chosen the cluster and the split.

use wavetile_instances::{Instance, Kind};
use wavetile_kernel::gemm::hopper::Overlap;
use wavetile_kernel::hopper::{LINE_BYTES, Reuse};

use crate::gemm::Description;

/// What a kernel may bring into L2 ahead of its turn. More pushes out what the kernel before it still needs.
const HEAD_START_BYTES: u64 = 5 << 20;
/// The steps that take about as long as placing the next kernel and its head start do.
const HANDOVER_STEPS: u32 = 14;
/// A C of more than this cannot wait in L2 for its reader, and would only push out A and B.
const CACHED_C_BYTES: usize = 24 << 20;
/// The steps that a persistent workgroup prefetches, and by which its first warpgroup ends ahead of its second.
const PERSISTENT_OVERLAP: Overlap = Overlap { head_start: 2, handover: HANDOVER_STEPS, lead: 3 };

#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) struct Deal {
    /// The tiles down and across that a cluster takes at once.
    pub tiles: [u32; 2],
    /// Workgroups in a cluster.
    pub cluster: u32,
    /// Clusters to launch, if there is work for so many.
    most_clusters: u32,
    /// Rows of the clusters' tiles that are numbered together.
    pub group: u32,
    /// Workgroups that start one after another take their tiles from this many runs of the numbering in turn.
    pub strands: u32,
    pub overlap: Overlap,
    /// Of A, B and C.
    pub reuse: [Reuse; 3],
    /// How much L2 fetches for a line that it lacks.
    pub fetch_bytes: u32,
}

impl Deal {
    /// For a schedule of `count` tiles in `parts`, on a GPU that holds `slots` workgroups at once.
    pub fn new(
        instance: &Instance,
        problem: &Description,
        tiles: [u32; 2],
        (count, parts): (u64, u32),
        slots: u32,
    ) -> Deal {
        let ([m, n, k], is_swapped) = (instance.tiling.tile, instance.kind == Kind::Swapped);
        let cluster = if is_swapped { parts } else { tiles[0] * tiles[1] };
        // An operand is read once if a cluster spans the other's rows, and the batch does not share it.
        let once = |spanned: bool, batch_stride: usize| spanned && (problem.batch == 1 || batch_stride != 0);
        let streams = [
            once(problem.n <= (n * tiles[1]) as usize, problem.a.batch),
            once(problem.m <= (m * tiles[0]) as usize, problem.b.batch),
        ];
        let is_large =
            [problem.m, problem.n, problem.c_type.size()].into_iter().fold(problem.batch, usize::saturating_mul)
                > CACHED_C_BYTES;
        let first_round = count.saturating_mul(parts.into()).min(slots.into());
        let head_start = (HEAD_START_BYTES / (first_round * u64::from(n * LINE_BYTES))).min(16) as u32;
        let is_long = problem.k >= 16 * k as usize;
        let at_once = (slots / cluster).max(1);
        // Workgroups that start late then find their first steps in L2, where their neighbours have brought them.
        let scatters = !is_swapped && parts == 1 && count <= at_once.into();
        Deal {
            tiles,
            cluster,
            most_clusters: if is_swapped && parts > 1 { u32::MAX } else { at_once },
            group: group(instance, tiles),
            strands: if scatters { count.div_ceil(3) as u32 } else { 1 },
            overlap: if is_swapped {
                Overlap { head_start, handover: HANDOVER_STEPS, lead: 0 }
            } else {
                PERSISTENT_OVERLAP
            },
            reuse: [streams[0], streams[1], is_large && !is_long]
                .map(|once| if once { Reuse::Never } else { Reuse::Unknown }),
            fetch_bytes: if !is_swapped && is_long && streams.contains(&true) { 256 } else { 128 },
        }
    }

    /// The workgroups to launch for a schedule of `items`.
    pub fn workgroups(&self, items: u64) -> u64 {
        let all = items.saturating_mul((self.tiles[0] * self.tiles[1]).into());
        all.min(u64::from(self.most_clusters) * u64::from(self.cluster))
    }
}

/// The rows of the clusters' tiles that are numbered together.
pub(super) fn group(instance: &Instance, tiles: [u32; 2]) -> u32 {
    match (tiles, instance.tiling.tile) {
        // L2 bounds narrow tiles. With few rows, many workgroups read the A that they do not share at the same time.
        ([2, 1], [_, ..=128, _]) => 4,
        // A round then covers about a square of C.
        (_, [m, ..]) => 2048 / (m * tiles[0]),
    }
}
