// Requests to the server. One that fails throws an Error whose message is for the person.

const GONE = "dal is not answering. If it has stopped, run the same command again and open its new link";

async function request(path, options) {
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

let slow = Promise.resolve();

/** Slow requests take turns, or they would fill the browser's few connections and hold up the answers. */
export function inTurn(root, work) {
  const result = slow.then(() => root.isConnected && work());
  slow = result.catch(() => {});
  return result;
}

export async function getFile(path) {
  return (await request(path)).blob();
}
