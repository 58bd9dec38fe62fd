//! The matrix instruction for f64, and the reads of LDS that feed it.

/// `COUNT` neighbours of f32, or of f64 if they are `wide`.
///
/// # Safety
/// They lie in LDS from `at`, which is a multiple of their size together.
#[inline]
pub unsafe fn read_as_f64<const COUNT: usize>(at: u32, wide: bool) -> [f64; COUNT] {
    let (mut doubles, mut singles) = ([0f64; 2], [0f32; 2]);
    // SAFETY: the caller's contract.
    unsafe {
        match (wide, COUNT) {
            (true, 1) => ptx!("ld.shared.f64 {}, [{}];", out(reg64) doubles[0], in(reg32) at,),
            (false, 1) => ptx!("ld.shared.f32 {}, [{}];", out(reg32) singles[0], in(reg32) at,),
            (true, _) => {
                ptx!("ld.shared.v2.f64 {{{}, {}}}, [{}];", out(reg64) doubles[0], out(reg64) doubles[1], in(reg32) at,)
            }
            (false, _) => {
                ptx!("ld.shared.v2.f32 {{{}, {}}}, [{}];", out(reg32) singles[0], out(reg32) singles[1], in(reg32) at,)
            }
        }
    }
    core::array::from_fn(|i| if wide { doubles[i] } else { singles[i].into() })
}

/// Adds a product of 16x8x8 to `sums`. Four lanes share two rows of A, eight apart, and a column of B, and each lane
/// has the same two elements of K in all three.
#[inline]
pub fn multiply_f64(mut sums: [f64; 4], [upper, lower]: [[f64; 2]; 2], column: [f64; 2]) -> [f64; 4] {
    // SAFETY: it touches only registers.
    unsafe {
        ptx!(
            "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
            inout(reg64) sums[0], inout(reg64) sums[1], inout(reg64) sums[2], inout(reg64) sums[3],
            in(reg64) upper[0], in(reg64) lower[0], in(reg64) upper[1], in(reg64) lower[1],
            in(reg64) column[0], in(reg64) column[1],
        )
    };
    sums
}
