import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import type { Tool } from '../protocol/call.js';
import { digestOf, sha256 } from '../protocol/digest.js';
import { canonical, type Json, stringify } from '../protocol/json.js';
import { meaningOf } from './meaning.js';
import { classify } from './risk.js';

/** The value with its numbers as doubles, which is how the SDK, the validator and an inventory file have them. */
export function rounded<Value extends Json>(value: Value): Value {
  return JSON.parse(stringify(value)) as Value;
}

/** All that a model is shown of a tool. `_meta` is left out, since servers put trace ids and the like there. */
function pinnedText(tool: Tool): string {
  return canonical(rounded({ ...tool, _meta: undefined }));
}

const fingerprints = new WeakMap<Tool, string>();

export function fingerprint(tool: Tool): string {
  const digest = fingerprints.get(tool) ?? sha256(pinnedText(tool));
  fingerprints.set(tool, digest);
  return digest;
}

const meanings = new WeakMap<Tool, string>();

/** The tiers count too: a hint that only states its default can still raise one. */
function meaningDigest(tool: Tool): string {
  const tiers = () => [false, true].map((trustAnnotations) => classify(tool, { trustAnnotations }).tier);
  const digest = meanings.get(tool) ?? digestOf([meaningOf(rounded({ ...tool, _meta: undefined })), tiers()]);
  meanings.set(tool, digest);
  return digest;
}

/** Whether the two mean the same, however each is written. */
export function sameDefinition(pinned: Tool | undefined, tool: Tool): boolean {
  if (pinned === undefined) return false;
  return fingerprint(pinned) === fingerprint(tool) || meaningDigest(pinned) === meaningDigest(tool);
}

/** A unified diff from the pinned definition, if there is one, to the current. */
export function difference(before: Tool | undefined, after: Tool): string {
  const [old, current] = [before, after].map((tool) =>
    tool ? `${JSON.stringify(JSON.parse(pinnedText(tool)), null, 2)}\n` : '',
  ) as [string, string];
  return unifiedDiff(['pinned', 'current'], old, current);
}

/** Past 2,000 changed lines, it shows the one text taken out and the other put in. */
export function unifiedDiff([from, to]: readonly [string, string], old: string, current: string): string {
  const options = { headerOptions: FILE_HEADERS_ONLY, maxEditLength: 2000 };
  const patch = createTwoFilesPatch(from, to, old, current, undefined, undefined, options);
  const marked = (mark: string, text: string): string =>
    text.replace(/[^\n]*\n|[^\n]+/g, (line) => `${mark}${line.replace(/\n?$/, '\n')}`);
  return patch ?? `--- ${from}\n+++ ${to}\n${marked('-', old)}${marked('+', current)}`;
}

/** The first tool of each name. A second could say one thing to the model while the first was checked. */
export function byName(tools: readonly Tool[]): Map<string, Tool> {
  const named = new Map<string, Tool>();
  for (const tool of tools) if (!named.has(tool.name)) named.set(tool.name, tool);
  return named;
}
