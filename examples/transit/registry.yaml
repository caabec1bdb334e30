kind: vocabulary
id: vehicle-position
spec:
  kind: data
  language: protobuf
  schema: !file gtfs-realtime.proto
  message: VehiclePosition
---
kind: vocabulary
id: trip-update
spec:
  kind: data
  language: protobuf
  schema: !file gtfs-realtime.proto
  message: TripUpdate
---
kind: data-source
id: vehicles
spec:
  input: {url: "https://transit.example/vehicles.pb", every: PT15S, snapshot: true}
  vocabulary: vehicle-position
  records: entity.vehicle
  key: vehicle.id
  derive:
    time: epoch(timestamp)
    area: position
---
kind: data-source
id: trips
spec:
  input: {url: "https://transit.example/trips.pb", every: PT30S, snapshot: true}
  vocabulary: trip-update
  records: entity.trip_update
  key: trip.trip_id
---
kind: consumer
id: route-31
---
kind: consumer
id: harbour
---
kind: subscription
id: route-31
spec:
  consumers: [route-31]
  sources: [vehicles]
  filter: trip.route_id = '31'
  select: [position]
---
kind: subscription
id: harbour
spec:
  consumers: [harbour]
  sources: [trips]
  filter: stop_time_update.stop_id = 'harbour' AND stop_time_update.schedule_relationship = 'SKIPPED'
  select: [trip]
