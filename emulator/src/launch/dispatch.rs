//! What the runtime and the hardware set up before a kernel's first instruction.

use super::Launch;
use crate::chip::Family;
use crate::decode::{EXEC, FIRST_AGPR};
use crate::exec::{GARBAGE, Program, State, Wave};
use crate::memory::{Region, map};
use crate::{ArgumentKind, Kernel, Metadata};
use std::sync::Arc;

/// The most scratch that the hardware gives a lane.
const MAX_SCRATCH_BYTES: u32 = 128 << 10;
/// What a lane gets beyond its fixed frame if the kernel recurses or calls through a pointer.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;
/// Code that preloads its arguments starts with this much for firmware that cannot.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;
/// The first of the three registers in which gfx12 says where a wave is.
const TTMP7: usize = 115;

/// A launch that has been found valid.
pub(crate) struct Dispatch<'a> {
    pub kernel: &'a Kernel,
    pub program: &'a Program,
    args: &'a [u8],
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub lds_bytes: usize,
    pub scratch_bytes: usize,
    /// What the kernel can reach besides allocations.
    pub regions: Vec<Arc<Region>>,
    /// The SGPRs that are the same in every wave.
    user_sgprs: Vec<u32>,
    first_step: usize,
}

impl<'a> Dispatch<'a> {
    pub fn new(kernel: &'a Kernel, launch: &Launch<'a>) -> Result<Dispatch<'a>, String> {
        validate(kernel, launch)?;
        let (descriptor, program) = (&kernel.descriptor, kernel.program()?);
        let lds_bytes = descriptor.lds_bytes + launch.dynamic_lds;
        let scratch_bytes =
            descriptor.scratch_bytes + if descriptor.has_dynamic_stack() { DYNAMIC_STACK_BYTES } else { 0 };
        let arguments = arguments(kernel, launch);
        let packet = dispatch_packet(launch, lds_bytes, scratch_bytes);
        let mut regions = kernel.image.segments.clone();
        for (base, bytes) in [(map::ARGUMENTS, &arguments), (map::DISPATCH_PACKET, &packet)] {
            regions.push(Arc::new(Region::holding(base, bytes.len() as u64, bytes, false).ok_or("out of memory")?));
        }
        let preloads = descriptor.preload & 127 != 0;
        let entry = descriptor.entry + if preloads { PRELOAD_PROLOGUE_BYTES } else { 0 };
        Ok(Dispatch {
            kernel,
            program,
            args: launch.args,
            grid: launch.grid,
            block: launch.block,
            lds_bytes: lds_bytes as usize,
            scratch_bytes: scratch_bytes as usize,
            regions,
            user_sgprs: user_sgprs(kernel, &arguments, scratch_bytes),
            first_step: program.index_of(entry).ok_or("its entry point is not the start of an instruction")?,
        })
    }

    /// The steps that firmware skips if it preloads arguments. They end where waves start.
    pub fn preload_prologue(&self) -> std::ops::Range<usize> {
        self.program.index_of(self.kernel.descriptor.entry).unwrap_or(self.first_step)..self.first_step
    }

    pub fn workgroups(&self) -> u64 {
        self.grid.iter().map(|&count| u64::from(count)).product()
    }

    /// Whether each workgroup is spread over two compute units.
    pub fn is_on_pairs(&self) -> bool {
        self.kernel.chip().is_rdna() && self.kernel.descriptor.is_in_wgp_mode()
    }

    fn wave_size(&self) -> u32 {
        self.kernel.chip().wave_size()
    }

    pub fn waves(&self) -> usize {
        self.block.iter().product::<u32>().div_ceil(self.wave_size()) as usize
    }

    /// The place in the grid of the workgroup with this number.
    pub fn position(&self, workgroup: u64) -> [u32; 3] {
        let [x, y, _] = self.grid.map(u64::from);
        [workgroup % x, workgroup / x % y, workgroup / x / y].map(|index| index as u32)
    }

    /// The name and the value of the first argument that points into these bytes.
    pub fn argument_within(&self, start: u64, len: u64) -> Option<(String, u64)> {
        let args = self.kernel.metadata().args.iter().zip(1..);
        args.filter(|(arg, _)| arg.kind == ArgumentKind::Pointer).find_map(|(arg, number)| {
            let pointer = u64::from_le_bytes(*self.args.get(arg.offset as usize..)?.first_chunk()?);
            let name = || arg.name.clone().unwrap_or_else(|| format!("argument {number}"));
            (pointer.wrapping_sub(start) < len).then(|| (name(), pointer))
        })
    }

    /// The lanes of a wave that are threads of the workgroup.
    pub fn lanes(&self, wave: usize) -> u64 {
        let size = self.wave_size();
        u64::MAX >> (64 - (self.block.iter().product::<u32>() - size * wave as u32).min(size))
    }

    pub fn start(&self, wave: &mut Wave, workgroup: u64) {
        let descriptor = &self.kernel.descriptor;
        let [x, y, z] = self.position(workgroup);
        let (family, number) = (self.kernel.chip().family(), wave.number as u32);
        let info =
            u32::from(number == 0) << 31 | self.waves() as u32 | if family == Family::Gfx11 { number << 20 } else { 0 };
        // The last is the wave's offset in scratch, which is zero because each wave has its own.
        let system = [(7, x), (8, y), (9, z), (10, info), (0, 0)].into_iter();
        let system = system.filter(|(bit, _)| descriptor.rsrc2 >> bit & 1 == 1 && family != Family::Gfx12);
        let system = system.map(|(_, value)| value);
        let Metadata { vgprs, agprs, .. } = *self.kernel.metadata();
        for (first, count) in [(0, vgprs), (FIRST_AGPR.into(), agprs)] {
            bytemuck::cast_slice_mut(&mut wave.vgprs[first..][..count.min(256) as usize]).fill(GARBAGE);
        }
        wave.scratch.clear();
        wave.scratch.resize(64 * self.scratch_bytes, GARBAGE);
        wave.sgprs = [0; 128];
        for (sgpr, value) in wave.sgprs.iter_mut().zip(self.user_sgprs.iter().copied().chain(system)) {
            *sgpr = value;
        }
        if family == Family::Gfx12 {
            wave.sgprs[TTMP7..][..3].copy_from_slice(&[y | z << 16, number << 25, x]);
        }
        (wave.all_lanes, wave.has_signalled) = (u64::MAX >> (64 - self.wave_size()), false);
        wave.set_pair(EXEC, self.lanes(wave.number));
        let [width, height, _] = self.block;
        for lane in 0..wave.size() {
            let thread = (wave.size() * wave.number + lane) as u32;
            let [x, y, z] = if thread < width {
                [thread, 0, 0]
            } else {
                [thread % width, thread / width % height, thread / width / height]
            };
            if !self.kernel.chip().isa().packed_thread_ids {
                [wave.vgprs[0][lane], wave.vgprs[1][lane], wave.vgprs[2][lane]] = [x, y, z];
            } else {
                let dimensions = 1 + (descriptor.rsrc2 >> 11 & 3).min(2);
                wave.vgprs[0][lane] = (x | y << 10 | z << 20) & ((1 << (10 * dimensions)) - 1);
            }
        }
        let flag = |from: u32, to: u32| (descriptor.rsrc1 >> from & 1) << to;
        wave.mode = descriptor.rsrc1 >> 12 & 255 | flag(21, 8) | flag(23, 9) | flag(26, 23);
        (wave.scc, wave.clock, wave.next, wave.state) = (false, 0, self.first_step, State::Running);
    }
}

