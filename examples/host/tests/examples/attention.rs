//! Flash attention.

use example_host::launch::{self, Attend};
use example_host::reference::{self, compare, random};
use example_kernels::attention::Heads;
use proptest::prelude::any;
use wavetile::{bf16, f16};

use crate::support::{Outcome, cases, emulators, on_every_device};

/// Heads of K and V, heads of Q for each, queries, keys, and whether it is causal.
type Case = (usize, usize, usize, usize, bool);

fn check<T: Attend>(size: usize, case @ (shared, group, queries, keys, _): Case) {
    let (q_len, k_len) = (shared * group * queries * size, shared * keys * size);
    // Scores spread over about -10 to 10, so that the largest one keeps changing.
    check_data::<T>(size, case, [random(1, q_len, 3.0), random(2, k_len, 3.0), random(3, k_len, 1.0)]);
}

fn check_data<T: Attend>(size: usize, case @ (shared, group, queries, keys, causal): Case, [q, k, v]: [Vec<T>; 3]) {
    let (heads, q_len, k_len) = (shared * group, queries * size, keys * size);
    let of_head = |head: usize| {
        let keys = head / group * k_len..(head / group + 1) * k_len;
        reference::attention(&q[head * q_len..][..q_len], &k[keys.clone()], &v[keys], size, causal)
    };
    let expected: Vec<_> = (0..heads).flat_map(of_head).collect();
    on_every_device((T::DTYPE, size, case), |device, stream| {
        let (q, k, v) = (device.upload(&q)?, device.upload(&k)?, device.upload(&v)?);
        let mut result = device.alloc_uninit(q.len())?;
        let (k, v) = (k.batch(shared, k_len, [keys, size])?, v.batch(shared, k_len, [keys, size])?);
        let (q, out) = (q.batch(heads, q_len, [queries, size])?, result.batch_mut(heads, q_len, [queries, size])?);
        launch::attention(stream, Heads { q, k, v, out, causal })?;
        Ok(compare(&result.to_vec()?, &expected)?)
    });
}

#[test]
fn every_type_and_head_size_takes_causal_and_grouped_heads() {
    for case in [(1, 1, 200, 200, true), (2, 3, 9, 70, false)] {
        check::<f16>(64, case);
        check::<f16>(128, case);
        check::<bf16>(64, case);
        check::<bf16>(128, case);
    }
}

#[test]
fn it_takes_any_number_of_queries_and_keys() {
    let chosen = [
        (1, 1, 0, 5, true),
        (1, 1, 5, 0, false),
        (1, 1, 1, 1, true),
        (1, 2, 1, 333, true),
        (1, 1, 128, 128, true),
        (1, 1, 270, 65, true),
    ];
    for case in cases(chosen, 4, (1..3usize, 1..3usize, 1..150usize, 1..200usize, any::<bool>())) {
        check::<f16>(64, case);
    }
}

#[test]
fn many_faint_keys_add_up_and_huge_scores_stay_finite() {
    const KEYS: usize = 1000;
    // The first key's score is 11 above the others', and then 5e8 above.
    for (query, key) in [(11.0, 8.0), (65504.0, 65504.0)] {
        let (mut q, mut k, mut v) = (vec![f16::ZERO; 64], vec![f16::ZERO; KEYS * 64], vec![f16::ONE; KEYS * 64]);
        (q[0], k[0], v[0]) = (f16::from_f32(query), f16::from_f32(key), f16::ZERO);
        check_data(64, (1, 1, 1, KEYS, false), [q, k, v]);
    }
}

#[test]
fn heads_that_do_not_fit_are_errors() -> Outcome {
    for device in emulators(false) {
        let (stream, input, mut output) = (device.stream()?, device.alloc::<f16>(384)?, device.alloc(384)?);
        let mut error = |shared: usize, size: usize| -> wavetile::Result<()> {
            let (q, k) = (input.batch(3, size, size)?, input.batch(shared, size, size)?);
            launch::attention(&stream, Heads { q, k, v: k, out: output.batch_mut(3, size, size)?, causal: true })
        };
        assert!(error(1, 96).unwrap_err().to_string().contains("heads of 64 and 128, not 96"));
        let source = include_str!("../../../kernels/src/attention.rs");
        let line = 1 + source.lines().position(|line| line.contains("assert!(q.count()")).unwrap();
        let message = error(2, 64).unwrap_err().to_string();
        assert!(message.contains(&format!("attention.rs:{line}")), "{message}");
    }
    Ok(())
}
