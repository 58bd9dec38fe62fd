//! The rules of each format, against searches through all its codes.

use super::*;
use crate::bf16;
use crate::harness::Source;
use crate::quantized::Activations;

/// Values whose size changes from row to row, and every 32 columns.
fn uneven([n, k]: [usize; 2]) -> Vec<f32> {
    let mut source = Source::new(1);
    let size = |at: usize| 2f32.powi(((at / k / 50 + at % k / 32) % 7) as i32 - 5);
    (0..n * k).map(|at| f32::from(source.next() as i16) / 32768.0 * size(at)).collect()
}

fn rounded(values: &[f32], format: Format) -> Vec<f32> {
    Quantized::quantize(values, [1, values.len()], format).unwrap().dequantize()
}

#[test]
fn each_value_gets_the_nearest_code_at_its_group_s_scale() {
    let shape @ [n, k] = [131, 161];
    let values = uneven(shape);
    let e4m3: Vec<_> = (0..0x7f).map(|byte| E4m3::from_bits(byte).to_f32()).collect();
    let int8: Vec<_> = (0..=127u8).map(f32::from).collect();
    let e2m1 = vec![0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    for (format, [height, width], sizes) in [
        (Format::Fp8Block, [128, 128], &e4m3),
        (Format::Fp8Channel, [1, k], &e4m3),
        (Format::Int8Channel, [1, k], &int8),
        (Format::Mxfp4, [1, 32], &e2m1),
        (Format::Mxfp8, [1, 32], &e4m3),
    ] {
        let found = Quantized::quantize(&values, shape, format).unwrap().dequantize();
        let block = |at: usize| at / k / height * k + at % k / width;
        let mut amax = vec![0f32; n * k];
        (0..n * k).for_each(|at| amax[block(at)] = amax[block(at)].max(values[at].abs()));
        let largest = sizes[sizes.len() - 1];
        let power = |value: f32| f64::from(value).log2().floor().exp2() as f32;
        for at in (0..n * k).step_by(3) {
            let scale = if width == 32 { power(amax[block(at)]) / power(largest) } else { amax[block(at)] / largest };
            let miss = |code: usize| ((values[at].abs() / scale - sizes[code]).abs().to_bits(), code % 2);
            let nearest = sizes[(0..sizes.len()).min_by_key(|&code| miss(code)).unwrap()];
            assert_eq!(found[at], nearest.copysign(values[at]) * scale, "{format} at {at}");
        }
    }
}

#[test]
fn ties_go_to_even_codes_and_large_values_saturate() {
    let ties = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, -5.0, 7.9];
    assert_eq!(rounded(&ties, Format::Mxfp4), [0.0, 1.0, 1.0, 2.0, 2.0, 4.0, -4.0, 6.0]);
    assert_eq!(rounded(&[17.0, 19.0, -511.0], Format::Mxfp8), [16.0, 20.0, -448.0]);
    assert_eq!(rounded(&[0.5, 1.5, -2.5, -127.0], Format::Int8Channel), [0.0, 2.0, -2.0, -127.0]);
    assert_eq!(rounded(&[0.5, 1.5, -3.0, 12.0], Format::Int4), [0.0, 2.0, -3.0, 12.0]);
}

#[test]
fn int4_is_within_half_a_step_of_an_f16() {
    let shape @ [n, k] = [19, 301];
    let values = uneven(shape);
    let matrix = Quantized::quantize(&values, shape, Format::Int4).unwrap();
    for (at, group) in values.chunks(k).flat_map(|row| row.chunks(128)).enumerate() {
        let range = group.iter().copied().fold(0.0, f32::max) - group.iter().copied().fold(0.0, f32::min);
        let step = matrix.scales[at];
        assert!(step == step.cast::<f16>().to_f32() && (0.99999..1.001).contains(&(15.0 * step / range)));
        for (col, &value) in (at % 3 * 128..).zip(group) {
            assert!((matrix.exact(at / 3, col) - f64::from(value)).abs() <= f64::from(step) * 0.50001);
        }
    }
    assert_eq!(matrix.codes.len(), n * 151);
    // The range includes 0, and a step that no f16 is near stays as it is.
    for step in [1.0, -1.0, 2f32.powi(-40), 2f32.powi(40)] {
        assert_eq!(rounded(&[15.0 * step, 7.0 * step], Format::Int4), [15.0 * step, 7.0 * step]);
    }
}

