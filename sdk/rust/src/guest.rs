//! The Wasm side of the ABI. Each call hands the bus memory that stays valid until it returns.

use std::sync::Once;
use std::time::{Duration, SystemTime};

use crate::{fields, Error, Handler, Header, Message};

mod bus {
    #[link(wasm_import_module = "waypost")]
    extern "C" {
        pub fn tick();
        pub fn read(buf: *mut u8);
        pub fn set_header(header: *const u8, len: usize);
        pub fn set_body(body: *const u8, len: usize);
        pub fn set_detail(detail: *const u8, len: usize);
        pub fn send(address: *const u8, address_len: usize, header: *const u8, header_len: usize, body: *const u8, body_len: usize);
        pub fn property(name: *const u8, name_len: usize, buf: *mut u8, buf_len: usize) -> usize;
        pub fn set_property(name: *const u8, name_len: usize, value: *const u8, value_len: usize);
        pub fn call(request: *const u8, len: usize) -> usize;
        pub fn answer(buf: *mut u8);
    }

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    extern "C" {
        pub fn clock_time_get(clock: u32, precision: u64, nanoseconds: *mut u64) -> u32;
        pub fn random_get(buf: *mut u8, len: usize) -> u32;
    }
}

fn set_detail(detail: &str) {
    unsafe { bus::set_detail(detail.as_ptr(), detail.len()) }
}

/// What `handler!` exports.
pub fn handle(handler: Handler, header_len: usize, body_len: usize) -> u32 {
    static START: Once = Once::new();
    START.call_once(|| {
        unsafe { bus::tick() } // the bus needs the import, and the linker drops those that nobody calls
        std::panic::set_hook(Box::new(|panic| set_detail(&panic.to_string())));
    });
    let mut body = vec![0; header_len + body_len];
    unsafe { bus::read(body.as_mut_ptr()) }
    let lines = body.drain(..header_len).collect::<Vec<u8>>();
    let mut m = Message::new(Header::from_lines(lines.clone()), body);

    let (result, sends) = m.run(handler);
    for (to, extra) in sends {
        let (header, body) = (extra.header.lines, extra.body);
        unsafe { bus::send(to.as_ptr(), to.len(), header.as_ptr(), header.len(), body.as_ptr(), body.len()) }
    }
    let (outcome, detail) = match result {
        Ok(()) => {
            if m.header.lines != lines {
                unsafe { bus::set_header(m.header.lines.as_ptr(), m.header.lines.len()) }
            }
            unsafe { bus::set_body(m.body.as_ptr(), m.body.len()) }
            return 0;
        }
        Err(Error::Drop) => return 1,
        Err(Error::Reject(reason)) => (2, reason),
        Err(Error::Retry(cause)) => (3, cause),
        Err(Error::Fail(cause)) => (4, cause),
    };
    set_detail(&detail);
    outcome
}

pub(crate) fn property(name: &str) -> String {
    let read = |buf: &mut [u8]| unsafe { bus::property(name.as_ptr(), name.len(), buf.as_mut_ptr(), buf.len()) };
    let mut value = vec![0; read(&mut [])];
    read(&mut value);
    fields::text(&value)
}

pub(crate) fn set_property(name: &str, value: &str) {
    unsafe { bus::set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) }
}

pub(crate) fn call(request: &[u8]) -> Vec<u8> {
    let mut answer = vec![0; unsafe { bus::call(request.as_ptr(), request.len()) }];
    unsafe { bus::answer(answer.as_mut_ptr()) }
    answer
}

/// The time. `SystemTime::now` panics in Wasm.
pub fn now() -> SystemTime {
    let mut nanoseconds = 0;
    unsafe { bus::clock_time_get(0, 1, &mut nanoseconds) };
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds)
}

/// Fills `buf` with random bytes that are fit for secrets.
pub fn random(buf: &mut [u8]) {
    unsafe { bus::random_get(buf.as_mut_ptr(), buf.len()) };
}
