//! What is particular to Radeon. The rest of the suite runs on its chips too, where they are built.

use wavetile::gemm::{Layout, Operands, Plan, Problem, instances, matmul};
use wavetile::quantized::Format::{Int4, Mxfp4};
use wavetile::reference::{Reference, Tolerance, Values, random};
use wavetile::{DType, Device, EmulatorOptions, Target, f16};

use crate::support::layer::{Call, Known};
use crate::support::{assert_refused, built_chips};

/// The smallest and the largest chip of each family that this build has kernels for.
fn chips() -> Vec<&'static str> {
    let families = [(Target::Gfx11, ["gfx1153", "gfx1100"]), (Target::Gfx12, ["gfx1200", "gfx1201"])];
    let chips: Vec<_> = families.into_iter().filter(|it| built_chips().contains(&it.0)).flat_map(|it| it.1).collect();
    assert!(!chips.is_empty(), "needs a Radeon in WAVETILE_ARCH");
    chips
}

#[test]
fn each_chip_has_its_own_name_and_size_and_its_familys_code() {
    let known = [("gfx1100", Target::Gfx11, 96), ("gfx1151", Target::Gfx11, 40), ("gfx1201", Target::Gfx12, 64)];
    for (chip, target, compute_units) in known {
        let device = Device::open(&format!("emu:{chip}")).unwrap();
        let info = device.info();
        assert_eq!((info.chip, info.target, info.compute_units), (chip, target, compute_units));
        assert!(Device::list().contains(info) && Target::from_name(chip) == Some(target));
    }
    assert_refused(Device::open("emu:gfx1030"), "gfx1201");
}

#[test]
#[ignore = "needs a Radeon in WAVETILE_ARCH"]
fn sums_of_integers_are_exact_unless_signs_meet_on_gfx11() {
    let (m, n, k) = (32, 32, 64);
    for (chip, least) in chips().into_iter().flat_map(|chip| [(chip, 0), (chip, -3)]) {
        let device = Device::open(&format!("emu:{chip}")).unwrap();
        let draw = |len: usize, seed: usize| -> Vec<i32> {
            (0..len).map(|at| least + ((at * at * seed / 7 + at) % (4 - least) as usize) as i32).collect()
        };
        let (a, b) = (draw(m * k, 3), draw(k * n, 5));
        let upload = |it: &[i32]| device.upload(&Vec::from_iter(it.iter().map(|&x| f16::from_f32(x as f32)))).unwrap();
        let mut c = device.alloc::<f32>(m * n).unwrap();
        matmul(&device.stream().unwrap(), &Problem::new(m, n, k), &upload(&a), &upload(&b), &mut c).unwrap();
        let exact = (0..m * n).map(|at| (0..k).map(|inner| a[at / n * k + inner] * b[inner * n + at % n]).sum::<i32>());
        let errors: Vec<_> =
            exact.zip(c.to_vec().unwrap()).map(|(exact, found)| (found - exact as f32).abs()).collect();
        let is_inexact = device.info().target == Target::Gfx11 && least < 0;
        assert_eq!(errors.iter().any(|&error| error > 0.0), is_inexact, "{chip}, from {least}");
        assert!(errors.iter().all(|&error| error < 1e-3), "{chip}");
    }
}

#[test]
#[ignore = "needs a Radeon in WAVETILE_ARCH"]
fn a_long_sum_of_one_sign_needs_the_wider_bound_on_gfx11_alone() {
    let (k, problem) = (32768, Problem::<f16, f16, f32>::new(4, 4, 32768).split_k(1));
    let draw =
        |seed| Vec::from_iter(random::<f16>(4 * k, Values::Uniform(1.0), seed).into_iter().map(|it| it.max(-it)));
    let (a, b) = (draw(0), draw(1));
    for chip in chips() {
        let device = Device::open(&format!("emu:{chip}")).unwrap();
        let ([on_a, on_b], mut c) = ([&a, &b].map(|it| device.upload(it).unwrap()), device.alloc(16).unwrap());
        matmul(&device.stream().unwrap(), &problem, &on_a, &on_b, &mut c).unwrap();
        let (c, target) = (c.to_vec().unwrap(), device.info().target);
        let passes = |tolerance| Reference::new(&problem, &a, &b).tolerance(tolerance).check(&c).unwrap().is_correct();
        assert!(passes(Tolerance::for_reals(target, DType::F16)), "{chip}");
        assert_eq!(passes(Tolerance::Standard), target != Target::Gfx11, "{chip}");
    }
}

