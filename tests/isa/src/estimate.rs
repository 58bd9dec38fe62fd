//! The estimate, on programs whose time follows from its constants.

use crate::llvm::assemble;
use crate::object_file::{DESCRIPTOR, KERNEL, object_file};
use Chip::{Gfx942, Gfx950};
use wavetile_emulator::{
    Bound, Chip, CodeObject, Error, Estimate, FindingKind, Launch, Memory, Options, Reason, launch,
};

const PRODUCT: &str = "v_mfma_f32_16x16x16_f16 a[0:3], v[2:3], v[4:5], a[0:3];";
/// Each lane of the launch has 16 bytes of its own at v[8:9], and the same again every s12 bytes.
const OWN_BYTES: &str = "s_lshl_b32 s6, s2, 12; v_lshl_add_u32 v8, v0, 4, s6; v_mov_b32 v9, 0; \
                         v_lshl_add_u64 v[8:9], v[8:9], 0, s[4:5]; s_mov_b32 s12, 1 << 20; s_mov_b32 s13, 0;";
const MOVE_ON: &str = "v_lshl_add_u64 v[8:9], v[8:9], 0, s[12:13];";

#[derive(Clone, Copy)]
struct Job {
    chip: Chip,
    units: u32,
    workgroups: u32,
    waves: u32,
    lds: u32,
    bytes: u64,
    preloads: bool,
}

const WAVE: Job = Job { chip: Gfx950, units: 256, workgroups: 1, waves: 1, lds: 0, bytes: 64 << 30, preloads: false };
const FULL: Job = Job { workgroups: 256, waves: 4, ..WAVE };

impl Job {
    /// Lines of assembly, separated by `;`. A buffer of zeros is at s[4:5], s2 is the workgroup's number and v0 the lane's.
    fn try_estimate(self, lines: &str) -> Result<Estimate, Error> {
        let text = format!("s_load_dwordx2 s[4:5], s[0:1], 0; s_waitcnt lgkmcnt(0); {lines}; s_endpgm");
        let mut file = object_file(self.chip, &assemble(self.chip, &text.replace(';', "\n")));
        file[DESCRIPTOR + 58] = self.preloads.into();
        let (object, memory, mut options) = (CodeObject::parse(&file)?, Memory::new(), Options::default());
        options.estimate = Some(self.units);
        let (grid, block, args) = ([self.workgroups, 1, 1], [64 * self.waves, 1, 1], memory.alloc(self.bytes)?);
        let work = Launch { grid, block, dynamic_lds: self.lds, args: &args.to_le_bytes() };
        Ok(launch(&memory, object.kernel(KERNEL)?, &work, &options)?.estimate.unwrap())
    }

    fn estimate(self, lines: &str) -> Estimate {
        self.try_estimate(lines).unwrap()
    }

    /// What one more `body` adds to a pass of a long loop.
    fn cycles_of(self, start: &str, body: &str) -> f64 {
        let with =
            |count: usize| cycles(&self.estimate(&format!("{start} {}", repeated(100_000, &body.repeat(count)))));
        (with(48) - with(32)) / 16.0 / 100_000.0
    }
}

fn repeated(passes: u32, body: &str) -> String {
    format!("s_mov_b32 s10, {passes}; 1: {body} s_add_i32 s10, s10, -1; s_cmp_lg_u32 s10, 0; s_cbranch_scc1 1b;")
}

fn cycles(estimate: &Estimate) -> f64 {
    estimate.microseconds * (1.0 - estimate.busy[&Bound::Launch]) * estimate.clock_mhz
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.02, "{value} is not about {expected}");
}

