//! What gfx11 and gfx12 do differently, in assembly.

use crate::handwritten::{kinds, run, run_on_registers};
use crate::llvm::assemble;
use crate::object_file::{DESCRIPTOR, KERNEL, object_file};
use crate::support::RDNA;
use Chip::{Gfx1100, Gfx1102, Gfx1201};
use wavetile_emulator::{Banks, Chip, CodeObject, FindingKind, Launch, Memory, Options, Report, Resource, launch};

#[test]
fn a_generic_object_runs_on_its_members_alone() {
    let members =
        |generic| Chip::all().iter().filter(|chip| chip.runs(generic)).map(|chip| chip.name()).collect::<Vec<_>>();
    let gfx11 = "gfx11-generic gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153";
    assert_eq!(members(Chip::Gfx11Generic).join(" "), gfx11);
    assert_eq!(members(Chip::Gfx12Generic), ["gfx12-generic", "gfx1200", "gfx1201"]);
    assert_eq!(members(Gfx1100), ["gfx1100"]);
    assert!(Chip::all().iter().all(|&chip| Chip::from_name(chip.name()) == Some(chip)));
}

#[test]
fn the_halves_of_a_dual_instruction_read_before_either_writes() {
    for chip in RDNA {
        let mut lanes = [[0, 0, 0, 0, 5, 7]; 32];
        run_on_registers(chip, &mut lanes, "v_dual_mov_b32 v4, v5 :: v_dual_add_nc_u32 v5, 1, v4");
        assert_eq!(lanes[31][4..], [7, 6], "{chip}");
    }
}

#[test]
fn a_half_of_a_register_leaves_the_other_alone() {
    for chip in RDNA {
        let mut lanes = [[0, 0, 0, 0, 0x4000_3c00, 0x1111_2222, 0x4200_3333]; 32];
        let lines = "v_fmac_f16 v6.h, v4.h, v4.h; v_swap_b16 v5.l, v5.h; v_add_f16 v4.l, v4.h, v4.l";
        run_on_registers(chip, &mut lanes, lines);
        assert_eq!(lanes[0][4..], [0x4000_4200, 0x2222_1111, 0x4700_3333], "{chip}");
    }
}

#[test]
fn dpp_moves_the_source_of_a_conversion_to_fp8() {
    let mut lanes: [_; 32] = std::array::from_fn(|lane| [0, 0, 0, 0, ((1 + lane % 2) as f32).to_bits(), 0, 7]);
    run_on_registers(Gfx1201, &mut lanes, "v_cvt_sr_fp8_f32_e64_dpp v6, v4, v5 quad_perm:[1,0,3,2] bank_mask:1");
    assert_eq!([0, 1, 4].map(|lane| lanes[lane][6]), [0x40, 0x38, 7]);
}

#[test]
fn a_handover_needs_its_wait_and_both_of_gfx11s_invalidations() {
    let found = |chip, [id, scope, returns]: [&str; 3], release: &str, acquire: &str| {
        let wait = if chip == Gfx1100 { "s_waitcnt vmcnt(0)" } else { "s_wait_loadcnt 0" };
        let lines = format!(
            "v_lshlrev_b32 v1, 4, v0; v_mov_b32 v2, 1020; v_mov_b32 v3, 1; v_mov_b32 v4, v0; s_cmp_eq_u32 {id}, 0; \
             s_cbranch_scc0 reader; global_store_b128 v1, v[4:7], s[4:5] {scope}; {release}; \
             global_atomic_add_u32 v2, v3, s[4:5] {scope}; s_endpgm; \
             reader: global_atomic_add_u32 v8, v2, v3, s[4:5] {returns} {scope}; {wait}; {acquire}; \
             global_load_b32 v8, v1, s[4:5]"
        );
        kinds(run(chip, [2, 32], &lines))
    };
    let (gfx11, gfx12) = (["s2", "", "glc"], ["ttmp9", "scope:SCOPE_DEV", "th:TH_ATOMIC_RETURN"]);
    for (chip, words, release, acquire, is_sound) in [
        (Gfx1100, gfx11, "s_waitcnt_vscnt null, 0", "buffer_gl1_inv; buffer_gl0_inv", true),
        (Gfx1100, gfx11, "s_waitcnt_vscnt null, 0", "buffer_gl0_inv; buffer_gl1_inv", true),
        (Gfx1100, gfx11, "s_waitcnt_vscnt null, 0", "buffer_gl1_inv", false),
        (Gfx1201, gfx12, "s_wait_storecnt 0", "global_inv scope:SCOPE_DEV", true),
        (Gfx1201, gfx12, "s_nop 0", "global_inv scope:SCOPE_DEV", false),
    ] {
        let expected = if is_sound { vec![] } else { vec![FindingKind::Race] };
        assert_eq!(found(chip, words, release, acquire), expected, "{chip}: {release}, {acquire}");
    }
}

