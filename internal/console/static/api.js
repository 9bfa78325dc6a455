// Calls the server. Every URL is relative, so the console works under any prefix.

export function url(route, query = {}) {
  return `api/${route}?${new URLSearchParams(query)}`;
}

export async function request(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw error.name === 'AbortError' ? error : new Error('The console’s server does not answer.');
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload();
  const isOurs = response.headers.get('Content-Type') === 'application/json';
  throw new Error(isOurs ? (await response.json()).error : `The server answered with status ${response.status}.`);
}

export async function get(route, query, signal) {
  return (await request(url(route, query), { signal })).json();
}

export async function post(route, query, body) {
  const options = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  return (await request(url(route, query), options)).json();
}
