// Requests, with the token and with patience. Only XMLHttpRequest reports the progress of an upload.

import { byId } from "./dom.js";

const BUSY_TRIES = 8;
let token = "";
let signingIn = null;

function askForToken() {
  const dialog = byId("sign-in");
  signingIn ??= new Promise((resolve) => {
    byId("sign-in-reason").textContent = token
      ? "The server refused that token."
      : "Ask whoever runs it. The token is kept only until you leave this page.";
    byId("token").value = dialog.returnValue = "";
    dialog.onclose = () => {
      signingIn = null;
      if (dialog.returnValue) token = byId("token").value.trim();
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return signingIn;
}

function attempt(url, { body, headers = {}, responseType = "", signal, onSent, onReceived }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    xhr.open(body ? "POST" : "GET", url);
    xhr.responseType = responseType;
    const all = { "content-type": "application/octet-stream", ...headers };
    if (token) all.authorization = `Bearer ${token}`;
    for (const [name, value] of Object.entries(all)) xhr.setRequestHeader(name, value);
    if (onSent) xhr.upload.onprogress = (event) => onSent(event.loaded / event.total);
    xhr.onprogress = () => xhr.status === 200 && onReceived?.(xhr);
    xhr.onload = () => resolve(xhr);
    xhr.onabort = () => reject(signal?.reason ?? new DOMException("Cancelled", "AbortError"));
    xhr.onerror = () => reject(new Error("The connection to the server failed, or the file could not be read."));
    xhr.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    xhr.send(body);
  });
}

async function failure(xhr) {
  if (xhr.getResponseHeader("content-type")?.includes("problem+json")) {
    const { title, detail } = await new Response(xhr.response).json();
    return new Error(`${title}: ${detail}`);
  }
  return new Error(`The server, or a proxy before it, answered ${xhr.status} ${xhr.statusText}`);
}

/** The finished XMLHttpRequest, or an error that holds the problem's details. */
export async function request(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const url = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  for (let refusals = 0; ; ) {
    const sentToken = token;
    const xhr = await attempt(url, options);
    if (xhr.status === 200) return xhr;
    if (xhr.status === 401 && (token !== sentToken || (await askForToken()))) continue;
    if (xhr.status !== 429 || ++refusals === BUSY_TRIES) throw await failure(xhr);
    const waitS = Number(xhr.getResponseHeader("retry-after")) || 1;
    options.onBusy?.(waitS);
    await new Promise((resolve) => setTimeout(resolve, 1000 * waitS));
  }
}

export const requestJson = async (...given) => JSON.parse((await request(...given)).responseText);

/** Calls `onLine` with each line of an NDJSON reply as it arrives. */
export async function requestLines(path, query, options, onLine) {
  let read = 0;
  const onReceived = ({ responseText: text }) => {
    for (let end; (end = text.indexOf("\n", read)) >= 0; read = end + 1) onLine(JSON.parse(text.slice(read, end)));
  };
  const headers = { accept: "application/x-ndjson", prefer: "reply-after-upload" };
  onReceived(await request(path, query, { ...options, headers, onReceived }));
}
