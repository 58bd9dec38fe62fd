//! Conversions to fp8, fp6 and fp4, and all those that scale or round stochastically.
//!
//! Their mnemonics say everything: `v_cvt_[scalef32_][sr_][pk_|pk32_|2xpk16_]TO_FROM`.

use super::cross_lane::shuffle;
use super::float::{F16, Format, e8m0, extract, narrow_to_bf16, round_to_odd};
use super::mode::Mode;
use super::rounding::{Precision, power_of_two};
use super::vector_sums::next_random;
use crate::Chip;
use crate::decode::Instruction;
use crate::exec::{Lanes, Wave, active};
use crate::simd::vectorised;

#[derive(Clone, Copy)]
enum Element {
    F32,
    Bf16,
    Narrow(Format),
}

impl Element {
    fn named(name: &str, chip: Chip) -> Option<Element> {
        match name {
            "f32" => Some(Element::F32),
            "bf16" => Some(Element::Bf16),
            _ => Format::named(name, chip).map(Element::Narrow),
        }
    }

    /// Its width, its bits after the point and its bias.
    fn fields(self) -> (u32, u32, u32) {
        match self {
            Element::F32 => (32, 23, 127),
            Element::Bf16 => (16, 7, 127),
            Element::Narrow(format) => (format.bits, format.mantissa, format.bias),
        }
    }

    fn bits(self) -> usize {
        self.fields().0 as usize
    }

    fn read(self, bits: u32) -> f32 {
        match self {
            Element::Narrow(format) => format.widen(bits),
            _ => f32::from_bits(bits << (32 - self.bits())),
        }
    }

    fn write(self, value: f64, saturates: bool) -> u32 {
        match self {
            Element::F32 => (value as f32).to_bits(),
            Element::Bf16 => narrow_to_bf16(round_to_odd(value)),
            Element::Narrow(format) => {
                let most = if saturates && value.is_finite() { format.largest().into() } else { f64::INFINITY };
                format.narrow(round_to_odd(value.clamp(-most, most)))
            }
        }
    }

    /// Adds the top bits of `random` below the last place, and truncates.
    fn dither(self, value: f64, random: u32) -> f64 {
        let (_, mantissa, bias) = self.fields();
        let exponent = (Precision::Double.field(value) - 1023).clamp(1 - bias as i32, 1000);
        let (ulp, used) = (power_of_two(exponent - mantissa as i32), 23 - mantissa);
        let fraction = f64::from(random >> (32 - used)) * power_of_two(-(used as i32));
        ((value.abs() / ulp + fraction).floor() * ulp).copysign(value)
    }
}

pub(super) struct SmallFloatOp {
    from: Element,
    to: Element,
    count: usize,
    /// The values come from the first two sources in turn.
    alternates: bool,
    /// The second source is a random number.
    stochastic: bool,
    /// The source whose exponent scales the values.
    scale: Option<usize>,
}

impl SmallFloatOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<SmallFloatOp> {
        let words: Vec<_> = instruction.name().strip_prefix("v_cvt_")?.split('_').collect();
        let [kinds @ .., to, from] = &words[..] else { return None };
        let (from, to, has) = (Element::named(from, chip)?, Element::named(to, chip)?, |kind| kinds.contains(&kind));
        let count = if has("pk32") || has("2xpk16") { 32 } else { 1 + usize::from(has("pk")) };
        let op = SmallFloatOp {
            from,
            to,
            count,
            alternates: has("2xpk16") || has("pk") && from.bits() == 32 && !has("sr"),
            stochastic: has("sr"),
            scale: has("scalef32").then(|| 1 + usize::from(instruction.src[2].exists())),
        };
        (op.stochastic || op.scale.is_some() || to.bits() <= 8).then_some(op)
    }

    pub fn run(&self, instruction: &Instruction, wave: &mut Wave) {
        let (modifiers, op_sel) = (instruction.modifiers, usize::from(instruction.modifiers.op_sel));
        let saturates = Mode(wave.mode).clamps_overflow();
        if let (Element::Narrow(from), 2, 16) = (self.from, self.count, self.to.bits())
            && !saturates
            && modifiers.abs | modifiers.neg == 0
        {
            return vectorised!(self.widen_pair(from, instruction, wave));
        }
        let all = |operand: &crate::decode::Operand| -> Vec<Lanes> {
            (0..operand.ty.dwords.into()).map(|dword| wave.lanes(operand, dword)).collect()
        };
        let (mut sources, mut result) = ([0, 1, 2].map(|slot| all(&instruction.src[slot])), all(&instruction.dst));
        let written = instruction.form.dpp().map_or(wave.exec(), |dpp| shuffle(dpp, wave, &mut sources[0]));
        let (from, to) = (self.from.bits(), self.to.bits());
        // Values that do not fill a register lie in the part that `op_sel` names.
        let first_read = if self.count * from < 32 { (op_sel & 3) * self.count * from % 32 } else { 0 };
        let first_written = match self.count * to {
            8 => 8 * (op_sel >> 2),
            16 => 16 * (op_sel >> 3),
            _ => 0,
        };
        for lane in active(written) {
            let scale = self.scale.map_or(1.0, |slot| f64::from(e8m0((sources[slot][0][lane] >> 23) as u8)));
            let mut random = if self.stochastic { sources[1][0][lane] } else { 0 };
            for index in 0..self.count {
                let (slot, place) = if self.alternates { (index % 2, index / 2) } else { (0, index) };
                let value = self.from.read(extract(&sources[slot], lane, first_read + place * from, from));
                let value = if modifiers.abs >> slot & 1 == 1 { value.abs() } else { value };
                let value = f64::from(if modifiers.neg >> slot & 1 == 1 { -value } else { value });
                let mut value = if to < from { value / scale } else { value * scale };
                if self.stochastic {
                    (value, random) = (self.to.dither(value, random), next_random(random));
                }
                insert(&mut result, lane, first_written + index * to, to, self.to.write(value, saturates));
            }
        }
        wave.write_vector(&instruction.dst, &result);
    }

    /// A quicker way to two f16 or bf16, which products run in their loops. A code times a scale is exact in f32, unless
    /// it overflows.
    #[inline(always)]
    fn widen_pair(&self, from: Format, instruction: &Instruction, wave: &mut Wave) {
        let (codes, scales) = (wave.lanes(&instruction.src[0], 0), wave.lanes(&instruction.src[1], 0));
        let first = 2 * u32::from(instruction.modifiers.op_sel & 3) % (32 / from.bits);
        let mut pairs = [0; 64];
        for half in 0..2 {
            for lane in 0..64 {
                let value = from.widen(from.code(codes[lane], first + half)) * e8m0((scales[lane] >> 23) as u8);
                let bits = if matches!(self.to, Element::Bf16) { narrow_to_bf16(value) } else { F16.narrow(value) };
                pairs[lane] |= bits << (16 * half);
            }
        }
        wave.write_vector(&instruction.dst, &[pairs]);
    }
}

/// Sets `len` bits from bit `first` of a lane's registers.
fn insert(registers: &mut [Lanes], lane: usize, first: usize, len: usize, bits: u32) {
    let (field, bits) = (((1u64 << len) - 1) << (first % 32), u64::from(bits) << (first % 32));
    for (register, shift) in registers[first / 32..].iter_mut().zip([0, 32]) {
        register[lane] = register[lane] & !(field >> shift) as u32 | (bits >> shift) as u32;
    }
}
