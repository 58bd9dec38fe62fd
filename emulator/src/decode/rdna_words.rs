//! The parts of assembly text that only gfx11 and gfx12 have.

use super::text::Parts;
use super::words::small_number;
use super::{Encoding, Form, Instruction, Place, Trait};
use crate::Chip;
use crate::chip::Family;

impl Instruction {
    /// The text of a scalar instruction's constant, if it is not as on CDNA. It is empty if there is none.
    pub(super) fn rdna_immediate(&self, chip: Chip) -> Option<String> {
        let immediate = u32::from(self.immediate as u16);
        Some(match self.name() {
            _ if !chip.is_rdna() => return None,
            "s_delay_alu" => delays(immediate),
            "s_wait_alu" => dependencies(immediate),
            "s_sendmsg" | "s_sendmsghalt" | "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => message(immediate),
            "s_wait_idle" | "s_code_end" | "s_barrier_leave" => String::new(),
            "s_subvector_loop_begin" | "s_subvector_loop_end" => immediate.to_string(),
            "s_barrier_wait" => small_number(immediate),
            "s_clause" | "s_round_mode" | "s_set_inst_prefetch_distance" | "s_ttracedata_imm" => {
                format!("{immediate:#x}")
            }
            name if name.starts_with("s_wait_") => format!("{immediate:#x}"),
            _ => return None,
        })
    }

    /// `op_sel` and what stands for it, outside VOP3P.
    pub(super) fn rdna_selects(&self, sources: usize, parts: &mut Parts) {
        let (name, op_sel) = (self.name(), self.modifiers.op_sel);
        if self.opcode.encoding != Encoding::Vop3 && matches!(self.form, Form::Native | Form::Dpp(_)) {
            return;
        }
        match name {
            "v_cvt_f32_fp8" | "v_cvt_f32_bf8" => parts.number("byte_sel", op_sel),
            "v_cvt_sr_fp8_f32" | "v_cvt_sr_bf8_f32" => parts.number("byte_sel", op_sel >> 2),
            "v_cndmask_b32" => {}
            _ if name.starts_with("v_permlane") => parts.bits("op_sel", op_sel, 2, 0),
            _ if self.opcode.is(Trait::Compare) => {
                parts.bits("op_sel", op_sel, 2 + usize::from(self.form == Form::Long && self.dst.exists()), 0)
            }
            "v_fmac_f16" => parts.bits("op_sel", op_sel, 4, 0),
            _ => parts.bits("op_sel", op_sel & ((1 << sources) - 1) | op_sel >> 3 << sources, sources + 1, 0),
        }
    }

    pub(super) fn wmma_selects(&self, parts: &mut Parts) {
        let (modifiers, is_sparse) = (self.modifiers, self.opcode.is(Trait::ReadsDst));
        if is_sparse {
            parts.number("index_key", modifiers.op_sel);
        } else if parts.chip.family() == Family::Gfx11 {
            parts.bits("op_sel", modifiers.op_sel, 3, 0);
            parts.bits(
                "op_sel_hi",
                if self.name().starts_with("v_wmma_f32") || self.name().contains("iu") {
                    7
                } else {
                    modifiers.op_sel_hi
                },
                3,
                7,
            );
        }
        parts.bits("neg_lo", modifiers.neg, 3, 0);
        parts.bits("neg_hi", modifiers.neg_hi, 3, 0);
    }

    pub(super) fn rdna_smem_parts(&self, parts: &mut Parts) {
        let [_, _, base, offset, _] = &self.src;
        let constant = format!("{}{:#x}", if self.immediate < 0 { "-" } else { "" }, self.immediate.unsigned_abs());
        let (data, is_gfx12) = (small_number(self.flags.format.into()), parts.chip.family() == Family::Gfx12);
        if self.name().starts_with("s_atc_probe") {
            parts.operands.push(data.clone());
        }
        parts.operand(base);
        if self.name().contains("prefetch") {
            return parts.operands.extend([constant, offset.text(parts.chip), data]);
        }
        if offset.place == Place::Null && (is_gfx12 || self.immediate != 0) {
            parts.operands.push(constant);
        } else if offset.exists() {
            parts.operand(offset);
            parts.flag(&format!("offset:{constant}"), is_gfx12 || self.immediate != 0);
        }
        if is_gfx12 {
            return self.policy_parts(parts);
        }
        parts.flag("glc", self.flags.glc);
        parts.flag("dlc", self.flags.dlc);
    }

