// What the browser's bundle has in place of child.ts, by the `browser` field of package.json.
import { invalid } from "./errors.js";

export const ChildLink = {
  open: () =>
    Promise.reject(invalid("a browser cannot start kinet. Pass the `server` and `token` of a `kinet serve`.")),
};
