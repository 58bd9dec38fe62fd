//! Turning a choice into launches.

use super::planner::Choice;
use super::{Addresses, Description, Instance};
use crate::{Device, Error, Result, Stream};

pub(super) struct Prepared {
    choice: Choice,
}

impl Prepared {
    pub fn new(_device: &Device, _problem: &Description, choice: Choice) -> Result<Prepared> {
        Ok(Prepared { choice })
    }

    pub fn instance(&self) -> &'static Instance {
        self.choice.instance
    }

    pub fn split_k(&self) -> u32 {
        self.choice.split_k
    }

    pub fn workspace_bytes(&self) -> usize {
        0
    }

    pub fn grid(&self) -> [u32; 3] {
        [0; 3]
    }

    pub fn block(&self) -> [u32; 3] {
        [0; 3]
    }

    /// # Safety
    /// The addresses are those of the canonical problem, checked, and null where it has no elements.
    pub unsafe fn launch(&self, _stream: &Stream, _addresses: &Addresses) -> Result<()> {
        Err(Error::Unsupported("no GEMM kernel was built".into()))
    }
}
