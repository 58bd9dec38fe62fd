//! Runs kernels of crates that have wavetile's public API and nothing more, on the default device.

use outside_kernels::products::{SIZES, TILING, own_operations, own_pipeline, static_sizes};
use outside_kernels::{Polynomial, logarithm, quadratic};
use outside_library::{Block, cube, cubes};
use wavetile::{Device, Element, EmulatorOptions, Kernels, Result, f16};
use wavetile_kernel::gemm::Work;
use wavetile_kernel::launch::Call;
use wavetile_kernel::tile::{View, ViewMut, tile_count};

static KERNELS: Kernels = wavetile::include_kernels!("outside-kernels");
static LIBRARY: Kernels = wavetile::include_kernels!("outside-library");

fn device() -> Result<Device> {
    let mut options = EmulatorOptions::default();
    options.check = true;
    Device::from_env_with(&options)
}

/// What a kernel that maps `x`, as one row, gives.
fn mapped<T: Element>(
    kernels: &Kernels,
    x: &[T],
    call: impl for<'a> Fn(View<'a, T>, ViewMut<'a, f32>) -> Call<'a>,
) -> Result<Vec<f32>> {
    let device = device()?;
    let (x, mut y, len) = (device.upload(x)?, device.alloc(x.len())?, x.len());
    let grid = tile_count(Block::SHAPE, [1, len as u32]);
    device.stream()?.launch(kernels, grid, call(x.view(len)?, y.view_mut(len)?))?;
    y.to_vec()
}

/// Compares a GEMM kernel on small integers with `finish` of the sum of `term`s, element by element.
fn assert_product(
    [m, n, k]: [u32; 3],
    call: impl for<'a> Fn(View<'a, f16>, View<'a, f16>, ViewMut<'a, f32>, Work<'a>) -> Call<'a>,
    term: impl Fn(f32, f32) -> f32,
    finish: impl Fn(f32, [usize; 2]) -> f32,
) -> Result<()> {
    let (device, schedule) = (device()?, TILING.schedule(1, [m, n, k]).grouped(2));
    let [m, n, k] = [m, n, k].map(|size| size as usize);
    let integers = |len: usize, step| (0..len).map(|i| f16::from_f32((i * step % 11) as f32 - 5.0)).collect::<Vec<_>>();
    let (a, b) = (integers(m * k, 3), integers(n * k, 7));
    let (a_buffer, b_buffer, mut c) = (device.upload(&a)?, device.upload(&b)?, device.upload(&vec![f32::NAN; m * n])?);
    let (a_view, b_view) = (a_buffer.view([m, k])?, b_buffer.view([n, k])?.transposed());
    let call = call(a_view, b_view, c.view_mut([m, n])?, Work::new(schedule));
    device.stream()?.launch(&KERNELS, schedule.items(), call)?;
    for (index, got) in c.to_vec()?.into_iter().enumerate() {
        let (row, col) = (index / n, index % n);
        let sum = (0..k).map(|i| term(a[row * k + i].to_f32(), b[col * k + i].to_f32())).sum();
        assert_eq!(got, finish(sum, [row, col]), "row {row}, column {col}");
    }
    Ok(())
}

#[test]
fn a_kernel_uses_traits_and_generics_of_another_crate() -> Result<()> {
    let x: Vec<_> = (i8::MIN..i8::MAX).collect();
    let y = mapped(&KERNELS, &x, |x, y| quadratic(Polynomial([2.0, -3.0, 5.0]), x, y))?;
    assert_eq!(y, x.into_iter().map(f32::from).map(|x| 2.0 * x * x - 3.0 * x + 5.0).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_closure_calls_a_crate_from_the_registry_and_gets_the_same_bits_as_the_host() -> Result<()> {
    let x: Vec<_> = (1..600).map(|i| i as f32 / 100.0).collect();
    let y = mapped(&KERNELS, &x, |x, y| logarithm(0.25, x, y))?;
    assert_eq!(y, x.into_iter().map(|x| libm::logf(0.25 * cube(x))).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn the_gemm_takes_another_pipeline() -> Result<()> {
    assert_product([200, 75, 69], |a, b, c, work| own_pipeline(a, b, c, work), |a, b| a * b, |sum, _| sum)
}

#[test]
fn the_gemm_takes_another_tile_order_and_operations_on_a_b_and_c() -> Result<()> {
    let lower = |sum, [row, col]: [usize; 2]| if col <= row { sum } else { 0.0 };
    assert_product([200, 75, 69], |a, b, c, work| own_operations(a, b, c, work), |a, b| (a + 1.0) * b.abs(), lower)
}

#[test]
fn the_gemm_takes_static_sizes() -> Result<()> {
    assert_product(SIZES, |a, b, c, _| static_sizes(a.into(), b.into(), c.into()), |a, b| a * b, |sum, _| sum)
}

#[test]
fn a_crate_gets_its_own_kernels_and_none_of_its_dependencies() -> Result<()> {
    let target = device()?.info().target;
    let ours = ["logarithm", "own_operations", "own_pipeline", "quadratic", "static_sizes"];
    assert_eq!(KERNELS.symbols(target)?.collect::<Vec<_>>(), ours);
    for symbol in ours {
        let image = String::from_utf8_lossy(&KERNELS.image(target, symbol)?).into_owned();
        let held: Vec<_> = ours.into_iter().chain(["cubes"]).filter(|name| image.contains(name)).collect();
        assert_eq!(held, [symbol]);
    }
    let refusal = mapped(&KERNELS, &[2.0], |x, y| cubes(x, y)).unwrap_err().to_string();
    assert!(refusal.contains("no kernel `cubes`") && refusal.contains("another crate"), "{refusal}");
    assert_eq!(mapped(&LIBRARY, &[2.0], |x, y| cubes(x, y))?, [8.0]);
    Ok(())
}
