//! What hand-written kernels do and compilers do not.

use crate::llvm::assemble;
use crate::object_file::{DESCRIPTOR, KERNEL, object_file};
use crate::support::CDNA;
use wavetile_emulator::{Chip, CodeObject, Error, Finding, FindingKind, Launch, Memory, Options, launch};

const WORDS: usize = 256;

/// Runs lines of assembly, separated by `;`, under the checker, and returns the buffer. It starts as zeros, and its
/// address is in s[4:5]. s2 is the workgroup's number, v0 the lane's, and v1 four times that.
pub fn run(chip: Chip, shape: [u32; 2], lines: &str) -> Result<[u32; WORDS], Vec<Finding>> {
    let mut words = [0; WORDS];
    run_on(chip, shape, &mut words, lines).map(|()| words)
}

fn run_on(chip: Chip, [workgroups, threads]: [u32; 2], words: &mut [u32], lines: &str) -> Result<(), Vec<Finding>> {
    let wait = if chip.runs(Chip::Gfx12Generic) { "s_wait_kmcnt 0" } else { "s_waitcnt lgkmcnt(0)" };
    let start = format!("s_load_dwordx2 s[4:5], s[0:1], 0; v_lshlrev_b32 v1, 2, v0; {wait}");
    let code = assemble(chip, &format!("{start}; {lines}; s_endpgm").replace(';', "\n"));
    let (object, memory) = (CodeObject::parse(&object_file(chip, &code)).unwrap(), Memory::new());
    let buffer = memory.alloc(size_of_val(words) as u64).unwrap();
    memory.write(buffer, bytemuck::cast_slice(words)).unwrap();
    let mut options = Options::default();
    (options.check, options.threads) = (true, 1);
    let work = Launch { grid: [workgroups, 1, 1], block: [threads, 1, 1], dynamic_lds: 0, args: &buffer.to_le_bytes() };
    match launch(&memory, object.kernel(KERNEL).unwrap(), &work, &options) {
        Ok(_) => memory.read(buffer, bytemuck::cast_slice_mut(words)).unwrap(),
        Err(Error::Fault { findings, .. }) => return Err(findings),
        Err(error) => panic!("{error}"),
    }
    Ok(())
}

/// Runs lines on one wave of RDNA, whose lanes' VGPRs from v4 on come from `lanes` and go back there.
pub fn run_on_registers<const COUNT: usize>(chip: Chip, lanes: &mut [[u32; COUNT]; 32], lines: &str) {
    let each = |line: &dyn Fn(usize) -> String| -> String {
        (4..COUNT).map(|register| format!("{}, s[4:5] offset:{};", line(register), 4 * register)).collect()
    };
    let (loads, stores) =
        (each(&|it| format!("global_load_b32 v{it}, v1")), each(&|it| format!("global_store_b32 v1, v{it}")));
    let all = format!("v_mul_u32_u24 v1, {COUNT}, v1; {loads} s_wait_idle; {lines}; {stores}");
    run_on(chip, [1, 32], lanes.as_flattened_mut(), &all).unwrap();
}

#[test]
fn a_buffers_records_are_bytes_unless_the_access_has_an_index() {
    for chip in CDNA {
        let stored = |store: &str| {
            let descriptor = "s_or_b32 s5, s5, 4 << 16; s_mov_b32 s6, 40; s_mov_b32 s7, 0x20000";
            let words = run(chip, [1, 64], &format!("{descriptor}; v_mov_b32 v2, 1; {store}")).unwrap();
            words.iter().sum::<u32>()
        };
        assert_eq!(stored("buffer_store_dword v2, v1, s[4:7], 0 offen"), 10, "{chip}");
        assert_eq!(stored("buffer_atomic_add v2, v1, s[4:7], 0 offen"), 10, "{chip}");
        assert_eq!(stored("buffer_store_dword v2, v0, s[4:7], 0 idxen"), 40, "{chip}");
    }
}

#[test]
fn indexing_reaches_agprs() {
    let write = "v_mov_b32 v2, 7; s_nop 2; s_set_gpr_idx_on 3, gpr_idx(DST); v_accvgpr_write_b32 a1, v2";
    let read = "s_set_gpr_idx_on 4, gpr_idx(SRC0); s_nop 2; v_accvgpr_read_b32 v3, a0; s_set_gpr_idx_off";
    let stores = "v_accvgpr_read_b32 v4, a4; s_nop 2; global_store_dword v1, v3, s[4:5]; \
                  global_store_dword v1, v4, s[4:5] offset:4";
    for chip in CDNA {
        assert_eq!(run(chip, [1, 1], &format!("{write}; {read}; {stores}")).unwrap()[..2], [7, 7], "{chip}");
    }
}

