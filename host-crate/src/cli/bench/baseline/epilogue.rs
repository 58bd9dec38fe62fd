//! A problem's bias, scales and activation, as attributes of the library's operation.

use std::ffi::c_int;

use super::api::{self, Vendor};
use crate::DType;
use crate::gemm::{Activation, Addresses, Bias, Description, Operand, Scale};

/// Both libraries have these values. A bias is a flag beside the activation.
const RELU: u32 = 2;
const BIAS: u32 = 4;
const GELU_BY_TANH: u32 = 32;
/// For the two factors, from CUDA 12.9 and ROCm 7.
const SCALE_MODE_ATTRIBUTES: [c_int; 2] = [31, 32];
const SCALE_FOR_EACH_CHANNEL: u32 = 3;

/// How the library sees a problem.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub vendor: &'a Vendor,
    pub problem: &'a Description,
    /// Whether it computes the transposed problem, in which B is the first factor.
    pub exchanged: bool,
}

impl Epilogue<'_> {
    /// Those that are the same for every launch, or why the library cannot do the same work as we do.
    pub fn settings(self) -> Result<Vec<(c_int, u32)>, String> {
        let (Epilogue { vendor, problem, .. }, [epilogue, _, bias_type]) = (self, self.vendor.epilogue_attributes);
        let activation = match problem.activation {
            Activation::None => Some(0),
            Activation::Relu => Some(RELU),
            Activation::GeluTanh => Some(GELU_BY_TANH),
            Activation::Silu => vendor.silu_epilogue,
            _ => None,
        };
        let (name, asked) = (vendor.name, problem.activation);
        let mut flags = activation.ok_or(format!("{name} has no {asked:?}; it has ReLU, and GELU as gelu-tanh"))?;
        let mut settings = Vec::new();
        if let Some(bias) = problem.bias {
            let (along, line, order) =
                if self.exchanged { (Bias::PerColumn, "column", "row") } else { (Bias::PerRow, "row", "column") };
            if bias != along.strides() {
                return Err(format!("with a {order}-major C, {name} has only a bias for each {line}"));
            }
            flags |= BIAS;
            settings.push((bias_type, api::data_type(problem.dtype(Operand::Bias)) as u32));
        }
        settings.extend((flags != 0).then_some((epilogue, flags)));
        for (attribute, scale) in SCALE_MODE_ATTRIBUTES.into_iter().zip(self.in_order(problem.scale_a, problem.scale_b))
        {
            match scale {
                None | Some(Scale::PER_TENSOR) => {}
                Some(Scale::PER_CHANNEL) => settings.push((attribute, SCALE_FOR_EACH_CHANNEL)),
                Some(_) => return Err(format!("{name} has no scales for each matrix of a batch")),
            }
        }
        Ok(settings)
    }

    /// Those that point into one copy of the operands.
    pub fn addresses(self, at: &Addresses) -> impl Iterator<Item = (c_int, u64)> {
        let Description { bias, scale_a, scale_b, .. } = self.problem;
        let scales = self.in_order(scale_a.map(|_| at.scale_a), scale_b.map(|_| at.scale_b));
        let bias = (self.vendor.epilogue_attributes[1], bias.map(|_| at.bias));
        let all = self.vendor.scale_attributes.into_iter().zip(scales).chain([bias]);
        all.filter_map(|(attribute, address)| Some((attribute, address?)))
    }

    /// The bits of alpha and beta, in the type of the sums.
    pub fn factors(self) -> [u64; 2] {
        self.problem.factors.map(|value| match self.problem.c_type {
            DType::F64 => value.to_bits(),
            DType::I32 => (value as i32 as u32).into(),
            _ => (value as f32).to_bits().into(),
        })
    }

    pub fn in_order<T>(self, of_a: T, of_b: T) -> [T; 2] {
        if self.exchanged { [of_b, of_a] } else { [of_a, of_b] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::Problem;
    use crate::{E4m3, f16};

    #[test]
    fn the_library_is_asked_for_the_same_work_or_refused() {
        let bare = Problem::<E4m3, E4m3, f16>::new(16, 32, 64);
        let fused = bare.bias(Bias::PerColumn).activation(Activation::GeluTanh).scale_a(Scale::PER_CHANNEL);
        let settings = |vendor, problem: Problem<_, _, _>, exchanged| {
            Epilogue { vendor, problem: &problem.describe().unwrap(), exchanged }.settings()
        };
        assert_eq!(settings(&api::NVIDIA, bare, true), Ok(vec![]));
        assert_eq!(settings(&api::NVIDIA, fused, true), Ok(vec![(26, 2), (7, 36), (32, 3)]));
        assert_eq!(settings(&api::AMD, fused.bias(Bias::PerRow), false), Ok(vec![(4, 2), (2, 36), (31, 3)]));
        assert_eq!(settings(&api::AMD, bare.activation(Activation::Silu), true), Ok(vec![(2, 65536)]));
        assert!(settings(&api::AMD, fused, false).unwrap_err().contains("only a bias for each row"));
        assert!(settings(&api::NVIDIA, bare.activation(Activation::Gelu), true).unwrap_err().contains("no Gelu"));

        let problem = &fused.alpha(-2.0).describe().unwrap();
        let epilogue = Epilogue { vendor: &api::NVIDIA, problem, exchanged: true };
        let at = Addresses { bias: 100, scale_a: 200, scale_b: 300, ..Addresses::default() };
        assert_eq!(epilogue.addresses(&at).collect::<Vec<_>>(), [(18, 200), (8, 100)]);
        assert_eq!(epilogue.factors(), [0xc000_0000, 0]);
        let problem = &Problem::<i8, i8, i32>::new(1, 1, 1).alpha(-2.0).beta(3.0).describe().unwrap();
        assert_eq!(Epilogue { problem, ..epilogue }.factors(), [0xffff_fffe, 3]);
    }
}
