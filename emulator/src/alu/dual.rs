//! RDNA's VOPD, which issues two vector instructions as one.

use super::lane_op::Workspace;
use super::vector::VectorOp;
use crate::Chip;
use crate::decode::Instruction;
use crate::exec::Wave;

pub(crate) struct DualOp(Box<[VectorOp; 2]>);

impl DualOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<DualOp> {
        let [x, y] = instruction.halves.as_deref()?;
        Some(DualOp(Box::new([VectorOp::bind(x, chip)?, VectorOp::bind(y, chip)?])))
    }

    /// Both read their sources before either writes.
    pub fn run(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        let ([x, y], Some(result)) = (instruction.parts(), instruction.dst.vector_index()) else { return };
        let is_read = y.src[..3].iter().any(|source| source.vector_index() == Some(result));
        let old = is_read.then(|| wave.vgprs[result]);
        self.0[0].run(x, wave, space);
        let new = old.map(|old| std::mem::replace(&mut wave.vgprs[result], old));
        self.0[1].run(y, wave, space);
        if let Some(new) = new {
            wave.vgprs[result] = new;
        }
    }
}
