// Uses a bus as docs/clients.md describes, with the stock Node client.
import assert from "node:assert/strict";
import { jetstream } from "@nats-io/jetstream";
import { connect, headers } from "@nats-io/transport-node";

const nc = await connect({ servers: process.argv[2] });
const js = jetstream(nc);

const h = headers();
h.set("Do", "upper");
const ack = await js.publish("bus.send.in", "hello", { msgID: "1", headers: h });
assert.equal(ack.duplicate, false);
assert.equal((await js.publish("bus.send.in", "hello", { msgID: "1" })).duplicate, true);
await assert.rejects(js.publish("bus.send.nowhere", "x"), /destination "nowhere" is not defined/);

const first = await (await js.consumers.get("Q_in", "receive")).next();
assert.equal(first.string(), "HELLO");
assert.equal(first.headers.get("Bus-Id"), ack.id);
first.term("not for me");

const failed = await (await js.consumers.get("Q__exceptions", "receive")).next();
assert.match(failed.headers.get("Bus-Exception-Detail"), /not for me/);
assert.equal(await failed.ackAck(), true);

await Promise.all(Array.from({ length: 1000 }, (_, i) => js.publish("bus.send.in", String(i))));
let next = 0;
for await (const m of await (await js.consumers.get("Q_in", "receive")).fetch({ max_messages: 1000 })) {
  assert.equal(m.string(), String(next++));
  m.ack();
}
assert.equal(next, 1000);
await nc.drain();
