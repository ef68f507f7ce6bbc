import { hash } from 'node:crypto';
import { canonical, type Json } from './json.js';

/** SHA-256, in hex. */
export function sha256(text: string | Buffer): string {
  return hash('sha256', text);
}

export function digestOf(value: Json): string {
  return sha256(canonical(value));
}
