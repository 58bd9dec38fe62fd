//! The emulator against outside witnesses: LLVM's disassembler, AMD's tables, and the same source run on the host.

mod bad_input;
mod clang;
mod compare;
mod decoder;
mod encodings;
mod estimate;
mod handwritten;
mod hazards;
mod llvm;
mod matrix;
mod object_file;
mod programs;
mod rdna;
mod rustc;
mod scaled;
mod support;
mod wild;
mod wmma;
