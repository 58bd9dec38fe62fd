//! The buffers of one launch.

use std::marker::PhantomData;

use super::Operand;
use crate::{Element, Slice, SliceMut};

/// The buffers or slices for [`Plan::launch`](crate::gemm::Plan::launch). Each starts at its operand's first element,
/// and may be longer than it needs to be.
#[derive(Debug)]
#[must_use]
pub struct Operands<'a, A = u8, B = A, C = A> {
    pub(super) inputs: [Option<Slice<'a, u8>>; Operand::COUNT],
    c: SliceMut<'a, C>,
    workspace: Option<SliceMut<'a, u8>>,
    factors: PhantomData<(&'a A, &'a B)>,
}

impl<'a, A: Element, B: Element, C: Element> Operands<'a, A, B, C> {
    /// The three matrices.
    pub fn new(a: impl Into<Slice<'a, A>>, b: impl Into<Slice<'a, B>>, c: impl Into<SliceMut<'a, C>>) -> Self {
        let mut inputs = [None; Operand::COUNT];
        (inputs[Operand::A as usize], inputs[Operand::B as usize]) = (Some(a.into().bytes()), Some(b.into().bytes()));
        Operands { inputs, c: c.into(), workspace: None, factors: PhantomData }
    }

    /// At least [`workspace_bytes`](crate::gemm::Plan::workspace_bytes) of scratch memory, which needs no clearing
    /// unless a launch on it was aborted, or ran at the same time as another.
    pub fn workspace(self, workspace: impl Into<SliceMut<'a, u8>>) -> Self {
        Operands { workspace: Some(workspace.into()), ..self }
    }

    /// Each operand's bytes, and the workspace. Those of C and the workspace are borrowed mutably.
    pub(in crate::gemm) fn bytes(&self) -> ([Option<Slice<'_, u8>>; Operand::COUNT], Option<Slice<'_, u8>>) {
        let mut operands = self.inputs;
        operands[Operand::C as usize] = Some(self.c.as_slice().bytes());
        (operands, self.workspace.as_ref().map(SliceMut::as_slice))
    }
}
