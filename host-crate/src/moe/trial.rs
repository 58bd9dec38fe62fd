//! An expert layer, a router or a sort on random inputs, to time or to verify.

use super::experts::Weights;
use super::problem::{OPERANDS, at};
use super::reference::{Expert, Near, Projection};
use super::{Experts, Gating, Problem, Routing, Score, Sorting, StackForm};
use crate::harness::matrix::Matrix;
use crate::harness::rounding::Grid;
use crate::harness::{self, Fill, Image, Job, Mismatch, Report, Source, Values, Work, threads};
use crate::quantized::Quantized;
use crate::quantized::trial::sample;
use crate::{DType, Device, Result, Target};

/// A layer with more products than this is verified on some of its tokens.
const MOST_PRODUCTS: usize = 1 << 30;

/// What a [`Sorting`] reads.
#[derive(Clone, Default)]
pub(crate) struct Chosen {
    pub ids: Vec<i32>,
    pub map: Vec<i32>,
    pub token_count: Option<i32>,
}

impl Chosen {
    /// Each token has `top_k` different ones of `experts`, which are at least as many.
    pub fn at_random(tokens: usize, top_k: usize, experts: usize, seed: u64) -> Chosen {
        let (mut source, mut deck) = (Source::new(seed), Vec::from_iter(0..experts as i32));
        let draw = |slot: usize| {
            let slot = slot % top_k;
            deck.swap(slot, slot + source.next() as usize % (experts - slot));
            deck[slot]
        };
        Chosen { ids: (0..tokens * top_k).map(draw).collect(), ..Chosen::default() }
    }

    /// This rank's expert for a slot, unless it is skipped.
    pub fn expert(&self, sorting: &Sorting, slot: usize) -> Option<usize> {
        let id = usize::try_from(self.ids[slot]).ok()?;
        let expert = if sorting.mapped.is_some() { usize::try_from(*self.map.get(id)?).ok()? } else { id };
        let counts = self.token_count.is_none_or(|count| ((slot / sorting.top_k) as i32) < count);
        (counts && expert < sorting.experts).then_some(expert)
    }

    /// The ends, the order and the places that a [`Sorter`](super::Sorter) must give.
    pub fn sorted(&self, sorting: &Sorting) -> [Vec<i32>; 3] {
        let mut order: Vec<_> =
            (0..self.ids.len()).filter_map(|slot| Some((self.expert(sorting, slot)?, slot))).collect();
        order.sort_unstable();
        let ends = (0..sorting.experts).map(|expert| order.partition_point(|it| it.0 <= expert) as i32).collect();
        let [mut slots, mut places] = [(); 2].map(|()| vec![-1; self.ids.len()]);
        for (row, &(_, slot)) in order.iter().enumerate() {
            (slots[row], places[slot]) = (slot as i32, row as i32);
        }
        [ends, slots, places]
    }

    /// The bytes of the ids, of the map and of the count.
    pub fn bytes(&self, sorting: &Sorting) -> [Vec<u8>; 3] {
        let ids = self.ids.iter().flat_map(|&id| i64::from(id).to_le_bytes().into_iter().take(sorting.id_type.size()));
        [
            ids.collect(),
            bytemuck::cast_slice(&self.map).into(),
            bytemuck::cast_slice(self.token_count.as_slice()).into(),
        ]
    }
}

/// A layer with its tokens' choices, and any quantised weights.
pub(crate) struct Trial {
    pub problem: Problem,
    pub chosen: Chosen,
    target: Target,
    /// Each expert's matrix, and their stack, for each projection of those that are chosen and then of the shared one.
    stacks: [(Vec<Quantized>, Vec<u32>); 4],
}

impl Trial {
    pub fn new(problem: Problem, chosen: Chosen, target: Target) -> Trial {
        Trial { problem, chosen, target, stacks: Default::default() }
    }

    /// The same with every expert quantised, as `weights` makes a matrix of a shape from a seed.
    pub fn quantized(mut self, weights: impl Fn([usize; 2], u64) -> Result<Quantized>) -> Result<Trial> {
        let Problem { experts, shared, .. } = &mut self.problem;
        for (experts, first) in [(Some(experts), 0), (shared.as_mut(), 2)] {
            let Some(experts) = experts else { continue };
            for (projection, gating) in [experts.gating, Gating::None].into_iter().enumerate() {
                let each = |expert: usize| weights(experts.shape(projection), (4 * expert + first + projection) as u64);
                let matrices = (0..experts.count).map(each).collect::<Result<Vec<_>>>()?;
                let (form, words) = StackForm::laid_out(&matrices, gating, self.target)?;
                (experts.weights[projection], self.stacks[first + projection]) =
                    (Weights::Stacked(form), (matrices, words));
            }
        }
        Ok(self)
    }

