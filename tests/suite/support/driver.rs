//! Direct calls to a driver, to play the part of another library in the process.

use libloading::Library;
use wavetile::{Device, DeviceKind};

pub struct Driver {
    library: Library,
    kind: DeviceKind,
}

impl Driver {
    /// The driver behind a real or fake GPU.
    pub fn of(device: &Device) -> Driver {
        let kind = device.info().kind;
        let stem = if kind == DeviceKind::Hip { "/libamdhip64" } else { "/libcuda.so" };
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let line = maps.lines().find(|line| line.contains(stem) || line.contains("/libwavetile_fake_hip")).unwrap();
        // SAFETY: it is loaded already.
        Driver { library: unsafe { Library::new(&line[line.find('/').unwrap()..]) }.unwrap(), kind }
    }

    /// Calls a function by its name in this driver, and gives its code.
    ///
    /// # Safety
    /// It takes at most three integers or pointers, and these suit it.
    pub unsafe fn call(&self, [hip, cuda]: [&str; 2], arguments: &[usize]) -> i32 {
        let name = if self.kind == DeviceKind::Hip { hip } else { cuda };
        let [a, b, c] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the caller's contract. Such arguments travel in registers, where spare ones do no harm.
        unsafe {
            self.library.get::<unsafe extern "C" fn(usize, usize, usize) -> i32>(name.as_bytes()).unwrap()(a, b, c)
        }
    }

    /// Makes a device current on this thread, as a runtime would.
    pub fn make_current(&self, ordinal: usize) {
        let mut current = ordinal;
        // SAFETY: the first writes a pointer, and the second takes that or an ordinal.
        unsafe {
            if self.kind == DeviceKind::Cuda {
                assert_eq!(self.call(["", "cuDevicePrimaryCtxRetain"], &[&raw mut current as usize, ordinal]), 0);
            }
            assert_eq!(self.call(["hipSetDevice", "cuCtxSetCurrent"], &[current]), 0);
        }
    }

    /// The thread's current device on HIP, or its current context on CUDA.
    pub fn current(&self) -> usize {
        let mut current = 0usize;
        // SAFETY: it writes an integer or a pointer.
        assert_eq!(unsafe { self.call(["hipGetDevice", "cuCtxGetCurrent"], &[&raw mut current as usize]) }, 0);
        current
    }
}
