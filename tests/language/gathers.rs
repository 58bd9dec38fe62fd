//! Gathers, scatters, and windows at any origin.

use language_kernels::{gathers::*, *};
use wavetile::{Device, Element, Result, f16};
use wavetile_kernel::layout::{Distribution, Transposed};
use wavetile_kernel::tile::Index;

use crate::support::{Array, launch, noise, on_every_device};
use crate::{for_each, shape};

fn numbered<T: Element>(device: &Device, [rows, cols]: [usize; 2]) -> Array<T> {
    Array::new(device, [1, rows, cols], |i| T::from_f32((10 + i % 241) as f32))
}

/// The index of `[row, col]` in a matrix of `shape`, if it is inside.
fn index(shape: [usize; 2], row: impl TryInto<usize>, col: impl TryInto<usize>) -> Option<usize> {
    let (row, col) = (row.try_into().ok()?, col.try_into().ok()?);
    (row < shape[0] && col < shape[1]).then(|| row * shape[1] + col)
}

#[test]
fn a_bad_row_reads_the_fill_and_writes_nothing() {
    fn check<T: Element, I: Element + Index, D: Distribution + 'static>(device: &Device) -> Result<()> {
        let [height, width] = shape::<D>();
        let pick = |row| match row {
            0 => height as i64,
            2 => height as i64 + 2,
            4 => (1 << 32) + 1,
            6 => i64::MIN,
            _ => row as i64,
        };
        let picks = Array::new(device, [1, height, 1], |row| pick(row).cast::<I>());
        for (cols, col) in
            [(width + 16, 16), (width, 16), (width + 3, 0), (width + 16, 1), (width, u32::MAX as usize - 1)]
        {
            let (whole, zero) = ([height + 2, cols], |_| T::from_f32(0.0));
            let (x, mut gathered) = (numbered::<T>(device, whole), Array::new(device, [1, height, width], zero));
            let mut scattered = Array::new(device, [1, height + 2, cols], zero);
            let call = rows::<T, I, D>(x.view(), picks.view(), col as u32, gathered.view_mut(), scattered.view_mut());
            launch(device, 1, call)?;
            let (mut read, mut written) = (Vec::new(), scattered.first.clone());
            for (r, c) in (0..height * width).map(|i| (i / width, i % width)) {
                let place = index(whole, picks.first[r].cast::<i64>(), col + c);
                read.push(place.filter(|_| r != 3).map_or(T::from_f32(9.0), |place| x.first[place]));
                place.into_iter().for_each(|place| written[place] = x.first[r * cols + c]);
            }
            assert_eq!((gathered.now(), scattered.now()), (read, written), "{cols} columns, from {col}");
        }
        Ok(())
    }
    type Turned = Transposed<Strips>;
    for_each!(check: <f16, i64, Strips>, <u8, i16, Long>, <f64, u32, Odd>, <f32, u64, Tiny>, <f32, i8, Turned>);
}

#[test]
fn elements_come_from_views_and_lds_alike() {
    on_every_device(|device| {
        let (x, mut y) = (numbered::<f16>(device, [32, 32]), Array::new(device, [4, 32, 32], |_| f16::ZERO));
        let place = |i: usize| [(i * 7 % 1296 / 36) as i32 - 2, (i * 7 % 36) as i32 - 2];
        let at = Array::new(device, [2, 32, 32], |i| place(i % 1024)[i / 1024]);
        launch(device, 1, elements(x.view(), at.batch(), y.batch_mut()))?;
        let get = |[row, col]: [i32; 2]| index([32, 32], row, col).map_or(f16::ZERO, |i| x.first[i]);
        let mut expected = Vec::from_iter((0..2048).map(|i| get(place(i % 1024))));
        let largest_row = |i: usize| (0..32).map(|col| place(i / 32 * 32 + col)[0]).max().unwrap();
        expected.extend((0..1024).map(|i| get([largest_row(i) - 8, i as i32 % 32 + 4])));
        expected.resize(4096, f16::ZERO);
        for (i, [row, col]) in (0..1024).map(place).enumerate().filter(|(_, at)| at[1] != 5) {
            index([32, 32], row, col).into_iter().for_each(|to| expected[3072 + to] = x.first[i]);
        }
        assert_eq!(y.now(), expected);
        Ok(())
    });
}

