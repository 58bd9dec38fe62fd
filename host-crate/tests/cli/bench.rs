//! `bench`.

use serde_json::{Value, json};

use crate::{Folder, default_device};

const SHAPES: &str = "\
name,batch,m,n,k,a_layout,b_layout,c_layout,stride_b,split_k,dtype
=1+1,2,17,24,40,R,C,R,48,1,fp16
\"<second>, \"\"quoted\"\"\",1,3,130,200,C,R,C,0,3,bf16
third,3,8,8,33,R,R,R,0,0,int8
";

fn with_shapes(shapes: &str) -> Folder {
    let folder = Folder::new();
    folder.write("s.csv", shapes);
    folder
}

fn column(json: &str, key: &str) -> Vec<Value> {
    serde_json::from_str::<Vec<Value>>(json).unwrap().iter().map(|record| record[key].clone()).collect()
}

#[test]
fn every_form_of_report_has_each_problem_and_keeps_names_as_text() {
    let folder = with_shapes(SHAPES);
    let table = folder.succeeds("bench --shapes s.csv --verify --csv r.csv --json r.json --svg r.svg");
    assert!(table.contains("2x(17x24x40)") && table.contains("3 problems: 3 pass, 0 fail"), "{table}");
    assert_eq!(table.contains("TFLOP/s"), !default_device().is_emulated());
    let [json, csv, svg] = ["r.json", "r.csv", "r.svg"].map(|name| String::from_utf8(folder.read(name)).unwrap());
    assert_eq!(column(&json, "name"), ["=1+1", "<second>, \"quoted\"", "third"]);
    assert_eq!(column(&json, "verification"), ["pass"; 3]);
    assert_eq!(column(&json, "checked_elements"), [2 * 17 * 24, 3 * 130, 3 * 8 * 8]);
    assert!(csv.contains(",'=1+1,") && svg.contains("&lt;second&gt;"));

    let again = folder.succeeds("bench --shapes r.csv --json");
    assert_eq!(
        (column(&again, "stride_b"), column(&again, "dtype")),
        (column(&json, "stride_b"), column(&json, "dtype"))
    );
    assert_eq!(column(&again, "verification"), ["unchecked"; 3]);
}

#[test]
fn a_report_reads_back_with_no_notes_and_every_cell_as_it_was() {
    let folder = with_shapes(
        "name,phase,batch,m,n,k,stride_a,batch_stride_b,dtype,out_dtype,alpha,beta,bias,scale_a,scale_b,activation\n\
         left out,,,1,1,1,,,,,,,,,,\n\
         =1+1,-x,2,17,24,40,48,0,fp8,fp32,0.1,-2,row,channel,tensor,gelu-tanh\n\
         '@a,\"#two\nlines, \"\"quoted\"\"\",,8,8,900,,,bf16,,,1,column,,,relu\n\
         'refused,,,4,4,4,2,,,,,,,,,\n",
    );
    let records = |flags: &str| {
        let ran = folder.fails(&format!("bench {flags} --verify --rounds 1 --json"), 1, "1 of 3 problems");
        assert!(!ran.stderr.contains(".csv"), "{ran:?}");
        let mut records: Vec<serde_json::Map<String, Value>> = serde_json::from_str(&ran.stdout).unwrap();
        let timings = ["time_us", "apart_us", "tflops", "gbytes", "share_of_limit", "limit"];
        records.iter_mut().for_each(|record| record.retain(|key, _| !timings.contains(&key.as_str())));
        records
    };
    let first = records("--shapes s.csv --rows 2-4 --csv r.csv");
    let cells =
        ["row", "name", "alpha", "bias", "scale_a", "activation", "verification"].map(|key| first[0][key].clone());
    assert_eq!(Value::from(cells), json!([2, "=1+1", 0.1, "row", "channel", "gelu-tanh", "pass"]));
    assert_eq!(records("--shapes r.csv"), first);
}

#[test]
fn each_tools_log_runs_and_is_verified() {
    let folder = Folder::new();
    for sample in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fuzz/seeds/shapes")).unwrap() {
        folder.write("log", std::fs::read(sample.unwrap().path()).unwrap());
        let verdicts = column(&folder.succeeds("bench --shapes log --verify --json"), "verification");
        assert!(!verdicts.is_empty() && verdicts.iter().all(|verdict| verdict == "pass"));
    }
    folder.write("log", "hipblaslt-bench -m 8 -n 8 -k 8\nrocblas-bench -f axpy\n".repeat(100));
    let ran = folder.run("bench --shapes log --distinct --json");
    assert!(ran.code == Some(0) && ran.stderr.contains("100 of its 200 problems are skipped"), "{ran:?}");
    assert_eq!(column(&ran.stdout, "row"), [1]);
}

#[test]
fn a_refused_row_fails_the_run_but_not_the_other_rows() {
    let folder = with_shapes("m,n,k,stride_b\n8,8,64,63\n8,8,8,0\n9999999,9999999,8,0\n");
    let ran = folder.fails("bench --shapes s.csv --verify --json", 1, "2 of 3 problems");
    assert_eq!(column(&ran.stdout, "verification"), ["fail", "pass", "fail"]);
    assert!(ran.stderr.contains("row 1 (8x8x64): B is 64x8") && ran.stderr.contains("does not fit"), "{ran:?}");
}

#[test]
fn rows_can_be_chosen() {
    let folder = with_shapes(SHAPES);
    let rows = |flags: &str| column(&folder.succeeds(&format!("bench --shapes s.csv --json - {flags}")), "row");
    assert_eq!(rows("--filter SECOND --filter int8"), [2, 3]);
    assert_eq!(rows("--rows 1,3-9"), [1, 3]);
    assert_eq!(rows("--sample 2").len(), 2);
    folder.fails("bench --shapes s.csv --filter nothing", 2, "no row");
}

#[test]
fn other_instances_are_replayed_and_verified_beside_the_planners_choice() {
    let folder = with_shapes("m,n,k\n16,64,512\n");
    let json = folder
        .succeeds("bench --shapes s.csv --verify --all-instances --split-k 2 --rounds 1 --inputs integers --json");
    let planned = column(&json, "planned");
    assert!(planned.len() > 2 && planned[0] == true && planned[1..].iter().all(|planned| planned == false));
    assert!(column(&json, "verification").iter().all(|verdict| verdict == "pass"));
    assert!(column(&json, "split_k").contains(&2.into()));
}

#[test]
fn bad_usage_is_refused_before_anything_runs() {
    let folder = with_shapes(SHAPES);
    folder.write("bad.csv", "m,n,k\n1,2,3\n1,two,3\n");
    folder.write("r.json", "old");
    for (flags, cause) in [
        ("--shapes bad.csv", "line 3"),
        ("--shapes absent.csv", "absent.csv"),
        ("--shapes s.csv --csv s.csv", "is an input"),
        ("--shapes s.csv --csv r.json", "a file of their own"),
        ("--shapes s.csv --instance fastest", "fastest"),
        ("--shapes s.csv --device emu --baseline", "real GPU"),
        ("--shapes s.csv --device emu --tune", "real GPU"),
        ("--shapes s.csv --device emu --host-cost", "CUDA"),
    ] {
        folder.fails(&format!("bench --json r.json {flags}"), 2, cause);
    }
    assert_eq!((folder.read("r.json"), folder.read("s.csv")), (b"old".into(), SHAPES.into()));
}
