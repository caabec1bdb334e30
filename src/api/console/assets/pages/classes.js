/** The class tree, with all that the knowledge entails. */

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { childrenOf, CLASSES_AT_ONCE, describeClass, findClasses, localName, named, ROOTS } from "../lib/hierarchy.js";
import { has } from "../lib/session.js";
import { searchBox } from "../ui/entries.js";
import { afterTyping } from "../ui/fields.js";
import { card, empty, facts, heading, muted, region } from "../ui/parts.js";
import { tree } from "../ui/tree.js";

/** @import {Page, Visit} from "../lib/types.js" */
/** @import {Branch} from "../ui/tree.js" */

/** @type {Page} */
export const classes = {
  path: "classes",
  title: "Classes",
  group: "Meaning",
  key: "t",
  icon: "M4 4h8v4H4zM13 10h7v4h-7zM13 17h7v4h-7zM7 8v11h6M7 12h6",
  render,
};

/** @param {Visit} visit */
function render({ me, signal }) {
  let chosen = "";
  const details = region(async (signal) => chosen && description(chosen, signal), signal);

  /**
   * @param {string} pattern
   * @param {number} [offset]
   * @returns {Promise<Branch[]>}
   */
  async function branches(pattern, offset = 0) {
    const found = await findClasses(pattern, offset, signal);
    const shown = found.slice(0, CLASSES_AT_ONCE).map(({ iri, label, hasChildren }) => ({
      content: [h("span", { title: iri }, localName(iri)), label && differs(label, iri) && h("small", {}, label)],
      children: hasChildren ? () => branches(childrenOf(iri)) : undefined,
      select() {
        chosen = iri;
        details.load();
      },
    }));
    const more = { content: muted("Show more…"), more: () => branches(pattern, offset + CLASSES_AT_ONCE) };
    return found.length > CLASSES_AT_ONCE ? [...shown, more] : shown;
  }

  const search = searchBox("Search classes by name or label");
  const view = region(async () => {
    const text = search.value.trim();
    const roots = await branches(text ? named(text) : ROOTS);
    if (roots.length > 0)
      return h(
        "div",
        { class: "halves" },
        h("div", { class: "card" }, tree("Classes", roots)),
        h("div", { class: "sticky" }, details.element),
      );
    if (text) return empty("No classes fit", "Try a shorter search.");
    const upload = has(me, "admin") && h("a", { class: "button", href: address("knowledge") }, "Upload an ontology");
    return empty("No classes yet", "They come from the ontologies that an administrator uploads.", upload);
  }, signal);
  search.addEventListener("input", afterTyping(view.load));
  return [
    heading("Classes", "To ask for a class is to ask for all below it. Choose one to see what is known of it."),
    h("div", { class: "row toolbar", role: "search" }, search),
    view.element,
  ];
}

/**
 * Whether a label says more than the name does.
 * @param {string} label
 * @param {string} iri
 */
function differs(label, iri) {
  return label.replaceAll(" ", "").toLowerCase() !== localName(iri).toLowerCase();
}

/**
 * @param {string} iri
 * @param {AbortSignal} signal
 */
async function description(iri, signal) {
  const { comments, above, same, members } = await describeClass(iri, signal);
  const names = (/** @type {string[]} */ iris) => iris.map(localName).join(", ");
  const query = { sparql: `SELECT ?it { ?it a <${iri}> }` };
  return card(
    localName(iri),
    [
      comments.map((comment) => h("p", {}, comment)),
      facts({
        IRI: h("code", {}, iri),
        "Same as": names(same),
        "Is below": names(above),
        "Members include": names(members),
      }),
    ],
    h("a", { class: "button", href: address("playground", "", query) }, "Try in the playground"),
    h("a", { class: "button", href: address("live", "", query) }, "Watch"),
  );
}
