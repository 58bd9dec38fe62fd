//! What a kernel shows on the emulator.

use example_host::KERNELS;
use example_kernels::{corners, debugging};
use wavetile::emulator::Printouts;

use crate::support::{Outcome, emulators};

/// Printouts number their threads.
fn in_waves_of_64() -> impl Iterator<Item = wavetile::Device> {
    emulators(false).into_iter().filter(|device| device.info().target.wave_size() == 64)
}

#[test]
fn a_failing_kernel_leaves_the_printouts_and_the_line_that_the_manual_shows() -> Outcome {
    let page = include_str!("../../../../docs/debugging.md");
    for device in in_waves_of_64() {
        let (stream, x) = (device.stream()?, device.upload(&[13.0, 2.0, 3.0, 4.0, 5.0, -6.5])?);

        let result = stream.launch(&KERNELS, 1, debugging::look(x.view([2, 3])?));
        let printouts = device.take_printouts().join("\n");

        assert!(page.contains(&format!("```text\n{printouts}\n```")), "{printouts}");
        let (error, place) = (result.unwrap_err().to_string(), "examples/kernels/src/debugging.rs:14");
        assert!(error.contains(place) && page.contains(place), "{error}");
        assert_eq!(device.take_printouts(), [""; 0]);
    }
    Ok(())
}

#[test]
fn each_kind_of_value_is_shown_in_the_order_of_workgroups() -> Outcome {
    const TILE: &str = "Tile::<bool, Short>::from_fn(|[row, col]| row + wg.wave() == col)";
    let of_workgroup = |x: u32| {
        [
            ("round", "\n  threads 0 to 127: 0"),
            ("round", "\n  threads 0 to 127: 1"),
            (TILE, ", wave 0\n    0:  true false false false\n    1: false  true false false"),
            ("-3i8", "\n  thread 70: -3"),
            ("u64::MAX", "\n  thread 70: 18446744073709551615"),
            ("[0.1f64, f64::NAN]", "\n  thread 70: [0.1, NaN]"),
            ("1.5f32.cast::<bf16>()", "\n  thread 70: 1.5"),
            (TILE, ", wave 1\n    0: false  true false false\n    1: false false  true false"),
        ]
        .map(|(expression, value)| format!("{expression}, in workgroup ({x}, 0, 0){value}"))
    };
    for device in in_waves_of_64() {
        device.stream()?.launch(&KERNELS, 50, corners::show_kinds(2))?;
        let printouts = device.take_printouts();
        let after_the_line = printouts.iter().map(|text| text.split_once(": ").unwrap().1);
        assert_eq!(after_the_line.collect::<Vec<_>>(), (0..50).flat_map(of_workgroup).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn too_much_text_is_cut_off_with_a_notice() -> Outcome {
    if let Some(device) = emulators(false).pop() {
        device.stream()?.launch(&KERNELS, 100, corners::show_kinds(500))?;
        let mut printouts = device.take_printouts();
        assert_eq!(printouts.pop().unwrap(), "more was shown than the 4 MiB kept");
        assert!(printouts[0].contains("workgroup (0, 0, 0)"));
        assert!((Printouts::MAX_BYTES - 200..=Printouts::MAX_BYTES).contains(&printouts.concat().len()));
    }
    Ok(())
}