#[test]
fn a_barrier_is_signalled_once() {
    let lines = "s_barrier_signal -1; s_barrier_signal -1; s_barrier_wait -1";
    assert_eq!(kinds(run(Gfx1201, [1, 64], lines)), [FindingKind::BarrierMismatch]);
}

#[test]
fn the_upper_half_of_vcc_is_no_part_of_a_mask() {
    let lines = "s_mov_b32 vcc_hi, 9; v_cmp_gt_u32 vcc_lo, 0, v0; s_cbranch_vccnz 1; v_mov_b32 v4, vcc_hi; \
                 v_cmpx_gt_u32 3, v0; v_mov_b32 v5, vcc_lo; s_mov_b32 exec_lo, -1";
    for chip in RDNA {
        let mut lanes = [[1; 6]; 32];
        run_on_registers(chip, &mut lanes, lines);
        assert_eq!([2, 3].map(|lane| [lanes[lane][4], lanes[lane][5]]), [[9, 0], [9, 1]], "{chip}");
    }
}

#[test]
fn the_descriptor_chooses_the_range_check() {
    for chip in RDNA {
        let stored = |stride: u32, last_word: u32, address: &str| {
            let descriptor = format!("s_or_b32 s5, s5, {stride} << 16; s_mov_b32 s6, 20; s_mov_b32 s7, {last_word}");
            let lines = format!("{descriptor}; s_mov_b32 s8, 8; v_mov_b32 v2, 1; buffer_store_b32 v2, {address}");
            run(chip, [1, 32], &lines).unwrap().iter().sum::<u32>()
        };
        assert_eq!(stored(0, 0x3100_4000, "v1, s[4:7], null offen"), 5, "{chip}");
        assert_eq!(stored(0, 0x3100_4000, "v1, s[4:7], s8 offen"), 3, "{chip}");
        assert_eq!(stored(0, 0x2100_4000, "v1, s[4:7], null offen"), 32, "{chip}");
        assert_eq!(stored(4, 0x1100_4000, "v0, s[4:7], null idxen offset:4"), 20, "{chip}");
        assert_eq!(stored(4, 0x0100_4000, "v0, s[4:7], null idxen"), 20, "{chip}");
        assert_eq!(stored(4, 0x0100_4000, "v0, s[4:7], null idxen offset:4"), 0, "{chip}");
        assert_eq!(stored(0, 0x3000_0000, "v1, s[4:7], null offen"), 0, "{chip}");
        // CDNA's usual word.
        assert_eq!(stored(0, 0x0002_0000, "v1, s[4:7], null offen"), 0, "{chip}");
    }
}

#[test]
fn a_transposing_load_gives_each_of_eight_lanes_a_column() {
    let fill = "v_lshlrev_b32 v1, 4, v0; v_mul_u32_u24 v4, 0x80008, v0; v_add_nc_u32 v4, 0x10000, v4; \
                v_add_nc_u32 v5, 0x20002, v4; v_add_nc_u32 v6, 0x20002, v5; v_add_nc_u32 v7, 0x20002, v6; \
                global_store_b128 v1, v[4:7], s[4:5]";
    let lines = format!(
        "{fill}; global_load_tr_b128 v[4:7], v1, s[4:5]; s_wait_loadcnt 0; global_store_b128 v1, v[4:7], s[4:5]"
    );
    let words = run(Gfx1201, [1, 32], &lines).unwrap();
    let halves: &[u16] = bytemuck::cast_slice(&words[..128]);
    assert_eq!(halves[8 * 9..][..8], [65, 73, 81, 89, 97, 105, 113, 121]);
}

