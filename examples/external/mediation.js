// The whole mediation of the queue "invoices". Usage: node mediation.js [URL].
import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const nc = await connect({ servers: process.argv[2] ?? "127.0.0.1:4222", maxReconnectAttempts: -1 });
const js = jetstream(nc);

function addTax({ net, ...rest }) {
  if (typeof net !== "number") throw new Error("the invoice has no net amount");
  return JSON.stringify({ ...rest, net, tax: net / 5 });
}

// put returns once the result is stored, and throws only if it never can be.
async function put(m, body) {
  // The headers carry Bus-Id and the forward path. The id is the same for each redelivery.
  const options = { headers: m.headers, msgID: `${m.headers.get("Bus-Id")}-${m.seq}` };
  for (;;) {
    try {
      return await js.publish("bus.mediated.invoices", body, options);
    } catch (e) {
      if (e.status === 400) throw e;
      console.error("will try again:", e.message);
      m.working(); // a nak would use up a delivery
      await sleep(1000);
    }
  }
}

// One at a time, which keeps the order, and lets no ack_wait run out in a buffer.
const consumer = await js.consumers.get("M_invoices", "receive");
for (;;) {
  const m = await consumer.next().catch(() => sleep(1000));
  if (!m) continue;
  try {
    await put(m, addTax(m.json()));
    m.ack();
  } catch (e) {
    m.term(e.message);
  }
}
