//! Choosing experts. `topk-softmax` and the Python tests hold the weights to references on random logits.

use wavetile::moe::{Router, Routing, Score};
use wavetile::{DType, Device};

use crate::support::{assert_refused, device, devices};

fn route(
    device: &Device,
    routing: Routing,
    logits: &[f32],
    bias: Option<&[f32]>,
    slots: usize,
) -> (Vec<f32>, Vec<i32>) {
    let (logits, bias) = (device.upload(logits).unwrap(), bias.map(|it| device.upload(it).unwrap()));
    let (mut weights, mut ids) = (device.alloc_uninit(slots).unwrap(), device.alloc_uninit(slots).unwrap());
    let (router, bias) = (Router::new(device, &routing).unwrap(), bias.as_ref().map(|it| it.as_slice()));
    router.launch(&device.stream().unwrap(), &logits, bias, &mut weights, &mut ids).unwrap();
    (weights.to_vec().unwrap(), ids.to_vec().unwrap())
}

#[test]
fn ties_go_to_the_lower_id_in_any_stretch_of_experts() {
    for (device, experts) in devices().iter().flat_map(|it| [(it, 64), (it, 1025)]) {
        let mut logits = vec![0.0; experts];
        (logits[1], logits[40], logits[experts - 1]) = (-0.0, 3.0, 3.0);
        let (weights, ids) = route(device, Routing::new(DType::F32, 1, experts, 5), &logits, None, 5);
        assert_eq!(ids, [40, experts as i32 - 1, 0, 1, 2]);
        let total = 2.0 * 3f32.exp() + (experts - 2) as f32;
        assert!((weights[0] * total / 3f32.exp() - 1.0).abs() < 1e-5 && (weights[4] * total - 1.0).abs() < 1e-5);
    }
}

#[test]
fn a_row_of_nan_or_of_minus_infinity_has_distinct_ids_and_harms_no_other() {
    let sound = [0.0, 1.0, 5.0, 2.0, 0.0, 0.0, 5.0, 0.0];
    for (device, score) in devices().iter().flat_map(|it| [(it, Score::Softmax), (it, Score::Sigmoid)]) {
        let routing = Routing::new(DType::F32, 4, 8, 2).score(score).renormalize(true);
        let logits = [sound, [f32::NAN; 8], [f32::NEG_INFINITY; 8], sound].concat();
        let (weights, ids) = route(device, routing, &logits, None, 8);
        assert_eq!(ids, [2, 6, 0, 1, 0, 1, 2, 6]);
        assert!([0, 1, 6, 7].iter().all(|&at| (weights[at] - 0.5).abs() < 1e-6), "{weights:?}");
    }
}

#[test]
fn a_dropped_group_is_never_chosen_even_if_all_scores_are_negative() {
    let routing = Routing::new(DType::F32, 1, 8, 2).score(Score::Sigmoid).correction_bias(true).groups(2, 1);
    let bias = [-2.0, -2.0, -2.0, -2.0, -1.0, -1.5, -3.0, -3.0];
    for device in devices() {
        assert_eq!(route(device, routing, &[0.0; 8], Some(&bias), 2), (vec![0.5; 2], vec![4, 5]));
    }
}

#[test]
fn what_cannot_be_chosen_is_refused() {
    let routing = |top_k| Routing::new(DType::Bf16, 3, 12, top_k);
    assert_refused(Router::new(device(), &routing(13)), "1 to 12 experts");
    assert_refused(Router::new(device(), &routing(4).groups(4, 1)), "1 to 3 experts");
    assert_refused(Router::new(device(), &routing(1).groups(5, 1)), "equal groups");
    assert_refused(Router::new(device(), &routing(2).row_strides(12, 1)), "overlap");
}
