//! From OCP's e4m3, which checkpoints hold, to FNUZ's, which gfx942 multiplies.

use crate::{E4m3, E4m3Fnuz};

/// OCP's -0, and FNUZ's only NaN.
pub(super) const MINUS_ZERO: u8 = 0x80;

/// Whether a byte is one of OCP's two NaNs, which are ±240 in FNUZ.
#[inline]
pub(super) fn is_ocp_nan(byte: u8) -> bool {
    byte & 0x7f == 0x7f
}

/// The byte, or 0 in place of -0.
#[inline]
pub(super) fn without_minus_zero(byte: u8) -> u8 {
    if byte == MINUS_ZERO { 0 } else { byte }
}

/// The same bytes as FNUZ codes. Each is then worth exactly half, so **double their scales**.
///
/// Only -0 and NaN change their bytes: the first becomes 0, and the second FNUZ's NaN.
///
/// ```
/// use wavetile::E4m3;
/// use wavetile::quantized::to_fnuz;
///
/// let halves = to_fnuz(&[448.0, -3.0, -0.0].map(E4m3::from_f32));
/// assert!(halves.iter().map(|half| half.to_f32()).eq([224.0, -1.5, 0.0]));
/// ```
pub fn to_fnuz(codes: &[E4m3]) -> Vec<E4m3Fnuz> {
    let convert = |byte| if is_ocp_nan(byte) { MINUS_ZERO } else { without_minus_zero(byte) };
    codes.iter().map(|code| E4m3Fnuz::from_bits(convert(code.to_bits()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_worth_half() {
        let codes: Vec<_> = (0..=255).map(E4m3::from_bits).collect();
        let halves = to_fnuz(&codes);
        assert_eq!(halves.len(), 256);
        for (code, half) in codes.iter().zip(halves) {
            let (code, half) = (code.to_f32(), half.to_f32());
            assert!(code == 2.0 * half || code.is_nan() && half.is_nan(), "{code} became {half}");
        }
    }
}
