//! One projection of every expert, quantised.

use super::Gating;
use crate::error::require;
use crate::quantized::{Form, Format, Quantized, stack};
use crate::{Buffer, Device, Error, Result, Target};

/// Quantised matrices of one shape and format on a device, in the form that an expert layer reads. That form may change
/// with the chip and with wavetile's version.
#[derive(Debug)]
pub struct Stack {
    pub(super) form: StackForm,
    pub(super) memory: Buffer<u8>,
}

/// All that a plan needs to know of a stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StackForm {
    pub(super) each: Form,
    pub(super) count: usize,
    pub(super) gating: Gating,
}

impl Stack {
    /// Copies each expert's matrix to the device. `gating` says where the gates lie among its rows, and is
    /// [`Gating::None`] for the second projection. Where they have static scales for their activations, all take the largest.
    pub fn new<'a>(device: &Device, experts: impl IntoIterator<Item = &'a Quantized>, gating: Gating) -> Result<Stack> {
        let (form, words) = StackForm::laid_out(experts, gating, device.info().target)?;
        Ok(Stack { form, memory: device.upload(bytemuck::cast_slice(&words))? })
    }

    /// Its format.
    pub fn format(&self) -> Format {
        self.form.each.format()
    }

    /// The experts, and N and K of each.
    pub fn shape(&self) -> [usize; 3] {
        self.form.shape()
    }

    /// The device memory that it takes.
    pub fn bytes(&self) -> usize {
        self.memory.len()
    }

    /// Where it starts, for [`Plan::launch_raw`](super::Plan::launch_raw).
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    #[doc(hidden)]
    pub fn form(&self) -> StackForm {
        self.form
    }
}

impl StackForm {
    /// What [`Stack::new`] uploads.
    pub fn laid_out<'a>(
        experts: impl IntoIterator<Item = &'a Quantized>,
        gating: Gating,
        target: Target,
    ) -> Result<(StackForm, Vec<u32>)> {
        let experts: Vec<_> = experts.into_iter().collect();
        let rows = experts.first().map_or(0, |it| it.shape()[0]);
        require!(gating == Gating::None || rows.is_multiple_of(2), "gates and up projections cannot share {rows} rows");
        let (each, words) = stack::laid_out(&experts, (gating != Gating::None, gating == Gating::Halves), target)?;
        Ok((StackForm { each, count: experts.len(), gating }, words))
    }

    /// As [`Stack::shape`].
    pub fn shape(&self) -> [usize; 3] {
        let [n, k] = self.each.shape();
        [self.count, n, k]
    }

    /// As [`Stack::bytes`].
    pub fn bytes(&self) -> usize {
        self.count.saturating_mul(self.each.pitch())
    }

    /// Numbers that [`from_words`](Self::from_words) reads, in this version of wavetile alone.
    pub fn to_words(&self) -> Vec<u64> {
        [self.count as u64, self.gating as u64].into_iter().chain(self.each.to_words()).collect()
    }

    /// The reverse of [`to_words`](Self::to_words).
    pub fn from_words(words: &[u64]) -> Result<StackForm> {
        let &[count, gating @ 0..3, ref each @ ..] = words else {
            return Err(Error::InvalidArgument("these numbers describe no stack of experts".into()));
        };
        let gating = [Gating::Halves, Gating::Pairs, Gating::None][gating as usize];
        Ok(StackForm { each: Form::from_words(each)?.stacked(), count: count as usize, gating })
    }
}
