//! `wavetile._native`: describes Python's arrays to the host crate, and calls it without the interpreter's lock.

mod device;
mod dlpack;
mod dtype;
mod error;
mod fork;
mod grouped;
mod host;
mod kernel;
mod linear;
mod matmul;
mod moe;
mod operand;
mod quantized;
mod routing;
mod rows;
mod signature;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;
    use wavetile::gemm::{Activation, Problem, Strides};

    #[pymodule_export]
    use crate::{
        device::{Device, GpuArray},
        grouped::{grouped_shape, multiply_each, multiply_groups},
        kernel::{Kernel, tune, winner},
        linear::Form,
        matmul::{multiply, result_of, usual_output},
        moe::{StackForm, expert_layer},
        operand::Operand,
        quantized::{Layout, Matrix, to_fnuz},
        routing::{route, sort_slots},
    };
    use crate::{dtype, error::Result, fork};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        fork::register(module.py())
    }

    /// Runs the `wavetile` command, and gives its exit code.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
        crate::device::follow_sys_path(py)?;
        Ok(py.detach(|| fork::excluded(|| wavetile::cli::main(arguments))))
    }

    /// A label; the batch, M, N and K; the types, and the batch, row and column strides, of A, B and C; and the split.
    type Row = (String, [usize; 4], [&'static str; 3], [[usize; 3]; 3], Option<u32>);

    /// The rows of a shapes file.
    #[pyfunction]
    fn read_shapes(path: PathBuf, device: &Device) -> Result<Vec<Row>> {
        let rows = wavetile::cli::read_shapes(&path, device.inner().info().target)?;
        let bare =
            |it: Problem| it.alpha(1.0).beta(0.0).bias(None).scale_a(None).scale_b(None).activation(Activation::None);
        if rows.iter().any(|&(_, problem)| bare(problem) != problem) {
            eprintln!("note: only products are timed here; `wavetile bench` adds the rows' other operations");
        }
        let rows = rows.into_iter().zip(1..);
        rows.map(|((label, problem), row)| {
            let d = problem.describe().map_err(|why| wavetile::Error::InvalidArgument(format!("row {row}: {why}")))?;
            let strides = [d.a, d.b, d.c].map(|Strides { batch, row, col }| [batch, row, col]);
            Ok((label, [d.batch, d.m, d.n, d.k], [d.a_type, d.b_type, d.c_type].map(dtype::name), strides, d.split_k))
        })
        .collect()
    }
}
