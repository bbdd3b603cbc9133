// Logs in over TLS as docs/security.md describes, and is denied, with the stock Node client.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

setTimeout(() => assert.fail("this took too long"), 25_000).unref();
const [servers, folder, waypost] = process.argv.slice(2);
const tls = { caFile: `${folder}/ca.pem` };

await assert.rejects(connect({ servers, tls, user: "shop", pass: "wrong" }), /Authorization Violation/);
const nc = await connect({ servers, tls, user: "shop", pass: "shop-password", reconnectTimeWait: 10, reconnectJitterTLS: 10 });
const js = jetstream(nc);

await js.publish("bus.send.orders", "tea");
const orders = await js.consumers.get("Q_orders", "receive");
const m = await orders.next();
assert.equal(m.headers.get("Bus-User"), "shop");
assert.equal(await m.ackAck(), true);

await assert.rejects(js.publish("bus.send.vault", "x"), /user "shop" may not send to "vault"/);
await assert.rejects(js.consumers.get("Q_vault", "receive"), /user "shop" may not receive from "vault"/);

// A consumer that was looked up while the user had the right.
const reconnected = (async () => {
  for await (const status of nc.status()) if (status.type === "reconnect") return;
})();
const env = { WAYPOST_URL: servers, WAYPOST_USER: "admin", WAYPOST_PASSWORD: "admin-password" };
await promisify(execFile)(waypost, ["apply", "-c", "revoked.toml"], { cwd: folder, env });
await reconnected;
const denial = /user "shop" may not receive from "orders"/;
await assert.rejects(orders.next({ expires: 5000 }), denial);
await assert.rejects(async () => {
  for await (const _ of await orders.fetch({ expires: 5000 })) assert.fail("a message came");
}, denial);
await nc.close();