#[test]
fn a_window_starts_anywhere() {
    fn check<D: Distribution + 'static>(device: &Device) -> Result<()> {
        let (whole, [height, width]) = ([34, 104], shape::<D>());
        for by in [[-1, -8], [-2, -3], [3, 5], [0, -200], [-(1 << 32), 0], [0, 1 << 32], [i64::MAX, i64::MIN]] {
            let (x, mut read) = (numbered::<f16>(device, whole), Array::new(device, [1, height, width], |_| f16::ZERO));
            let mut written = Array::new(device, [1, 34, 104], |_| f16::ZERO);
            launch(device, 1, shifted::<D>(x.view(), by, read.view_mut(), written.view_mut()))?;
            let (mut expected, mut stored) = (Vec::new(), written.first.clone());
            for (r, c) in (0..height * width).map(|i| (i / width, i % width)) {
                let place = index(whole, i128::from(by[0]) + r as i128, i128::from(by[1]) + c as i128);
                expected.push(place.map_or(f16::ONE, |place| x.first[place]));
                place.into_iter().for_each(|place| stored[place] = x.first[r * 104 + c]);
            }
            assert_eq!((read.now(), written.now()), (expected, stored), "at {by:?}");
        }
        Ok(())
    }
    for_each!(check: <Strips>, <Odd>);
}

#[test]
fn gathered_rows_are_an_operand() {
    on_every_device(|device| {
        // gfx11 is exact only where no term is negative.
        let x = Array::new(device, [1, 32, 32], |i| f16::from_f32((noise(0, i) % 9) as f32));
        let (picks, mut y) =
            (Array::new(device, [1, 16, 1], |i| 33 - 3 * i as i32), Array::new(device, [1, 16, 32], |_| 1.0));
        launch(device, 1, gathered_product(x.view(), picks.view(), y.view_mut()))?;
        let get = |row: i32, k| index([32, 32], row, k).map_or(0.0, |i| x.first[i].to_f32());
        let sum = |i: usize| (0..32).map(|k| get(picks.first[i / 32], k) * get(i as i32 % 32, k)).sum::<f32>();
        assert_eq!(y.now(), Vec::from_iter((0..512).map(sum)));
        Ok(())
    });
}

#[test]
fn padding_reaches_neither_lds_nor_the_next_columns() {
    on_every_device(|device| {
        let (x, mut y) = (numbered::<f16>(device, [1, 4096]), Array::new(device, [1, 1, 4096], |_| f16::ONE));
        launch(device, 1, padded_through_lds(x.view(), y.view_mut()))?;
        assert_eq!(y.now(), [&x.first[..2880], &y.first[2880..]].concat());
        Ok(())
    });
}

#[test]
fn a_part_of_an_aligned_view_need_not_be_aligned() {
    on_every_device(|device| {
        for (col, cols) in [(0, 512), (8, 16), (3, 16), (8, 13), (500, 100)] {
            let (x, mut y) = (numbered::<f16>(device, [1, 512]), Array::new(device, [1, 1, 512], |_| f16::ONE));
            launch(device, 1, aligned_copy_from(x.view(), col as u32, cols as u32, y.view_mut()))?;
            let expected = x.first[col..].iter().take(cols).copied().chain([f16::ZERO; 512]).take(512);
            assert_eq!(y.now(), Vec::from_iter(expected));
            launch(device, 1, aligned_copy(x.view(), y.view_mut()))?;
            assert_eq!(y.now(), x.first);
        }
        Ok(())
    });
}
