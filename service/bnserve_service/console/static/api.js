// Calls to the public API. A refusal becomes an Error with the API's own message.

import { askForKey, storedKey } from "./key.js";

export async function get(path, query = {}) {
  return (await send("GET", withQuery(path, query))).json();
}

export async function post(path, body = {}) {
  return (await send("POST", path, body)).json();
}

// The keys of requests that got no answer. Sent again with the same key, each is still done only once.
const unanswered = new Map();

/** Like `post`, for a request that makes a job or a version. `file` goes with the fields, as a form. */
export async function postOnce(path, fields, file) {
  const request = JSON.stringify([path, fields, await file?.text()]);
  if (!unanswered.has(request)) unanswered.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Idempotency-Key": unanswered.get(request) };
  const answer = await (await send("POST", path, file ? formOf(file, fields) : fields, headers)).json();
  unanswered.delete(request);
  return answer;
}

export async function put(path, body) {
  return (await send("PUT", path, body)).json();
}

/** A list's first page, with the items of all its pages. */
export async function getAll(path) {
  const list = await get(path, { limit: 200 });
  for (let page = list.next_page; page;) {
    const more = await get(path, { limit: 200, page });
    list.items.push(...more.items);
    page = more.next_page;
  }
  return list;
}

let documented;

/** The API's OpenAPI document, from which the forms are made. */
export async function openApi() {
  return (documented ??= await get("openapi.json"));
}

export function modelPath(ref, action = "") {
  return `v1/models/${encodeURIComponent(ref)}${action && "/"}${action}`;
}

export function withQuery(path, query) {
  return `${path}?${new URLSearchParams(query)}`;
}

export function formOf(file, fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    form.append(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  form.append("file", file);
  return form;
}

/** `body` is a FormData, or else goes as JSON. */
export async function send(method, path, body, moreHeaders = {}) {
  const key = storedKey();
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = new Headers(moreHeaders);
  if (isJson) headers.set("Content-Type", "application/json");
  if (key) headers.set("Authorization", `Bearer ${key}`);
  const response = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(
    () => {
      throw new Error(
        body instanceof FormData
          ? "The file could not be sent. Check that the server is running, and choose the file again."
          : "The server cannot be reached. Check that it is running.",
      );
    },
  );
  if (response.ok) return response;
  const { detail = `The server answered with the status ${response.status}.` } = await response
    .json()
    .catch(() => ({}));
  if (response.status === 401 && (storedKey() !== key || (await askForKey(key && detail)))) {
    return send(method, path, body, moreHeaders);
  }
  const needsKey = response.status === 401 || (response.status === 403 && /\bkey\b/.test(detail));
  throw Object.assign(new Error(detail), { status: response.status, remedy: needsKey && askForKey });
}
