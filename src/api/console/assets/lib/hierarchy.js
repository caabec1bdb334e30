/** The classes and concepts of the knowledge, read from its SPARQL endpoint a level at a time. */

import { post } from "./api.js";

/** @typedef {{iri: string, label?: string, hasChildren: boolean}} Class */

export const CLASSES_AT_ONCE = 100;

const PREFIXES = `PREFIX owl: <http://www.w3.org/2002/07/owl#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
PREFIX skos: <http://www.w3.org/2004/02/skos/core#>
`;
const UNDER = "(rdfs:subClassOf|skos:broader)";

/** @param {string} term */
const isNamed = (term) => `FILTER(isIRI(${term}) && ${term} NOT IN (owl:Thing, owl:Nothing))`;

/**
 * Equivalent classes are entailed to be under each other, and neither is below the other.
 * @param {string} lower
 * @param {string} upper
 */
const below = (lower, upper) => `${lower} ${UNDER} ${upper} FILTER NOT EXISTS { ${upper} ${UNDER} ${lower} }`;

const ANY_CLASS = `{ SELECT DISTINCT ?class {
  { ?class a owl:Class } UNION { ?class a rdfs:Class } UNION { ?class ${UNDER} [] } UNION { [] ${UNDER} ?class } } }`;

/** A pattern for the classes that are below no other. */
export const ROOTS = `${ANY_CLASS} FILTER NOT EXISTS { ${below("?class", "?upper")} ${isNamed("?upper")} }`;

/**
 * A pattern for the classes just below one.
 * @param {string} iri
 */
export function childrenOf(iri) {
  // MINUS works out the deeper ones once, where NOT EXISTS would for each class.
  const between = `{ SELECT ?between { ${below("?between", `<${iri}>`)} ${isNamed("?between")} } }`;
  return `${below("?class", `<${iri}>`)} MINUS { ${between} ${below("?class", "?between")} }`;
}

/**
 * A pattern for the classes with some text in their IRI or a label.
 * @param {string} text
 */
export function named(text) {
  const has = (/** @type {string} */ term) => `CONTAINS(LCASE(STR(${term})), ${JSON.stringify(text.toLowerCase())})`;
  return `${ANY_CLASS} FILTER(${has("?class")} || EXISTS { ?class rdfs:label|skos:prefLabel ?name FILTER(${has("?name")}) })`;
}

/**
 * Up to one more than `CLASSES_AT_ONCE`, which tells that there are further ones.
 * @param {string} pattern
 * @param {number} offset
 * @param {AbortSignal} signal
 * @returns {Promise<Class[]>}
 */
export async function findClasses(pattern, offset, signal) {
  const page = `SELECT DISTINCT ?class { ${pattern} ${isNamed("?class")} } ORDER BY ?class LIMIT ${CLASSES_AT_ONCE + 1} OFFSET ${offset}`;
  const rows = await select(
    `SELECT ?class ?parent (MIN(STR(?text)) AS ?label) {
      { ${page} }
      BIND(EXISTS { ${below("?lower", "?class")} ${isNamed("?lower")} } AS ?parent)
      OPTIONAL { ?class rdfs:label|skos:prefLabel ?text }
    } GROUP BY ?class ?parent ORDER BY ?class`,
    signal,
  );
  return rows.map((row) => ({ iri: row.class, label: row.label, hasChildren: row.parent === "true" }));
}

/**
 * @param {string} iri
 * @param {AbortSignal} signal
 */
export async function describeClass(iri, signal) {
  const values = async (/** @type {string} */ pattern) =>
    (await select(`SELECT DISTINCT ?x { ${pattern} } ORDER BY ?x LIMIT 30`, signal)).map(({ x }) => x);
  const [comments, above, same, members] = await Promise.all([
    values(`<${iri}> rdfs:comment|skos:definition ?x`),
    values(`${below(`<${iri}>`, "?x")} ${isNamed("?x")}`),
    values(`<${iri}> owl:equivalentClass ?x FILTER(isIRI(?x) && ?x != <${iri}>)`),
    values(`?x a <${iri}> FILTER(isIRI(?x))`),
  ]);
  return { comments, above, same, members };
}

/** @param {string} iri */
export function localName(iri) {
  return /[^#/:]+$/.exec(iri)?.[0] ?? iri;
}

/**
 * @param {string} query
 * @param {AbortSignal} signal
 * @returns {Promise<Record<string, string>[]>}
 */
async function select(query, signal) {
  const content = { type: "application/sparql-query", body: PREFIXES + query };
  /** @type {{results: {bindings: Record<string, {value: string}>[]}}} */
  const { results } = await post("knowledge/sparql", {
    content,
    signal,
    headers: { Accept: "application/sparql-results+json" },
  });
  return results.bindings.map((row) =>
    Object.fromEntries(Object.entries(row).map(([name, { value }]) => [name, value])),
  );
}
