// The server, as one sound sees it.

export async function call(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body === undefined ? {} : post).catch(() => {
    throw new Error("Otolith does not answer. Start it again, and reload this page");
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `Otolith answered ${response.status}: see its terminal`);
  }
  return response.status === 204 ? null : response.json();
}

export class Desk {
  constructor(run, sound) {
    this.root = `api/${run}/${sound}`;
  }

  overview = (mode) => call(`${this.root}/overview${mode ? `?mode=${mode}` : ""}`);
  batch = (wanted) => call(`${this.root}/batch`, wanted);
  label = (marking) => call(`${this.root}/labels`, marking);
  undo = () => call(`${this.root}/undo`, {});
  map = () => call(`${this.root}/map`, {});
  media = (window, kind, view) => `${this.root}/windows/${window}/${kind}?${new URLSearchParams(view)}`;
}
