//! A layer whose products read a sort that the host has made.

use super::launch::{Launches, Sorted};
use super::problem::{OPERANDS, at};
use super::trial::Chosen;
use super::{Plan, Problem};
use crate::operator::{Planned, Sequence, Workspace};
use crate::{Buffer, Device, Result, Stream};

pub(crate) struct Presorted {
    launches: Launches,
    /// The sort's outputs for each piece.
    known: Vec<Vec<Buffer<i32>>>,
    sorts_too: bool,
}

impl Presorted {
    /// The ids of each launch must be the `chosen` ones. If it `sorts_too`, the device does so all the same.
    pub fn plan(plan: Plan, chosen: &Chosen, sorts_too: bool) -> Result<Planned<Presorted, OPERANDS>> {
        let device = plan.planned.device().clone();
        plan.planned.try_map(|launches| {
            let sorted = |(piece, first): (&super::launch::Piece, usize)| {
                let ids = chosen.ids[first * piece.sorting.top_k..][..piece.sorting.slots()].into();
                let token_count = chosen.token_count.map(|count| count - first as i32);
                let own = Chosen { ids, map: chosen.map.clone(), token_count };
                own.sorted(&piece.sorting).iter().map(|it| device.upload(it)).collect()
            };
            Ok(Presorted { known: launches.each().map(sorted).collect::<Result<_>>()?, launches, sorts_too })
        })
    }
}

impl Sequence<OPERANDS> for Presorted {
    fn workspace(&self) -> Workspace {
        self.launches.workspace()
    }

    unsafe fn launch(&self, stream: &Stream, operands: [u64; OPERANDS], workspace: u64) -> Result<()> {
        self.launches.each().zip(&self.known).try_for_each(|(piece, known)| {
            let sorted = Sorted { known: Some([0, 1, 2].map(|at| known[at].address())), runs: self.sorts_too };
            // SAFETY: the caller's contract, and those buffers have the sort's outputs.
            unsafe { self.launches.launch_piece(stream, piece, (operands, workspace), sorted) }
        })
    }
}

/// Launches a layer on a device that estimates, where a launch leaves nothing of use in memory. All but the ids is zeros.
pub(crate) fn rehearse(device: &Device, problem: &Problem, chosen: &Chosen) -> Result<()> {
    let (plan, stream) = (Presorted::plan(Plan::new(device, problem)?, chosen, true)?, device.stream()?);
    let mut buffers = plan.operands().map(|it| device.alloc::<u8>(it.footprint.bytes())).collect::<Result<Vec<_>>>()?;
    buffers[at::IDS] = device.upload(&chosen.bytes(&problem.sorting)[0])?;
    let workspace = device.alloc::<u8>(plan.workspace_bytes())?;
    // SAFETY: each buffer is as long as its operand, and dropping it waits for its work.
    unsafe { plan.launch_raw(&stream, std::array::from_fn(|at| buffers[at].address()), workspace.address()) }
}
