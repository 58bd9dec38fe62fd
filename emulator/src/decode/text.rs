//! Assembly text, spelled as LLVM's disassembler spells it.

use super::words::{buffer_format, small_number, swizzle};
use super::{
    Dpp, Encoding, FIRST_AGPR, FLOAT_CONSTANTS, Form, Instruction, Number, Operand, Pattern, Place, Sdwa, Trait,
};
use crate::Chip;
use crate::chip::Family;
use std::fmt;

impl Operand {
    pub fn text(&self, chip: Chip) -> String {
        fmt::from_fn(|f| self.write(chip, f)).to_string()
    }

    fn write(&self, chip: Chip, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut range = |file: &str, first: u16| match self.ty.dwords {
            1 => write!(f, "{file}{first}"),
            dwords => write!(f, "{file}[{first}:{}]", first + u16::from(dwords) - 1),
        };
        match self.place {
            Place::None => f.write_str("off"),
            Place::Vector(index @ FIRST_AGPR..) => range("a", index - FIRST_AGPR),
            Place::Vector(index) => range("v", index),
            Place::Scalar(index @ ..106) if index < 102 || chip.is_rdna() => range("s", index),
            Place::Scalar(index @ 108..124) => range("ttmp", index - 108),
            Place::Scalar(124) => f.write_str("m0"),
            Place::Scalar(125) | Place::Null => f.write_str("null"),
            Place::Scalar(index) => {
                let name = ["flat_scratch", "xnack_mask", "vcc"].get(usize::from(index - 102) / 2).unwrap_or(&"exec");
                let half = if self.ty.dwords > 1 { "" } else { ["_lo", "_hi"][usize::from(index % 2)] };
                write!(f, "{name}{half}")
            }
            Place::Inline { code: code @ 235..=238, .. } => {
                let name = ["shared_base", "shared_limit", "private_base", "private_limit"][usize::from(code - 235)];
                write!(f, "src_{name}")
            }
            Place::Inline { code: code @ 240.., .. } if self.ty.number == Number::Bits16 && !self.ty.packed => {
                write!(f, "{:#x}", half::f16::from_f64(FLOAT_CONSTANTS[usize::from(code - 240)]).to_bits())
            }
            Place::Inline { code: 248, value } if value >> 32 != 0 => f.write_str("0.15915494309189532"),
            Place::Inline { code: 248, .. } => f.write_str("0.15915494"),
            Place::Inline { code: code @ 240.., .. } => write!(f, "{:.1}", FLOAT_CONSTANTS[usize::from(code - 240)]),
            Place::Inline { code: code @ ..=192, .. } => write!(f, "{}", code - 128),
            Place::Inline { code, .. } => write!(f, "-{}", code - 192),
            Place::Literal { word, .. } if self.ty.is_16_bit() && !self.ty.packed => write!(f, "{:#x}", word as u16),
            Place::Literal { word, .. } if (-16..=64).contains(&(word as i32)) && self.ty.dwords == 1 => {
                write!(f, "lit({word:#x})")
            }
            Place::Literal { word, .. } => write!(f, "{word:#x}"),
            Place::VccIsZero => f.write_str("src_vccz"),
            Place::ExecIsZero => f.write_str("src_execz"),
            Place::Scc => f.write_str("src_scc"),
        }
    }
}

/// An instruction's operands, which commas separate, and the words after them.
pub(super) struct Parts {
    pub chip: Chip,
    pub operands: Vec<String>,
    words: Vec<String>,
}

impl Parts {
    pub fn operand(&mut self, operand: &Operand) {
        if operand.exists() {
            self.operands.push(operand.text(self.chip));
        }
    }

    pub fn flag(&mut self, word: &str, set: bool) {
        if set {
            self.words.push(word.to_owned());
        }
    }

    pub fn number(&mut self, name: &str, value: impl Into<i32>) {
        let value = value.into();
        self.flag(&format!("{name}:{value}"), value != 0);
    }

    /// Lists the low `count` bits of `mask`, unless they are those of `usual`.
    pub fn bits(&mut self, name: &str, mask: u8, count: usize, usual: u8) {
        let list: Vec<_> = (0..count).map(|bit| (mask >> bit & 1).to_string()).collect();
        self.flag(&format!("{name}:[{}]", list.join(",")), (mask ^ usual) & ((1 << count) - 1) != 0);
    }
}

