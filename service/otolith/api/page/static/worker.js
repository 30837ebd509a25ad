// Makes pictures or sounds away from the page's thread. A new task replaces the one before.

import { sound } from "./sound.js";
import { spectrogram } from "./spectrogram.js";

const TASKS = { sound, spectrogram };
let latest;

onmessage = async ({ data: { id, task, given } }) => {
  latest = id;
  try {
    const result = await TASKS[task](given, () => latest === id);
    if (result) postMessage({ id, result }, [result.buffer]);
  } catch (error) {
    const moved = error instanceof DOMException ? "The file can no longer be read: open it again." : null;
    postMessage({ id, error: moved ?? error.message });
  }
};
