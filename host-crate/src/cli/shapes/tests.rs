//! Each format, from its text to its problems. The samples are the fuzzer's seeds.

use std::path::Path;

use super::{Precision, Setting, Shape};
use crate::gemm::{Activation, Bias, Description, Layout, Problem, Scale};
use crate::{DType, E4m3Fnuz, E5m2Fnuz, Target, bf16, f16};

const ROWS: Layout = Layout::ROW_MAJOR;
const COLUMNS: Layout = Layout::COLUMN_MAJOR;

type Parsed = Result<(Vec<Shape>, Vec<String>), String>;

fn parse_as(text: &str, file_name: &str, precision: Option<Precision>) -> Parsed {
    super::file::parse(text, file_name, Setting { target: Target::Gfx942, precision })
}

fn parse(text: &str) -> Parsed {
    parse_as(text, "shapes", None)
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/seeds/shapes").join(name))
        .unwrap()
}

/// Each remark must hold its text, and there may be no others.
#[track_caller]
fn assert_reads(parsed: Parsed, problems: &[Problem], remarks: &[&str]) {
    let (shapes, said) = parsed.unwrap();
    let read: Vec<Description> = shapes.iter().map(|shape| shape.problem.describe().unwrap()).collect();
    assert_eq!(read, problems.iter().map(|problem| problem.describe().unwrap()).collect::<Vec<_>>(), "{said:#?}");
    assert!(said.len() == remarks.len() && said.iter().zip(remarks).all(|(said, it)| said.contains(it)), "{said:#?}");
}

/// 32x16x8, with A and C row-major and B column-major.
fn linear(types: [DType; 3]) -> Problem {
    Problem::with_types(types, 32, 16, 8).b(COLUMNS)
}

/// The transposes `T, N`.
fn tn(dtype: DType) -> Problem {
    linear([dtype; 3]).c(COLUMNS)
}

/// The transposes `N, T`.
fn nt(dtype: DType) -> Problem {
    tn(dtype).a(COLUMNS).b(ROWS)
}

fn strided() -> Problem {
    let problem = Problem::<bf16, bf16, f32>::new(32, 16, 8).untyped().batch(3).alpha(-0.5).beta(2.0);
    problem.a(ROWS.stride(24).batch_stride(0)).b(COLUMNS.batch_stride(136)).c(COLUMNS.stride(40).batch_stride(700))
}

fn scaled() -> Problem {
    let problem = Problem::<E4m3Fnuz, E5m2Fnuz, f16>::new(32, 16, 8).untyped().b(COLUMNS).c(COLUMNS);
    problem.bias(Bias::PerRow).scale_a(Scale::PER_CHANNEL)
}

