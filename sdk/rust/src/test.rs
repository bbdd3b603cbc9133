//! Runs a handler inside `cargo test`, with no Wasm and no bus. Time and memory limits do not apply.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::fields::{pack, text, unpack};
use crate::{Error, Handler, Header, Message, Request, Response, Result, Row, Value};

/// Each bucket's keys and values.
pub type Buckets = BTreeMap<String, BTreeMap<String, Vec<u8>>>;

const MAX_KEY: usize = 1 << 10;
const MAX_VALUE: usize = 1 << 20;

type Fetch = Box<dyn Fn(&Request) -> Result<Response>>;
type Query = Box<dyn Fn(&[Value]) -> Result<Vec<Row>>>;

/// A message, and the properties and data that the handler sees with it.
#[derive(Default)]
pub struct Input {
    message: Message,
    properties: BTreeMap<String, String>,
    kv: Buckets,
    fetch: Option<Fetch>,
    queries: BTreeMap<String, Query>,
    log: Vec<String>,
}

/// What the bus would do.
#[derive(Debug)]
pub struct Output {
    pub result: Result,
    /// The original, unless the result is `Ok`.
    pub message: Message,
    /// The extra sends that would be made, each with its address.
    pub sends: Vec<(String, Message)>,
    pub properties: BTreeMap<String, String>,
    pub kv: Buckets,
    pub log: Vec<String>,
}

thread_local!(static BUS: RefCell<Input> = RefCell::default());

impl Input {
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Input { message: Message::new(Header::default(), body.into()), ..Input::default() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.message.header.add(name, value);
        self
    }

    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Grants a bucket that has these keys and values.
    pub fn kv(mut self, bucket: &str, values: &[(&str, &str)]) -> Self {
        self.kv.insert(bucket.into(), values.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        self
    }

    /// Stands for every URL. An [`Error::Retry`] is an outage.
    pub fn fetch(mut self, answer: impl Fn(&Request) -> Result<Response> + 'static) -> Self {
        self.fetch = Some(Box::new(answer));
        self
    }

    /// Stands for a `[[query]]`.
    pub fn query(mut self, name: &str, answer: impl Fn(&[Value]) -> Result<Vec<Row>> + 'static) -> Self {
        self.queries.insert(name.into(), Box::new(answer));
        self
    }

    /// Gives the handler the message.
    pub fn run(self, handler: Handler) -> Output {
        let (mut message, kv) = (self.message.clone(), self.kv.clone());
        BUS.set(self);
        let (result, sends) = message.run(handler);
        let after = BUS.take();
        Output {
            message: if result.is_ok() { message } else { after.message },
            kv: if matches!(result, Err(Error::Retry(_) | Error::Fail(_))) { kv } else { after.kv },
            result,
            sends,
            properties: after.properties,
            log: after.log,
        }
    }

    fn answer(&mut self, fields: &[Vec<u8>]) -> Result<Vec<u8>> {
        let (op, name) = (text(&fields[0]), text(&fields[1]));
        let denied = |what: &str| Error::Fail(format!("{what} is not granted: add it to the Input"));
        match op.as_str() {
            "log" => self.log.push(name),
            "fetch" => {
                let method = if name.is_empty() { "GET".into() } else { name };
                let request = Request { method, url: text(&fields[2]), header: Header::from_lines(fields[3].clone()), body: fields[4].clone() };
                let response = self.fetch.as_ref().ok_or(denied("fetch"))?(&request)?;
                let status = response.status.to_string();
                let head = match response.status {
                    408 | 429 | 500 | 502..=504 | 506.. => pack(&["retry", &format!("the server answered {status}")]),
                    _ => pack(&["ok"]),
                };
                return Ok([head, pack(&[status.into(), response.header.lines, response.body])].concat());
            }
            "query" => {
                let args = fields[2..].iter().map(|field| Value::unpack(field)).collect::<Result<Vec<_>>>()?;
                let rows = self.queries.get(&name).ok_or(denied(&format!("query {name:?}")))?(&args)?;
                let columns = rows.first().map_or(&[][..], |row| &row.0);
                let head = ["ok".into(), columns.len().to_string()].into_iter().chain(columns.iter().map(|column| column.0.clone())).map(Vec::from);
                return Ok(pack(&head.chain(rows.iter().flat_map(|row| &row.0).map(|column| column.1.pack())).collect::<Vec<_>>()));
            }
            _ => {
                let (bucket, key) = (self.kv.get_mut(&name).ok_or(denied(&format!("bucket {name:?}")))?, text(&fields[2]));
                match op.as_str() {
                    "kv.get" => return Ok(bucket.get(&key).map_or(pack(&["missing"]), |value| pack(&[b"ok", value.as_slice()]))),
                    _ if key.is_empty() => return Err(Error::Fail("a key cannot be empty".into())),
                    _ if key.len() > MAX_KEY || fields.get(3).is_some_and(|value| value.len() > MAX_VALUE) => {
                        return Err(Error::Fail(format!("a key may have {MAX_KEY} bytes, and a value {MAX_VALUE}")))
                    }
                    "kv.delete" => bucket.remove(&key),
                    "kv.put" => bucket.insert(key, fields[3].clone()),
                    _ => {
                        let old: i64 = bucket.get(&key).map_or(Ok(0), |value| text(value).parse())?;
                        let sum = old.checked_add(text(&fields[3]).parse()?).ok_or(Error::Fail("the sum does not fit 64 bits".into()))?;
                        bucket.insert(key, sum.to_string().into())
                    }
                };
            }
        }
        Ok(pack(&["ok"]))
    }
}

pub(crate) fn property(name: &str) -> String {
    BUS.with_borrow(|bus| bus.properties.get(name).cloned().unwrap_or_default())
}

pub(crate) fn set_property(name: &str, value: &str) {
    BUS.with_borrow_mut(|bus| bus.properties.insert(name.into(), value.into()));
}

pub(crate) fn call(request: &[u8]) -> Vec<u8> {
    match BUS.with_borrow_mut(|bus| bus.answer(&unpack(request))) {
        Ok(answer) => answer,
        Err(Error::Retry(cause)) => pack(&["retry", &cause]),
        Err(other) => pack(&["error", &other.to_string()]),
    }
}

/// The time. `SystemTime::now` panics in Wasm.
pub fn now() -> SystemTime {
    SystemTime::now()
}

/// Fills `buf` with random bytes. In Wasm they are fit for secrets; in a test they are not.
pub fn random(buf: &mut [u8]) {
    buf.iter_mut().for_each(|byte| *byte = RandomState::new().hash_one(0) as u8);
}
