//! The checker's wait states and its erratum, on assembly that no compiler would make.

use crate::llvm::assemble;
use crate::object_file::{KERNEL, object_file};
use crate::support::assert_none;
use wavetile_emulator::{Chip, CodeObject, Error, Finding, FindingKind, Launch, Memory, Options, launch};

/// Runs lines of assembly, separated by `;`. No lane is on, so that no address matters.
fn findings(chip: Chip, lines: &str) -> Vec<Finding> {
    let code = assemble(chip, &format!("s_mov_b64 exec, 0; {lines}; s_endpgm").replace(';', "\n"));
    let object = CodeObject::parse(&object_file(chip, &code)).unwrap();
    let mut options = Options::default();
    options.check = true;
    let work = Launch { grid: [2, 1, 1], block: [128, 1, 1], dynamic_lds: 0, args: &[0; 8] };
    match launch(&Memory::new(), object.kernel(KERNEL).unwrap(), &work, &options) {
        Ok(_) => Vec::new(),
        Err(Error::Fault { findings, .. }) => findings,
        Err(error) => panic!("{error}"),
    }
}

fn kinds(chip: Chip, lines: &str) -> Vec<FindingKind> {
    findings(chip, lines).iter().map(|finding| finding.kind).collect()
}

/// In place of wait states: the chip lacks one of the instructions.
const LACKS: u8 = u8::MAX;

/// Two instructions, and the wait states that they need on gfx908, gfx90a, gfx942 and gfx950.
type Pair<'a> = (&'a str, &'a str, [u8; 4]);

