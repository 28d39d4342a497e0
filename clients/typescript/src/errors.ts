import type { Error as Failure, ErrorKind } from "./protocol.js";
import type { Result } from "./turn.js";

/** kinet's own kinds, and one that only a client can meet. */
export type KinetErrorKind = ErrorKind | "cancelled";

type Details = Omit<Failure, "kind"> & { kind: KinetErrorKind };

/** The base of every error that kinet reports. */
export class KinetError extends Error {
  override name = "KinetError";
  readonly kind: KinetErrorKind;
  /** Whether the same request may work later. */
  readonly retryable: boolean;
  /** When to try again, in Unix milliseconds, if the provider said. */
  readonly retry_at?: number;
  /** What the turn gave before it ended, if this ended one. */
  readonly result?: Result;

  constructor(details: Details, options: { cause?: unknown; result?: Result } = {}) {
    super(details.message, options);
    this.kind = details.kind;
    this.retryable = details.retryable ?? false;
    this.retry_at = details.retry_at ?? undefined;
    this.result = options.result;
  }
}

/** kinet's binary or the engine's CLI is missing. */
export class NotInstalledError extends KinetError {
  override name = "NotInstalledError";
}
/** A key, a login or the server's token is missing or was rejected. */
export class AuthError extends KinetError {
  override name = "AuthError";
}
/** The provider limits the rate of requests. */
export class RateLimitError extends KinetError {
  override name = "RateLimitError";
}
/** The account's allowance is used up. */
export class QuotaError extends KinetError {
  override name = "QuotaError";
}
/** The provider is overloaded. */
export class OverloadedError extends KinetError {
  override name = "OverloadedError";
}
/** The provider or `kinet serve` cannot be reached. */
export class NetworkError extends KinetError {
  override name = "NetworkError";
}
/** An option or a prompt was refused. */
export class InvalidRequestError extends KinetError {
  override name = "InvalidRequestError";
}
/** The prompt or the conversation does not fit. */
export class InputTooLargeError extends KinetError {
  override name = "InputTooLargeError";
}
/** There is no such session. */
export class SessionNotFoundError extends KinetError {
  override name = "SessionNotFoundError";
}
/** Another process has the session open. */
export class SessionBusyError extends KinetError {
  override name = "SessionBusyError";
}
/** The request came too late, or its id is taken. */
export class ConflictError extends KinetError {
  override name = "ConflictError";
}
/** The turn reached a limit on steps, tokens or cost. */
export class LimitReachedError extends KinetError {
  override name = "LimitReachedError";
}
/** The turn reached a limit on time. */
export class TurnTimeoutError extends KinetError {
  override name = "TurnTimeoutError";
}
/** The answer does not fit the schema. */
export class OutputError extends KinetError {
  override name = "OutputError";
}
/** The engine's process died, or kinet's did. */
export class ExitedError extends KinetError {
  override name = "ExitedError";
}
/** The session was closed in mid-turn, or a turn was cancelled before it gave its `output`. */
export class CancelledError extends KinetError {
  override name = "CancelledError";
}

const CLASSES: Partial<Record<KinetErrorKind, typeof KinetError>> = {
  not_installed: NotInstalledError,
  auth: AuthError,
  rate_limited: RateLimitError,
  quota: QuotaError,
  overloaded: OverloadedError,
  network: NetworkError,
  invalid_request: InvalidRequestError,
  unsupported: InvalidRequestError,
  prompt_refused: InvalidRequestError,
  input_too_large: InputTooLargeError,
  session_not_found: SessionNotFoundError,
  session_busy: SessionBusyError,
  conflict: ConflictError,
  limit_reached: LimitReachedError,
  timeout: TurnTimeoutError,
  output_schema: OutputError,
  engine_exited: ExitedError,
  interrupted: ExitedError,
  cancelled: CancelledError,
};

export function errorFrom(details: Details, options?: { cause?: unknown; result?: Result }): KinetError {
  return new (CLASSES[details.kind] ?? KinetError)(details, options);
}

export function invalid(message: string, cause?: unknown): KinetError {
  return errorFrom({ kind: "invalid_request", message }, cause === undefined ? {} : { cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