#[test]
fn loads_stores_lds_and_scalars_are_counted_apart() {
    let (load, other, store) =
        ("global_load_b32 v2, v1, s[4:5]", "global_load_b32 v3, v1, s[4:5]", "global_store_b32 v1, v0, s[4:5]");
    let (lds, scalar) = ("ds_store_b32 v1, v0; ds_load_b32 v2, v1", "s_load_b32 s8, s[4:5], 0");
    let half = "global_load_d16_hi_b16 v2, v1, s[4:5]";
    for (chip, lines, is_sound) in [
        (Gfx1100, format!("{load}; {other}; s_waitcnt vmcnt(1)"), true),
        (Gfx1100, format!("{load}; {store}; s_waitcnt vmcnt(1)"), false),
        (Gfx1100, format!("{load}; s_waitcnt_vscnt null, 0"), false),
        // CDNA's `vmcnt(0)`.
        (Gfx1100, format!("{load}; s_waitcnt 0xf70"), false),
        (Gfx1100, format!("{lds}; {scalar}; s_waitcnt lgkmcnt(1)"), false),
        (Gfx1100, format!("{load}; {load}; s_waitcnt vmcnt(0)"), true),
        (Gfx1100, format!("{half}; v_mov_b16 v2.l, 1; s_waitcnt vmcnt(0)"), false),
        (Gfx1201, format!("{load}; {other}; s_wait_loadcnt 1"), true),
        (Gfx1201, format!("{load}; {store}; s_wait_loadcnt 1; s_wait_storecnt 0"), false),
        (Gfx1201, format!("{load}; {other}; s_wait_loadcnt_dscnt 0x100"), true),
        (Gfx1201, format!("{load}; s_wait_storecnt_dscnt 0"), false),
        (Gfx1201, format!("{lds}; s_wait_dscnt 0"), true),
        (Gfx1201, format!("{lds}; s_wait_kmcnt 0"), false),
        (Gfx1201, format!("{scalar}; s_wait_dscnt 0; v_mov_b32 v2, s8"), false),
        (Gfx1201, format!("{load}; {load}; s_wait_loadcnt 0"), false),
        (Gfx1201, format!("{half}; v_mov_b16 v2.l, 1; s_wait_loadcnt 0"), false),
        (Gfx1201, format!("{half}; global_load_d16_b16 v2, v1, s[4:5]; s_wait_loadcnt 0"), true),
        (Gfx1201, format!("{half}; {half}; s_wait_loadcnt 0"), false),
        (Gfx1201, format!("{load}; s_waitcnt 0xf70"), true),
        (Gfx1201, format!("s_setreg_imm32_b32 hwreg(26, 0, 2), 2; {load}; s_wait_loadcnt 0"), true),
    ] {
        let found = kinds(run(chip, [1, 32], &format!("{lines}; v_dual_mov_b32 v4, v1 :: v_dual_mov_b32 v5, v2")));
        assert_eq!(found, if is_sound { vec![] } else { vec![FindingKind::MissingWait] }, "{chip}: {lines}");
    }
}

fn launched(image: &[u8], options: &Options) -> Result<Report, String> {
    let work = Launch { grid: [1, 1, 1], block: [48, 1, 1], dynamic_lds: 0, args: &[0; 8] };
    let object = CodeObject::parse(image).unwrap();
    launch(&Memory::new(), object.kernel(KERNEL).unwrap(), &work, options).map_err(|error| error.to_string())
}

#[test]
fn waves_of_64_and_estimates_are_refused() {
    for chip in RDNA {
        let (mut image, mut options) = (object_file(chip, &assemble(chip, "s_endpgm")), Options::default());
        options.estimate = Some(8);
        assert!(launched(&image, &options).unwrap_err().ends_with(&format!("none for {chip}")));
        image[DESCRIPTOR + 57] = 0;
        assert!(launched(&image, &Options::default()).unwrap_err().contains("built for waves of 64"));
    }
}

#[test]
fn the_profile_counts_32_lanes_and_each_familys_phases() {
    // Lanes 4 to 7 are on the banks of lanes 0 to 3, and lanes 20 to 23 on the others.
    let lines = "v_and_b32 v1, 3, v0; v_bfe_u32 v2, v0, 2, 1; v_bfe_u32 v3, v0, 4, 1; v_lshlrev_b32 v1, 4, v1; \
                 v_lshl_or_b32 v1, v2, 7, v1; v_lshl_or_b32 v1, v3, 6, v1; ds_load_b128 v[4:7], v1; s_endpgm";
    for (chip, conflicts) in [(Gfx1100, 0), (Gfx1201, 6)] {
        let mut options = Options::default();
        options.profile = true;
        let report = launched(&object_file(chip, &assemble(chip, &lines.replace(';', "\n"))), &options).unwrap();
        let load = &report.profile.unwrap().instructions[6];
        assert_eq!(
            (load.counts.lanes, load.counts.active_lanes, load.counts.lds_conflicts),
            (64, 48, conflicts),
            "{chip}"
        );
        assert!(!load.phases_assumed && Banks::new(chip, true, 16).assumed);
    }
}

