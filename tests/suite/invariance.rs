//! With the switch on, a row's bits depend only on that row and on B.

use std::collections::BTreeSet;

use wavetile::gemm::{Activation, Bias, Instance, Layout, Operands, Plan, Problem, Scale, instances};
use wavetile::reference::{Reference, Values, random};
use wavetile::{Device, E4m3, E4m3Fnuz, Element, bf16, f16};

use crate::support::sweep::is_thorough;
use crate::support::{bound_for_signed_reals, devices};

/// A prime, so that each row comes at every place of a tile.
const DISTINCT_ROWS: usize = 7;

/// The distinct rows of C, as bytes, after `problem` on an A that repeats its rows.
fn rows<T: Element, C: Element>(plan: &Plan<T, T, C>, problem: &Problem<T, T, C>) -> BTreeSet<(usize, Vec<u8>)> {
    let (device, it) = (plan.device(), plan.description());
    let distinct = random::<T>(DISTINCT_ROWS * it.k, Values::Uniform(2.0), 1);
    let a: Vec<T> = distinct.iter().copied().cycle().take(it.batch * it.m * it.k).collect();
    let (b, bias) = (random::<T>(it.k * it.n, Values::Uniform(2.0), 2), random::<C>(it.n, Values::Uniform(2.0), 3));
    let ([on_a, on_b], on_bias) = ([&a, &b].map(|it| device.upload(it).unwrap()), device.upload(&bias).unwrap());
    let (mut c, scale) = (device.alloc::<C>(it.batch * it.m * it.n).unwrap(), device.upload(&[0.3]).unwrap());
    let mut workspace = device.alloc(plan.workspace_bytes()).unwrap();
    let operands = Operands::new(&on_a, &on_b, &mut c).bias(&on_bias).scale_b(&scale).workspace(&mut workspace);
    plan.launch(&device.stream().unwrap(), operands).unwrap();

    let c = c.to_vec().unwrap();
    let tolerance = bound_for_signed_reals(device.info().target, T::DTYPE);
    let report = Reference::new(problem, &a, &b).bias(&bias).scale_b(&[0.3]).tolerance(tolerance).check(&c).unwrap();
    assert!(report.is_correct(), "{}: {report}", plan.kernel_name());
    c.chunks(it.n).enumerate().map(|(at, row)| (at % DISTINCT_ROWS, bytemuck::cast_slice(row).to_vec())).collect()
}

/// How many different rows come out over many M and batches, and then on every instance that the switch allows.
fn count_rows<T: Element, C: Element>(device: &Device, [n, k]: [usize; 2], b: Layout, is_invariant: bool) -> usize {
    let problem = |batch, m| {
        let plain = Problem::<T, T, C>::new(m, n, k).batch(batch).b(b.batch_stride(0)).batch_invariant(is_invariant);
        plain.alpha(0.07).scale_b(Scale::PER_TENSOR).bias(Bias::PerColumn).activation(Activation::Silu)
    };
    let more: &[_] = if is_thorough(device) { &[(1, 1000), (1, 4100), (200, 33)] } else { &[] };
    let planned = [(1, 1), (1, 17), (3, 5), (1, 130)].iter().chain(more).map(|&(batch, m)| problem(batch, m));
    let mut seen: BTreeSet<_> = planned.flat_map(|it| rows(&Plan::new(device, &it).unwrap(), &it)).collect();
    let on = |instance: &'static Instance| Plan::with_instance(device, &problem(1, 9), instance).ok();
    seen.extend(instances(device.info().target).into_iter().filter_map(on).flat_map(|it| rows(&it, &problem(1, 9))));
    seen.len()
}

fn assert_invariant<T: Element, C: Element>(device: &Device) {
    let more: &[_] = if is_thorough(device) { &[[1024, 8192], [4104, 4096], [333, 5001]] } else { &[] };
    for (&sizes, b) in [[40, 2304]].iter().chain(more).zip([Layout::COLUMN_MAJOR, Layout::ROW_MAJOR].iter().cycle()) {
        let count = count_rows::<T, C>(device, sizes, *b, true);
        assert_eq!(count, DISTINCT_ROWS, "{} by {sizes:?} into {} on {}", T::DTYPE, C::DTYPE, device.info().id);
    }
}

#[test]
fn a_row_keeps_its_bits_whatever_m_the_batch_and_its_place() {
    for device in devices() {
        assert_invariant::<f16, f32>(device);
        assert_invariant::<bf16, bf16>(device);
        assert_invariant::<f32, f32>(device);
        assert_invariant::<E4m3, f32>(device);
        assert_invariant::<E4m3Fnuz, f16>(device);
        assert_invariant::<i8, f32>(device);
    }
}

#[test]
fn without_the_switch_they_do_change() {
    assert!(count_rows::<f16, f32>(&devices()[0], [40, 2304], Layout::COLUMN_MAJOR, false) > DISTINCT_ROWS);
}
