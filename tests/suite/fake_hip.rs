//! The HIP back end, on a library that has HIP's C interface and rules over the emulator.

use wavetile::{Device, DeviceKind, Error, Target};

use crate::support::assert_refused;
use crate::support::child::{Child, in_child};
use crate::support::driver::Driver;

fn live_objects(driver: &Driver) -> usize {
    let mut count = 0usize;
    // SAFETY: it writes one size.
    assert_eq!(unsafe { driver.call(["fakeHipLiveObjects", ""], &[&raw mut count as usize]) }, 0);
    count
}

#[test]
fn the_second_gpu_passes_the_tests_of_every_back_end() {
    Child::on_two_fake_gpus().env("WAVETILE_DEVICE", "hip:1").run(&["devices::", "modules::"]);
}

#[test]
fn gpus_are_described_and_an_unsupported_one_is_passed_over() {
    let child = || Child::on_fake_hip("gfx1030,gfx950,gfx90a");
    in_child(child, || {
        assert_refused(Device::open("hip:0"), "is a gfx1030, and wavetile supports gfx908");
        assert_refused(Device::open("hip:3"), "finds 3 device");
        let gpus: Vec<_> = Device::list().into_iter().filter(|info| info.kind == DeviceKind::Hip).collect();
        let facts: Vec<_> = gpus.iter().map(|info| (&*info.id, &*info.name, info.target, info.compute_units)).collect();
        assert_eq!(
            facts,
            [("hip:1", "Fake Instinct 1", Target::Gfx950, 81), ("hip:2", "Fake Instinct 2", Target::Gfx90a, 82)]
        );
        assert_eq!((gpus[0].memory_bytes, gpus[0].l2_bytes), (1 << 30, 4 << 20));
        let chosen = Device::from_env().unwrap();
        assert_eq!((&chosen, chosen.fallback_reason()), (&Device::open("hip:1").unwrap(), None));
        assert_eq!(Device::open("hip").unwrap(), chosen);
    });
}

fn assert_compute_units(expected: [u32; 2]) {
    let found = ["hip:0", "hip:1"].map(|id| Device::open(id).unwrap().info().clone());
    assert_eq!(found.map(|it| (it.chip, it.compute_units)), [("gfx1151", expected[0]), ("gfx942", expected[1])]);
}

#[test]
fn hip_counts_a_radeons_cus_in_pairs() {
    in_child(|| Child::on_fake_hip("gfx1151,gfx942"), || assert_compute_units([160, 81]));
}

#[test]
fn hip_can_be_told_to_count_them_singly() {
    in_child(
        || Child::on_fake_hip("gfx1151,gfx942").env("GPU_ENABLE_WGP_MODE", "0"),
        || assert_compute_units([80, 81]),
    );
}

#[test]
fn with_only_an_unsupported_gpu_the_fallback_says_so() {
    let child = || Child::on_fake_hip("gfx1030").env("WAVETILE_TEST_ROOT", "/absent");
    in_child(child, || {
        let device = Device::from_env().unwrap();
        assert!(device.info().is_emulated() && device.fallback_reason().unwrap().contains("gfx1030"));
        assert!(matches!(Device::open("hip"), Err(Error::Unsupported(why)) if why.contains("gfx1030")));
    });
}

#[test]
fn a_gpu_that_was_asked_for_and_is_missing_is_an_error() {
    let child = || Child::on_fake_hip("").env("WAVETILE_DEVICE", "hip:0");
    in_child(child, || {
        assert!(matches!(Device::from_env(), Err(Error::DeviceUnavailable(why)) if why.contains("0 device")))
    });
}

#[test]
fn hip_is_found_where_only_the_loader_looks() {
    let child = || {
        let child = Child::on_two_fake_gpus();
        // We take this for the name of a folder. The loader puts the program's own in its place.
        let up = "/..".repeat(std::env::current_exe().unwrap().components().count());
        let path = format!("$ORIGIN{up}{}/lib", child.scratch.path().display());
        let mut alone = Child::with_no_variables().env("LD_LIBRARY_PATH", path).env("HOME", "/absent");
        alone.scratch = child.scratch;
        alone
    };
    in_child(child, || assert_eq!(Device::open("hip:0").unwrap().info().name, "Fake Instinct 0"));
}