#[test]
fn a_block_of_zeros_stays_zeros() {
    let values = [[0.0; 256], [[-0.0; 128], [1.0; 128]].as_flattened().try_into().unwrap()].concat();
    for &format in Format::all() {
        let matrix = Quantized::quantize(&values, [2, 256], format).unwrap();
        let found = matrix.dequantize();
        assert!(found[..384].iter().all(|&value| value == 0.0), "{format}");
        assert!(
            found[384..].iter().all(|&value| (value - 1.0).abs() <= if format == Format::Int4 { 1e-3 } else { 0.0 })
        );
        assert!(matrix.scales.iter().all(|scale| scale.is_normal()), "{format}");
        assert!(format.bits() == 4 || !matrix.codes.contains(&0x80), "{format} has a -0");
    }
}

#[test]
fn mx_reaches_both_ends_of_f32() {
    let least = f32::MIN_POSITIVE / 4.0;
    for (format, largest) in [(Format::Mxfp4, 1.5), (Format::Mxfp8, 1.75)] {
        assert_eq!(rounded(&[least], format), [least]);
        assert_eq!(rounded(&[f32::MAX], format), [largest * 2f32.powi(127)]);
    }
}

#[test]
fn every_float_type_gives_the_same_matrix() {
    fn of<T: Element>() -> Quantized {
        let values: Vec<T> = (-60..60).map(|value: i32| value.cast()).collect();
        Quantized::quantize(&values, [3, 40], Format::Mxfp8).unwrap()
    }
    assert_eq!([of::<f16>(), of::<bf16>(), of::<f64>()], [(); 3].map(|()| of::<f32>()));
}

#[test]
fn empty_matrices_have_their_scales() {
    for &format in Format::all() {
        let by_row = matches!(format, Format::Fp8Channel | Format::Int8Channel);
        for shape in [[0, 0], [0, (1 << 31) - 1], [5, 0]] {
            let matrix = Quantized::quantize::<f32>(&[], shape, format).unwrap();
            assert_eq!((matrix.shape(), matrix.dequantize().len()), (shape, 0));
            assert_eq!(matrix.scales.len(), if by_row { shape[0] } else { 0 });
        }
    }
}

#[test]
fn errors_name_what_is_wrong() {
    fn check<T: Element>(values: &[T], shape: [usize; 2], words: &str) {
        let error = Quantized::quantize(values, shape, Format::Fp8Channel).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let mut values = vec![0.0; 300];
    (values[212], values[290]) = (f32::NAN, f32::INFINITY);
    check(&values, [100, 3], "row 70, column 2 is NaN");
    check(&[1.0, -1e300], [1, 2], "column 1 is -inf");
    check(&[1.0; 5], [2, 3], "5 values do not make a matrix of 2x3");
    check(&[1.0; 0], [1 << 63, 2], "do not make");
    check(&[1.0; 0], [0, 1 << 31], "under 2^31");
    check(&[1.0; 0], [1 << 30, 0], "no columns");
    check(&[1i8], [1, 1], "not i8");
}

#[test]
fn formats_take_only_their_own_activations() {
    use Activations::*;
    let takers = |activations| {
        let takes = |&format: &Format| {
            let matrix = Quantized::quantize(&[1.0], [1, 1], format).unwrap().with_activations(activations);
            matrix.ok().inspect(|matrix| assert_eq!(matrix.activations(), activations)).map(|it| it.format().name())
        };
        Format::all().iter().filter_map(takes).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(takers(Unchanged), "mxfp4 mxfp8 int4");
    assert_eq!(takers(Dynamic), "fp8_block fp8_channel int8_channel mxfp4 mxfp8");
    assert_eq!(takers(PowersOfTwo), "fp8_block");
    assert_eq!(takers(Static(0.5)), "fp8_block fp8_channel int8_channel");
    for scale in [0.0, -1.0, f32::INFINITY, f32::NAN] {
        assert_eq!(takers(Static(scale)), "");
    }
}
