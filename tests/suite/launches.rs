//! How a plan is launched: in graphs, from threads, over huge grids, and on buffers that will not do.

use wavetile::gemm::{Addresses, Bias, Layout, Operands, Plan, Problem, Scale, Strides, instances, matmul};
use wavetile::reference::{Reference, Tolerance, Values, random};
use wavetile::{DType, Device, Target, bf16, f16};

use crate::support::allocations::allocations_in;
use crate::support::case::Case;
use crate::support::child::{Child, in_child};
use crate::support::driver::Driver;
use crate::support::sweep::{Form, is_thorough, on_every_instance, takes_prepared};
use crate::support::{assert_refused, device, devices};

/// One that runs in a single launch, and one whose parts must be added up.
fn two_problems() -> [Case; 2] {
    [1, 4].map(|split| Problem::<f16>::new(32, 48, 512).b(Layout::COLUMN_MAJOR).split_k(split).untyped().into())
}

#[test]
fn split_k_repeats_bit_for_bit() {
    let case = Case::from(Problem::<bf16>::new(16, 128, 4096).split_k(8).untyped()).reals();
    for device in devices() {
        let supported = instances(device.info().target).into_iter().filter(|it| it.supports(&case.problem).is_ok());
        let mut data = case.data();
        for instance in supported.map(Some).chain([None]) {
            let (plan, stream) = (case.plan(device, instance).unwrap(), device.stream().unwrap());
            assert!(plan.split_k() > 1 || instance.is_some(), "{plan:?}");
            let (first, mut loaded) = (data.run(&plan).unwrap(), data.load(&plan).unwrap());
            let runs = if is_thorough(device) { 100 } else { 2 };
            for _ in 0..runs {
                data.launch(&plan, &stream, &mut loaded).unwrap();
                assert!(data.result(&loaded).unwrap() == first, "{plan:?}");
            }
        }
    }
}

/// On Hopper a kernel starts, and prefetches its inputs, while the one before it is still writing them.
#[test]
fn each_product_of_a_chain_sees_the_one_before() {
    for device in devices() {
        let (rows, cols, links) = if is_thorough(device) { (64, 1 << 14, 63) } else { (16, 32, 3) };
        let (problem, stream) = (Problem::<f16>::new(rows, cols, rows), device.stream().unwrap());
        // Multiplying by it moves each row up by one, and the first to the end.
        let shift = (0..rows * rows).map(|at| f16::from(u8::from(at % rows == (at / rows + 1) % rows)));
        let (shift, first) =
            (device.upload(&shift.collect::<Vec<_>>()).unwrap(), random(rows * cols, Values::Integers(99), 1));
        let expected = [&first[links * cols..], &first[..links * cols]].concat();
        let others = instances(device.info().target).into_iter().filter(|_| is_thorough(device));
        let others = others.filter_map(|instance| Plan::with_instance(device, &problem, instance).ok());
        for plan in others.chain([Plan::new(device, &problem).unwrap()]) {
            let [mut from, mut to] = [(); 2].map(|()| device.upload::<f16>(&first).unwrap());
            let mut workspace = device.alloc_uninit(plan.workspace_bytes()).unwrap();
            let chain = stream.capture(|stream| {
                (0..links).try_for_each(|_| {
                    plan.launch(stream, Operands::new(&shift, &from, &mut to).workspace(&mut workspace))?;
                    std::mem::swap(&mut from, &mut to);
                    Ok(())
                })
            });
            stream.replay(&chain.unwrap()).unwrap();
            assert!(from.to_vec().unwrap() == expected, "{plan:?}");
        }
    }
}

