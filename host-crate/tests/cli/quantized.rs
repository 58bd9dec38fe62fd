//! Quantised weights in `matmul`, `bench` and `plan`.

use serde_json::{Map, Value};

use crate::Folder;
use crate::matmul::{assert_result, halves, npy, safetensors};

const AWQ: &str = r#"{"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}"#;

/// The layer `m.fc` has the rows [n - 2, -2] for n below 8, and a bias of 10.
fn with_a_checkpoint() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.0.join("model")).unwrap();
    let tensors: [(_, _, &[usize], &[u8]); 7] = [
        ("m.fc.qweight", "I32", &[2, 1], bytemuck::cast_slice(&[0x7531_6420u32, 0])),
        ("m.fc2.scales", "F16", &[1], &halves(&[3])),
        ("m.fc.qzeros", "I32", &[1, 1], &[0x22; 4]),
        ("m.fc.inner.bias", "F16", &[1], &halves(&[3])),
        ("m.fc.scales", "F16", &[1, 8], &halves(&[1; 8])),
        ("m.fc.bias", "F16", &[8], &halves(&[10; 8])),
        ("plain", "F16", &[2, 1], &halves(&[1, 1])),
    ];
    folder.write("model/m.safetensors", safetensors(&tensors));
    folder.write("model/config.json", AWQ);
    folder.write("x.npy", npy(1, "<f2", false, "2,", &halves(&[3, 1])));
    folder
}

const LAYER: &str = "matmul x.npy model/m.safetensors:m.fc -o c.npy";

#[test]
fn a_layer_is_named_by_its_prefix_and_brings_its_bias() {
    let folder = with_a_checkpoint();
    folder.succeeds(LAYER);
    assert_result(&folder, "<f2", "8, ", &halves(&[2, 5, 8, 11, 14, 17, 20, 23]));

    std::fs::rename(folder.0.join("model/config.json"), folder.0.join("other.json")).unwrap();
    folder.fails(LAYER, 2, "model/config.json cannot be read");
    folder.write("bias.npy", npy(1, "<f4", false, "8,", bytemuck::cast_slice(&[0.5f32; 8])));
    folder.succeeds(&format!("{LAYER} --config other.json --bias bias.npy --out-dtype fp32 --split-k 2"));
    assert_result(&folder, "<f4", "8, ", bytemuck::cast_slice(&[-7.5f32, -4.5, -1.5, 1.5, 4.5, 7.5, 10.5, 13.5]));
}