#[test]
fn an_instruction_takes_its_units_cycles() {
    let deep = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:15], v[16:23], a[0:3];";
    let tiny = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:11], v[16:19], a[0:3] cbsz:4 blgp:4;";
    let scaled = |product: &str, formats: &str| format!("v_mfma_scale_f32_{product}, v6, v7 {formats};");
    for (body, expected) in [
        ("s_mov_b32 s20, 0;", 4.0),
        ("s_nop 3;", 16.0),
        ("v_add_f32 v2, v3, v4;", 4.0),
        ("v_exp_f32 v2, v3;", 16.0),
        (PRODUCT, 16.0),
        ("v_mfma_f32_32x32x16_f16 a[0:15], v[4:7], v[8:11], a[0:15];", 32.0),
        (deep, 32.0),
        (tiny, 16.0),
        (&scaled("16x16x128_f8f6f4 a[0:3], v[8:11], v[16:19], a[0:3]", "cbsz:4 blgp:4"), 16.0),
        (&scaled("16x16x128_f8f6f4 a[0:3], v[8:13], v[16:19], a[0:3]", "cbsz:2 blgp:4"), 16.0),
        (&scaled("16x16x128_f8f6f4 a[0:3], v[8:11], v[16:23], a[0:3]", "cbsz:4"), 32.0),
        (&scaled("32x32x64_f8f6f4 a[0:15], v[8:11], v[16:19], a[0:15]", "cbsz:4 blgp:4"), 32.0),
        (&scaled("32x32x64_f8f6f4 a[0:15], v[8:15], v[16:23], a[0:15]", ""), 64.0),
        ("v_cvt_scalef32_pk_bf16_fp4 v2, v3, v4;", 4.0),
    ] {
        assert_near(WAVE.cycles_of("", body), expected);
    }
}

#[test]
fn two_vector_instructions_hide_behind_a_short_product_and_packed_ones_never_do() {
    let beside = |other: &str, count| WAVE.cycles_of("", &(PRODUCT.to_owned() + &other.repeat(count)));
    assert_near(beside("v_add_f32 v6, v7, v8;", 2), 16.0);
    assert_near(beside("v_add_f32 v6, v7, v8;", 3), 20.0);
    assert_near(beside("v_pk_add_f32 v[6:7], v[8:9], v[8:9];", 1), 16.0 + 12.0 + 4.0);
}

#[test]
fn waves_share_a_simd_only_when_there_are_more_than_four() {
    let of = |waves| Job { waves, ..WAVE }.cycles_of("", PRODUCT);
    assert_near(of(4), 16.0);
    assert_near(of(8), 32.0);
}

#[test]
fn lds_serves_its_banks_once_a_cycle() {
    for (chip, shift, expected) in [(Gfx942, 4, 32.0), (Gfx950, 4, 16.0), (Gfx950, 5, 32.0), (Gfx950, 8, 256.0)] {
        let (job, start) = (Job { chip, waves: 4, lds: 63 << 10, ..WAVE }, format!("v_lshlrev_b32 v1, {shift}, v0;"));
        assert_near(job.cycles_of(&start, "ds_read_b128 v[4:7], v1;"), expected);
        let estimate = job.estimate(&(start + &repeated(10_000, &"ds_read_b128 v[4:7], v1;".repeat(16))));
        assert_eq!((estimate.bound, estimate.stalls[0].reason), (Bound::Lds, Reason::LdsQueue));
    }
}

#[test]
fn a_barrier_waits_for_the_slowest_wave() {
    let turn = |test| format!("s_cmp_{test}_u32 s20, 0; s_cbranch_scc1 2f; s_sleep 100; 2:");
    let with = |between: &str| {
        let body = format!("{} {between} {} {between}", turn("eq"), turn("lg"));
        Job { waves: 2, ..WAVE }.estimate(&format!("v_readfirstlane_b32 s20, v0; {}", repeated(1000, &body)))
    };
    assert_near(cycles(&with("")), 6400e3);
    assert_near(cycles(&with("s_barrier;")), 2.0 * 6400e3);
    assert_near(with("s_barrier;").waiting[&Reason::Barrier], 0.5);
}

