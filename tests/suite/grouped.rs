//! Grouped products, on small integers and so exactly.

use proptest::prelude::*;
use wavetile::gemm::{self, Layout, Strides};
use wavetile::grouped::{Addresses, Plan, Problem, Products};
use wavetile::reference::{Reference, Tolerance, Values, random};
use wavetile::{DType, Device, Element, bf16, f16};

use crate::support::operand::{Fill, Operand, decode};
use crate::support::{assert_refused, device, devices, is_exact_with_signs, seeded};

/// Its length divides no size.
const NOT_NEGATIVE: &[f32] =
    &[1.0, 0.0, 3.0, 2.0, 2.0, 0.0, 1.0, 3.0, 3.0, 0.0, 0.0, 2.0, 1.0, 1.0, 2.0, 3.0, 0.0, 3.0, 1.0];

#[derive(Clone, Debug)]
struct Case {
    dtype: DType,
    cuts_depth: bool,
    ends: Vec<i32>,
    size: [usize; 3],
    /// For each of A, B and C.
    column_major: [bool; 3],
    /// The elements after each line, and before A and B.
    padding: usize,
    offset: usize,
    has_bias: bool,
    fill: Fill,
}

impl Case {
    fn new(cuts_depth: bool, ends: &[i32], size: [usize; 3]) -> Case {
        let (column_major, fill) = ([cuts_depth, !cuts_depth, false], Fill::Random(Values::Integers(3)));
        let ends = ends.into();
        Case { dtype: DType::Bf16, cuts_depth, ends, size, column_major, padding: 8, offset: 0, has_bias: false, fill }
    }

