//! The sort with Composable Kernel's outputs, for `wavetile moe-sorting`. An expert layer needs no padding.

use std::cell::Cell;

use wavetile_instances::experts::{SLOT_SHIFT, Units, pad_slots};

use super::Sorting;
use super::sorter::Sort;
use super::trial::Chosen;
use crate::error::require;
use crate::harness::rounding::Grid;
use crate::harness::{self, Fill, Image, Job, Mismatch, Report, Values};
use crate::operator::{Access, Footprint, Planned, Requirement, Sequence, Workspace};
use crate::{DType, Device, Kernel, Kernels, Result, SliceMut, Stream};

/// The sorting's three inputs and the slots' weights; the four outputs of [`Units`]; and what is cleared.
const OPERANDS: usize = 9;
const LONGEST_UNIT: usize = 1 << 12;

/// Each expert's slots in whole units.
#[derive(Clone, Copy)]
pub(crate) struct Padding {
    pub sorting: Sorting,
    pub unit: usize,
    /// The bytes of another buffer, which becomes zeros.
    pub cleared: usize,
}

pub(crate) struct Pad {
    padding: Padding,
    sort: Sort,
    kernel: Kernel,
    /// Those of the sort's outputs and of its workspace.
    offsets: [u64; 4],
    workspace: Workspace,
}

impl Padding {
    fn requirements(&self) -> [Requirement; OPERANDS] {
        let (Padding { sorting, unit, cleared }, [ids, map, count]) = (*self, self.sorting.inputs());
        let units = (sorting.slots() + sorting.experts * unit).div_ceil(unit);
        let output = |name, dtype, count| Requirement::new(name, Access::Overwrite, Footprint::packed(dtype, count));
        [
            ids,
            map,
            count,
            Requirement::new("the weights", Access::Read, Footprint { dtype: DType::F32, ..ids.footprint }),
            output("the sorted ids", DType::I32, units * unit),
            output("the sorted weights", DType::F32, units * unit),
            output("the units' experts", DType::I32, units),
            output("the counts", DType::I32, 2),
            output("the buffer to clear", DType::U8, cleared),
        ]
    }

    pub fn plan(self, device: &Device) -> Result<Planned<Pad, OPERANDS>> {
        let Padding { sorting: sorting @ Sorting { tokens, top_k, .. }, unit, .. } = self;
        sorting.check()?;
        require!(tokens < 1 << SLOT_SHIFT, "a sorted id has room for under 2^{SLOT_SHIFT} tokens, not {tokens}");
        require!(top_k < 1 << (32 - SLOT_SHIFT), "a sorted id has room for under 256 slots, not {top_k}");
        require!((1..=LONGEST_UNIT).contains(&unit), "a unit has 1 to {LONGEST_UNIT} entries, not {unit}");
        self.requirements().iter().try_for_each(Requirement::check)?;
        let ([ends, order, places], mut workspace) = (sorting.outputs().map(|it| it.bytes()), Workspace::default());
        let offsets = [ends, order, places, sorting.workspace_bytes()].map(|bytes| workspace.reserve(bytes));
        let (sort, kernel) = (Sort::new(device, sorting)?, Kernels::prebuilt().load(device, "pad_slots")?);
        Ok(Planned::new(device, self.requirements(), Some(Pad { padding: self, sort, kernel, offsets, workspace })))
    }
}

impl Sequence<OPERANDS> for Pad {
    fn workspace(&self) -> Workspace {
        self.workspace
    }

