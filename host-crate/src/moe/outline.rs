//! What `wavetile plan` shows of an expert layer.

use wavetile_instances::grouped::Grouped;

use super::launch::Piece;
use super::{Gating, Problem, StackForm};
use crate::grouped::product::choose;
use crate::quantized::trial::Layer;
use crate::{Result, Target};

impl Problem {
    /// The same with its experts as the `layer`'s random weights would be.
    pub(crate) fn in_format(mut self, layer: Layer, target: Target) -> Result<Problem> {
        let (experts, gatings) = (self.experts, [self.experts.gating, Gating::None]);
        let form = |projection: usize| {
            let each = layer.form(experts.shape(projection), target)?.stacked();
            Ok::<_, crate::Error>(Some(StackForm { each, count: experts.count, gating: gatings[projection] }))
        };
        self.experts = experts.stacked([form(0)?, form(1)?]);
        Ok(self)
    }
}

/// Each projection's kernel with the most workgroups that it needs, and the workspace. `None` if there are no tokens.
pub(crate) type Outline = Option<([(&'static Grouped, u64); 2], usize)>;

pub(crate) fn outline(problem: &Problem, target: Target, compute_units: u32) -> Result<Outline> {
    problem.check(target)?;
    if problem.sorting.tokens == 0 {
        return Ok(None);
    }
    let piece = Piece::all(problem)?.swap_remove(0);
    let kernels = piece.stages().map(|stage| {
        let instance = choose(&stage.question, (target, compute_units), |_| true)?;
        Ok((instance, stage.question.workgroups(instance)))
    });
    let kernels = kernels.collect::<Result<Vec<_>>>()?;
    Ok(Some(([kernels[0], kernels[1]], piece.workspace.bytes())))
}
