import type { EventEmitter } from 'node:events';
import type { NewEntry } from '../audit/entry.js';
import type { Denial, Released } from '../ledger/commands.js';
import type { ResourceName } from '../ledger/resource.js';
import type { Authorisation } from '../policy/authorisation.js';
import type { Access, Reply, Route, Tool, ToolCall } from '../protocol/call.js';
import type { Json } from '../protocol/json.js';
import type { Measurement } from '../protocol/verdict.js';
import type { Rulebook } from '../rules/rulebook.js';

/** What was decided for one resource of one call. It is granted unless it has a `denial`. */
export interface ResourceDecision {
  readonly call: string;
  readonly agent: string;
  readonly resource: ResourceName;
  readonly version: string | number;
  /** The version argument as the agent wrote it. `version` has it as text. */
  readonly givenVersion?: Json | undefined;
  readonly measurement: Measurement;
  /** The agent's own earlier call on this version. */
  readonly repeats?: string | undefined;
  readonly denial?: Denial | undefined;
  /** The call does not change this resource, and claims it beside the one that it is about. */
  readonly isAside?: boolean | undefined;
}

/** All that a gateway reports. Listeners run on the call path, so they must be quick and must not throw. */
export type Events = EventEmitter<{
  /** The policy has allowed, refused or answered a call. */
  authorised: [call: ToolCall, authorisation: Authorisation];
  /** The same, for a resource or a prompt. */
  accessAuthorised: [route: Route, access: Access, authorisation: Authorisation];
  /** A call that claims nothing is about to be forwarded. */
  reading: [call: ToolCall];
  /** A claim is decided. `ms` counts from the call's arrival. */
  decided: [call: ToolCall, decisions: readonly ResourceDecision[], ms: number];
  /** Without `isWrite`, a reply that has a verdict is a write's. */
  answered: [call: ToolCall, reply: Reply, ms: number, isWrite?: boolean];
  /** An answer has shown that the work under these holds is complete. */
  completed: [agent: string, names: readonly ResourceName[]];
  released: [agent: string, released: readonly Released[]];
  /** Policy has logged something that is no verdict, such as an approval or an anomaly. */
  logged: [entry: NewEntry];
  listed: [upstream: string, rules: Rulebook, tools: readonly Tool[]];
  /** The tools to be listed have changed, for one agent or for all. */
  listChanged: [upstream: string, agent?: string];
}>;

/**
 * A second opinion on a grant, asked before its call is forwarded. It gives its own decision on each resource in turn,
 * up to the first that it denies. It never rejects.
 */
export type BeforeForward = (granted: readonly ResourceDecision[]) => Promise<readonly ResourceDecision[]>;
