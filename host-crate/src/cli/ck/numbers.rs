//! What the numbers that Composable Kernel's programs take mean.

use crate::cli::{Failure, Outcome};
use crate::harness::{Fill, Inputs, Values};

/// They differ in what `init` means beyond the documented 1 and 2.
#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Gemm,
    SplitK,
    Batched,
}

/// The programs that know only yes and no take any number but 0 for yes.
pub fn verify(value: i64) -> u8 {
    u8::try_from(value).ok().filter(|&value| value <= 3).unwrap_or(1)
}

pub fn init(program: Program, value: i64) -> Inputs {
    let around = |mean, values| Fill::Random { values, mean };
    let (ones, integers) = (around(1.0, Values::Integers(0)), |limit| around(0.0, Values::Integers(limit)));
    Inputs::Factors(match (program, value) {
        (_, 1) => return Inputs::Integers,
        (Program::Gemm, 0) => [ones; 2],
        // With 0 the other programs leave their inputs unset.
        (_, 0 | 2) => return Inputs::Unit,
        (Program::Gemm, 3) => [ones, integers(5)],
        (Program::Gemm, 4) => [integers(5), ones],
        (Program::Gemm, 5) => [integers(2); 2],
        (Program::Gemm, _) => [around(0.0, Values::Uniform(0.1)); 2],
        (Program::SplitK, _) => [0, 1].map(|axis| Fill::Index { axis }),
        (Program::Batched, _) => [0.5, 0.0].map(|mean| around(mean, Values::Uniform(0.5))),
    })
}

/// Whole numbers with commas between them.
#[derive(Clone)]
pub struct List(pub Vec<i64>);

impl std::str::FromStr for List {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<List, Self::Err> {
        let numbers = text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::parse);
        numbers.collect::<Result<_, _>>().map(List).map_err(|_| "expected whole numbers with commas between them")
    }
}

/// A leading stride, for which 0 and -1 mean packed.
pub fn stride(name: &str, value: i64) -> Outcome<Option<usize>> {
    match value {
        -1 | 0 => Ok(None),
        _ => usize::try_from(value)
            .map(Some)
            .map_err(|_| Failure::usage(format!("{name} is {value}; use 0 or -1 for packed"))),
    }
}

pub fn at_most(name: &str, value: i64, most: u32) -> Outcome<u32> {
    let valid = u32::try_from(value).ok().filter(|&value| value <= most);
    valid.ok_or_else(|| Failure::usage(format!("{name} is {value}, and must be from 0 to {most}")))
}

pub fn size(name: &str, value: i64) -> Outcome<usize> {
    Ok(at_most(name, value, i32::MAX as u32)? as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use crate::gemm::{Layout, Problem, trial};

    /// The elements of a 3x200 A and of a 200x2 B, in the order of their memory.
    fn factors(program: Program, value: i64) -> [Vec<f32>; 2] {
        let problem = Problem::<f32>::new(3, 2, 200).b(Layout::COLUMN_MAJOR).describe().unwrap();
        let job = trial::job(&Device::open("emu").unwrap(), &problem, init(program, value), 0, 1).unwrap();
        [0, 1].map(|operand| bytemuck::cast_slice(job.inputs()[operand]).to_vec())
    }

    #[test]
    fn init_gives_the_inputs_of_each_programs_switch() {
        let (one, five) = ([1.0, 1.0], [-5.0, 5.0]);
        for (program, value, ranges) in [
            (Program::Gemm, 0, [one, one]),
            (Program::Gemm, 3, [one, five]),
            (Program::Gemm, 4, [five, one]),
            (Program::Gemm, 5, [[-2.0, 2.0]; 2]),
            (Program::Gemm, 6, [[-0.1, 0.1]; 2]),
            (Program::Batched, -1, [[0.0, 1.0], [-0.5, 0.5]]),
        ] {
            let range = |all: Vec<f32>| [f32::min, f32::max].map(|end| all.iter().copied().reduce(end).unwrap());
            let rounded = factors(program, value).map(|all| range(all).map(|end| (end * 10.0).round() / 10.0));
            assert_eq!(rounded, ranges, "{value}");
            assert_eq!(init(program, value).are_small_integers(), (0..=5).contains(&value));
        }
        let lines = |count| (0..count).flat_map(|line: u8| [f32::from(line); 200]).collect::<Vec<_>>();
        assert_eq!(factors(Program::SplitK, 3), [lines(3), lines(2)]);
    }
}
