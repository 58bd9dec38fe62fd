//! The counts that the repository holds, which later ones may not exceed.

use std::collections::BTreeMap;

use wavetile::Target;

use crate::Result;
use crate::counts::{self, COLUMNS, Counts};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/counts.txt");

pub struct Record(BTreeMap<(Target, String), Counts>);

impl Record {
    pub fn read() -> Result<Record> {
        let row = |line: &str| {
            let mut words = line.split_whitespace();
            let key = (Target::from_name(words.next()?)?, words.next()?.to_owned());
            let counts: Vec<_> = words.map(|word| word.parse().ok()).collect();
            Some((key, Counts(counts.try_into().ok()?)))
        };
        let text = std::fs::read_to_string(PATH).map_err(|error| format!("{PATH}: {error}"))?;
        let rows = text.lines().skip(1).map(|line| row(line).ok_or_else(|| format!("{PATH}: cannot read `{line}`")));
        Ok(Record(rows.collect::<std::result::Result<_, _>>()?))
    }

    pub fn write(&self) -> Result {
        let rows = self.0.iter().map(|((target, name), counts)| format!("{target:15}{name:56}{counts}\n"));
        Ok(std::fs::write(
            PATH,
            format!("{:15}{:56}{}\n{}", "chip", "kernel", counts::titles(), rows.collect::<String>()),
        )?)
    }

    pub fn get(&self, target: Target, name: &str) -> Option<Counts> {
        self.0.get(&(target, name.to_owned())).copied()
    }

    pub fn set(&mut self, target: Target, name: &str, counts: Counts) {
        self.0.insert((target, name.to_owned()), counts);
    }

    /// A line for each figure that is above the recorded one. Registers may vary, as long as none spills.
    pub fn regressions(&self, target: Target, name: &str, now: &Counts) -> Vec<String> {
        let Some(before) = self.get(target, name) else { return Vec::new() };
        let compare = |column: usize| {
            let (before, now) = (before.0[column]?, now.0[column]?);
            (now > before).then(|| format!("{name} on {target}: {} rose from {before} to {now}", COLUMNS[column]))
        };
        (1..COLUMNS.len()).filter_map(compare).collect()
    }
}
