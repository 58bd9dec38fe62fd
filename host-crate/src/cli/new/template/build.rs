//! Compiles the kernels for GPUs, for `include_kernels!` to embed.

fn main() -> wavetile_build::Result<()> {
    wavetile_build::build("PROJECT-kernels")
}
