//! The addresses of one launch, and the checks that only they allow.

use super::Description;
use super::description::OPERANDS;
use super::overlap::Footprint;
use crate::Result;
use crate::error::require;

/// The alignment that fast loads need, and that a workspace must have.
pub(super) const VECTOR_BYTES: u64 = 16;

/// Device addresses for [`Plan::launch_raw`](super::Plan::launch_raw). Those that the problem does not use are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Addresses {
    /// The first element of A.
    pub a: u64,
    /// The first element of B.
    pub b: u64,
    /// The first element of C.
    pub c: u64,
    /// The first element of the bias.
    pub bias: u64,
    /// The first of A's scales.
    pub scale_a: u64,
    /// The first of B's scales.
    pub scale_b: u64,
    /// [`workspace_bytes`](super::Plan::workspace_bytes) bytes, aligned to 16.
    pub workspace: u64,
}

impl Addresses {
    /// The three matrices, with the other addresses null.
    pub fn new(a: u64, b: u64, c: u64) -> Addresses {
        Addresses { a, b, c, ..Addresses::default() }
    }

    /// In the order of [`Requirements::operands`].
    fn list(&self) -> [u64; 7] {
        [self.a, self.b, self.c, self.bias, self.scale_a, self.scale_b, self.workspace]
    }

    pub(super) fn transposed(&self) -> Addresses {
        Addresses { a: self.b, b: self.a, scale_a: self.scale_b, scale_b: self.scale_a, ..*self }
    }
}

/// What a plan asks of its operands, worked out once so that a launch only compares.
pub(super) struct Requirements {
    /// A, B, C, the bias, the two scales and the workspace.
    pub operands: [Requirement; 7],
}

pub(super) struct Requirement {
    pub name: &'static str,
    pub bytes: u64,
    pub footprint: Footprint,
    needs_vectors: bool,
}

const C: usize = 2;
const WORKSPACE: usize = 6;

impl Requirements {
    pub fn new(description: &Description, workspace_bytes: usize) -> Requirements {
        let footprints = description.footprints();
        let needs_vectors = [!description.unaligned_a, !description.unaligned_b, false, false, false, false, true];
        let operands = std::array::from_fn(|index| {
            let footprint = footprints.get(index).copied().unwrap_or(Footprint::bytes(workspace_bytes));
            let name = OPERANDS.get(index).unwrap_or(&"the workspace");
            let bytes = if description.is_empty() { 0 } else { footprint.span_bytes() };
            Requirement { name, bytes, footprint, needs_vectors: needs_vectors[index] }
        });
        Requirements { operands }
    }

    /// Gives the addresses back with the unused ones null. It takes bounded time and, on success, allocates nothing.
    pub fn check(&self, addresses: &Addresses) -> Result<Addresses> {
        let mut list = addresses.list();
        for (index, (operand, address)) in self.operands.iter().zip(&mut list).enumerate() {
            let Requirement { name, bytes, footprint: Footprint { element_bytes, .. }, needs_vectors } = *operand;
            if bytes == 0 {
                *address = 0;
                continue;
            }
            require!(*address != 0, "the address of {name} is null");
            require!(address.checked_add(bytes).is_some(), "{name} at {address:#x} runs past the last address");
            let element_aligned = *address & (element_bytes as u64 - 1) == 0;
            require!(element_aligned, "{name} at {address:#x} is not aligned to its {element_bytes}-byte elements");
            require!(
                !needs_vectors || address.is_multiple_of(VECTOR_BYTES),
                "{name} at {address:#x} is not aligned to {VECTOR_BYTES} bytes{}",
                if index == WORKSPACE { "" } else { ": say so with Problem::unaligned before planning" }
            );
        }
        for written in [C, WORKSPACE].into_iter().filter(|&written| list[written] != 0) {
            let (output, start) = (&self.operands[written], list[written]);
            for other in (0..WORKSPACE).filter(|&other| other != written) {
                let (input, at) = (&self.operands[other], list[other]);
                let interleaved = start < at + input.bytes && at < start + output.bytes;
                require!(
                    !(interleaved && output.footprint.may_overlap(start, &input.footprint, at)),
                    "{} at {start:#x} overlaps {} at {at:#x}",
                    output.name,
                    input.name
                );
            }
        }
        let [a, b, c, bias, scale_a, scale_b, workspace] = list;
        Ok(Addresses { a, b, c, bias, scale_a, scale_b, workspace })
    }
}
