//! The checker and the profiler: on faulty kernels, on sound ones, and on mutants of the shipped pipelines.

mod clang_kernels;
mod mutation;
mod rust_kernels;
mod scripts;
mod support;