fn validate(kernel: &Kernel, launch: &Launch) -> Result<(), String> {
    let (metadata, Launch { grid, block, .. }) = (kernel.metadata(), *launch);
    let threads = block.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
    let lds = u64::from(metadata.lds_bytes) + u64::from(launch.dynamic_lds);
    let (given, wanted) = (launch.args.len(), metadata.args_bytes());
    let too_wide = |axis: usize| u64::from(grid[axis]) * u64::from(block[axis]) >= 1 << 32;
    Err(if grid.contains(&0) || block.contains(&0) {
        format!("the grid {grid:?} and the block {block:?} must have no zero")
    } else if let Some(required) = metadata.required_block.filter(|&required| required != block) {
        format!("its block must be {required:?}, not {block:?}")
    } else if threads > metadata.max_threads.into() {
        format!("a block of {threads} threads is more than its limit of {}", metadata.max_threads)
    } else if grid[0] >= 1 << 31 || grid[1] > 65535 || grid[2] > 65535 || (0..3).any(too_wide) {
        format!(
            "the grid {grid:?} is too large: x must be under 2^31, y and z under 2^16, and the threads of an axis under 2^32"
        )
    } else if lds > kernel.chip().lds_bytes().into() {
        format!("it would have {lds} bytes of LDS, and {} has {}", kernel.chip(), kernel.chip().lds_bytes())
    } else if metadata.scratch_bytes > MAX_SCRATCH_BYTES {
        format!(
            "it wants {} bytes of scratch for each lane, and the limit is {MAX_SCRATCH_BYTES}",
            metadata.scratch_bytes
        )
    } else if given < wanted || given > wanted.max(kernel.note.kernarg_bytes as usize).next_multiple_of(64) {
        format!("its arguments take {wanted} bytes, and {given} were given")
    } else {
        return Ok(());
    })
}