#[test]
fn a_hip_that_the_process_already_holds_is_the_one_used() {
    let child = || Child::on_fake_hip("gfx942,gfx942");
    in_child(child, || {
        // As a wheel ships it: a second copy, under a name that no search would find.
        let folder = std::path::PathBuf::from(std::env::var_os("LD_LIBRARY_PATH").unwrap());
        let bundled = folder.join("libamdhip64-0a1b2c.so");
        std::fs::copy(folder.join("libamdhip64.so.7"), &bundled).unwrap();
        // SAFETY: the fake HIP has no initialisers, and this is the function's type.
        let (library, mut count) = (unsafe { libloading::Library::new(bundled) }.unwrap(), 0usize);
        let _buffer = Device::open("hip:0").unwrap().alloc::<u8>(1).unwrap();
        // SAFETY: as above.
        unsafe { library.get::<extern "C" fn(&mut usize) -> i32>(b"fakeHipLiveObjects") }.unwrap()(&mut count);
        assert_eq!(count, 1);
    });
}

#[test]
fn everything_is_released_and_no_error_is_left_behind() {
    let child = || Child::on_fake_hip("gfx942,gfx942");
    in_child(child, || {
        let device = Device::open("hip:1").unwrap();
        let (driver, stream, mut buffer) =
            (Driver::of(&device), device.stream().unwrap(), device.alloc::<u8>(1).unwrap());
        assert!(matches!(device.alloc::<u8>(1 << 30), Err(Error::OutOfMemory { .. })));
        // SAFETY: it takes nothing.
        assert_eq!(unsafe { driver.call(["hipGetLastError", ""], &[]) }, 0);

        let graph = stream.capture(|stream| stream.fill_bytes(&mut buffer, 1)).unwrap();
        drop((buffer, stream.record().unwrap(), device.alloc::<u8>(1).unwrap()));
        assert_eq!(live_objects(&driver), 2, "the graph and the one buffer that is older");
        drop(graph);
        assert_eq!(live_objects(&driver), 0);
        assert_eq!(driver.current(), 0, "the thread's own device");
    });
}

#[test]
fn a_capture_on_one_gpu_holds_up_waits_for_another() {
    in_child(Child::on_two_fake_gpus, || {
        let [first, second] = ["hip:0", "hip:1"].map(|id| Device::open(id).unwrap());
        let (stream, other_stream, other) =
            (first.stream().unwrap(), second.stream().unwrap(), second.upload(&[7u8]).unwrap());
        let mut buffer = first.alloc::<u8>(1).unwrap();
        let (read, has_read) = std::sync::mpsc::channel();
        let graph = std::thread::scope(|scope| {
            stream.capture(|stream| {
                scope.spawn(|| read.send(other.to_vec().unwrap()).unwrap());
                // Time for the other thread to do its harm, if it can.
                assert!(has_read.recv_timeout(std::time::Duration::from_millis(200)).is_err());
                assert_refused(other.to_vec(), "while capturing");
                other_stream.capture(|_| Ok(()))?;
                stream.fill_bytes(&mut buffer, 5)
            })
        });
        stream.replay(&graph.unwrap()).unwrap();
        assert_eq!((buffer.to_vec().unwrap(), has_read.recv().unwrap()), (vec![5], vec![7]));
    });
}

#[test]
fn two_threads_capture_on_two_gpus_at_once() {
    in_child(Child::on_two_fake_gpus, || {
        let both = std::sync::Barrier::new(2);
        let capture = |id| {
            let meet = |_: &_| {
                both.wait();
                Ok(())
            };
            Device::open(id).unwrap().stream().unwrap().capture(meet).is_ok()
        };
        let captured = std::thread::scope(|scope| {
            ["hip:0", "hip:1"].map(|id| scope.spawn(move || capture(id))).map(|it| it.join().unwrap())
        });
        assert_eq!(captured, [true; 2]);
    });
}
