/// A message's headers, in order. Names are case-sensitive. Setting a name with a
/// space or colon, or a value with a line break, fails the message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// `Name: value\r\n`, kept as bytes so that values that are not UTF-8 pass unchanged.
    pub(crate) lines: Vec<u8>,
    pub(crate) problem: Option<String>,
}

fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let colon = line.iter().position(|&c| c == b':').unwrap_or(line.len());
    (&line[..colon], line.get(colon + 1..).unwrap_or_default().trim_ascii())
}

impl Header {
    pub(crate) fn from_lines(lines: Vec<u8>) -> Self {
        Header { lines, problem: None }
    }

    /// Each name and value in order, but for any that is not UTF-8.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter_bytes().filter_map(|(name, value)| Some((std::str::from_utf8(name).ok()?, std::str::from_utf8(value).ok()?)))
    }

    /// Each name and value in order, UTF-8 or not.
    pub fn iter_bytes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.lines.split_inclusive(|&c| c == b'\n').map(split)
    }

    /// The first value of a name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    /// Every value of a name.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.iter().filter(|field| field.0 == name).map(|field| field.1).collect()
    }

    /// Makes `value` the only value of a name.
    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(name);
        self.add(name, value);
    }

    /// Gives a name one more value.
    pub fn add(&mut self, name: &str, value: &str) {
        if name.is_empty() || name.bytes().any(|c| !c.is_ascii_graphic() || c == b':') {
            self.fail(format!("header name {name:?} must be ASCII with no space or colon"));
        } else if value.contains(['\r', '\n']) {
            self.fail(format!("the value of header {name:?} holds a line break"));
        } else {
            for part in [name, ": ", value, "\r\n"] {
                self.lines.extend_from_slice(part.as_bytes());
            }
        }
    }

    /// Removes every value of a name.
    pub fn remove(&mut self, name: &str) {
        let lines = || self.lines.split_inclusive(|&c| c == b'\n');
        let other = |line: &&[u8]| split(line).0 != name.as_bytes();
        if !lines().all(|line| other(&line)) {
            self.lines = lines().filter(other).flatten().copied().collect();
        }
    }

    pub(crate) fn fail(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }
}
