// What a bundler gives a browser in place of child.ts.
import { invalid } from "./errors.js";

export const ChildLink = {
  open: () =>
    Promise.reject(invalid("a browser cannot start kinet. Pass the `server` and `token` of a `kinet serve`.")),
};
