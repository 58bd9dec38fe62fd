//! A problem's operands on a device, with random inputs, ready to be launched and verified.

use std::ops::Range;

use super::random::Fill;
use super::{Image, memory};
use crate::error::require;
use crate::operator::{Access, Alignment, Planned, Requirement, Sequence};
use crate::{Buffer, Device, DeviceInfo, Error, Result, Stream};

/// Bytes on each side of an operand that no kernel may write. It is also the alignment of each copy.
const GUARD: usize = 1024;

/// Copies of one operand on the device, each with a guard ahead of it and one after.
pub(super) struct Copies {
    pub operand: Requirement,
    /// What each holds before a launch, unless that is poison.
    image: Option<Image>,
    pitch: usize,
    pub buffer: Buffer<u8>,
}

impl Copies {
    fn new(device: &Device, operand: Requirement, image: Option<Image>, count: usize) -> Result<Copies> {
        let pitch = operand.footprint.bytes().next_multiple_of(GUARD) + GUARD;
        let bytes = if operand.access == Access::Absent { 0 } else { count * pitch + 2 * GUARD };
        Ok(Copies { operand, image, pitch, buffer: device.alloc_uninit(bytes)? })
    }

    pub fn start(&self, copy: usize) -> usize {
        let Requirement { alignment, footprint, .. } = self.operand;
        GUARD + copy * self.pitch + if alignment == Alignment::Unaligned { footprint.dtype.size() } else { 0 }
    }

    fn address(&self, copy: usize) -> u64 {
        self.buffer.address() + self.start(copy) as u64
    }

    pub fn guards(&self, copy: usize) -> [Range<usize>; 2] {
        let start = self.start(copy);
        [start - GUARD..start, start + self.operand.footprint.bytes()..start + self.pitch]
    }

    /// Poisons the guards and the operand, lays its image over it, and copies the result along.
    fn reset(&mut self, stream: &Stream, copies: usize) -> Result<()> {
        let (footprint, start, mut parts) = (self.operand.footprint, self.start(0), self.guards(0).to_vec());
        if self.image.is_none() {
            parts.extend(footprint.pieces().into_iter().map(|piece| piece.start + start..piece.end + start));
        }
        for part in parts {
            stream.fill_bytes(self.buffer.slice_mut(part)?, footprint.poison())?;
        }
        let (mut first, mut rest) = self.buffer.slice_mut(start..)?.split_at(self.pitch)?;
        self.image.as_ref().map_or(Ok(()), |image| image.upload(first.as_slice_mut()))?;
        (1..copies).try_for_each(|copy| {
            stream.copy(first.as_slice(), rest.as_slice_mut().slice_mut((copy - 1) * self.pitch..copy * self.pitch)?)
        })
    }
}

pub(crate) struct Job<const N: usize> {
    pub stream: Stream,
    pub(super) operands: Vec<Copies>,
    /// Inputs in another form, which a launch may ask for in their place.
    derived: Vec<Copies>,
    copies: usize,
    workspace: Buffer<u8>,
}

impl<const N: usize> Job<N> {
    /// Fills each operand that is read, and poisons the others. Of `most_copies`, it makes as many as it takes for no
    /// input to be in a cache when its turn comes again.
    pub fn new(
        device: &Device,
        operands: [Requirement; N],
        fills: [Fill; N],
        workspace_bytes: usize,
        most_copies: usize,
    ) -> Result<Self> {
        Self::seeded(device, operands, (fills, 0), workspace_bytes, most_copies)
    }

