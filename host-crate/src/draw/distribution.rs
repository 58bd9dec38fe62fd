//! Which wave, lane and register holds each element.

use super::{Cell, Fill, Picture, Table, owners, range};
use crate::Result;
use wavetile_kernel::layout::{Axis, Map};

impl Picture {
    /// Draws a distribution. The neighbours that a lane holds in consecutive registers share a cell.
    pub fn distribution(map: &Map) -> Result<Picture> {
        let [registers, lanes, waves] = owners(map)?;
        // How far a lane's first registers go down a column, or along a row.
        let span = [Axis::Row, Axis::Col].map(|axis| {
            let follows = |reg: u32| {
                map.position(reg, 0, 0)[axis as usize] == reg && map.position(reg, 0, 0)[axis.other() as usize] == 0
            };
            (1..registers).find(|&reg| !follows(reg)).unwrap_or(registers)
        });
        let (run, width) = (span[0] * span[1], map.cols() / span[1]);
        let mut rows: Vec<_> = (0..map.rows() / span[0])
            .map(|row| (range(row * span[0], span[0]), vec![Cell::default(); width as usize]))
            .collect();
        // Backwards, so that of several holders the first is the one left.
        for (wave, lane) in (0..waves * lanes).rev().map(|thread| (thread / lanes, thread % lanes)) {
            for reg in (0..registers / run).rev().map(|index| index * run) {
                let [row, column] = map.position(reg, lane, wave);
                let (prefix, fill) = match waves {
                    1 => (String::new(), Fill::Hue(lane as f32 / lanes as f32, lane % 2 == 1)),
                    _ => (format!("W{wave} "), Fill::Hue(wave as f32 / waves as f32, lane % 2 == 1)),
                };
                let text = format!("{prefix}L{lane} r{}", range(reg, run));
                rows[(row / span[0]) as usize].1[(column / span[1]) as usize] = Cell { text, fill };
            }
        }
        let key = if waves == 1 { "" } else { "W is the wave, " };
        let mut caption = vec![format!("{key}L is the lane, and r counts the elements in the lane's registers.")];
        for (slot, (letter, count)) in [("r", registers), ("L", lanes), ("W", waves)].into_iter().enumerate() {
            let is_copy = |&id: &u32| {
                let [reg, lane, wave] = [0, 1, 2].map(|owner| if owner == slot { id } else { 0 });
                map.position(reg, lane, wave) == [0, 0]
            };
            let steps: Vec<_> = (1..count).filter(is_copy).map(|step| step.to_string()).collect();
            if !steps.is_empty() {
                caption.push(format!("There are copies of each element at {letter} plus {}.", steps.join(", ")));
            }
        }
        let columns = (0..width).map(|column| range(column * span[1], span[1])).collect();
        let title = format!("{} x {} elements, {registers} to a lane", map.rows(), map.cols());
        Ok(Picture { title, tables: vec![Table { caption, columns, rows }] })
    }
}