    /// Values under which x, what lies between the projections, and y are all near 1.
    pub fn usual_fills(&self) -> ([Fill; OPERANDS], u32) {
        let normal = |size: usize| Fill::Random { values: Values::Normal((size as f32).sqrt().recip()), mean: 0.0 };
        let (mut fills, Experts { hidden, intermediate, .. }) = ([normal(1); OPERANDS], self.problem.experts);
        for first in [at::EXPERTS, at::SHARED] {
            (fills[first], fills[first + 1]) = (normal(hidden), normal(intermediate));
        }
        (fills, 0)
    }

    /// As [`Job::seeded`]. The `fills` of the choices and of quantised weights count for nothing.
    pub fn job(
        &self,
        device: &Device,
        fills: ([Fill; OPERANDS], u32),
        workspace_bytes: usize,
        most_copies: usize,
    ) -> Result<Job<OPERANDS>> {
        let mut job = Job::seeded(device, self.problem.requirements(), fills, workspace_bytes, most_copies)?;
        let choices = self.chosen.bytes(&self.problem.sorting);
        let stacks = self.stacks.iter().map(|it| bytemuck::cast_slice(&it.1));
        let places = [at::IDS, at::MAP, at::TOKEN_COUNT, at::EXPERTS, at::EXPERTS + 1, at::SHARED, at::SHARED + 1];
        for (operand, bytes) in places.into_iter().zip(choices.iter().map(Vec::as_slice).chain(stacks)) {
            if !bytes.is_empty() {
                job.replace(operand, bytes)?;
            }
        }
        Ok(job)
    }

    fn products_of_a_slot(experts: &Experts) -> usize {
        [0, 1].iter().map(|&projection| experts.shape(projection).iter().product::<usize>()).sum()
    }

    /// The slots that count, and one pass over x, y and the experts that are used, as a checkpoint has them.
    pub fn work(&self) -> Work {
        let Problem { sorting, experts, shared, .. } = self.problem;
        let [ends, ..] = self.chosen.sorted(&sorting);
        let used = (0..ends.len()).filter(|&at| ends[at] > at.checked_sub(1).map_or(0, |it| ends[it])).count();
        let bytes_of_one = |experts: &Experts, first: usize| match self.stacks[first].0.is_empty() {
            true => 2 * Trial::products_of_a_slot(experts),
            false => self.stacks[first..first + 2].iter().map(|it| it.0[0].checkpoint_bytes()).sum(),
        };
        let products = ends[ends.len() - 1] as usize * Trial::products_of_a_slot(&experts)
            + shared.map_or(0, |it| sorting.tokens * Trial::products_of_a_slot(&it));
        let bytes = used * bytes_of_one(&experts, 0) + shared.map_or(0, |it| bytes_of_one(&it, 2));
        let tokens = self.chosen.token_count.map_or(sorting.tokens, |count| count as usize);
        Work { flop: 2.0 * products as f64, bytes: (bytes + 4 * tokens * experts.hidden) as f64 }
    }

    fn most_tokens(&self) -> usize {
        (MOST_PRODUCTS / self.problem.sorting.top_k / Trial::products_of_a_slot(&self.problem.experts)).max(2)
    }

    fn expected(&self, matrices: &[Matrix<'_>; OPERANDS], token: usize) -> Result<Vec<Near>> {
        let (problem @ Problem { sorting, experts, .. }, target) = (&self.problem, self.target);
        let x: Vec<_> = (0..experts.hidden).map(|col| matrices[at::X].get([0, token, col]) as f32).collect();
        let expert = |experts: &Experts, (operand, stack): (usize, usize), number: usize| {
            let projections = [0, 1].map(|at| {
                let quantized = self.stacks[stack + at].0.get(number);
                quantized.map_or(Projection::Plain(matrices[operand + at], number), Projection::Quantized)
            });
            let bias = experts.biases[0].then_some((matrices[at::BIASES], number));
            Expert { problem, target, gating: experts.gating, intermediate: experts.intermediate, projections, bias }
                .apply(&x)
        };
        let (mut sums, rounding) =
            (vec![Near::default(); x.len()], (sorting.top_k + 2) as f64 * f64::from(f32::EPSILON));
        let mut add = |terms: Vec<Near>, weight: f64, bias: &dyn Fn(usize) -> f64| {
            for (col, (sum, Near { value, slack })) in sums.iter_mut().zip(terms).enumerate() {
                sum.value += weight * (value + bias(col));
                sum.slack += weight.abs() * (slack + rounding * (value.abs() + slack + bias(col).abs()));
            }
        };
        for slot in 0..sorting.top_k {
            let Some(number) = self.chosen.expert(sorting, token * sorting.top_k + slot) else { continue };
            let bias = |col| if experts.biases[1] { matrices[at::BIASES + 1].get([number, 0, col]) } else { 0.0 };
            add(expert(experts, (at::EXPERTS, 0), number)?, matrices[at::WEIGHTS].get([0, token, slot]), &bias);
        }
        if let Some(shared) = &problem.shared {
            add(expert(shared, (at::SHARED, 2), 0)?, 1.0, &|_| 0.0);
        }
        Ok(sums)
    }
}

impl harness::Judge<OPERANDS> for Trial {
    fn judge(&self, job: &Job<OPERANDS>, outputs: &[Image]) -> Result<Report> {
        let (requirements, mut bytes) = (self.problem.requirements(), job.inputs());
        bytes[at::Y] = outputs[0].bytes();
        let matrices = std::array::from_fn(|at| {
            let footprint = requirements[at].footprint;
            Matrix { dtype: footprint.dtype, bytes: bytes[at], strides: footprint.strides }
        });
        let Sorting { tokens, .. } = self.problem.sorting;
        let counted = self.chosen.token_count.map_or(tokens, |count| count as usize);
        let tokens: Vec<_> = sample(counted, self.most_tokens()).into_iter().chain(counted..tokens).collect();
        let rows = threads::fold(tokens.into_iter(), |mut rows: Vec<_>, token| {
            rows.push((token, self.expected(&matrices, token)));
            rows
        });
        let (grid, mut report) = (Grid::of(self.problem.dtype), Report::default());
        for (token, expected) in rows.into_iter().flatten() {
            for (col, Near { value, slack }) in expected?.into_iter().enumerate() {
                let index = [0, token, col];
                report.record(Mismatch::unless_near(grid, index, matrices[at::Y].get(index), value, slack));
            }
        }
        Ok(report)
    }

