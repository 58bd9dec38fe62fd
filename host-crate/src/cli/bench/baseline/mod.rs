//! The vendor's library, as something to be timed against. It never computes a result of ours.

mod api;
mod epilogue;

use std::ffi::c_int;
use std::ptr::null_mut;

use api::{Api, Destroy, Handle, Heuristic, SetAttribute};
use epilogue::Epilogue;

use crate::gemm::trial::Job;
use crate::gemm::{Addresses, Description, Layout};
use crate::{Buffer, DType, Device};

/// Something that the library made, which is destroyed when this is dropped.
struct Object {
    handle: Handle,
    destroy: Destroy,
}

impl Object {
    fn new(
        api: &Api,
        call: &str,
        destroy: Destroy,
        create: impl FnOnce(*mut Handle) -> c_int,
    ) -> Result<Object, String> {
        let mut handle = null_mut();
        api.check(call, create(&mut handle))?;
        Ok(Object { handle, destroy })
    }

    /// # Safety
    /// `setter` is for this kind of object.
    unsafe fn set<T: bytemuck::Pod>(
        &self,
        api: &Api,
        setter: SetAttribute,
        attribute: c_int,
        value: T,
    ) -> Result<(), String> {
        // SAFETY: the caller's contract, and the library reads no more than the size that it is given.
        let status = unsafe { setter(self.handle, attribute, (&raw const value).cast(), size_of::<T>()) };
        api.check(&format!("*SetAttribute({attribute})"), status)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone, and `destroy` is the counterpart of what made it.
        unsafe { (self.destroy)(self.handle) };
    }
}

/// The library, started on one device.
pub struct Baseline {
    api: Api,
    library: Object,
    workspace: Buffer<u8>,
}

/// One problem with the algorithm that the library's heuristic puts first.
pub struct Prepared<'a> {
    baseline: &'a Baseline,
    descriptors: Descriptors,
    algorithm: Heuristic,
    job: Description,
}

impl Baseline {
    pub fn open(device: &Device) -> Result<Baseline, String> {
        let api = Api::open(device.info().target)?;
        let workspace = device.alloc_uninit(api.vendor.workspace_bytes).map_err(|error| error.to_string())?;
        // SAFETY: it writes one handle.
        let create = || Object::new(&api, "Create", api.destroy, |handle| unsafe { (api.create)(handle) });
        let library = on(device, create)?;
        Ok(Baseline { api, library, workspace })
    }

    pub fn name(&self) -> &'static str {
        self.api.vendor.name
    }

    /// `problem` has these `layouts`, and is that of `job`.
    pub fn prepare(&self, layouts: [Layout; 3], problem: &Description, job: &Job) -> Result<Prepared<'_>, String> {
        let api = &self.api;
        let descriptors = Descriptors::new(api, layouts, problem)?;
        // The choice of an algorithm depends on which of these are set, and on their alignment.
        descriptors.point_at(api, problem, &addresses(job, problem, 0)?)?;
        let (operation, [first, second, c]) = descriptors.handles();
        let (mut algorithm, mut found) = (Heuristic::default(), 0);
        // SAFETY: the handles are live and of the kinds expected, and there is room for the one result asked for.
        on(self.workspace.device(), || unsafe {
            let preference = Object::new(api, "MatmulPreferenceCreate", api.destroy_preference, |handle| {
                (api.create_preference)(handle)
            })?;
            preference.set(api, api.set_preference, api::MAX_WORKSPACE_ATTRIBUTE, self.workspace.len() as u64)?;
            let library = self.library.handle;
            let status = (api.heuristic)(
                library,
                operation,
                first,
                second,
                c,
                c,
                preference.handle,
                1,
                &mut algorithm,
                &mut found,
            );
            api.check("MatmulAlgoGetHeuristic", status)
        })
        .map_err(|why| format!("{} does not take this problem: {why}", self.name()))?;
        if found < 1 {
            return Err(format!("{} has no algorithm for this problem", self.name()));
        }
        Ok(Prepared { baseline: self, descriptors, algorithm, job: *problem })
    }
}

impl Prepared<'_> {
    /// Queues the product on one copy of the job's operands.
    pub fn launch(&self, stream: &crate::Stream, job: &Job, copy: usize) -> Result<(), String> {
        let Baseline { api, library, workspace } = self.baseline;
        let at = addresses(job, &self.job, copy)?;
        let epilogue = self.descriptors.point_at(api, &self.job, &at)?;
        let (operation, [first_layout, second_layout, c_layout]) = self.descriptors.handles();
        let ([first, second], [alpha, beta]) = (epilogue.in_order(at.a, at.b), epilogue.factors());
        // SAFETY: the layouts describe the job's buffers, and dropping those or the workspace waits for the work.
        let matmul = || unsafe {
            (api.matmul)(
                library.handle,
                operation,
                &alpha,
                first,
                first_layout,
                second,
                second_layout,
                &beta,
                at.c,
                c_layout,
                at.c,
                c_layout,
                &self.algorithm,
                workspace.address(),
                workspace.len(),
                stream.as_raw(),
            )
        };
        on(workspace.device(), || api.check("Matmul", matmul()))
    }
}

fn addresses(job: &Job, problem: &Description, copy: usize) -> Result<Addresses, String> {
    job.addresses(&problem.requirements(), copy)
        .map(|at| Addresses::from_list(at, 0))
        .map_err(|error| error.to_string())
}

fn on<T>(device: &Device, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    device.while_current(work).map_err(|error| error.to_string())?
}

