//! A user's own operations on A, B and C.

use wavetile::reference::{Values, random};
use wavetile::{Device, Geometry, Kernels, f16};
use wavetile_kernel::gemm::Work;
use wavetile_test_kernels::{SHIFTED, Shifted, Shifts};

use crate::support::{devices, is_exact_with_signs};

static KERNELS: Kernels = wavetile::include_kernels!();

fn run(
    device: &Device,
    (tiling, launcher): Shifted,
    [m, n, k]: [u32; 3],
    inputs: [&[f16]; 2],
    shifts: Shifts,
) -> Vec<f32> {
    let [a, b] = inputs.map(|values| device.upload(values).unwrap());
    let (mut c, schedule) = (device.alloc_uninit::<f32>((m * n) as usize).unwrap(), tiling.schedule(1, [m, n, k]));
    let (a, b) = (a.view(Geometry::row_major(m, k)).unwrap(), b.view(Geometry::col_major(k, n)).unwrap());
    let call = launcher(
        a.into(),
        b.into(),
        c.view_mut(Geometry::row_major(m, n)).unwrap().into(),
        shifts,
        Work::new(schedule),
    );
    device.stream().unwrap().launch(&KERNELS, schedule.items(), call).unwrap();
    c.to_vec().unwrap()
}

#[test]
fn an_operation_does_not_reach_the_padding() {
    let shifts = Shifts { a: 1.0, b: 1.0, c: 0.0 };
    for device in devices() {
        for kernel in SHIFTED {
            let k = if kernel.0.is_aligned { 8 } else { 1 };
            let ones = vec![f16::ONE; k as usize];
            assert_eq!(run(device, kernel, [1, 1, k], [&ones, &ones], shifts), [4.0 * k as f32], "{:?}", kernel.0);
        }
    }
}

#[test]
fn operations_carry_state_through_every_count_of_steps() {
    let (m, n) = (67, 131);
    for (device, k) in devices().iter().flat_map(|device| [0, 24, 64, 72, 136, 200, 264].map(|k| (device, k))) {
        let [a, b] = if is_exact_with_signs(device) { [2.0, -1.0] } else { [3.0, 4.0] };
        let shifts = Shifts { a, b, c: 0.5 };
        let [a, b] = [(m, 1), (n, 2)].map(|(rows, seed)| random::<f16>(rows * k, Values::Integers(3), seed));
        let element = |row: usize, col: usize| {
            let term = |at: usize| (a[row * k + at].to_f32() + shifts.a) * (b[col * k + at].to_f32() + shifts.b);
            (0..k).map(term).sum::<f32>() + shifts.c + row as f32
        };
        let expected: Vec<_> = (0..m * n).map(|at| element(at / n, at % n)).collect();
        for kernel in SHIFTED {
            let size = [m, n, k].map(|size| size as u32);
            assert!(run(device, kernel, size, [&a, &b], shifts) == expected, "K = {k} on {:?}", kernel.0);
        }
    }
}