    fn samples(&self) -> bool {
        self.problem.sorting.tokens > self.most_tokens()
    }
}

/// What a router's fast exponential may lose of a weight, where logits are within 32 of each other.
const WEIGHT_ERROR: f64 = 1.0 / (1 << 17) as f64;

impl Routing {
    /// A token's ids and weights.
    fn expected(&self, logits: &[f64], bias: Option<&[f32]>) -> Vec<(usize, f64)> {
        let most = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logits.iter().map(|logit| (logit - most).exp()).sum();
        let score = |expert: usize| match self.score {
            Score::Softmax => (logits[expert] - most).exp() / total,
            Score::Sigmoid => 1.0 / (1.0 + (-logits[expert]).exp()),
        };
        let worth = |expert: usize| bias.map_or(logits[expert] + 0.0, |bias| score(expert) + f64::from(bias[expert]));
        let mut ranked: Vec<_> = (0..logits.len()).collect();
        ranked.sort_by(|&a, &b| worth(b).total_cmp(&worth(a)));
        let ([count, kept], size) = (self.groups, logits.len() / self.groups[0]);
        let of_group = |group: usize| -> f64 {
            ranked
                .iter()
                .filter(|&expert| expert / size == group)
                .take(1 + usize::from(bias.is_some()))
                .map(|&it| worth(it))
                .sum()
        };
        let mut groups: Vec<_> = (0..count).map(|group| (group, of_group(group))).collect();
        groups.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.retain(|expert| groups[..kept].iter().any(|group| group.0 == expert / size));
        ranked.truncate(self.top_k);
        let sum = if self.renormalizes { ranked.iter().map(|&it| score(it)).sum::<f64>() + 1e-20 } else { 1.0 };
        ranked.into_iter().map(|expert| (expert, score(expert) / sum * f64::from(self.scale))).collect()
    }
}

/// A mismatch of the batch 0 is a weight, and one of 1 an id.
impl harness::Judge<4> for Routing {
    fn judge(&self, job: &Job<4>, outputs: &[Image]) -> Result<Report> {
        let (footprints, inputs) = (self.requirements().map(|it| it.footprint), job.inputs());
        let matrix = |at: usize, bytes| Matrix { dtype: footprints[at].dtype, bytes, strides: footprints[at].strides };
        let (logits, [weights, ids]) = (matrix(0, inputs[0]), [0, 1].map(|at| matrix(2 + at, outputs[at].bytes())));
        let (bias, mut report) = ((!inputs[1].is_empty()).then(|| bytemuck::cast_slice(inputs[1])), Report::default());
        for token in 0..self.shape[0] {
            let row: Vec<_> = (0..self.shape[1]).map(|expert| logits.get([0, token, expert])).collect();
            for (slot, (id, weight)) in self.expected(&row, bias).into_iter().enumerate() {
                let (at, grid) = ([0, token, slot], Grid::of(DType::F32));
                report.record(Mismatch::unless_near(grid, at, weights.get(at), weight, WEIGHT_ERROR * weight.abs()));
                report.record(Mismatch::unless_near(grid, [1, token, slot], ids.get(at), id as f64, 0.0));
            }
        }
        Ok(report)
    }
}