/// A persistent workgroup stores one tile while it multiplies the next, and a few steps leave it no time to finish.
#[test]
#[ignore = "needs a GPU"]
fn several_rounds_of_ragged_tiles_on_a_gpu() {
    for device in devices() {
        assert!(is_thorough(device), "needs a GPU");
        for (types, k) in
            [([DType::Bf16; 3], 72), ([DType::F16; 3], 456), ([DType::E4m3, DType::E4m3, DType::F16], 272)]
        {
            let problem = Problem::with_types(types, 1003, 1192, k).batch(5).b(Layout::COLUMN_MAJOR);
            for problem in [problem.bias(Bias::PerColumn).scale_a(Scale::PER_CHANNEL), problem.beta(1.0)] {
                on_every_instance(device, problem.into()).unwrap();
            }
        }
    }
}

/// Asserts that a product of ones has K in every element, on every instance if the device is fast enough.
fn assert_every_element_is_written(device: &Device, problem: Problem<f16>) {
    let (description, stream) = (problem.describe().unwrap(), device.stream().unwrap());
    let lengths = description.lengths();
    let [a, b] = [lengths.a, lengths.b].map(|len| device.upload(&vec![f16::ONE; len]).unwrap());
    let (mut c, expected) =
        (device.alloc_uninit(lengths.c).unwrap(), [f16::from_f32(description.k as f32)].repeat(lengths.c));
    let others =
        instances(device.info().target).into_iter().filter(|it| is_thorough(device) && it.supports(&problem).is_ok());
    for plan in
        others.map(|instance| Plan::with_instance(device, &problem, instance)).chain([Plan::new(device, &problem)])
    {
        let plan = plan.unwrap();
        let mut workspace = device.alloc_uninit(plan.workspace_bytes()).unwrap();
        stream.fill_bytes(&mut c, 0xff).unwrap();
        plan.launch(&stream, Operands::new(&a, &b, &mut c).workspace(&mut workspace)).unwrap();
        assert!(c.as_slice().bytes().to_vec().unwrap() == bytemuck::cast_slice::<_, u8>(&expected), "{plan:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn more_tiles_than_a_grid_axis_holds_on_a_gpu() {
    assert!(!device().info().is_emulated(), "needs a GPU");
    assert_every_element_is_written(device(), Problem::new(65537 * 256, 8, 8).b(Layout::COLUMN_MAJOR));
    assert_every_element_is_written(device(), Problem::new(8, 65537 * 256, 8).b(Layout::COLUMN_MAJOR));
    assert_every_element_is_written(device(), Problem::new(8, 8, 64).batch(65537).b(Layout::COLUMN_MAJOR));
}

#[test]
fn a_batch_larger_than_a_grid_axis() {
    // The inputs repeat every seven products, so seven references judge them all.
    let (batch, period) = (65537usize, 7);
    let problem = Problem::<f16>::new(8, 8, 64).b(Layout::COLUMN_MAJOR);
    let [a, b] = [1, 2].map(|seed| random::<f16>(period * 512, Values::Integers(3), seed));
    let expected = Reference::new(&problem.batch(period), &a, &b).compute().unwrap();
    // The grid is the same for every chip, and checking it would take minutes.
    let device = Device::open(&device().info().id).unwrap();
    let [a, b] = [a, b].map(|values| device.upload(&values.repeat(batch.div_ceil(period))).unwrap());
    let mut c = device.alloc::<f16>(batch * 64).unwrap();
    matmul(&device.stream().unwrap(), &problem.batch(batch), &a, &b, &mut c).unwrap();
    let (c, expected) = (c.as_slice().bytes().to_vec().unwrap(), bytemuck::cast_slice::<_, u8>(&expected));
    assert_eq!(c.chunks(expected.len()).position(|seven| seven != &expected[..seven.len()]), None);
}

#[test]
fn every_instance_runs_some_problem() {
    let compiled_in = [(1152, 5120, 8), (5120, 384, 4), (1280, 5120, 8), (5120, 1280, 5)];
    let compiled_in = compiled_in.map(|(n, k, split)| Problem::<f16>::new(16, n, k).split_k(split).untyped());
    for device in devices() {
        let all = instances(device.info().target);
        assert!(!all.is_empty(), "no kernels were built for {}", device.info().target);
        // The sweeps run the instances that take these forms.
        for instance in all.into_iter().filter(|it| {
            !Form::all().any(|form| it.supports(&form.packed(16, 16, 256).prepared_b(takes_prepared(it))).is_ok())
        }) {
            let problem = compiled_in.iter().find(|problem| instance.supports(problem).is_ok());
            let case = Case::from(*problem.unwrap_or_else(|| panic!("no test reaches {}", instance.name())));
            case.data().run(&case.plan(device, Some(instance)).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_first_plan_and_launch_are_captured() {
    in_child(Child::new, || {
        for (case, device) in devices().iter().flat_map(|device| two_problems().map(|case| (case, device))) {
            let (stream, mut data) = (device.stream().unwrap(), case.data());
            let mut loaded = data.load_with_workspace(device, 1 << 20).unwrap();
            let graph = stream.capture(|stream| data.launch(&case.plan(device, None)?, stream, &mut loaded)).unwrap();
            assert!(data.result(&loaded).unwrap() == data.matrices[2].bytes, "it ran during the capture");
            stream.replay(&graph).unwrap();
            stream.replay(&graph).unwrap();
            data.judge(&data.result(&loaded).unwrap(), device.info().target).unwrap();
        }
    });
}

#[test]
fn a_first_matmul_leaves_another_librarys_strict_capture_intact() {
    in_child(Child::on_a_gpu, || {
        let (device, driver, mut graph, mut ready) = (device(), Driver::of(device()), 0usize, 0usize);
        let (stream, ones) = (device.stream().unwrap(), device.upload(&[f16::ONE; 8192]).unwrap());
        let (raw, mut c) = (stream.as_raw() as usize, device.alloc::<f16>(256).unwrap());
        let problem = Problem::new(16, 16, 512).split_k(4);
        // SAFETY: each call has its function's arguments, and the buffers outlive the graph's one run.
        unsafe {
            let call = |names, arguments: &[usize]| assert_eq!(driver.call(names, arguments), 0, "{names:?}");
            let ordinal = device.info().id.rsplit(':').next().unwrap().parse().unwrap();
            driver.make_current(ordinal);
            call(["hipStreamBeginCapture", "cuStreamBeginCapture_v2"], &[raw, 0]);
            let plan = Plan::new(device, &problem).unwrap();
            let mut workspace = device.alloc(plan.workspace_bytes()).unwrap();
            let operands = Operands::new(&ones, &ones, &mut c).workspace(&mut workspace);
            plan.launch(&device.borrow_stream(stream.as_raw()), operands).unwrap();
            drop(device.upload(&[1u8]).unwrap());
            call(["hipStreamEndCapture", "cuStreamEndCapture"], &[raw, &raw mut graph as usize]);
            assert_eq!(c.to_vec().unwrap(), [f16::ZERO; 256]);
            call(["hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags"], &[&raw mut ready as usize, graph, 0]);
            call(["hipGraphLaunch", "cuGraphLaunch"], &[ready, raw]);
            assert_eq!(c.to_vec().unwrap(), [f16::from_f32(512.0); 256]);
        }
    });
}

#[test]
fn a_launch_allocates_nothing() {
    in_child(Child::on_a_gpu, || {
        for case in two_problems() {
            let (plan, stream, data) = (case.plan(device(), None).unwrap(), device().stream().unwrap(), case.data());
            let mut loaded = data.load(&plan).unwrap();
            assert_eq!(allocations_in(|| data.launch(&plan, &stream, &mut loaded).unwrap()), 0, "{plan:?}");
            assert_ne!(allocations_in(|| drop(data.result(&loaded))), 0);
        }
    });
}

#[test]
fn threads_share_one_plan() {
    for case in two_problems() {
        let plan = &case.plan(device(), None).unwrap();
        let work = |seed| (0..4).for_each(|_| drop(Case { seed, ..case }.data().run(plan).unwrap()));
        std::thread::scope(|scope| drop([1, 2, 3].map(|seed| scope.spawn(move || work(seed)))));
    }
}

#[test]
#[cfg_attr(feature = "link-hip", ignore = "needs HIP opened at run time")]
fn every_hip_device_works_from_every_thread() {
    in_child(Child::on_two_fake_gpus, || {
        let work = |id, current| {
            let device = Device::open(id).unwrap();
            let driver = Driver::of(&device);
            driver.make_current(current);
            two_problems().into_iter().for_each(|case| on_every_instance(&device, case).unwrap());
            assert_eq!(driver.current(), current);
        };
        std::thread::scope(|scope| {
            drop([("hip:1", 0), ("hip:0", 1)].map(|(id, at)| scope.spawn(move || work(id, at))))
        });
    });
}

#[test]
fn matmul_takes_any_alignment_and_finds_its_own_workspace() {
    let (problem, stream) = (Problem::<f16, f16, f32>::new(9, 16, 256).split_k(2), device().stream().unwrap());
    let values = random::<f16>(4097, Values::Integers(3), 0);
    let (inputs, mut c) = (device().upload(&values).unwrap(), device().alloc::<f32>(9 * 16).unwrap());
    matmul(&stream, &problem, inputs.slice(1..).unwrap(), &inputs, &mut c).unwrap();
    let reference = Reference::new(&problem, &values[1..], &values).tolerance(Tolerance::Exact);
    assert!(reference.check(&c.to_vec().unwrap()).unwrap().is_correct());
}

#[test]
fn buffers_that_will_not_do_are_refused_and_c_is_kept() {
    let problem = Problem::<f16>::new(4, 8, 512).bias(Bias::PerColumn).split_k(2);
    let (plan, stream) = (Plan::new(device(), &problem).unwrap(), device().stream().unwrap());
    let (x, other) = (device().upload(&[f16::ONE; 4104]).unwrap(), Device::open("emu").unwrap());
    let (mut c, mut workspace) =
        (device().alloc::<f16>(32).unwrap(), device().alloc::<u8>(plan.workspace_bytes()).unwrap());
    let mut launch = |a, b, rows: usize, bias: Option<_>| {
        let operands = Operands::new(a, b, c.slice_mut(..rows * 8).unwrap()).workspace(&mut workspace);
        plan.launch(&stream, if let Some(bias) = bias { operands.bias(bias) } else { operands })
    };
    let (all, foreign) = (x.as_slice(), other.alloc::<f16>(4096).unwrap());
    assert_refused(
        launch(x.slice(..2047).unwrap(), all, 4, Some(all)),
        "A is too short: it holds 2047 elements and needs 2048",
    );
    assert_refused(launch(all, x.slice(..4095).unwrap(), 4, Some(all)), "B is too short");
    assert_refused(launch(all, all, 3, Some(all)), "C is too short");
    assert_refused(launch(all, all, 4, x.slice(..7).ok()), "the bias is too short");
    assert_refused(launch(all, all, 4, None), "for the bias, and got no buffer");
    assert_refused(launch(all, foreign.as_slice(), 4, Some(all)), "B belongs to another device");
    assert_refused(launch(x.slice(1..).unwrap(), all, 4, Some(all)), "Problem::unaligned");
    let scales = device().alloc::<f32>(1).unwrap();
    assert_refused(plan.launch(&stream, Operands::new(all, all, &mut c).bias(all).scale_a(&scales)), "does not have");
    if plan.workspace_bytes() > 0 {
        assert_refused(plan.launch(&stream, Operands::new(all, all, &mut c).bias(all)), "for the workspace");
    }
    assert_eq!(c.to_vec().unwrap(), [f16::ZERO; 32]);
}

#[test]
fn an_output_may_interleave_with_an_input_but_not_share_a_byte() {
    // One 8x24 array: A is its first 16 columns and C the rest.
    let within = Layout::ROW_MAJOR.stride(24);
    let plan = Plan::new(device(), &Problem::<f16>::new(8, 8, 16).a(within).c(within).split_k(1)).unwrap();
    let [array, b] = [8 * 24 + 1, 128].map(|len| device().upload(&vec![f16::ONE; len]).unwrap());
    let (stream, start) = (device().stream().unwrap(), array.address());
    // SAFETY: each launch that is not refused stays within the two buffers.
    let launch = |b, c| unsafe { plan.launch_raw(&stream, &Addresses::new(start, b, c)) };
    for column in [0, 15, 17] {
        assert_refused(launch(b.address(), start + 2 * column), "overlaps A");
    }
    assert_refused(launch(start + 128, start + 32), "overlaps B");
    assert_refused(launch(0, start + 32), "B is null");
    assert_refused(launch(b.address(), start + 33), "not aligned");
    assert_refused(launch(b.address(), u64::MAX - 1), "past the last address");
    launch(b.address(), start + 32).unwrap();
    let row: Vec<_> = (0..24).map(|column| f16::from_f32(if column < 16 { 1.0 } else { 16.0 })).collect();
    assert_eq!(array.slice(..8 * 24).unwrap().to_vec().unwrap(), row.repeat(8));
}

#[test]
fn an_instance_says_why_it_does_not_support_a_problem() {
    let problem = Problem::<f32>::new(8, 8, 8);
    let all = instances(device().info().target);
    let instance = all.into_iter().find(|it| it.supports(&problem).is_err()).unwrap();
    assert_refused(instance.supports(&problem), "f32");
    assert!(Plan::with_instance(device(), &problem, instance).is_err());
}

#[test]
fn the_check_fails_on_a_wrong_result() {
    let problem = Problem::with_types([DType::F16; 3], 4, 4, 64).c(Strides { row: 5, col: 1, batch: 0 });
    for case in [Case::from(problem), Case::from(problem).reals()] {
        let mut data = case.data();
        let (right, start) = (data.run(&case.plan(device(), None).unwrap()).unwrap(), data.matrices[2].start);
        let mut verdict = |at: usize, flip: u8| {
            let mut wrong = right.clone();
            wrong[at] ^= flip;
            data.judge(&wrong, Target::Gfx942).unwrap_err().to_string()
        };
        assert!(verdict(start + 2 * 6, 4).contains("row 1, column 1"), "four units in the last place");
        assert!(verdict(start + 2 * 4, 1).contains("guard"), "between two rows");
        assert!(verdict(start - 1, 1).contains("guard") && verdict(right.len() - 1, 1).contains("guard"));
    }
}

#[test]
fn few_rows_read_each_cache_line_of_b_once() {
    assert!(!instances(Target::Gfx942).is_empty(), "needs gfx942 in WAVETILE_ARCH");
    let mut options = wavetile::EmulatorOptions::default();
    options.profile = true;
    let device = Device::open_with("emu:gfx942", &options).unwrap();
    for (m, layout) in [1, 16].into_iter().flat_map(|m| [(m, Layout::ROW_MAJOR), (m, Layout::COLUMN_MAJOR)]) {
        let [a, b, mut c] = [m * 2048, 2048 * 640, m * 640].map(|len| device.alloc::<f16>(len).unwrap());
        matmul(&device.stream().unwrap(), &Problem::new(m, 640, 2048).b(layout), &a, &b, &mut c).unwrap();
        let buffers = device.take_reports().into_iter().flat_map(|report| report.profile.unwrap().buffers);
        let fetched: u64 =
            buffers.filter(|buffer| buffer.address == b.address()).map(|buffer| buffer.read.fetched).sum();
        assert_eq!(fetched, 2 * b.len() as u64, "{m} rows, {layout:?}");
    }
}
