/** Reads the files of a zip archive, which the browser inflates. */

const END_SIGNATURE = 0x06054b50;
const ENTRY_SIGNATURE = 0x02014b50;
const [STORED, DEFLATED] = [0, 8];
const MAX_UNPACKED_BYTES = 64 << 20;

/** @typedef {{path: string, method: number, isEncrypted: boolean, packed: Uint8Array<ArrayBuffer>}} ZipEntry */

/**
 * Lists the files, without folders and without those that are hidden or that macOS adds.
 * @param {Blob} archive
 * @returns {Promise<ZipEntry[]>}
 */
export async function zipEntries(archive) {
  const bytes = new Uint8Array(await archive.arrayBuffer());
  try {
    return directory(bytes).filter(({ path }) => !path.endsWith("/") && !/(^|\/)(\.[^/]|__MACOSX\/)/.test(path));
  } catch {
    throw new Error("The file is no zip archive, or is damaged.");
  }
}

/** @param {Uint8Array<ArrayBuffer>} bytes */
function directory(bytes) {
  const view = new DataView(bytes.buffer);
  const short = (/** @type {number} */ at) => view.getUint16(at, true);
  const long = (/** @type {number} */ at) => view.getUint32(at, true);
  let end = bytes.length - 22;
  while (long(end) !== END_SIGNATURE) end -= 1;
  let at = long(end + 16);
  return Array.from({ length: short(end + 10) }, () => {
    if (long(at) !== ENTRY_SIGNATURE) throw new RangeError();
    const header = long(at + 42);
    const start = header + 30 + short(header + 26) + short(header + 28);
    const entry = {
      path: new TextDecoder().decode(bytes.subarray(at + 46, at + 46 + short(at + 28))).replaceAll("\\", "/"),
      method: short(at + 10),
      isEncrypted: Boolean(short(at + 8) & 1),
      packed: bytes.subarray(start, start + long(at + 20)),
    };
    at += 46 + short(at + 28) + short(at + 30) + short(at + 32);
    return entry;
  });
}

/**
 * Each entry's path with its bytes.
 * @param {ZipEntry[]} entries
 */
export async function unpack(entries) {
  let total = 0;
  /** @type {[string, Uint8Array][]} */
  const files = [];
  for (const { path, method, isEncrypted, packed } of entries) {
    if (isEncrypted || (method !== STORED && method !== DEFLATED)) {
      throw new Error(`“${path}” is encrypted, or packed in a way that the browser cannot undo.`);
    }
    const stream = new Blob([packed]).stream();
    const bound = new TransformStream({
      transform(/** @type {Uint8Array} */ chunk, output) {
        total += chunk.length;
        if (total > MAX_UNPACKED_BYTES) output.error();
        else output.enqueue(chunk);
      },
    });
    const plain = method === STORED ? stream : stream.pipeThrough(new DecompressionStream("deflate-raw"));
    const bytes = await new Response(plain.pipeThrough(bound)).arrayBuffer().catch(() => {
      throw new Error(total > MAX_UNPACKED_BYTES ? "The archive unpacks to over 64 MiB." : `“${path}” is damaged.`);
    });
    files.push([path, new Uint8Array(bytes)]);
  }
  return files;
}