pub fn kinds(outcome: Result<[u32; WORDS], Vec<Finding>>) -> Vec<FindingKind> {
    outcome.err().iter().flatten().map(|finding| finding.kind).collect()
}

#[test]
fn vskip_drops_vector_instructions_and_no_scalar_one() {
    let set_mode = |bit: u32| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), {bit}; s_nop 1");
    for (set, skips) in [
        ("s_setvskip 2, 1", true),
        ("s_setvskip 2, 33", true),
        ("s_setvskip 2, 0", false),
        (&set_mode(1), true),
        (&set_mode(0), false),
    ] {
        let lines = format!(
            "v_mov_b32 v2, 5; {set}; v_mov_b32 v2, 6; global_store_dword v1, v2, s[4:5];
             s_getreg_b32 s6, hwreg(HW_REG_MODE, 28, 1); s_setvskip 0, 0; v_mov_b32 v3, s6;
             global_store_dword v1, v2, s[4:5] offset:4; global_store_dword v1, v3, s[4:5] offset:8"
        );
        for chip in CDNA {
            let words = run(chip, [1, 1], &lines).unwrap();
            assert_eq!(words[..3], if skips { [0, 5, 1] } else { [6, 6, 0] }, "{chip}: {set}");
        }
    }
}

#[test]
fn a_skipped_load_does_not_count_towards_a_wait() {
    let found = |skips: u32| {
        let second = format!("s_setvskip {skips}, 0; global_load_dword v3, v1, s[4:5]; s_setvskip 0, 0");
        let lines = format!("global_load_dword v2, v1, s[4:5]; {second}; s_waitcnt vmcnt(1); v_mov_b32 v4, v2");
        kinds(run(Chip::Gfx942, [1, 64], &lines))
    };
    assert_eq!([0, 1].map(found), [vec![], vec![FindingKind::MissingWait]]);
}

#[test]
fn the_checker_follows_a_products_scales() {
    let found = |load: &str, select: &str| {
        let ones = (8..12).map(|register| format!("v_mov_b32 v{register}, 0x22222222;")).collect::<String>();
        let lines = format!(
            "{ones} v_mov_b32 v2, 127; ds_write_b8 v1, v2; {load}; s_nop 1;
             v_mfma_scale_f32_16x16x128_f8f6f4 v[4:7], v[8:11], v[8:11], 0, v2, v3 {select} cbsz:4 blgp:4;
             s_nop 7; global_store_dword v1, v4, s[4:5]"
        );
        kinds(run(Chip::Gfx950, [1, 64], &lines))
    };
    let awaited = "ds_read_b32 v3, v1; s_waitcnt lgkmcnt(0)";
    assert_eq!(found(awaited, ""), []);
    assert_eq!(found(awaited, "op_sel:[0,1,0]"), [FindingKind::Uninitialised]);
    assert_eq!(found("ds_read_b32 v3, v1", ""), [FindingKind::MissingWait]);
}

#[test]
fn a_barrier_ignores_a_mask_and_not_a_branch() {
    let found = |lines: &str| kinds(run(Chip::Gfx942, [2, 128], &format!("{lines}; s_barrier")));
    let compare = "v_cmp_gt_u32 vcc, 32, v0";
    for mask in [
        "s_mov_b32 s6, -1; s_mov_b32 s7, 0; s_mov_b64 exec, s[6:7]",
        "s_bfm_b64 exec, s2, 0",
        &format!("{compare}; s_and_saveexec_b64 s[6:7], vcc; s_mov_b64 exec, 1"),
    ] {
        assert_eq!(found(mask), [], "{mask}");
    }
    for branch in [
        &format!("{compare}; s_and_saveexec_b64 s[6:7], vcc"),
        &format!("{compare}; s_mov_b64 s[6:7], vcc; s_mov_b64 exec, s[6:7]"),
        "s_and_b64 s[6:7], exec, 1; s_mov_b64 exec, s[6:7]",
        "v_cmpx_gt_u32 vcc, 32, v0",
        "v_cmpx_gt_u32 vcc, 32, v0; s_mov_b32 exec_hi, 0",
    ] {
        assert_eq!(found(branch), [FindingKind::BarrierMismatch], "{branch}");
    }
}