    /// The same, with other random values for each `seed`.
    pub fn seeded(
        device: &Device,
        operands: [Requirement; N],
        (fills, seed): ([Fill; N], u32),
        workspace_bytes: usize,
        most_copies: usize,
    ) -> Result<Self> {
        let copies = copies(device.info(), &operands).min(most_copies);
        let total = |bytes: fn(&Requirement) -> usize| operands.iter().map(bytes).sum::<usize>();
        let on_device = |bytes: usize| (copies * bytes).saturating_add(workspace_bytes) as u64;
        let (spanned, touched) = (total(|it| it.footprint.bytes()), total(|it| it.footprint.touched_bytes()));
        // The host holds a result beside an earlier one, or beside the old value.
        let on_host = total(|it| it.footprint.touched_bytes() * if it.access.writes() { 2 } else { 1 });
        memory::require(device, on_device(spanned), on_device(touched), on_host as u64)?;

        let stream = device.stream()?;
        let place = |((operand, fill), seed): ((Requirement, Fill), u64)| {
            let image = operand.access.reads().then(|| Image::random(operand.footprint, fill, seed));
            let mut placed = Copies::new(device, operand, image.transpose()?, copies)?;
            if operand.access != Access::Absent {
                placed.reset(&stream, copies)?;
            }
            Ok(placed)
        };
        let seeds = u64::from(seed) * N as u64 + 1..;
        let operands = operands.into_iter().zip(fills).zip(seeds).map(place).collect::<Result<_>>()?;
        Ok(Job { stream, operands, derived: Vec::new(), copies, workspace: device.alloc_uninit(workspace_bytes)? })
    }

    /// Adds another `form` of input number `operand`, which `make` writes from the address of each copy to its own.
    pub fn derive(
        &mut self,
        operand: usize,
        form: Requirement,
        make: impl Fn(&Stream, u64, u64) -> Result<()>,
    ) -> Result<()> {
        let (from, mut to) = (&self.operands[operand], Copies::new(self.stream.device(), form, None, self.copies)?);
        to.reset(&self.stream, self.copies)?;
        if form.access.reads() {
            (0..self.copies).try_for_each(|copy| make(&self.stream, from.address(copy), to.address(copy)))?;
        }
        self.derived.push(to);
        Ok(())
    }

    /// Gives input number `operand` these `bytes` in the place of its random ones. It has as many.
    pub fn replace(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        let copies = &mut self.operands[operand];
        copies.image.iter_mut().for_each(|image| image.bytes_mut().copy_from_slice(bytes));
        copies.reset(&self.stream, self.copies)
    }

    pub fn copies(&self) -> usize {
        self.copies
    }

    /// What each operand holds before a launch. One that is not read has no bytes here.
    pub fn inputs(&self) -> [&[u8]; N] {
        std::array::from_fn(|operand| self.operands[operand].image.as_ref().map_or(&[][..], Image::bytes))
    }

    /// Puts the outputs back as they were at the start.
    pub fn reset_outputs(&mut self) -> Result<()> {
        let mut outputs = self.operands.iter_mut().filter(|it| it.operand.access.writes());
        outputs.try_for_each(|output| output.reset(&self.stream, self.copies))
    }

    /// Where one copy of a problem's `operands` lies, for as long as the job lives, if they are this job's.
    pub fn addresses<'a>(&self, operands: impl IntoIterator<Item = &'a Requirement>, copy: usize) -> Result<[u64; N]> {
        let (mut operands, mut addresses) = (operands.into_iter(), [0; N]);
        for (address, own) in addresses.iter_mut().zip(&self.operands) {
            let asked = operands.next();
            let found = [own].into_iter().chain(&self.derived).find(|it| Some(&it.operand) == asked);
            let found = found.ok_or_else(|| Error::InvalidArgument("the launch is for another job".into()))?;
            *address = found.address(copy % self.copies);
        }
        Ok(addresses)
    }

    /// Queues a plan of this job's problem on one copy of the operands.
    pub fn launch(&self, plan: &Planned<impl Sequence<N>, N>, copy: usize) -> Result<()> {
        require!(plan.workspace_bytes() <= self.workspace.len(), "the plan needs more workspace than the job has");
        // SAFETY: the buffers were sized for these operands and this workspace, and dropping them waits for their work.
        unsafe { plan.launch_raw(&self.stream, self.addresses(plan.operands(), copy)?, self.workspace.address()) }
    }
}

/// The copies of `operands` that span three times the device's caches.
fn copies(device: &DeviceInfo, operands: &[Requirement]) -> usize {
    if operands.iter().any(|it| it.footprint.is_sparse()) {
        return 1;
    }
    let l2 = device.l2_bytes * u64::from(device.target.dies());
    let caches = l2.max(device.last_cache_bytes()) as usize;
    let bytes = |written| {
        operands.iter().filter(|it| it.access.writes() == written).map(|it| it.footprint.bytes()).sum::<usize>()
    };
    // A large output flushes the caches by itself, so the copies need not multiply it.
    (3 * caches).div_ceil(bytes(false).max(bytes(true) / 4).max(1)).max(1)
}
