//! Runs a vector ALU instruction: reads its sources through their modifiers, computes, and writes under EXEC.

use super::float::{F16, flush};
use super::lane_op::{LaneOp, Wide, Workspace};
use super::{cross_lane, vector_float, vector_integer};
use crate::Chip;
use crate::decode::{EXEC, Encoding, Form, Instruction, Modifiers, Number, Operand, Sdwa, Trait, Type, VCC};
use crate::exec::{Lanes, Wave, blend};
use crate::simd::vectorised;

pub(crate) struct VectorOp {
    lanes: LaneOp,
    /// The instruction's sources, with the result in the next free place if its old value is an input.
    src: [Operand; 3],
    /// Nothing but plain reads and a plain write are needed, as long as f32 denormals are on.
    plain: bool,
    /// The third source is the lane's number.
    numbered: bool,
    /// Runs once for each half.
    packed: bool,
}

impl VectorOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<VectorOp> {
        let opcode = instruction.opcode;
        let name = opcode.name.strip_prefix("v_")?;
        let name = name.strip_prefix("pk_").unwrap_or(name);
        let lanes = vector_integer::bind(name, instruction).or_else(|| vector_float::bind(name, instruction, chip))?;
        if matches!(instruction.form, Form::Dpp(dpp) if !cross_lane::is_valid(dpp)) {
            return None;
        }
        let mut src = [instruction.src[0], instruction.src[1], instruction.src[2]];
        if opcode.is(Trait::CarryIn) {
            src[2] = Operand::default();
        } else if opcode.is(Trait::ReadsDst) && !src[2].exists() {
            src[2] = instruction.dst;
        }
        let plain = matches!(instruction.form, Form::Native | Form::Long)
            && instruction.modifiers == Modifiers::default()
            && !opcode.is(Trait::HalfDst)
            && !opcode.is(Trait::Mix);
        Some(VectorOp { lanes, src, plain, numbered: name.starts_with("mbcnt"), packed: opcode.dst.packed })
    }

    pub fn run(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        if self.packed {
            return self.run_packed(instruction, wave, space);
        }
        vectorised!(self.run_whole(instruction, wave, space));
    }

    #[inline(always)]
    fn run_whole(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        let opcode = instruction.opcode;
        let plain = self.plain && !wave.flushes_f32();
        let mut written = wave.exec();
        for (source, into) in self.src.iter().zip(&mut space.src) {
            read(wave, source, into);
        }
        if !plain {
            written = self.modify_sources(instruction, wave, space);
        }
        if self.numbered {
            space.src[2][0] = std::array::from_fn(|lane| lane as u32);
        }
        if opcode.is(Trait::CarryIn) || opcode.is(Trait::ReadsVcc) {
            let mask = if opcode.is(Trait::CarryIn) { wave.scalar(&instruction.src[2]) } else { wave.pair(VCC) };
            space.flag = [0; 64];
            blend(&mut space.flag, &[1; 64], mask);
        }
        (self.lanes)(space);
        if let Some(index) = instruction.dst.vector_index() {
            if !plain {
                modify_result(instruction, wave, index, &mut space.result);
            }
            for (offset, part) in space.result.iter().enumerate().take(instruction.dst.ty.dwords.into()) {
                blend(&mut wave.vgprs[index + offset], part, written);
            }
        }
        if opcode.is(Trait::Compare) || opcode.is(Trait::CarryOut) {
            let half = |flags: &[u32]| flags.iter().zip(0..32).fold(0, |mask, (flag, lane)| mask | flag << lane);
            let mask = (u64::from(half(&space.flag[..32])) | u64::from(half(&space.flag[32..])) << 32) & written;
            wave.set_scalar(if opcode.is(Trait::Compare) { &instruction.dst } else { &instruction.carry }, mask);
            if opcode.is(Trait::WritesExec) {
                wave.set_pair(EXEC, mask);
            }
        }
    }

    /// Returns the lanes to write, which DPP may narrow.
    fn modify_sources(&self, instruction: &Instruction, wave: &Wave, space: &mut Workspace) -> u64 {
        let (opcode, modifiers) = (instruction.opcode, instruction.modifiers);
        let mut written = wave.exec();
        if let Form::Dpp(dpp) = instruction.form {
            written = cross_lane::shuffle(dpp, written, &mut space.src[0][..self.src[0].ty.dwords.min(2).into()]);
        }
        for (slot, (source, value)) in self.src.iter().zip(&mut space.src).enumerate().filter(|(_, (s, _))| s.exists())
        {
            let (bit, mut ty) = (|mask: u8| mask >> slot & 1 == 1, source.ty);
            if let (Form::Sdwa(sdwa), 0 | 1) = (instruction.form, slot) {
                let (shift, width) = selected(sdwa.src_select[slot]);
                let (up, down) = (32 - shift - width, 32 - width);
                match sdwa.sign_extend[slot] {
                    true => apply(&mut value[0], |bits| ((bits << up) as i32 >> down) as u32),
                    false => apply(&mut value[0], |bits| bits << up >> down),
                }
            }
            if opcode.is(Trait::Mix) {
                mix_source(source, bit(modifiers.op_sel_hi), bit(modifiers.op_sel), &mut value[0]);
                ty.number = Number::F32;
            } else if opcode.encoding == Encoding::Vop3p && ty.packed {
                let [low, high] = [modifiers.op_sel, modifiers.op_sel_hi].map(|mask| 16 * u32::from(bit(mask)));
                let signs = u32::from(bit(modifiers.neg)) << 15 | u32::from(bit(modifiers.neg_hi)) << 31;
                apply(&mut value[0], |bits| (bits >> low & 0xffff | bits >> high << 16) ^ signs);
                continue;
            } else if bit(modifiers.op_sel) && ty.is_16_bit() {
                apply(&mut value[0], |bits| bits >> 16);
            }
            change_sign(ty, bit(modifiers.abs), bit(modifiers.neg), value);
            flush_if_asked(ty, wave, &mut value[0]);
        }
        written
    }

    fn run_packed(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        let (ty, mut modifiers) = (instruction.dst.ty, instruction.modifiers);
        if instruction.opcode.encoding != Encoding::Vop3p {
            modifiers.op_sel_hi = 7;
        }
        let is_move = instruction.name() == "v_pk_mov_b32";
        let mut halves = [[0; 64]; 2];
        for (half, result) in halves.iter_mut().enumerate() {
            let (selects, negated) = [(modifiers.op_sel, modifiers.neg), (modifiers.op_sel_hi, modifiers.neg_hi)][half];
            for (slot, value) in space.src.iter_mut().enumerate() {
                // The move takes each half of its result from a source of its own.
                let (slot, selects) = if is_move { (half, modifiers.op_sel) } else { (slot, selects) };
                let source = &self.src[slot];
                read(wave, source, value);
                match (selects >> slot & 1 == 1, ty.is_16_bit()) {
                    (true, true) => apply(&mut value[0], |bits| bits >> 16),
                    (true, false) => value[0] = value[1],
                    (false, _) => {}
                }
                change_sign(source.ty, false, negated >> slot & 1 == 1, value);
                flush_if_asked(source.ty, wave, &mut value[0]);
            }
            (self.lanes)(space);
            scale_and_clamp(ty, modifiers, &mut space.result);
            flush_if_asked(ty, wave, &mut space.result[0]);
            *result = space.result[0];
        }
        if ty.is_16_bit() {
            halves[0] = std::array::from_fn(|lane| halves[0][lane] & 0xffff | halves[1][lane] << 16);
        }
        wave.write_vector(&instruction.dst, &halves);
    }
}

