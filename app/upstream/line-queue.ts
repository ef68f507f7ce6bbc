import type { Writable } from 'node:stream';
import { burstLength, type Outgoing } from './transport.js';

interface Line extends Pick<Outgoing, 'text' | 'leave'> {
  /** `text` is the end of a line whose beginning has been written. */
  readonly begun?: boolean;
}

/**
 * The lines on their way to a process. They wait here and not in the stream, so that a write whose grant ends while
 * the process is not reading can still be dropped. The short lines of one turn of the event loop leave in one system call.
 */
export class LineQueue {
  readonly #lines: Line[] = [];
  #length = 0;
  #flushing = false;
  #lastFlush = 0;

  constructor(private readonly stream: Writable) {}

  get unread(): number {
    return this.#length + this.stream.writableLength;
  }

  /** For how long the stream has been too full to take a write. */
  get blockedMs(): number {
    return this.stream.writableLength > 0 ? performance.now() - this.#lastFlush : 0;
  }

  add({ text, leave }: Line): void {
    this.#lines.push({ text, leave });
    this.#length += text.length;
    if (this.#flushing) return;
    this.#flushing = true;
    setImmediate(() => this.#flush());
  }

  end(): void {
    if (this.stream.writableLength === 0) this.#flush();
    this.stream.end();
  }

  #flush(): void {
    this.#lastFlush = performance.now();
    const burst = this.stream.writable ? this.#takeBurst() : '';
    if (burst) this.stream.write(burst, () => this.#flush());
    else this.#flushing = false;
  }

  #takeBurst(): string {
    let burst = '';
    while (burst.length < burstLength) {
      const line = this.#lines.shift();
      if (!line) break;
      const { text, leave, begun } = line;
      if (leave && text.length > burstLength) {
        // Without its closing brace a message is not JSON, so a long one can be given up until then.
        this.#lines.unshift({ text: text.slice(-1), leave, begun: true });
        this.#length -= text.length - 1;
        return burst + text.slice(0, -1);
      }
      this.#length -= text.length;
      if (leave?.() ?? true) burst += `${text}\n`;
      else if (begun) burst += '\n';
    }
    return burst;
  }
}
