/** What a user writes against the generated types. `tests/python/test_generated.py` compiles and runs it. */

import createClient from "openapi-fetch";
import type { paths } from "./infod.d.mts";

function ok<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

/** Subscribes, publishes and pulls, and returns the records that have come. */
export async function play(baseUrl: string, token: string): Promise<string> {
  const api = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
  const params = { path: { id: "road" } };
  ok(await api.PUT("/v1/data-sources/{id}", { params, body: {} }));
  ok(await api.PUT("/v1/consumers/{id}", { params, body: {} }));
  ok(await api.PUT("/v1/subscriptions/{id}", { params, body: { consumers: ["road"], filter: "speed > 80" } }));
  for (const speed of [70, 90, 100]) {
    const query = { topic: "cars", priority: 4 };
    ok(await api.POST("/v1/data-sources/{id}/events", { params: { ...params, query }, body: { speed } }));
  }
  const { items } = ok(await api.POST("/v1/consumers/{id}/pull", { params, body: { max: 10 } }));
  ok(await api.POST("/v1/consumers/{id}/ack", { params, body: { ids: items.map((item) => item.id) } }));
  // @ts-expect-error The types know that a filter is text.
  await api.PUT("/v1/subscriptions/{id}", { params, body: { filter: 80 } });
  return JSON.stringify(items.map((item) => item.data));
}