#[test]
fn an_expert_is_chosen_by_its_index() {
    let folder = Folder::new();
    let blocks = [[0x22; 16], [0x44; 16]].concat();
    let tensors: [(_, _, &[usize], &[u8]); 3] = [
        ("experts.down_proj_blocks", "U8", &[2, 1, 1, 16], &blocks),
        ("experts.down_proj_scales", "U8", &[2, 1, 1], &[127, 126]),
        ("experts.down_proj_bias", "F16", &[2, 1], &halves(&[1, 2])),
    ];
    folder.write("m.safetensors", safetensors(&tensors));
    folder.write("config.json", r#"{"quant_method": "mxfp4"}"#);
    folder.write("x.npy", npy(1, "<f2", false, "1, 32", &halves(&[1; 32])));
    let line = "matmul x.npy m.safetensors:experts.down_proj -o c.npy";
    folder.succeeds(&format!("{line} --expert 1"));
    assert_result(&folder, "<f2", "1, 1, ", &halves(&[34]));
    folder.fails(line, 2, "choose one with --expert");
    folder.fails(&format!("{line} --expert 2"), 2, "no expert 2");
}

#[test]
fn fp4_and_e8m0_may_have_their_own_types() {
    let folder = Folder::new();
    let tensors: [(_, _, &[usize], &[u8]); 2] =
        [("fc.weight", "F4", &[1, 32], &[0x42; 16]), ("fc.weight_scale", "F8_E8M0", &[1, 1], &[128])];
    folder.write("m.safetensors", safetensors(&tensors));
    let weight = r#"{"dtype": "fp4", "qscheme": "per_group", "ch_axis": -1, "group_size": 32}"#;
    folder
        .write("config.json", format!(r#"{{"quant_method": "quark", "global_quant_config": {{"weight": {weight}}}}}"#));
    folder.write("x.npy", npy(1, "<f2", false, "32,", &halves(&[1, 0].repeat(16))));
    folder.succeeds("matmul x.npy m.safetensors:fc -o c.npy");
    assert_result(&folder, "<f2", "1, ", &halves(&[32]));
}

#[test]
fn floats_are_quantised_to_each_format_however_they_lie() {
    let folder = Folder::new();
    // Each format holds these. x[i][j] is the row 2i + j of 0, [0, 0, 1], [0, 1, 1] and [1, 1, 1].
    folder.write("x.npy", npy(1, "<f2", true, "2, 2, 3", &halves(&[0, 0, 0, 1, 0, 1, 0, 1, 0, 1, 1, 1])));
    folder.write("kn.npy", npy(1, "<f4", false, "3, 2", bytemuck::cast_slice(&[0f32, 3.0, 3.0, 3.0, 3.0, 0.0])));
    folder.write("nk.npy", npy(1, "<f2", false, "2, 3", &halves(&[0, 3, 3, 3, 3, 0])));
    folder.write("fortran.npy", npy(1, "<f2", true, "3, 2", &halves(&[0, 3, 3, 3, 3, 0])));
    let arrays = ["kn.npy", "nk.npy --transpose-b", "fortran.npy"].into_iter().cycle();
    for (format, b) in ["fp8_block", "fp8_channel", "int8_channel", "mxfp4", "MXFP8"].into_iter().zip(arrays) {
        folder.succeeds(&format!("matmul x.npy {b} --quantize {format} -o c.npy"));
        assert_result(&folder, "<f2", "2, 2, 2, ", &halves(&[0, 0, 3, 0, 6, 3, 6, 6]));
    }

    // These it does not: steps of 2 from 0 to 30 make 5 a 4, and 7 an 8.
    folder.write("b.npy", npy(1, "<f2", false, "3, 1", &halves(&[30, 5, 7])));
    folder.succeeds("matmul x.npy b.npy --quantize int4 -o c.npy");
    assert_result(&folder, "<f2", "2, 2, 1, ", &halves(&[0, 8, 12, 42]));

    folder.write("x.npy", npy(1, "<f2", false, "0, 3", &[]));
    folder.succeeds("matmul x.npy b.npy --quantize int4 -o c.npy");
    assert_result(&folder, "<f2", "0, 1, ", &[]);
}

#[test]
fn what_does_not_apply_is_refused_and_nothing_is_written() {
    let folder = with_a_checkpoint();
    let plain = "matmul x.npy model/m.safetensors:plain -o c.npy";
    let with_files = ["c-in", "scale-a", "scale-b", "scale-c"].map(|flag| (flag, "x.npy"));
    let others = [("alpha", "2"), ("amax", ""), ("batch-invariant", ""), ("activation", "relu")];
    for (flag, value) in with_files.into_iter().chain(others) {
        folder.fails(&format!("{LAYER} --{flag} {value}"), 2, &format!("--{flag} does not apply"));
    }
    folder.write("hqq.json", r#"{"quant_method": "hqq"}"#);
    folder.write("long.npy", npy(1, "<f2", false, "3,", &halves(&[1; 3])));
    folder.write("wide.npy", npy(1, "<f4", false, "2,", &[0; 8]));
    folder.write("bytes.npy", npy(1, "|i1", false, "2, 1", &[0; 2]));
    for (line, cause) in [
        (format!("{LAYER} --transpose-b"), "--transpose-b does not apply"),
        (format!("{LAYER} --quantize int4"), "names a whole layer"),
        (format!("{LAYER} --config hqq.json"), "\"hqq\" is not supported"),
        (format!("{LAYER} --bias x.npy"), "the bias must be of shape [8]"),
        (format!("{LAYER} --out-dtype e4m3"), "y must be"),
        (LAYER.replace("m.fc", "m.fc2"), "no tensor `qweight`"),
        (LAYER.replace("m.fc", "m.fc.qweight"), "prefix of its tensors: model/m.safetensors:m.fc\n"),
        (LAYER.replace("m.fc", "m"), "no tensor is named \"m\""),
        (LAYER.replace("x.npy", "long.npy"), "B's K is 2"),
        (LAYER.replace("x.npy", "wide.npy"), "A must be fp16 or bf16"),
        (format!("{plain} --config hqq.json"), "B is one array"),
        (format!("{plain} --quantize nf4"), "expected one of fp8_block"),
        (format!("{plain} --quantize int4 --amax"), "--amax does not apply"),
        (format!("{plain} --quantize int4 --expert 0"), "cannot be used with"),
        ("matmul x.npy x.npy --quantize int4 -o c.npy".into(), "takes a matrix"),
        ("matmul x.npy bytes.npy --quantize int4 -o c.npy".into(), "not int8"),
    ] {
        folder.fails(&line, 2, cause);
    }
    assert!(!folder.0.join("c.npy").exists());
}

const SHAPES: &str = "\
name,m,n,k,dtype,b_dtype,out_dtype,bias,split_k
blocks,5,130,300,fp8_block,,,,
fp4,17,24,96,mxfp4,,fp32,column,
fp8,1,24,130,mxfp8,,,,
int4,3,40,1100,int4,,,column,2
wide,2,24,96,bf16,mxfp4,,,
";

fn records(folder: &Folder, line: &str) -> Vec<Map<String, Value>> {
    let ran = folder.run(line);
    assert!(ran.code == Some(0) && !ran.stderr.contains(".csv"), "{line}: {ran:#?}");
    let mut records: Vec<Map<String, Value>> = serde_json::from_str(&ran.stdout).unwrap();
    let is_timing = |key: &str| {
        ["tflops", "gbytes", "share_of_limit", "limit", "planning_ns"].contains(&key) || key.ends_with("_us")
    };
    records.iter_mut().for_each(|record| record.retain(|key, _| !is_timing(key)));
    records
}

fn column(records: &[Map<String, Value>], key: &str) -> Vec<Value> {
    records.iter().map(|record| record[key].clone()).collect()
}

#[test]
fn bench_verifies_layers_and_its_report_reads_back_as_the_same_rows() {
    let folder = Folder::new();
    folder.write("s.csv", SHAPES);
    let first = records(&folder, "bench --shapes s.csv --verify --csv r.csv --json");
    assert_eq!(column(&first, "verification"), ["pass"; 5]);
    assert_eq!(column(&first, "checked_elements"), [5 * 130, 17 * 24, 24, 3 * 40, 2 * 24]);
    assert_eq!(column(&first, "dtype"), ["fp8_block", "mxfp4", "mxfp8", "int4", "bf16"]);
    assert_eq!(column(&first, "b_dtype"), ["fp8_block", "mxfp4", "mxfp8", "int4", "mxfp4"]);
    assert_eq!(column(&first, "out_dtype"), ["bf16", "fp32", "bf16", "bf16", "bf16"]);
    assert_eq!(records(&folder, "bench --shapes r.csv --verify --json"), first);
    assert_eq!(records(&folder, "plan --shapes r.csv --json"), records(&folder, "plan --shapes s.csv --json"));
}

/// Each K is an odd number of lines, so that a deep tile's first step is short.
#[test]
fn every_kernel_of_a_layer_is_right_whole_and_split() {
    let folder = Folder::new();
    let types = ["fp8_block,", "mxfp4,", "mxfp8,", "fp16,int4", "bf16,int4", "fp16,mxfp4", "fp16,mxfp8"];
    folder.write("s.csv", format!("m,n,k,dtype,b_dtype\n{}", types.map(|it| format!("19,70,608,{it}\n")).concat()));
    for chip in wavetile::Kernels::prebuilt().targets().iter().filter(|chip| chip.is_amd()) {
        let flags = "--all-instances --split-k 1,2 --verify --check --json";
        let results =
            column(&records(&folder, &format!("bench --shapes s.csv --device emu:{chip} {flags}")), "verification");
        assert!(results.len() > types.len() && results.iter().all(|it| it == "pass"), "{chip}: {results:?}");
    }
}

#[test]
fn bench_gives_fp16_from_activations_in_blocks() {
    let folder = Folder::new();
    let rows = ["fp8_block", "mxfp4", "mxfp8"].map(|it| format!("2,24,130,{it},fp16\n"));
    folder.write("s.csv", format!("m,n,k,dtype,out_dtype\n{}", rows.concat()));
    assert_eq!(records(&folder, "plan --shapes s.csv --json").len(), 3);
    assert!(folder.succeeds("bench --shapes s.csv --verify").contains("3 pass"));
}

#[test]
fn plan_has_a_kernel_of_each_format_for_each_chip() {
    let folder = Folder::new();
    folder.write("s.csv", SHAPES);
    for chip in wavetile::Target::all() {
        let kernels = column(&records(&folder, &format!("plan --shapes s.csv --arch {chip} --json")), "kernel");
        for (kernel, format) in kernels.iter().zip(["fp8_block", "mxfp4", "mxfp8", "int4", "bf16_mxfp4"]) {
            assert!(kernel.as_str().unwrap().contains(format), "{chip}: {kernels:?}");
        }
        assert_eq!(kernels.len(), 5);
    }
    folder.write("s.csv", "batch,m,n,k,dtype\n2,1,8,32,int4\n");
    folder.fails("plan --shapes s.csv", 2, "cannot have a batch");
}
