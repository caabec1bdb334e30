kind: vocabulary
id: jobs
spec:
  kind: data
  schema: !file jobs.xsd
---
kind: vocabulary
id: employee
spec:
  kind: property
  schema: !file employee.json
---
kind: vocabulary
id: service
spec:
  kind: property
  schema: !file service.json
---
kind: consumer
id: farm-desk
---
kind: publisher
id: farm
spec:
  notify: farm-desk
  properties: {service: {Rating: 5, Software: [Blender, Maya]}}
---
kind: data-source
id: farm-jobs
spec:
  publisher: farm
  vocabulary: jobs
---
kind: publisher
id: garage
spec:
  properties: {service: {Rating: 2}}
---
kind: data-source
id: garage-jobs
spec:
  publisher: garage
  vocabulary: jobs
---
kind: consumer
id: layout
spec:
  properties: {employee: {EmployeeName: layout, Role: Designer}}
---
kind: consumer
id: lighting
spec:
  properties: {employee: {EmployeeName: lighting, Role: Designer}}
---
kind: consumer
id: review
spec:
  properties: {employee: {EmployeeName: review, Role: Reviewer}}
---
kind: subscriber
id: studio
spec:
  constraint: publisher.Rating > 2
---
kind: subscription
id: own-jobs
spec:
  subscriber: studio
  consumers: "*"
  constraint: consumer.Role = 'Designer'
  filter: !file designers.xq
---
kind: subscription
id: to-review
spec:
  subscriber: studio
  consumers: "*"
  constraint: consumer.Role = 'Reviewer'
  filter: "jobs: SHOW (Designer, Job) FOR Project = Harbour Lights, Status = Completed"
