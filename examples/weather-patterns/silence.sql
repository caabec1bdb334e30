-- A reading, and then none for as long as `within` says.
PARTITION BY Station
MEASURES A.Station AS station, A.At AS silent_since
PATTERN (A $)
