//! `batched-gemm` and `gemm`, with the command lines and the output that Composable Kernel's users know.

use serde_json::{Value, json};

use crate::{Folder, default_device};

const SMALL: &str = "batched-gemm -m=33 -n=40 -k=72 -batch_count=2";

fn is_correct(output: &str) -> bool {
    output.lines().any(|line| {
        ["The CPU verification result is:correct", "The GPU verification result is: correct"].contains(&line)
    })
}

/// The three numbers of `T ms, F TFlops, G GB/s`, which must be all that the text holds.
fn speed(text: &str) -> [f64; 3] {
    let parts: Vec<_> = text.split(", ").collect();
    assert_eq!(parts.len(), 3, "{text}");
    [(0, " ms"), (1, " TFlops"), (2, " GB/s")].map(|(at, unit)| parts[at].strip_suffix(unit).unwrap().parse().unwrap())
}

#[test]
fn the_timing_line_follows_the_formula_and_marks_the_emulator() {
    let output = Folder::new().succeeds(&format!("{SMALL} -v=1"));
    assert!(output.ends_with("The CPU verification result is:correct\n"), "{output}");
    let line = output.lines().find(|line| line.contains("M=33 N=40 K=72")).unwrap();
    let [ms, tflops, gbytes] = speed(line.rsplit_once(": ").unwrap().1);
    assert!((tflops * ms * 1e9 / f64::from(2 * 2 * 33 * 40 * 72) - 1.0).abs() < 1e-4);
    assert!((gbytes * ms * 1e6 / f64::from(2 * 2 * (33 * 72 + 72 * 40 + 33 * 40)) - 1.0).abs() < 1e-4);
    assert_eq!(line.contains("emulated"), default_device().is_emulated());
}

#[test]
fn every_flag_gives_a_correct_result() {
    let folder = Folder::new();
    for flags in [
        "",
        "-prec=bf16 -a_layout=C -b_layout=R -c_layout=C",
        "-prec=fp8 -split_k=3",
        "-prec=bf8 -out_prec=fp32 -timer=cpu -warmup=1 -repeat=2",
        "-prec=fp8 -b_prec=bf8 -scale_a=channel -scale_b=tensor",
        "-prec=e4m3",
        "-prec=e5m2fnuz",
        "-prec=fp32 -alpha=-0.5 -beta=2 -bias=row -activation=silu -repeat=2",
        "-prec=int8 -alpha=3 -beta=1 -bias=column -activation=relu",
        "-prec=fp64 -alpha=0.1 -beta=2 -bias=row -a_layout=C",
        "-bias=column -bias_prec=fp32 -c_in=1 -beta=0.5 -batch_invariant=1",
        "-prec=fp8 -out_prec=e4m3 -scale_a=tensor -scale_c=1",
        "-activation=gelu -init=unit -bias=column",
        "-stride_a=75 -stride_b=80 -stride_c=41 -batch_stride_a=0 -batch_stride_b=7 -batch_stride_c=2000 -init=integers",
        "-m=3 -batch_count=1 -stride_a=100000000 -stride_c=100000000",
        "--m 7 --batch-count=3 --a-layout C -v 1",
        "-k=0 -beta=2",
        "-m=0",
        "-batch_count=0",
        "-rtol=1e-2 -atol=1e-2",
    ] {
        assert!(is_correct(&folder.succeeds(&format!("{SMALL} {flags}"))), "{flags}");
    }
}

#[test]
fn the_output_names_the_8_bit_format() {
    let format = if default_device().target.uses_fnuz() { "e4m3fnuz" } else { "e4m3" };
    assert!(Folder::new().succeeds(&format!("{SMALL} -prec=fp8")).contains(&format!("A {format}, B {format}, C fp16")));
}

