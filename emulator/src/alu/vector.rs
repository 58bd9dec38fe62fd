//! Runs a vector ALU instruction: reads its sources through their modifiers, computes, and writes under EXEC.

use super::float::{F16, flush};
use super::lane_op::{LaneOp, Wide, Workspace};
use super::mode::Mode;
use super::rounding::{Directed, Precision, Rounding};
use super::small_float::SmallFloatOp;
use super::{cross_lane, vector_float, vector_integer, vector_sums};
use crate::Chip;
use crate::decode::{EXEC, Encoding, Form, Instruction, Modifiers, Number, Operand, Place, Sdwa, Trait, Type};
use crate::exec::{Lanes, Wave, blend};
use crate::simd::vectorised;

pub(crate) struct VectorOp(Kind);

enum Kind {
    PerLane(PerLane),
    /// RDNA's scalar floats, which compute what the vector instructions of the same names do.
    Uniform(PerLane),
    SmallFloat(SmallFloatOp),
    WideDifferences,
}

/// An instruction whose operands have at most 64 bits.
struct PerLane {
    lanes: LaneOp,
    /// What replaces `lanes` when rounding is not to nearest.
    directed: Option<Directed>,
    /// Nothing but plain reads and a plain write are needed, in the usual mode.
    plain: bool,
    /// The third source is the lane's number.
    numbered: bool,
    /// Sees subnormal sources even in a mode that flushes them.
    keeps_subnormals: bool,
}

impl VectorOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<VectorOp> {
        let kind = Kind::bind(instruction, chip)?;
        let takes_dpp = match kind {
            Kind::PerLane(_) => !instruction.dst.ty.packed && !is_reversed(instruction.opcode.name, chip),
            Kind::SmallFloat(_) => true,
            Kind::Uniform(_) | Kind::WideDifferences => false,
        };
        instruction.form.dpp().is_none_or(|dpp| takes_dpp && cross_lane::is_valid(dpp, chip)).then_some(VectorOp(kind))
    }

    pub fn run(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        match &self.0 {
            Kind::PerLane(op) if instruction.dst.ty.packed => op.run_packed(instruction, wave, space),
            Kind::PerLane(op) => vectorised!(op.run_whole(instruction, wave, space)),
            Kind::Uniform(op) => op.run_uniform(instruction, wave, space),
            Kind::SmallFloat(op) => op.run(instruction, wave),
            Kind::WideDifferences => vector_sums::masked_differences_wide(instruction, wave),
        }
    }
}

/// DPP is reported to move these opcodes' other source, which the guides and LLVM 22 do not know.
fn is_reversed(name: &str, chip: Chip) -> bool {
    let is_reversed = name.contains("rev_") && !name.starts_with("v_subrev_f") && !name.starts_with("v_bfrev");
    is_reversed && (!chip.is_rdna() || name.starts_with("v_sub"))
}

impl Kind {
    fn bind(instruction: &Instruction, chip: Chip) -> Option<Kind> {
        let opcode = instruction.opcode;
        if let Some(op) = SmallFloatOp::bind(instruction, chip) {
            return Some(Kind::SmallFloat(op));
        }
        let name = opcode.name.strip_prefix("v_")?;
        if name == "mqsad_u32_u8" {
            return Some(Kind::WideDifferences);
        }
        let name = name.strip_prefix("pk_").unwrap_or(name);
        let lanes = vector_integer::bind(name, instruction).or_else(|| vector_float::bind(name, instruction, chip))?;
        let plain = matches!(instruction.form, Form::Native | Form::Long)
            && instruction.modifiers == Modifiers::default()
            && !opcode.is(Trait::HalfDst)
            && !opcode.is(Trait::Mix);
        let is_uniform = !opcode.encoding.is_vector() || opcode.is(Trait::ScalarDst);
        let kind = if is_uniform { Kind::Uniform } else { Kind::PerLane };
        Some(kind(PerLane {
            lanes,
            directed: Directed::bind(name, instruction),
            plain,
            numbered: name.starts_with("mbcnt"),
            keeps_subnormals: name.contains("class") || name.starts_with("div_fmas"),
        }))
    }
}

