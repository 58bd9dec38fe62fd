//! `plan`.

use serde_json::Value;

use crate::Folder;

fn plan(rows: &str, chip: &str) -> Vec<Value> {
    let folder = Folder::new();
    folder.write("s.csv", format!("batch,m,n,k,c_layout,dtype\n{rows}"));
    serde_json::from_str(&folder.succeeds(&format!("plan --shapes s.csv {chip} --json"))).unwrap()
}

fn number(choice: &Value, key: &str) -> f64 {
    choice[key].as_f64().unwrap()
}

#[test]
fn large_products_get_each_chips_own_pipeline_even_if_it_was_not_built() {
    for (chip, kernel) in [
        ("gfx908", "gemm_f16_rc_192x128x32"),
        ("gfx90a", "gemm_f16_rc_256x256x64_eight_waves"),
        ("gfx942", "gemm_f16_rc_256x256x64_eight_waves"),
        ("gfx950", "gemm_f16_rc_256x256x64_relay"),
    ] {
        assert_eq!(plan("1,16384,16384,8192,R,fp16", &format!("--arch {chip}"))[0]["kernel"], kernel);
    }
}

#[test]
fn the_split_follows_the_count_of_cus() {
    for cus in [38.0, 80.0, 304.0] {
        let choice = &plan("1,8,1024,16384,R,bf16", &format!("--cus {cus}"))[0];
        let workgroups = number(choice, "workgroups");
        assert!(number(choice, "split_k") > 1.0 && (0.75 * cus..=3.0 * cus).contains(&workgroups), "{choice}");
        assert_eq!(choice["tile_m"], 16);
    }
}

#[test]
fn only_the_last_round_of_a_long_launch_is_split() {
    let choice = &plan("1,4096,5120,32768,R,fp16", "--cus 304")[0];
    let (tiles, split) = (number(choice, "tiles"), number(choice, "split_tiles"));
    assert!(split > 0.0 && split == tiles % 304.0 && number(choice, "fill") > 0.9, "{choice}");
}

#[test]
fn fill_counts_idle_cus_and_the_area_outside_the_problem() {
    // With one step of K nothing can be split.
    let choice = &plan("3,1000,900,16,C,fp16", "--cus 100")[0];
    let [tile_m, tile_n, workgroups] = ["tile_m", "tile_n", "workgroups"].map(|key| number(choice, key));
    let area = (1000.0 / tile_m).ceil() * tile_m * (900.0 / tile_n).ceil() * tile_n;
    let expected = workgroups / ((workgroups / 100.0).ceil() * 100.0) * 1008.0 * 912.0 / area;
    assert!((number(choice, "fill") - expected).abs() < 1e-3, "{choice}");
}

#[test]
fn odd_sizes_are_packed_only_when_that_pays() {
    let choices = plan("1,4095,4097,4099,R,fp16\n1,33,35,37,R,fp16", "");
    assert!(choices[0]["reason"].as_str().unwrap().contains("A is packed first; B is packed first"), "{choices:?}");
    assert!(choices[1]["kernel"].as_str().unwrap().ends_with("any_strides"), "{choices:?}");
}

#[test]
fn empty_and_enormous_problems_are_planned_and_bad_flags_refused() {
    let choices = plan("1,0,8,8,R,fp16\n1,8,8,0,R,fp8\n1,2147483647,4000000,1,R,int8\n99999999999,1,1,1,R,fp32", "");
    assert_eq!(
        choices.iter().map(|choice| choice["kernel"].is_null()).collect::<Vec<_>>(),
        [true, false, false, false]
    );
    let folder = Folder::new();
    folder.write("s.csv", "m,n,k\n1,1,1\n");
    folder.fails("plan --shapes s.csv --arch gfx1030", 2, "gfx942");
    folder.fails("plan --shapes s.csv --cus 0", 2, "--cus");
    folder.write("s.csv", "m,n,k,stride_a\n4,4,4,2\n");
    folder.fails("plan --shapes s.csv", 2, "row 1: A is 4x4");
}

#[test]
fn every_row_of_a_long_file_has_its_problem_and_its_planning_time() {
    let choices = plan(&"2,32,16,8,C,bf16\n".repeat(1100), "");
    assert!(choices.len() == 1100 && choices.iter().all(|choice| number(choice, "planning_ns") > 0.0));
    let last = ["row", "batch", "c_layout", "out_dtype", "alpha"].map(|key| choices[1099][key].clone());
    assert_eq!(Value::from(last), serde_json::json!([1100, 2, "C", "bf16", 1.0]));
}

#[test]
fn an_estimate_sums_a_plans_launches_and_stays_under_the_data_sheet() {
    let built = |target: &&wavetile::Target| !wavetile::gemm::instances(**target).is_empty();
    let peaks = [(wavetile::Target::Gfx942, 1307e6), (wavetile::Target::Gfx950, 2517e6)];
    for (target, flop_a_us) in peaks.iter().filter(|(target, _)| built(&target)) {
        let rows = "1,65536,65536,65536,R,fp16\n1,16,1024,8192,R,fp16\n1,0,8,8,R,fp16\n";
        let [large, split, empty] = &plan(rows, &format!("--arch {target} --estimate"))[..] else { panic!() };
        let share = 2.0 * 65536f64.powi(3) / number(large, "estimated_us") / flop_a_us;
        assert!((0.2..1.0).contains(&share), "{large}");
        let launches = split["estimates"].as_array().unwrap();
        let sum: f64 = launches.iter().map(|launch| number(launch, "microseconds")).sum();
        assert!((sum - number(split, "estimated_us")).abs() < 0.001);
        assert!(launches.iter().any(|launch| launch["kernel"] == split["kernel"]));
        assert_eq!(number(empty, "estimated_us"), 0.0);
    }
    let folder = Folder::new();
    folder.write("s.csv", "m,n,k\n8,8,8\n");
    folder.fails("plan --shapes s.csv --arch gfx90a --estimate", 2, "none for gfx90a");
    assert!(!folder.succeeds("plan --shapes s.csv --json").contains("estimate"));
}