#[test]
fn a_wait_exposes_a_round_trip_and_is_named_as_the_stall() {
    let with = |left: u32| {
        let body = format!("global_load_dword v2, v[8:9], off; {MOVE_ON} s_waitcnt vmcnt({left});");
        WAVE.estimate(&format!("{OWN_BYTES} {}", repeated(10_000, &body.repeat(2))))
    };
    let (alone, paired) = (with(0), with(1));
    assert!((1.9..2.1).contains(&(cycles(&alone) / cycles(&paired))));
    let stall = &alone.stalls[0];
    assert_eq!(
        (alone.bound, stall.reason, &*stall.instruction),
        (Bound::Latency, Reason::Memory, "s_waitcnt vmcnt(0)")
    );
}

#[test]
fn workgroups_overlap_only_if_they_fit_together() {
    let rounds =
        |workgroups, lds| cycles(&Job { workgroups, lds, ..WAVE }.estimate(&repeated(1000, "s_sleep 100;"))) / 6400e3;
    for (workgroups, lds, expected) in
        [(256, 100, 1.0), (257, 100, 2.0), (512, 70, 1.0), (513, 70, 2.0), (256_000, 70, 500.0)]
    {
        assert_near(rounds(workgroups, lds << 10), expected);
    }
}

#[test]
fn a_few_short_workgroups_at_the_end_do_not_stand_for_the_long_ones() {
    let program = format!("s_cmp_ge_u32 s2, 99 * 256; s_cbranch_scc1 2f; {} 2:", repeated(1000, "s_sleep 100;"));
    assert_near(cycles(&Job { workgroups: 100 * 256, lds: 100 << 10, ..WAVE }.estimate(&program)), 99.0 * 6400e3);
}

#[test]
fn skipped_passes_cost_what_the_others_do() {
    let body = PRODUCT.repeat(8);
    let counted_up = |passes: u32| {
        let test = format!("v_add_u32 v1, 1, v1; v_cmp_gt_u32 vcc, {passes}, v1; s_cbranch_vccnz 1b");
        format!("v_mov_b32 v1, 0; 1: {body} {test}")
    };
    let nested = |passes: u32| {
        let test = format!("s_add_i32 s11, s11, 1; s_cmpk_lt_i32 s11, {}; s_cbranch_scc1 3b", passes / 100_000);
        format!("s_mov_b32 s11, 0; 3: {} {test}", repeated(100_000, &body))
    };
    let programs: [&dyn Fn(u32) -> String; 3] = [&|passes| repeated(passes, &body), &counted_up, &nested];
    for program in programs {
        let matrix_cycles = |it: &Estimate| it.busy[&Bound::MatrixUnit] * it.microseconds * it.clock_mhz;
        let [short, long] = [200_000, 2_000_000_000].map(|passes| WAVE.estimate(&program(passes)));
        assert!((4.0 * matrix_cycles(&long) / (128.0 * 2e9) - 1.0).abs() < 1e-5);
        assert_near(cycles(&long), 1e4 * cycles(&short));
    }
}

#[test]
fn a_full_card_slows_its_clock_and_stays_under_the_data_sheet() {
    let program = repeated(10_000, &PRODUCT.repeat(64));
    for (chip, units, peak) in [(Gfx942, 304, 2100.0), (Gfx950, 256, 2400.0)] {
        let [one, all] = [1, units].map(|workgroups| Job { chip, units, workgroups, ..FULL }.estimate(&program));
        assert_eq!((one.clock_mhz, all.bound), (peak, Bound::MatrixUnit));
        assert!(all.clock_mhz < 0.75 * peak && all.microseconds > 640_000.0 * 16.0 / all.clock_mhz);
    }
}

#[test]
fn a_stream_goes_at_the_rate_of_memory_whatever_its_hints() {
    for access in ["global_load_dwordx4 v[4:7], v[8:9], off", "global_store_dwordx4 v[8:9], v[4:7], off"] {
        let with =
            |hint| FULL.estimate(&format!("{OWN_BYTES} {}", repeated(50_000, &format!("{access} {hint}; {MOVE_ON}"))));
        let (plain, hinted) = (with(""), with("nt"));
        let terabytes_a_second = 50_000.0 * f64::from(1 << 20) / plain.microseconds / 1e6;
        assert!((4.0..=0.77 * 8.0).contains(&terabytes_a_second), "{terabytes_a_second}");
        assert_eq!((plain.bound, plain.microseconds), (Bound::Memory, hinted.microseconds));
    }
}

