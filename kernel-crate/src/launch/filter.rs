//! Which kernels get built. Deciding at compile time spares rustc the bodies of the others.

use super::call::{FNV_BASIS, fnv};
use crate::Target;

/// Whether the kernel `symbol` is for the current GPU and passes `filter`: patterns between commas, each of which may
/// match anywhere in the symbol, with `*` for any run of characters and `?` for one.
pub const fn wanted(symbol: &str, filter: Option<&str>, mut targets: &[Target]) -> bool {
    while let [target, rest @ ..] = targets {
        if target.is(Target::CURRENT) {
            return match filter {
                Some(filter) => any_pattern_occurs(filter.as_bytes(), symbol.as_bytes()),
                None => true,
            };
        }
        targets = rest;
    }
    false
}

/// Whether the kernel `symbol` falls to this run of rustc, which `share` gives as `INDEX/COUNT` in single digits.
pub const fn is_in_share(symbol: &str, share: Option<&str>) -> bool {
    let Some(share) = share else { return true };
    let &[index, b'/', count] = share.as_bytes() else { panic!("a share is written INDEX/COUNT") };
    (fnv(FNV_BASIS, symbol.as_bytes()) >> 32) % (count - b'0') as u64 == (index - b'0') as u64
}

const fn any_pattern_occurs(mut patterns: &[u8], symbol: &[u8]) -> bool {
    while !occurs(patterns, symbol) {
        loop {
            let [byte, rest @ ..] = patterns else { return false };
            patterns = rest;
            if *byte == b',' {
                break;
            }
        }
    }
    true
}

/// Whether `pattern`, up to its first comma, occurs in `text`.
const fn occurs(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let (mut retry_pattern, mut retry_text) = (pattern, text);
    loop {
        match (pattern, text) {
            ([] | [b',', ..], _) => return true,
            ([b'*', rest @ ..], _) => (pattern, retry_pattern, retry_text) = (rest, rest, text),
            ([want, rest @ ..], [have, tail @ ..]) if *want == *have || *want == b'?' => (pattern, text) = (rest, tail),
            _ => {
                let [_, tail @ ..] = retry_text else { return false };
                (pattern, text, retry_text) = (retry_pattern, tail, tail);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_anywhere() {
        let passes = |filter| wanted("gemm_f16_256x256x64", Some(filter), Target::all());
        for filter in ["gemm", "x64", "f16*256x64", "bf16,f16", "f1?_", "*", "softmax,g*m*4"] {
            assert!(passes(filter), "{filter}");
        }
        for filter in ["bf16", "x64?", "256*f16", "softmax,bf16"] {
            assert!(!passes(filter), "{filter}");
        }
    }

    #[test]
    fn each_kernel_is_in_one_share_and_the_shares_are_even() {
        extern crate std;
        let mut sizes = [0; 3];
        for tile in 0..300 {
            let symbol = std::format!("gemm_f16_rc_{}x{}x64", 16 * (tile / 16), 16 * (tile % 16));
            let is_in = ["0/3", "1/3", "2/3"].map(|share| is_in_share(&symbol, Some(share)));
            assert_eq!(is_in.iter().filter(|&&it| it).count(), 1);
            assert!(is_in_share(&symbol, None) && is_in_share(&symbol, Some("0/1")));
            sizes[is_in.iter().position(|&it| it).unwrap()] += 1;
        }
        assert!(sizes.iter().all(|size| (75..125).contains(size)), "{sizes:?}");
    }

    #[test]
    fn other_targets_are_left_out() {
        let other = Target::all()[0];
        assert!(!wanted("gemm", None, &[other]));
        assert!(wanted("gemm", None, &[other, Target::CURRENT]));
    }
}
