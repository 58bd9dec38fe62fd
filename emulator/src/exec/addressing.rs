//! Works out which bytes each lane of a memory instruction touches.

use super::{Direction, Fault, Lanes, MemoryOp, Transfer, Wave};
use crate::Space;
use crate::decode::{Instruction, M0, Place};
use crate::memory::map::{LDS_APERTURE, SCRATCH_APERTURE, SCRATCH_BUFFER};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addressing {
    Lds,
    /// Two places, whose offsets count in units of this many bytes.
    LdsPair(u32),
    /// M0 and the lane's number stand in for an address register.
    LdsByLane,
    /// One word at M0, which the first active lane changes for the whole wave.
    LdsCounter,
    Buffer,
    Flat,
    Global,
    /// The lane's number stands in for an address register.
    GlobalByLane,
    Scratch,
    /// A scalar access, spread over as many lanes as it has pieces of 16 bytes.
    Scalar,
    ScalarBuffer,
}

struct BufferDescriptor {
    base: u64,
    stride: u64,
    records: u64,
    swizzled: bool,
    adds_lane: bool,
    /// The last word.
    settings: u32,
}

/// What a buffer access must lie within.
#[derive(Clone, Copy, PartialEq)]
enum Range {
    /// The index within the records, and the offset within the stride.
    IndexAndOffset,
    Index,
    /// There must be records, and that is all.
    Unchecked,
    /// The records are bytes.
    Bytes,
}

impl BufferDescriptor {
    #[inline(always)]
    fn read(instruction: &Instruction, wave: &Wave) -> BufferDescriptor {
        let (low, high) = match instruction.src[2].place {
            Place::Scalar(first) => (wave.pair(first), wave.pair(first + 2)),
            _ => (0, 0),
        };
        let (base, stride) = (low & ((1 << 48) - 1), low >> 48 & 0x3fff);
        // RDNA takes a descriptor with no format for one of nothing.
        let is_unbound = instruction.opcode.is_rdna && high >> 44 & 63 == 0;
        BufferDescriptor {
            base,
            stride,
            records: if is_unbound { 0 } else { high & 0xffff_ffff },
            swizzled: low >> if instruction.opcode.is_rdna { 62 } else { 63 } != 0,
            adds_lane: high >> 55 & 1 == 1,
            settings: (high >> 32) as u32,
        }
    }

    /// RDNA's descriptors choose it, and CDNA goes by the instruction.
    #[inline(always)]
    fn range(&self, instruction: &Instruction) -> Range {
        match instruction.opcode.is_rdna {
            true => {
                [Range::IndexAndOffset, Range::Index, Range::Unchecked, Range::Bytes][self.settings as usize >> 28 & 3]
            }
            false if self.stride != 0 && instruction.flags.idxen => Range::Index,
            false => Range::Bytes,
        }
    }
}

#[inline(always)]
fn lanes_where(test: impl Fn(usize) -> bool) -> u64 {
    (0..64).fold(0, |mask, lane| mask | u64::from(test(lane)) << lane)
}

#[inline(always)]
fn fill(addresses: &mut [u64; 64], from: &Lanes, address: impl Fn(u32) -> u64) {
    addresses.iter_mut().zip(from).for_each(|(slot, &value)| *slot = address(value));
}

impl MemoryOp {
    #[inline(always)]
    pub(super) fn locate(
        &self,
        instruction: &Instruction,
        wave: &Wave,
        transfer: &mut Transfer,
    ) -> Result<(), Box<Fault>> {
        let (exec, immediate, direction, width) = (wave.exec(), instruction.immediate, self.direction, self.width);
        let (vector, base) = (&instruction.src[0], wave.scalar(&instruction.src[2]));
        let low = wave.lanes(vector, 0);
        let wrapped = |offset: u32| move |address: u32| u64::from(address.wrapping_add(offset));
        let m0 = wave.sgprs[usize::from(M0)] & (self.chip.lds_bytes().next_power_of_two() - 1);
        let by_lane =
            |step: u32| from_fn(|lane| u64::from(m0.wrapping_add_signed(immediate).wrapping_add(step * lane as u32)));
        transfer.clear();
        match self.addressing {
            Addressing::Lds => {
                fill(&mut transfer.push(Space::Lds, direction, exec, width).address, &low, wrapped(immediate as u32))
            }
            Addressing::LdsPair(unit) => {
                for (offset, at) in [(immediate & 255, 0), (immediate >> 8, width)] {
                    let access = transfer.push(Space::Lds, direction, exec, width);
                    fill(&mut access.address, &low, wrapped(offset as u32 * unit));
                    access.at = at;
                }
            }
            Addressing::LdsByLane => transfer.push(Space::Lds, direction, exec, width).address = by_lane(4),
            Addressing::LdsCounter => {
                transfer.push(Space::Lds, direction, exec & exec.wrapping_neg(), width).address = by_lane(0)
            }
            Addressing::Scratch => {
                let offset = (base as u32).wrapping_add_signed(immediate);
                fill(&mut transfer.push(Space::Scratch, direction, exec, width).address, &low, wrapped(offset));
            }
            Addressing::Global | Addressing::Flat => {
                let high = if vector.ty.dwords > 1 { wave.lanes(vector, 1) } else { [0; 64] };
                let base = base.wrapping_add_signed(immediate.into());
                let address = from_fn(|lane| base.wrapping_add(u64::from(low[lane]) | u64::from(high[lane]) << 32));
                let mut global = exec;
                if self.addressing == Addressing::Flat {
                    for (space, aperture) in [(Space::Lds, LDS_APERTURE), (Space::Scratch, SCRATCH_APERTURE)] {
                        let lanes = exec & lanes_where(|lane| u64::from(high[lane]) == aperture >> 32);
                        if lanes != 0 {
                            let access = transfer.push(space, direction, lanes, width);
                            fill(&mut access.address, &low, wrapped(immediate as u32));
                            global &= !lanes;
                        }
                    }
                }
                transfer.push(Space::Global, direction, global, width).address = address;
            }
            Addressing::GlobalByLane => {
                let first = base.wrapping_add_signed(immediate.into());
                transfer.push(Space::Global, direction, exec, width).address =
                    from_fn(|lane| first.wrapping_add(4 * lane as u64));
            }
            Addressing::Buffer => self.locate_in_buffer(instruction, wave, transfer)?,
            Addressing::Scalar | Addressing::ScalarBuffer => self.locate_scalar(instruction, wave, transfer),
        }
        if instruction.flags.lds {
            if transfer.accesses().len() > 2 {
                return Err(Fault::unsupported("a flat load into LDS reads every kind of memory"));
            }
            let step = if width > 4 { 16 } else { 4 };
            transfer.push(Space::Lds, Direction::Write, exec, width.max(4)).address = by_lane(step);
        }
        Ok(())
    }

