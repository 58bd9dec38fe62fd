//! What a row of the table of operands says, and what a problem therefore asks of its memory.

use super::{Description, Lengths, Operand};
use crate::DType;
use crate::operator::{Access, Alignment, Footprint, Requirement, Strides};

/// One operand, in every problem.
pub(crate) struct Row {
    /// What messages call it.
    pub name: &'static str,
    /// What tuning files call it.
    pub key: &'static str,
    /// What its rows and its columns run along.
    pub axes: [Axis; 2],
    /// What it becomes in the transposed problem.
    pub mirror: Operand,
    pub role: Role,
    pub dtype: fn(&Description) -> DType,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Axis {
    M,
    N,
    K,
    /// It has one element along this axis.
    One,
}

impl Axis {
    /// What it becomes in the transposed problem.
    pub fn mirrored(self) -> Axis {
        match self {
            Axis::M => Axis::N,
            Axis::N => Axis::M,
            other => other,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It goes to the matrix instructions.
    Factor,
    Result,
    /// It is added to the product.
    Addend,
    /// It multiplies the product, with one value or with adjacent ones.
    Scale,
    /// Beta multiplies it, in the place of the result's old value.
    OldValue,
    /// One value of it multiplies a matrix of the result.
    LastScale,
    /// One value is written for the whole result.
    Summary,
}

impl Description {
    pub(crate) fn length(&self, axis: Axis) -> usize {
        [self.m, self.n, self.k, 1][axis as usize]
    }

    /// The type of an operand's elements.
    #[doc(hidden)]
    pub fn dtype(&self, operand: Operand) -> DType {
        (operand.row().dtype)(self)
    }

    /// The strides of an operand as a matrix along these `axes`. It repeats along one that it lacks.
    #[inline]
    pub(crate) fn strides_along(&self, operand: Operand, axes: [Axis; 2]) -> Option<Strides> {
        let (own, [down, across]) = (self.strides(operand)?, operand.row().axes);
        let [row, col] = axes.map(|axis| match axis {
            _ if axis == down => own.row,
            _ if axis == across => own.col,
            _ => 0,
        });
        Some(Strides { row, col, batch: own.batch })
    }

    pub(crate) fn has_scales(&self) -> bool {
        Operand::ALL.into_iter().any(|operand| operand.row().role == Role::Scale && self.strides(operand).is_some())
    }

    pub(crate) fn footprint(&self, operand: Operand) -> Footprint {
        let (dtype, [rows, cols]) = (self.dtype(operand), operand.row().axes.map(|axis| self.length(axis)));
        let present = |strides| Footprint { dtype, strides, sizes: [self.batch, rows, cols] };
        self.strides(operand).map_or(Footprint::packed(dtype, 0), present)
    }

    /// How long each buffer must be.
    pub fn lengths(&self) -> Lengths {
        Lengths::of(|operand| self.footprint(operand).span())
    }

    pub(crate) fn requirements(&self) -> [Requirement; Operand::COUNT] {
        Operand::ALL.map(|operand| {
            let Row { name, role, axes, .. } = *operand.row();
            let access = match role {
                _ if self.strides(operand).is_none() => Access::Absent,
                Role::Factor | Role::Scale if self.factors[0] == 0.0 => Access::Ignored,
                Role::OldValue if self.factors[1] == 0.0 => Access::Ignored,
                Role::Result if self.factors[1] == 0.0 || self.c_in.is_some() => Access::Overwrite,
                Role::Summary => Access::Overwrite,
                Role::Result => Access::Update,
                _ => Access::Read,
            };
            let alignment = match role {
                Role::Factor if [self.unaligned_b, self.unaligned_a][usize::from(axes[0] == Axis::M)] => {
                    Alignment::Unaligned
                }
                Role::Factor => Alignment::Vector { advice: ": say so with Problem::unaligned before planning" },
                _ => Alignment::Element,
            };
            Requirement { name, footprint: self.footprint(operand), access, alignment }
        })
    }
}
