//! Windows of every width of element, and reductions over a map that splits both axes every way.

use example_host::KERNELS;
use example_host::reference::random;
use example_kernels::corners;
use proptest::prelude::any;
use wavetile::{Element, f16};
use wavetile_kernel::launch::Call;
use wavetile_kernel::tile::{Geometry, View, ViewMut};

use crate::support::{cases, on_every_device};

type Launcher<T> = for<'a> fn(View<'a, T>, [u32; 2], T, ViewMut<'a, T>) -> Call<'a>;

/// Copies a window of `x` into a `y` of the same geometry, so that both have edges inside the tile.
fn check_copy<T: Element>(tile: [u32; 2], launcher: Launcher<T>) {
    let chosen = [([80, 80], [16, 16], false), ([80, 80], [32, 32], true), ([9, 9], [9, 0], false)];
    for case @ ([rows, cols], at, by_columns) in cases(chosen, 8, ([1..70u32, 1..70], [0..9u32, 0..9], any::<bool>())) {
        let geometry = if by_columns { Geometry::col_major(rows, cols) } else { Geometry::row_major(rows, cols) };
        let index = |row: u32, col: u32| if by_columns { col * rows + row } else { row * cols + col } as usize;
        let (x, fill, untouched) =
            (random::<T>(1, (rows * cols) as usize, 200.0), T::from_f32(201.0), T::from_f32(202.0));
        let mut expected = vec![untouched; x.len()];
        for (row, col) in (0..rows.min(tile[0])).flat_map(|row| (0..cols.min(tile[1])).map(move |col| (row, col))) {
            let inside = at[0] + row < rows && at[1] + col < cols;
            expected[index(row, col)] = if inside { x[index(at[0] + row, at[1] + col)] } else { fill };
        }
        on_every_device((T::DTYPE, case), |device, stream| {
            let (x, mut y) = (device.upload(&x)?, device.upload(&vec![untouched; x.len()])?);
            stream.launch(&KERNELS, 1, launcher(x.view(geometry)?, at, fill, y.view_mut(geometry)?))?;
            if y.to_vec()? == expected { Ok(()) } else { Err("the copy differs".into()) }
        });
    }
}

#[test]
fn windows_fill_and_drop_at_any_edge_and_alignment() {
    check_copy::<u8>([32, 64], |x, at, fill, y| corners::copy_byte_pairs(x, at, fill, y));
    check_copy::<u8>([32, 64], |x, at, fill, y| corners::copy_bytes(x, at, fill, y));
    check_copy::<f64>([32, 64], |x, at, fill, y| corners::copy_doubles(x, at, fill, y));
    check_copy::<f16>([64, 32], |x, at, fill, y| corners::copy_columns(x, at, fill, y));
}

#[test]
fn a_ragged_window_is_updated_in_place_without_a_race() {
    let x = random::<f32>(1, 13 * 61, 9.0);
    on_every_device("13x61", |device, stream| {
        let mut doubled = device.upload(&x)?;
        stream.launch(&KERNELS, 1, corners::double(doubled.view_mut([13, 61])?))?;
        if doubled.to_vec()?.into_iter().eq(x.iter().map(|x| 2.0 * x)) { Ok(()) } else { Err("it differs".into()) }
    });
}

#[test]
fn rows_and_columns_reduce_across_waves_and_broadcast_back() {
    let shape @ [rows, cols] = [48, 64];
    let x = random::<i32>(1, rows * cols, 1e6);
    let largest = |row: usize| x[row * cols..][..cols].iter().max().unwrap();
    let sum = |col: usize| x[col..].iter().step_by(cols).sum::<i32>();
    let expected: Vec<_> = (0..rows * cols).map(|index| largest(index / cols) - sum(index % cols)).collect();
    on_every_device(shape, |device, stream| {
        let (x, mut y) = (device.upload(&x)?, device.alloc_uninit(rows * cols)?);
        stream.launch(&KERNELS, 1, corners::margins(x.view(shape)?, y.view_mut(shape)?))?;
        if y.to_vec()? == expected { Ok(()) } else { Err("the margins differ".into()) }
    });
}
