-- It has been rising for two hours.
PARTITION BY Station
MEASURES C.Station AS station, A.Temp AS low, C.Temp AS high, COUNT(*) AS readings
PATTERN (A B* C)
DEFINE
  B AS B.Temp > PREV(B.Temp),
  C AS C.Temp > PREV(C.Temp) AND C.At - A.At >= INTERVAL '2' HOUR
