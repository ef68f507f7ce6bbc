import type { Json, JsonObject } from './json.js';
import type { Trace } from './trace.js';
import type { Verdict } from './verdict.js';

/** Who is calling, by a token or a sign-in. */
export interface Agent {
  readonly name: string;
  readonly groups: readonly string[];
}

/** One line of work under an agent: a terminal, a thread or a sub-agent. It names itself, so its name grants nothing. */
export interface Actor {
  readonly name: string;
  /** Set if it is an MCP session, whose `Actor` is one object for as long as it lasts. */
  readonly session?: {
    readonly isStreaming: boolean;
    /** It may have read through another process: before a restart, or at another gateway of the site. */
    readonly mayHaveLostViews?: boolean;
  };
}

/** A tool as its server lists it, unknown fields included. */
export interface Tool extends JsonObject {
  readonly name: string;
  readonly description?: string;
  readonly inputSchema?: JsonObject;
  readonly annotations?: JsonObject;
}

/** How a forwarded request ended. Input requests are over by now: all their rounds are one call. */
export type Answer = Answered | Lost;

export type Answered =
  /** The JSON-RPC `result`, as the server wrote it. */
  { readonly kind: 'result'; readonly bytes: Buffer } | ErrorAnswer;

export interface ErrorAnswer {
  readonly kind: 'error';
  readonly code: number;
  readonly message: string;
  readonly data?: Json;
}

/** No answer will come. `sent` is false only when the request certainly never ran. */
export interface Lost {
  readonly kind: 'lost';
  readonly sent: boolean;
  readonly cause: string;
}

/** What a client says of itself: in `initialize`, or with each request. */
export interface ClientProfile {
  readonly capabilities: JsonObject;
  readonly info?: Json;
  /** The least severe log message that it wants. Without one it wants none. */
  readonly logLevel?: Json;
}

/** The client's `inputResponses`, or why there are none. */
export type Input = { readonly kind: 'input'; readonly responses: Json | undefined } | ErrorAnswer;

/** Whoever can be told things and asked things on a server's behalf. */
export interface Client {
  /** Equal for all the requests of one client. */
  readonly identity: unknown;
  readonly profile: ClientProfile;
  notify(method: string, params: JsonObject): void;
  /** Puts `inputRequests` to the client, in its own era. `onWithdrawn` takes what to do if the server gives up. */
  ask(requests: JsonObject, onWithdrawn?: (listener: () => void) => void): Promise<Input>;
}

/** An agent's request, as it came. */
export interface CallSource {
  readonly params: JsonObject;
  /** `params.arguments` as they were written. They are forwarded so, unless other arguments are given. */
  readonly argumentsText?: string | undefined;
  /** Gets the call's progress and its questions. */
  readonly client: Client;
}

/** A granted write's right to leave the gateway. */
export interface Permit {
  /** Asked as the bytes leave. Gives the reason if they must not. */
  refusal(): string | undefined;
  /** How many of the call's rounds have left and may have run. The upstream's client keeps this count. */
  sent: number;
}

export interface SendOptions {
  /** The request that the call stands for. Without one it is the gateway's own, and has `upstream_wait` to end. */
  readonly source?: CallSource;
  readonly permit?: Permit;
  /** Takes what to do when the call is given up. Without it the call runs to its end. */
  readonly onCancel?: (listener: () => void) => void;
}

/** An upstream as one agent meets it. The object is the same for as long as its process or connection is. */
export interface Server {
  /** Every page of the server's tools. The array is the same one until the list changes. */
  tools(): readonly Tool[] | Promise<readonly Tool[]>;
  /** Never rejects, and never repeats a call that may have changed something. */
  callTool(tool: string, args: JsonObject, options?: SendOptions): Promise<Answer>;
  /** Says, once, why an actor's own server no longer has what that actor's calls had set up. */
  takeLoss?(): string | undefined;
}

/** Who is asking which upstream. */
export interface Route {
  readonly agent: Agent;
  readonly upstream: string;
  readonly server: Server;
}

/** One `tools/call`, from any transport and either protocol era. */
export interface ToolCall extends Route {
  /** Absent if the agent itself is the actor. */
  readonly actor?: Actor | undefined;
  /** The upstream's own name for the tool. */
  readonly tool: string;
  readonly arguments: JsonObject;
  /** For a tool of the gateway's own: it was called at the address of every upstream, and `upstream` is only one. */
  readonly isForAll?: boolean | undefined;
  /** What the handler's `mark` gave when the call arrived, if it may have waited since. */
  readonly mark?: number | undefined;
  /** Whether a reply would not reach the agent, which in the older era is not yet a cancellation. */
  isUnheard?(): boolean;
  /** Runs `listener` when the agent cancels or goes away: at once, if it already has. */
  readonly onCancel: (listener: () => void) => void;
  readonly source?: CallSource;
  readonly trace?: Trace | undefined;
  /** Puts an `elicitation/create` to the agent's user. Gives `undefined` if the client cannot or does not answer. */
  elicit(params: JsonObject): Promise<JsonObject | undefined>;
}

export interface Reply {
  readonly answer: Answer;
  /** Goes into the result as `_meta["ringlock/verdict"]`, replacing any that the server put there. */
  readonly verdict?: Verdict;
}

/** A use of something other than a tool: a resource by its URI or template, or a prompt by its name. */
export interface Access {
  readonly kind: 'resource' | 'prompt';
  readonly name: string;
}

/** All that `downstream` asks of the gateway. */
export interface Handler {
  /** Notes the moment: only reads answered before it can have informed a call that has just arrived. */
  mark?(): number;
  call(call: ToolCall): Promise<Reply>;
  /** A session's standing stream has opened or closed. */
  streamChanged?(agent: Agent, actor: Actor): void;
  /** What this agent is shown in place of the server's own list. */
  listTools(route: Route): Promise<readonly Tool[]>;
  /** Whether the gateway answers this tool itself, and the agent may know of it. Such a name takes no prefix. */
  offers?(route: Route, tool: string): boolean;
  /** Whether a list may show it. */
  shows(route: Route, access: Access): boolean;
  /** Whether it may be read, fetched, completed or subscribed to: `undefined`, or the text of the refusal. */
  refuses(route: Route, access: Access): Promise<string | undefined>;
}
