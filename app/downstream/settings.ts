import * as z from 'zod';
import { longestName } from './names.js';

const hostName = z
  .string()
  .toLowerCase()
  .regex(/^([\w.-]+|\[[\da-f:.]+\])$/, 'must be a host name alone, without scheme or port');

/** Browser extensions and desktop applications have schemes of their own, for which `URL.origin` is "null". */
const origin = z
  .url({ hostname: /./, error: 'must be one origin, such as https://app.example.com' })
  .transform((text) => new URL(text))
  .transform(({ protocol, host }) => `${protocol}//${host}`);

export const listenShape = {
  host: z.string().min(1).default('127.0.0.1'),
  port: z.int().min(0).max(65535).default(8750),
  allowed_hosts: z.array(hostName).default([]),
  allowed_origins: z.array(origin).default([]),
};

export type ListenSettings = z.output<z.ZodObject<typeof listenShape>>;

/** The longest name of a tool or prompt on `/mcp`. MCP itself allows 128 characters. */
export const nameLength = z.int().min(24).max(128).default(longestName);
