//! A layer's launches: for each piece of the tokens, the sort, both projections, those of the shared expert, and the sum.

use wavetile_instances::experts::combine_slots;
use wavetile_kernel::gemm::grouped::Cut;

use super::problem::{OPERANDS, at};
use super::sorter::Sort;
use super::stage::{Rows, Stage, stretches};
use super::{Experts, Problem, Sorting};
use crate::error::require;
use crate::grouped::planner::NEAR_BYTES;
use crate::grouped::product::{Inputs, no_choices};
use crate::operator::{Footprint, Matrices, Sequence, Workspace};
use crate::{DType, Device, Kernel, Kernels, Result, Stream};

/// More would be too many tiles for a launch.
const MOST_SLOTS_IN_A_PIECE: usize = 1 << 20;

/// Both projections of some experts, and where each one's result lies in the workspace.
struct Branch {
    stages: [Stage; 2],
    results: [(Footprint, u64); 2],
}

impl Branch {
    fn new(problem: &Problem, experts: &Experts, first: Rows, workspace: &mut Workspace) -> Branch {
        let results = [experts.intermediate, experts.hidden].map(|cols| {
            // Rows that start on a cache line are read in fewer of them.
            let pitch = cols.next_multiple_of(64);
            (Footprint::of_rows(problem.dtype, [first.count, cols], pitch), workspace.reserve(2 * first.count * pitch))
        });
        let second = Rows { input: results[0].0, are_tokens: false, unaligned: false, ..first };
        let down = Stage::new(experts, 1, second, problem.unaligned, workspace);
        let cut =
            if first.cut == Cut::Rows && !down.staging_symbols().is_empty() { Cut::RowsAndRest } else { first.cut };
        Branch { stages: [Stage::new(experts, 0, Rows { cut, ..first }, problem.unaligned, workspace), down], results }
    }

    /// `first` has the groups, and the first projection's bias and gate. It gives the second's result.
    ///
    /// # Safety
    /// As [`Stage::launch`].
    unsafe fn launch(
        &self,
        stream: &Stream,
        first: Inputs,
        x: u64,
        weights: &[u64],
        workspace: u64,
    ) -> Result<Matrices> {
        let [between, result] = self.results.map(|(footprint, offset)| footprint.at(workspace + offset));
        let Inputs { order, ends, choices, .. } = first;
        let second = Inputs { order, ends, choices, is_foreseen: true, ..Inputs::bare(between, between, result) };
        // SAFETY: the caller's contract.
        unsafe {
            self.stages[0].launch(stream, Inputs { c: between, ..first }, [x, weights[0], workspace])?;
            self.stages[1].launch(stream, second, [between.address, weights[1], workspace])?;
        }
        Ok(result)
    }
}

/// The launches for some of the tokens.
pub(crate) struct Piece {
    pub(super) sorting: Sorting,
    /// The offsets of the sort's outputs and of its workspace. One token's slots need no sort.
    sorted: Option<([u64; 3], u64)>,
    sort: Option<Sort>,
    routed: Branch,
    shared: Option<Branch>,
    pub(super) workspace: Workspace,
}

impl Piece {
    /// It has no kernels yet.
    fn new(problem: &Problem, tokens: usize) -> Piece {
        let (sorting, mut workspace) = (Sorting { tokens, ..problem.sorting }, Workspace::default());
        let sorted = (tokens > 1).then(|| {
            (sorting.outputs().map(|it| workspace.reserve(it.bytes())), workspace.reserve(sorting.workspace_bytes()))
        });
        let x = problem.requirements()[at::X].footprint;
        let rows = Rows {
            input: Footprint { sizes: [1, tokens, x.sizes[2]], ..x },
            are_tokens: true,
            // A later piece starts where its rows do.
            unaligned: problem.unaligned || tokens < problem.sorting.tokens && !x.strides.row.is_multiple_of(8),
            count: sorting.slots(),
            share: sorting.mapped.map_or(1.0, |all| (sorting.experts as f32 / all as f32).min(1.0)),
            cut: if sorted.is_some() { Cut::Rows } else { Cut::Slots },
        };
        let routed = Branch::new(problem, &problem.experts, rows, &mut workspace);
        let whole = Rows { are_tokens: false, count: tokens, share: 1.0, cut: Cut::Depth, ..rows };
        let shared = problem.shared.map(|it| Branch::new(problem, &it, whole, &mut workspace));
        Piece { sorting, sorted, sort: None, routed, shared, workspace }
    }

    /// The fewest equal pieces that keep to the problem's limit: the first, and the last if it is shorter.
    pub(super) fn all(problem: &Problem) -> Result<Vec<Piece>> {
        let (Sorting { tokens, top_k, .. }, x) = (problem.sorting, problem.requirements()[at::X].footprint);
        let bytes = |tokens: usize| Piece::new(problem, tokens).workspace.bytes();
        let limit = problem.workspace_limit;
        require!(bytes(1) <= limit, "one token needs {} bytes of workspace, and the limit is {limit}", bytes(1));
        let near = NEAR_BYTES as usize / 2 / x.strides.row.max(x.sizes[2].next_multiple_of(128));
        let (mut fits, mut too_many) = (1, tokens.min(near).min(MOST_SLOTS_IN_A_PIECE / top_k).max(1) + 1);
        while fits + 1 < too_many {
            let middle = if fits == 1 && bytes(too_many - 1) <= limit { too_many - 1 } else { fits.midpoint(too_many) };
            (fits, too_many) = if bytes(middle) <= limit { (middle, too_many) } else { (fits, middle) };
        }
        let each = tokens.div_ceil(tokens.div_ceil(fits));
        Ok([each, tokens % each].into_iter().filter(|&it| it > 0).map(|it| Piece::new(problem, it)).collect())
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.routed.stages.iter().chain(self.shared.iter().flat_map(|it| &it.stages))
    }
}

