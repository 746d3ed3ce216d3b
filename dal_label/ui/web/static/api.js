// Requests to the server. One that fails throws an Error whose message is for the person.

const GONE = "dal is not answering. If it has stopped, run the same command again and open its new link";

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(GONE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function get(path, query = {}) {
  return (await request(`${path}?${new URLSearchParams(query)}`)).json();
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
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