    /// It gives C's elements, once they are seen to be exact and nothing around them has changed.
    fn check(&self, device: &Device) -> Vec<f32> {
        let (&Case { dtype, cuts_depth, size: [m, n, k], .. }, groups) = (self, self.ends.len());
        let [bs, cs] = if cuts_depth { [1, groups] } else { [groups, 1] };
        let shapes = [[1, m, k], [bs, k, n], [cs, m, n], [groups, 1, n]];
        let strides = |at: usize| match (shapes[at], self.column_major.get(at)) {
            (_, None) => Strides::row_major(1, n),
            ([_, rows, cols], Some(true)) => Strides::column_major(rows + self.padding, cols + 1),
            ([_, rows, cols], Some(false)) => Strides::row_major(rows + 1, cols + self.padding),
        };
        let fill = match self.fill {
            Fill::Random(_) if !is_exact_with_signs(device) => Fill::Cycle(NOT_NEGATIVE),
            fill => fill,
        };
        let [a, b, mut c, bias] = [0, 1, 2, 3].map(|at| {
            let (fill, offset) = (if at == 2 { Fill::Poison } else { fill }, if at < 2 { self.offset } else { 0 });
            Operand::new(dtype, strides(at), shapes[at], offset, fill, at as u64)
        });
        let cut = if cuts_depth { Problem::of_depth } else { Problem::of_rows };
        let problem = cut(dtype, groups, self.size).a(strides(0)).b(strides(1)).c(strides(2));
        let plan = Plan::new(device, &problem.bias(self.has_bias).unaligned(self.offset > 0)).unwrap();
        let buffers =
            [(&a, false), (&b, false), (&c, true), (&bias, false)].map(|(it, end)| it.upload(device, end).unwrap());
        let (ends, mut at) = (device.upload(&self.ends).unwrap(), Addresses::default());
        let starts = [a.start, b.start, c.start, bias.start];
        [at.a, at.b, at.c, at.bias] = [0, 1, 2, 3].map(|it| buffers[it].address() + starts[it] as u64);
        at.ends = ends.address();
        // SAFETY: the buffers hold the operands, and reading C waits for the work.
        unsafe { plan.launch_raw(&device.stream().unwrap(), &at) }.unwrap();

        let values = |it: &Operand| it.places().map(|place| decode(dtype, &it.bytes[place])).collect::<Vec<_>>();
        let (a, b, bias) = (values(&a), values(&b), values(&bias));
        let end = |group: usize| self.ends.get(group).map_or(0, |&end| end as usize);
        for (index, place) in c.places().enumerate() {
            let (matrix, row, col) = (index / n / m, index / n % m, index % n);
            let group = if cuts_depth { matrix } else { self.ends.partition_point(|&end| end as usize <= row) };
            let (of_b, depth) = if cuts_depth { (0, end(group.wrapping_sub(1))..end(group)) } else { (group, 0..k) };
            let terms = depth.map(|at| a[row * k + at] * b[(of_b * k + at) * n + col]);
            let added = || if self.has_bias { bias[group * n + col] } else { 0.0 };
            let sum = if group < groups { terms.fold(added(), |sum, term| sum + term) } else { 0.0 };
            let bits = if dtype == DType::F16 { f16::from_f32(sum).to_bits() } else { bf16::from_f32(sum).to_bits() };
            c.bytes[place].copy_from_slice(&bits.to_le_bytes());
        }
        let found = c.download(&buffers[2]).unwrap();
        let wrong = found.iter().zip(&c.bytes).position(|(found, expected)| found != expected);
        assert_eq!(wrong, None, "{} on {}: {self:?}", plan.kernel_name(), device.info().id);
        values(&c)
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let length = || prop::sample::select(&[0usize, 1, 3, 8, 16, 17, 64, 72, 130, 136]);
    let groups = prop::collection::vec(prop::sample::select(&[0, 0, 1, 2, 7, 16, 33, 130]), 0..6);
    let switches = (any::<[bool; 6]>(), prop::sample::select(&[(0, 0), (8, 0), (8, 0), (3, 0), (8, 1)]));
    (groups, [length(), length()], 0..9usize, switches).prop_map(
        |(lengths, [n, other], rest, (flags, (padding, offset)))| {
            let ends: Vec<i32> = (1..=lengths.len()).map(|count| lengths[..count].iter().sum()).collect();
            let ([cuts_depth, is_f16, has_bias, a, b, c], shared) = (flags, *ends.last().unwrap_or(&0) as usize + rest);
            let usual = Case::new(cuts_depth, &ends, if cuts_depth { [other, n, shared] } else { [shared, n, other] });
            let (dtype, has_bias) = (if is_f16 { DType::F16 } else { DType::Bf16 }, has_bias && !cuts_depth);
            Case { dtype, has_bias, padding, offset, column_major: [cuts_depth != (a && c), b, c && rest < 3], ..usual }
        },
    )
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn any_groups_in_any_layout(case in cases()) {
        devices().iter().for_each(|device| _ = case.check(device));
    }
}

#[test]
fn an_empty_group_of_k_gives_zeros() {
    for device in devices() {
        let sums = Case { fill: Fill::Cycle(&[1.0]), ..Case::new(true, &[3, 3, 8], [8, 8, 8]) }.check(device);
        assert_eq!(sums, [[3.0; 64], [0.0; 64], [5.0; 64]].concat());
    }
}

#[test]
fn more_groups_than_a_wave_looks_at_and_more_tiles_than_a_band() {
    let ends: Vec<_> = (0..700).map(|group| group / 100 * 3 + if group > 300 { 1200 } else { 0 }).collect();
    devices().iter().for_each(|device| _ = Case::new(false, &ends, [1230, 136, 16]).check(device));
}

#[test]
fn a_graph_is_right_for_other_sizes_and_wild_ones_touch_only_c() {
    let (device, ones) = (device(), [bf16::ONE; 8 * 8]);
    let (stream, a, mut ends) =
        (device.stream().unwrap(), device.upload(&ones).unwrap(), device.upload(&[4, 4, 8]).unwrap());
    let b = device.upload([1.0, 2.0, 3.0].map(|it| [bf16::from_f32(it); 8]).as_flattened()).unwrap();
    let (plan, mut c) =
        (Plan::new(device, &Problem::of_rows(DType::Bf16, 3, [8, 1, 8])).unwrap(), device.alloc::<bf16>(8).unwrap());
    let graph = stream.capture(|stream| plan.launch(stream, &a, &b, &ends, &mut c)).unwrap();
    for (sizes, expected) in [([4, 4, 8], [1, 1, 1, 1, 3, 3, 3, 3]), ([0, 7, 8], [2, 2, 2, 2, 2, 2, 2, 3])] {
        ends.write(&sizes).unwrap();
        stream.replay(&graph).unwrap();
        assert_eq!(c.to_vec().unwrap(), expected.map(|it| bf16::from_f32(8.0 * it as f32)));
    }
    // The emulator stops an access outside a buffer.
    ends.write(&[i32::MIN, i32::MAX, i32::MAX]).unwrap();
    stream.replay(&graph).and_then(|()| stream.synchronize()).unwrap();
}

#[test]
fn products_of_their_own_sizes_share_a_launch_if_they_can() {
    let sizes = [[130, 140, 72], [0, 5, 8], [1, 3, 8], [9, 9, 0], [7, 5, 3]].into_iter().chain([[2, 17, 16]; 20]);
    let problems: Vec<_> = sizes
        .map(|[m, n, k]| (gemm::Problem::<f16>::new(m, n, k).b(Layout::COLUMN_MAJOR), [m * k, k * n, m * n]))
        .collect();
    for device in devices() {
        let products = Products::new(device, &problems.iter().map(|it| it.0.untyped()).collect::<Vec<_>>()).unwrap();
        let sharing = products.kernel_names().filter(|name| name.starts_with("grouped_varied")).count();
        assert!((22..24).contains(&sharing), "{products:?}");
        let values = |(seed, (_, lengths)): (u64, &(_, [usize; 3]))| {
            lengths.map(|it| random::<f16>(it, Values::Integers(3), seed))
        };
        let values: Vec<_> = (0..).zip(&problems).map(values).collect();
        let mut buffers: Vec<_> =
            values.iter().map(|three| three.each_ref().map(|it| device.upload(it).unwrap())).collect();
        let mut operands: Vec<_> =
            buffers.iter_mut().map(|[a, b, c]| (a.as_slice(), b.as_slice(), c.as_slice_mut())).collect();
        let (stream, mut workspace) =
            (device.stream().unwrap(), device.alloc_uninit(products.workspace_bytes()).unwrap());
        assert_refused(products.launch(&stream, &mut operands[..3], workspace.as_slice_mut()), "operands for 3");
        products.launch(&stream, &mut operands, workspace.as_slice_mut()).unwrap();
        for (((problem, _), [a, b, _]), [.., c]) in problems.iter().zip(&values).zip(&buffers) {
            let report = Reference::new(problem, a, b)
                .tolerance(Tolerance::for_integers(device.info().target, DType::F16))
                .check(&c.to_vec().unwrap())
                .unwrap();
            assert!(report.is_correct(), "{problem:?}: {report}");
        }
    }
}

#[test]
fn an_invariant_product_has_the_same_kernel_in_any_list() {
    let problem = gemm::Problem::<f16>::new(64, 64, 4096).b(Layout::COLUMN_MAJOR).batch_invariant(true).untyped();
    let (alone, products) =
        (gemm::Plan::new(device(), &problem).unwrap(), Products::new(device(), &[problem; 2]).unwrap());
    assert_eq!(Vec::from_iter(products.kernel_names()), [alone.kernel_name(); 2]);
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    let (device, sound) = (device(), Problem::of_rows(DType::F16, 2, [4, 8, 8]));
    assert_refused(Plan::new(device, &Problem::of_rows(DType::F32, 2, [4, 8, 8])), "f16 or bf16");
    assert_refused(Plan::new(device, &Problem::of_rows(DType::F16, 1 << 20, [4, 8, 8])), "at most 16384 groups");
    assert_refused(Plan::new(device, &sound.c(Strides { row: 4, col: 1, batch: 0 })), "elements of C overlap");
    let (plan, stream) = (Plan::new(device, &sound).unwrap(), device.stream().unwrap());
    let (ends, mut c) = (device.upload(&[1, 4]).unwrap(), device.alloc::<f16>(32).unwrap());
    let one = device.upload(&[f16::from_f32(1.0); 64]).unwrap();
    assert_refused(plan.launch(&stream, &one, &one, &ends, &mut c), "B is too short");
    assert!(c.to_vec().unwrap().iter().all(|it| Element::to_f32(*it) == 0.0));
}
