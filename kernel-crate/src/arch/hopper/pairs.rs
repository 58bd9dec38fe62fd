//! Arithmetic on two 16-bit floats in a word.

macro_rules! pairs {
    ($($name:ident $instruction:literal;)*) => {$(
        #[inline]
        pub fn $name(one: u32, other: u32) -> u32 {
            let result;
            // SAFETY: arithmetic on registers.
            unsafe {
                ptx!(concat!($instruction, " {}, {}, {};"), out(reg32) result, in(reg32) one, in(reg32) other, options(pure, nomem),)
            };
            result
        }
    )*};
}

pairs! {
    subtract_bf16_pairs "sub.rn.bf16x2";
    multiply_bf16_pairs "mul.rn.bf16x2";
    multiply_f16_pairs "mul.rn.f16x2";
}

/// The low halves of two words, and their high halves. `ptxas` takes three instructions for each if they are shifts.
#[inline]
pub fn zip_pairs(one: u32, other: u32) -> [u32; 2] {
    let (low, high);
    // SAFETY: arithmetic on registers.
    unsafe {
        ptx!(
            "prmt.b32 {0}, {2}, {3}, 0x5410; prmt.b32 {1}, {2}, {3}, 0x7632;",
            out(reg32) low, out(reg32) high, in(reg32) one, in(reg32) other, options(pure, nomem),
        )
    };
    [low, high]
}

/// `word & mask | rest` in one instruction. `ptxas` takes two where the last two are constants.
#[inline]
pub fn and_or(word: u32, mask: u32, rest: u32) -> u32 {
    let result;
    // SAFETY: arithmetic on registers.
    unsafe {
        ptx!("lop3.b32 {}, {}, {}, {}, 0xea;", out(reg32) result, in(reg32) word, in(reg32) mask, in(reg32) rest, options(pure, nomem),)
    };
    result
}