/// Where a piece's products find the sorted slots.
#[derive(Clone, Copy)]
pub(super) struct Sorted {
    /// The addresses of the sort's outputs, if they are not those in the workspace.
    pub known: Option<[u64; 3]>,
    pub runs: bool,
}

pub(crate) struct Launches {
    problem: Problem,
    footprints: [Footprint; OPERANDS],
    pub(super) pieces: Vec<Piece>,
    combine: Kernel,
}

impl Launches {
    /// `problem` is checked, and has tokens.
    pub(super) fn new(device: &Device, problem: &Problem, preferred: Option<&str>) -> Result<Launches> {
        let mut pieces = Piece::all(problem)?;
        for piece in &mut pieces {
            piece.sort = piece.sorted.map(|_| Sort::new(device, piece.sorting)).transpose()?;
            let branches = [Some(&mut piece.routed), piece.shared.as_mut()].into_iter().flatten();
            branches.flat_map(|it| &mut it.stages).try_for_each(|stage| stage.load(device, preferred))?;
        }
        let (footprints, combine) =
            (problem.requirements().map(|it| it.footprint), Kernels::prebuilt().load(device, "combine_slots")?);
        Ok(Launches { problem: *problem, footprints, pieces, combine })
    }

    /// Each piece, with its first token.
    pub(super) fn each(&self) -> impl Iterator<Item = (&Piece, usize)> {
        let (tokens, each) = (self.problem.sorting.tokens, self.pieces[0].sorting.tokens);
        (0..tokens).step_by(each).map(move |first| (&self.pieces[usize::from(first + each > tokens)], first))
    }

    /// # Safety
    /// As [`Sequence::launch`], for a sort that is `known` too, and the piece is one of [`each`](Self::each).
    pub(super) unsafe fn launch_piece(
        &self,
        stream: &Stream,
        (piece, first): (&Piece, usize),
        (operands, workspace): ([u64; OPERANDS], u64),
        Sorted { known, runs }: Sorted,
    ) -> Result<()> {
        let (problem, none) = (&self.problem, Matrices::none);
        let own_rows = |operand: usize| {
            let Footprint { dtype, strides, sizes: [_, _, cols] } = self.footprints[operand];
            Matrices::of(dtype, operands[operand], strides, [0, first, 0], [1, piece.sorting.tokens, cols])
        };
        let [first_bias, second_bias] = [at::BIASES, at::BIASES + 1]
            .map(|at| if operands[at] == 0 { none(DType::U16) } else { self.footprints[at].at(operands[at]) });
        let (x, y, footprints) = (own_rows(at::X), own_rows(at::Y), piece.sorting.outputs());
        let sorted = piece.sorted.map(|it| it.0.map(|offset| workspace + offset));
        let [ends, order, places] =
            [0, 1, 2].map(|at| sorted.map_or(none(DType::I32), |it| footprints[at].at(known.unwrap_or(it)[at])));
        // SAFETY: the caller's contract, and the workspace has these parts.
        unsafe {
            let choices = piece.sorting.choices([at::IDS, at::MAP, at::TOKEN_COUNT].map(|at| operands[at]), first);
            if let (true, Some(sort), Some(outputs), Some((_, offset))) = (runs, &piece.sort, sorted, piece.sorted) {
                sort.run(stream, choices, outputs, workspace + offset)?;
            }
            let gate = problem.gate(&problem.experts);
            let inputs = Inputs { order, ends, choices, bias: first_bias, gate, ..Inputs::bare(x, x, y) };
            let rows = piece.routed.launch(stream, inputs, x.address, &operands[at::EXPERTS..], workspace)?;
            let shared = match piece.shared.as_ref().zip(problem.shared) {
                Some((branch, expert)) => {
                    let inputs = Inputs { choices: no_choices(), gate: problem.gate(&expert), ..Inputs::bare(x, x, y) };
                    branch.launch(stream, inputs, x.address, &operands[at::SHARED..], workspace)?
                }
                None => none(DType::U16),
            };
            // The bias's matrices become the rows of one.
            let mut bias = Matrices { count: 1, ..second_bias };
            (bias.geometry.rows, bias.geometry.row_stride) = (second_bias.count, second_bias.stride);
            let weights = own_rows(at::WEIGHTS).read();
            // Their rows are padded, and what is made of the padding is dropped.
            let [rows, shared] = [rows, shared].map(|mut it| {
                it.geometry.cols = it.geometry.cols.next_multiple_of(8);
                it.view::<u16>().recut()
            });
            let call = combine_slots(choices, weights, places.view(), rows, shared, bias.view(), y.write());
            stream.launch(&self.combine, stretches(stream, y.geometry.rows, y.geometry.cols), call)
        }
    }
}

impl Sequence<OPERANDS> for Launches {
    fn workspace(&self) -> Workspace {
        self.pieces.iter().map(|it| it.workspace).max_by_key(Workspace::bytes).unwrap_or_default()
    }

    unsafe fn launch(&self, stream: &Stream, operands: [u64; OPERANDS], workspace: u64) -> Result<()> {
        let sorted = Sorted { known: None, runs: true };
        // SAFETY: the caller's contract.
        self.each().try_for_each(|piece| unsafe { self.launch_piece(stream, piece, (operands, workspace), sorted) })
    }
}