impl Instruction {
    /// The mnemonic, with the suffix of its form.
    pub fn mnemonic(&self) -> String {
        let opcode = self.opcode;
        let one_form = [Trait::Literal, Trait::LiteralFactor, Trait::ScalarDst, Trait::AgprSrc].map(|t| opcode.is(t));
        let one_form = one_form.contains(&true) || opcode.name.starts_with("v_swap");
        let one_form = one_form || matches!(opcode.spelling, "v_permlane64_b32" | "v_dot2acc_f32_f16");
        let one_form = one_form || opcode.is_rdna && opcode.name == "v_pk_fmac_f16";
        let suffix = match (self.form, opcode.encoding) {
            (Form::Scaled, _) => return opcode.name.replace("mfma", "mfma_scale"),
            _ if !self.dst.exists() && !self.src[0].exists() => "",
            (Form::LongDpp(_), _) => "_e64_dpp",
            (Form::Dpp(_), Encoding::Vopc) if opcode.is_rdna => "",
            (Form::Long, _) => "_e64",
            (Form::Sdwa(_), _) => "_sdwa",
            (Form::Dpp(_), _) => "_dpp",
            (_, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc) if !one_form => "_e32",
            _ => "",
        };
        format!("{}{suffix}", opcode.spelling)
    }

