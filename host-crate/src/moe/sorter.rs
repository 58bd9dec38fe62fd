//! Sorting slots by their experts.

use wavetile_instances::experts::{SORTED_EXPERTS, count_slots, sort_slots};
use wavetile_kernel::gemm::grouped::Choices;

use super::experts::MOST_EXPERTS;
use crate::error::require;
use crate::operator::{Access, Footprint, Matrices, Planned, Requirement, Sequence, Workspace};
use crate::{DType, Device, Kernel, Kernels, Result, Stream};

const MOST_SLOTS_OF_A_TOKEN: usize = 1 << 10;
/// Up to this many slots, one workgroup is quicker than two launches.
const FEW_SLOTS: usize = 2048;
/// The most workgroups that share out the slots, since each reads the counts of all.
const MOST_SHARES: usize = 64;

/// Each token's choices of experts, as packed ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sorting {
    /// The rows of the ids.
    pub tokens: usize,
    /// Their columns.
    pub top_k: usize,
    /// This rank's experts.
    pub experts: usize,
    /// i32 or i64.
    pub id_type: DType,
    /// The length of the map from ids to this rank's experts, if there is one.
    pub mapped: Option<usize>,
    /// Whether an i32 in device memory says how many tokens count.
    pub counts_tokens: bool,
}

impl Sorting {
    /// Ids of i32, with no map.
    pub fn new(tokens: usize, top_k: usize, experts: usize) -> Sorting {
        Sorting { tokens, top_k, experts, id_type: DType::I32, mapped: None, counts_tokens: false }
    }

    pub(super) fn slots(&self) -> usize {
        self.tokens.saturating_mul(self.top_k)
    }

    /// The ids, the map and the count of tokens.
    pub(super) fn inputs(&self) -> [Requirement; 3] {
        let words = |count: usize| Footprint::packed(DType::I32, count);
        [
            Requirement::new(
                "the ids",
                Access::Read,
                Footprint::of_rows(self.id_type, [self.tokens, self.top_k], self.top_k),
            ),
            Requirement::new("the expert map", Access::Read, self.mapped.map(words)),
            Requirement::new("the count of tokens", Access::Read, self.counts_tokens.then(|| words(1))),
        ]
    }

    /// The experts' ends, each row's slot, and each slot's row.
    pub(super) fn outputs(&self) -> [Footprint; 3] {
        let places = Footprint::of_rows(DType::I32, [self.tokens, self.top_k], self.top_k);
        [Footprint::packed(DType::I32, self.experts), Footprint::packed(DType::I32, self.slots()), places]
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Sorting { tokens, top_k, experts, id_type, mapped, .. } = *self;
        require!(matches!(id_type, DType::I32 | DType::I64), "the ids must be i32 or i64, not {id_type}");
        require!((1..=MOST_EXPERTS).contains(&experts), "a layer has 1 to {MOST_EXPERTS} experts, not {experts}");
        require!(
            (1..=MOST_SLOTS_OF_A_TOKEN).contains(&top_k),
            "a token has 1 to {MOST_SLOTS_OF_A_TOKEN} slots, not {top_k}"
        );
        require!(self.slots() < 1 << 30, "there are under 2^30 slots, not {tokens} times {top_k}");
        require!(mapped.is_none_or(|all| (1..1 << 31).contains(&all)), "an expert map has 1 to 2^31 entries");
        Ok(())
    }

