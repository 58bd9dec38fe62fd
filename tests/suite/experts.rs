//! Expert layers: random ones, and those that other libraries have got wrong.

use proptest::prelude::*;
use wavetile::gemm::Strides;
use wavetile::moe::{Activation, Experts, Gating, Operands, Plan, Problem};
use wavetile::quantized::Format;
use wavetile::{DType, bf16};

use crate::support::experts::Layer;
use crate::support::{assert_refused, device, devices, seeded};

fn check(layer: &Layer) {
    devices().iter().for_each(|device| layer.check(device));
}

fn layers() -> impl Strategy<Value = Layer> {
    let size = || prop::sample::select(&[1usize, 8, 24, 33, 64, 136]);
    let gating = prop::sample::select(&[Gating::Halves, Gating::Pairs, Gating::None]);
    // These hold -1, 0 and 1 exactly, and leave x as it is.
    let format = prop::sample::select(&[None, None, None, Some(Format::Mxfp4), Some(Format::Mxfp8)]);
    let tokens = prop::sample::select(&[0usize, 1, 1, 2, 9, 70]);
    let ids = (tokens, 1..6usize).prop_flat_map(|(tokens, k)| (Just(k), prop::collection::vec(-1..6, tokens * k)));
    ((1..6usize, size(), size()), gating, format, ids, any::<[bool; 4]>()).prop_map(
        |(sizes, gating, format, (top_k, ids), [has_biases, is_mapped, shares, transposed])| {
            let map = is_mapped.then(|| vec![2, -1, 0, 1, 0]);
            let layer = Layer { map, shares, transposed, format, ..Layer::new(sizes.into(), gating, top_k, &ids) };
            if has_biases { layer.with_biases() } else { layer }
        },
    )
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn any_layer_is_exact_on_integers(layer in layers()) {
        check(&layer);
    }
}

#[test]
fn a_slot_that_is_skipped_adds_nothing_whatever_its_weight() {
    let skipping = |experts, ids: &[i32]| Layer::new([experts, 16, 8], Gating::Halves, 2, ids).with_biases();
    let (weights, own) = (vec![1.0, f32::NAN, f32::INFINITY, 0.0], vec![-1, -1, 0, -1, -1, 1, -1, -1]);
    for layer in [
        skipping(4, &[2, -1, -1, -1]),
        Layer { map: Some(vec![0, 1, 2, 3]), ..skipping(4, &[2, -1, -1, -1]) },
        skipping(4, &[0, 4, i32::MAX, i32::MIN]),
        Layer { map: Some(own), ..skipping(2, &[5, 0, 1, 7]) },
    ] {
        let layer = Layer { weights: weights.clone(), ..layer };
        let expected = layer.expected();
        assert!(expected[..16] != [0.0; 16] && expected[16..] == [0.0; 16]);
        check(&layer);
    }
}

#[test]
fn an_intermediate_size_off_the_tile_needs_no_padding() {
    for intermediate in [8, 72, 224] {
        check(&Layer::new([3, 64, intermediate], Gating::Halves, 2, &[2, 0, 1, 2, 2, 2]));
    }
}

#[test]
fn more_experts_and_slots_than_lds_holds() {
    for tokens in [3, 20_000] {
        check(&Layer::new([1025, 8, 8], Gating::Halves, 2, &[0, 1024].repeat(tokens)));
    }
}

#[test]
fn more_slots_than_a_wave_has_lanes() {
    check(&Layer::new([3, 8, 8], Gating::Pairs, 70, &(0..140).map(|slot| slot % 4).collect::<Vec<_>>()));
}

#[test]
fn experts_that_lie_over_2_to_the_32_bytes_apart() {
    const FAR: usize = 1 << 30;
    let device = device();
    let strides = [16, 8].map(|rows| Strides { batch: FAR, ..Strides::row_major(rows, 8) });
    let mut both = device.alloc_uninit::<bf16>(2 * FAR + 128).unwrap();
    both.slice_mut(2 * FAR..).unwrap().write(&[bf16::ONE; 128]).unwrap();
    for tokens in [1, 2] {
        let problem = Problem::new(DType::Bf16, tokens, 1, Experts::new(3, 8, 8).strides(strides[0], strides[1]));
        let plan = Plan::new(device, &problem.activation(Activation::Relu)).unwrap();
        let (x, mut y) = (device.upload(&[bf16::ONE; 16]).unwrap(), device.alloc::<bf16>(8 * tokens).unwrap());
        let (weights, ids) = (device.upload(&[1f32; 2]).unwrap(), device.upload(&[2; 2]).unwrap());
        let mut workspace = device.alloc_uninit(plan.workspace_bytes()).unwrap();
        let operands = Operands::new(&x, &weights, &ids, &mut y).experts(&both, &both).workspace(&mut workspace);
        plan.launch(&device.stream().unwrap(), operands).unwrap();
        assert_eq!(y.to_vec().unwrap(), vec![bf16::from_f32(512.0); 8 * tokens]);
    }
}

