//! The GEMMs.

use example_host::launch;
use example_host::reference::{self, compare, random};
use example_kernels::fused::Finish;
use wavetile::f16;
use wavetile_kernel::gemm::quantized::Weights;

use crate::support::{cases, on_every_device};

fn sizes() -> Vec<[usize; 3]> {
    cases(
        [[0, 4, 4], [3, 5, 0], [1, 1, 1], [128, 64, 32], [136, 72, 80], [129, 65, 33]],
        3,
        [1..200usize, 1..100, 1..100],
    )
}

#[test]
fn gemm_takes_any_size_with_b_in_either_order() {
    for (index, size @ [m, n, k]) in sizes().into_iter().enumerate() {
        let (a, b) = (random::<f16>(1, 2 * m * k, 1.0), random::<f16>(2, n * k, 1.0));
        // Both matrices of the batch share one B.
        let expected = reference::product(&a, &b, [2 * m, n, k]);
        let b_by_rows = index % 3 == 2;
        let b = if b_by_rows { reference::transpose(&b, [n, k]) } else { b };
        on_every_device(size, |device, stream| {
            let (a, b, mut c) = (device.upload(&a)?, device.upload(&b)?, device.alloc_uninit(2 * m * n)?);
            let b = if b_by_rows { b.batch(2, 0, [k, n])? } else { b.batch(2, 0, [n, k])?.transposed() };
            launch::gemm(stream, a.batch(2, m * k, [m, k])?, b, c.batch_mut(2, m * n, [m, n])?)?;
            Ok(compare(&c.to_vec()?, &expected)?)
        });
    }
}

#[test]
fn the_quantised_layer_takes_any_size() {
    for size @ [m, n, k] in sizes() {
        let (x, weights) = (random::<f16>(1, m * k, 1.0), random::<i8>(2, n * k, 129.0));
        let (scale, residual) = (random::<f32>(3, n, 0.01), random::<f16>(4, m * n, 1.0));
        let expected = reference::finish(&reference::product(&x, &weights, size), &scale, &residual);
        on_every_device(size, |device, stream| {
            let (x, weights) = (device.upload(&x)?, device.upload(&weights)?);
            let (scale, residual, mut y) =
                (device.upload(&scale)?, device.upload(&residual)?, device.alloc_uninit(m * n)?);
            let finish = Finish { scale: scale.view(n)?, residual: residual.view([m, n])?, y: y.view_mut([m, n])? };
            launch::quantised_layer(stream, x.view([m, k])?, weights.view([n, k])?.transposed(), finish)?;
            Ok(compare(&y.to_vec()?, &expected)?)
        });
    }
}

#[test]
fn a_format_of_ones_own_is_its_levels_times_its_scales() {
    const SIZES: [f64; 8] = [1.0, 13.0, 25.0, 38.0, 53.0, 72.0, 96.0, 127.0];
    for (size @ [m, n, k], group) in [([1, 1, 32], 32), ([5, 70, 416], 32), ([33, 130, 320], 64)] {
        let (padded, groups) = (usize::next_multiple_of(n, 16), k / group);
        let (x, bytes) = (random::<f16>(1, m * k, 1.0), random::<i8>(2, n * k / 2, 129.0));
        let scales = random::<f16>(3, groups * padded, 0.01);
        let weight = |row: usize, col: usize| {
            let code = bytes[(row * k + col) / 2] as u8 >> (col % 2 * 4);
            let sign = if code & 8 == 0 { 1.0 } else { -1.0 };
            sign * SIZES[usize::from(code & 7)] * scales[col / group * padded + row].to_f64()
        };
        let weights: Vec<f64> = (0..n * k).map(|at| weight(at / k, at % k)).collect();
        let expected = reference::product(&x, &weights, size);
        let words: Vec<_> = bytes.chunks(4).map(|it| u32::from_le_bytes([0, 1, 2, 3].map(|at| it[at] as u8))).collect();
        on_every_device(size, |device, stream| {
            let (x, words, scales) = (device.upload(&x)?, device.upload(&words)?, device.upload(&scales)?);
            let weights =
                Weights::new(words.view([n, k / 8])?, scales.view([groups, padded])?.transposed(), group as u32);
            let mut y = device.alloc_uninit(m * n)?;
            launch::table_layer(stream, x.view([m, k])?, weights, y.view_mut([m, n])?)?;
            Ok(compare(&y.to_vec()?, &expected)?)
        });
    }
}