    /// What kernels take, if the first of these tokens is `first_token` of the ids at the first of the `addresses`.
    ///
    /// # Safety
    /// The [`inputs`](Self::inputs) are device memory until the kernels end.
    pub(super) unsafe fn choices(&self, addresses: [u64; 3], first_token: usize) -> Choices<'static> {
        let [ids, map, count] = self.inputs().map(|it| it.footprint);
        let words = |footprint: Footprint, address| match address {
            0 => Matrices::none(DType::I32),
            _ => footprint.at(address),
        };
        let ids = ids.at(addresses[0] + (first_token * self.top_k * self.id_type.size()) as u64);
        // SAFETY: the caller's contract.
        let (ids, map, tokens) =
            unsafe { (ids.read(), words(map, addresses[1]).view(), words(count, addresses[2]).view()) };
        Choices { ids, map, tokens, first_token: first_token as u32, experts: self.experts as u32 }
    }

    /// The workgroups that share out the slots and the experts, and their counts unless there is only one.
    fn grid(&self) -> ([u32; 2], Footprint) {
        let shares = if self.slots() <= FEW_SLOTS { 1 } else { self.slots().div_ceil(FEW_SLOTS / 4).min(MOST_SHARES) };
        let grid = [shares as u32, (self.experts as u32).div_ceil(SORTED_EXPERTS)];
        (grid, Footprint::of_rows(DType::U32, [if grid == [1, 1] { 0 } else { shares }, self.experts], self.experts))
    }

    pub(super) fn workspace_bytes(&self) -> usize {
        self.grid().1.bytes()
    }

    pub(crate) fn symbols(&self) -> &'static [&'static str] {
        if self.workspace_bytes() == 0 { &["sort_slots"] } else { &["count_slots", "sort_slots"] }
    }
}

/// A sorting's kernels.
pub(crate) struct Sort {
    sorting: Sorting,
    kernels: Vec<Kernel>,
}

impl Sort {
    pub(super) fn new(device: &Device, sorting: Sorting) -> Result<Sort> {
        let kernels = sorting.symbols().iter().map(|it| Kernels::prebuilt().load(device, it)).collect::<Result<_>>()?;
        Ok(Sort { sorting, kernels })
    }

    /// # Safety
    /// The [`outputs`](Sorting::outputs) and the workspace are device memory until the kernels end.
    pub(super) unsafe fn run(
        &self,
        stream: &Stream,
        choices: Choices<'_>,
        outputs: [u64; 3],
        workspace: u64,
    ) -> Result<()> {
        let ((grid, counts), footprints) = (self.sorting.grid(), self.sorting.outputs());
        let (counts, last) = (counts.at(workspace), self.kernels.len() - 1);
        // SAFETY: the caller's contract.
        unsafe {
            if last > 0 {
                stream.launch(&self.kernels[0], grid, count_slots(choices, counts.view_mut()))?;
            }
            let [ends, order, places] = [0, 1, 2].map(|at| footprints[at].at(outputs[at]).view_mut());
            stream.launch(&self.kernels[last], grid, sort_slots(choices, counts.view(), ends, order, places))
        }
    }
}

impl Sequence<6> for Sort {
    fn workspace(&self) -> Workspace {
        let mut workspace = Workspace::default();
        workspace.reserve(self.sorting.workspace_bytes());
        workspace
    }

    unsafe fn launch(&self, stream: &Stream, [ids, map, count, outputs @ ..]: [u64; 6], workspace: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.run(stream, self.sorting.choices([ids, map, count], 0), outputs, workspace) }
    }
}

/// The layer's sort alone, which its gradients need. An expert's rows are its slots in their order.
pub struct Sorter {
    pub(crate) planned: Planned<Sort, 6>,
}

impl Sorter {
    /// Checks the sorting, and loads its kernels.
    pub fn new(device: &Device, sorting: &Sorting) -> Result<Sorter> {
        sorting.check()?;
        let ([ids, map, count], [ends, order, places]) = (sorting.inputs(), sorting.outputs());
        let [ends, order, places] = [("the ends", ends), ("the order", order), ("the places", places)]
            .map(|(name, footprint)| Requirement::new(name, Access::Overwrite, footprint));
        Ok(Sorter {
            planned: Planned::new(device, [ids, map, count, ends, order, places], Some(Sort::new(device, *sorting)?)),
        })
    }

    /// The scratch memory that a launch needs.
    pub fn workspace_bytes(&self) -> usize {
        self.planned.workspace_bytes()
    }

    /// The `inputs` are the ids, the map and the count of tokens, with 0 for what there is not. The `outputs` are of i32:
    /// where each expert's rows end, the slot of each of `tokens * top_k` rows, and the row of each slot. A row after the
    /// last expert's, and a slot that is skipped, get -1.
    ///
    /// # Safety
    /// Each of those, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(
        &self,
        stream: &Stream,
        inputs: [u64; 3],
        outputs: [u64; 3],
        workspace: u64,
    ) -> Result<()> {
        let ([ids, map, count], [ends, order, places]) = (inputs, outputs);
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, [ids, map, count, ends, order, places], workspace) }
    }
}
