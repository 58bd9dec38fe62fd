//! What has been read of a file so far, and what must be said about it.

use std::collections::HashMap;

use super::{Precision, Shape};
use crate::Target;
use crate::cli::text::printable;

/// They take some 2 GB.
const MOST_PROBLEMS: usize = 4_000_000;
/// How many different remarks are shown, and how many lines for each.
const SHOWN: (usize, usize) = (30, 5);

/// What a file may leave open.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Says what `fp8` means.
    pub target: Target,
    /// The type of problems that name none.
    pub precision: Option<Precision>,
}

/// A line of another tool's file, with each way in which our problem differs from the one that it states.
pub type Translation = Result<(Shape, Vec<String>), String>;

pub struct Reading {
    pub setting: Setting,
    shapes: Vec<Shape>,
    skipped: Remarks,
    remarks: Remarks,
}

impl Reading {
    pub fn new(setting: Setting) -> Reading {
        Reading { setting, shapes: Vec::new(), skipped: Remarks::default(), remarks: Remarks::default() }
    }

    pub fn last(&self) -> Option<&Shape> {
        self.shapes.last()
    }

    /// Numbers the problem after the last, unless it brings a higher number.
    pub fn push(&mut self, shape: Shape) -> Result<(), String> {
        if self.shapes.len() == MOST_PROBLEMS {
            return Err(format!("a shapes file holds at most {MOST_PROBLEMS} problems; split it"));
        }
        let next = self.last().map_or(1, |last| last.row.saturating_add(1));
        self.shapes.push(Shape { row: shape.row.max(next), ..shape });
        Ok(())
    }

    /// Keeps the problem if we can run it, and otherwise says why not.
    pub fn translate(&mut self, line: usize, translation: Translation) -> Result<(), String> {
        match translation.and_then(runnable) {
            Ok((shape, differences)) => {
                differences.into_iter().for_each(|difference| self.remark(line, difference));
                self.push(shape)
            }
            Err(why) => {
                self.skipped.add(line, format!("skipped: {why}"));
                Ok(())
            }
        }
    }

    pub fn remark(&mut self, line: usize, remark: impl Into<String>) {
        self.remarks.add(line, remark.into());
    }

    /// `nothing` is the error for a file in which no problem was even seen.
    pub fn finish(self, nothing: &str) -> Result<(Vec<Shape>, Vec<String>), String> {
        let (kept, skipped) = (self.shapes.len(), self.skipped.0.values().map(Vec::len).sum::<usize>());
        let causes = self.skipped.into_text();
        match (kept, skipped) {
            (0, 0) => Err(nothing.into()),
            (0, _) => Err(format!("none of its problems can be run\n  {}", causes.join("\n  "))),
            _ => {
                let total = (skipped > 0).then(|| format!("{skipped} of its {} problems are skipped", kept + skipped));
                Ok((self.shapes, self.remarks.into_text().into_iter().chain(causes).chain(total).collect()))
            }
        }
    }
}

fn runnable((shape, differences): (Shape, Vec<String>)) -> Translation {
    shape.problem.describe().map_err(|refusal| refusal.to_string())?;
    Ok((shape, differences))
}

/// Each text once, with its lines, since a log repeats itself by the thousand.
#[derive(Default)]
struct Remarks(HashMap<String, Vec<usize>>);

impl Remarks {
    fn add(&mut self, line: usize, text: String) {
        self.0.entry(text).or_default().push(line);
    }

    fn into_text(self) -> Vec<String> {
        let mut all: Vec<_> = self.0.into_iter().map(|(text, lines)| (lines, text)).collect();
        all.sort();
        let mut hidden: Vec<_> = all.split_off(all.len().min(SHOWN.0)).into_iter().flat_map(|it| it.0).collect();
        hidden.sort();
        all.extend((!hidden.is_empty()).then(|| (hidden, "likewise, for other causes".into())));
        all.into_iter().map(|(lines, text)| format!("{}: {:.400}", places(&lines), printable(&text))).collect()
    }
}

fn places(lines: &[usize]) -> String {
    let listed = lines.iter().take(SHOWN.1).map(|line| format!("line {line}")).collect::<Vec<_>>().join(", ");
    if lines.len() > SHOWN.1 { format!("{listed} and {} more", lines.len() - SHOWN.1) } else { listed }
}
