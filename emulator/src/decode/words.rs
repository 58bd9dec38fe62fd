//! The text of scalar instructions, and the names that LLVM gives to the values of immediate fields.

use super::text::Parts;
use super::{Encoding, Instruction, Number, Operand, Place, Type};
use crate::Chip;

impl Instruction {
    pub(super) fn scalar_parts(&self, chip: Chip, parts: &mut Parts) {
        let (name, immediate) = (self.name(), u32::from(self.immediate as u16));
        if name.contains("etreg") {
            parts.operands.push(hardware_register(chip, immediate));
            return match self.src[0].place {
                Place::Literal { word, .. } => parts.operands.push(small_number(word)),
                _ => parts.operand(&self.src[0]),
            };
        }
        for source in &self.src {
            match source.place {
                // These opcodes always have a literal, so a small one needs no mark.
                Place::Literal { word, .. } if self.src[2].exists() => parts.operands.push(format!("{word:#x}")),
                Place::Literal { .. } if self.opcode.encoding == Encoding::Sop1 && source.ty.is_half() => {
                    parts.operand(&Operand { ty: Type::bits(1), ..*source })
                }
                // LLVM has these compare bits.
                _ if self.opcode.encoding == Encoding::Sopc && source.ty.is_half() => {
                    parts.operand(&Operand { ty: Type { number: Number::Bits16, ..source.ty }, ..*source })
                }
                _ => parts.operand(source),
            }
        }
        if let Some(last) = self.rdna_immediate(chip) {
            return parts.operands.extend(Some(last).filter(|last| !last.is_empty()));
        }
        let last = match (name, self.opcode.encoding) {
            ("s_waitcnt", _) => {
                let (counts, limits) = (self.wait_counts(), [63, 7, if chip.is_rdna() { 63 } else { 15 }]);
                for ((name, count), most) in ["vmcnt", "expcnt", "lgkmcnt"].iter().zip(counts).zip(limits) {
                    parts.flag(&format!("{name}({count})"), count != most || counts == limits);
                }
                return;
            }
            ("s_barrier" | "s_wakeup" | "s_icache_inv" | "s_set_gpr_idx_off" | "s_ttracedata", _) => return,
            _ if name.starts_with("s_endpgm") && immediate == 0 => return,
            ("s_set_gpr_idx_on" | "s_set_gpr_idx_mode", _) if immediate < 16 => {
                let slots = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().zip(0..);
                let chosen: Vec<_> = slots.filter(|(_, bit)| immediate >> bit & 1 == 1).map(|(slot, _)| slot).collect();
                format!("gpr_idx({})", chosen.join(","))
            }
            ("s_set_gpr_idx_on" | "s_set_gpr_idx_mode", _) => format!("{immediate:#x}"),
            ("s_sendmsg" | "s_sendmsghalt", _) => message(immediate),
            _ if name.contains("branch") && !name.ends_with("g_fork") && !name.ends_with("join") => {
                immediate.to_string()
            }
            ("s_call_b64" | "s_endpgm", _) => immediate.to_string(),
            (_, Encoding::Sopp) => small_number(immediate),
            (_, Encoding::Sopk) => format!("{immediate:#x}"),
            _ => return,
        };
        parts.operands.push(last);
    }
}

/// In decimal if it could be an inline constant.
pub(super) fn small_number(value: u32) -> String {
    if (-16..=64).contains(&(value as i32)) { (value as i32).to_string() } else { format!("{value:#x}") }
}

fn hardware_register(chip: Chip, immediate: u32) -> String {
    const FROM_1: [&str; 7] = ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
    const FROM_15: [&str; 5] = ["SH_MEM_BASES", "TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"];
    const SNAPSHOTS: [&str; 4] = ["DATA", "DATA1", "PC_LO", "PC_HI"];
    let (offset, size) = (immediate >> 6 & 31, (immediate >> 11) + 1);
    let name = match immediate as usize & 63 {
        id if chip.is_rdna() => super::rdna_words::hardware_register(chip, id),
        id @ 1..8 => format!("HW_REG_{}", FROM_1[id - 1]),
        id @ 15..20 => format!("HW_REG_{}", FROM_15[id - 15]),
        20 if chip.isa().has_xcc_id => "HW_REG_XCC_ID".to_owned(),
        id @ 21..25 if chip.isa().has_xcc_id => format!("HW_REG_SQ_PERF_SNAPSHOT_{}", SNAPSHOTS[id - 21]),
        id => id.to_string(),
    };
    if (offset, size) == (0, 32) { format!("hwreg({name})") } else { format!("hwreg({name}, {offset}, {size})") }
}

/// Only the message that a compute kernel sends has its name here.
fn message(immediate: u32) -> String {
    match immediate {
        1 => "sendmsg(MSG_INTERRUPT)".to_owned(),
        _ if immediate & !0x37f == 0 => {
            format!("sendmsg({}, {}, {})", immediate & 15, immediate >> 4 & 7, immediate >> 8)
        }
        _ => immediate.to_string(),
    }
}

pub(super) fn swizzle(pattern: u32) -> String {
    let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    let (group, only_flips) = (32 - and, and == 31 && or == 0);
    let arguments = match pattern {
        0xe000.. => format!("FFT,{and}"),
        0xc000.. => format!("ROTATE,{},{or}", xor & 1),
        0x8100.. => return pattern.to_string(),
        0x8000.. => format!("QUAD_PERM,{},{},{},{}", pattern & 3, pattern >> 2 & 3, pattern >> 4 & 3, pattern >> 6 & 3),
        _ if only_flips && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if only_flips && xor > 0 && (xor + 1).is_power_of_two() => format!("REVERSE,{}", xor + 1),
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => format!("BROADCAST,{group},{or}"),
        _ => {
            // What each bit of the lane's number becomes when it is 0, and when it is 1.
            let (from_0, from_1) = (or ^ xor, (and | or) ^ xor);
            let letter = |bit: u32| ['0', 'p', 'i', '1'][(2 * (from_0 >> bit & 1) + (from_1 >> bit & 1)) as usize];
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(letter).collect::<String>())
        }
    };
    format!("swizzle({arguments})")
}

/// Nothing for the default, which is one unsigned normalised byte.
pub(super) fn buffer_format(format: u8) -> Option<String> {
    const DATA: &str = "INVALID 8 16 8_8 32 16_16 10_11_11 11_11_10 10_10_10_2 2_10_10_10 8_8_8_8 32_32 16_16_16_16 \
                        32_32_32 32_32_32_32 RESERVED_15";
    const NUMBER: &str = "UNORM SNORM USCALED SSCALED UINT SINT RESERVED_6 FLOAT";
    let name = |kind: &str, names: &str, index: u8, usual: u8| {
        names.split(' ').nth(index.into()).filter(|_| index != usual).map(|name| format!("BUF_{kind}_FORMAT_{name}"))
    };
    let names: Vec<_> =
        [name("DATA", DATA, format & 15, 1), name("NUM", NUMBER, format >> 4, 0)].into_iter().flatten().collect();
    (!names.is_empty()).then(|| format!("format:[{}]", names.join(",")))
}
