//! Composable Kernel's programs for groups and experts, and shapes files of expert layers.

use serde_json::{Value, json};

use crate::{Folder, default_device};

fn last_line(folder: &Folder, line: &str) -> String {
    folder.succeeds(line).lines().last().unwrap().into()
}

/// With `T` for each time and rate, and `KERNEL` for the kernels.
fn outline(line: &str) -> String {
    let part = |part: &str| match part.split_once(' ') {
        _ if part.starts_with("ms:") => "ms:T".into(),
        _ if part.starts_with("grouped_") => "KERNEL".into(),
        Some((number, unit)) if number.parse::<f64>().is_ok() => format!("T {unit}"),
        _ => part.into(),
    };
    line.split(", ").map(part).collect::<Vec<String>>().join(", ")
}

#[track_caller]
fn assert_json(folder: &Folder, name: &str, expected: Value) {
    let found: Value = serde_json::from_slice(&folder.read(name)).unwrap();
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&found[key], value, "{key}"));
    assert!(found["perf"][0]["time"].as_f64().unwrap() > 0.0 && found["emulated"] == default_device().is_emulated());
}

#[test]
fn topk_softmax_prints_its_line() {
    let folder = Folder::new();
    let output = folder.succeeds("topk-softmax -json=1");
    assert_eq!(output.contains("not a GPU's"), default_device().is_emulated());
    let expected = "[fp16|fp32]tokens:32, experts:8, topk:2, st_i:8, st_o:2, activation:softmax, ms:T, valid:y";
    assert_eq!(outline(output.lines().last().unwrap()), expected);
    assert_json(
        &folder,
        "topk_softmax.json",
        json!({ "name": "topk_softmax", "stride_output": 2, "verification": "pass" }),
    );
    let line = "topk-softmax -pr_i=bf16 -t=33 -e=299 -k=70 -st_i=301 -st_o=77 -activation=sigmoid -seed=3";
    assert!(last_line(&folder, line).ends_with("valid:y"));
    assert!(!last_line(&folder, "topk-softmax -v=0").contains("valid"));
    folder.fails("topk-softmax -pr_i=fp8", 2, "fp16 or bf16");
    folder.fails("topk-softmax -k=9", 2, "from 1 to e");
    folder.fails("topk-softmax -st_i=7", 2, "st_i is 7");
}

#[test]
fn moe_sorting_pads_each_expert_to_whole_units() {
    let folder = Folder::new();
    // Each token has every expert, so the count does not depend on the seed.
    let line = "moe-sorting -t=9 -local_t=5 -e=4 -k=4 -unit=4 -local_eid=3,1 -moe_buf_interm_dim=7 -json=1";
    let expected = "[int32|fp32|cx|0]tokens:9(5), num_experts:4, topk:4, mp:0, local_eid:3,1, moe_buf:70(7,2), ms:T, \
                    total_tokens_post_pad:16(16), valid:y";
    assert_eq!(outline(&last_line(&folder, line)), expected);
    assert_json(&folder, "moe_sorting.json", json!({ "workspace_size": "cx", "tokens": 9, "verification": "pass" }));
    let line = last_line(&folder, "moe-sorting -t=700 -e=600 -k=9 -ci=0 -dispatch=2 -moe_buf_size=5");
    assert!(line.starts_with("[int32|fp32|co|2]") && line.contains("mp:1, moe_buf:20, ") && line.ends_with("valid:y"));
    for flags in ["-t=0", "-local_t=0", "-t=3000 -e=1 -k=1 -unit=7"] {
        assert!(last_line(&folder, &format!("moe-sorting {flags}")).ends_with("valid:y"));
    }
    folder.fails("moe-sorting -local_t=129", 2, "t is only 128");
    folder.fails("moe-sorting -local_eid=8", 2, "local_eid has 8");
    folder.fails("moe-sorting -t=20000000", 2, "2^24 tokens");
    folder.fails("moe-sorting -pr_w=fp16", 2, "fp32");
}

#[test]
fn fused_moe_prints_its_line() {
    const SMALL: &str = "fused-moe -t=9 -e=4 -k=2 -h=40 -i=48 -tp=2";
    let folder = Folder::new();
    let line = last_line(&folder, &format!("{SMALL} -local_t=5 -stride=48 -gate_only=0 -act=1 -api=1 -json=1"));
    let expected = "[moeg|bf16] t:9(5), e:4, k:2, st:48, hidden:40, interm:48, tp:2, act:1, g1u1, q:0, KERNEL, T us, \
                    T tflops, T TB/s, valid:y";
    assert_eq!(outline(&line), expected);
    assert_json(&folder, "fused_moe.json", json!({ "api": "moeg", "local_tokens": 5, "intermediate_size": 48 }));
    let perf = &serde_json::from_slice::<Value>(&folder.read("fused_moe.json")).unwrap()["perf"][0];
    let flop = perf["tflops"].as_f64().unwrap() * perf["time"].as_f64().unwrap() * 1e9;
    assert!((flop / f64::from(2 * 5 * 2 * 40 * 3 * 24) - 1.0).abs() < 1e-6);
    for flags in
        ["", "-prec_i=fp16 -prec_w=fp16 -prec_o=fp16 -init=0", "-init=2 -balance=1 -kname=0 -prec_sw=fp32", "-t=0"]
    {
        assert!(last_line(&folder, &format!("{SMALL} {flags}")).ends_with("valid:y"), "{flags}");
    }
    folder.fails(&format!("{SMALL} -prec_i=fp16 -prec_w=bf16"), 2, "all fp16 or all bf16");
    folder.fails(&format!("{SMALL} -tp=49"), 2, "nothing for each of -tp=49");
}