#[inline(always)]
fn read(wave: &Wave, source: &Operand, into: &mut Wide) {
    if source.exists() {
        wave.read_lanes(source, 0, &mut into[0]);
    }
    if source.ty.dwords > 1 {
        wave.read_lanes(source, 1, &mut into[1]);
    }
}

#[inline(always)]
fn apply(lanes: &mut Lanes, change: impl Fn(u32) -> u32) {
    lanes.iter_mut().for_each(|bits| *bits = change(*bits));
}

/// The first bit and the width of an SDWA select.
fn selected(select: u8) -> (u32, u32) {
    match u32::from(select) {
        byte @ 0..4 => (8 * byte, 8),
        half @ 4..6 => (16 * (half - 4), 16),
        _ => (0, 32),
    }
}

/// Makes an f32 of a source of `v_fma_mix`. Its inline constants were decoded as f16.
fn mix_source(source: &Operand, is_f16: bool, high: bool, value: &mut Lanes) {
    if is_f16 || matches!(source.place, crate::decode::Place::Inline { code: 240.., .. }) {
        apply(value, |bits| F16.widen(bits >> (16 * u32::from(high && is_f16)) & 0xffff).to_bits());
    }
}

fn change_sign(ty: Type, abs: bool, neg: bool, value: &mut Wide) {
    if abs || neg {
        let sign = if ty.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let (kept, flipped) = (if abs { !sign } else { !0 }, if neg { sign } else { 0 });
        apply(&mut value[usize::from(ty.number == Number::F64)], |bits| bits & kept ^ flipped);
    }
}

