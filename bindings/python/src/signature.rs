//! A kernel's parameters as Python sees them: a view's fields become one array.

use std::ops::Range;

use pyo3::prelude::*;
use wavetile::gemm::Array;
use wavetile::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, Parameter, ParameterKind, bf16, f16};

use crate::dtype;
use crate::error::{Result, type_error, value_error};

const VIEW: &[&str] = &[".data", ".geometry.rows", ".geometry.cols", ".geometry.row_stride", ".geometry.col_stride"];
const BATCH: &[&str] = &[
    ".first.data",
    ".first.geometry.rows",
    ".first.geometry.cols",
    ".first.geometry.row_stride",
    ".first.geometry.col_stride",
    ".count",
    ".stride",
];

/// What one value from Python fills.
pub struct Slot {
    /// Its path in the source, such as `x` or `options.scale`.
    pub name: String,
    pub kind: Kind,
    /// Where each of its fields lies among the packed arguments.
    fields: Vec<Range<usize>>,
}

pub enum Kind {
    Scalar(String),
    Array { form: Form, element: DType, writable: bool },
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Pointer,
    View,
    Batch,
}

pub fn slots(mut parameters: &[Parameter]) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    while let [first, ..] = parameters {
        let starts = |(form, fields): (Form, &[&str])| {
            let name = first.name.strip_suffix(fields[0])?;
            let mut pairs = parameters.get(..fields.len())?.iter().zip(fields);
            pairs.all(|(next, field)| next.name.strip_prefix(name) == Some(field)).then_some((form, name, fields.len()))
        };
        let (kind, name, count) = match first.kind {
            ParameterKind::Scalar(ref name) => (Kind::Scalar(name.clone()), &*first.name, 1),
            ParameterKind::Pointer { element, writable } => {
                let view = [(Form::Batch, BATCH), (Form::View, VIEW)].into_iter().find_map(starts);
                let (form, name, count) = view.unwrap_or((Form::Pointer, &first.name, 1));
                (Kind::Array { form, element, writable }, name, count)
            }
            _ => {
                return Err(
                    wavetile::Error::Unsupported(format!("Python cannot make the tensor map {}", first.name)).into()
                );
            }
        };
        let fields = parameters[..count].iter().map(|field| field.offset..field.offset + field.bytes).collect();
        slots.push(Slot { name: name.into(), kind, fields });
        parameters = &parameters[count..];
    }
    Ok(slots)
}

impl Slot {
    /// Its type, as Rust spells it.
    pub fn type_name(&self) -> String {
        match self.kind {
            Kind::Scalar(ref name) => name.clone(),
            Kind::Array { form, element, writable } => {
                format!("{form:?}{}<{element}>", if writable { "Mut" } else { "" })
            }
        }
    }

    pub fn pack_scalar(&self, value: &Bound<'_, PyAny>, packed: &mut Vec<u8>) -> Result<()> {
        fn bits<T: Element>(value: f64) -> u64 {
            bytemuck::bytes_of(&T::from_f32(value as f32))
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
        }
        let (name, wanted) = (&self.name, self.type_name());
        let wrong_type = |_| match value.get_type().name() {
            Ok(given) => type_error(format!("{name} must be {wanted}, not {given}")),
            Err(error) => error.into(),
        };
        let real = || value.extract::<f64>().map_err(wrong_type);
        let word = match &*wanted {
            "bool" => value.extract::<bool>().map_err(wrong_type)?.into(),
            "f64" => real()?.to_bits(),
            "f32" => bits::<f32>(real()?),
            "f16" => bits::<f16>(real()?),
            "bf16" => bits::<bf16>(real()?),
            "e4m3" => bits::<E4m3>(real()?),
            "e5m2" => bits::<E5m2>(real()?),
            "e4m3fnuz" => bits::<E4m3Fnuz>(real()?),
            "e5m2fnuz" => bits::<E5m2Fnuz>(real()?),
            integer => {
                let (value, count) =
                    (value.extract::<i128>().map_err(wrong_type)?, 1 << (8 * self.fields[0].len().min(8)));
                let least = if integer.starts_with('i') { -count / 2 } else { 0 };
                if !(least..least + count).contains(&value) {
                    return Err(value_error(format!("{name} must be {wanted}, which cannot hold {value}")));
                }
                value as u64
            }
        };
        self.pack(&[word], packed);
        Ok(())
    }

    pub fn pack_array(&self, array: &Array, packed: &mut Vec<u8>) -> Result<()> {
        let refused = |why: &str| value_error(format!("{} is a {}: {why}", self.name, self.type_name()));
        let Kind::Array { form, element, writable } = self.kind else { return Err(refused("it takes no array")) };
        if array.dtype() != element {
            let [wanted, given] = [element, array.dtype()].map(dtype::name);
            return Err(type_error(format!("{} must hold {wanted}, not {given}", self.name)));
        }
        if !array.address().is_multiple_of(element.size() as u64) {
            return Err(refused("its elements must be aligned"));
        }
        if writable && array.may_overlap_itself() {
            return Err(refused("its elements may not overlap"));
        }
        let most_axes = match form {
            Form::Pointer
                if *array == Array::new(element, array.address(), crate::dlpack::row_major(array.shape()))? =>
            {
                self.pack(&[array.address()], packed);
                return Ok(());
            }
            Form::Pointer => return Err(refused("it must be contiguous and row-major")),
            Form::View => 2,
            Form::Batch => 3,
        };
        if array.shape().len() > most_axes || array.shape().iter().any(|&length| length > u32::MAX as usize) {
            return Err(refused(&format!(
                "it takes up to {most_axes} axes, shorter than 2^32, not {:?}",
                array.shape()
            )));
        }
        // Kernels choose their loads by the strides, so an axis that is short or missing gets the packed one.
        let (mut axes, mut next) = (array.shape().iter().zip(array.strides()).rev(), 1);
        let [(cols, col_stride), (rows, row_stride), (count, stride)] = [(); 3].map(|()| {
            let (&length, &stride) = axes.next().unwrap_or((&1, &0));
            let (length, stride) = (length as u64, if length > 1 { stride as u64 } else { next });
            next = length * stride;
            (length, stride)
        });
        self.pack(&[array.address(), rows, cols, row_stride, col_stride, count, stride], packed);
        Ok(())
    }

    /// Fills each field with the low bytes of a word.
    fn pack(&self, words: &[u64], packed: &mut Vec<u8>) {
        for (field, word) in self.fields.iter().zip(words) {
            packed.resize(packed.len().max(field.end), 0);
            packed[field.clone()].iter_mut().zip(word.to_le_bytes()).for_each(|(place, byte)| *place = byte);
        }
    }
}
