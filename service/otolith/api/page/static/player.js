// Plays one stretch at a time.

import { inWorker } from "./tasks.js";

const OUTPUT_RATE = 48_000;
const makeSound = inWorker("sound");

export class Player {
  #context = null;
  #playing = null;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get isPlaying() {
    return this.#playing !== null;
  }

  /** Where in the recording the sound has got to, or null. */
  get positionS() {
    const { node, startS, speed, since } = this.#playing ?? {};
    return node ? startS + (this.#context.currentTime - since) * speed : null;
  }

  async play(stretch) {
    this.stop();
    const context = (this.#context ??= new AudioContext({ sampleRate: OUTPUT_RATE }));
    const mine = (this.#playing = { ...stretch });
    const finish = () => mine === this.#playing && this.stop();
    context.resume();
    this.onChange();
    const samples = await makeSound({ ...stretch, outputRate: OUTPUT_RATE }).catch((error) => {
      finish();
      throw error;
    });
    if (mine !== this.#playing || !samples?.length) return finish();
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: OUTPUT_RATE });
    buffer.copyToChannel(samples, 0);
    Object.assign(mine, { node: new AudioBufferSourceNode(context, { buffer }), since: context.currentTime });
    mine.node.onended = finish;
    mine.node.connect(context.destination);
    mine.node.start();
    this.onChange();
  }

  stop() {
    this.#playing?.node?.stop();
    this.#playing = null;
    this.onChange();
  }
}
