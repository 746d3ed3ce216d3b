// Requests to the server. One that it refuses throws an Error whose message is for the person.

export const GONE = "dal is not answering. If it has stopped, run the same command again and open its new link.";
const LONGEST_PAUSE = 1000; // milliseconds between two tries

/** The whole reply, or nothing if the request or the reply was lost. `form` is "text" or "blob". */
export async function attempt(path, options, form = "text") {
  try {
    const response = await fetch(`api/${path}`, options);
    return { ok: response.ok, content: await (response.ok ? response[form]() : response.text()) };
  } catch {
    return null;
  }
}

/** A request is sent until it has a reply, so the page always learns what became of it. */
export async function request(path, options, form) {
  for (let pause = 10; ; pause = Math.min(4 * pause, LONGEST_PAUSE)) {
    const reply = await attempt(path, options, form);
    if (reply?.ok) return reply.content;
    if (reply) throw new Error(reply.content);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

export async function get(path, query = {}) {
  return JSON.parse(await request(`${path}?${new URLSearchParams(query)}`));
}

/** By the field `request`, the server tells a copy from a new request, and acts once. */
export async function post(path, fields) {
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ ...fields, request: crypto.randomUUID() });
  return JSON.parse(await request(path, { method: "POST", headers, body }));
}

const turns = new Map();

/**
 * A function that asks for `work` to be done once more, while `root` is on the page. Work of one kind takes
 * turns, or slow requests would fill the browser's few connections and hold up the answers.
 */
export function inTurn(kind, root, work) {
  let asked = false;
  function run() {
    asked = false;
    return root.isConnected && work();
  }
  return function ask() {
    if (!asked) turns.set(kind, Promise.resolve(turns.get(kind)).then(run, run));
    asked = true;
  };
}
