// The start of a random Rust program, which is built as a crate of kernels and, with `--cfg host`, as a library.
#![cfg_attr(not(host), no_std)]
#![allow(warnings)]

/// One thread's inputs and records, laid out as in kernel.h.
struct Case {
    inputs: *const u64,
    records: *mut u64,
    group: u32,
    id: u32,
}

impl Case {
    fn new(inputs: *const u64, records: *mut u64, group: u32, thread: u32) -> Case {
        let id = group * 128 + thread;
        Case { inputs, records: records.wrapping_add(2 * 256 * id as usize), group, id }
    }

    fn draw(&self, pool: u32, id: u32, n: u32) -> u64 {
        // SAFETY: the harness passes five pools.
        unsafe { *self.inputs.add((pool * 4096 + (id * 13 + n * 331) % 4096) as usize) }
    }

    fn uniform(&self, n: u32) -> u64 {
        self.draw(0, self.group, n)
    }

    fn int(&self, n: u32) -> u64 {
        self.draw(0, self.id, n)
    }

    fn real(&self, n: u32) -> f64 {
        f32::from_bits(self.draw([4, 4, 2][n as usize % 3], self.id, n) as u32).into()
    }

    fn put(&mut self, int: u64, real: f64, line: u32) {
        let records = [int, line.into(), real.to_bits(), u64::from(line) | 64 << 32];
        // SAFETY: a program records fewer values than a thread has slots.
        unsafe { self.records.cast::<[u64; 4]>().write(records) };
        self.records = self.records.wrapping_add(4);
    }
}

#[inline(never)]
fn helper(int: u64, real: f64) -> u64 {
    if real < 1.0 { int / 3 } else { int.wrapping_mul(int) }
}

#[cfg(host)]
macro_rules! program {
    ($name:ident, $case:ident, $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(inputs: *const u64, records: *mut u64, group: u32, thread: u32) {
            let mut $case = Case::new(inputs, records, group, thread);
            $body
        }
    };
}

#[cfg(not(host))]
use wavetile_kernel::{launch::{Pointer, PointerMut}, tile::Workgroup};

#[cfg(not(host))]
macro_rules! program {
    ($name:ident, $case:ident, $body:block) => {
        #[wavetile_kernel::kernel(waves = 2, allow_scratch)]
        pub fn $name(wg: Workgroup, inputs: Pointer<f64>, records: PointerMut<f64>) {
            // With waves of 32, two workgroups stand for one.
            let thread = 64 * wg.id()[1] + wg.thread();
            let mut $case = Case::new(inputs.as_ptr().cast(), records.as_ptr().cast(), wg.id()[0], thread);
            $body
        }
    };
}