#[test]
#[ignore = "needs a Radeon in WAVETILE_ARCH"]
fn the_f32_loop_issues_its_multiply_adds_in_pairs() {
    let ([m, n, k], mut options) = ([128, 128, 256], EmulatorOptions::default());
    options.profile = true;
    for chip in chips() {
        let device = Device::open_with(&format!("emu:{chip}"), &options).unwrap();
        let instance = instances(device.info().target)
            .into_iter()
            .find(|it| it.name() == "gemm_f32_rc_128x128x16_vector")
            .unwrap();
        let problem = Problem::<f32>::new(m, n, k).b(Layout::COLUMN_MAJOR).split_k(1);
        let [a, b, mut c] = [m * k, k * n, m * n].map(|len| device.alloc::<f32>(len).unwrap());
        let plan = Plan::with_instance(&device, &problem, instance).unwrap();
        plan.launch(&device.stream().unwrap(), Operands::new(&a, &b, &mut c)).unwrap();
        let profile = device.take_reports().pop().unwrap().profile.unwrap();
        let pairs = profile.instructions.iter().filter(|it| it.text.matches("v_dual_fmac_f32").count() == 2);
        assert_eq!(pairs.map(|it| it.counts.executed).sum::<u64>(), (m * n * k / 64) as u64, "{chip}");
    }
}

#[test]
#[ignore = "needs a Radeon in WAVETILE_ARCH"]
fn decode_fetches_its_weights_once_and_stages_them_without_conflicts() {
    let (n, k, mut options) = (640, 2048, EmulatorOptions::default());
    options.profile = true;
    for (chip, m) in chips().into_iter().flat_map(|chip| [(chip, 1), (chip, 16)]) {
        let device = Device::open_with(&format!("emu:{chip}"), &options).unwrap();
        // Only A and B's codes are read 16 bytes at a time, and A is the smaller.
        let expect_once = |name: &str, bytes: usize| {
            let mut profile =
                device.take_reports().into_iter().find(|it| it.kernel.starts_with("gemm_")).unwrap().profile.unwrap();
            let stores = profile.instructions.iter().filter(|it| it.text.starts_with("ds_store_b128"));
            assert_eq!(stores.map(|it| it.counts.lds_conflicts).max(), Some(0), "{chip}, {m} rows, {name}");
            profile.instructions.retain(|it| it.text.starts_with("buffer_load_b128"));
            let of_a = profile
                .buffers
                .iter()
                .find(|it| it.written.fetched == 0 && (2 * m * k..bytes).contains(&(it.bytes as usize)));
            let fetched =
                profile.instructions.iter().map(|it| it.counts.bytes_fetched).sum::<u64>() - of_a.unwrap().read.fetched;
            let times = fetched as f64 / bytes as f64;
            println!("{chip}, {m} rows, {name}: {times:.3}");
            assert!((1.0..=1.05).contains(&times), "{chip}, {m} rows, {name}: {times}");
        };
        for layout in [Layout::ROW_MAJOR, Layout::COLUMN_MAJOR] {
            let [a, b, mut c] = [m * k, k * n, m * n].map(|len| device.alloc::<f16>(len).unwrap());
            matmul(&device.stream().unwrap(), &Problem::new(m, n, k).b(layout), &a, &b, &mut c).unwrap();
            expect_once("f16", 2 * n * k);
        }
        for format in [Int4, Mxfp4] {
            Call::new(&Known::random(format, [n, k]), m, DType::F16).check(&device);
            expect_once(&format.to_string(), n * k / 2);
        }
    }
}
