// The page's side of worker.js.

/** A function that runs `task` in a worker. A call that a later one replaces gives null. */
export function inWorker(task) {
  const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  let waiting = null;
  let count = 0;
  worker.onmessage = ({ data: { id, result, error } }) => {
    if (id !== count) return;
    if (error) waiting.reject(new Error(error));
    else waiting.resolve(result);
  };
  return (given) => {
    waiting?.resolve(null);
    worker.postMessage({ id: ++count, task, given });
    return new Promise((resolve, reject) => (waiting = { resolve, reject }));
  };
}