    pub fn text(&self, chip: Chip) -> String {
        use Encoding::*;
        if let Some([x, y]) = self.halves.as_deref() {
            return format!("{} :: {}", x.text(chip), y.text(chip));
        }
        let mut parts = Parts { chip, operands: Vec::new(), words: Vec::new() };
        parts.operands.extend(self.dst.exists().then(|| self.dst.text(chip) + self.half(&self.dst, 3)));
        match self.opcode.encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => self.scalar_parts(chip, &mut parts),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => self.vector_parts(&mut parts),
            Smem if chip.is_rdna() => self.rdna_smem_parts(&mut parts),
            Smem => self.smem_parts(&mut parts),
            Ds => self.ds_parts(&mut parts),
            Flat | Global | Scratch | Mubuf | Mtbuf => self.memory_parts(chip, &mut parts),
        }
        let pieces = [self.mnemonic(), parts.operands.join(", "), parts.words.join(" ")];
        pieces.into_iter().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// What RDNA writes after a VGPR of which an operand is one half. The result's `slot` is 3.
    fn half(&self, operand: &Operand, slot: usize) -> &'static str {
        let is_named = self.opcode.is_rdna && self.opcode.encoding != Encoding::Vop3p;
        match is_named && operand.ty.is_half() && operand.vector_index().is_some() {
            true => [".l", ".h"][usize::from(self.modifiers.op_sel >> slot & 1)],
            false => "",
        }
    }

    fn vector_parts(&self, parts: &mut Parts) {
        let (opcode, modifiers) = (self.opcode, self.modifiers);
        let packed = opcode.encoding == Encoding::Vop3p && !opcode.is(Trait::Mix);
        parts.operand(&self.carry);
        for (slot, source) in self.src.iter().enumerate().filter(|(_, source)| source.exists()) {
            if slot == 2 && opcode.encoding == Encoding::Vopd && opcode.is(Trait::CarryIn) {
                continue;
            }
            let mut text = match source.place {
                // These opcodes always have a literal, so a small one needs no mark.
                Place::Literal { word, .. } if opcode.is(Trait::Literal) || opcode.is(Trait::LiteralFactor) => {
                    format!("{word:#x}")
                }
                _ => source.text(parts.chip) + self.half(source, slot),
            };
            if matches!(self.form, Form::Sdwa(sdwa) if sdwa.sign_extend.get(slot) == Some(&true)) {
                text = format!("sext({text})");
            }
            if modifiers.abs >> slot & 1 == 1 {
                text = format!("|{text}|");
            }
            if modifiers.neg >> slot & 1 == 1 && !packed {
                let constant = matches!(source.place, Place::Inline { code: ..235 | 240.., .. } | Place::Literal { .. })
                    && !text.starts_with('|');
                text = if constant { format!("neg({text})") } else { format!("-{text}") };
            }
            parts.operands.push(text);
        }
        let sources = opcode.src.iter().filter(|ty| ty.dwords > 0).count();
        if opcode.is_rdna && opcode.encoding != Encoding::Vop3p {
            self.rdna_selects(sources, parts);
        } else if opcode.is_rdna && opcode.is(Trait::Matrix) {
            self.wmma_selects(parts);
        } else if opcode.name.starts_with("v_permlane") {
            parts.flag("bound_ctrl:1", modifiers.op_sel & 2 != 0);
            parts.flag("fi:1", modifiers.op_sel & 1 != 0);
        } else if opcode.encoding != Encoding::Vop3p {
            let table = self.immediate;
            parts.flag(&if table > 10 { format!("bitop3:{table:#x}") } else { format!("bitop3:{table}") }, table != 0);
            // Two bits choose the byte that these write, whatever their sources.
            let writes_byte = ["v_cvt_sr_fp8", "v_cvt_sr_bf8", "v_cvt_scalef32_pk_fp4"];
            let sources = if writes_byte.iter().any(|stem| opcode.name.starts_with(stem)) { 3 } else { sources };
            let selects = modifiers.op_sel & ((1 << sources) - 1) | modifiers.op_sel >> 3 << sources;
            parts.bits("op_sel", selects, sources + 1, 0);
        } else if sources > 1 {
            let usual = if packed && !opcode.is(Trait::Matrix) || self.form == Form::Scaled { 7 } else { 0 };
            parts.bits("op_sel", modifiers.op_sel, sources, 0);
            let has_no_halves = opcode.name.starts_with("v_dot") && !opcode.src[0].packed;
            parts.bits("op_sel_hi", if has_no_halves { usual } else { modifiers.op_sel_hi }, sources, usual);
            parts.bits("neg_lo", if packed { modifiers.neg } else { 0 }, sources, 0);
            parts.bits("neg_hi", modifiers.neg_hi, sources, 0);
        }
        parts.number("cbsz", modifiers.cbsz);
        parts.number("abid", modifiers.abid);
        if opcode.name.ends_with("_f64") {
            parts.bits("neg", modifiers.blgp, 3, 0);
        } else {
            parts.number("blgp", modifiers.blgp);
        }
        parts.flag("clamp", modifiers.clamp);
        parts.flag(["", "mul:2", "mul:4", "div:2"][usize::from(modifiers.omod)], modifiers.omod != 0);
        match self.form {
            Form::Sdwa(sdwa) if self.dst.exists() => self.sdwa_parts(sdwa, parts),
            Form::Dpp(dpp) | Form::LongDpp(dpp) => dpp_parts(dpp, parts),
            _ => {}
        }
    }

    fn sdwa_parts(&self, sdwa: Sdwa, parts: &mut Parts) {
        const SELECTS: [&str; 7] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
        let from_fp8 = self.opcode.src[0].number == Number::Bits && self.name().ends_with('8');
        if !self.opcode.is(Trait::Compare) && !from_fp8 {
            let unused = ["PAD", "SEXT", "PRESERVE"][usize::from(sdwa.dst_unused)];
            parts.words.push(format!("dst_sel:{} dst_unused:UNUSED_{unused}", SELECTS[usize::from(sdwa.dst_select)]));
        }
        for (slot, select) in sdwa.src_select.into_iter().enumerate() {
            parts.flag(&format!("src{slot}_sel:{}", SELECTS[usize::from(select)]), self.src[slot].exists());
        }
    }

    fn smem_parts(&self, parts: &mut Parts) {
        if self.name().starts_with("s_atc_probe") {
            parts.operands.push(small_number(self.flags.format.into()));
        }
        if self.src[1].exists() {
            parts.operands = vec![self.src[1].text(parts.chip)];
        }
        parts.operand(&self.src[2]);
        let offset = format!("{}{:#x}", if self.immediate < 0 { "-" } else { "" }, self.immediate.unsigned_abs());
        if self.src[3].exists() {
            parts.operand(&self.src[3]);
            parts.flag(&format!("offset:{offset}"), self.flags.offen);
        } else if self.src[2].exists() {
            parts.operands.push(offset);
        }
        parts.flag("glc", self.flags.glc);
    }

    fn ds_parts(&self, parts: &mut Parts) {
        self.src.iter().for_each(|source| parts.operand(source));
        if ["ds_read2", "ds_write2", "ds_wrxchg2"].iter().any(|pair| self.name().starts_with(pair)) {
            parts.number("offset0", self.immediate & 255);
            parts.number("offset1", self.immediate >> 8);
        } else if self.name() == "ds_swizzle_b32" {
            parts.flag(&format!("offset:{}", swizzle(self.immediate as u32)), self.immediate != 0);
        } else {
            parts.number("offset", self.immediate);
        }
        parts.flag("gds", self.flags.gds);
    }

    fn memory_parts(&self, chip: Chip, parts: &mut Parts) {
        let [address, data, base, offset, _] = &self.src;
        let flags = self.flags;
        if matches!(self.opcode.encoding, Encoding::Mubuf | Encoding::Mtbuf) {
            if data.exists() {
                parts.operands = vec![data.text(chip)];
            }
            if base.exists() {
                let skipped = usize::from(self.name() == "buffer_store_lds_dword");
                parts.operands.extend([address, base, offset].into_iter().skip(skipped).map(|it| it.text(chip)));
            }
        } else if self.dst.exists() || data.exists() || flags.lds {
            if !self.name().contains("addtid") {
                parts.operands.push(address.text(chip));
            }
            parts.operand(data);
            if self.opcode.encoding != Encoding::Flat {
                parts.operands.push(base.text(chip));
            }
        }
        if self.opcode.encoding == Encoding::Mtbuf {
            parts.words.extend(buffer_format(flags.format));
        }
        parts.flag("idxen", flags.idxen);
        parts.flag("offen", flags.offen);
        parts.number("offset", self.immediate);
        if chip.family() == Family::Gfx12 {
            return self.policy_parts(parts);
        }
        let names = if chip.isa().has_scopes { ["sc0", "nt", "sc1"] } else { ["glc", "slc", "scc"] };
        if self.name() == "buffer_wbl2" && !chip.isa().has_scopes {
            // Its cache bits are fixed.
            return;
        }
        let is_store = self.name() == "buffer_store_lds_dword";
        parts.flag("lds", is_store);
        names.iter().zip([flags.glc, flags.slc, flags.scc]).for_each(|(name, set)| parts.flag(name, set));
        parts.flag("dlc", flags.dlc);
        parts.flag("lds", flags.lds && !is_store && !self.name().contains("load_lds"));
    }
}