    #[inline(always)]
    fn locate_in_buffer(
        &self,
        instruction: &Instruction,
        wave: &Wave,
        transfer: &mut Transfer,
    ) -> Result<(), Box<Fault>> {
        let (flags, buffer) = (instruction.flags, BufferDescriptor::read(instruction, wave));
        let scalar_offset = wave.scalar(&instruction.src[3]);
        let offsets = if flags.offen { wave.lanes(&instruction.src[0], flags.idxen.into()) } else { [0; 64] };
        let offset = |lane: usize| u64::from(offsets[lane].wrapping_add(instruction.immediate as u32));
        if buffer.adds_lane && buffer.base >> 32 == SCRATCH_BUFFER >> 32 {
            // The base and the scalar offset count the bytes of all 64 lanes.
            let frame = (buffer.base - SCRATCH_BUFFER + scalar_offset) / 64;
            let access = transfer.push(Space::Scratch, self.direction, wave.exec(), self.width);
            access.address = from_fn(|lane| (frame + offset(lane)) & 0xffff_ffff);
            return Ok(());
        }
        if buffer.swizzled || buffer.adds_lane {
            return Err(Fault::unsupported("its descriptor asks for swizzling, which only scratch has here"));
        }
        let access = transfer.push(Space::Global, self.direction, wave.exec(), self.width);
        access.address = from_fn(|lane| buffer.base + scalar_offset + offset(lane));
        let range = buffer.range(instruction);
        if flags.idxen || range != Range::Bytes {
            let index = if flags.idxen { wave.lanes(&instruction.src[0], 0) } else { [0; 64] };
            access.address = from_fn(|lane| access.address[lane] + buffer.stride * u64::from(index[lane]));
            match range {
                Range::IndexAndOffset | Range::Index => {
                    access.lanes &= lanes_where(|lane| u64::from(index[lane]) < buffer.records)
                }
                Range::Unchecked if buffer.records == 0 => access.lanes = 0,
                Range::Unchecked | Range::Bytes => {}
            }
        }
        let counted = if self.chip.isa().checks_scalar_offset { scalar_offset } else { 0 };
        let end = match range {
            Range::Bytes => buffer.records.saturating_sub(counted) as u32,
            Range::IndexAndOffset => buffer.stride as u32,
            Range::Index | Range::Unchecked => return Ok(()),
        };
        let (width, room) = (u32::from(self.width), |lane: usize| end.saturating_sub(offset(lane) as u32));
        if (0..wave.size()).fold(u32::MAX, |least, lane| least.min(room(lane))) < width {
            // A dword, or a smaller or atomic access, that straddles the end fails whole.
            let unit = if matches!(self.direction, Direction::Atomic(_)) { width } else { width.min(4) };
            access.len = from_fn(|lane| (room(lane).min(width) & !(unit - 1)) as u8);
            access.lanes &= lanes_where(|lane| access.len[lane] != 0);
        }
        Ok(())
    }

    fn locate_scalar(&self, instruction: &Instruction, wave: &Wave, transfer: &mut Transfer) {
        let offset = wave.scalar(&instruction.src[3]).wrapping_add_signed(instruction.immediate.into());
        let (base, end) = match self.addressing {
            Addressing::Scalar => (wave.scalar(&instruction.src[2]), None),
            _ => {
                let buffer = BufferDescriptor::read(instruction, wave);
                (buffer.base, Some(buffer.records * buffer.stride.max(1)))
            }
        };
        let access = transfer.push(Space::Global, self.direction, 0, self.width.min(16));
        let aligned = !u64::from(self.width.min(4) - 1);
        for piece in 0..usize::from(self.width.div_ceil(16)) {
            let offset = offset.wrapping_add(16 * piece as u64);
            let len = end.map_or(16, |end| end.saturating_sub(offset) & aligned).min(access.width.into());
            (access.address[piece], access.len[piece]) = (base.wrapping_add(offset) & aligned, len as u8);
            access.lanes |= u64::from(len != 0) << piece;
        }
    }
}