fn flush_if_asked(ty: Type, wave: &Wave, value: &mut Lanes) {
    if ty.number == Number::F32 && wave.flushes_f32() {
        apply(value, |bits| flush(f32::from_bits(bits)).to_bits());
    }
}

/// Applies `omod` and `clamp` to a floating-point result. An integer operation saturates by itself.
fn scale_and_clamp(ty: Type, modifiers: Modifiers, [low, high]: &mut Wide) {
    if !modifiers.clamp && modifiers.omod == 0 {
        return;
    }
    let change = |value: f64| match value * [1.0, 2.0, 4.0, 0.5][usize::from(modifiers.omod)] {
        scaled if !modifiers.clamp => scaled,
        scaled if scaled > 0.0 => scaled.min(1.0),
        _ => 0.0,
    };
    for (low, high) in low.iter_mut().zip(high) {
        match ty.number {
            Number::F16 => *low = F16.narrow(change(F16.widen(*low & 0xffff).into()) as f32),
            Number::F32 => *low = (change(f32::from_bits(*low).into()) as f32).to_bits(),
            Number::F64 => {
                let bits = change(f64::from_bits(u64::from(*low) | u64::from(*high) << 32)).to_bits();
                (*low, *high) = (bits as u32, (bits >> 32) as u32);
            }
            _ => {}
        }
    }
}

fn modify_result(instruction: &Instruction, wave: &Wave, index: usize, result: &mut Wide) {
    let (opcode, ty) = (instruction.opcode, instruction.dst.ty);
    scale_and_clamp(ty, instruction.modifiers, result);
    flush_if_asked(ty, wave, &mut result[0]);
    let (select, unused) = match instruction.form {
        Form::Sdwa(Sdwa { dst_select, dst_unused, .. }) => (dst_select, dst_unused),
        _ if opcode.is(Trait::HalfDst) => (4 + (instruction.modifiers.op_sel >> 3), 2),
        _ if opcode.is(Trait::Mix) && ty.is_16_bit() => (4 + u8::from(opcode.name == "v_fma_mixhi_f16"), 2),
        _ => return,
    };
    let (shift, width) = selected(select);
    let field = u32::MAX >> (32 - width) << shift;
    for (new, old) in result[0].iter_mut().zip(&wave.vgprs[index]) {
        *new = match unused {
            0 => *new << shift & field,
            1 => ((*new << (32 - width)) as i32 >> (32 - width) << shift) as u32,
            _ => *new << shift & field | old & !field,
        };
    }
}
