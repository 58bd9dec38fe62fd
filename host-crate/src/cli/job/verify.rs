//! Verifying a job's result, on the CPU or with the GPU's naive kernel.

use std::ops::Range;

use super::Job;
use super::image::Image;
use crate::cli::{Outcome, memory};
use crate::gemm::{Description, Problem, naive};
use crate::reference::{Reference, Report, Source};

/// Batches, rows and columns of C.
type Part = [Range<usize>; 3];

/// Who computes the reference.
#[derive(Clone, Copy, PartialEq)]
pub enum Checker {
    Cpu,
    Gpu,
    /// The GPU, on a sample if the whole would take more than about a second.
    QuickGpu,
}

/// A result, and what was found in it.
pub struct Verdict {
    pub report: Report,
    /// Whether only some rows and columns were compared.
    pub sampled: bool,
    damage: Option<&'static str>,
    c: Image,
}

impl Verdict {
    /// What is wrong, if anything.
    pub fn fault(&self) -> Option<String> {
        if self.report.is_correct() { self.damage.map(String::from) } else { Some(self.report.to_string()) }
    }
}

impl Job {
    /// Judges one copy of C. A result with the same bits as an `earlier` one shares its report.
    pub fn verify(&self, checker: Checker, copy: usize, earlier: Option<Verdict>) -> Outcome<Verdict> {
        let (output, copy) = (&self.matrices[2], copy % self.copies);
        let c = Image::download(output.extent, output.buffer.slice(output.start(copy)..)?)?;
        let sampled = checker == Checker::QuickGpu && is_large(&self.description);
        let mut reference = Reference::new(&self.problem, self.host.a.bytes(), self.host.b.bytes());
        reference = reference.bias(&self.host.bias).scale_a(&self.host.scales[0]).scale_b(&self.host.scales[1]);
        reference = reference.old_c(self.host.old_c.as_ref().map_or(&[], Image::bytes)).tolerance(self.tolerance);
        let report = match earlier.filter(|earlier| earlier.c.same_as(&c)) {
            Some(earlier) => earlier.report,
            None if checker == Checker::Cpu => reference.check(c.bytes())?,
            None if sampled => self.check_on_gpu(&reference, &c, sample(&self.description))?,
            None => self.check_on_gpu(&reference, &c, whole(&self.description))?,
        };
        let mut strayed = c.gaps_were_written();
        for guard in output.guards(copy) {
            strayed |= output.buffer.slice(guard)?.to_vec()?.iter().any(|&byte| byte != output.extent.poison());
        }
        let damage = (strayed.then_some("bytes around or between the rows of C were written"))
            .or((sampled && c.has_unwritten_elements()).then_some("some elements of C were not written"));
        Ok(Verdict { report, sampled, damage, c })
    }

    fn check_on_gpu(&self, reference: &Reference<'_>, c: &Image, parts: Vec<Part>) -> Outcome<Report> {
        let Description { a, b, k, a_type, b_type, c_type, .. } = self.description;
        let elements = |part: &Part| part.iter().map(Range::len).product::<usize>();
        let most = parts.iter().map(elements).max().unwrap_or(0);
        let (on_device, mut on_host) =
            (self.stream.device().alloc_uninit::<u8>(16 * most)?, memory::zeroed::<f64>(2 * most)?);
        let (inputs, mut report) = (self.addresses(0), Report::default());
        for part in parts {
            let ([batches, rows, cols], count) = (&part, elements(&part));
            let problem = Problem::with_types([a_type, b_type, c_type], rows.len(), cols.len(), k);
            let problem = problem.batch(batches.len()).a(a).b(b).unaligned(true, true);
            let a = inputs.a + ((batches.start * a.batch + rows.start * a.row) * a_type.size()) as u64;
            let b = inputs.b + ((batches.start * b.batch + cols.start * b.col) * b_type.size()) as u64;
            let products = on_device.address();
            // SAFETY: the part lies inside A and B, and the buffer holds two f64s for each of its elements.
            unsafe { naive::launch(&self.stream, &problem, a, b, products, products + 8 * count as u64) }?;
            on_device.slice(..16 * count)?.read(bytemuck::cast_slice_mut(&mut on_host[..2 * count]))?;
            report = report.merge(reference.check_sums(
                c.bytes(),
                &part,
                [&on_host[..count], &on_host[count..2 * count]],
            )?);
        }
        Ok(report)
    }
}