#[test]
fn workgroups_that_load_the_same_bytes_share_them_in_l2() {
    let body = format!("global_load_dwordx4 v[4:7], v[8:9], off; {MOVE_ON}");
    let memory_us = |start: &str| {
        let estimate = FULL.estimate(&format!("{start} {OWN_BYTES} {}", repeated(50_000, &body)));
        estimate.busy[&Bound::Memory] * estimate.microseconds
    };
    assert_near(memory_us("") / memory_us("s_mov_b32 s2, 0;"), 32.0);
}

#[test]
fn the_size_of_an_allocation_does_not_matter() {
    let program = format!("{OWN_BYTES} global_load_dwordx4 v[4:7], v[8:9], off");
    assert_eq!(Job { bytes: 1 << 20, ..FULL }.estimate(&program).microseconds, FULL.estimate(&program).microseconds);
}

#[test]
fn preloaded_arguments_earn_nothing() {
    let [plain, preloaded] = [false, true].map(|preloads| Job { preloads, ..WAVE }.estimate(&"s_nop 0;".repeat(80)));
    assert_eq!(plain.microseconds, preloaded.microseconds);
}

#[test]
fn preloading_adds_no_wait_to_a_kernel_that_starts_with_one() {
    let time = |body: &str| {
        // The job's own load and wait, and these, fill the prologue's 256 bytes.
        let lines = format!("s_branch 1f; {} 1: {body}", "s_nop 0;".repeat(60));
        cycles(&Job { preloads: true, ..WAVE }.estimate(&lines))
    };
    let further = "s_load_dword s6, s[4:5], 0; s_waitcnt lgkmcnt(0)";
    assert!(time(further) < 0.8 * time(&format!("s_branch 2f; 2: {further}")));
}

#[test]
fn a_wait_for_another_workgroup_costs_one_look() {
    let look = "1: s_load_dword s6, s[4:5], 0 glc; s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s6, 0";
    let [once, spun] = [look.to_owned(), format!("{look}; s_cbranch_scc1 1b")].map(|it| cycles(&WAVE.estimate(&it)));
    assert!((once..once + 200.0).contains(&spun), "{once} {spun}");
}

#[test]
fn the_last_workgroup_to_take_a_ticket_is_timed() {
    let ticket = "s_mov_b32 s6, 1; s_atomic_add s6, s[4:5], 0 glc; s_waitcnt lgkmcnt(0); s_cmp_lg_u32 s6, 15";
    let program = format!("{ticket}; s_cbranch_scc1 2f; {} 2:", repeated(1000, "s_sleep 100;"));
    assert_near(cycles(&Job { workgroups: 16, ..WAVE }.estimate(&program)), 6400e3);
}

#[test]
fn what_cannot_be_estimated_is_an_error() {
    let kind = |lines: &str| match (Job { bytes: 16, ..WAVE }).try_estimate(lines) {
        Err(Error::Fault { findings, .. }) => findings[0].kind,
        other => panic!("{other:?}"),
    };
    assert_eq!(kind("1: s_branch 1b"), FindingKind::Endless);
    assert_eq!(kind(&format!("{OWN_BYTES} global_store_dword v[8:9], v0, off")), FindingKind::OutOfBounds);
    for job in [Job { chip: Chip::Gfx90a, ..WAVE }, Job { units: 0, ..WAVE }] {
        assert!(matches!(job.try_estimate(""), Err(Error::BadLaunch { .. })));
    }
}

#[test]
fn the_timeline_has_a_row_for_each_wave_and_keeps_a_name_as_text() {
    let svg = FULL.estimate(&repeated(100, PRODUCT)).timeline("<script>&\u{1}");
    assert!(svg.contains(">&lt;script&gt;&amp; : an estimated ") && !svg.contains("<script"));
    assert_eq!(svg.matches(">SIMD ").count(), 4);
}
