//! Requests and answers are byte strings, each after its length as four bytes, low byte first.

pub fn pack<F: AsRef<[u8]>>(fields: &[F]) -> Vec<u8> {
    let mut packed = Vec::new();
    for field in fields.iter().map(AsRef::as_ref) {
        packed.extend_from_slice(&(field.len() as u32).to_le_bytes());
        packed.extend_from_slice(field);
    }
    packed
}

pub fn unpack(mut packed: &[u8]) -> Vec<Vec<u8>> {
    let mut fields = Vec::new();
    while let Some((length, rest)) = packed.split_first_chunk::<4>() {
        let (field, rest) = rest.split_at(rest.len().min(u32::from_le_bytes(*length) as usize));
        fields.push(field.to_vec());
        packed = rest;
    }
    fields
}

pub fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field).into_owned()
}
