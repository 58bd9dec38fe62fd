//! One projection of some experts: what brings its rows into the form that the weights multiply, and then the product.

use wavetile_instances::experts::{COMBINING_WAVES, combined, gather_columns};
use wavetile_instances::grouped::Family;
use wavetile_instances::quantized::Family as Dense;
use wavetile_kernel::gemm::grouped::Cut;

use super::Experts;
use super::experts::Weights;
use crate::grouped::planner::Question;
use crate::grouped::product::{Inputs, Product};
use crate::operator::{Footprint, Matrices, Workspace};
use crate::quantized::Format;
use crate::quantized::stack::Staged;
use crate::{DType, Device, Kernel, Kernels, Result, Stream};

/// The workgroups of a kernel that gives each wave a stretch of a row.
pub(super) fn stretches(stream: &Stream, rows: u32, cols: u32) -> u32 {
    (rows * cols.div_ceil(combined(stream.device().info().target))).div_ceil(COMBINING_WAVES)
}

/// The rows that a projection multiplies.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub input: Footprint,
    /// Whether those are tokens, of which each slot takes one. If not, they are the product's own rows.
    pub are_tokens: bool,
    pub unaligned: bool,
    /// The product's rows, and the share of them that this rank's experts are expected to have.
    pub count: usize,
    pub share: f32,
    pub cut: Cut,
}

enum Feed {
    AsItIs,
    Staged(Box<Staged>),
    /// Each expert has its own order of columns, so each slot gets a copy of its row.
    Sorted(Footprint, Option<Kernel>),
}

pub(super) struct Stage {
    rows: Rows,
    weights: Weights,
    plain: Footprint,
    feed: Feed,
    offset: u64,
    pub question: Question,
    product: Option<Product>,
}

impl Stage {
    /// It has no kernels until it is [loaded](Self::load). Its weights may be `unaligned` unless they are quantised.
    pub fn new(experts: &Experts, projection: usize, rows: Rows, unaligned: bool, workspace: &mut Workspace) -> Stage {
        let (weights, Rows { input, count, share, cut, .. }) = (experts.weights[projection], rows);
        let (family, feed) = match weights {
            Weights::Plain(_) => (Family::Plain, Feed::AsItIs),
            Weights::Stacked(form) => {
                let family = match form.each.wide_family() {
                    Some(Dense::Int4) => Family::Int4,
                    Some(Dense::Int4InUnits) => Family::Int4InUnits,
                    Some(Dense::Int4InUnitsOf32) => Family::Int4InUnitsOf32,
                    Some(Dense::Mxfp4) => Family::Mxfp4,
                    Some(Dense::Mxfp4InUnits) => Family::Mxfp4InUnits,
                    Some(Dense::Mxfp8) => Family::Mxfp8,
                    Some(Dense::Blocks | Dense::Mxfp4Twice | Dense::Mxfp8Twice) => unreachable!("these widen nothing"),
                    None if form.each.format() == Format::Int8Channel => Family::Int8,
                    None => Family::Fp8,
                };
                match form.each.planes(0, 1).columns.geometry.cols as usize {
                    0 => (family, Feed::Staged(Box::new(Staged::new(form.each, input, rows.unaligned)))),
                    cols => (family, Feed::Sorted(Footprint::of_rows(input.dtype, [count, cols], cols), None)),
                }
            }
        };
        let offset = workspace.reserve(match &feed {
            Feed::AsItIs => 0,
            Feed::Staged(staged) => staged.workspace().bytes(),
            Feed::Sorted(copies, _) => copies.bytes(),
        });
        let (none, is_plain) = (Matrices::none(input.dtype), family == Family::Plain);
        let question = Question {
            cut,
            family,
            a: none,
            b: none,
            is_aligned: !(is_plain && (unaligned || rows.unaligned)),
            picks: [false, is_plain && projection == 0 && experts.gating == super::Gating::Halves],
            has_gate: projection == 0 && experts.gating != super::Gating::None,
            has_lines: true,
            rows: count as u32,
            share,
            groups: experts.count as u32,
            is_whole: cut == Cut::Depth,
        };
        let plain = experts.footprint(projection, input.dtype);
        let mut stage = Stage { rows, weights, plain, feed, offset, question, product: None };
        let Inputs { a, b, .. } = stage.factors(Inputs::bare(none, none, none), [0; 3]);
        stage.question = Question { a, b, picks: [stage.gathers(), question.picks[1]], ..question };
        stage
    }