/// A matrix as the library sees it, which is always column-major.
#[derive(Debug, PartialEq)]
struct Stored {
    dtype: DType,
    rows: usize,
    cols: usize,
    leading: usize,
    batch_stride: usize,
    transposed: bool,
}

/// The two factors and the result. A row-major C is computed as C' = B' A'.
fn stored(layouts: [Layout; 3], problem: &Description) -> [Stored; 3] {
    let Description { m, n, k, .. } = *problem;
    let matrices =
        [(problem.a_type, problem.a, m, k), (problem.b_type, problem.b, k, n), (problem.c_type, problem.c, m, n)];
    let order = if layouts[2].column_major { [0, 1, 2] } else { [1, 0, 2] };
    order.map(|operand| {
        let ((dtype, strides, rows, cols), layout) = (matrices[operand], layouts[operand]);
        let (rows, cols) = if layout.column_major { (rows, cols) } else { (cols, rows) };
        let transposed = layout.column_major != layouts[2].column_major;
        Stored { dtype, rows, cols, leading: layout.leading_of(strides), batch_stride: strides.batch, transposed }
    })
}

struct Descriptors {
    operation: Object,
    layouts: [Object; 3],
    /// Whether B is the first factor.
    exchanged: bool,
}

impl Descriptors {
    fn new(api: &Api, orders: [Layout; 3], problem: &Description) -> Result<Descriptors, String> {
        let (vendor, matrices) = (api.vendor, stored(orders, problem));
        let batch = i32::try_from(problem.batch).map_err(|_| format!("{} takes no batch this large", vendor.name))?;
        let [in_f32, in_i32, in_f64] = vendor.compute_types;
        let (compute, scale) = match problem.c_type {
            DType::I32 => (in_i32, DType::I32),
            DType::F64 => (in_f64, DType::F64),
            _ => (in_f32, DType::F32),
        };
        let exchanged = !orders[2].column_major;
        let settings = Epilogue { vendor, problem, exchanged }.settings()?;
        // SAFETY: each creator writes one handle, which then goes to the setter of its own kind.
        unsafe {
            let operation = Object::new(api, "MatmulDescCreate", api.destroy_operation, |handle| {
                (api.create_operation)(handle, compute, api::data_type(scale))
            })?;
            for (attribute, matrix) in vendor.operation_attributes.into_iter().zip(&matrices) {
                operation.set(api, api.set_operation, attribute, vendor.operations[usize::from(matrix.transposed)])?;
            }
            for (attribute, value) in settings {
                let set = operation.set(api, api.set_operation, attribute, value);
                set.map_err(|why| {
                    format!("this {} lacks the problem's bias, scales or activation: {why}", vendor.name)
                })?;
            }
            let [first, second, c] = matrices.map(|Stored { dtype, rows, cols, leading, batch_stride, .. }| {
                let layout = Object::new(api, "MatrixLayoutCreate", api.destroy_layout, |handle| {
                    (api.create_layout)(handle, api::data_type(dtype), rows as u64, cols as u64, leading as i64)
                })?;
                if batch > 1 {
                    layout.set(api, api.set_layout, vendor.batch_count_attribute, batch)?;
                    layout.set(api, api.set_layout, vendor.batch_stride_attribute, batch_stride as i64)?;
                }
                Ok::<_, String>(layout)
            });
            Ok(Descriptors { operation, layouts: [first?, second?, c?], exchanged })
        }
    }

    /// Gives the operation the bias and the scales at these addresses.
    fn point_at<'a>(&self, api: &'a Api, problem: &'a Description, at: &Addresses) -> Result<Epilogue<'a>, String> {
        let epilogue = Epilogue { vendor: api.vendor, problem, exchanged: self.exchanged };
        for (attribute, address) in epilogue.addresses(at) {
            // SAFETY: the setter is the operation's.
            unsafe { self.operation.set(api, api.set_operation, attribute, address) }?;
        }
        Ok(epilogue)
    }

    fn handles(&self) -> (Handle, [Handle; 3]) {
        (self.operation.handle, self.layouts.each_ref().map(|layout| layout.handle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    fn problem([a, b, c]: [Layout; 3]) -> Description {
        crate::gemm::Problem::<crate::f16>::new(16, 32, 64).batch(2).a(a).b(b).c(c).describe().unwrap()
    }

    #[test]
    fn layouts_become_the_blas_ones() {
        let seen = |layouts| stored(layouts, &problem(layouts)).map(|it| (it.transposed, it.rows, it.cols, it.leading));
        let (row, column) = (Layout::ROW_MAJOR, Layout::COLUMN_MAJOR);
        assert_eq!(seen([row, column, row]), [(true, 64, 32, 64), (false, 64, 16, 64), (false, 32, 16, 32)]);
        assert_eq!(seen([row, row, row]), [(false, 32, 64, 32), (false, 64, 16, 64), (false, 32, 16, 32)]);
        assert_eq!(seen([column, row, column]), [(false, 16, 64, 16), (true, 32, 64, 32), (false, 16, 32, 16)]);
    }

    /// Descriptors need no GPU, and the library refuses an attribute of the wrong size.
    #[test]
    #[ignore = "needs cuBLASLt or hipBLASLt"]
    fn an_installed_library_takes_our_descriptors() {
        let installed: Vec<_> = [Target::Sm90, Target::Gfx942].into_iter().flat_map(Api::open).collect();
        assert!(!installed.is_empty(), "needs cuBLASLt or hipBLASLt");
        let layouts = crate::cli::shapes::words::USUAL_LAYOUTS;
        installed.iter().for_each(|api| assert_eq!(Descriptors::new(api, layouts, &problem(layouts)).err(), None));
    }
}
