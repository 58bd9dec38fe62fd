//! Grouped products.

use pyo3::prelude::*;
use wavetile::DType;
use wavetile::gemm::{self, Array, Strides};
use wavetile::grouped::{Addresses, Problem, Products};

use crate::device::{Device, Workspace};
use crate::dtype;
use crate::error::{Result, type_error, value_error};
use crate::operand::{Access, Operand, is_unaligned};

/// Those of a matrix, or of a batch of them.
pub fn strides(array: &Array) -> Strides {
    let from_the_end = |axis: usize| array.strides().iter().rev().nth(axis).copied().unwrap_or(0);
    Strides { batch: from_the_end(2), row: from_the_end(1), col: from_the_end(0) }
}

pub fn require_half(name: &str, array: &Operand) -> Result<()> {
    array.require_type(name, &[DType::F16, DType::Bf16])
}

/// The shape of a grouped product.
#[pyfunction]
pub fn grouped_shape(a: &Operand, b: &Operand, offsets: &Operand) -> Result<Vec<usize>> {
    require_half("a", a)?;
    b.require_type("b", &[a.dtype()])?;
    offsets.require_type("offsets", &[DType::I32])?;
    match (a.shape(), b.shape(), offsets.shape()) {
        (&[m, k], &[groups, depth, n], &[count]) if (k, groups) == (depth, count) => Ok(vec![m, n]),
        (&[m, k], &[depth, n], &[count]) if k == depth => Ok(vec![count, m, n]),
        (a, b, offsets) => Err(value_error(format!(
            "a, b and offsets must be [S, K], [E, K, N] and [E], or [M, K], [K, N] and [E], not {a:?}, {b:?} and {offsets:?}"
        ))),
    }
}

/// Computes a new row-major `c`, on a stream as in `multiply`.
#[pyfunction]
pub fn multiply_groups(
    py: Python<'_>,
    device: &Device,
    operands: [Py<Operand>; 4],
    bias: Option<&Operand>,
    stream: Option<usize>,
) -> Result<()> {
    let (gpu, [a, b, offsets, c]) = (device.inner(), operands.each_ref().map(Py::get));
    c.require_like("c", a.dtype(), &grouped_shape(a, b, offsets)?)?;
    let (groups, size @ [_, n, _]) = (offsets.shape()[0], [a.shape()[0], b.shape()[b.shape().len() - 1], a.shape()[1]]);
    bias.map_or(Ok(()), |bias| bias.require_like("bias", a.dtype(), &[groups, n]))?;
    for (name, operand) in [("b", Some(b)), ("offsets", Some(offsets)), ("bias", bias)] {
        operand.map_or(Ok(()), |operand| operand.require_beside(name, a, "a"))?;
    }
    let cut = if b.shape().len() == 2 { Problem::of_depth } else { Problem::of_rows };
    let work = |queue: &wavetile::Stream| {
        let (a, b) = (a.on(gpu, "a", Access::Read)?, b.on(gpu, "b", Access::Read)?);
        let (ends, c) = (offsets.packed_on(gpu, "offsets", Access::Read)?, c.packed_on(gpu, "c", Access::Overwrite)?);
        let bias = bias.map(|bias| bias.packed_on(gpu, "bias", Access::Read)).transpose()?;
        let problem = cut(a.array.dtype(), groups, size).a(strides(&a.array)).b(strides(&b.array)).bias(bias.is_some());
        let plan = device.groups.get(&problem.unaligned(is_unaligned(&a.array) || is_unaligned(&b.array)))?;
        let mut at = Addresses::default();
        [at.a, at.b, at.ends, at.c] = [&a, &b, &ends, &c].map(|it| it.array.address());
        at.bias = bias.as_ref().map_or(0, |it| it.array.address());
        // SAFETY: the operands are live memory of this device, with the problem's shapes. Our buffers outlast their work,
        // and a library that gives a stream reuses its memory only in that stream's order.
        unsafe { plan.launch_raw(queue, &at) }?;
        c.finish()
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}

/// Computes each new C of independent products of matrices, with a stream and a workspace as in `multiply`.
#[pyfunction]
pub fn multiply_each(
    py: Python<'_>,
    device: &Device,
    products: Vec<[Py<Operand>; 3]>,
    stream: Option<usize>,
    allocate: Py<PyAny>,
) -> Result<()> {
    let gpu = device.inner();
    let work = |queue: &wavetile::Stream| {
        let (mut residents, mut problems) = (Vec::new(), Vec::new());
        for (number, operands) in products.iter().enumerate() {
            let [a, b, c] = operands.each_ref().map(Py::get);
            let (&[m, k], &[depth, n]) = (a.shape(), b.shape()) else {
                return Err(value_error(format!("a[{number}] and b[{number}] must be matrices")));
            };
            if k != depth || c.shape() != [m, n] {
                return Err(value_error(format!("a[{number}] is {m}x{k}, and b[{number}] is {depth}x{n}")));
            }
            if a.dtype() != b.dtype() && !(a.dtype().is_fp8() && b.dtype().is_fp8()) {
                let [a, b] = [a, b].map(|it| dtype::name(it.dtype()));
                return Err(type_error(format!("a[{number}] is {a}, and b[{number}] is {b}")));
            }
            [a, b].iter().try_for_each(|it| it.require_beside("another", products[0][0].get(), "the first array"))?;
            let [a, b] = [a.on(gpu, "a", Access::Read)?, b.on(gpu, "b", Access::Read)?];
            let c = c.packed_on(gpu, "c", Access::Overwrite)?;
            let types = [&a, &b, &c].map(|it| it.array.dtype());
            let problem = gemm::Problem::with_types(types, m, n, k).a(strides(&a.array)).b(strides(&b.array));
            problems.push(problem.unaligned(is_unaligned(&a.array), is_unaligned(&b.array)));
            residents.push([a, b, c]);
        }
        let products = Products::new(gpu, &problems)?;
        let workspace = Workspace::new(gpu, products.workspace_bytes(), stream, &allocate)?;
        let addresses: Vec<_> = residents.iter().map(|three| three.each_ref().map(|it| it.array.address())).collect();
        // SAFETY: as for a grouped product.
        unsafe { products.launch_raw(queue, &addresses, workspace.address) }?;
        residents.iter().try_for_each(|[_, _, c]| c.finish())
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}
