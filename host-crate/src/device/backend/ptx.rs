//! Just enough PTX to find each kernel's parameters.

/// The launch path keeps a pointer to each parameter on the stack.
pub(super) const MAX_PARAMETERS: usize = 256;

/// A kernel's name, and where each parameter lies when all are packed at their natural alignment.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub name: String,
    pub offsets: Vec<usize>,
    pub bytes: usize,
}

pub(super) fn entries(ptx: &str) -> Result<Vec<Entry>, String> {
    let code: Vec<_> = ptx.lines().map(|line| line.split("//").next().unwrap_or_default()).collect();
    code.join("\n").split(".entry").skip(1).filter(|rest| rest.starts_with(char::is_whitespace)).map(entry).collect()
}

fn entry(declaration: &str) -> Result<Entry, String> {
    let declaration = declaration.trim_start();
    let (name, rest) =
        declaration.split_at(declaration.find(|c: char| "({;".contains(c) || c.is_whitespace()).unwrap_or(0));
    let list = rest.trim_start().strip_prefix('(').and_then(|list| list.split(')').next()).unwrap_or_default();
    let mut entry = Entry { name: name.to_owned(), offsets: Vec::new(), bytes: 0 };
    for text in list.split(',').map(str::trim).filter(|text| !text.is_empty()) {
        let (size, align) = parameter(text).ok_or_else(|| format!("cannot read {name}'s parameter `{text}`"))?;
        let offset = entry.bytes.next_multiple_of(align);
        entry.offsets.push(offset);
        entry.bytes = offset + size;
    }
    if entry.offsets.len() > MAX_PARAMETERS {
        return Err(format!("{name} has {} parameters, over the limit of {MAX_PARAMETERS}", entry.offsets.len()));
    }
    Ok(entry)
}

/// The size and alignment of `.param .align 64 .b8 map[128]` or `.param .u64 .ptr .align 1 x`.
fn parameter(text: &str) -> Option<(usize, usize)> {
    let number = |digits: &str| digits.trim().parse::<u16>().ok().map(usize::from).filter(|&number| number > 0);
    let mut words = text.strip_prefix(".param")?.split_whitespace();
    let (mut word, mut align) = (words.next()?, None);
    // An alignment after the type is that of what a pointer points to.
    if word == ".align" {
        align = Some(number(words.next()?)?);
        word = words.next()?;
    }
    let bits = word.strip_prefix('.')?.trim_start_matches(['b', 'f', 's', 'u']).split('.').next()?;
    let size = number(bits).filter(|bits| bits % 8 == 0)? / 8;
    let count = text.split_once('[').map_or(Some(1), |(_, rest)| number(rest.split(']').next()?))?;
    Some((size * count, align.unwrap_or(size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_packed_at_their_natural_alignment() {
        let ptx = "// .entry ghost(\n.visible .entry first(\n .param .u8 a, .param .u64 .ptr .global .align 1 b,\n\
                   .param .f32 c, // why\n.param .align 64 .b8 map[128], .param .b16 d\n)\n.reqntid 128\n{ ret; }\n\
                   .entry second() { ret; }\n.entry third { call f, (x); }";
        let entry = |name: &str, offsets: &[usize], bytes| Entry { name: name.into(), offsets: offsets.into(), bytes };
        let expected = [entry("first", &[0, 8, 16, 64, 192], 194), entry("second", &[], 0), entry("third", &[], 0)];
        assert_eq!(entries(ptx).unwrap(), expected);
    }

    #[test]
    fn an_unreadable_parameter_is_an_error() {
        for bad in [".param .texref t", ".param .align 0 .b8 x[4]", ".param .b8 x[99999999999]", "x"] {
            assert!(entries(&format!(".entry k({bad}) {{}}")).unwrap_err().contains(bad));
        }
    }
}