#[test]
fn one_table_in_many_forms() {
    let (plain, _) = parse("name,batch,m,n,k,b_layout,dtype\nqkv,2,16,4096,64,R,bf16\n").unwrap();
    assert_eq!(plain[0].problem, Problem::<bf16>::new(16, 4096, 64).batch(2).untyped());
    for text in [
        "sep=;\r\nName;Batch Count;M;N;K;B Layout;Data type;\r\nqkv;2;16;4.096;64,0;row;BF16;\r\n;;;;;;;\r\n",
        "Our shapes\n\nk\tn\tm\tb\tlayout_b\tprec\tname\n# the first\n64\t4096\t16\t2\tr\tbfloat16\tqkv",
        "name, batch, m, n, k, b_layout, dtype, owner\r\"qkv\", 2, 16,\"4,096\", 6.4e1, R, bf16, Ann\r",
        "|name|batch|m|n|k|b_layout|dtype|\n|-|-|--:|-|-|-|-|\n| qkv | 2 | 16 | 4096 | 64 | R | bf16 |\n",
    ] {
        assert_eq!(parse(text).unwrap().0, plain, "{text}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "no header"),
        ("1,2,3\n", "no header"),
        ("rocblas_create_handle\nrocblas_sgemm,N,T,32,16,8,1,0x7f,32,0x7f,16,0,0x7f,32\n", "ROCBLAS_LAYER=4"),
        ("[2025-01-01 00:00:00][HIPBLASLT][7][Trace][rocblaslt_matmul] A=0x7f\n", "HIPBLASLT_LOG_MASK=64"),
        ("m,n,k\n", "no problems"),
        ("transA,transB,M,N,K\n", "no problems"),
        ("m,n,k,M\n1,2,3,4\n", "\"M\" repeats"),
        ("m,n,k\r\n\r\n1,2,3\r\n\r\n1,x,3\r\n", "line 5, column \"n\": cannot read \"x\""),
        ("m,n,k\n1,4,096,3\n", "line 2 has more cells"),
        ("m,n,k\n1,2\n", "column \"k\""),
        ("m,n,k\n#REF!,2,3\n", "#REF!"),
        ("m,n,k,dtype\n1,2,3,fp128\n", "bf16"),
    ] {
        assert!(parse(text).unwrap_err().contains(cause), "{text}: {:?}", parse(text));
    }
}

#[test]
fn what_is_passed_over_is_said() {
    assert_eq!(parse("m,n,k,dtpye\n1,2,3,bf16\n#4,5,6,bf16\n").unwrap().1.len(), 2);
    let (shapes, remarks) = parse("name,m,n,k\ntotal,1,2,3\nb,4,5,6\nTotal:,5,7,9\n").unwrap();
    assert!(shapes.len() == 2 && remarks[0].starts_with("line 4: it adds up"), "{remarks:?}");
}

#[test]
fn a_stray_quote_swallows_no_row() {
    for (text, line) in [
        ("m,n,k,name\n1,2,3,\"a\n4,5,6,b\n7,8,9,c\n", "line 2 "),
        ("m,n,k,name\n1,2,3,a\n\n4,5,6,\"b\n7,8,9,c\"\n", "line 4 "),
        ("name;m;n;k\n\"a;1;2;3\nb;4;5;6\n\"c\";7;8;9\n", "line 2 "),
        ("m,n,k,owner\n1,2,3,\"Ann\n4,5,6,Bo", "line 2 "),
        ("m,n,k\n1,2,3\n# then,\"the next\n4,5,6\n", "line 3 "),
        ("m,n,k,\"name\n1,2,3,\"a\"\n4,5,6,b\n", "line 1 "),
    ] {
        assert!(parse(text).unwrap_err().starts_with(&format!("{line}opens a quote")), "{text}: {:?}", parse(text));
    }
    let (shapes, _) = parse("m,n,k,name\n1,2,3,5\" disk\n4,5,6,\"\"\"a\"\n7,8,9,\"two\nlines\"\n").unwrap();
    assert_eq!(shapes.iter().map(Shape::label).collect::<Vec<_>>(), ["5\" disk", "\"a", "two\nlines"]);
}

#[test]
fn an_empty_cell_is_its_columns_default() {
    let header = "m,n,k,batch,dtype,b_dtype,out_dtype,a_layout,b_layout,c_layout,stride_a,batch_stride_b,split_k";
    let plain = linear([DType::F16; 3]);
    assert_reads(
        parse(&format!("{header}\n32,16,8,,,,,,,,,,\n{header}\n32,16,8\n")),
        &[plain; 2],
        &["line 4: it has fewer"],
    );
    let fused = linear([DType::E4m3Fnuz, DType::E4m3Fnuz, DType::F32]).alpha(0.1).beta(-2.0).bias(Bias::PerRow);
    let fused = fused.scale_a(Scale::PER_CHANNEL).scale_b(Scale::PER_TENSOR).activation(Activation::GeluTanh);
    assert_reads(parse(&sample("operations.csv")), &[fused, plain], &[]);
    let given = Some(Precision::Named(DType::Bf16));
    assert_reads(parse_as("m,n,k,dtype\n32,16,8,\n32,16,8,fp16", "", given), &[linear([DType::Bf16; 3]), plain], &[]);
}

#[test]
fn a_report_asks_only_for_the_splits_that_the_planner_did_not_choose() {
    let (report, plain) = ("m,n,k,split_k,format_version,planners_split_k", linear([DType::F16; 3]));
    let rows = format!("{report}\n32,16,8,4,1,4\n32,16,8,4,1,\n32,16,8,2,1,4\n");
    assert_reads(parse(&rows), &[plain, plain.split_k(4), plain.split_k(2)], &[]);
    assert!(parse(&format!("{report}\n32,16,8,4,2,4\n")).unwrap_err().contains("reports of format 1"));
}

#[test]
fn rocblas_states_the_same_calls_in_three_forms() {
    assert_reads(parse(&sample("rocblas-calls.txt")), &[nt(DType::F16), strided()], &[]);
    assert_reads(parse(&sample("rocblas-profile.yaml")), &[nt(DType::F16), strided()], &[]);
    let remarks = ["line 1: it states no problem", "line 3: it does not name its inputs' type, so fp32 is taken"];
    assert_reads(parse(&sample("rocblas-bench.txt")), &[nt(DType::F32), strided()], &remarks);
}

#[test]
fn hipblaslt_states_the_same_calls_in_three_forms() {
    let calls = [scaled().scale_b(Scale::PER_TENSOR).activation(Activation::GeluTanh), strided()];
    assert_reads(parse(&sample("hipblaslt-calls.txt")), &calls, &[]);
    assert_reads(parse(&sample("hipblaslt-profile.yaml")), &calls, &[]);
    for results in [sample("hipblaslt-bench.txt"), sample("hipblaslt-bench.txt").replace("]:", "]")] {
        assert_reads(parse(&results), &calls, &["line 3: it states no problem"]);
    }
}

#[test]
fn a_command_has_its_programs_defaults() {
    let wide = |layout: Layout| layout.stride(128);
    let rocblas = nt(DType::F32).a(wide(COLUMNS)).b(wide(COLUMNS)).c(wide(COLUMNS));
    assert_reads(parse("rocblas-bench -f gemm -m 32 -n 16 -k 8 --batch_count 9"), &[rocblas], &[]);
    assert_reads(parse("${bench} -f gemm --transposeA N -m 32 -n 16 -k 8 >>log"), &[rocblas], &[]);
    let hipblaslt = nt(DType::F16).b(COLUMNS).batch(2);
    let line = "$BIN/hipblaslt-bench --sizem=32 -n 16 \\\n -k 8 --batch_count 2 --stride_b 0 -i 50 | tee -a log # -m 1";
    assert_reads(parse(line), &[hipblaslt], &["packs B's batch"]);
    let logged = "hipblaslt-bench --api_method c -m 32 -n 16 -k 8 --batch_count 2 --stride_b 0 --ldc 64 --stride_c";
    let shared = hipblaslt.b(COLUMNS.batch_stride(0));
    assert_reads(parse(&format!("{logged} 32")), &[shared.c(COLUMNS.stride(64).batch_stride(32))], &[]);
    assert_reads(parse(&format!("{logged} 31")), &[shared.c(COLUMNS.stride(64))], &["would overlap"]);
    let remarks = ["\"--turbo\" is ignored", "no -m"];
    let square = Problem::<f16>::new(128, 1, 1).untyped().a(COLUMNS).b(COLUMNS).c(COLUMNS);
    assert_reads(parse("hipblaslt-bench -n 1 -k 1 --turbo"), &[square], &remarks);
}

#[test]
fn a_log_is_read_among_other_output_and_counts_each_problem_once() {
    let results = sample("hipblaslt-bench.txt");
    let result = &results[results.rfind("[0]").unwrap()..];
    let command = sample("hipblaslt-calls.txt").lines().last().unwrap().to_owned();
    let session = format!("+ {command}\n{result}{}Winner:\n{result}{result}", result.replace("[0]", "[1]"));
    assert_reads(parse(&session), &[strided(); 2], &["line 6: it states no problem"]);

    let coloured = command.replace("hipblaslt-bench", "\x1b[1;31mhipblaslt-bench\x1b[0m").replace("eA 0", "eA 0.0");
    assert_reads(parse(&coloured), &[strided()], &[]);

    let profile = sample("rocblas-profile.yaml");
    let blocks = profile.replace("{ ", "").replace(" }", "").replace(", ", "\n  ");
    for text in [profile.replace("- {", "[rank0]: - {"), profile.replace(", M", ",\n    M"), format!("---\n{blocks}")] {
        assert_reads(parse(&text), &[nt(DType::F16), strided()], &[]);
    }
}

#[test]
fn tunable_op_has_four_operators_tuned_or_not() {
    let calls = [
        tn(DType::Bf16),
        nt(DType::F32).batch(3).a(COLUMNS.stride(40)),
        tn(DType::F16).bias(Bias::PerRow),
        scaled().scale_b(Scale::PER_CHANNEL),
    ];
    let tuned = sample("tunable-op.csv");
    let untuned: Vec<_> = tuned.lines().skip(2).map(|line| line.rsplitn(3, ',').last().unwrap()).collect();
    for text in [tuned.clone(), tuned.replace(',', ";"), untuned.join("\r\n")] {
        assert_reads(parse(&text), &calls, &[]);
    }
    assert_reads(parse("GemmTunableOp_tf32_TN,tn_32_16_8"), &[tn(DType::F32)], &["computes in tf32"]);
    let line = "GemmAndBiasTunableOp_Half_TN,tn_32_16_8_ld_8_8_32,BLAS_PARAMS: - { function: matmul, alpha: 2.0000, \
                activation: RELU, bias_type: f16_r, compute_type: f32_r }";
    assert_reads(parse(line), &[calls[2].alpha(2.0).activation(Activation::Relu)], &[]);
}

#[test]
fn aiters_family_gives_the_types_and_scales() {
    let by_channel =
        |input, result| linear([input, input, result]).scale_a(Scale::PER_CHANNEL).scale_b(Scale::PER_CHANNEL);
    let quantised = [DType::I8, DType::E4m3Fnuz].map(|input| by_channel(input, DType::Bf16));
    assert_reads(parse(&sample("aiter-a8w8.csv")), &quantised, &[]);
    assert_reads(parse("M,N,K,Q Dtype W,Split K\n32,16,8,torch.int8,2\n"), &quantised[..1], &[]);
    let formats = parse("m,n,k,dtype\n32,16,8,int8_channel\n32,16,8,FP8 channel\n");
    assert_reads(formats, &quantised.map(|problem| problem.prepared_b(true)), &[]);
    let biased = linear([DType::Bf16, DType::Bf16, DType::F32]).bias(Bias::PerColumn);
    assert_reads(parse(&sample("aiter-bf16.csv")), &[biased], &[]);

    let (batched, bare) = ("B,M,N,K\n2, 32, 16, 8\n", "M,N,K\n32,16,8\n");
    assert_reads(parse_as(batched, "bf16_untuned_batched_gemm.csv", None), &[linear([DType::Bf16; 3]).batch(2)], &[]);
    let remarks = ["shares its scales"];
    assert_reads(parse_as(batched, "a8w8_untuned_batched_gemm.csv", None), &[quantised[0].batch(2)], &remarks);
    let ours = parse_as("m,n,k,split_k\n32,16,8,2", "a8w8_tuned_gemm.csv", None);
    assert_reads(ours, &[linear([DType::F16; 3]).split_k(2)], &[]);
    for (family, format) in [("a4w4_blockscale", "mxfp4"), ("a8w8_mxfp8", "mxfp8"), ("a8w8_blockscale", "fp8_block")] {
        let ours = parse_as(&format!("m,n,k,dtype\n32,16,8,{format}"), "ours.csv", None).unwrap();
        assert!(ours.0[0].layer.is_some());
        assert_eq!(parse_as(bare, &format!("{family}_untuned_gemm.csv"), None).unwrap(), ours);
    }
    assert!(parse_as(bare, "a6w4_flydsl_untuned_gemm.csv", None).unwrap_err().contains("MXFP6"));
    assert!(parse_as(batched, "a8w8_blockscale_untuned_gemm.csv", None).unwrap_err().contains("a batch"));
    let unscaled = linear([DType::E4m3Fnuz, DType::E4m3Fnuz, DType::Bf16]);
    let parsed = parse_as(bare, "a8w8_blockscale_untuned_gemm.csv", Some(Precision::Fp8));
    assert_reads(parsed, &[unscaled], &["block scales are left out"]);
}

#[test]
fn logs_of_doubles_are_read() {
    let rocblas = "rocblas-bench -f gemm -r d --transposeA T -m 32 -n 16 -k 8 --lda 8 --ldb 8 --ldc 32";
    for line in [rocblas, "GemmTunableOp_double_TN,tn_32_16_8_ld_8_8_32"] {
        assert_reads(parse(line), &[tn(DType::F64)], &[]);
    }
}

#[test]
fn what_we_cannot_express_is_named_with_its_line_and_the_rest_is_kept() {
    let good = "GemmTunableOp_Half_TN,tn_32_16_8_ld_8_8_32";
    for (line, cause) in [
        ("rocblas-bench -f gemv -r s -m 8 -n 8", "gemv is not a GEMM"),
        ("rocblas-bench -f gemmt -r s -n 8 -k 8", "gemmt is not a GEMM"),
        ("rocblas-bench -f gemm -r f32_c", "complex"),
        ("rocblas-bench --yaml mine.yaml", "mine.yaml"),
        ("- { rocblas_function: \"rocblas_zgemm_64\", M: 1, N: 1, K: 1 }", "rocblas_zgemm_64: wavetile has no complex"),
        ("- { rocblas_function: \"rocblas_saxpy\", N: 1 }", "rocblas_saxpy is not a GEMM"),
        ("- { function: matmul, M: 32, N: 16, K: 8, transA: T, tra", "cut short"),
        ("- { function: matmul, M: [32, 64], N: 16, K: 8 }", "M is \"[32\""),
        ("hipblaslt-bench --grouped_gemm -m 1 -m 2", "grouped"),
        ("hipblaslt-bench --scaleA 3 --a_type f8_r", "--scaleA is \"3\": a log's block scales are not read"),
        ("hipblaslt-bench --a_type f4_r", "f4_r"),
        ("hipblaslt-bench --a_type f8_r --b_type f16_r", "B is f16"),
        ("hipblaslt-bench --a_type f16_r --d_type i32_r", "not i32"),
        ("hipblaslt-bench --activation_type clamp", "clamp"),
        ("hipblaslt-bench --gradient --activation_type gelu", "gradient"),
        ("hipblaslt-bench --alpha -inf", "--alpha"),
        ("hipblaslt-bench -m $M", "$M"),
        ("GemmTunableOp_c10::complex<float>_NN,nn_1_2_3", "complex"),
        ("GemmTunableOp_Half_NN,nn_1_2_3_ld_1", "nn_1_2_3_ld_1"),
        ("ScaledGemmTunableOp_Float4_e2m1fn_x2_Float4_e2m1fn_x2_Half_TN,tn_1_2_3", "float4"),
        ("N,alpha,incx,incy,rocblas-Gflops,us\n8,1,1,1,0.1,2", "not a GEMM"),
        ("transA,transB,M,N,K,lda\nN,T,32,1", "as many cells"),
    ] {
        let place = format!("line {}: skipped: ", 1 + line.lines().count());
        let parsed = parse(&format!("{good}\n{line}\n{good}"));
        assert!(parsed.as_ref().unwrap().1[0].starts_with(&place), "{parsed:?}");
        assert_reads(parsed, &[tn(DType::F16); 2], &[cause, "1 of its 3 problems are skipped"]);
        assert!(parse(line).unwrap_err().contains(cause));
    }
    assert!(parse("token,model_dim,inter_dim,expert,topk\n1,8,8,4,2").unwrap_err().contains("mixtures of experts"));
}

#[test]
fn a_long_log_gets_few_remarks() {
    let lines =
        (0..1000).map(|at| format!("rocblas-bench -f axpy\nrocblas-bench -f f{at}\nGemmTunableOp_Half_TN,tn_1_1_1\n"));
    let (shapes, remarks) = parse(&lines.collect::<String>()).unwrap();
    assert_eq!((shapes.len(), remarks.len()), (1000, 32));
    assert!(remarks[0].starts_with("line 1, line 4, line 7, line 10, line 13 and 995 more: skipped: axpy"));
}
