//! `wavetile matmul`.

mod broadcast;

use std::path::PathBuf;

use broadcast::{Axes, Product};

use super::arrays::{Array, Location};
use super::device::DeviceArgs;
use super::flags::{ActivationFlag, finite};
use super::output::Output;
use super::shapes::{Precision, output_type, type_name, usual_output};
use super::{Failure, Outcome, memory, note};
use crate::gemm::{Bias, Operands, Plan, Problem};
use crate::{DType, Device};

/// Multiply two arrays from .npy or safetensors files, with NumPy's rules for shapes and broadcasting
#[derive(clap::Args)]
pub struct Args {
    /// FILE.npy, or FILE.safetensors:TENSOR (the name may be left out if the file holds one tensor)
    a: PathBuf,
    /// The same, for the right-hand array
    b: PathBuf,
    /// The result, in the format that its extension names. It replaces the whole file, and only on success
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Exchange B's last two axes, as for the weight of a linear layer
    #[arg(long)]
    transpose_b: bool,
    /// The type of .npy inputs that do not name theirs, as those saved from ml_dtypes
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Precision>,
    /// The result's type, to ask for fp32 [default: the inputs'; fp16 for 8-bit floats; int32 for int8]
    #[arg(long, value_name = "TYPE", value_parser = output_type, alias = "out-prec")]
    out_dtype: Option<DType>,
    /// Multiply the product by this
    #[arg(long, default_value = "1", value_parser = finite, allow_negative_numbers = true)]
    alpha: f32,
    /// Add this vector, of the result's type, to each row
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// The function to apply last
    #[arg(long, default_value = "none", ignore_case = true)]
    activation: ActivationFlag,
    /// Split each sum into this many parts [default: the planner's choice]
    #[arg(long, value_name = "PARTS")]
    split_k: Option<u32>,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: Args) -> Outcome {
    let destination = Location::parse(&args.output);
    let output = Output::new(&destination.path)?;
    destination.refuse_to_drop_tensors()?;
    let (device, progress) = args.device.open()?;
    let raw = args.dtype.map(|precision| precision.on(device.info().target));
    let (a, b) = (read_factor(&args.a, raw)?, read_factor(&args.b, raw)?);
    if a.dtype != b.dtype && !(a.dtype.is_fp8() && b.dtype.is_fp8()) {
        let [a, b] = [a.dtype, b.dtype].map(type_name);
        return Err(Failure::usage(format!("A is {a} and B is {b}; convert one, with NumPy's astype or PyTorch's to")));
    }

    let axes = |array: &Array| array.shape.iter().copied().zip(array.strides()).collect::<Axes>();
    let mut b_axes = axes(&b);
    if let (true, [.., rows, cols]) = (args.transpose_b, &mut b_axes[..]) {
        std::mem::swap(rows, cols);
    }
    let product = Product::new(axes(&a), b_axes).map_err(Failure::usage)?;
    let c_type = args.out_dtype.unwrap_or(usual_output(a.dtype));
    let bias = args.bias.as_ref().map(|path| Location::parse(path).read(Some(c_type))).transpose()?;
    if let Some(bias) = bias.as_ref().filter(|bias| bias.dtype != c_type || bias.shape != [product.n]) {
        let (wanted, given) = (type_name(c_type), type_name(bias.dtype));
        return Err(Failure::usage(format!(
            "the bias must be {wanted} of shape [{}], not {given} of {:?}",
            product.n, bias.shape
        )));
    }

    let [a_strides, b_strides, c_strides] = product.strides;
    let problem = Problem::with_types([a.dtype, b.dtype, c_type], product.m, product.n, product.k);
    let problem = (problem.batch(product.batch).a(a_strides).b(b_strides).c(c_strides).split_k(args.split_k))
        .alpha(args.alpha)
        .activation(args.activation.into())
        .bias(bias.as_ref().map(|_| Bias::PerColumn));
    let running = progress.task("multiplying");
    let bytes = multiply(&device, problem, &product, [a, b], bias)?;
    drop(running);

    let mut c = Array { dtype: c_type, shape: product.shape, fortran_order: false, bytes };
    if c.dtype == DType::Bf16 && !destination.is_safetensors() {
        note!("note: NumPy has no bf16, so the result is saved as the same values in float32");
        c.bytes = c.bytes.chunks_exact(2).flat_map(|half| [0, 0, half[0], half[1]]).collect();
        c.dtype = DType::F32;
    }
    destination.write(&output, &c)
}

fn read_factor(path: &std::path::Path, raw: Option<DType>) -> Outcome<Array> {
    let array = Location::parse(path).read(raw)?;
    if matches!(array.dtype, DType::U8 | DType::I32 | DType::U32) {
        return Err(Failure::usage(format!(
            "{}: the type {} is not supported; convert it first, as array.astype(numpy.float32), or to float16 or int8",
            path.display(),
            type_name(array.dtype)
        )));
    }
    Ok(array)
}

fn multiply(
    device: &Device,
    problem: Problem,
    product: &Product,
    factors: [Array; 2],
    bias: Option<Array>,
) -> Outcome<Vec<u8>> {
    let description = problem.describe()?;
    let sizes = [description.a_type, description.b_type, description.c_type].map(DType::size);
    let c_bytes = product.elements().saturating_mul(sizes[2]);
    let on_device = c_bytes.saturating_add(factors[0].bytes.len() + factors[1].bytes.len()) as u64;
    memory::require(device, on_device, on_device, c_bytes as u64)?;

    let byte_offsets = || product.offsets().map(|offsets| [0, 1, 2].map(|operand| offsets[operand] * sizes[operand]));
    let unaligned = |operand: usize| byte_offsets().any(|offsets| offsets[operand] % 16 != 0);
    let plan = Plan::new(device, &problem.unaligned(unaligned(0), unaligned(1)))?;
    // Each array leaves the host as soon as it is on the device.
    let [a, b] = factors.map(|array| device.upload(&array.bytes));
    let (a, b, bias) = (a?, b?, bias.map(|bias| device.upload(&bias.bytes)).transpose()?);
    let (mut c, mut workspace) = (device.alloc_uninit::<u8>(c_bytes)?, device.alloc_uninit(plan.workspace_bytes())?);
    let stream = device.stream()?;
    for [in_a, in_b, in_c] in byte_offsets() {
        // With K = 0 the inputs are empty, wherever their strides point.
        let operands =
            Operands::new(a.slice(in_a.min(a.len())..)?, b.slice(in_b.min(b.len())..)?, c.slice_mut(in_c..)?);
        let operands = bias.iter().fold(operands.workspace(&mut workspace), Operands::bias);
        plan.launch(&stream, operands)?;
    }
    stream.synchronize()?;
    drop((a, b, workspace));
    Ok(c.to_vec()?)
}