    unsafe fn launch(&self, stream: &Stream, at: [u64; OPERANDS], workspace: u64) -> Result<()> {
        let (Padding { sorting, unit, cleared }, operands) = (self.padding, self.padding.requirements());
        let [ends, order, places, scratch] = self.offsets.map(|offset| workspace + offset);
        let [weights, entries, sorted_weights, experts, counts] =
            [3, 4, 5, 6, 7].map(|operand| operands[operand].footprint.at(at[operand]));
        let grid = [(sorting.slots() / sorting.experts / 1024).clamp(1, 64) as u32, sorting.experts as u32];
        // SAFETY: the caller's contract, and the workspace has these parts.
        unsafe {
            if cleared > 0 {
                stream.fill_bytes(SliceMut::<u8>::from_raw(stream.device(), at[OPERANDS - 1], cleared), 0)?;
            }
            let (choices, sorted) = (sorting.choices([at[0], at[1], at[2]], 0), sorting.outputs());
            self.sort.run(stream, choices, [ends, order, places], scratch)?;
            let units = Units {
                length: unit as u32,
                entries: entries.view_mut(),
                weights: sorted_weights.view_mut(),
                experts: experts.view_mut(),
                counts: counts.view_mut(),
            };
            let (ends, order) = (sorted[0].at(ends).view(), sorted[1].at(order).view());
            stream.launch(&self.kernel, grid, pad_slots(choices, weights.view(), ends, order, units))
        }
    }
}

/// A padding with its tokens' choices.
pub(crate) struct Trial {
    pub padding: Padding,
    pub chosen: Chosen,
    /// The entries that there should be, and those that the device counted, once it is judged.
    pub entries: Cell<Option<[i32; 2]>>,
}

impl Trial {
    pub fn job(&self, device: &Device, seed: u32, workspace_bytes: usize) -> Result<Job<OPERANDS>> {
        let fills = [Fill::Random { values: Values::Uniform(0.5), mean: 0.0 }; OPERANDS];
        let mut job = Job::seeded(device, self.padding.requirements(), (fills, seed), workspace_bytes, 1)?;
        for (operand, bytes) in self.chosen.bytes(&self.padding.sorting).iter().enumerate() {
            if !bytes.is_empty() {
                job.replace(operand, bytes)?;
            }
        }
        Ok(job)
    }
}

/// A mismatch's batch is the number of its output.
impl harness::Judge<OPERANDS> for Trial {
    fn judge(&self, job: &Job<OPERANDS>, outputs: &[Image]) -> Result<Report> {
        let (Padding { sorting, unit, .. }, weights) = (self.padding, bytemuck::cast_slice::<_, i32>(job.inputs()[3]));
        let (k, tokens) = (sorting.top_k as i32, self.chosen.token_count.unwrap_or(sorting.tokens as i32));
        let ([ends, order, _], [mut entries, mut sorted_weights, mut experts]) =
            (self.chosen.sorted(&sorting), [const { Vec::new() }; 3]);
        for (expert, (&start, &end)) in (0..).zip([0].iter().chain(&ends).zip(&ends)) {
            let slots = &order[start as usize..end as usize];
            entries.extend(slots.iter().map(|slot| (slot / k) | (slot % k) << SLOT_SHIFT));
            sorted_weights.extend(slots.iter().map(|&slot| weights[slot as usize]));
            entries.resize(entries.len().next_multiple_of(unit), tokens | k << SLOT_SHIFT);
            sorted_weights.resize(entries.len(), 0);
            experts.resize(entries.len() / unit, expert);
        }
        let (counts, mut report) = (vec![entries.len() as i32, tokens], Report::default());
        let words = |output: usize| bytemuck::cast_slice::<_, i32>(outputs[output].bytes());
        self.entries.set(Some([counts[0], words(3)[0]]));
        let mut compare = |output: usize, at: usize, actual: i32, expected: i32| {
            let grid = Grid::of(DType::F64);
            report.record(Mismatch::unless_near(grid, [output, 0, at], actual.into(), expected.into(), 0.0))
        };
        for (output, expected) in [entries, sorted_weights, experts, counts].iter().enumerate() {
            (0..).zip(words(output).iter().zip(expected)).for_each(|(at, (&a, &b))| compare(output, at, a, b));
        }
        if let Some(at) = outputs[4].bytes().iter().position(|&byte| byte != 0) {
            compare(4, at, outputs[4].bytes()[at].into(), 0);
        }
        Ok(report)
    }
}
