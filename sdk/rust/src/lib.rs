//! The SDK for Waypost handlers. A handler is a `cdylib` crate with one function:
//!
//! ```
//! waypost::handler!(handle);
//!
//! fn handle(m: &mut waypost::Message) -> waypost::Result {
//!     let name = m.property("name");
//!     m.header.set("Checked-By", &name);
//!     Ok(())
//! }
//! ```
//!
//! `waypost build` compiles it to Wasm. The crate also builds natively, so that
//! `cargo test` can run a handler through [`test`](mod@test).

mod data;
mod fields;
mod header;
mod message;

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
#[cfg(target_arch = "wasm32")]
use guest as host;

#[cfg(not(target_arch = "wasm32"))]
pub mod test;
#[cfg(not(target_arch = "wasm32"))]
use test as host;

pub use data::{fetch, fetch_any, kv, log, query, Bucket, Request, Response, Row, Value};
pub use header::Header;
pub use host::{now, random};
pub use message::Message;

/// Why a message does not simply go on. Extra sends and KV writes are made after
/// `Ok`, `Drop` and `Reject` only.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The message is deleted.
    Drop,
    /// The original goes to the exception destination, with this reason.
    Reject(String),
    /// The original is mediated again after a wait.
    Retry(String),
    /// The original goes to the exception destination. `?` makes any other error this.
    Fail(String),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Error::Drop => f.write_str("message dropped"),
            Error::Reject(text) | Error::Retry(text) | Error::Fail(text) => f.write_str(text),
        }
    }
}

// This is why Error is not a std::error::Error: it would clash with From<T> for T.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Error::Fail(error.to_string())
    }
}

/// What a handler, or a request for data, gives.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A handler can run more than once for one message, and its statics can be reset between any two.
pub type Handler = fn(&mut Message) -> Result;

/// Makes a function the module's handler.
#[macro_export]
macro_rules! handler {
    ($handler:path) => {
        const _: $crate::Handler = $handler;

        #[cfg(target_arch = "wasm32")]
        #[unsafe(no_mangle)]
        pub extern "C" fn waypost_handle_v1(header_len: usize, body_len: usize) -> u32 {
            $crate::guest::handle($handler, header_len, body_len)
        }
    };
}
