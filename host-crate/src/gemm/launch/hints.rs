//! How a launch of Hopper's kernels uses L2, and overlaps its neighbours in the stream.

use wavetile_instances::Kind;
use wavetile_kernel::gemm::hopper::Overlap;
use wavetile_kernel::hopper::{LINE_BYTES, Reuse};

use crate::Target;
use crate::gemm::planner::Choice;
use crate::gemm::problem::Description;

/// What a kernel may bring into L2 ahead of its turn. More pushes out what the kernel before it still needs.
const HEAD_START_BYTES: u64 = 7 << 19;
/// More steps than this keep the copy engine from the kernel's own first loads.
const MOST_HEAD_START: u64 = 6;
/// A C of more than this cannot wait in L2 for its reader, and would only push out A and B.
const CACHED_C_BYTES: usize = 24 << 20;
/// The steps that a persistent workgroup prefetches, and by which its first warpgroup ends ahead of its second.
const PERSISTENT_OVERLAP: Overlap = Overlap { head_start: 1, handover: 14, lead: 3 };

#[derive(Clone, Copy, Debug)]
pub(super) struct Hints {
    pub overlap: Overlap,
    /// Of A, B and C.
    pub reuse: [Reuse; 3],
    /// How much L2 fetches for a line that it lacks.
    pub fetch_bytes: u32,
}

impl Hints {
    pub fn new(problem: &Description, choice: &Choice) -> Hints {
        let ([m, n, k], span) = (choice.tile(), choice.placement.span);
        let is_swapped = choice.instance.0.kind != Kind::Persistent && choice.instance.0.ring.trimming[0] == 0;
        // An operand is read once if a cluster spans the other's rows, and the batch does not share it.
        let once = |spanned: bool, batch_stride: usize| spanned && (problem.batch == 1 || batch_stride != 0);
        let streams = [
            once(problem.n <= (n * span[1]) as usize, problem.a.batch),
            once(problem.m <= (m * span[0]) as usize, problem.b.batch),
        ];
        let c_bytes =
            [problem.m, problem.n, problem.c_type.size()].into_iter().fold(problem.batch, usize::saturating_mul);
        let (items, slots) = (
            choice.split.items(choice.tiles).saturating_mul((span[0] * span[1]).into()),
            u64::from(choice.placement.slots),
        );
        let is_short = problem.k <= 8 * (k * choice.split.parts) as usize;
        let most = if is_short { 2 } else { MOST_HEAD_START };
        let step_bytes = items.min(slots) * u64::from(n * LINE_BYTES);
        let head_start = ((HEAD_START_BYTES + step_bytes / 2) / step_bytes).min(most) as u32;
        let mut overlap = if is_swapped { Overlap { head_start, handover: 4, lead: 0 } } else { PERSISTENT_OVERLAP };
        // Where some CUs have two workgroups, the next kernel's would fill the others' spare room, and then pile up.
        let has_room_for_two = 2 * choice.instance.0.lds_bytes <= Target::Sm90.lds_bytes();
        if has_room_for_two && (slots / 2 + 1..slots).contains(&items) {
            overlap.handover = 0;
        }
        let is_long = problem.k >= 16 * k as usize;
        Hints {
            overlap,
            reuse: [streams[0], streams[1], c_bytes > CACHED_C_BYTES && !is_long]
                .map(|once| if once { Reuse::Never } else { Reuse::Unknown }),
            fetch_bytes: if !is_swapped && is_long && streams.contains(&true) { 256 } else { 128 },
        }
    }
}