/// An instruction's sources, with the result in the next free place if its old value is an input.
#[inline(always)]
fn sources(instruction: &Instruction) -> [&Operand; 3] {
    const ABSENT: Operand = Operand { place: Place::None, ty: Type::bits(0) };
    let [a, b, c, ..] = &instruction.src;
    match instruction.opcode {
        opcode if opcode.is(Trait::CarryIn) => [a, b, &ABSENT],
        opcode if opcode.is(Trait::ReadsDst) && !c.exists() => [a, b, &instruction.dst],
        _ => [a, b, c],
    }
}

impl PerLane {
    /// Runs the operation in a mode that may not be the usual one.
    fn compute(&self, ty: Type, mode: Mode, space: &mut Workspace) {
        let heeded = self.directed.map(|directed| (directed, mode.rounding(directed.field)));
        match heeded.filter(|&(_, rounding)| rounding != Rounding::Nearest) {
            Some((directed, rounding)) => directed.with(rounding)(space),
            None => (self.lanes)(space),
        }
        if let (Some((directed, _)), Number::F16, true) = (heeded, ty.number, mode.clamps_overflow()) {
            // Rounding toward zero never overflows, so what is still infinite came from an infinity.
            let rounded = space.result[0];
            directed.with(Rounding::TowardZero)(space);
            for (clamped, rounded) in space.result[0].iter_mut().zip(rounded) {
                *clamped = if rounded & 0x7fff == 0x7c00 { *clamped } else { rounded };
            }
        }
    }

    #[inline(always)]
    fn run_whole(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        let opcode = instruction.opcode;
        let plain = self.plain && Mode(wave.mode).is_usual();
        let mut written = wave.exec();
        for (source, into) in sources(instruction).into_iter().zip(&mut space.src) {
            read(wave, source, into);
        }
        if !plain {
            written = self.modify_sources(instruction, wave, space);
        }
        if self.numbered {
            space.src[2][0] = std::array::from_fn(|lane| lane as u32);
        }
        if opcode.is(Trait::CarryIn) || opcode.is(Trait::ReadsVcc) {
            let mask = if opcode.is(Trait::CarryIn) { wave.scalar(&instruction.src[2]) } else { wave.vcc() };
            space.flag = [0; 64];
            blend(&mut space.flag, &[1; 64], mask);
        }
        if plain {
            (self.lanes)(space)
        } else {
            self.compute(instruction.dst.ty, Mode(wave.mode), space)
        }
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

    fn run_uniform(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        for (source, into) in sources(instruction).into_iter().zip(&mut space.src) {
            read(wave, source, into);
        }
        self.modify_sources(instruction, wave, space);
        self.compute(instruction.dst.ty, Mode(wave.mode), space);
        finish(instruction.dst.ty, instruction.modifiers, Mode(wave.mode), &mut space.result);
        wave.set_scalar(&instruction.dst, space.result[0][0].into());
        if instruction.opcode.is(Trait::WritesScc) {
            wave.scc = space.flag[0] != 0;
        }
    }

    /// Returns the lanes to write, which DPP may narrow.
    fn modify_sources(&self, instruction: &Instruction, wave: &Wave, space: &mut Workspace) -> u64 {
        let (opcode, mut modifiers) = (instruction.opcode, instruction.modifiers);
        if opcode.is(Trait::ReadsDst) && opcode.is(Trait::HalfDst) {
            // The third source is the half that is written.
            modifiers.op_sel = modifiers.op_sel & !4 | modifiers.op_sel >> 1 & 4;
        }
        let mut written = wave.exec();
        if let Some(dpp) = instruction.form.dpp() {
            written = cross_lane::shuffle(dpp, wave, &mut space.src[0][..instruction.src[0].ty.dwords.min(2).into()]);
        }
        let sources = sources(instruction).into_iter().zip(&mut space.src).enumerate();
        for (slot, (source, value)) in sources.filter(|(_, (source, _))| source.exists()) {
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
            } else if opcode.encoding == Encoding::Vop3p && ty.number == Number::Bits {
                // In a dot product of integers, `neg` says that they are signed.
                continue;
            } else if opcode.encoding == Encoding::Vop3p && opcode.is_rdna {
                // For the sum of a dot product, `neg_hi` takes the magnitude.
                modifiers.abs = modifiers.neg_hi;
            } else if ty.packed && opcode.is_rdna {
                let [cleared, flipped] = [modifiers.abs, modifiers.neg].map(|mask| u32::from(bit(mask)) * 0x8000_8000);
                apply(&mut value[0], |bits| bits & !cleared ^ flipped);
                continue;
            } else if bit(modifiers.op_sel) && ty.is_16_bit() {
                apply(&mut value[0], |bits| bits >> 16);
            }
            change_sign(ty, bit(modifiers.abs), bit(modifiers.neg), value);
            if Mode(wave.mode).flushes_input(ty.number) && !self.keeps_subnormals {
                flush_all(ty, value);
            }
        }
        written
    }

