//! The buffers of one launch.

use std::marker::PhantomData;

use super::{Description, Operand};
use crate::error::require;
use crate::{DType, Element, Result, Slice, SliceMut};

/// An operand's bytes, if it was given.
type Bytes<'a> = Option<Slice<'a, u8>>;

/// The buffers or slices for [`Plan::launch`](crate::gemm::Plan::launch). Each starts at its operand's first element,
/// and may be longer than it needs to be.
#[derive(Debug)]
#[must_use]
pub struct Operands<'a, A = u8, B = A, C = A> {
    pub(super) inputs: [Option<(Slice<'a, u8>, DType)>; Operand::COUNT],
    c: SliceMut<'a, C>,
    amax: Option<SliceMut<'a, f32>>,
    workspace: Option<SliceMut<'a, u8>>,
    factors: PhantomData<(&'a A, &'a B)>,
}

impl<'a, A: Element, B: Element, C: Element> Operands<'a, A, B, C> {
    /// The three matrices.
    pub fn new(a: impl Into<Slice<'a, A>>, b: impl Into<Slice<'a, B>>, c: impl Into<SliceMut<'a, C>>) -> Self {
        let mut inputs = [None; Operand::COUNT];
        inputs[Operand::A as usize] = Some((a.into().bytes(), A::DTYPE));
        inputs[Operand::B as usize] = Some((b.into().bytes(), B::DTYPE));
        Operands { inputs, c: c.into(), amax: None, workspace: None, factors: PhantomData }
    }

    /// As [`bias`](Self::bias), where that has not C's type.
    pub fn bias_as<T: Element>(mut self, buffer: impl Into<Slice<'a, T>>) -> Self {
        self.inputs[Operand::Bias as usize] = Some((buffer.into().bytes(), T::DTYPE));
        self
    }

    /// As [`c_in`](Self::c_in), where that has not C's type.
    pub fn c_in_as<T: Element>(mut self, buffer: impl Into<Slice<'a, T>>) -> Self {
        self.inputs[Operand::CIn as usize] = Some((buffer.into().bytes(), T::DTYPE));
        self
    }

    /// The buffer for [`amax`](super::Problem::amax), if the problem has that.
    pub fn amax(self, buffer: impl Into<SliceMut<'a, f32>>) -> Self {
        Operands { amax: Some(buffer.into()), ..self }
    }

    /// At least [`workspace_bytes`](crate::gemm::Plan::workspace_bytes) of scratch memory, which needs no clearing
    /// unless a launch on it was aborted, or ran at the same time as another.
    pub fn workspace(self, workspace: impl Into<SliceMut<'a, u8>>) -> Self {
        Operands { workspace: Some(workspace.into()), ..self }
    }

    /// Each operand's bytes, and the workspace, unless one has not the type that `problem` gives it. Bytes pass for any.
    /// Those that are written are borrowed mutably.
    pub(in crate::gemm) fn bytes(&self, problem: &Description) -> Result<([Bytes<'_>; Operand::COUNT], Bytes<'_>)> {
        for operand in [Operand::Bias, Operand::CIn] {
            let (wanted, given) = (problem.dtype(operand), self.inputs[operand as usize].map_or(DType::U8, |it| it.1));
            require!(given == wanted || given == DType::U8, "{} must be {wanted}, not {given}", operand.row().name);
        }
        let mut operands = self.inputs.map(|input| Some(input?.0));
        operands[Operand::C as usize] = Some(self.c.as_slice().bytes());
        operands[Operand::Amax as usize] = self.amax.as_ref().map(|amax| amax.as_slice().bytes());
        Ok((operands, self.workspace.as_ref().map(SliceMut::as_slice)))
    }
}
