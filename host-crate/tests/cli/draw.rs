//! `wavetile draw`.

use std::process::Command;

/// The exit code, and what was printed.
fn draw(args: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_wavetile")).arg("draw").args(args.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_draws(args: &str, code: i32, phrase: &str) {
    let (actual, text) = draw(args);
    assert!(actual == code && text.contains(phrase), "{args} gave {actual}:\n{text}");
}

#[test]
fn a_distribution_names_each_holder() {
    let (_, text) = draw("map reg:col:3,wave:replica:2,lane:row:2,wave:col:2");
    assert!(
        text.ends_with("at W plus 1.\n   0-2         3-5\n0  W0 L0 r0-2  W2 L0 r0-2\n1  W0 L1 r0-2  W2 L1 r0-2\n"),
        "{text}"
    );
}

#[test]
fn the_default_swizzle_removes_the_conflicts_on_each_chip() {
    // Lines of 128 bytes all start in bank 0, so the eight lanes of a phase are in two groups of four banks.
    assert_draws("lds 16x64 --swizzle none", 0, "takes 32 cycles: 24 of them conflicts");
    assert_draws("lds 16x64 --swizzle none", 0, "phase 0  [L0 L1 L2 L3]");
    assert_draws("lds 16x64", 0, "takes 8 cycles: no conflicts");
    assert_draws("lds 16x64 --arch gfx950", 0, "takes 4 cycles: no conflicts");
    assert_draws("lds 64x64 --prec fp32 --swizzle none --write lane:row:64", 0, "takes 64 cycles: 62 of them");
    assert_draws("lds 1x64 --prec fp32 --read lane:replica:64", 0, "no conflicts");
}

#[test]
fn bad_layouts_are_refused() {
    assert_draws("map lane:col:65", 2, "the limits are");
    assert_draws("map lane:col:0", 2, "from 1 to");
    assert_draws("map reg:col:9999,reg:row:9999,reg:col:9999", 2, "more elements");
    assert_draws("mma c --tile 40x16", 2, "multiple of 16x16");
    assert_draws("mma a --tile 16384x16384 --depth 16384", 2, "the limits are");
    assert_draws("mma a --prec fp8 --arch gfx908", 2, "gfx908 has no instruction");
    assert_draws("mma a --prec e4m3", 2, "gfx942 has no instruction that multiplies e4m3");
    assert_draws("mfma 7x7x7", 2, "f32_16x16x16_f16");
    assert_draws("lds 16x64 --swizzle 0:128", 2, "within aligned parts");
    assert_draws("lds 16x64 --swizzle 0:1", 2, "whole elements");
    assert_draws("lds 8x8", 2, "does not fit");
    assert_draws("lds 4096x4096", 2, "65536");
}

#[test]
fn a_title_stays_text() {
    let svg = wavetile::draw::Picture::mfma("f32_4x4x4_16b_f16").unwrap().titled("<script>&\0").svg();
    assert!(svg.contains("&lt;script&gt;&amp; <") && !svg.contains("<script"));
}

#[test]
fn the_manuals_pictures_are_what_the_command_draws() {
    for (args, file) in
        [("mma c --waves 2x2 --tile 32x32", "accumulator"), ("lds 16x64 --swizzle 0:16,1:32", "conflicts")]
    {
        let path = format!("{}/../docs/pictures/{file}.svg", env!("CARGO_MANIFEST_DIR"));
        assert!(draw(&format!("{args} --svg")).1 == std::fs::read_to_string(path).unwrap(), "draw {file}.svg again");
    }
}
