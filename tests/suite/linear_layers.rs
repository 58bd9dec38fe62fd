//! What gfx942 and gfx950 have for a linear layer: splits in one launch, a prepared B, and scales applied in one go.

use std::io::Write;

use wavetile::gemm::{Bias, Instance, Layout, Operands, Plan, Problem, Scale, instances};
use wavetile::{DType, Device, Target, bf16};

use crate::support::case::Case;
use crate::support::sweep::{Form, sweep_on, takes_prepared, tile};
use crate::support::{assert_refused, devices};

/// The forms of `x W'` with a 16-bit result.
fn layer(form: Form) -> Option<Form> {
    (form.column_major == [false, true, false] && form.types[2].size() == 2).then_some(form)
}

#[test]
fn scales_and_a_bias_on_ragged_tiles() {
    let scales = [Some(Scale::PER_CHANNEL.batch_stride(301)), Some(Scale::PER_TENSOR), None];
    for (device, turn) in devices().iter().flat_map(|device| [0, 1].map(|turn| (device, turn))) {
        sweep_on(device, |form, instance| {
            let [m, n, k] = instance.map_or([64; 3], tile);
            let problem =
                layer(form)?.padded(m + 3, n + 8 - 3 * turn, k.next_multiple_of(64)).batch(2 - turn).alpha(2.0);
            let [a, b] = [0, 1].map(|side| scales[(m / 16 + side + turn) % 3]);
            Some(problem.scale_a(a).scale_b(b).bias((turn == 0).then_some(Bias::PerColumn)).split_k(1 + turn as u32))
        });
    }
}

#[test]
fn more_parts_than_are_loaded_at_once() {
    for device in devices() {
        sweep_on(device, |form, instance| {
            let step = instance.map_or(64, |instance| tile(instance)[2]).next_multiple_of(64);
            Some(layer(form)?.packed(3, 24, 11 * step - 64).split_k(10))
        });
    }
}

#[test]
fn long_loops_hand_every_stage_round() {
    for (device, steps) in devices().iter().flat_map(|device| [6, 7, 14].map(|steps| (device, steps))) {
        sweep_on(device, |form, instance: Option<&Instance>| {
            let hands_round =
                |it: &Instance| ["_relay", "_ring", "_streamed"].iter().any(|end| it.name().ends_with(end));
            let step = instance.map_or(Some(64), |instance| hands_round(instance).then(|| tile(instance)[2]))?;
            Some(layer(form)?.packed(5, 40, steps * step - 64 * (steps % 2)).split_k(1))
        });
    }
}

#[test]
fn a_prepared_b_may_come_from_any_layout_and_have_any_k() {
    for (device, form) in devices().iter().flat_map(|device| Form::all().step_by(5).map(move |form| (device, form))) {
        for (k, batch_stride) in [(0, 0), (37, 9000), (192, 9000), (192, 0)] {
            let problem = form.padded(5, 21, k).batch(2).b(form.layout(1).batch_stride(batch_stride));
            let case = Case::from(problem).offsets([0, 1, 0, 0]).prepared();
            let plan = case.plan(device, None).unwrap();
            case.data().run(&plan).unwrap_or_else(|why| panic!("{}: {why}\n{problem:?}", plan.kernel_name()));
        }
    }
}

#[test]
fn one_prepared_b_serves_every_m_and_a_wrong_use_is_refused() {
    for device in devices() {
        let (stream, [n, k]) = (device.stream().unwrap(), [20, 64]);
        let plan = |m| Plan::new(device, &Problem::<bf16>::new(m, n, k).prepared_b(true)).unwrap();
        let b = device.upload(&Vec::from_iter((0..k * n).map(|index| bf16::from_f32((index % n % 4) as f32)))).unwrap();
        let prepared = plan(1).prepare_b(&stream, &b).unwrap();
        for plan in [1, 300].map(plan) {
            let m = plan.description().m;
            let (a, mut c) = (device.upload(&vec![bf16::ONE; m * k]).unwrap(), device.alloc::<bf16>(m * n).unwrap());
            let mut workspace = device.alloc_uninit(plan.workspace_bytes()).unwrap();
            plan.launch(&stream, Operands::new(&a, &prepared, &mut c).workspace(&mut workspace)).unwrap();
            let expected = (0..m * n).map(|index| bf16::from_f32((index % n % 4 * k) as f32));
            assert_eq!(c.to_vec().unwrap(), Vec::from_iter(expected));
            let takes_blocks = instances(device.info().target).into_iter().any(takes_prepared);
            assert_eq!(takes_prepared(plan.instance().unwrap()), takes_blocks);
        }
        assert_refused(plan(1).prepare_b(&stream, b.slice(1..).unwrap()), "too short");
        assert_refused(Plan::new(device, &Problem::<bf16>::new(1, n, k)).unwrap().prepare_b(&stream, &b), "prepared_b");
    }
}

#[test]
fn a_split_takes_one_launch_whatever_the_workspace_held() {
    let joins = |it: &&Device| it.info().is_emulated() && [Target::Gfx942, Target::Gfx950].contains(&it.info().target);
    let Some(device) = devices().iter().find(joins) else {
        return std::io::stderr()
            .write_all(b"a split in one launch: skipped (needs an emulated gfx942 or gfx950)\n")
            .unwrap();
    };
    let problem = Problem::with_types([DType::Bf16; 3], 7, 100, 2048).b(Layout::COLUMN_MAJOR).split_k(5);
    let (case, stream) = (Case::from(problem).reals(), device.stream().unwrap());
    let (plan, mut data) = (case.plan(device, None).unwrap(), case.data());
    let first = data.run(&plan).unwrap();

    let (bytes, mut loaded) = (plan.workspace_bytes(), data.load(&plan).unwrap());
    // The last run meets what the one before it left.
    let noise = (0..bytes).map(|index| (index.wrapping_mul(0x9e37_79b9) >> 13) as u8).collect();
    for held in [Some(vec![0; bytes]), Some(vec![1; bytes]), Some(noise), None] {
        if let Some(held) = held {
            loaded.workspace.slice_mut(..bytes).unwrap().write(&held).unwrap();
        }
        data.matrices[2].write(&mut loaded.matrices[2], data.matrices[2].bytes.len()).unwrap();
        data.launch(&plan, &stream, &mut loaded).unwrap();
        assert_eq!(data.result(&loaded).unwrap(), first);
    }

    let mut options = crate::support::checking();
    options.profile = true;
    let alone = Device::open_with(&format!("emu:{}", device.info().target), &options).unwrap();
    let plan = case.plan(&alone, None).unwrap();
    let mut loaded = data.load(&plan).unwrap();
    loaded.workspace = alone.alloc_uninit(bytes).unwrap();
    data.launch(&plan, &alone.stream().unwrap(), &mut loaded).unwrap();
    alone.synchronize().unwrap();
    assert_eq!((plan.split_k(), alone.take_reports().len()), (5, 1));
}
