use crate::{host, Error, Handler, Header, Result};

const FORWARD_PATH: &str = "Bus-Forward-Path";

/// The message in hand, or an extra one that it sends.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    /// The body, to read, change or replace.
    pub body: Vec<u8>,
    /// The message's properties. The bus undoes any change to its own, such as `Bus-Id`.
    pub header: Header,
    sends: Vec<(String, Message)>,
}

impl Message {
    pub(crate) fn new(header: Header, body: Vec<u8>) -> Self {
        Message { body, header, sends: Vec::new() }
    }

    /// The body, if it is UTF-8.
    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.body)?)
    }

    /// A value from the configuration or an earlier handler, or "" if there is none.
    pub fn property(&self, name: &str) -> String {
        host::property(name)
    }

    /// Leaves a value for later handlers of the same message.
    pub fn set_property(&mut self, name: &str, value: &str) {
        host::set_property(name, value);
    }

    /// The addresses that the message visits next. With none, it goes to this destination's consumers.
    pub fn forward_path(&self) -> Vec<String> {
        let addresses = self.header.values(FORWARD_PATH).into_iter().flat_map(|value| value.split(','));
        addresses.map(str::trim).filter(|address| !address.is_empty()).map(String::from).collect()
    }

    /// Replaces the forward path. An address that is empty or holds a comma fails the message.
    pub fn set_forward_path<A: AsRef<str>>(&mut self, addresses: &[A]) {
        let path: Vec<&str> = addresses.iter().map(AsRef::as_ref).collect();
        if let Some(bad) = path.iter().find(|address| address.trim().is_empty() || address.contains(',')) {
            self.header.fail(format!("forward path: {bad:?} is not an address"));
        } else if path.is_empty() {
            self.clear_forward_path();
        } else {
            self.header.set(FORWARD_PATH, &path.join(","));
        }
    }

    /// Removes the forward path, so that the message goes to this destination's consumers.
    pub fn clear_forward_path(&mut self) {
        self.header.remove(FORWARD_PATH);
    }

    /// Adds an extra message with no headers, and returns it for editing. It is
    /// stored together with the handler's outcome, exactly once.
    pub fn send(&mut self, address: &str, body: impl Into<Vec<u8>>) -> &mut Message {
        let last = self.sends.len();
        self.sends.push((address.to_string(), Message::new(Header::default(), body.into())));
        &mut self.sends[last].1
    }

    /// Runs a handler, and returns its result with the extra sends that are made.
    pub(crate) fn run(&mut self, handler: Handler) -> (Result, Vec<(String, Message)>) {
        let result = handler(self).and_then(|()| self.checked());
        let mut sends = Vec::new();
        if matches!(result, Err(Error::Retry(_) | Error::Fail(_))) {
            return (result, sends);
        }
        match self.gather(&mut sends) {
            Ok(()) => (result, sends),
            failure => (failure, Vec::new()),
        }
    }

    fn checked(&mut self) -> Result {
        self.header.problem.take().map_or(Ok(()), |problem| Err(Error::Fail(problem)))
    }

    fn gather(&mut self, into: &mut Vec<(String, Message)>) -> Result {
        for (address, mut extra) in std::mem::take(&mut self.sends) {
            extra.checked()?;
            let mut later = Vec::new();
            extra.gather(&mut later)?;
            into.push((address, extra));
            into.append(&mut later);
        }
        Ok(())
    }
}
