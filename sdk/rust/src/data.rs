//! The data that a handler's `allow` grants. An outage is an [`Error::Retry`], so `?` does the right thing.

use crate::fields::{pack, text, unpack};
use crate::{host, Error, Header, Result};

/// Returns the fields after the status, or `None` for a missing key.
fn ask<F: AsRef<[u8]>>(request: &[F]) -> Result<Option<Vec<Vec<u8>>>> {
    decide(unpack(&host::call(&pack(request))))
}

fn decide(mut fields: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>> {
    match fields.remove(0).as_slice() {
        b"ok" => Ok(Some(fields)),
        b"missing" => Ok(None),
        b"retry" => Err(Error::Retry(text(&fields[0]))),
        _ => Err(Error::Fail(text(&fields[0]))),
    }
}

/// Adds a line to the handler's log. `println!` goes nowhere in Wasm.
pub fn log(line: &str) {
    let _ = ask(&["log", line]);
}

/// A table of keys and values. A message sees its own writes and those of earlier
/// messages. Its writes are stored with its outcome, exactly once, or not at all.
#[derive(Debug, Clone, Copy)]
pub struct Bucket<'a>(&'a str);

/// Returns a bucket.
pub const fn kv(bucket: &str) -> Bucket<'_> {
    Bucket(bucket)
}

impl Bucket<'_> {
    /// A key's value, if it has one.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(ask(&["kv.get", self.0, key])?.and_then(|mut fields| fields.pop()))
    }

    /// Gives a key a value.
    pub fn put(&self, key: &str, value: impl AsRef<[u8]>) -> Result {
        ask(&[b"kv.put", self.0.as_bytes(), key.as_bytes(), value.as_ref()]).map(drop)
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: &str) -> Result {
        ask(&["kv.delete", self.0, key]).map(drop)
    }

    /// Adds to a counter, which is a whole number as text and starts at 0. It does
    /// not read the counter, so any number of messages can add at once.
    pub fn add(&self, key: &str, n: i64) -> Result {
        ask(&["kv.add", self.0, key, &n.to_string()]).map(drop)
    }
}

/// An HTTP request.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The default is GET.
    pub method: String,
    pub url: String,
    pub header: Header,
    pub body: Vec<u8>,
}

impl Request {
    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        Request { url: url.into(), ..Request::default() }
    }
}

/// An HTTP response, read whole.
#[derive(Debug, Clone, Default)]
pub struct Response {
    pub status: u16,
    pub header: Header,
    pub body: Vec<u8>,
}

/// Makes a request, perhaps more than once for one message. No answer in time,
/// 408, 429 or a 5xx that may pass is an [`Error::Retry`]. Other statuses are no error.
pub fn fetch(request: &Request) -> Result<Response> {
    response(decide(exchange(request)?)?.unwrap_or_default())
}

/// Like [`fetch`], but no status is an error, so that a handler can read a 429 or a 503.
pub fn fetch_any(request: &Request) -> Result<Response> {
    let mut answer = exchange(request)?;
    if answer[0] == b"retry" && answer.len() > 2 {
        return response(answer.split_off(2));
    }
    response(decide(answer)?.unwrap_or_default())
}

fn exchange(request: &Request) -> Result<Vec<Vec<u8>>> {
    if let Some(problem) = &request.header.problem {
        return Err(Error::Fail(problem.clone()));
    }
    let fields = [b"fetch", request.method.as_bytes(), request.url.as_bytes(), &request.header.lines, &request.body];
    Ok(unpack(&host::call(&pack(&fields))))
}

fn response(fields: Vec<Vec<u8>>) -> Result<Response> {
    let mut fields = fields.into_iter();
    let mut next = || fields.next().unwrap_or_default();
    Ok(Response { status: text(&next()).parse()?, header: Header::from_lines(next()), body: next() })
}

/// A query's argument, or a column's value. A time is text as in RFC 3339.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// An exact decimal, such as SQL's NUMERIC.
    Decimal(String),
    Json(String),
}

macro_rules! values_from {
    ($($kind:ident: $($from:ty),+;)+) => {$($(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Value::$kind(value.into())
            }
        }
    )+)+};
}

values_from! { Bool: bool; Int: i32, u32, i64; Float: f64; Text: &str, String; Bytes: &[u8], Vec<u8>; }

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

impl Value {
    pub(crate) fn pack(&self) -> Vec<u8> {
        match self {
            Value::Null => b"n".to_vec(),
            Value::Bool(b) => format!("b{b}").into(),
            Value::Int(n) => format!("i{n}").into(),
            Value::Float(f) => format!("f{f}").into(),
            Value::Text(s) => format!("t{s}").into(),
            Value::Bytes(b) => [b"x", b.as_slice()].concat(),
            Value::Decimal(s) => format!("d{s}").into(),
            Value::Json(s) => format!("j{s}").into(),
        }
    }

    pub(crate) fn unpack(field: &[u8]) -> Result<Value> {
        let rest = &field[1..];
        Ok(match field[0] {
            b'n' => Value::Null,
            b'b' => Value::Bool(rest == b"true"),
            b'i' => Value::Int(text(rest).parse()?),
            b'f' => Value::Float(text(rest).parse()?),
            b'x' => Value::Bytes(rest.to_vec()),
            b'd' => Value::Decimal(text(rest)),
            b'j' => Value::Json(text(rest)),
            _ => Value::Text(text(rest)),
        })
    }
}

/// One row of a query's result: each column's name and value, in order.
#[derive(Debug, Clone, PartialEq)]
pub struct Row(pub Vec<(String, Value)>);

impl Row {
    /// A column's value.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.0.iter().find(|(name, _)| name == column).map(|(_, value)| value)
    }

    /// Any column's value as text. It is "" for NULL, or no such column.
    pub fn text(&self, column: &str) -> String {
        self.get(column).map(|value| text(&value.pack()[1..])).unwrap_or_default()
    }
}

/// Runs a `[[query]]`. Its arguments never become part of the SQL.
pub fn query(name: &str, args: &[Value]) -> Result<Vec<Row>> {
    let request: Vec<Vec<u8>> = [b"query".to_vec(), name.into()].into_iter().chain(args.iter().map(Value::pack)).collect();
    let answer = ask(&request)?.unwrap_or_default();
    let (columns, values) = answer[1..].split_at(text(&answer[0]).parse()?);
    let row = |values: &[Vec<u8>]| columns.iter().zip(values).map(|(name, value)| Ok((text(name), Value::unpack(value)?))).collect::<Result<_>>();
    values.chunks(columns.len().max(1)).map(|values| row(values).map(Row)).collect()
}
