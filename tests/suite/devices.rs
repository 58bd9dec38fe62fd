//! What every back end must do alike.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wavetile::{Device, EmulatorOptions, Error, Target};

use crate::support::{assert_refused, device};

#[test]
fn memory_starts_as_zeros_and_keeps_what_is_written() {
    let mut buffer = device().alloc::<i32>(5).unwrap();
    assert_eq!(buffer.address() % 256, 0);
    buffer.slice_mut(1..=2).unwrap().write(&[7, 8]).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [0, 7, 8, 0, 0]);
    assert_eq!(buffer.slice(2..).unwrap().slice(..1).unwrap().bytes().to_vec().unwrap(), [8, 0, 0, 0]);
    assert!(device().upload::<f32>(&[]).unwrap().to_vec().unwrap().is_empty());
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn bad_ranges_and_lengths_are_errors_that_change_nothing() {
    let mut buffer = device().upload(&[1u8, 2, 3, 4, 5]).unwrap();
    assert_refused(buffer.slice(2..6), "2..6 is not within 5");
    assert_refused(buffer.slice(3..2), "not within");
    assert_refused(buffer.slice(..=usize::MAX), "not within");
    assert_refused(buffer.as_slice().cast::<f32>(), "not whole");
    assert_refused(buffer.slice(1..).unwrap().cast::<f32>(), "aligned");
    assert_refused(buffer.write(&[0; 4]), "4 elements into 5");
    assert_refused(buffer.read(&mut [0; 6]), "5 elements into 6");
    let (head, tail) = buffer.as_slice_mut().split_at(2).unwrap();
    assert_refused(device().stream().unwrap().copy(head.as_slice(), tail), "2 elements into 3");
    assert_eq!(buffer.to_vec().unwrap(), [1, 2, 3, 4, 5]);
}

#[test]
fn too_much_memory_is_an_error_and_the_device_goes_on() {
    let _some = device().alloc::<u8>(1).unwrap();
    for len in [usize::MAX, usize::MAX / 4 + 2, device().info().memory_bytes as usize / 4] {
        assert!(matches!(device().alloc_uninit::<f32>(len), Err(Error::OutOfMemory { .. })), "{len}");
    }
    assert_eq!(device().upload(&[3i8]).unwrap().to_vec().unwrap(), [3]);
}

#[test]
fn transfers_wait_for_queued_work() {
    let (stream, mut buffer) = (device().stream().unwrap(), device().alloc::<u8>(1 << 20).unwrap());
    stream.fill_bytes(&mut buffer, 1).unwrap();
    buffer.slice_mut(..1).unwrap().write(&[2]).unwrap();
    stream.fill_bytes(buffer.slice_mut(2..).unwrap(), 3).unwrap();
    drop(stream);
    assert_eq!(buffer.slice(..3).unwrap().to_vec().unwrap(), [2, 1, 3]);
}

#[test]
fn an_event_orders_two_streams_and_times_them() {
    let (first, second) = (device().stream().unwrap(), device().stream().unwrap());
    let [mut from, mut to] = [(); 2].map(|()| device().alloc::<u8>(1 << 22).unwrap());
    let start = first.record().unwrap();
    first.fill_bytes(&mut from, 9).unwrap();
    second.wait(&first.record().unwrap()).unwrap();
    second.copy(&from, &mut to).unwrap();
    let end = second.record().unwrap();
    assert_eq!(to.slice((1 << 22) - 1..).unwrap().to_vec().unwrap(), [9]);
    assert!(!end.elapsed_since(&start).unwrap().is_zero());
}

#[test]
fn a_graph_runs_only_when_replayed_and_outlives_its_buffers() {
    let (stream, mut out) = (device().stream().unwrap(), device().alloc::<i32>(2).unwrap());
    let before = device().upload(&[4]).unwrap();
    let graph = stream.capture(|stream| {
        let during = device().upload(&[5])?;
        stream.copy(&before, out.slice_mut(..1)?)?;
        stream.copy(&during, out.slice_mut(1..)?)
    });
    let graph = graph.unwrap();
    drop(before);
    let _would_reuse_their_memory = [(); 4].map(|()| device().upload(&[-1]).unwrap());
    for _ in 0..2 {
        assert_eq!(out.to_vec().unwrap(), [0, 0]);
        stream.replay(&graph).unwrap();
        assert_eq!(out.to_vec().unwrap(), [4, 5]);
        out.write(&[0, 0]).unwrap();
    }
}

#[test]
fn a_failed_capture_leaves_the_stream_working() {
    let (stream, mut buffer) = (device().stream().unwrap(), device().alloc::<u8>(1).unwrap());
    assert_refused(stream.capture(|_| buffer.to_vec().map(drop)), "while capturing");
    assert_refused(stream.capture(|stream| stream.synchronize()), "while capturing");
    assert_refused(stream.capture(|stream| stream.capture(|_| Ok(())).map(drop)), "another capture");
    let unwind = |_: &_| std::panic::resume_unwind(Box::new(()));
    assert!(catch_unwind(AssertUnwindSafe(|| stream.capture(unwind))).is_err());
    stream.fill_bytes(&mut buffer, 6).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [6]);
}

#[test]
fn threads_capture_and_read_side_by_side() {
    let work = |byte: u8| {
        let (stream, mut buffer) = (device().stream().unwrap(), device().alloc::<u8>(3).unwrap());
        for round in 0..20 {
            let graph = stream.capture(|stream| stream.fill_bytes(&mut buffer, byte + round)).unwrap();
            stream.replay(&graph).unwrap();
            assert_eq!(buffer.to_vec().unwrap(), [byte + round; 3]);
        }
    };
    std::thread::scope(|scope| drop([0, 50, 100, 150].map(|byte| scope.spawn(move || work(byte)))));
}

#[test]
fn things_of_another_device_are_refused() {
    let (stream, other) = (device().stream().unwrap(), Device::open("emu").unwrap());
    let (other_stream, mut foreign) = (other.stream().unwrap(), other.alloc::<u8>(1).unwrap());
    assert_refused(stream.fill_bytes(&mut foreign, 1), "another device");
    assert_refused(stream.copy(&foreign, &mut device().alloc(1).unwrap()), "another device");
    assert_refused(stream.wait(&other_stream.record().unwrap()), "another device");
    assert_refused(stream.replay(&other_stream.capture(|_| Ok(())).unwrap()), "another device");
}

#[test]
fn what_is_not_code_is_refused() {
    for junk in [&b""[..], b"hello", b"\x7fELF\x02\x01\x01", &[0xff; 4096]] {
        assert!(matches!(device().load(junk), Err(Error::Emulator(_) | Error::InvalidArgument(_))));
    }
}

#[test]
fn devices_are_chosen_by_name() {
    for bad in ["", "gpu", "emu:", "emu:sm_90", "emu:gfx1030", "hip:-1", "hip:x", "cuda:0:0", "cuda:99999999999"] {
        assert_refused(Device::open(bad), "expected hip:N, cuda:N, emu or emu:CHIP");
    }
    for missing in ["hip:999", "cuda:999"] {
        assert!(matches!(Device::open(missing), Err(Error::DeviceUnavailable(why)) if why.contains(missing)));
    }
    for info in Device::list() {
        assert_eq!(*Device::open(&info.id).unwrap().info(), info);
    }
    let mut options = EmulatorOptions::default();
    options.compute_units = Some(80);
    let info = Device::open_with("emu", &options).unwrap().info().clone();
    assert_eq!((info.target, info.compute_units), (Target::Gfx942, 80));
    options.compute_units = Some(0);
    assert_refused(Device::open_with("emu", &options), "compute units");
}
