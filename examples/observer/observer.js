// Prints each agent's last header, and then every new one: node observer.js URL KEY_FILE

import { readFileSync } from "node:fs";
import { connect, nkeyAuthenticator } from "@nats-io/transport-node";

const [url, keyFile] = process.argv.slice(2);
const seed = new TextEncoder().encode(readFileSync(keyFile, "utf8").trim());
const nats = await connect({
  servers: url,
  authenticator: nkeyAuthenticator(seed),
  maxReconnectAttempts: -1,
});

const stored = new Map();

function show(agent, message) {
  // By the broker's clock. An agent that is silent for 30 s is offline.
  const at = message.headers.get("Nats-Time-Stamp");
  if (Date.parse(at) < stored.get(agent)) return;
  stored.set(agent, Date.parse(at));
  try {
    // The name in the subject is the broker's word; the one in the payload is only the agent's.
    console.log(JSON.stringify({ ...message.json(), agent, at }));
  } catch {
    console.error(`the header of ${agent} is not JSON`);
  }
}

// Subscribe first, so that no change falls between the fetch and the subscription.
const headers = nats.subscribe("agent-state.*");

const get = (stream, subject) => nats.request(`$JS.API.DIRECT.GET.${stream}.${subject}`);
const directory = await get("KV_swarm-directory", "$KV.swarm-directory.agents");
for (const agent of Object.keys(directory.json().agents)) {
  const last = await get("AGENT_STATE", `agent-state.${agent}`);
  if (last.headers.code !== 404) show(agent, last); // 404: it has never run.
}

for await (const message of headers) show(message.subject.split(".")[1], message);