#[test]
fn grouped_gemm_takes_lists() {
    const SMALL: &str = "grouped-gemm -group_count=3 -Ms=5,0,130 -Ns=8,9,17 -Ks=16,24,72";
    let folder = Folder::new();
    let output = folder.succeeds(&format!("{SMALL} -stride_As=0,0,80 -json=1"));
    let described = "gemm[2] a_m_k: dim 2, lengths {130, 72}, strides {80, 1} b_k_n: dim 2, lengths {72, 17}, strides {1, 72} \
                     c_m_n: dim 2, lengths {130, 17}, strides {17, 1}\nPerf: ";
    assert!(
        output.contains(described) && output.contains("gemm[2] Relative error threshold: 0.000488281 "),
        "{output}"
    );
    assert_json(
        &folder,
        "grouped_gemm.json",
        json!({ "group_count": 3, "B_layout": "ColumnMajor", "verification": "pass" }),
    );
    for flags in ["-prec=fp8", "-prec=bf16 -kbatch=2", "-a_layout=C -b_layout=R -c_layout=C"] {
        assert_eq!(last_line(&folder, &format!("{SMALL} {flags}")), "The CPU verification result is:correct");
    }
    assert!(folder.succeeds("grouped-gemm -group_count=2 -Ms=1,1 -Ks=8,8").contains("lengths {8, 768}"));
    folder.fails(&format!("{SMALL} -Ns=8,9"), 2, "3 groups, and Ns has 2");
    folder.fails(&format!("{SMALL} -stride_As=0,0,8"), 2, "group 2");
}

#[test]
fn gemm_universal_prints_its_line() {
    const SMALL: &str = "gemm-universal -m=33 -n=40 -k=256";
    let folder = Folder::new();
    let output = folder.succeeds(&format!("{SMALL} -persistent=1 -json=1"));
    let expected = "Run Gemm kernel with M=33 N=40 K=256 StrideA=256 StrideB=256 StrideC=40 A_Layout=RowMajor \
                    B_Layout =ColumnMajor C_Layout=RowMajor A_Type=fp16 B_Type=fp16 C_Type=fp16 StructuredSparsity=off \
                    Persistent=on : ";
    assert!(output.contains(expected) && output.contains("\nRelative error threshold: "), "{output}");
    assert_json(&folder, "gemm.json", json!({ "name": "gemm_basic", "warp_tile": "16x16x16", "persistent": "on" }));
    for flags in [
        "-prec=pk_int4_t -stride_c=48",
        "-prec=tf32 -init=1 -flush_cache=false",
        "-prec=i8 -init=1 -a_layout=C",
        "-prec=bf8 -init=2 -split_k=2 -rotating_count=3",
        "-init=3 -test_async=1 -v=1",
    ] {
        assert!(last_line(&folder, &format!("{SMALL} {flags}")).ends_with("verification result is:correct"), "{flags}");
    }
    folder.fails(&format!("{SMALL} -prec=pk_int4_t -alpha=2"), 2, "no further operation");
    folder.fails(&format!("{SMALL} -prec=fp6"), 2, "pk_int4_t");
}

#[test]
fn bench_and_plan_read_expert_layers_as_people_save_them() {
    let folder = Folder::new();
    folder.write(
        "clean.csv",
        "name,experts,top_k,hidden,intermediate,tokens,dtype\na,4,2,64,32,5,bf16\nb,3,1,128,32,1,mxfp4\n",
    );
    folder.write("saved.csv", "Layers\r\n\r\nName;Experts;Top K;Hidden;Intermediate;Tokens;DType\r\na;4;2;64;32;5;BF16\r\n;;;;;;\r\nb;3;1;128;32;1;MXFP4\r\n");
    let plans =
        ["clean", "saved"].map(|name| folder.succeeds(&format!("plan --shapes {name}.csv --arch gfx942 --json")));
    assert_eq!(plans[0], plans[1]);
    let plan: Value = serde_json::from_str(&plans[0]).unwrap();
    assert_eq!((&plan[0]["tokens"], &plan[1]["top_k"]), (&5.into(), &1.into()));
    assert!(plan[1]["kernels"][0].as_str().unwrap().contains("mxfp4"));

    assert!(!folder.succeeds("bench --shapes saved.csv --verify --csv results.csv").contains("alpha"));
    let again = folder.succeeds("plan --shapes results.csv --arch gfx942 --json");
    assert_eq!(again, plans[0]);
    folder.write("wrong.csv", "experts,top_k,hidden,intermediate,tokens\n2,3,8,8,1\n");
    folder.fails("bench --shapes wrong.csv", 2, "cannot choose 3 of 2");
    folder.write("wrong.csv", "experts,top_k,hidden,intermediate\n2,1,8,8\n");
    folder.fails("bench --shapes wrong.csv", 2, "no column `tokens`");
}
