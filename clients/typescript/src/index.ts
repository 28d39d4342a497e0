/// <reference lib="esnext.disposable" preserve="true" />
export {
  AuthError,
  CancelledError,
  ConflictError,
  ExitedError,
  InputTooLargeError,
  InvalidRequestError,
  KinetError,
  LimitReachedError,
  NetworkError,
  NotInstalledError,
  OutputError,
  OverloadedError,
  QuotaError,
  RateLimitError,
  SessionBusyError,
  SessionNotFoundError,
  TurnTimeoutError,
  type KinetErrorKind,
} from "./errors.js";
export { run, session } from "./open.js";
export type * from "./options.js";
export type * from "./protocol.js";
export type { JsonSchema, Schema } from "./schema.js";
export type { Session } from "./session.js";
export { tool, type Tool } from "./tool.js";
export type { Result, Turn } from "./turn.js";
