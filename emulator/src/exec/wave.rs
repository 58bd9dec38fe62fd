//! A wave's registers.

use crate::decode::{EXEC, Operand, Place, VCC};

/// Registers, LDS and scratch start as this, a NaN in most formats, so that a kernel that relies on them fails without
/// the check too.
pub(crate) const GARBAGE: u8 = 0xff;

/// One vector register.
pub(crate) type Lanes = [u32; 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    AtBarrier,
    Ended,
}

/// The decoder has checked that every operand lies within these files.
#[repr(C, align(64))]
pub(crate) struct Wave {
    /// The VGPRs and then the AGPRs.
    pub vgprs: [Lanes; 512],
    /// The SGPRs, with VCC, M0 and EXEC at their operand numbers.
    pub sgprs: [u32; 128],
    pub scc: bool,
    /// A bit for each lane that a wave has on its chip. The lanes of registers beyond those mean nothing.
    pub all_lanes: u64,
    /// It has signalled gfx12's barrier, and has yet to wait for it.
    pub has_signalled: bool,
    /// The MODE register.
    pub mode: u32,
    /// The index of the next step in the program.
    pub next: usize,
    pub state: State,
    /// The wave's number in its workgroup.
    pub number: usize,
    /// What `s_memtime` last read. It only counts its own reads: the emulator has no notion of time.
    pub clock: u64,
    /// Each lane's scratch, one after another.
    pub scratch: Vec<u8>,
}

impl Wave {
    /// MODE's VSKIP: while it is set, no vector instruction is issued, nor counted by `s_waitcnt`.
    pub const SKIPS_VECTORS: u32 = 1 << 28;

    pub fn new() -> Box<Wave> {
        Box::new(Wave {
            vgprs: [[0; 64]; 512],
            sgprs: [0; 128],
            scc: false,
            all_lanes: u64::MAX,
            has_signalled: false,
            mode: 0,
            next: 0,
            state: State::Ended,
            number: 0,
            clock: 0,
            scratch: Vec::new(),
        })
    }

    #[inline(always)]
    pub fn pair(&self, index: u16) -> u64 {
        u64::from(self.sgprs[usize::from(index)]) | u64::from(self.sgprs[usize::from(index) + 1]) << 32
    }

    #[inline(always)]
    pub fn set_pair(&mut self, index: u16, value: u64) {
        self.sgprs[usize::from(index)..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC) & self.all_lanes
    }

    #[inline(always)]
    pub fn vcc(&self) -> u64 {
        self.pair(VCC) & self.all_lanes
    }

    /// How many lanes it has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        32 << (self.all_lanes >> 63)
    }

    /// The first one or two dwords of an operand that is the same in every lane; zero for any other.
    #[inline(always)]
    pub fn scalar(&self, operand: &Operand) -> u64 {
        let wide = operand.ty.dwords > 1;
        match operand.place {
            Place::Scalar(index) if wide => self.pair(index),
            Place::Scalar(index) => self.sgprs[usize::from(index)].into(),
            Place::Inline { value, .. } | Place::Literal { value, .. } if wide => value,
            Place::Inline { value, .. } | Place::Literal { value, .. } => value & 0xffff_ffff,
            Place::VccIsZero => (self.vcc() == 0).into(),
            Place::ExecIsZero => (self.exec() == 0).into(),
            Place::Scc => self.scc.into(),
            Place::None | Place::Null | Place::Vector(_) => 0,
        }
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Scalar(index) if operand.ty.dwords > 1 => self.set_pair(index, value),
            Place::Scalar(index) => self.sgprs[usize::from(index)] = value as u32,
            _ => {}
        }
    }

    /// One dword of any operand, in every lane.
    #[inline(always)]
    pub fn read_lanes(&self, operand: &Operand, dword: usize, into: &mut Lanes) {
        match operand.vector_index() {
            Some(index) => *into = self.vgprs[index + dword],
            None => *into = [(self.scalar(operand) >> (32 * (dword % 2))) as u32; 64],
        }
    }

    #[inline(always)]
    pub fn lanes(&self, operand: &Operand, dword: usize) -> Lanes {
        let mut lanes = [0; 64];
        self.read_lanes(operand, dword, &mut lanes);
        lanes
    }

    /// Writes the active lanes of as many dwords as the operand has.
    #[inline(always)]
    pub fn write_vector(&mut self, operand: &Operand, dwords: &[Lanes]) {
        let (Some(index), exec) = (operand.vector_index(), self.exec()) else { return };
        for (register, new) in self.vgprs[index..][..operand.ty.dwords.into()].iter_mut().zip(dwords) {
            blend(register, new, exec);
        }
    }
}

/// Copies the lanes in `mask`.
#[inline(always)]
pub(crate) fn blend(into: &mut Lanes, new: &Lanes, mask: u64) {
    if mask == u64::MAX {
        *into = *new;
        return;
    }
    if mask == u32::MAX.into() {
        return into[..32].copy_from_slice(&new[..32]);
    }
    for half in 0..2 {
        let mask = (mask >> (32 * half)) as u32;
        for bit in 0..32 {
            let (lane, taken) = (32 * half + bit, 0u32.wrapping_sub(u32::from(mask & 1 << bit != 0)));
            into[lane] = new[lane] & taken | into[lane] & !taken;
        }
    }
}

/// The numbers of the set bits.
#[inline(always)]
pub(crate) fn active(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