fn is_large(problem: &Description) -> bool {
    problem.batch * problem.m * problem.n > 1 << 26 || super::flop_and_bytes(problem).0 > 1.5e11
}

/// All of C, in parts whose sums take at most 64 MiB.
fn whole(problem: &Description) -> Vec<Part> {
    const ELEMENTS: usize = 1 << 22;
    let Description { batch, m, n, .. } = *problem;
    if problem.is_empty() {
        return Vec::new();
    }
    let cut = |length: usize, room: usize| {
        (0..length).step_by(room.max(1)).map(move |start| start..length.min(start + room.max(1)))
    };
    let matrix = move |batches: Range<usize>| {
        cut(m, ELEMENTS / n)
            .flat_map(move |rows| cut(n, ELEMENTS).map(move |cols| (rows.clone(), cols)))
            .map(move |(rows, cols)| [batches.clone(), rows, cols])
    };
    cut(batch, ELEMENTS / (m * n)).flat_map(matrix).collect()
}

/// Whole bands of rows and of columns, in some of the batches: on each axis the first, the last and two seeded others.
fn sample(problem: &Description) -> Vec<Part> {
    let Description { batch, m, n, .. } = *problem;
    let mut source = Source::new(0);
    let mut bands = |length: usize, width: usize| {
        let count = length.div_ceil(width);
        let mut picks = vec![0, count - 1, source.next() as usize % count, source.next() as usize % count];
        picks.sort_unstable();
        picks.dedup();
        picks.into_iter().map(|pick| pick * width..length.min((pick + 1) * width)).collect::<Vec<_>>()
    };
    let mut parts = Vec::new();
    for batches in bands(batch, 1) {
        let (rows, cols) = (bands(m, 16), bands(n, 16));
        parts.extend(rows.iter().map(|rows| [batches.clone(), rows.clone(), 0..n]));
        // The columns skip the rows that are done, so that no element counts twice.
        let between = rows.windows(2).map(|pair| pair[0].end..pair[1].start).filter(|rows| !rows.is_empty());
        for rows in between {
            parts.extend(cols.iter().map(|cols| [batches.clone(), rows.clone(), cols.clone()]));
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use crate::cli::job::Inputs;

    fn problem(batch: usize, m: usize, n: usize) -> Description {
        Problem::<f32>::new(m, n, 1).batch(batch).describe().unwrap()
    }

    fn times_covered(parts: &[Part], index: [usize; 3]) -> usize {
        parts.iter().filter(|part| part.iter().zip(index).all(|(range, at)| range.contains(&at))).count()
    }

    #[test]
    fn the_parts_of_the_whole_cover_each_element_once() {
        for (batch, m, n) in [(70_000, 8, 8), (2, 3000, 3001), (1, 2, 5_000_000)] {
            let parts = whole(&problem(batch, m, n));
            let covered: usize = parts.iter().map(|part| part.iter().map(Range::len).product::<usize>()).sum();
            assert_eq!((covered, times_covered(&parts, [batch - 1, m - 1, n - 1])), (batch * m * n, 1));
        }
    }

    #[test]
    fn a_sample_holds_every_edge_once() {
        let parts = sample(&problem(9, 1000, 333));
        for batch in [0, 8] {
            assert!((0..1000).all(|row| [0, 332].map(|col| times_covered(&parts, [batch, row, col])) == [1, 1]));
            assert!((0..333).all(|col| [0, 999].map(|row| times_covered(&parts, [batch, row, col])) == [1, 1]));
        }
    }

    #[test]
    fn a_missing_result_and_a_stray_write_are_faults() {
        let problem = Problem::<f32>::new(2, 3, 4).untyped();
        let mut job = Job::new(&Device::open("emu").unwrap(), problem, Inputs::Integers, 0, 0).unwrap();
        let fault = |job: &Job| job.verify(Checker::Cpu, 0, None).unwrap().fault();
        assert!(fault(&job).unwrap().starts_with("6 of 6 elements are wrong"));
        let mut c = Reference::new(&problem, job.host.a.bytes(), job.host.b.bytes()).compute().unwrap();
        for expected in [None, Some("bytes around or between the rows of C were written")] {
            let start = job.matrices[2].start(0);
            job.matrices[2].buffer.slice_mut(start..start + c.len()).unwrap().write(&c).unwrap();
            assert_eq!(fault(&job).as_deref(), expected);
            c.push(0);
        }
    }
}
