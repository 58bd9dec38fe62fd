//! The tuning file: a header, a line `PROBLEM = KERNEL SPLIT` for each winner, and a last line that shows it is whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const MAGIC: &str = "wavetile tuning";
const HEADER: &str = "wavetile tuning, format 1";
const FOOTER: &str = "end";
const MAX_BYTES: u64 = 64 << 20;

pub(crate) type Table = BTreeMap<String, Winner>;

#[derive(Clone)]
pub(crate) struct Winner {
    pub instance: String,
    /// `None` is the planner's choice for that instance.
    pub split_k: Option<u32>,
}

/// No file is an empty table.
pub(crate) fn read(path: &Path) -> Result<Table, String> {
    contents(path).map_err(|why| why.to_string())?.map_or_else(|| Ok(Table::new()), |text| parse(&text))
}

fn contents(path: &Path) -> io::Result<Option<String>> {
    match fs::metadata(path) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(facts) if !facts.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(facts) if facts.len() > MAX_BYTES => return Err(io::Error::other("it is over the limit of 64 MiB")),
        _ => {}
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

fn parse(text: &str) -> Result<Table, String> {
    let mut lines = text.lines();
    match lines.next() {
        Some(HEADER) => {}
        Some(other) if other.starts_with(MAGIC) => {
            return Err("it is stale: it is in another version of the format".into());
        }
        _ => return Err("it is corrupt, or not a tuning file".into()),
    }
    if lines.next_back() != Some(FOOTER) {
        return Err("it is corrupt: its end is missing".into());
    }
    let entry = |line: &str| {
        let (key, (instance, split)) =
            line.split_once(" = ").and_then(|(key, rest)| Some((key, rest.split_once(' ')?)))?;
        let split_k = if split == "auto" { None } else { Some(split.parse().ok().filter(|&parts| parts > 0)?) };
        Some((key.to_owned(), Winner { instance: instance.to_owned(), split_k }))
    };
    lines.zip(2..).map(|(line, number)| entry(line).ok_or(format!("it is corrupt at line {number}"))).collect()
}

/// Adds a winner. Readers see the old file or the new one, and processes that tune side by side lose nothing.
pub(super) fn update(path: &Path, key: String, winner: Winner) -> io::Result<()> {
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let ours = || match contents(path)? {
        Some(text) if !text.is_empty() && !text.starts_with(MAGIC) => {
            Err(io::Error::other("it is not a tuning file, so it is left as it is: remove it, or set WAVETILE_TUNING"))
        }
        text => Ok(text.unwrap_or_default()),
    };
    // Once before the lock as well, so as to leave nothing beside a file that is someone else's.
    ours()?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let lock = File::options().create(true).append(true).open(beside(path, ".lock"))?;
    lock.lock()?;

    let mut table = parse(&ours()?).unwrap_or_default();
    table.insert(key, winner);
    let mut text = format!("{HEADER}\n");
    for (key, Winner { instance, split_k }) in table {
        text += &format!("{key} = {instance} {}\n", split_k.map_or("auto".into(), |parts| parts.to_string()));
    }
    let draft = beside(path, ".draft");
    let save = || {
        let mut file = File::create(&draft)?;
        writeln!(file, "{text}{FOOTER}")?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    save().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