/// Each pair must pass with its wait states, and be reported with one fewer.
fn assert_needs(pairs: &[Pair]) {
    let mut faults = Vec::new();
    for (first, second, needs) in pairs {
        let chips = [Chip::Gfx908, Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950];
        for (chip, &need) in chips.into_iter().zip(needs).filter(|(_, need)| **need != LACKS) {
            let with = |states: u8| kinds(chip, &format!("{first};{}{second}", "s_nop 0;".repeat(states.into())));
            let (enough, fewer) = (with(need), need.checked_sub(1).map(with));
            if !enough.is_empty() || fewer.as_ref().is_some_and(|found| found != &[FindingKind::MissingWaitState]) {
                faults.push(format!("{chip}: {first}; {second}: {enough:?} with {need}, and {fewer:?} with one fewer"));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn scalar_registers_need_their_wait_states() {
    let (set_mode, set_m0) = ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 0", "s_mov_b32 m0, 0");
    let (compare, set_s4) = ("v_cmp_eq_u32 vcc, v0, v1", "v_readfirstlane_b32 s4, v0");
    let mask = "v_cmpx_eq_u32 s[8:9], v0, v1";
    assert_needs(&[
        (set_mode, "s_getreg_b32 s4, hwreg(HW_REG_MODE)", [2; 4]),
        (set_mode, set_mode, [2; 4]),
        (set_mode, "s_getreg_b32 s4, hwreg(HW_REG_TRAPSTS)", [0; 4]),
        ("s_setvskip 0, 0", "s_getreg_b32 s4, hwreg(HW_REG_MODE)", [2; 4]),
        ("s_setvskip 0, 0", "v_mov_b32 v1, v2", [0; 4]),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 0", "ds_write_b32 v0, v1", [2; 4]),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 1", "v_mov_b32 v1, v2", [2; 4]),
        (set_mode, "v_mov_b32 v1, v2", [0; 4]),
        ("v_readfirstlane_b32 s4, v0; s_setvskip 1, 0", "global_load_dword v1, v0, s[4:5]", [0; 4]),
        (set_m0, "s_movrels_b32 s4, s5", [1; 4]),
        (set_m0, "ds_write_addtid_b32 v0", [1; 4]),
        (set_m0, "buffer_load_dword v0, s[4:7], 0 offen lds", [0; 4]),
        (set_m0, "global_load_lds_dword v[0:1], off", [LACKS, LACKS, 1, 1]),
        (set_m0, "ds_write_b32 v0, v1", [0; 4]),
        (set_s4, "global_load_dword v1, v0, s[4:5]", [5; 4]),
        (set_s4, "global_load_dword v1, v0, s[6:7]", [0; 4]),
        ("s_mov_b32 s4, 0", "global_load_dword v1, v0, s[4:5]", [0; 4]),
        (set_s4, "v_add_u32 v1, s4, v2", [0, 0, 2, 2]),
        (set_s4, "s_add_u32 s5, s4, 1", [0; 4]),
        (compare, "v_addc_co_u32 v1, vcc, v1, v2, vcc", [0; 4]),
        (set_s4, "v_readlane_b32 s5, v1, s4", [4; 4]),
        (set_s4, "v_writelane_b32 v1, 0, s4", [4; 4]),
        (compare, "v_mov_b32 v1, src_vccz", [5; 4]),
        (mask, "v_mov_b32 v1, src_execz", [5; 4]),
        ("v_div_scale_f32 v0, vcc, v1, v2, v3", "v_div_fmas_f32 v4, v5, v6, v7", [4; 4]),
        (mask, "v_mov_b32_dpp v2, v3 row_shl:1", [5; 4]),
        (compare, "v_mov_b32_dpp v2, v3 row_shl:1", [0; 4]),
        (mask, "v_readfirstlane_b32 s4, v2", [0, 0, 4, 4]),
        (mask, "v_mov_b32 v2, exec_lo", [0, 0, 2, 2]),
        (mask, "v_mov_b32 v2, v3", [0; 4]),
        (mask, "v_permlane32_swap_b32 v2, v3", [LACKS, LACKS, LACKS, 4]),
        (mask, "v_mfma_f32_4x4x1f32 a[0:3], v2, v3, a[0:3]", [4; 4]),
        (mask, "v_accvgpr_write_b32 a0, v2", [4, 0, 0, 0]),
    ]);
}

#[test]
fn vector_results_need_their_wait_states() {
    let (set_v0, add) = ("v_mov_b32 v0, 0", "v_add_f32 v1, v0, v2");
    let (dot, wide_store) = ("v_dot4_i32_i8 v0, v4, v5, v0", "buffer_store_dwordx4 v[0:3], off, s[4:7],");
    assert_needs(&[
        (set_v0, add, [0; 4]),
        (set_v0, "v_mov_b32_dpp v1, v0 row_shl:1", [2; 4]),
        (set_v0, "v_readlane_b32 s4, v0, 1", [0, 0, 1, 1]),
        (set_v0, "v_permlane16_swap_b32 v0, v1", [LACKS, LACKS, LACKS, 2]),
        (set_v0, "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", [2; 4]),
        (set_v0, "v_accvgpr_write_b32 a0, v0", [2, 0, 0, 0]),
        ("v_mov_b32_sdwa v0, v3 dst_sel:WORD_1", add, [0, 0, 1, 1]),
        ("v_mov_b32_sdwa v0, v3 dst_sel:DWORD src0_sel:WORD_1", add, [0; 4]),
        ("v_fma_f16 v0, v3, v4, v5 op_sel:[0,0,0,1]", add, [0, 0, 1, 1]),
        ("v_cvt_sr_fp8_f32 v0, v3, v4 op_sel:[0,0,1,0]", add, [LACKS, LACKS, 1, 1]),
        ("v_exp_f32 v0, v3", add, [0, 0, 1, 1]),
        ("v_exp_f32 v0, v3", "v_rcp_f32 v1, v0", [0; 4]),
        (dot, dot, [0; 4]),
        (dot, "v_dot4_i32_i8 v1, v0, v5, v1", [0, 3, 3, 3]),
        (dot, "v_dot4_u32_u8 v1, v4, v5, v0", [0, 3, 3, 3]),
        (dot, "ds_write_b32 v1, v0", [0, 3, 3, 3]),
        (dot, set_v0, [0, 3, 3, 3]),
        ("global_store_dwordx3 v[4:5], v[0:2], off", set_v0, [1, 1, 2, 2]),
        ("global_store_dwordx2 v[4:5], v[0:1], off", set_v0, [0; 4]),
        (&format!("{wide_store} 0"), set_v0, [1, 1, 2, 2]),
        (&format!("{wide_store} s8"), set_v0, [0; 4]),
        ("v_accvgpr_write_b32 a0, 0", "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", [1, 2, 2, 2]),
        ("v_accvgpr_write_b32 a4, 0", "v_mfma_f32_4x4x1f32 a[0:3], a4, v1, a[0:3]", [3, 2, 2, 2]),
        ("v_accvgpr_write_b32 a0, 0", "v_accvgpr_read_b32 v0, a0", [3, 0, 0, 0]),
        ("v_accvgpr_read_b32 v0, a0", "ds_write_b32 v1, v0", [2, 0, 0, 0]),
    ]);
}

/// The figures are the `s_nop`s that LLVM 22 puts between the same instructions.
#[test]
fn scaled_instructions_need_their_wait_states() {
    let product = "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[8:11], v[12:15], a[0:3], v0, v1 cbsz:4 blgp:4";
    let (add, second_byte) = ("v_add_f32 v1, v0, v2", "v_cvt_scalef32_pk_fp4_f32 v0, v3, v4, v5 op_sel:[0,0,1,0]");
    let pairs = [
        ("v_mov_b32 v0, 0", product, 2),
        ("v_mov_b32 v1, 0", product, 2),
        ("v_mov_b32 v2, 0", product, 0),
        (product, "v_accvgpr_read_b32 v2, a0", 8),
        ("v_cvt_scalef32_pk_bf16_fp4 v8, v3, v4 op_sel:[1,1,0]", product, 2),
        ("v_cvt_scalef32_pk_bf16_fp4 v0, v3, v4 op_sel:[1,1,0]", add, 0),
        ("v_cvt_scalef32_pk_fp4_f32 v0, v3, v4, v5", second_byte, 0),
        (second_byte, add, 1),
        (second_byte, "v_cvt_scalef32_pk_fp4_f32 v0, v3, v4, v5 op_sel:[0,0,0,1]", 1),
        ("v_cvt_scalef32_pk_fp4_bf16 v0, v3, v4 op_sel:[0,0,1,0]", add, 1),
        ("v_cvt_scalef32_sr_pk_fp4_f16 v0, v3, v4, v5 op_sel:[0,0,1,0]", add, 1),
        ("v_cvt_scalef32_sr_fp8_f32 v0, v3, v4, v5 op_sel:[0,0,1,0]", add, 1),
        ("v_cvt_scalef32_sr_bf8_f16 v0, v3, v4, v5 op_sel:[0,0,1,0]", add, 1),
        ("v_cvt_scalef32_pk_fp8_f16 v0, v3, v4", add, 0),
        ("v_cvt_scalef32_pk_fp8_f16 v0, v3, v4 op_sel:[0,0,1]", add, 1),
    ];
    assert_needs(&pairs.map(|(first, second, need)| (first, second, [LACKS, LACKS, LACKS, need])));
}

/// What may follow a product that adds to a[32..] and writes a[0..]. The third to the fifth add to a part of its result.
const FOLLOWERS: [&str; 8] = [
    "v_accvgpr_read_b32 v0, a0",
    "v_mfma_f32_4x4x1f32 a[64:67], a0, v0, a[64:67]",
    "v_mfma_f32_32x32x4f16 a[64:95], v[0:1], v[2:3], a[0:31]",
    "v_mfma_f32_32x32x1f32 a[64:95], v0, v1, a[0:31]",
    "v_mfma_f64_16x16x4f64 a[64:71], v[0:1], v[2:3], a[2:9]",
    "ds_write_b32 v0, a0",
    "v_accvgpr_write_b32 a0, 0",
    "v_accvgpr_write_b32 a32, 0",
];

#[test]
fn products_need_wait_states_by_their_passes() {
    let product = |name: &str, factor: usize, sums: usize| {
        let (factor, last) = (format!("v[8:{}]", 7 + factor), sums - 1);
        format!("v_mfma_{name} a[0:{last}], {factor}, {factor}, a[32:{}]", 32 + last)
    };
    const NO: [u8; 8] = [LACKS; 8];
    // For each chip, the wait states before each follower.
    #[rustfmt::skip]
    let products = [
        (product("f32_4x4x4f16", 2, 4), [
            [4, 4, 2, 2, LACKS, LACKS, 1, 0], [5, 5, 2, 2, 3, 5, 5, 1], [5, 5, 3, 3, 3, 5, 5, 1], [5, 5, 4, 3, 3, 5, 5, 1],
        ]),
        (product("f32_16x16x16f16", 2, 4), [
            [10, 4, 2, 2, LACKS, LACKS, 7, 5], [11, 11, 8, 8, 9, 11, 11, 7], [7, 7, 5, 5, 5, 7, 7, 3], [8, 8, 6, 6, 6, 8, 8, 3],
        ]),
        (product("f32_32x32x8f16", 2, 16), [
            [18, 4, 2, 2, LACKS, LACKS, 15, 13], [19, 19, 16, 16, 17, 19, 19, 15], [11, 11, 9, 9, 9, 11, 11, 7],
            [12, 12, 10, 10, 10, 12, 12, 7],
        ]),
        (product("f32_16x16x4f16", 2, 16), [
            [10, 4, 2, 2, LACKS, LACKS, 7, 5], [11, 11, 8, 8, 9, 11, 11, 7], [11, 11, 9, 9, 9, 11, 11, 7],
            [12, 12, 10, 10, 10, 12, 12, 7],
        ]),
        (product("f32_16x16x4f32", 1, 4), [
            [10, 4, 2, 2, LACKS, LACKS, 7, 5], [11, 11, 8, 8, 9, 11, 11, 7], [10, 10, 0, 8, 8, 10, 10, 0], [10, 10, 0, 8, 8, 10, 10, 0],
        ]),
        (product("f64_4x4x4f64", 2, 2), [NO, [6, 6, 0, 0, 0, 9, 6, 0], [6, 6, 0, 4, 0, 9, 6, 0], [6, 6, 0, 4, 0, 9, 6, 0]]),
        (product("f64_16x16x4f64", 2, 8), [
            NO, [11, 11, 0, 0, 9, 18, 11, 0], [11, 11, 0, 9, 9, 18, 11, 0], [19, 19, 0, 17, 17, 18, 11, 0],
        ]),
        (product("f32_16x16x128_f8f6f4", 8, 4), [NO, NO, NO, [12, 12, 10, 10, 10, 12, 12, 7]]),
        (product("f32_16x16x128_f8f6f4", 4, 4) + " cbsz:4 blgp:4", [NO, NO, NO, [8, 8, 6, 6, 6, 8, 8, 3]]),
        (product("f32_32x32x64_f8f6f4", 8, 16), [NO, NO, NO, [20, 20, 18, 18, 18, 20, 20, 15]]),
    ];
    for (first, needs) in &products {
        let pair = |(index, second)| (first.as_str(), second, needs.map(|row| row[index]));
        assert_needs(&Vec::from_iter(FOLLOWERS.into_iter().enumerate().map(pair)));
    }
}

#[test]
fn only_the_shortest_products_wait_to_add_to_their_own_result() {
    let twice = |product, needs| (product, product, needs);
    assert_needs(&[
        twice("v_mfma_f32_4x4x4f16 a[0:3], v[0:1], v[2:3], a[0:3]", [0, 0, 2, 2]),
        twice("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", [0, 0, 0, 2]),
        twice("v_mfma_f64_4x4x4f64 a[0:1], v[0:1], v[2:3], a[0:1]", [LACKS, 4, 4, 4]),
        twice("v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]", [0; 4]),
        twice("v_mfma_f64_16x16x4f64 a[0:7], v[0:1], v[2:3], a[0:7]", [LACKS, 0, 0, 0]),
        twice("v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6", [LACKS, LACKS, 0, 0]),
    ]);
}

#[test]
fn a_product_in_between_counts_for_the_passes_that_it_waits() {
    let [first, second] =
        ["a[0:3]", "a[4:7]"].map(|sums| format!("v_mfma_f32_16x16x16f16 {sums}, v[0:1], v[2:3], {sums}"));
    assert_needs(&[(&format!("{first}; {second}"), "v_accvgpr_read_b32 v8, a0", [2, 3, 3, 4])]);
}

#[test]
fn packed_arithmetic_in_between_waits_for_the_matrix_unit() {
    let product = "v_mfma_f32_16x16x16f16 v[4:7], v[0:1], v[2:3], v[4:7]";
    let between = |arithmetic| format!("{product}; {arithmetic} v[8:9], v[8:9], v[10:11]");
    let read = "v_mov_b32 v12, v4";
    assert_needs(&[
        (&between("v_pk_add_f32"), read, [LACKS, 1, 1, 2]),
        (&between("v_add_f64"), read, [LACKS, 10, 6, 7]),
    ]);
}

#[test]
fn wait_states_are_counted_along_the_path_that_a_wave_takes() {
    let (first, second) = ("v_readfirstlane_b32 s4, v0", "global_load_dword v1, v0, s[4:5]");
    let is_short = |lines: String| !kinds(Chip::Gfx90a, &lines).is_empty();
    assert!(is_short(format!("{first}; s_nop 3; {second}")));
    assert!(!is_short(format!("{first}; s_nop 4; {second}")));
    assert!(is_short(format!("{first}; s_cbranch_execz over; s_nop 7; over: {second}")));
    assert!(!is_short(format!("{first}; s_cbranch_execnz over; s_nop 7; over: {second}")));
    let looped = |turns| {
        format!(
            "s_mov_b32 s8, 0; top: {second}; s_add_u32 s8, s8, 1; s_cmp_lt_u32 s8, {turns}; {first}; s_cbranch_scc1 top"
        )
    };
    assert_eq!([1, 2].map(|turns| is_short(looped(turns))), [false, true]);
}

#[test]
fn a_missing_wait_state_names_both_instructions_and_the_counts() {
    let found = findings(Chip::Gfx942, "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], 0; s_nop 1; v_mov_b32 v0, v5");
    let [finding] = &found[..] else { panic!("{found:?}") };
    let message = "missing wait state: this reads v5 from a matrix instruction, which needs 7 between them and has 2";
    assert_eq!(finding.to_string().lines().next(), Some(message));
    let mnemonics = finding.sites.iter().filter_map(|site| site.instruction.split(' ').next());
    assert_eq!(Vec::from_iter(mnemonics), ["v_mov_b32_e32", "v_mfma_f32_16x16x16_f16"]);
}

#[test]
fn the_packed_fma_that_gfx950_gets_wrong_is_reported_there() {
    let fma = "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1]";
    assert_eq!(kinds(Chip::Gfx950, &format!("{fma} op_sel:[0,1,0]")), [FindingKind::Erratum]);
    assert_eq!(kinds(Chip::Gfx942, &format!("{fma} op_sel:[0,1,0]")), []);
    for sound in [fma, &format!("{fma} op_sel_hi:[1,0,1]"), "v_pk_fma_f16 v0, v1, v2, v0 op_sel:[0,1,0]"] {
        assert_eq!(kinds(Chip::Gfx950, sound), [], "{sound}");
    }
}
