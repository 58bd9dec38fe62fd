//! The floor under an operator other than GEMM: a transpose, whose kernel is the one that packs.

use wavetile_instances::support::pack_32_bit;

use super::timing;
use super::*;
use crate::operator::{Access, Alignment, Footprint, Matrices, Planned, Requirement, Sequence, Strides, Workspace};
use crate::tuning::turns::{in_turn, median};
use crate::{DType, Device, Kernels, Result, Stream};

const SIZES: [usize; 3] = [1, 20, 24];

/// Its description: the columns of the input are contiguous, and the rows of the output, with gaps between them.
fn operands() -> [Requirement; 2] {
    let operand = |name, strides, access| {
        let footprint = Footprint { dtype: DType::F32, strides, sizes: SIZES };
        Requirement { name, footprint, access, alignment: Alignment::Vector { advice: "" } }
    };
    let padded = Strides { row: 28, col: 1, batch: 0 };
    [operand("X", Strides::column_major(20, 24), Access::Read), operand("Y", padded, Access::Overwrite)]
}

/// Its kernel, which a test can have write too few or too many columns.
struct Transpose {
    cols: usize,
}

impl Sequence<2> for Transpose {
    fn workspace(&self) -> Workspace {
        Workspace::default()
    }

    unsafe fn launch(&self, stream: &Stream, at: [u64; 2], _: u64) -> Result<()> {
        let matrices = |operand: usize, sizes| {
            Matrices::of(DType::F32, at[operand], operands()[operand].footprint.strides, [0; 3], sizes)
        };
        // SAFETY: the caller's contract, and a job's guard follows the last row.
        let call = unsafe { pack_32_bit(matrices(0, SIZES).read(), matrices(1, [1, 20, self.cols]).write()) };
        stream.launch(Kernels::prebuilt(), 1, call)
    }
}

/// Its reference.
struct Elements;

impl Judge<2> for Elements {
    fn judge(&self, job: &Job<2>, outputs: &[Image]) -> Result<Report> {
        let [x, y] = [job.inputs()[0], outputs[0].bytes()].map(bytemuck::cast_slice::<u8, f32>);
        let mut report = Report::default();
        for (row, col) in (0..20 * 24).map(|at| (at / 24, at % 24)) {
            let (actual, expected) = (y[row * 28 + col].into(), x[col * 20 + row].into());
            report.record((actual != expected).then_some(Mismatch {
                index: [0, row, col],
                actual,
                expected,
                allowed: 0.0,
            }));
        }
        Ok(report)
    }
}

fn job(device: &Device) -> Job<2> {
    Job::new(device, operands(), [Inputs::Normal.fill(DType::F32); 2], 0, 3).unwrap()
}

#[test]
fn a_missing_result_and_a_stray_write_are_faults_whether_timed_once_or_by_graph() {
    let device = Device::from_env().unwrap();
    let plans = [24, 20, 28, 24].map(|cols| Planned::new(&device, operands(), Some(Transpose { cols })));
    let launches = plans.each_ref().map(|plan| Box::new(|job: &Job<2>, copy| job.launch(plan, copy)) as Launch<2>);
    for rounds in [0, 1] {
        let scores = compete(&mut job(&device), &launches, rounds, Some(&Elements), None).unwrap();
        let faults: Vec<_> = scores.into_iter().map(|score| score.unwrap().fault.unwrap_or_default()).collect();
        assert!(faults[1].starts_with("80 of 480 elements are wrong"), "{}", faults[1]);
        assert_eq!(
            [&faults[0], &faults[2], &faults[3]],
            ["", "bytes around or between the rows of Y were written", ""]
        );
    }
}

#[test]
fn a_replay_computes_every_copy() {
    let device = Device::from_env().unwrap();
    let (plan, mut job) = (Planned::new(&device, operands(), Some(Transpose { cols: 24 })), job(&device));
    let replay = timing::capture(&job, &(Box::new(|job: &Job<2>, copy| job.launch(&plan, copy)) as Launch<2>)).unwrap();
    let passing =
        |job: &Job<2>| (0..3).filter(|&copy| job.verify(&Elements, copy, None).unwrap().fault().is_none()).count();
    job.reset_outputs().unwrap();
    assert_eq!(passing(&job), 0);
    assert_eq!(in_turn(&job.stream, &[&replay, &replay], 1, None).unwrap().len(), 2);
    assert_eq!(passing(&job), 3);
}

#[test]
fn a_job_refuses_another_problems_plan() {
    let (device, mut other) = (Device::from_env().unwrap(), operands());
    other[1].footprint.sizes[1] = 2000;
    let refusal = job(&device).launch(&Planned::new(&device, other, Some(Transpose { cols: 24 })), 0).unwrap_err();
    assert!(refusal.to_string().contains("another job"), "{refusal}");
}

#[test]
fn lines_follow_the_smaller_stride_and_count_repeats_once() {
    let lines = |row, col, batch| {
        let footprint = Footprint { dtype: DType::U8, strides: Strides { row, col, batch }, sizes: [2, 3, 2] };
        footprint.lines().map(|line| (line.start, line.end)).collect::<Vec<_>>()
    };
    assert_eq!(lines(1, 4, 9), [(0, 3), (4, 7), (9, 12), (13, 16)]);
    assert_eq!(lines(9, 2, 0), [(0, 3), (9, 12), (18, 21)]);
    assert_eq!([lines(0, 1, 0), lines(1, 0, 0), lines(0, 0, 0)], [[(0, 2)], [(0, 3)], [(0, 1)]]);
}

#[test]
fn stray_and_missing_writes_are_seen() {
    let footprint = Footprint { dtype: DType::F16, strides: Strides { row: 1, col: 4, batch: 9 }, sizes: [2, 3, 2] };
    let mut image = Image::random(footprint, Inputs::Normal.fill(DType::F16), 1).unwrap();
    assert!(!image.gaps_were_written() && !image.has_unwritten_elements());
    image.bytes_mut()[16] = 0;
    image.bytes_mut()[30..].fill(0xff);
    assert!(image.gaps_were_written() && image.has_unwritten_elements());
}

#[test]
fn the_median_ignores_an_outlier() {
    assert_eq!([median(vec![9e9, 1.0, 2.0]), median(vec![3.0, 9e9, 1.0, 2.0])], [2.0, 2.5]);
}
