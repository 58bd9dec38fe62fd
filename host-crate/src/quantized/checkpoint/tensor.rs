//! A checkpoint's tensors: finding them, and checking their types and shapes.

use crate::error::require;
use crate::quantized::matrix::from_e8m0;
use crate::{DType, Element, Error, Result, bf16, f16};

/// One array of a layer in a checkpoint, for [`Quantized::from_checkpoint`](super::Quantized::from_checkpoint).
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub(super) name: &'a str,
    pub(super) dtype: DType,
    pub(super) shape: &'a [usize],
    pub(super) bytes: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// `name` is its last name, such as `weight_scale`. The bytes are row-major and little-endian, with no gaps and any
    /// alignment. E8M0 scales and pairs of fp4 codes have the type `U8`, and e4m3 codes may too.
    pub fn new(name: &'a str, dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Tensor<'a> {
        Tensor { name, dtype, shape, bytes }
    }

    pub(super) fn of_type(self, types: &[DType]) -> Result<Self> {
        let names = || types.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(" or ");
        require!(types.contains(&self.dtype), "`{}` is {}, expected {}", self.name, self.dtype, names());
        Ok(self)
    }

    pub(super) fn of_shape(self, shape: &[usize]) -> Result<Self> {
        require!(self.shape == shape, "`{}` has the shape {:?}, expected {shape:?}", self.name, self.shape);
        Ok(self)
    }

    /// Its shape, which must have this many axes.
    pub(super) fn sides<const AXES: usize>(self) -> Result<[usize; AXES]> {
        let Tensor { name, shape, .. } = self;
        let advice = if shape.len() == AXES + 1 { ": if the first is of experts, index it and pass one" } else { "" };
        let wrong = |_| format!("`{name}` has the shape {shape:?}, expected {AXES} axes{advice}");
        shape.try_into().map_err(wrong).map_err(Error::InvalidArgument)
    }

    /// Whether it has one element, with any number of axes.
    pub(super) fn is_scalar(self) -> bool {
        self.shape.iter().all(|&side| side == 1)
    }

    /// Its elements as scales, which may be floats or E8M0 bytes.
    pub(super) fn scales(self) -> Result<Vec<f32>> {
        Ok(match self.of_type(&[DType::F32, DType::F16, DType::Bf16, DType::U8])?.dtype {
            DType::F32 => self.map(f32::from_le_bytes),
            DType::F16 => self.map(|bytes| f16::from_le_bytes(bytes).cast()),
            DType::Bf16 => self.map(|bytes| bf16::from_le_bytes(bytes).cast()),
            _ => self.map(|[byte]| from_e8m0(byte)),
        })
    }

    pub(super) fn integers(self) -> Result<Vec<i64>> {
        Ok(match self.of_type(&[DType::I32, DType::I64])?.dtype {
            DType::I32 => self.map(|bytes| i32::from_le_bytes(bytes).into()),
            _ => self.map(i64::from_le_bytes),
        })
    }

    /// The words of a matrix of packed codes.
    pub(super) fn words(self, shape: [usize; 2]) -> Result<&'a [[u8; 4]]> {
        Ok(self.of_type(&[DType::I32, DType::U32])?.of_shape(&shape)?.bytes.as_chunks().0)
    }

    fn map<const SIZE: usize, T>(self, read: impl Fn([u8; SIZE]) -> T) -> Vec<T> {
        self.bytes.as_chunks().0.iter().copied().map(read).collect()
    }
}

impl std::fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} {:?}", self.name, self.dtype, self.shape)
    }
}

/// The tensors of one layer. Those that it gives have as many bytes as their shapes say.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a>(pub &'a [Tensor<'a>]);

impl<'a> Layer<'a> {
    pub fn find(self, name: &str) -> Result<Option<Tensor<'a>>> {
        let mut named = self.0.iter().filter(|tensor| tensor.name == name);
        let Some(&tensor @ Tensor { dtype, shape, bytes, .. }) = named.next() else { return Ok(None) };
        require!(named.next().is_none(), "two tensors are named `{name}`");
        let size = shape.iter().try_fold(dtype.size(), |size, &side| size.checked_mul(side));
        require!(size == Some(bytes.len()), "the {} bytes of `{name}` do not make {dtype} of {shape:?}", bytes.len());
        Ok(Some(tensor))
    }

    /// The tensor of the first of these names that the layer has.
    pub fn get(self, names: &[&str]) -> Result<Tensor<'a>> {
        names.iter().find_map(|name| self.find(name).transpose()).unwrap_or_else(|| Err(self.lacks(names)))
    }

    /// As `find`, but an error if the tensor is needed and absent.
    pub fn get_if(self, is_needed: bool, name: &str) -> Result<Option<Tensor<'a>>> {
        if is_needed { self.get(&[name]).map(Some) } else { self.find(name) }
    }

    pub fn lacks(self, names: &[&str]) -> Error {
        let present: Vec<_> = self.0.iter().map(|tensor| tensor.name).collect();
        Error::InvalidArgument(format!("the layer has no tensor `{}`, only {present:?}", names.join("` or `")))
    }

    /// The N and K of codes that compressed-tensors has packed in words.
    pub fn unpacked_shape(self) -> Result<[usize; 2]> {
        let sides = self.get(&["weight_shape"])?.of_shape(&[2])?.integers()?;
        require!(
            sides.iter().all(|side| (0..1 << 31).contains(side)),
            "`weight_shape` is {sides:?}, which is no shape"
        );
        Ok([sides[0] as usize, sides[1] as usize])
    }
}
