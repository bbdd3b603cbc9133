//! The edit of ../edit, in Rust. Like that one, it scans the JSON and does not check it.

use waypost::{Error, Message, Result};

waypost::handler!(handle);

fn handle(m: &mut Message) -> Result {
    let Some(inside) = m.body.trim_ascii().strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")) else {
        return Err(Error::Reject("the body is not a JSON object".into()));
    };
    let mut out = Vec::with_capacity(m.body.len() + 20);
    out.push(b'{');
    let mut rest = inside.trim_ascii();
    while !rest.is_empty() {
        let end = member_end(rest);
        if !rest.starts_with(b"\"card\"") && !rest.starts_with(b"\"status\"") {
            out.extend_from_slice(&rest[..end]);
            out.push(b',');
        }
        rest = rest.get(end + 1..).unwrap_or_default().trim_ascii_start();
    }
    out.extend_from_slice(b"\"status\":\"seen\"}");
    m.body = out;
    Ok(())
}

fn member_end(text: &[u8]) -> usize {
    let (mut depth, mut quoted, mut i) = (0, false, 0);
    while i < text.len() {
        match text[i] {
            b'\\' => i += 1,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b',' if depth == 0 => return i,
            _ => {}
        }
        i += 1;
    }
    text.len()
}
