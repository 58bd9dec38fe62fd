//! Add, transpose and the norms.

use example_host::launch;
use example_host::reference::{self, compare, random};
use example_kernels::rms_norm::Norm;
use wavetile::bf16;
use wavetile_kernel::tile::Geometry;

use crate::support::{Outcome, cases, emulators, on_every_device};

#[test]
fn add_takes_any_length_and_alignment() {
    for (len, skip) in cases([(0, 0), (1, 0), (1024, 0), (4096, 1), (4100, 0)], 6, (0..5000usize, 0..4usize)) {
        let (x, y) = (random::<f32>(1, skip + len, 9.0), random::<f32>(2, len, 1e3));
        let expected = reference::add(&x[skip..], &y);
        on_every_device((len, skip), |device, stream| {
            let (x, y, mut sum) = (device.upload(&x)?, device.upload(&y)?, device.alloc_uninit(len)?);
            launch::add(stream, x.slice(skip..)?.view(len)?, y.view(len)?, sum.view_mut(len)?)?;
            Ok(compare(&sum.to_vec()?, &expected)?)
        });
    }
}

#[test]
fn transpose_takes_any_shape_and_leaves_padding_alone() {
    let chosen = [(0, 5, 0), (1, 1, 0), (64, 64, 0), (132, 68, 4), (65, 127, 1)];
    for (rows, cols, padding) in cases(chosen, 6, (1..200usize, 1..200usize, 0..5usize)) {
        let (x, stride) = (random::<f32>(1, rows * cols, 9.0), rows + padding);
        let mut expected = vec![-77.0; cols * stride];
        for (index, value) in reference::transpose(&x, [rows, cols]).into_iter().enumerate() {
            expected[index / rows * stride + index % rows] = value;
        }
        let padded = Geometry { row_stride: stride as u64, ..Geometry::row_major(cols as u32, rows as u32) };
        on_every_device((rows, cols, padding), |device, stream| {
            let (x, mut y) = (device.upload(&x)?, device.upload(&vec![-77.0; cols * stride])?);
            launch::transpose(stream, x.view([rows, cols])?, y.view_mut(padded)?)?;
            if y.to_vec()? == expected { Ok(()) } else { Err("it is not the transpose".into()) }
        });
    }
}

#[test]
fn transpose_has_no_bank_conflicts() -> Outcome {
    for device in emulators(true) {
        let (x, mut y) = (device.alloc::<f32>(128 * 64)?, device.alloc(128 * 64)?);
        launch::transpose(&device.stream()?, x.view([128, 64])?, y.view_mut([64, 128])?)?;
        let counts = device.take_reports()[0].profile.as_ref().unwrap().total();
        assert!(counts.lds_cycles > 0 && counts.lds_conflicts == 0, "{counts:?} on {}", device.info().id);
    }
    Ok(())
}

/// Rows shorter than a workgroup's piece, as long, and several times as long.
fn shapes() -> Vec<(usize, usize)> {
    cases(
        [(0, 3), (3, 0), (2, 1), (2, 2504), (3, 4096), (2, 4097), (2, 8200), (1, 40_000)],
        4,
        (1..4usize, 1..10_000usize),
    )
}

fn check_softmax(x: &[f32], shape: [usize; 2]) {
    let expected: Vec<_> = x.chunks(shape[1].max(1)).flat_map(reference::softmax).collect();
    on_every_device(shape, |device, stream| {
        let (mut y, x) = (device.alloc_uninit(x.len())?, device.upload(x)?);
        launch::softmax(stream, x.view(shape)?, y.view_mut(shape)?)?;
        Ok(compare(&y.to_vec()?, &expected)?)
    });
}

#[test]
fn softmax_takes_any_shape() {
    for (rows, cols) in shapes() {
        check_softmax(&random(1, rows * cols, 10.0), [rows, cols]);
    }
}

#[test]
fn softmax_takes_huge_masked_and_invalid_scores() {
    const COLS: usize = 9000;
    let rows: [fn(usize) -> f32; 6] = [
        |col| 1e4 + col as f32 / 50.0,
        |col| -1e30 * (1 + col % 2) as f32,
        |col| if col < 8500 { f32::NEG_INFINITY } else { (col % 7) as f32 },
        |col| if col == 3 { 0.0 } else { f32::NEG_INFINITY },
        |_| f32::NEG_INFINITY,
        |col| if col == 5000 { f32::NAN } else { 1.0 },
    ];
    check_softmax(&rows.iter().flat_map(|row| (0..COLS).map(row)).collect::<Vec<_>>(), [rows.len(), COLS]);
}

#[test]
fn rms_norm_takes_any_shape() {
    for (rows, cols) in shapes() {
        // The mean square is about 0.003, so epsilon matters.
        let (x, weight, epsilon) = (random::<bf16>(1, rows * cols, 0.1), random(2, cols, 2.0), 1e-3);
        let expected: Vec<_> = x.chunks(cols.max(1)).flat_map(|x| reference::rms_norm(x, &weight, epsilon)).collect();
        on_every_device((rows, cols), |device, stream| {
            let (x, weight, mut y) = (device.upload(&x)?, device.upload(&weight)?, device.alloc_uninit(x.len())?);
            let (x, weight) = (x.view([rows, cols])?, weight.view(cols)?);
            launch::rms_norm(stream, Norm { x, weight, epsilon, y: y.view_mut([rows, cols])? })?;
            Ok(compare(&y.to_vec()?, &expected)?)
        });
    }
}

#[test]
fn a_wrong_result_is_refused() {
    let expected = reference::softmax(&[0.0, 0.0]);
    assert_eq!(compare(&[0.5, 0.5], &expected), Ok(()));
    for wrong in [&[0.5, 0.5001][..], &[0.5, f32::NAN], &[0.5]] {
        assert!(compare(wrong, &expected).is_err(), "{wrong:?}");
    }
}
