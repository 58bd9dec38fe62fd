//! An operator's kernels, loaded for one problem, and the checks that stand before each launch of them.

use super::{Access, Alignment, Footprint, Requirement, VECTOR_BYTES};
use crate::error::require;
use crate::{DType, Device, Result, Slice, Stream};

/// The kernels that compute one problem with `N` operands, in the order in which they are queued.
pub(crate) trait Sequence<const N: usize> {
    fn workspace(&self) -> Workspace;

    /// It allocates nothing and waits for nothing, so that a graph can capture it.
    ///
    /// # Safety
    /// The addresses are memory of the stream's device until the work has finished. They meet the problem's
    /// requirements, and are null where it has no elements.
    unsafe fn launch(&self, stream: &Stream, operands: [u64; N], workspace: u64) -> Result<()>;
}

/// The layout of a launch's scratch memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Workspace {
    bytes: usize,
}

impl Workspace {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes room for `bytes` more, a whole number of cache lines from the start, and gives their offset.
    pub fn reserve(&mut self, bytes: usize) -> u64 {
        let start = self.bytes.next_multiple_of(128);
        self.bytes = start + bytes;
        start as u64
    }
}

/// A sequence with what it asks of its operands, worked out once so that a launch only compares.
pub(crate) struct Planned<S, const N: usize> {
    device: Device,
    /// `None` if there is nothing to compute.
    sequence: Option<S>,
    /// Each operand and then the workspace, with the bytes that it needs.
    needs: Vec<(Requirement, u64)>,
}

impl<S: Sequence<N>, const N: usize> Planned<S, N> {
    pub fn new(device: &Device, operands: [Requirement; N], sequence: Option<S>) -> Self {
        let workspace = Requirement {
            name: "the workspace",
            footprint: Footprint::packed(DType::U8, sequence.as_ref().map_or(0, |it| it.workspace().bytes)),
            access: Access::Overwrite,
            alignment: Alignment::Vector { advice: "" },
        };
        let is_used = |it: &Requirement| sequence.is_some() && it.access != Access::Ignored;
        let need = |it: Requirement| (it, if is_used(&it) { it.footprint.bytes() as u64 } else { 0 });
        Planned { device: device.clone(), needs: operands.into_iter().chain([workspace]).map(need).collect(), sequence }
    }

    /// The same with a sequence that is made of this one, and needs the same workspace.
    #[cfg(feature = "cli")]
    pub fn try_map<T>(self, wrap: impl FnOnce(S) -> Result<T>) -> Result<Planned<T, N>> {
        Ok(Planned { device: self.device, sequence: self.sequence.map(wrap).transpose()?, needs: self.needs })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn sequence(&self) -> Option<&S> {
        self.sequence.as_ref()
    }

    pub fn operands(&self) -> impl Iterator<Item = &Requirement> {
        self.needs[..N].iter().map(|need| &need.0)
    }

    pub fn workspace_bytes(&self) -> usize {
        self.needs[N].1 as usize
    }

    /// Queues the sequence, once each buffer is seen to be there, long enough and on the stream's device.
    ///
    /// # Safety
    /// The caller may write to the workspace, and to each operand that the problem writes.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        operands: [Option<Slice<'_, u8>>; N],
        workspace: Option<Slice<'_, u8>>,
    ) -> Result<()> {
        for (slice, &(Requirement { name, footprint, access, .. }, bytes)) in
            operands.iter().chain([&workspace]).zip(&self.needs)
        {
            let Some(slice) = slice else {
                require!(bytes == 0, "the plan needs {bytes} bytes for {name}, and got no buffer");
                continue;
            };
            require!(access != Access::Absent, "a buffer was given for {name}, which the problem does not have");
            stream.require_device(name, slice.device())?;
            require!(
                slice.len() as u64 >= bytes,
                "the buffer for {name} is too short: it holds {} elements and needs {}",
                slice.len() / footprint.dtype.size(),
                footprint.span()
            );
        }
        let address = |slice: Option<Slice<'_, u8>>| slice.map_or(0, |slice| slice.address());
        // SAFETY: each address starts a slice of this device that is long enough, and buffers outlast their work.
        unsafe { self.launch_raw(stream, operands.map(address), address(workspace)) }
    }

    /// As [`launch`](Self::launch), once each buffer is seen to have its operand's type too.
    ///
    /// # Safety
    /// As there.
    #[cfg(feature = "quantized")]
    pub unsafe fn launch_typed(
        &self,
        stream: &Stream,
        operands: [Option<Untyped<'_>>; N],
        workspace: Option<Slice<'_, u8>>,
    ) -> Result<()> {
        for (given, Requirement { name, footprint: Footprint { dtype: wanted, .. }, .. }) in
            operands.iter().zip(self.operands())
        {
            let dtype = given.map_or(*wanted, |it| it.1);
            require!(dtype == *wanted, "{name} must be {wanted}, not {dtype}");
        }
        // SAFETY: the caller's contract.
        unsafe { self.launch(stream, operands.map(|it| Some(it?.0)), workspace) }
    }

    /// Queues the sequence, unless an address is null or misaligned, or what is written shares a byte with another
    /// operand. The checks take bounded time and, on success, allocate nothing.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, mut operands: [u64; N], mut workspace: u64) -> Result<()> {
        stream.require_device("the plan", &self.device)?;
        let Some(sequence) = &self.sequence else { return Ok(()) };
        for (address, (operand, bytes)) in operands.iter_mut().chain([&mut workspace]).zip(&self.needs) {
            *address = if *bytes == 0 { 0 } else { checked(operand, *address, *bytes)? };
        }
        let placed = || operands.iter().copied().chain([workspace]).zip(&self.needs).enumerate();
        for (written, (start, (output, length))) in placed().filter(|(_, (_, need))| need.0.access.writes()) {
            for (_, (at, (other, bytes))) in placed().take(N).filter(|&(index, _)| index != written) {
                let interleaved = start < at + bytes && at < start + length;
                require!(
                    !(interleaved && output.footprint.may_overlap(start, &other.footprint, at)),
                    "{} at {start:#x} overlaps {} at {at:#x}",
                    output.name,
                    other.name
                );
            }
        }
        // SAFETY: the caller's contract, and the addresses meet the requirements.
        unsafe { sequence.launch(stream, operands, workspace) }
    }
}

/// A buffer's bytes, and the type that it had.
#[cfg(feature = "quantized")]
pub(crate) type Untyped<'a> = (Slice<'a, u8>, DType);

#[cfg(feature = "quantized")]
pub(crate) fn untyped<'a, T: crate::Element>(slice: impl Into<Slice<'a, T>>) -> Option<Untyped<'a>> {
    Some((slice.into().bytes(), T::DTYPE))
}

fn checked(operand: &Requirement, address: u64, bytes: u64) -> Result<u64> {
    let (name, size) = (operand.name, operand.footprint.dtype.size() as u64);
    require!(address != 0, "the address of {name} is null");
    require!(address.checked_add(bytes).is_some(), "{name} at {address:#x} runs past the last address");
    require!(address & (size - 1) == 0, "{name} at {address:#x} is not aligned to its {size}-byte elements");
    if let Alignment::Vector { advice } = operand.alignment {
        let is_aligned = address.is_multiple_of(VECTOR_BYTES);
        require!(is_aligned, "{name} at {address:#x} is not aligned to {VECTOR_BYTES} bytes{advice}");
    }
    Ok(address)
}
