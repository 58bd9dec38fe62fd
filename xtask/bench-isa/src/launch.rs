//! Running one instance under the emulator's profiler.

use wavetile::emulator::{CodeObject, Profile};
use wavetile::{DType, Device, EmulatorOptions, Geometry, Target};
use wavetile_instances::{Instance, Launcher};
use wavetile_kernel::gemm::{Fused, StaticShape, Work};
use wavetile_kernel::launch::{Pointer, PointerMut};
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut};

use crate::Result;

/// The profile of `instance` on a product of zeros.
pub fn profile(target: Target, instance: &Instance, image: &[u8], shape: &StaticShape) -> Result<Profile> {
    let mut options = EmulatorOptions::default();
    options.profile = true;
    let device = Device::open_with(&format!("emu:{target}"), &options)?;
    let zeros = |geometry: Geometry| device.alloc::<u32>(geometry.rows as usize * geometry.cols as usize);
    let (a, b, c) = (zeros(shape.a)?, zeros(shape.b)?, zeros(shape.c)?);
    let (count, [rows, cols]) =
        (shape.schedule.partials() as usize, shape.schedule.partial_shape().map(|n| n as usize));
    let mut partials = device.alloc::<u32>(count * rows * cols)?;
    let work = Work::with_partials(shape.schedule, partials.batch_mut(count, rows * cols, [rows, cols])?);
    let [a_type, b_type] = if instance.widens { [DType::E4m3; 2] } else { instance.types };
    // SAFETY: the image is this instance's, and each buffer has four bytes for every element of its packed matrix.
    let (kernel, a, b, c) = unsafe {
        (
            device.load_kernel(image)?,
            AnyBatch::from_raw(a_type, Pointer::new(a.address()), shape.a, 1, 0),
            AnyBatch::from_raw(b_type, Pointer::new(b.address()), shape.b, 1, 0),
            AnyBatchMut::from_raw(instance.output, PointerMut::new(c.address()), shape.c, 1, 0),
        )
    };
    let Launcher::Batches(launcher) = instance.launcher else { return Err("not an AMD kernel".into()) };
    let call = launcher(a, b, Fused::new(c), work);
    device.stream()?.launch(&kernel, shape.schedule.items().div_ceil(instance.teams), call)?;
    device.synchronize()?;
    Ok(device.take_reports().pop().and_then(|report| report.profile).ok_or("the emulator gave no profile")?)
}

/// The extra LDS cycles of the hot loop, over six steps of one tile.
pub fn conflicts_in_the_loop(target: Target, instance: &Instance, image: &[u8]) -> Result<u64> {
    let [m, n, k] = instance.tiling.tile;
    let mut shape = instance.shape.unwrap_or(StaticShape::new(&instance.tiling, [m, n, 6 * k], 1));
    if instance.tiling.is_prepared {
        shape.b = Geometry::col_major(16 * shape.b.rows, n / 16);
    }
    let hot = CodeObject::parse(image)?.kernel(instance.name)?.inspect()?.hot_loop.ok_or("no hot loop")?;
    let mut instructions = profile(target, instance, image, &shape)?.instructions;
    instructions.retain(|instruction| (hot.start..=hot.end).contains(&instruction.address));
    if instructions.iter().all(|instruction| instruction.counts.lds_cycles == 0) {
        return Err(format!("the hot loop of {} did not run", instance.name).into());
    }
    Ok(instructions.iter().map(|instruction| instruction.counts.lds_conflicts).sum())
}