#[test]
fn slots_are_added_in_f32_and_in_one_order() {
    let matrices = [vec![1.0; 3], vec![256.0, 1.0, 1.0]];
    let layer = Layer::new([3, 1, 1], Gating::None, 3, &[0, 1, 2, 1, 0, 2]);
    let mut placed =
        Layer { x: vec![1.0; 2], weights: vec![1.0; 6], matrices, ..layer }.place(device(), |it| it).unwrap();
    for _ in 0..100 {
        placed.launch(&device().stream().unwrap()).unwrap();
        assert_eq!(placed.result(), [258.0; 2]);
    }
}

#[test]
fn every_format_keeps_the_clamp() {
    let formats = Format::all().iter().copied().map(Some).chain([None]);
    for (format, tokens) in formats.flat_map(|format| [(format, 1), (format, 2)]) {
        // Gate and up are near 20, and down is near the mean.
        let matrices = [vec![0.75; 64 * 32], vec![1.0 / 32.0; 32 * 32]];
        let layer = Layer::new([1, 32, 32], Gating::Halves, 1, &vec![0; tokens]);
        let layer = Layer { x: vec![0.875; 32 * tokens], weights: vec![1.0; tokens], matrices, format, ..layer };
        for device in devices() {
            let clamped = layer.run(device, |it| it.activation(Activation::Silu).limit(7.0));
            for (found, expected) in [(clamped, 48.96), (layer.run(device, |it| it.gpt_oss(7.0)), 56.0)] {
                assert!(found.iter().all(|it| (it - expected).abs() <= 0.25), "{format:?}: {found:?}");
            }
        }
    }
}

#[test]
fn a_limit_on_the_workspace_is_met_in_pieces_with_the_same_bits() {
    let ids: Vec<_> = (0..69).map(|slot| slot * 7 % 5 - 1).collect();
    for (hidden, format) in [(24, None), (33, None), (64, Some(Format::Fp8Block)), (64, Some(Format::Int4))] {
        let layer = Layer { format, shares: true, ..Layer::new([3, hidden, 16], Gating::Halves, 3, &ids) };
        let bytes = |limit| layer.place(device(), |it| it.workspace_limit(limit)).map(|it| it.plan.workspace_bytes());
        let (whole, result) = (bytes(usize::MAX).unwrap(), layer.run(device(), |it| it));
        for limit in [whole - 1, whole / 2, whole / 9] {
            assert!(bytes(limit).unwrap() <= limit);
            assert_eq!(layer.run(device(), |it| it.workspace_limit(limit)), result, "{format:?} in {limit} bytes");
        }
        assert_refused(bytes(100), "one token needs");
    }
}

#[test]
fn a_graph_is_right_for_any_routing() {
    let (mut layer, stream) = (Layer::new([4, 24, 8], Gating::Halves, 2, &[0; 40]), device().stream().unwrap());
    let mut placed = layer.place(device(), |it| it).unwrap();
    let graph = stream.capture(|stream| placed.launch(stream)).unwrap();
    for ids in [[0, 0, 0, 0], [3, 1, 2, -1], [-1; 4]] {
        layer.ids = ids.repeat(10);
        placed.ids.write(&layer.ids).unwrap();
        stream.replay(&graph).unwrap();
        assert_eq!(placed.result(), layer.expected());
    }
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    let (experts, plan) = (Experts::new(2, 8, 8), |problem| Plan::new(device(), &problem));
    let sound = Problem::new(DType::Bf16, 3, 2, experts);
    assert_refused(plan(Problem::new(DType::F32, 3, 2, experts)), "f16 or bf16");
    assert_refused(plan(Problem::new(DType::F16, 3, 0, experts)), "1 to 1024 slots");
    assert_refused(plan(Problem::new(DType::F16, 3, 2, Experts::new(0, 8, 8))), "1 to 16384 experts");
    assert_refused(plan(sound.limit(f32::NAN)), "positive");
    assert_refused(plan(sound.shared(experts)), "shared expert is one");
    assert_refused(plan(sound.row_strides(8, 4)), "elements of y overlap");
    let mut placed = Layer::new([2, 8, 8], Gating::Halves, 2, &[0; 6]).place(device(), |it| it.expert_map(4)).unwrap();
    assert_refused(placed.launch(&device().stream().unwrap()), "the expert map");
    assert!(placed.result().iter().all(|it| it.is_nan()));
}
