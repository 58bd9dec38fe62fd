//! A memory instruction's side of a transfer: the registers that its data comes from and goes to.

use super::addressing::Addressing;
use super::transfer::Data;
use super::{Direction, Fault, Lanes, Transfer, Wave, atomic};
use crate::Chip;
use crate::decode::{Encoding, Instruction, Place};
use crate::simd::vectorised;
use std::array::from_fn;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryOp {
    pub(super) addressing: Addressing,
    pub(super) chip: Chip,
    pub direction: Direction,
    /// Bytes for each lane and place.
    pub width: u8,
    signed: bool,
    /// The first bit of the half of the register that a `d16` form uses.
    half: Option<u32>,
    /// The bits of an element, if the read transposes them between lanes.
    transposed: Option<usize>,
}

impl MemoryOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<MemoryOp> {
        let opcode = instruction.opcode;
        let (_, name) = opcode.name.split_once('_')?;
        let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
        let dwords = if opcode.dst.dwords > 0 { opcode.dst.dwords } else { opcode.src[1].dwords };
        let transposed = name.split_once("_tr_b").and_then(|(_, bits)| bits.parse().ok());
        // RDNA's mnemonics count the bits of a lane's eight elements.
        let transposed = transposed.map(|bits: usize| if chip.is_rdna() { bits / 8 } else { bits });
        let width = match () {
            _ if transposed.is_some() => 4 * dwords,
            _ if has(&["ubyte", "sbyte", "byte", "b8", "i8", "u8"]) => 1,
            _ if has(&["ushort", "sshort", "short", "b16", "i16", "u16"]) => 2,
            _ if has(&["read2", "read2st64"]) => 2 * dwords,
            _ if has(&["lds"]) => 4 * name.split_once("dwordx").map_or(Some(1), |(_, count)| count.parse().ok())?,
            _ => 4 * dwords,
        };
        let addressing = match opcode.encoding {
            Encoding::Ds if has(&["read2", "write2"]) => Addressing::LdsPair(width.into()),
            Encoding::Ds if has(&["read2st64", "write2st64"]) => Addressing::LdsPair(64 * u32::from(width)),
            Encoding::Ds if has(&["addtid"]) => Addressing::LdsByLane,
            Encoding::Ds if has(&["append", "consume"]) => Addressing::LdsCounter,
            Encoding::Ds => Addressing::Lds,
            Encoding::Mubuf => Addressing::Buffer,
            Encoding::Flat => Addressing::Flat,
            Encoding::Global if has(&["addtid"]) => Addressing::GlobalByLane,
            Encoding::Global => Addressing::Global,
            Encoding::Scratch => Addressing::Scratch,
            Encoding::Smem if has(&["buffer"]) => Addressing::ScalarBuffer,
            Encoding::Smem if !has(&["scratch"]) => Addressing::Scalar,
            _ => return None,
        };
        let direction = match () {
            _ if has(&["load", "read", "read2", "read2st64"]) => Direction::Read,
            _ if has(&["store", "write", "write2", "write2st64"]) => Direction::Write,
            _ => {
                let name = name.rsplit("atomic_").next()?.trim_end_matches("_x2").replace("rtn_", "");
                Direction::Atomic(atomic::bind(&name, width)?)
            }
        };
        let flags = instruction.flags;
        let unsupported = has(&["format", "src2", "block"])
            || flags.gds
            || flags.lds && !matches!(direction, Direction::Read)
            || !matches!(transposed, None | Some(4 | 8 | 16));
        let half = has(&["d16"]).then_some(if has(&["hi"]) { 16 } else { 0 });
        let signed = has(&["sbyte", "sshort", "i8", "i16"]);
        (!unsupported).then_some(MemoryOp { addressing, chip, direction, width, signed, half, transposed })
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.addressing, Addressing::Scalar | Addressing::ScalarBuffer)
    }

    /// The first bit of the half of a register that it moves, if it moves only that.
    pub fn half(&self) -> Option<u32> {
        self.half
    }

    pub fn transposes(&self) -> bool {
        self.transposed.is_some()
    }

    /// Whether M0 is part of an address.
    pub fn uses_m0(&self, instruction: &Instruction) -> bool {
        instruction.flags.lds || matches!(self.addressing, Addressing::LdsByLane | Addressing::LdsCounter)
    }

    /// Fills in the addresses, and the data to be written.
    pub fn prepare(&self, instruction: &Instruction, wave: &Wave, transfer: &mut Transfer) -> Result<(), Box<Fault>> {
        vectorised!({
            self.gather(instruction, wave, &mut transfer.data);
            self.locate(instruction, wave, transfer)
        })
    }

    #[inline(always)]
    pub fn gather(&self, instruction: &Instruction, wave: &Wave, data: &mut Data) {
        const ZERO: Lanes = [0; 64];
        if matches!(self.direction, Direction::Read) {
            *data = [[0; 4]; 64];
            return;
        }
        if let Place::Scalar(first) = instruction.src[1].place {
            let count = instruction.src[1].ty.dwords.into();
            return data[0][..count].copy_from_slice(&wave.sgprs[first.into()..][..count]);
        }
        if self.addressing == Addressing::LdsCounter {
            return data.fill([wave.exec().count_ones(), 0, 0, 0]);
        }
        let (mut dwords, mut count) = ([&ZERO; 4], 0);
        for source in &instruction.src[1..3] {
            for register in
                source.vector_index().map_or(&[][..], |first| &wave.vgprs[first..][..source.ty.dwords.into()])
            {
                dwords[count % 4] = register;
                count += 1;
            }
        }
        let shift = self.half.unwrap_or(0);
        for (lane, data) in data.iter_mut().enumerate() {
            *data = [dwords[0][lane] >> shift, dwords[1][lane], dwords[2][lane], dwords[3][lane]];
        }
    }

    /// Writes what was read to the result registers.
    pub fn finish(&self, instruction: &Instruction, wave: &mut Wave, data: &Data) {
        let dst = &instruction.dst;
        match dst.place {
            Place::Scalar(first) => {
                let count = dst.ty.dwords.into();
                wave.sgprs[first.into()..][..count].copy_from_slice(&data.as_flattened()[..count]);
                if self.signed {
                    let spare = 32 - 8 * u32::from(self.width);
                    wave.sgprs[usize::from(first)] = ((data[0][0] << spare) as i32 >> spare) as u32;
                }
            }
            Place::Vector(first) => vectorised!({
                let mut dwords = [[0; 64]; 4];
                for (lane, data) in data.iter().enumerate() {
                    [dwords[0][lane], dwords[1][lane], dwords[2][lane], dwords[3][lane]] = *data;
                }
                if self.addressing == Addressing::LdsCounter {
                    dwords[0] = [data[wave.exec().trailing_zeros() as usize % 64][0]; 64];
                }
                if self.width < 4 {
                    self.extend(&mut dwords[0], &wave.vgprs[usize::from(first)]);
                }
                match self.transposed {
                    Some(bits) if self.chip.is_rdna() => transpose_eights(bits, data, &mut dwords),
                    Some(16) => transpose::<16>(data, &mut dwords),
                    Some(8) => transpose::<8>(data, &mut dwords),
                    Some(_) => transpose::<4>(data, &mut dwords),
                    None => {}
                }
                wave.write_vector(dst, &dwords);
            }),
            _ => {}
        }
    }

    #[inline(always)]
    fn extend(&self, loaded: &mut Lanes, old: &Lanes) {
        let spare = if self.signed { 32 - 8 * u32::from(self.width) } else { 0 };
        let (shift, field) = self.half.map_or((0, u32::MAX), |shift| (shift, 0xffff << shift));
        for (value, old) in loaded.iter_mut().zip(old) {
            *value = (((*value << spare) as i32 >> spare) as u32) << shift & field | old & !field;
        }
    }
}

