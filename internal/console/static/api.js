// Calls the server. Every URL is relative, so the console works under any prefix.

export function url(route, query = {}) {
  return `api/${route}?${new URLSearchParams(query)}`;
}

// An Outage is a failure of the console's server or of a broker, not of the request.
class Outage extends Error {}

export async function request(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw error.name === 'AbortError' ? error : new Outage('The console’s server does not answer.');
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload();
  const isOurs = response.headers.get('Content-Type') === 'application/json';
  const Failure = response.status >= 500 ? Outage : Error;
  throw new Failure(isOurs ? (await response.json()).error : `The server answered with status ${response.status}.`);
}

// viewReads counts the calls of get that are under way, and notes whether an outage has hit one.
export const viewReads = { running: 0, hit: false };

export async function get(route, query, signal) {
  viewReads.running++;
  try {
    return await (await request(url(route, query), { signal })).json();
  } catch (error) {
    viewReads.hit ||= error instanceof Outage;
    throw error;
  } finally {
    viewReads.running--;
  }
}

export async function post(route, query, body) {
  const options = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  return (await request(url(route, query), options)).json();
}