fn dimensions(launch: &Launch) -> u64 {
    1 + (0..3).rfind(|&axis| launch.grid[axis] > 1 || launch.block[axis] > 1).unwrap_or(0) as u64
}

fn arguments(kernel: &Kernel, launch: &Launch) -> Vec<u8> {
    let mut bytes = launch.args.to_vec();
    // The compiler widens scalar loads past the last argument.
    bytes.resize(kernel.note.kernarg_bytes.next_multiple_of(64) as usize + 64, 0);
    for arg in &kernel.note.args {
        let Some(name) = arg.kind.strip_prefix("hidden_") else { continue };
        let axis = (0..3).find_map(|axis| Some((name.strip_suffix(["_x", "_y", "_z"][axis])?, axis)));
        let value = match (name, axis) {
            (_, Some(("block_count", axis))) => launch.grid[axis].into(),
            (_, Some(("group_size", axis))) => launch.block[axis].into(),
            ("grid_dims", _) => dimensions(launch),
            ("dynamic_lds_size", _) => launch.dynamic_lds.into(),
            ("shared_base", _) => map::LDS_APERTURE >> 32,
            ("private_base", _) => map::SCRATCH_APERTURE >> 32,
            _ => 0,
        };
        let size = (arg.size as usize).min(size_of::<u64>());
        bytes[arg.offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    bytes
}

/// An HSA kernel dispatch packet, and then zeros that stand for the queue.
fn dispatch_packet(launch: &Launch, lds_bytes: u32, scratch_bytes: u32) -> Vec<u8> {
    const KERNEL_DISPATCH: u32 = 2;
    let (Launch { grid, block, .. }, mut words) = (*launch, [0; 128]);
    let header = KERNEL_DISPATCH | (dimensions(launch) as u32) << 16;
    let [x, y, z] = [0, 1, 2].map(|axis| grid[axis] * block[axis]);
    words[..8].copy_from_slice(&[header, block[0] | block[1] << 16, block[2], x, y, z, scratch_bytes, lds_bytes]);
    words[10..12].copy_from_slice(&halves(map::ARGUMENTS));
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

fn user_sgprs(kernel: &Kernel, arguments: &[u8], scratch_bytes: u32) -> Vec<u32> {
    const SWIZZLED: u64 = 1 << 63;
    const ADDS_LANE: u32 = 1 << 23;
    let descriptor = &kernel.descriptor;
    let [low, high] = halves(map::SCRATCH_BUFFER | SWIZZLED);
    // In the order of the descriptor's bits; the fifth and sixth are the dispatch's id and the base of flat scratch.
    let offered: [&[u32]; 7] = [
        &[low, high, u32::MAX, ADDS_LANE],
        &halves(map::DISPATCH_PACKET),
        &halves(map::DISPATCH_PACKET + 64),
        &halves(map::ARGUMENTS),
        &[0, 0],
        &[0, 0],
        &[scratch_bytes],
    ];
    let wanted = offered.iter().enumerate().filter(|(bit, _)| descriptor.properties >> bit & 1 == 1);
    let mut sgprs: Vec<u32> = wanted.flat_map(|(_, words)| words.iter().copied()).collect();
    let words = arguments.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    sgprs.extend(words.skip((descriptor.preload >> 7).into()).take((descriptor.preload & 127).into()));
    sgprs.resize((descriptor.rsrc2 >> 1 & 31) as usize, 0);
    sgprs
}