/// Eight lanes read a row each of a matrix of eight columns, and each lane gets a column.
fn transpose_eights(bits: usize, data: &Data, dwords: &mut [Lanes; 4]) {
    for lane in 0..32 {
        let element =
            |row: usize| bytemuck::cast::<_, u128>(data[lane & !7 | row]) >> (bits * (lane % 8)) & ((1 << bits) - 1);
        let column = (0..8).fold(0, |column, row| column | element(row) << (bits * row));
        [dwords[0][lane], dwords[1][lane], dwords[2][lane], dwords[3][lane]] = bytemuck::cast::<u128, [u32; 4]>(column);
    }
}

/// Sixteen lanes read a matrix of sixteen columns, each lane 64 bits of a row, and each lane gets a column.
fn transpose<const BITS: usize>(data: &Data, dwords: &mut [Lanes; 4]) {
    let (rows, lanes_per_row) = (64 / BITS, BITS / 4);
    let columns: [u64; 64] = from_fn(|lane| {
        (0..rows).fold(0, |column, row| {
            let [low, high, ..] = data[lane / 16 * 16 + row * lanes_per_row + lane % 16 / rows];
            let element = (u64::from(low) | u64::from(high) << 32) >> (BITS * (lane % rows)) & ((1 << BITS) - 1);
            column | element << (BITS * row)
        })
    });
    dwords[0] = columns.map(|column| column as u32);
    dwords[1] = columns.map(|column| (column >> 32) as u32);
}
