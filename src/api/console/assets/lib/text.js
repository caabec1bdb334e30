/** Turns the bytes of a document into text, as the gateway does. */

/**
 * The encoding is that of the byte order mark, else of the media type, else of an XML declaration, and else UTF-8. It
 * throws on bytes that the encoding lacks.
 * @param {Uint8Array} bytes
 * @param {string} [mediaType]
 */
export function decode(bytes, mediaType = "") {
  const start = new TextDecoder("latin1").decode(bytes.subarray(0, 200));
  const marked = { ÿþ: "utf-16le", þÿ: "utf-16be", "ï»": "utf-8" }[start.slice(0, 2)];
  const named = /charset="?([\w.:-]+)/i.exec(mediaType)?.[1];
  const declared = /^\s*<\?xml\s[^>]*?encoding\s*=\s*["'](?!utf-16)([\w.:-]+)/i.exec(start)?.[1];
  return new TextDecoder(marked ?? named ?? declared ?? "utf-8", { fatal: true }).decode(bytes);
}