fn dpp_parts(dpp: Dpp, parts: &mut Parts) {
    let control = match dpp.pattern {
        Pattern::Control(control) => control,
        Pattern::Selects(selects) => {
            let lanes: Vec<_> = (0..8).map(|lane| (selects >> (3 * lane) & 7).to_string()).collect();
            parts.words.push(format!("dpp8:[{}]", lanes.join(",")));
            return parts.flag("fi:1", dpp.fetches_inactive);
        }
    };
    parts.words.push(match control {
        ..0x100 => format!("quad_perm:[{},{},{},{}]", control & 3, control >> 2 & 3, control >> 4 & 3, control >> 6),
        0x100..0x130 => format!("row_{}:{}", ["shl", "shr", "ror"][usize::from(control >> 4 & 3)], control & 15),
        0x130..0x140 => format!("wave_{}:1", ["shl", "rol", "shr", "ror"][usize::from(control >> 2 & 3)]),
        0x140 => "row_mirror".to_owned(),
        0x141 => "row_half_mirror".to_owned(),
        0x142 => "row_bcast:15".to_owned(),
        0x143 => "row_bcast:31".to_owned(),
        0x150..0x160 if parts.chip.is_rdna() => format!("row_share:{}", control & 15),
        0x160..0x170 if parts.chip.is_rdna() => format!("row_xmask:{}", control & 15),
        0x150..0x160 => format!("row_newbcast:{}", control & 15),
        _ => format!("dpp_ctrl:{control:#x}"),
    });
    parts.words.push(format!("row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask));
    parts.flag("bound_ctrl:1", dpp.bound_control);
    parts.flag("fi:1", dpp.fetches_inactive);
}