/// The first of three workgroups fills 128 words and sets a flag. Each waits for it, and adds to them.
const FILLS_THEN_ADDS: &str = "
    v_mov_b32 v2, 5; s_mov_b32 s6, 3; s_cmp_lg_u32 s2, 0; s_cbranch_scc1 poll;
    global_store_dword v1, v2, s[4:5] sc0 sc1; s_waitcnt vmcnt(0); s_barrier;
    v_readfirstlane_b32 s7, v0; s_cmp_lg_u32 s7, 0; s_cbranch_scc1 add; s_store_dword s6, s[4:5], 512 glc; s_branch add;
    poll: s_load_dword s7, s[4:5], 512 glc; s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s7, 0; s_cbranch_scc1 poll;
    add: global_atomic_add v1, v2, s[4:5]";

#[test]
fn what_passes_the_caches_is_handed_over_without_fences() {
    let counts_down = "s_barrier; v_readfirstlane_b32 s7, v0; s_cmp_lg_u32 s7, 0; s_cbranch_scc1 end; s_atomic_dec s6, s[4:5], 512; end:";
    for chip in [Chip::Gfx942, Chip::Gfx950] {
        let words = run(chip, [3, 128], &format!("{FILLS_THEN_ADDS}; {counts_down}")).unwrap();
        assert_eq!((&words[..128], words[128]), (&[20; 128][..], 0));
        let reads = FILLS_THEN_ADDS.replace("global_atomic_add v1, v2, s[4:5]", "global_load_dword v3, v1, s[4:5] sc1");
        assert_eq!(run(chip, [3, 128], &reads).unwrap()[..128], [5; 128]);
    }
}

#[test]
fn a_handover_without_fences_needs_each_of_its_steps() {
    let (unordered, unawaited) = ("nothing orders", "no s_waitcnt lies between");
    let only_one_waits = "v_readfirstlane_b32 s7, v0; s_cmp_lg_u32 s7, 0; s_cbranch_scc1 on; s_waitcnt vmcnt(0); on:";
    for (step, broken, message) in [
        ("sc0 sc1", "sc0", unordered),
        ("s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)", unawaited),
        ("s_waitcnt vmcnt(0); s_barrier", "s_barrier; s_waitcnt vmcnt(0)", unawaited),
        ("s_waitcnt vmcnt(0);", only_one_waits, unawaited),
        ("s_waitcnt vmcnt(0); s_barrier", "s_waitcnt vmcnt(0)", unordered),
        ("s6, s[4:5], 512 glc", "s6, s[4:5], 512", unordered),
        ("s7, s[4:5], 512 glc", "s7, s[4:5], 512", unordered),
        ("s_cbranch_scc1 poll;\n    global", "s_cbranch_scc1 add; global", unordered),
        ("global_atomic_add v1, v2, s[4:5]", "global_load_dword v3, v1, s[4:5]", unordered),
        ("global_atomic_add v1, v2, s[4:5]", "global_store_dword v1, v0, s[4:5] sc0 sc1", unordered),
    ] {
        assert_eq!(FILLS_THEN_ADDS.matches(step).count(), 1, "{step}");
        let found = run(Chip::Gfx942, [3, 128], &FILLS_THEN_ADDS.replace(step, broken)).expect_err(broken);
        assert!(
            found.iter().any(|it| it.kind == FindingKind::Race && it.message.contains(message)),
            "{broken}: {found:?}"
        );
    }
}

#[test]
fn the_descriptor_has_the_registers_that_the_metadata_leaves_out() {
    let registers = |chip: Chip, vgpr_blocks: u8, accum_blocks: u8| {
        let mut file = object_file(chip, &assemble(chip, "s_endpgm"));
        (file[DESCRIPTOR + 44], file[DESCRIPTOR + 48]) = (accum_blocks - 1, (vgpr_blocks - 1) | 3 << 6);
        let metadata = CodeObject::parse(&file).unwrap().kernels()[0].metadata().clone();
        [metadata.vgprs, metadata.agprs, metadata.sgprs]
    };
    assert_eq!(registers(Chip::Gfx950, 64, 64), [512, 256, 32]);
    assert_eq!(registers(Chip::Gfx90a, 5, 6), [40, 16, 32]);
    assert_eq!(registers(Chip::Gfx942, 5, 10), [40, 0, 32]);
    assert_eq!(registers(Chip::Gfx908, 5, 1), [20, 0, 32]);
}