    /// Whether the product looks up its rows.
    fn gathers(&self) -> bool {
        self.rows.are_tokens && self.rows.cut != Cut::Slots && !matches!(self.feed, Feed::Sorted(..))
    }

    /// The symbols of the kernels before the product. Those read rows that no expert has, which must then be written.
    pub fn staging_symbols(&self) -> Vec<&'static str> {
        match &self.feed {
            Feed::AsItIs => Vec::new(),
            Feed::Staged(staged) => staged.symbols().collect(),
            Feed::Sorted(..) => vec!["gather_columns"],
        }
    }

    pub fn load(&mut self, device: &Device, preferred: Option<&str>) -> Result<()> {
        match &mut self.feed {
            Feed::AsItIs => {}
            Feed::Staged(staged) => staged.load(device)?,
            Feed::Sorted(_, kernel) => *kernel = Some(Kernels::prebuilt().load(device, "gather_columns")?),
        }
        self.product = Some(Product::new(device, self.question, preferred)?);
        Ok(())
    }

    pub fn kernel_name(&self) -> &'static str {
        self.product.as_ref().map_or("none", |it| it.instance.name)
    }

    /// `inputs` with A, B and their scales, from the addresses of the rows, the weights and the workspace.
    fn factors(&self, mut inputs: Inputs, [input, weights, workspace]: [u64; 3]) -> Inputs {
        [inputs.a, inputs.scales[0]] = match &self.feed {
            Feed::AsItIs => [self.rows.input.at(input), Matrices::none(DType::F32)],
            Feed::Staged(staged) => staged.results(input, workspace + self.offset),
            Feed::Sorted(copies, _) => [copies.at(workspace + self.offset), Matrices::none(DType::F32)],
        };
        if self.rows.are_tokens && self.rows.cut == Cut::Slots && !matches!(self.feed, Feed::Sorted(..)) {
            for matrices in [&mut inputs.a, &mut inputs.scales[0]] {
                (matrices.geometry.rows, matrices.geometry.row_stride) = (self.rows.count as u32, 0);
            }
        }
        match self.weights {
            Weights::Plain(_) => inputs.b = self.plain.at(weights),
            Weights::Stacked(form) => {
                let planes = form.each.planes(weights, form.count);
                (inputs.b, inputs.scales[1], inputs.group) = (planes.codes, planes.scales, planes.group);
            }
        }
        Inputs { order: if self.gathers() { inputs.order } else { Matrices::none(DType::U32) }, ..inputs }
    }

    /// `inputs` has all but the [factors](Self::factors).
    ///
    /// # Safety
    /// They, and what is `at` these addresses, are device memory until the kernels end.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        inputs: Inputs,
        at @ [input, weights, workspace]: [u64; 3],
    ) -> Result<()> {
        let all = self.factors(inputs, at);
        // SAFETY: the caller's contract.
        unsafe {
            match (&self.feed, self.weights) {
                (Feed::Staged(staged), _) => staged.launch(stream, input, workspace + self.offset)?,
                (Feed::Sorted(_, Some(kernel)), Weights::Stacked(form)) => {
                    let (columns, from) = (form.each.planes(weights, form.count).columns, self.rows.input.at(input));
                    let (order, to) = (inputs.order.view(), all.a.view_mut());
                    let call =
                        gather_columns(inputs.choices, order, from.view(), self.rows.are_tokens, columns.view(), to);
                    stream.launch(kernel, stretches(stream, all.a.geometry.rows, all.a.geometry.cols), call)?
                }
                _ => {}
            }
            self.product.as_ref().expect("the stage was loaded").launch(stream, all)
        }
    }
}