#[test]
fn the_json_has_composable_kernels_keys_and_strides_follow_the_sizes() {
    let folder = Folder::new();
    folder.succeeds(&format!("{SMALL} -m=5 -json=1"));
    let record: Value = serde_json::from_slice(&folder.read("cktile_batched_gemm.json")).unwrap();
    let expected = json!({
        "name": "batched_gemm", "op_name": "Batched Gemm", "M": 5, "N": 40, "K": 72, "stride_A": 72, "stride_B": 72,
        "stride_C": 40, "batch_stride_A": 360, "batch_stride_B": 2880, "batch_stride_C": 200, "batch_count": 2,
        "verification": "pass",
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&record[key], value, "{key}"));
    assert!(["time", "tflops", "gbytes"].iter().all(|key| record["perf"][0][key].as_f64() > Some(0.0)));

    assert!(!folder.succeeds(&format!("{SMALL} -v=0 -json=1 -jsonfile=other.json")).contains("verification"));
    assert_eq!(serde_json::from_slice::<Value>(&folder.read("other.json")).unwrap()["verification"], "unchecked");
}

#[test]
fn a_wrong_result_exits_with_1_and_shows_the_worst_elements() {
    // No f32 sum of reals is exact everywhere.
    let folder = Folder::new();
    let ran =
        folder.fails(&format!("{SMALL} -v=1 -prec=fp32 -rtol=0 -json=1 -jsonfile=r.json"), 1, "the worst:\n  batch");
    assert!(ran.stdout.contains("The CPU verification result is:fail"));
    assert_eq!(serde_json::from_slice::<Value>(&folder.read("r.json")).unwrap()["verification"], "fail");
}

#[test]
fn batched_gemm_xdls_two_forms_print_perf_only_when_timing() {
    let folder = Folder::new();
    for (line, timed) in [
        (format!("{SMALL} --verify=1 --time=1"), true),
        ("batched-gemm 1 1 1 33 40 72 2".into(), true),
        ("batched-gemm 1 2 0 33 40 72 2".into(), false),
        (format!("{SMALL} 1 0 0"), false),
    ] {
        let output = folder.succeeds(&line);
        assert!(
            is_correct(&output) && output.contains("\nPerf: ") == timed && output.contains(" ms, ") == timed,
            "{output}"
        );
    }
}

#[test]
fn gemm_prints_its_descriptors_launch_and_perf() {
    let output = Folder::new().succeeds("gemm 1 2 2 33 40 72 -1 80 0");
    let descriptors = "a_m_k: dim 2, lengths {33, 72}, strides {72, 1}\n\
                       b_k_n: dim 2, lengths {72, 40}, strides {1, 80}\n\
                       c_m_n: dim 2, lengths {33, 40}, strides {40, 1}\n";
    assert!(output.starts_with(descriptors) && output.contains("\nlaunch_and_time_kernel: grid_dim {"), "{output}");
    let perf = output.lines().find_map(|line| line.strip_prefix("Perf: ")).unwrap();
    assert!(speed(perf.split_inclusive("GB/s").next().unwrap())[0] > 0.0 && is_correct(&output));
}

#[test]
fn every_number_that_the_sources_take_is_taken() {
    let folder = Folder::new();
    for (verify, init) in [(3, 1), (1, 0), (1, 3), (1, 4), (1, 5), (2, 6), (7, 99), (-1, -1)] {
        for rest in ["gemm {} 1 16 24 40 0 0 0", "gemm {} -1 300 24 40 0 0 0 2", "batched-gemm {} 2 16 24 40 2"] {
            let line = rest.replace("{}", &format!("{verify} {init}"));
            let output = folder.succeeds(&line);
            assert!(is_correct(&output) && output.contains("\nPerf: "), "{line}: {output}");
        }
    }
    for types in ["-prec=int8", "-prec=fp8"] {
        assert!(is_correct(&folder.succeeds(&format!("gemm 1 3 1 300 24 40 0 0 0 2 {types}"))));
    }
}

