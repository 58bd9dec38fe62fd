//! The buffers of one launch.

use super::addresses::Requirements;
use super::{Addresses, Description};
use crate::error::require;
use crate::{Element, Result, Slice, SliceMut, Stream};

/// The buffers or slices for [`Plan::launch`](super::Plan::launch). Each starts at its operand's first element, and may
/// be longer than it needs to be.
#[derive(Debug)]
#[must_use]
pub struct Operands<'a, A = u8, B = A, C = A> {
    a: Slice<'a, A>,
    b: Slice<'a, B>,
    c: SliceMut<'a, C>,
    bias: Option<Slice<'a, C>>,
    scale_a: Option<Slice<'a, f32>>,
    scale_b: Option<Slice<'a, f32>>,
    workspace: Option<SliceMut<'a, u8>>,
}

impl<'a, A: Element, B: Element, C: Element> Operands<'a, A, B, C> {
    /// The three matrices.
    pub fn new(a: impl Into<Slice<'a, A>>, b: impl Into<Slice<'a, B>>, c: impl Into<SliceMut<'a, C>>) -> Self {
        Operands { a: a.into(), b: b.into(), c: c.into(), bias: None, scale_a: None, scale_b: None, workspace: None }
    }

    /// The bias, if the problem has one.
    pub fn bias(self, bias: impl Into<Slice<'a, C>>) -> Self {
        Operands { bias: Some(bias.into()), ..self }
    }

    /// A's scales, if the problem has them.
    pub fn scale_a(self, scales: impl Into<Slice<'a, f32>>) -> Self {
        Operands { scale_a: Some(scales.into()), ..self }
    }

    /// B's scales, if the problem has them.
    pub fn scale_b(self, scales: impl Into<Slice<'a, f32>>) -> Self {
        Operands { scale_b: Some(scales.into()), ..self }
    }

    /// At least [`workspace_bytes`](super::Plan::workspace_bytes) of scratch memory, which needs no clearing.
    pub fn workspace(self, workspace: impl Into<SliceMut<'a, u8>>) -> Self {
        Operands { workspace: Some(workspace.into()), ..self }
    }

    /// Checks that each buffer is there, long enough and on the stream's device.
    pub(super) fn addresses(&self, stream: &Stream, problem: &Description, needs: &Requirements) -> Result<Addresses> {
        let given = [
            Some(self.a.bytes()),
            Some(self.b.bytes()),
            Some(self.c.as_slice().bytes()),
            self.bias.map(Slice::bytes),
            self.scale_a.map(Slice::bytes),
            self.scale_b.map(Slice::bytes),
            self.workspace.as_ref().map(SliceMut::as_slice),
        ];
        let wanted =
            [true, true, true, problem.bias.is_some(), problem.scale_a.is_some(), problem.scale_b.is_some(), true];
        for ((slice, wanted), need) in given.iter().zip(wanted).zip(&needs.operands) {
            let (name, size) = (need.name, need.footprint.element_bytes as u64);
            let Some(slice) = slice else {
                require!(need.bytes == 0, "the plan needs {} bytes for {name}, and got no buffer", need.bytes);
                continue;
            };
            require!(wanted, "a buffer was given for {name}, which the problem does not have");
            stream.require_device(name, slice.device())?;
            require!(
                slice.len() as u64 >= need.bytes,
                "the buffer for {name} is too short: it holds {} elements and needs {}",
                slice.len() as u64 / size,
                need.bytes / size
            );
        }
        let [a, b, c, bias, scale_a, scale_b, workspace] = given.map(|slice| slice.map_or(0, |slice| slice.address()));
        Ok(Addresses { a, b, c, bias, scale_a, scale_b, workspace })
    }
}