#[test]
fn occupancy_is_that_of_a_pair_of_compute_units() {
    let occupancy = |chip, vgprs: u8, lds| {
        let mut image = object_file(chip, &assemble(chip, "s_endpgm"));
        image[DESCRIPTOR + 48] = vgprs / 8 - 1;
        let found = CodeObject::parse(&image).unwrap().kernels()[0].occupancy(128, lds);
        (found.waves_per_simd, found.limited_by)
    };
    assert_eq!(occupancy(Gfx1100, 96, 0), (16, Resource::Slots));
    assert_eq!([Gfx1100, Gfx1102].map(|chip| occupancy(chip, 216, 0).0), [7, 4]);
    assert_eq!(occupancy(Gfx1201, 96, 63 << 10), (2, Resource::Lds));
}

#[test]
fn lds_is_pooled_in_wgp_mode_alone_and_given_out_by_the_kibibyte() {
    let workgroups = |is_pooled: bool, lds| {
        let mut image = object_file(Gfx1201, &assemble(Gfx1201, "s_endpgm"));
        (image[DESCRIPTOR + 48], image[DESCRIPTOR + 51]) = (0, u8::from(is_pooled) << 5);
        let object = CodeObject::parse(&image).unwrap();
        object.kernels()[0].occupancy(128, lds - object.kernels()[0].metadata().lds_bytes).workgroups_per_cu
    };
    assert_eq!([workgroups(true, 40 << 10), workgroups(false, 40 << 10), workgroups(true, 12_800)], [3, 2, 9]);
}

#[test]
fn a_wave_knows_its_workgroup_in_three_dimensions() {
    // The last wave of one workgroup traps. gfx11 has the ids after the user SGPRs, and the wave's number after them.
    let gfx11 = "s_bfe_u32 s9, s5, 0x50014; s_mov_b32 s6, s2; s_mov_b32 s7, s3; s_mov_b32 s8, s4";
    let gfx12 =
        "s_bfe_u32 s9, ttmp8, 0x50019; s_mov_b32 s6, ttmp9; s_and_b32 s7, ttmp7, 0xffff; s_lshr_b32 s8, ttmp7, 16";
    let test = "s_lshl4_add_u32 s6, s6, s7; s_lshl4_add_u32 s6, s6, s8; s_lshl4_add_u32 s6, s6, s9; \
                s_cmp_lg_u32 s6, 0x3211; s_cbranch_scc1 1; s_trap 2; s_endpgm";
    for (chip, ids) in [(Gfx1100, gfx11), (Gfx1201, gfx12)] {
        let mut image = object_file(chip, &assemble(chip, &format!("{ids}; {test}").replace(';', "\n")));
        image[DESCRIPTOR + 53] = 7;
        let (object, args) = (CodeObject::parse(&image).unwrap(), &[0; 8]);
        let work = Launch { grid: [4, 4, 4], block: [64, 1, 1], dynamic_lds: 0, args };
        let error = launch(&Memory::new(), &object.kernels()[0], &work, &Options::default()).unwrap_err();
        assert!(error.to_string().contains("workgroup (3, 2, 1), wave 1"), "{error}");
    }
}

#[test]
fn m0_indexes_vgprs_and_the_mode_has_instructions_of_its_own() {
    let lines = "s_mov_b32 m0, 2; v_movrelsd_b32 v4, v5; v_movrels_b32 v4, v3; s_round_mode 1; v_add_f32 v8, 1.0, v8; \
                 s_round_mode 0; s_denorm_mode 0; v_mul_f32 v9, 1.0, v9";
    for chip in RDNA {
        let mut lanes = [[0, 0, 0, 0, 4, 5, 6, 7, 1, 1]; 32];
        run_on_registers(chip, &mut lanes, lines);
        assert_eq!(lanes[0][4..], [5, 5, 7, 7, 1f32.next_up().to_bits(), 0], "{chip}");
    }
}
