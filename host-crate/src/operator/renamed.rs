//! The former names of prebuilt kernels, which users keep in tuning files and after `-instance`.

/// A released symbol, and that of a kernel that took its place. A symbol may have a row for each chip's successor.
type Renaming = (&'static str, &'static str);

/// A test fails until a released kernel that has gone has its row here.
const RENAMED: &[Renaming] = &[
    ("gemm_f16_rc_128x64x64_swapped", "gemm_f16_rc_128x64x64_persistent"),
    ("gemm_bf16_rc_128x64x64_swapped", "gemm_bf16_rc_128x64x64_persistent"),
    ("gemm_e4m3_rc_128x64x128_swapped", "gemm_e4m3_rc_128x64x128_persistent"),
];

/// What `find` gives for `name`, or else for a kernel that took its place.
pub(crate) fn resolve<T>(name: &str, find: impl Fn(&str) -> Option<T>) -> Option<T> {
    resolve_by(RENAMED, name, &find)
}

fn resolve_by<T>(renamed: &[Renaming], name: &str, find: &dyn Fn(&str) -> Option<T>) -> Option<T> {
    // Rows are in the order of their releases, so a successor's own successors come after it.
    let successor =
        |(row, &(old, new)): (usize, &Renaming)| resolve_by(&renamed[row + 1..], (old == name).then_some(new)?, find);
    find(name).or_else(|| renamed.iter().enumerate().find_map(successor))
}

#[test]
fn a_former_name_finds_its_successor_on_this_chip() {
    let renamed = [("first", "elsewhere"), ("first", "second"), ("second", "third"), ("kept", "third")];
    let find = |name: &str| ["third", "kept"].into_iter().find(|&built| built == name);
    let found = ["first", "second", "kept", "unknown"].map(|name| resolve_by(&renamed, name, &find));
    assert_eq!(found, [Some("third"), Some("third"), Some("kept"), None]);
}