#[test]
fn gemm_says_how_many_launches_it_timed() {
    let ten = if default_device().is_emulated() { 1 } else { 10 };
    for (repeat, timed) in [(1, ten), (3, 3)] {
        let output = Folder::new().succeeds(&format!("gemm 0 1 {repeat} 16 16 16 0 0 0"));
        assert!(output.contains(&format!("\nStart running {timed} times...\nPerf: ")), "{output}");
    }
}

#[test]
fn kbatch_comes_first_where_that_is_asked_for_or_alone_fits() {
    for (numbers, b, remark) in [
        ("2 16 24 64 64 64 24", "{24, 16}, strides {64, 1}", "add --kbatch-first"),
        ("2 16 24 64 64 64 24 --kbatch-first", "{64, 24}, strides {1, 64}", ""),
        ("2 16 80 64 64 64 80", "{64, 80}, strides {1, 64}", "the fourth number"),
        ("16 24 64 64 24 24 2", "{64, 24}, strides {24, 1}", ""),
    ] {
        let ran = Folder::new().run(&format!("gemm 1 1 1 {numbers}"));
        assert!(is_correct(&ran.stdout) && ran.stdout.contains(&format!("b_k_n: dim 2, lengths {b}")), "{ran:?}");
        assert!(ran.stderr.contains(remark) && ran.stderr.contains("KBatch") != remark.is_empty(), "{ran:?}");
    }
}

#[test]
fn the_documented_split_k_runs_take_static_kernels() {
    let folder = Folder::new();
    for arguments in [
        "1 1 1 16 1152 5120 5120 1152 1152 8",
        "1 1 1 16 5120 384 384 5120 5120 4",
        "1 1 1 16 1280 5120 5120 1280 1280 8",
        "1 1 1 16 5120 1280 1280 5120 5120 5",
    ] {
        let output = folder.succeeds(&format!("gemm {arguments}"));
        // There the planner's own choice stands.
        assert!(is_correct(&output) && (output.contains("static") || output.contains("sm_90")), "{output}");
    }
}

#[test]
fn help_lists_the_flags() {
    let help = Folder::new().succeeds("batched-gemm -?");
    assert!(
        ["stride_a", "batch_stride_c", "split_k", "jsonfile", "timer", "prec"].iter().all(|flag| help.contains(flag))
    );
}

#[test]
fn bad_usage_exits_with_2_and_leaves_the_json_file() {
    let folder = Folder::new();
    folder.write("cktile_batched_gemm.json", "old");
    for (flags, cause) in [
        ("-m=12x", "12x"),
        ("-m=-1", "-1"),
        ("-m=", "--m"),
        ("-m=2147483648", "at most"),
        ("-mm=3", "--mm"),
        ("-v=3", "3"),
        ("-prec=fp128", "bf16"),
        ("-a_layout=T", "row-major"),
        ("-timer=wall", "wall"),
        ("-bias_prec=bf16", "needs -bias"),
        ("-split_k=0", "at least 1"),
        ("-stride_b=64", "at least 72"),
        ("-stride_a=-2", "stride_a"),
        ("-batch_stride_c=0", "overlaps"),
        ("-out_prec=bf16", "not bf16"),
        ("-alpha=nan", "finite"),
        ("-rtol=-1", "negative"),
        ("-instance=fastest", "--kernels"),
        ("-jsonfile=missing/r.json", "cannot write"),
        ("1 1", "3 or 7"),
        ("1 1 1 8 8 8 8", "both"),
    ] {
        folder.fails(&format!("{SMALL} -json=1 {flags}"), 2, cause);
    }
    folder.fails("batched-gemm -json=1 -m=2000000 -n=2000000", 1, "does not fit");
    assert_eq!(folder.read("cktile_batched_gemm.json"), b"old");
    for (arguments, cause) in [
        ("1 1", "3, 9 or 10"),
        ("1 1 1 4 4 4 0 0 0 0", "at least 1"),
        ("1 1 1 -4 4 4 0 0 0", "M is -4"),
        ("1 1 x", "'x'"),
    ] {
        folder.fails(&format!("gemm {arguments}"), 2, cause);
    }
}
