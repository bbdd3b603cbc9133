//! The Rust SDK's guest for the conformance table, which explains the steps.

use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use waypost::{kv, Error, Header, Message, Request, Response, Result, Value};

waypost::handler!(handle);

type Fields = Vec<Vec<u8>>;

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

fn handle(m: &mut Message) -> Result {
    let mut out: Option<Vec<u8>> = None;
    for step in m.body.clone().split(|&c| c == b';').filter(|step| !step.is_empty()) {
        let rest = &step[1..];
        let f: Vec<&[u8]> = rest.split(|&c| c == b'|').collect();
        let mut say = |bytes: &[u8]| out.get_or_insert_with(Vec::new).extend_from_slice(bytes);
        match step[0] {
            b'b' => say(rest),
            b'e' => say(&lines(&m.header)),
            b'h' => m.header.add(text(f[0]), text(f[1])),
            b'z' => m.header.clone().iter().for_each(|(name, _)| m.header.remove(name)),
            b'f' => m.set_forward_path(&[m.forward_path(), vec![text(rest).into()]].concat()),
            b'r' => say(m.property(text(rest)).as_bytes()),
            b'w' => m.set_property(text(f[0]), text(f[1])),
            b's' => m.send(text(f[0]), f[1]).header.set("Extra", "yes"),
            b'c' => say(&show(&f)),
            b'C' => drop(call(&f)?),
            b'n' => {
                let mut random = [0; 8];
                waypost::random(&mut random);
                if waypost::now() > UNIX_EPOCH + Duration::from_secs(1_600_000_000) && random != [0; 8] {
                    say(b"real");
                }
            }
            b'1' => return Err(Error::Drop),
            b'2' => return Err(Error::Reject(text(rest).into())),
            b'3' => return Err(Error::Retry(text(rest).into())),
            b'4' => return Err(Error::Fail(text(rest).into())),
            b't' => panic!("{}", text(rest)),
            b'l' => while black_box(true) {},
            b'm' => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            _ => {}
        }
        if let Some(out) = &out {
            m.body.clone_from(out);
        }
    }
    Ok(())
}

fn lines(header: &Header) -> Vec<u8> {
    header.iter_bytes().flat_map(|(name, value)| [name, b": ", value, b"\r\n"].concat()).collect()
}

fn show(f: &[&[u8]]) -> Vec<u8> {
    let answer = match call(f) {
        Ok(answer) => answer,
        Err(Error::Retry(cause)) => {
            let response = (f[0] == b"fetch").then(|| waypost::fetch_any(&request(f)).ok()).flatten();
            [vec!["retry".into(), cause.into()], response.map(fetched).unwrap_or_default()].concat()
        }
        Err(other) => vec!["error".into(), other.to_string().into()],
    };
    [answer.join(&b'|'), b";".to_vec()].concat()
}

/// Makes a request through the SDK, and turns the result back into the ABI's fields.
fn call(f: &[&[u8]]) -> Result<Fields> {
    let mut answer: Fields = vec!["ok".into()];
    let name = text(f[1]);
    match text(f[0]) {
        "log" => waypost::log(name),
        "kv.get" => match kv(name).get(text(f[2]))? {
            Some(value) => answer.push(value),
            None => answer[0] = "missing".into(),
        },
        "kv.put" => kv(name).put(text(f[2]), f[3])?,
        "kv.delete" => kv(name).delete(text(f[2]))?,
        "kv.add" => kv(name).add(text(f[2]), text(f[3]).parse()?)?,
        "fetch" => answer.extend(fetched(waypost::fetch(&request(f))?)),
        _ => {
            let rows = waypost::query(name, &f[2..].iter().map(|field| value(field)).collect::<Result<Vec<_>>>()?)?;
            let columns = rows.first().map_or(&[][..], |row| &row.0);
            answer.push(columns.len().to_string().into());
            answer.extend(columns.iter().map(|column| column.0.clone().into()));
            answer.extend(rows.iter().flat_map(|row| row.0.iter().map(|(column, value)| field(value, row.text(column)))));
        }
    }
    Ok(answer)
}

fn request(f: &[&[u8]]) -> Request {
    let mut request = Request { method: text(f[1]).into(), body: f[4].into(), ..Request::get(text(f[2])) };
    text(f[3]).lines().filter_map(|line| line.split_once(": ")).for_each(|(name, value)| request.header.add(name, value));
    request
}

fn fetched(response: Response) -> Fields {
    vec![response.status.to_string().into(), lines(&response.header), response.body]
}

fn value(field: &[u8]) -> Result<Value> {
    let rest = &field[1..];
    Ok(match field[0] {
        b'n' => None::<i64>.into(),
        b'b' => (rest == b"true").into(),
        b'i' => text(rest).parse::<i64>()?.into(),
        b'f' => text(rest).parse::<f64>()?.into(),
        b'x' => rest.into(),
        b'd' => Value::Decimal(text(rest).into()),
        b'j' => Value::Json(text(rest).into()),
        _ => text(rest).into(),
    })
}

fn field(value: &Value, text: String) -> Vec<u8> {
    let kind = match value {
        Value::Bytes(bytes) => return [b"x", bytes.as_slice()].concat(),
        Value::Null => 'n',
        Value::Int(_) => 'i',
        Value::Float(_) => 'f',
        Value::Text(_) => 't',
        _ => '?',
    };
    format!("{kind}{text}").into()
}
