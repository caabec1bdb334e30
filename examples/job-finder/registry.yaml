kind: vocabulary
id: cv
spec:
  kind: data
  schema: !file cv.json
---
kind: vocabulary
id: hire
spec:
  kind: data
  schema: !file hire.json
---
kind: data-source
id: candidates
spec:
  vocabulary: cv
---
kind: consumer
id: recruiter
---
kind: subscription
id: seniors
spec:
  consumers: [recruiter]
  notify: recruiter
  vocabulary: hire
  filter: university = 'Toronto' AND degree = 'PhD' AND experience >= 4
  select: [university, experience]
---
kind: knowledge
id: bridge
spec:
  document: !file bridge.ttl
---
kind: knowledge
id: experience
spec:
  document: !file experience.rq
