//! The family of kernels that use Hopper's copy engine: the clusters and splits that it offers.

mod model;

use wavetile_instances::Kind;
use wavetile_kernel::hopper::Cluster;

use super::Instance;
use super::choice::{Choice, Estimate, MAX_ITEMS, Placement, Split};
use super::fit::{Copies, Question};
use crate::DType;
use crate::gemm::problem::Description;
use crate::operator::Cheapest;
use model::Model;

/// The tiles down and across that a cluster may take at once. Larger ones, and 2x2, timed no better.
const SPANS: [[u32; 2]; 5] = [[1, 1], [2, 1], [1, 2], [4, 1], [1, 4]];
/// Past this many rounds the last matters little, and only the tallest tile without padding is tried.
const MOST_TRIMMED_ROUNDS: u64 = 5;
/// It keeps the partial sums under 4 GiB.
const MOST_PARTIALS: u64 = 1 << 14;

/// How a launch deals out an instance's tiles.
#[derive(Clone, Copy)]
struct Way {
    span: [u32; 2],
    parts: u32,
    /// Whether a cluster adds up the parts, and not a second kernel.
    adds_up: bool,
}

impl Way {
    fn cluster(self) -> u32 {
        self.span[0] * self.span[1] * if self.adds_up { self.parts } else { 1 }
    }
}

pub(super) fn offer(question: &Question, instance: &'static Instance, copies: &Copies, to: &mut Cheapest<Choice>) {
    let [most_trimmed, each] = instance.0.ring.trimming;
    if most_trimmed == 0 {
        return offer_tile(question, instance, copies, 0, to);
    }
    let (Description { batch, m, n, .. }, [tallest, cols, _]) = (*question.problem, instance.tile());
    let (m, across) = (m as u32, (n.div_ceil(cols as usize) as u64).saturating_mul(batch as u64));
    // Of the heights that give as many tiles, only the least is tried.
    let mut down = m.div_ceil(tallest);
    loop {
        let rows = m.div_ceil(down).next_multiple_of(each).max(tallest - most_trimmed);
        offer_tile(question, instance, copies, tallest - rows, to);
        let has_many_rounds =
            across.saturating_mul(down.into()) > MOST_TRIMMED_ROUNDS * u64::from(question.compute_units);
        if rows == tallest - most_trimmed || has_many_rounds {
            return;
        }
        down = m.div_ceil(rows - each);
    }
}

fn offer_tile(
    question: &Question,
    instance: &'static Instance,
    copies: &Copies,
    trimmed: u32,
    to: &mut Cheapest<Choice>,
) {
    let model = Model::new(question, instance.0, copies, trimmed);
    if model.is_beaten(to.cost) {
        return;
    }
    let Question { problem, compute_units, is_strict, .. } = *question;
    let (kind, slots) = (instance.0.kind, u64::from(compute_units * model.resident));
    let has_room = |parts: u32| instance.0.ring.parts >> parts & 1 == 1;
    let shares_loads = kind == Kind::Persistent || instance.0.ring.trimming[0] > 0;
    let mut consider = |way: Way| {
        let Some(estimate) = model.estimate(way, to.cost) else { return };
        to.offer(estimate.cycles, || choice(&model, instance, copies, way, estimate));
    };
    // Partial sums have 32 bits.
    let asked = if problem.a_type == DType::F64 { Some(1) } else { problem.split_k.map(|it| it.min(model.steps)) };

    for span in SPANS.into_iter().take(if shares_loads { SPANS.len() } else { 1 }) {
        let area = span[0] * span[1];
        if span[0] > model.grid[0] || span[1] > model.grid[1] || area > compute_units {
            continue;
        }
        let workgroups = model.tiles(span).saturating_mul(area.into());
        let in_one_launch = if is_strict { u32::MAX } else { (MAX_ITEMS / workgroups) as u32 };
        let most = (Cluster::MAX_SIZE.min(compute_units) / area).min(in_one_launch).max(1);
        let counts = match asked {
            // A transposed tile has no other way to split.
            Some(parts) if kind != Kind::Persistent && !is_strict => {
                let parts = (2..=parts.min(most)).rfind(|&parts| has_room(parts)).unwrap_or(1);
                parts..=parts
            }
            Some(parts) => parts..=parts.min(most),
            None => 1..=most.min(model.steps).min((slots / workgroups) as u32).max(1),
        };
        for parts in counts.filter(|&parts| parts == 1 || has_room(parts)) {
            consider(Way { span, parts, adds_up: parts > 1 });
        }
    }

    if kind == Kind::Persistent && !is_strict && asked != Some(1) {
        let tiles = model.tiles([1, 1]);
        let parts = asked.unwrap_or((slots / tiles) as u32).min(model.steps).min((MOST_PARTIALS / tiles) as u32);
        consider(Way { span: [1, 1], parts: parts.max(1), adds_up: false });
    }
}

fn choice(model: &Model, instance: &'static Instance, copies: &Copies, way: Way, estimate: Estimate) -> Choice {
    let (Way { span, parts, adds_up }, tiles, cluster) = (way, model.tiles(way.span), way.cluster());
    let at_once = u64::from((model.usable(cluster) * model.resident / cluster).max(1));
    // Workgroups that start late then find their first steps in L2, where their neighbours have brought them.
    let scatters = instance.0.kind == Kind::Persistent && parts == 1 && tiles <= at_once;
    let placement = Placement {
        trimmed: instance.tile()[0] - model.tile[0],
        span,
        cluster,
        slots: model.compute_units * model.resident,
        most_workgroups: if adds_up { u64::MAX } else { at_once * u64::from(cluster) },
        group: model.group(span),
        strands: if scatters { tiles.div_ceil(3) as u32 } else { 1 },
    };
    let split = Split { whole: if parts > 1 { 0 } else { tiles }, parts };
    Choice { instance, copies: *copies, tiles, split, joins: false, placement, estimate }
}
