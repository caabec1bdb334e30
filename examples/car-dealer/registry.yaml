kind: vocabulary
id: cars
spec:
  kind: data
  schema: !file cars.xsd
---
kind: vocabulary
id: dealer
spec:
  kind: property
  schema: !file dealer.json
---
kind: vocabulary
id: buyer
spec:
  kind: property
  attested: true
  schema: !file buyer.json
---
kind: knowledge
id: makes
spec:
  document: !file makes.ttl
---
kind: consumer
id: office
---
kind: publisher
id: dealer
spec:
  location: {lat: 37.49, lon: -122.22}
  properties: {dealer: {Opened: 1953, ServiceRating: 11}}
  constraint: distance_mi(publisher.location, consumer.location) < 30 AND consumer.CreditRating > 700
  notify: office
---
kind: data-source
id: lot
spec:
  publisher: dealer
  vocabulary: cars
  key: Number
---
kind: consumer
id: near
spec:
  location: {lat: 37.38, lon: -122.23}
  constraint: publisher.Opened < 1996 AND publisher.ServiceRating > 10
  properties: {buyer: {CreditRating: 705}}
---
kind: subscription
id: near
spec:
  consumers: [near]
  vocabulary: cars
  filter: is_a(Make, 'Italian') AND Price < 250000
---
kind: consumer
id: far
spec:
  location: {lat: 36.74, lon: -119.79}
  properties: {buyer: {CreditRating: 715}}
---
kind: subscription
id: far
spec:
  consumers: [far]
  vocabulary: cars
  filter: is_a(Make, 'Italian') AND Price < 250000
