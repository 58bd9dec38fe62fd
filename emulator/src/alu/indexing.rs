//! Registers chosen at run time, by M0.

use super::mode::Mode;
use crate::decode::{Encoding, FIRST_AGPR, Instruction, M0, Operand, Place, Trait};
use crate::exec::Wave;

/// SGPRs below the named ones.
const SGPRS: u32 = 102;
const RDNA_SGPRS: u32 = 106;

impl Wave {
    /// The instruction with the registers that it would use now, if those may differ from the ones that it names.
    #[inline(always)]
    pub fn indexed(&self, instruction: &Instruction) -> Option<Instruction> {
        (self.mode & Mode::INDEXING != 0 || instruction.opcode.is(Trait::Relative)).then(|| self.index(instruction))
    }

    #[cold]
    fn index(&self, instruction: &Instruction) -> Instruction {
        let (m0, mut moved) = (self.sgprs[usize::from(M0)], instruction.clone());
        // A bit for each of three sources, and one for the result.
        let (which, by) = match instruction.opcode.encoding {
            Encoding::Sop1 if instruction.name().starts_with("s_movrels") => (1, m0),
            Encoding::Sop1 if instruction.name().starts_with("s_movreld") => (8, m0),
            Encoding::Vop1 if instruction.opcode.is(Trait::Relative) => match instruction.opcode.spelling {
                "v_movrels_b32" => (1, m0),
                "v_movreld_b32" => (8, m0),
                _ => (9, m0),
            },
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc | Encoding::Vop3 | Encoding::Vop3p => (m0 >> 12, m0 & 255),
            _ => (0, 0),
        };
        let sgprs = if instruction.opcode.is_rdna { RDNA_SGPRS } else { SGPRS };
        // Past the end of the file, hardware reads s0 or v0 and drops a write.
        let shift = |operand: &mut Operand, is_read: bool| {
            let (index, end, place): (_, _, fn(u16) -> Place) = match operand.place {
                Place::Scalar(index) if instruction.opcode.is(Trait::Relative) => (index, sgprs, Place::Scalar),
                Place::Vector(index @ ..FIRST_AGPR) => (index, FIRST_AGPR.into(), Place::Vector),
                Place::Vector(index) => (index, 2 * u32::from(FIRST_AGPR), Place::Vector),
                _ => return,
            };
            operand.place = match by.saturating_add(index.into()) {
                index if index <= end - u32::from(operand.ty.dwords) => place(index as u16),
                _ if is_read => place(0),
                _ => Place::None,
            };
        };
        for (slot, operand) in moved.src[..3].iter_mut().chain([&mut moved.dst]).enumerate() {
            if which >> slot & 1 == 1 {
                shift(operand, slot < 3);
            }
        }
        moved
    }
}
