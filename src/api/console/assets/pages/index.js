/** The console's pages, in the order of the navigation. A new page needs only its place here. */

import { audit } from "./audit.js";
import { classes } from "./classes.js";
import { connections } from "./connections.js";
import { consumers } from "./consumers.js";
import { deliveries } from "./deliveries.js";
import { knowledge } from "./knowledge.js";
import { live } from "./live.js";
import { peers } from "./peers.js";
import { playground } from "./playground.js";
import { routes } from "./routes.js";
import { sources } from "./sources.js";
import { subscriptions } from "./subscriptions.js";
import { vocabularies } from "./vocabularies.js";

export const PAGES = [
  routes,
  sources,
  subscriptions,
  consumers,
  connections,
  peers,
  vocabularies,
  knowledge,
  classes,
  playground,
  live,
  deliveries,
  audit,
];