    fn run_packed(&self, instruction: &Instruction, wave: &mut Wave, space: &mut Workspace) {
        let (ty, mut modifiers, mode) = (instruction.dst.ty, instruction.modifiers, Mode(wave.mode));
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
                let source = sources(instruction)[slot];
                read(wave, source, value);
                match (selects >> slot & 1 == 1, ty.is_16_bit()) {
                    (true, true) => apply(&mut value[0], |bits| bits >> 16),
                    (true, false) => value[0] = value[1],
                    (false, _) => {}
                }
                change_sign(source.ty, false, negated >> slot & 1 == 1, value);
                if mode.flushes_input(source.ty.number) {
                    flush_all(source.ty, value);
                }
            }
            self.compute(ty, mode, space);
            finish(ty, modifiers, mode, &mut space.result);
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
    if is_f16 {
        apply(value, |bits| F16.widen(bits >> (16 * u32::from(high)) & 0xffff).to_bits());
    } else if let Some(constant) = source.float_constant() {
        *value = [(constant as f32).to_bits(); 64];
    }
}

fn change_sign(ty: Type, abs: bool, neg: bool, value: &mut Wide) {
    if abs || neg {
        let sign = if ty.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let (kept, flipped) = (if abs { !sign } else { !0 }, if neg { sign } else { 0 });
        apply(&mut value[usize::from(ty.number == Number::F64)], |bits| bits & kept ^ flipped);
    }
}

fn flush_all(ty: Type, [low, high]: &mut Wide) {
    match ty.number {
        Number::F16 => apply(low, |bits| if bits & 0x7c00 == 0 { bits & 0x8000 } else { bits }),
        Number::F32 => apply(low, |bits| flush(f32::from_bits(bits)).to_bits()),
        _ => {
            for (low, high) in low.iter_mut().zip(high).filter(|(_, high)| **high & 0x7ff0_0000 == 0) {
                (*low, *high) = (0, *high & 1 << 31);
            }
        }
    }
}

fn finish(ty: Type, modifiers: Modifiers, mode: Mode, result: &mut Wide) {
    scale_and_clamp(ty, modifiers, result);
    if mode.flushes_output(ty.number) {
        flush_all(ty, result);
    }
}

/// Applies `omod` and `clamp` to a floating-point result. An integer operation saturates by itself.
fn scale_and_clamp(ty: Type, modifiers: Modifiers, [low, high]: &mut Wide) {
    let Some(precision) = Precision::of(ty.number).filter(|_| modifiers.clamp || modifiers.omod != 0) else { return };
    let change = |value: f64| match value * [1.0, 2.0, 4.0, 0.5][usize::from(modifiers.omod)] {
        scaled if !modifiers.clamp => scaled,
        scaled if scaled > 0.0 => scaled.min(1.0),
        _ => 0.0,
    };
    for (low, high) in low.iter_mut().zip(high) {
        let bits = precision.write(change(precision.read(u64::from(*low) | u64::from(*high) << 32)));
        (*low, *high) = (bits as u32, (bits >> 32) as u32);
    }
}

fn modify_result(instruction: &Instruction, wave: &Wave, index: usize, result: &mut Wide) {
    let (opcode, ty) = (instruction.opcode, instruction.dst.ty);
    finish(ty, instruction.modifiers, Mode(wave.mode), result);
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
