//! The 8-bit floats, over all 256 bytes of each.

use wavetile_kernel::{E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element};

/// A format, as its specification gives it.
struct Format {
    fraction_bits: i32,
    bias: i32,
    largest: f32,
    nans: &'static [u8],
    infinities: &'static [u8],
}

impl Format {
    fn value(&self, byte: u8) -> f32 {
        let (exponent, steps) = (i32::from(byte & 0x7f) >> self.fraction_bits, 1 << self.fraction_bits);
        let significand = i32::from(byte) % steps + if exponent > 0 { steps } else { 0 };
        let magnitude = match byte {
            _ if self.nans.contains(&byte) => f32::NAN,
            _ if self.infinities.contains(&byte) => f32::INFINITY,
            _ => significand as f32 * 2f32.powi(exponent.max(1) - self.bias - self.fraction_bits),
        };
        if byte < 0x80 { magnitude } else { -magnitude }
    }

    fn check<T: Element>(&self) {
        let (decode, encode) =
            (|byte: u8| bytemuck::cast::<u8, T>(byte).to_f32(), |x| bytemuck::cast::<T, u8>(T::from_f32(x)));
        for byte in 0..=255 {
            let (got, value) = (decode(byte), self.value(byte));
            assert!(got.to_bits() == value.to_bits() || (got.is_nan() && value.is_nan()), "{byte:#x} is {got}");
            assert!(!value.is_finite() || encode(value) == byte, "{value} does not come back as {byte:#x}");
        }
        // On each side of every midpoint, and on it.
        for low in (0..0x7f).filter(|&byte| self.value(byte) < self.largest) {
            let middle = (self.value(low) + self.value(low + 1)) / 2.0;
            for (x, byte) in [(middle.next_down(), low), (middle, low + low % 2), (middle.next_up(), low + 1)] {
                assert_eq!(encode(x), byte, "{x}");
                assert_eq!(decode(encode(-x)), -self.value(byte), "{}", -x);
            }
        }
        for huge in [self.largest, self.largest.next_up(), 2.0 * self.largest, f32::MAX, f32::INFINITY] {
            assert_eq!([decode(encode(huge)), decode(encode(-huge))], [self.largest, -self.largest]);
        }
        for tiny in [-0.0, f32::MIN_POSITIVE, -f32::from_bits(1)] {
            assert_eq!(decode(encode(tiny)), 0.0);
        }
        assert!(decode(encode(f32::NAN)).is_nan() && decode(encode(-f32::NAN)).is_nan());
    }
}

#[test]
fn e4m3() {
    Format { fraction_bits: 3, bias: 7, largest: 448.0, nans: &[0x7f, 0xff], infinities: &[] }.check::<E4m3>();
}

#[test]
fn e5m2() {
    let nans = &[0x7d, 0x7e, 0x7f, 0xfd, 0xfe, 0xff];
    Format { fraction_bits: 2, bias: 15, largest: 57344.0, nans, infinities: &[0x7c, 0xfc] }.check::<E5m2>();
}

#[test]
fn e4m3_fnuz() {
    Format { fraction_bits: 3, bias: 8, largest: 240.0, nans: &[0x80], infinities: &[] }.check::<E4m3Fnuz>();
}

#[test]
fn e5m2_fnuz() {
    Format { fraction_bits: 2, bias: 16, largest: 57344.0, nans: &[0x80], infinities: &[] }.check::<E5m2Fnuz>();
}
