// A worker for the hook "price". Usage: node hook.js [URL]. Run as many as you like.
import { connect, headers } from "@nats-io/transport-node";

const nc = await connect({ servers: process.argv[2] ?? "127.0.0.1:4222", maxReconnectAttempts: -1 });

// price returns the new body. It edits the request's headers, which become the reply's.
async function price(m) {
  const prices = new URLSearchParams(m.headers.get("Bus-Properties"));
  const order = m.json();
  if (!prices.has(order.item) || !Number.isInteger(order.quantity)) {
    return stop(m, "reject", "not for sale");
  }
  const [status, why] = await call(m, "kv.add", "sold", order.item, String(order.quantity));
  if (status !== "ok") {
    return stop(m, status === "retry" ? "retry" : "fail", why);
  }
  return JSON.stringify({ ...order, total: prices.get(order.item) * order.quantity });
}

function stop(m, outcome, reason) {
  m.headers.set("Bus-Outcome", outcome);
  m.headers.set("Bus-Reason", reason.replace(/\s+/g, " "));
  return "";
}

// call asks the bus for something. A request and its answer are fields, each after its length.
async function call(m, ...fields) {
  const request = fields.flatMap((field) => {
    const length = Buffer.alloc(4);
    length.writeUInt32LE(Buffer.byteLength(field));
    return [length, Buffer.from(field)];
  });
  const h = headers();
  h.set("Bus-Call", "1");
  const timeout = Number(m.headers.get("Bus-Timeout"));
  const answer = await nc.request(m.reply, Buffer.concat(request), { headers: h, timeout }).catch(() => null);
  if (!answer) {
    return ["retry", "the bus did not answer a call"];
  }
  const texts = [];
  for (let rest = Buffer.from(answer.data); rest.length > 0; rest = rest.subarray(4 + rest.readUInt32LE())) {
    texts.push(rest.toString("utf8", 4, 4 + rest.readUInt32LE()));
  }
  return texts;
}

nc.subscribe("bus.hook.price", {
  queue: "workers",
  callback: (err, m) => {
    if (err) throw err;
    price(m)
      .catch((e) => stop(m, "fail", e.message))
      .then((body) => m.respond(body, { headers: m.headers }));
  },
});