    /// gfx12's temporal hint and scope.
    pub(super) fn policy_parts(&self, parts: &mut Parts) {
        const LOADS: [&str; 7] = ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT"];
        const STORES: [&str; 8] = ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"];
        const ATOMICS: [&str; 8] =
            ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"];
        let (hint, scope) = (usize::from(self.flags.hint), usize::from(self.flags.scope));
        let (kind, names) = match self.name() {
            name if name.contains("atomic") => ("ATOMIC", &ATOMICS[..if scope < 2 { 4 } else { 8 }]),
            name if name.contains("store") => ("STORE", &STORES[..]),
            _ => ("LOAD", &LOADS[..]),
        };
        let name = if (hint, scope) == (3, 3) && kind != "ATOMIC" { Some(&"BYPASS") } else { names.get(hint) };
        let unnamed = if kind == "ATOMIC" { format!("th:TH_ATOMIC_{hint:#x}") } else { format!("th:{hint:#x}") };
        parts.flag(&name.map_or(unnamed, |name| format!("th:TH_{kind}_{name}")), hint != 0);
        parts.flag(["", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS"][scope], scope != 0);
    }
}

/// The operand of `s_delay_alu`.
fn delays(immediate: u32) -> String {
    let cause = |code: u32| match code {
        1..=4 => format!("VALU_DEP_{code}"),
        5..=7 => format!("TRANS32_DEP_{}", code - 4),
        8 => "FMA_ACCUM_CYCLE_1".to_owned(),
        _ => format!("SALU_CYCLE_{}", code.wrapping_sub(8)),
    };
    let (first, skip, second) = (immediate & 15, immediate >> 4 & 7, immediate >> 7 & 15);
    let fields = [
        (first != 0).then(|| format!("instid0({})", cause(first))),
        (skip != 0)
            .then(|| if skip == 1 { "instskip(NEXT)".to_owned() } else { format!("instskip(SKIP_{})", skip - 1) }),
        (second != 0).then(|| format!("instid1({})", cause(second))),
    ];
    let fields: Vec<_> = fields.into_iter().flatten().collect();
    if fields.is_empty() { "0".to_owned() } else { fields.join(" | ") }
}

/// The operand of `s_wait_alu`, which gfx11 calls `s_waitcnt_depctr`.
fn dependencies(immediate: u32) -> String {
    /// Each counter's name, first bit and largest value.
    const COUNTERS: [(&str, u32, u32); 7] = [
        ("hold_cnt", 7, 1),
        ("sa_sdst", 0, 1),
        ("va_vdst", 12, 15),
        ("va_sdst", 9, 7),
        ("va_ssrc", 8, 1),
        ("va_vcc", 1, 1),
        ("vm_vsrc", 2, 7),
    ];
    const ALL: u32 = 0xff9f;
    if immediate & !ALL != 0 {
        return format!("{immediate:#x}");
    }
    let named = COUNTERS.iter().filter(|&&(_, first, most)| immediate == ALL || immediate >> first & most != most);
    named
        .map(|(name, first, most)| format!("depctr_{name}({})", immediate >> first & most))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Only the messages that a compute kernel sends have their names here.
fn message(immediate: u32) -> String {
    match immediate {
        1 => "sendmsg(MSG_INTERRUPT)".to_owned(),
        3 => "sendmsg(MSG_DEALLOC_VGPRS)".to_owned(),
        128 => "sendmsg(MSG_RTN_GET_DOORBELL)".to_owned(),
        131 => "sendmsg(MSG_RTN_GET_REALTIME)".to_owned(),
        ..256 => format!("sendmsg({immediate}, 0, 0)"),
        _ => immediate.to_string(),
    }
}

pub(super) fn hardware_register(chip: Chip, id: usize) -> String {
    const GFX11: &str = "1 MODE 2 STATUS 3 TRAPSTS 5 GPR_ALLOC 6 LDS_ALLOC 7 IB_STS 15 SH_MEM_BASES \
        18 PERF_SNAPSHOT_PC_LO 19 PERF_SNAPSHOT_PC_HI 20 FLAT_SCR_LO 21 FLAT_SCR_HI 23 HW_ID1 24 HW_ID2 \
        27 PERF_SNAPSHOT_DATA 29 SHADER_CYCLES";
    const GFX12: &str = "1 WAVE_MODE 2 WAVE_STATUS 4 WAVE_STATE_PRIV 5 WAVE_GPR_ALLOC 6 WAVE_LDS_ALLOC 7 IB_STS \
        10 PERF_SNAPSHOT_DATA 11 PERF_SNAPSHOT_PC_LO 12 PERF_SNAPSHOT_PC_HI 15 PERF_SNAPSHOT_DATA1 \
        16 PERF_SNAPSHOT_DATA2 17 WAVE_EXCP_FLAG_PRIV 18 WAVE_EXCP_FLAG_USER 19 WAVE_TRAP_CTRL \
        20 WAVE_SCRATCH_BASE_LO 21 WAVE_SCRATCH_BASE_HI 23 WAVE_HW_ID1 24 WAVE_HW_ID2 26 WAVE_SCHED_MODE \
        29 SHADER_CYCLES_LO 30 SHADER_CYCLES_HI 31 WAVE_DVGPR_ALLOC_LO 32 WAVE_DVGPR_ALLOC_HI";
    let words: Vec<_> = if chip.family() == Family::Gfx11 { GFX11 } else { GFX12 }.split(' ').collect();
    let known = words.as_chunks().0.iter().find(|[number, _]| number.parse() == Ok(id));
    known.map_or(id.to_string(), |[_, name]| format!("HW_REG_{name}"))
}
