//! What a batch-invariant problem may run on. All of it follows from the chip, the types, N and K, and never from M.
//!
//! A row's bits depend on the instructions that multiply it, on where its K is cut into steps and parts, and on the
//! epilogue's arithmetic, which every route shares. They do not depend on a tile's rows or columns.

use wavetile_instances::{Instance, Kind, Launcher};
use wavetile_kernel::hopper::{Cluster, LINE_BYTES};

use super::{fit, instance};
use crate::gemm::problem::Description;
use crate::{DType, Target};

pub(super) struct Invariance {
    arithmetic: Arithmetic,
    pub parts: u32,
}

/// Instances that agree in this sum a row alike. The greatest has the most tiles to choose from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arithmetic {
    in_warpgroups: bool,
    in_f64: bool,
    keeps_type: bool,
    is_aligned: bool,
    has_usual_step: bool,
    step: u32,
}

impl Arithmetic {
    fn of(instance: &Instance) -> Arithmetic {
        let (step, in_f64) = (instance.tiling.tile[2], instance.kind == Kind::Promoted);
        Arithmetic {
            in_warpgroups: matches!(instance.launcher, Launcher::Tensors(_)),
            in_f64,
            keeps_type: !instance.widens,
            is_aligned: instance.tiling.is_aligned,
            has_usual_step: if in_f64 { step == 16 } else { step * instance.types[0].size() as u32 == LINE_BYTES },
            step,
        }
    }
}

impl Invariance {
    /// `None` if the problem is free, as a sum of integers always is.
    pub fn of(problem: &Description, target: Target, compute_units: u32) -> Option<Invariance> {
        /// The columns of a decode tile, and the fewest steps that are worth a part when M is large.
        const COLUMNS: usize = 64;
        const STEPS: usize = 16;
        if !problem.batch_invariant || problem.a_type == DType::I8 {
            return None;
        }
        let takers = instance::known(target).iter().filter(|it| fit::takes(it.0, problem).is_ok());
        let arithmetic = takers.map(|it| Arithmetic::of(it.0)).max()?;
        // Half the CUs can draw all that memory gives, so one row of tiles needs only so many parts. Without clusters
        // they pass through memory, which costs a large M more.
        let share = if arithmetic.in_warpgroups { 2 } else { 4 };
        let filling = (compute_units as usize / share / problem.n.div_ceil(COLUMNS)).next_power_of_two();
        let steps = problem.k.div_ceil(arithmetic.step as usize);
        let wanted = problem.split_k.map_or(filling.min(steps / STEPS), |asked| steps.min(asked as usize));
        let most = if problem.a_type == DType::F64 { 1 } else { Cluster::MAX_SIZE.min(compute_units) };
        Some(Invariance { arithmetic, parts: 1 << wanted.clamp(1, most as usize).ilog2() })
    }

    pub fn allows(&self, instance: &Instance) -> bool {
        instance.shape.is_none() && Arithmetic::of(instance) == self.arithmetic
    }
}
